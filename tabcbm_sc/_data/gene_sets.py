"""Read gene sets."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .._args import listing
from .._log import warn


def read_gene_sets(
    gene_sets: Any, names: np.ndarray, symbols: np.ndarray, usable: np.ndarray
) -> pd.DataFrame:
    """Resolve a dict, a GMT path or a long table to features × sets. Sets without a usable gene are dropped."""
    sets = _as_dict(gene_sets)
    known = pd.Index(names), pd.Index(symbols)
    table = pd.DataFrame(
        {name: usable & (known[0].isin(genes) | known[1].isin(genes)) for name, genes in sets.items()}
    )
    empty = [name for name in table if not table[name].any()]
    if len(empty) == len(sets):
        examples = [gene for genes in sets.values() for gene in genes][:3]
        raise ValueError(
            f"`gene_sets`: none of its genes (such as {listing(examples)}) is among the usable genes (such as "
            f"{listing(symbols[:3])}). Check the species, and name a var column of symbols in `gene_symbols`."
        )
    if empty:
        warn(f"Dropped {len(empty)} gene sets that have none of the usable genes: {listing(empty)}.")
    return table.drop(columns=empty)


def _as_dict(gene_sets: Any) -> dict[str, list[str]]:
    if isinstance(gene_sets, str | PathLike):
        return _read_gmt(Path(gene_sets))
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
