"""Read an expression matrix that has a row for each gene and a column for each cell or sample."""

import re
from argparse import Namespace
from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from anndata import AnnData
from scipy import sparse

from .._core.args import listing
from .._core.log import announce
from .._data.conventions import are_genes
from .._data.identity import FeatureNames, unversioned
from .._data.kinds import KINDS, detect_kind, guessed_kind
from .._data.matrix import select_matrix
from .._data.spellings import DRESSED_NUMBER, NUMBER
from ._fields import ROW_NAMES
from ._values import matches

# Enough rows to tell a column of names from one of numbers.
_PROBE_ROWS = 100
# Columns of numbers that describe a gene, as featureCounts, cBioPortal and annotation packages add them.
_ABOUT_GENES = re.compile(r"(?i)chr|chrom(osome)?|start|end|strand|(gene.?)?(length|id)|entrez.*")
# The tallies that HTSeq and STAR list among the genes, and a spreadsheet's sum.
_NOT_GENES = r"__.*|N_(?:unmapped|multimapping|noFeature|ambiguous)|(?i:(?:grand )?totals?)"
# Making a scalar anew for each cell would take longer than comparing with it.
_ZERO = pa.scalar("0")


def n_gene_columns(fields: pa.Table) -> int:
    """How many columns name or describe the genes, before those of the cells."""
    for position, name in enumerate(fields.column_names[1:], start=1):
        if not _ABOUT_GENES.fullmatch(name) and _holds_numbers(fields.column(position)):
            return position
    return fields.num_columns


def is_numbers_by_name(fields: pa.Table) -> bool:
    """Whether rows have names, and then only numbers, as in such a matrix."""
    values = fields.columns[n_gene_columns(fields) :][:_PROBE_ROWS]
    first = fields.column_names[0]
    has_names = first == ROW_NAMES or _ABOUT_GENES.fullmatch(first) or not _holds_numbers(fields.column(0))
    return bool(has_names) and len(values) > 1 and all(map(_holds_numbers, values))


def has_rows_of(fields: pa.Table, features: FeatureNames) -> bool:
    """Whether more of a model's genes lead a row than a column. If none does either, any genes count."""
    known = _plain([*np.concatenate(features.spellings()), *features.ids]) - {""}
    leading = [column.to_numpy() for column in fields.columns[: n_gene_columns(fields)]]
    n_in_header = len(known & _plain(fields.column_names))
    n_in_rows = max(len(known & _plain(names)) for names in leading)
    if n_in_header or n_in_rows:
        return n_in_rows > n_in_header
    return are_genes(pd.Index(leading[0]))


def _plain(names: Iterable[str]) -> set[str]:
    return {name.strip().casefold() for name in unversioned(np.array(names, object))}


def _holds_numbers(column: pa.ChunkedArray) -> bool:
    texts = [text.strip() for text in column[:_PROBE_ROWS].to_pylist()]
    n_numbers = sum(re.fullmatch(f"{NUMBER}|{DRESSED_NUMBER}", text) is not None for text in texts)
    return 2 * n_numbers > len(texts)


def read_gene_rows(fields: pa.Table, args: Namespace) -> AnnData:
    is_tally = matches(pc.utf8_trim_whitespace(fields.column(0)), _NOT_GENES)
    if tallies := fields.column(0).filter(is_tally).to_pylist():
        announce(f"These rows are not genes, and are left out: {listing(tallies)}.")
        fields = fields.filter(pc.invert(is_tally))
    n_leading = n_gene_columns(fields)
    var = _var(fields.select(range(n_leading)))
    cells = fields.column_names[n_leading:]
    if not cells:
        raise ValueError(f"{args.input} has no column of numbers beside its genes.")
    columns = zip(cells, fields.columns[n_leading:], strict=True)
    counts = _stacked([_expressed(cell, column, var.index, args) for cell, column in columns], len(var))
    announce(f"Reading {args.input} with genes in rows: {len(var):,} genes of {len(cells):,} cells.")
    adata = AnnData(counts, obs=pd.DataFrame(index=cells), var=var)
    if args.command == "fit" and args.preprocess in (None, "auto"):
        args.preprocess = _kind_of_expression(adata)
    return adata


def _kind_of_expression(adata: AnnData) -> str | None:
    """``None`` where the fit finds it. By its values alone, a small panel could pass for a plain table."""
    matrix = select_matrix(adata, layer=None, use_raw=False)
    if detect_kind(matrix) != "table":
        return None
    kind = guessed_kind(matrix)
    if kind == "counts" and (adata.X.data % 1).any():
        raise ValueError(
            "The values could be expression that is not logged, or measurements in units of their own. "
            "Pass --preprocess counts to normalise and log each cell, or --preprocess table."
        )
    announce(f"Reading the values as {KINDS[kind]}. Pass --preprocess if that is wrong.")
    return kind


def _var(leading: pa.Table) -> pd.DataFrame:
    genes, *described = (pc.utf8_trim_whitespace(column) for column in leading.columns)
    var = pd.DataFrame(index=genes.to_numpy())
    for name, column in zip(leading.column_names[1:], described, strict=True):
        var[name.replace("/", "_")] = column.to_numpy()
    return var


def _expressed(
    cell: str, text: pa.ChunkedArray, genes: pd.Index, args: Namespace
) -> tuple[np.ndarray, np.ndarray]:
    """The positions and values of a cell's genes that are not zero."""
    is_written = pc.not_equal(text, _ZERO)  # most are "0", and need no parsing
    positions = np.flatnonzero(is_written.to_numpy()).astype(np.int32)
    written = text.filter(is_written)
    if args.decimal == ",":
        written = pc.replace_substring(written, ".", "?")  # it may group thousands, so it must not parse
        written = pc.replace_substring(written, ",", ".")
    written = pc.utf8_trim_whitespace(written)
    try:
        numbers = pc.cast(written, pa.float32())
    except pa.ArrowInvalid:
        row = int(positions[matches(written, NUMBER).to_numpy().argmin()])
        raise ValueError(
            f"{args.input} has {text[row].as_py()!r} for {genes[row]!r} in column {cell!r}, where a matrix "
            "with genes in rows needs a plain number. Pass --decimal ',' for a decimal comma, delete genes "
            "that were not measured, and move labels to the --metadata table."
        ) from None
    values = numbers.to_numpy()
    return positions[values != 0], values[values != 0]


def _stacked(cells: list[tuple[np.ndarray, np.ndarray]], n_genes: int) -> sparse.csr_matrix:
    positions, values = zip(*cells, strict=True)
    starts = np.cumsum([0, *map(len, values)])
    return sparse.csr_matrix(
        (np.concatenate(values), np.concatenate(positions), starts), (len(cells), n_genes)
    )
