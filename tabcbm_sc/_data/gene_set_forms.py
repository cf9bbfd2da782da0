"""Read gene sets from dicts, GMT files and long tables."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._core.args import listing

# A dict, a GMT path, or a table with the columns `source` and `target`.
type GeneSets = Mapping[str, Sequence[str] | Mapping[str, Any]] | str | PathLike[str] | pd.DataFrame

# As decoupler names the column, and as DoRothEA and CollecTRI do in R.
_WEIGHT_COLUMNS = ("weight", "mor")


class WrittenSet(NamedTuple):
    genes: list[str]
    weights: np.ndarray


def written_sets(gene_sets: GeneSets) -> dict[str, WrittenSet]:
    if isinstance(gene_sets, str | PathLike):
        gene_sets = _read_gmt(Path(gene_sets).expanduser())
    if isinstance(gene_sets, pd.DataFrame):
        return _from_table(gene_sets)
    if not isinstance(gene_sets, Mapping):
        raise TypeError(
            f"`gene_sets` must be a dict, a GMT path or a long table, not {type(gene_sets).__name__}."
        )
    return _from_dict(gene_sets)


def _from_table(table: pd.DataFrame) -> dict[str, WrittenSet]:
    if not {"source", "target"} <= set(table):
        raise ValueError(f"`gene_sets` needs the columns 'source' and 'target', not {listing(table)}.")
    column = next((name for name in _WEIGHT_COLUMNS if name in table), None)
    weights = np.ones(len(table)) if column is None else _checked(table[column], f"the column {column!r}")
    genes = np.array([str(gene) for gene in table["target"]], object)
    by_source = table.reset_index(drop=True).groupby("source", sort=False, observed=True).groups
    return {str(name): WrittenSet(genes[rows].tolist(), weights[rows]) for name, rows in by_source.items()}


def _from_dict(gene_sets: Mapping[str, Any]) -> dict[str, WrittenSet]:
    """A set has its own key for a name, and those of its groups too if another set has the same key."""
    leaves = list(_leaves(gene_sets, ()))
    n_with_key = Counter(path[-1] for path, _ in leaves)
    sets = {}
    for path, genes in leaves:
        name = path[-1] if n_with_key[path[-1]] == 1 else ": ".join(path)
        if name in sets:
            raise ValueError(f"`gene_sets` has two sets called {name!r}.")
        sets[name] = _written(name, genes)
    return sets


def _leaves(group: Mapping[str, Any], path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Each set with the keys that lead to it. A dict that holds numbers is a set with weights."""
    for key, value in group.items():
        if isinstance(value, Mapping) and not any(isinstance(one, Real) for one in value.values()):
            yield from _leaves(value, (*path, str(key)))
        else:
            yield (*path, str(key)), value


def _written(name: str, genes: object) -> WrittenSet:
    if isinstance(genes, str):
        genes = [genes]
    if not isinstance(genes, Iterable):
        raise TypeError(f"`gene_sets`: {name!r} must be a list of genes, not {genes!r}.")
    words = [str(gene) for gene in genes]
    if isinstance(genes, Mapping):
        return WrittenSet(words, _checked(pd.Series(list(genes.values())), f"the set {name!r}"))
    return WrittenSet(words, np.ones(len(words)))


def _checked(weights: pd.Series, subject: str) -> np.ndarray:
    numbers = pd.to_numeric(weights, errors="coerce").to_numpy(float, na_value=np.nan)
    is_bad = ~np.isfinite(numbers)
    if is_bad.any():
        raise ValueError(
            f"`gene_sets`: the weights in {subject} must be numbers, not {listing(weights[is_bad].unique())}."
        )
    return numbers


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
