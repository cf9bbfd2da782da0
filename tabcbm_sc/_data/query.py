"""Read any matrix the way a model's training data was read."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from .._args import listing
from . import table
from .expression import Normaliser, Scaling
from .matrix import Matrix
from .rescale import query_normaliser


@dataclass(frozen=True)
class Reader:
    """Turns chunks of a matrix into a network's inputs: standardised expression, or a table's places."""

    matrix: Matrix
    columns: np.ndarray  # for each input its column in the matrix, or -1
    method: Normaliser | list[table.Column]
    scaling: Scaling | None = None

    def read(self, rows: np.ndarray, chunk: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return rows × inputs, and which cells have no counts. A missing gene takes its training mean."""
        if isinstance(self.method, Normaliser) and self.scaling is not None:
            present = np.flatnonzero(self.columns >= 0)
            present = present[np.argsort(self.columns[present])]  # sorted columns need no sorting later
            values, empty = self.method(self.matrix, rows, chunk, self.columns[present])
            parts = values.data, present.astype(values.indices.dtype)[values.indices], values.indptr
            x = self.scaling.scaled(sparse.csr_array(parts, (len(rows), len(self.columns)))).toarray()
            x -= self.scaling.centre * (self.columns >= 0)
            return x, empty
        values = np.where(self.columns < 0, np.nan, table.checked(self.matrix, rows, chunk)[:, self.columns])
        return table.place_rows(self.method, values, self._categories), np.zeros(len(values), bool)  # type: ignore[arg-type]

    @cached_property
    def _categories(self) -> list[Any]:
        every = table.listed(self.matrix.var, table.CATEGORIES)
        return [every[column] if column >= 0 else None for column in self.columns]


def match_features(
    features: pd.DataFrame, needed: np.ndarray, matrix: Matrix, symbols: np.ndarray
) -> np.ndarray:
    """For each of a model's features, its column in the matrix or -1. Names go before symbols."""
    names = features["name"].to_numpy(object)
    if np.array_equal(names, matrix.names):
        return np.arange(len(names))
    columns, ambiguous = np.full(len(names), -1), pd.Series(index=range(len(names)), dtype=object)
    for ours in (pd.Index(names), pd.Index(features["symbol"].to_numpy(object))):
        for theirs in (pd.Index(matrix.names), pd.Index(symbols)):
            # A column that one feature has claimed cannot be another's too.
            free, open_ = np.setdiff1d(np.arange(len(theirs)), columns), np.flatnonzero(columns < 0)
            mine, offered = ours[open_], theirs[free]
            single = ~offered.duplicated(keep=False)
            found = np.append(free[single], -1)[offered[single].get_indexer(mine)]
            clash = mine.isin(offered[~single]) | (mine.duplicated(keep=False) & (found >= 0))
            columns[open_] = np.where(clash, -1, found)
            ambiguous[open_[clash]] = mine[clash]
    unresolved = ambiguous[needed & (columns < 0)].dropna().unique()
    if len(unresolved):
        raise ValueError(
            f"These names stand for several features, so they cannot be matched: {listing(unresolved)}. "
            "Make the names unique in the same way in the reference and the query."
        )
    return columns


def likely_cause(features: pd.DataFrame, symbols: np.ndarray) -> str:
    """Guess why few of a model's features are in a query."""
    ours, theirs = pd.Index(features["symbol"].astype(str)), pd.Index(symbols).astype(str)
    if ours.str.upper().isin(theirs.str.upper()).mean() > max(2 * ours.isin(theirs).mean(), 0.1):
        return "The names differ in letter case, as between species: map them to the reference's first."
    if (ours.str.match(r"ENS\w*G\d").mean() > 0.5) != (theirs.str.match(r"ENS\w*G\d").mean() > 0.5):
        return "One side has Ensembl IDs and the other symbols: pass a matching var column as `gene_symbols`."
    if theirs.isin(ours).mean() > 0.3:
        return (
            f"The names match, but the query has only {len(theirs)} features. Pass it with all of them, or "
            "fit with `mask_var` set to those it has."
        )
    return f"The reference has names like {listing(ours[:3])} and the query like {listing(theirs[:3])}."


def query_reader(
    model: Mapping[str, Any], matrix: Matrix, columns: np.ndarray, members: np.ndarray | None
) -> Reader:
    """Set up the reading of a query whose features have been matched.

    ``members`` is features × concepts, or ``None`` for the training matrix, whose scale is known.
    """
    stored, inputs = model["preprocessing"], np.asarray(model["inputs"])
    if stored["kind"] != "table":
        scaling = Scaling(np.asarray(stored["mean"]), np.asarray(stored["scale"]))
        if members is None:
            normaliser = Normaliser(stored["kind"], stored["target"], unit=stored.get("unit"))
            return Reader(matrix, inputs, normaliser, scaling)
        return Reader(matrix, columns[inputs], query_normaliser(stored, matrix, columns, members), scaling)
    fitted, categories = table.load_columns(stored), table.listed(matrix.var, table.CATEGORIES)
    for column, position in zip(fitted, columns[inputs], strict=True):
        if column.categories is None and position >= 0 and categories[position]:
            raise ValueError(
                f"Column {matrix.names[position]!r} held numbers in the reference but holds text here "
                f"({listing(categories[position], most=4)}). Convert it to numbers."
            )
        is_text = pd.to_numeric(pd.Series(column.categories or ["0"]), errors="coerce").isna().all()
        if is_text and position >= 0 and not table.is_marked_table(matrix.var):
            raise ValueError(
                f"Column {matrix.names[position]!r} held categories in the reference, but the query does not "
                "say what its numbers stand for. Make it with `pp.from_dataframe`, after any concatenation."
            )
    return Reader(matrix, columns[inputs], fitted)
