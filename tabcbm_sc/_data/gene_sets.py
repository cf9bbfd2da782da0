"""Read gene sets."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from .._core.args import listing
from .._core.log import warn

# A dict, a GMT path, or a table with the columns `source` and `target`.
GeneSets: TypeAlias = Mapping[str, Sequence[str]] | str | PathLike[str] | pd.DataFrame


def read_gene_sets(
    gene_sets: GeneSets, names: np.ndarray, symbols: np.ndarray, usable: np.ndarray
) -> pd.DataFrame:
    """Resolve a dict, a GMT path or a long table to features × sets. Sets with no usable gene are dropped."""
    set_names, members = sparse_gene_sets(gene_sets, names, symbols, usable)
    return pd.DataFrame(members.toarray(), columns=set_names)


def sparse_gene_sets(
    gene_sets: GeneSets, names: np.ndarray, symbols: np.ndarray, usable: np.ndarray
) -> tuple[list[str], sparse.csc_array]:
    """The same as names and a sparse matrix, which holds a collection of any size."""
    sets = _as_dict(gene_sets)
    if not sets:
        raise ValueError("`gene_sets` holds no gene set.")
    codes, genes = pd.factorize(np.array([gene for genes in sets.values() for gene in genes], object))
    owners = np.repeat(np.arange(len(sets)), [len(genes) for genes in sets.values()])
    listed = sparse.csr_array((np.ones(len(codes), bool), (codes, owners)), (len(genes), len(sets)))
    found = np.stack([pd.Index(genes).get_indexer(one) for one in (names, symbols)])
    at = (found >= 0) & usable
    spelled = sparse.csr_array(
        (np.ones(at.sum(), bool), (np.nonzero(at)[1], found[at])), (len(names), len(genes))
    )
    members = (spelled @ listed).tocsc()
    kept, set_names = np.diff(members.indptr) > 0, np.array(list(sets), object)
    if not kept.any():
        raise ValueError(
            f"`gene_sets`: none of its genes (such as {listing(genes[:3])}) is among the usable genes "
            f"(such as {listing(symbols[:3])}). Check the species, and name a var column of symbols in "
            "`gene_symbols`."
        )
    if not kept.all():
        warn(f"Dropped {(~kept).sum()} gene sets without a usable gene: {listing(set_names[~kept])}.")
    return set_names[kept].tolist(), members[:, np.flatnonzero(kept)]


def _as_dict(gene_sets: GeneSets) -> dict[str, list[str]]:
    if isinstance(gene_sets, str | PathLike):
        return _read_gmt(Path(gene_sets).expanduser())
    if isinstance(gene_sets, pd.DataFrame):
        if not {"source", "target"} <= set(gene_sets):
            raise ValueError(
                f"`gene_sets` needs the columns 'source' and 'target', not {listing(gene_sets)}."
            )
        gene_sets = dict(list(gene_sets.groupby("source", sort=False, observed=True)["target"]))
    if not isinstance(gene_sets, Mapping):
        raise TypeError(
            f"`gene_sets` must be a dict, a GMT path or a long table, not {type(gene_sets).__name__}."
        )
    return {
        str(name): [str(gene) for gene in ([genes] if isinstance(genes, str) else genes)]
        for name, genes in gene_sets.items()
    }


def _read_gmt(path: Path) -> dict[str, list[str]]:
    if not path.is_file():
        raise FileNotFoundError(f"`gene_sets`: there is no file {path}. Give the path of a GMT file.")
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError as error:
        raise ValueError(f"`gene_sets`: {path} is not UTF-8 text. Save it as a plain GMT file.") from error
    sets: dict[str, list[str]] = {}
    for number, line in enumerate(lines, 1):
        name, *fields = (field.strip() for field in line.split("\t"))
        if name and not fields:
            raise ValueError(
                f"`gene_sets`: line {number} of {path} is not a name, a description and genes between tabs."
            )
        if name:
            sets.setdefault(name, []).extend(gene for gene in fields[1:] if gene)
    return sets
