"""Open the INPUT of a command, and join --metadata to it."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import pandas as pd
import pyarrow as pa
from anndata import AnnData

from .._core.args import listing
from .._core.log import announce
from .._data.conventions import are_genes
from .._model.model import Model
from ._fields import read_fields
from ._gene_rows import has_rows_of, is_numbers_by_name, n_gene_columns, read_gene_rows
from ._header import GROUP_OPTIONS, rename_for_h5ad
from ._metadata import Metadata
from ._paths import STORES, TABLES, TEXT, input_kind, refuse_options
from ._source import Source
from ._stores import opened
from ._table_file import TableFile
from ._tables import table_to_fit, table_to_score

_TABLE_OPTIONS = ("id", "ignore", "special_values", "as_is")
# These describe the values of --metadata too.
_VALUE_OPTIONS = ("missing", "decimal")
_VAR_OPTIONS = ("gene_symbols", "mask_var")


@contextmanager
def read_input(args: Namespace, model: Model | None = None) -> Iterator[AnnData]:
    """``model`` is the one to predict with."""
    kind = input_kind(args.input)
    _check_options(args, kind)
    metadata = None if args.metadata is None else Metadata(args)
    groups = _group_columns(args, model)
    source = Source.of_input(args)
    fields = read_fields(source) if kind in TABLES and kind != ".parquet" else None

    if kind not in TABLES or (fields is not None and _has_genes_in_rows(fields, args, metadata, model)):
        refuse_options(args, _TABLE_OPTIONS, "only to tables with a row for each record")
        matrix = _matrix(args, kind) if fields is None else nullcontext(read_gene_rows(fields, args))
        del fields  # the text is larger than its values
        with matrix as adata:
            if metadata is not None:
                _annotate(adata, metadata, args, groups)
            elif not len(adata.obs.columns):
                _refuse_lack_of_labels(args, model)
            yield adata
        return

    refuse_options(args, _VAR_OPTIONS, "only to matrices with a table of genes")
    file = TableFile(source, fields, metadata, groups)
    adata = table_to_fit(file, args) if model is None else table_to_score(file, args, model)
    del fields, file
    yield adata


def _check_options(args: Namespace, kind: str) -> None:
    if kind not in TEXT:
        refuse_options(args, ("sep", "encoding"), "only to .csv, .tsv and .txt files")
    if kind not in (*TEXT, ".xlsx"):
        refuse_options(args, ("skip_rows",), "only to text files and workbooks")
    if kind != ".xlsx":
        refuse_options(args, ("sheet",), "only to workbooks")
    if kind != ".h5mu":
        refuse_options(args, ("modality",), "only to .h5mu files")
    if kind not in (*STORES, ".h5mu"):
        refuse_options(args, ("layer", "use_raw"), "only to .h5ad, .h5mu and .zarr input")
    if args.metadata is None:
        refuse_options(args, ("metadata_id", "metadata_sheet"), "only to --metadata")
        if kind not in (*TEXT, ".xlsx"):
            refuse_options(args, _VALUE_OPTIONS, "only to text files, workbooks and --metadata")
        if kind not in TABLES:
            refuse_options(args, ("categorical",), "only to tables and --metadata")


def _group_columns(args: Namespace, model: Model | None) -> list[str]:
    if model is None:
        return [name for option in GROUP_OPTIONS for name in getattr(args, option)]
    return [*(args.batch_key or model.params.batch_key), *(args.within or model.params.within)]


def _has_genes_in_rows(
    fields: pa.Table, args: Namespace, metadata: Metadata | None, model: Model | None
) -> bool:
    """Names decide: the model's genes lead the rows, or the metadata's cells lead the columns.

    A fit without a label may have neither, and then any genes count.
    """
    if model is not None and model.is_table:
        return False
    if model is not None and has_rows_of(fields, model.features):
        return True
    if metadata is None:
        return model is None and args.no_label and _has_rows_of_genes(fields)
    if metadata.matches(fields.column_names[n_gene_columns(fields) :]):
        return True
    # If no names match, the error should quote those that are likelier the cells'.
    is_either_way = is_numbers_by_name(fields) and not are_genes(pd.Index(fields.column_names))
    return is_either_way and not any(map(metadata.matches, _leading_names(fields)))


def _has_rows_of_genes(fields: pa.Table) -> bool:
    return is_numbers_by_name(fields) and any(are_genes(pd.Index(names)) for names in _leading_names(fields))


def _leading_names(fields: pa.Table) -> list[list[str]]:
    return [column.to_pylist() for column in fields.columns[: n_gene_columns(fields)]]


def _matrix(args: Namespace, kind: str) -> AbstractContextManager[AnnData]:
    """Each reader is loaded only for its own kind of file."""
    if kind in STORES:
        return opened(args.input)
    if kind == ".h5mu":
        from ._mudata import read_modality

        return nullcontext(read_modality(args.input, args.modality))
    from ._tenx import read_10x_folder, read_10x_h5

    return nullcontext(read_10x_h5(args.input) if kind == ".h5" else read_10x_folder(args.input))


def _refuse_lack_of_labels(args: Namespace, model: Model | None) -> None:
    needed = args.label if model is None else args.within or model.params.within
    if needed:
        raise ValueError(
            f"{args.input} has no annotations of its cells. Pass --metadata FILE: a table with the name and "
            f"the {' and '.join(needed)} of each cell."
        )


def _annotate(adata: AnnData, metadata: Metadata, args: Namespace, groups: list[str]) -> None:
    cells = adata.obs_names
    if cells.has_duplicates:
        raise ValueError(
            f"Several cells of {args.input} are named {listing(cells[cells.duplicated()].unique())}, so "
            "--metadata cannot be joined by name. Make the names unique in both files."
        )
    added = rename_for_h5ad(metadata.annotations(cells, groups), args).set_axis(cells)
    if len(shared := added.columns.intersection(adata.obs.columns)):
        announce(f"Both files have {listing(shared)}: reading the values of {args.metadata}.")
    added = added.drop(columns=[cells.name], errors="ignore")  # a file stores the index under its name
    adata.obs = pd.concat([adata.obs.drop(columns=shared), added], axis=1)
