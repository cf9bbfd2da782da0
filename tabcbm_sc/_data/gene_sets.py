"""Read gene sets."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from .._core.args import listing
from .._core.log import warn
from .identity import FeatureNames, unversioned
from .matching import has_only_numbers

# A dict, a GMT path, or a table with the columns `source` and `target`.
type GeneSets = Mapping[str, Sequence[str]] | str | PathLike[str] | pd.DataFrame


class SparseSets(NamedTuple):
    names: list[str]
    members: sparse.csc_array  # features × sets


def read_gene_sets(gene_sets: GeneSets, features: FeatureNames, usable: np.ndarray) -> pd.DataFrame:
    """Resolve a dict, a GMT path or a long table to features × sets. Sets with no usable gene are dropped."""
    set_names, members = sparse_gene_sets(gene_sets, features, usable)
    return pd.DataFrame(members.toarray(), columns=set_names)


def sparse_gene_sets(gene_sets: GeneSets, features: FeatureNames, usable: np.ndarray) -> SparseSets:
    """The same as :func:`read_gene_sets` in a sparse matrix, which holds a collection of any size."""
    sets = _as_dict(gene_sets)
    if not sets:
        raise ValueError("`gene_sets` holds no gene set.")
    set_names = np.array(list(sets), object)
    entries = np.array([gene for genes in sets.values() for gene in genes], object)
    gene_of_entry, genes = pd.factorize(unversioned(entries))
    set_of_entry = np.repeat(np.arange(len(sets)), [len(listed) for listed in sets.values()])
    genes_by_set = _marked(gene_of_entry, set_of_entry, (len(genes), len(sets)))
    features_by_gene = _match_genes(pd.Index(genes), features, usable)
    members = (features_by_gene @ genes_by_set).tocsc()

    kept = np.diff(members.indptr) > 0
    if not kept.any():
        raise ValueError(
            f"`gene_sets`: none of its genes (such as {listing(genes[:3])}) is among the usable genes "
            f"(such as {listing(features.symbols[:3])}). Check the species, and name a var column "
            "of symbols in `gene_symbols`."
        )
    if not kept.all():
        warn(f"Dropped {(~kept).sum()} gene sets without a usable gene: {listing(set_names[~kept])}.")
    return SparseSets(set_names[kept].tolist(), members[:, np.flatnonzero(kept)])


def _match_genes(genes: pd.Index, features: FeatureNames, usable: np.ndarray) -> sparse.csr_array:
    """Features × genes: whether a feature is usable and has the gene as its ID, name or symbol."""
    words = np.stack([features.ids, *features.spellings(with_numbers=has_only_numbers(features))])
    positions = np.stack([genes.get_indexer(one) for one in words])
    matched = (positions >= 0) & (words != "") & usable
    _, rows = np.nonzero(matched)
    return _marked(rows, positions[matched], (len(usable), len(genes)))


def _marked(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(rows), bool), (rows, columns)), shape)


def _as_dict(gene_sets: GeneSets) -> dict[str, list[str]]:
    if isinstance(gene_sets, str | PathLike):
        return _read_gmt(Path(gene_sets).expanduser())
    if isinstance(gene_sets, pd.DataFrame):
        if not {"source", "target"} <= set(gene_sets):
            raise ValueError(
                f"`gene_sets` needs the columns 'source' and 'target', not {listing(gene_sets)}."
            )
        by_source = gene_sets.groupby("source", sort=False, observed=True)["target"]
        gene_sets = dict(list(by_source))
    if not isinstance(gene_sets, Mapping):
        raise TypeError(
            f"`gene_sets` must be a dict, a GMT path or a long table, not {type(gene_sets).__name__}."
        )
    return {str(name): _as_list(genes) for name, genes in gene_sets.items()}


def _as_list(genes: Sequence[str]) -> list[str]:
    return [str(genes)] if isinstance(genes, str) else [str(gene) for gene in genes]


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
        if not name:
            continue
        if not fields:
            raise ValueError(
                f"`gene_sets`: line {number} of {path} is not a name, a description and genes between tabs."
            )
        _description, *genes = fields
        sets.setdefault(name, []).extend(gene for gene in genes if gene)
    return sets
