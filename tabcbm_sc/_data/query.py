"""Read any matrix the way a model's training data was read."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from .._args import listing
from .._log import announce
from . import table
from .expression import Normaliser, Scaling, cell_totals, unlogged
from .kinds import KINDS, expression_kind
from .matrix import Matrix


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
        return "One side has Ensembl IDs and the other symbols: name a var column of the other kind in `gene_symbols`."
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
            return Reader(matrix, inputs, Normaliser(stored["kind"], stored["target"]), scaling)
        return Reader(matrix, columns[inputs], _query_normaliser(stored, matrix, columns, members), scaling)
    fitted, categories = table.load_columns(stored), table.listed(matrix.var, table.CATEGORIES)
    for column, position in zip(fitted, columns[inputs], strict=True):
        if column.categories is None and position >= 0 and categories[position]:
            raise ValueError(
                f"Column {matrix.names[position]!r} held numbers in the reference but holds text here "
                f"({listing(categories[position], most=4)}). Convert it to numbers."
            )
    return Reader(matrix, columns[inputs], fitted)


def _query_normaliser(
    stored: Mapping[str, Any], matrix: Matrix, columns: np.ndarray, members: np.ndarray
) -> Normaliser:
    values = matrix.glimpse
    kind, trained = expression_kind(values), stored["kind"]
    if trained == kind == "scaled" or kind == stored["looked_like"] != trained:
        return Normaliser(trained, target=stored["target"])  # the user's word on such values still holds
    if "scaled" in (kind, trained):
        raise ValueError(
            f"The model was trained on {KINDS[trained].partition(':')[0]}, but the query's {matrix.source} holds "
            f"{KINDS[kind].partition(':')[0]}, and scaling cannot be undone. Use `layer` or `use_raw`, in the "
            "fit or here, so that both see counts or logs."
        )
    shared = columns >= 0
    counted = np.isin(np.arange(len(matrix.var)), columns[shared])
    # What a training cell's normalised values added up to, over the genes that both sides have.
    means = np.asarray(stored["linear_mean"], dtype=float)
    target = stored["target"] * (1.0 if shared.all() else means[shared].sum() / means.sum())
    if kind == "counts":
        if trained != "counts":
            announce("The query holds counts: normalising them like the reference.")
        return Normaliser(kind, target=target, counted=counted)
    linear = unlogged(values)
    totals = cell_totals(linear)
    if np.ptp(totals[totals > 0]) < 0.01 * totals.max():  # whole cells, normalised to one total
        on_shared = cell_totals(linear, counted)
        factor, doubt = target / on_shared[on_shared > 0].mean(), 1.01 if counted.all() else 1.2
    else:
        factor, doubt = _agreed_factor(stored, linear, columns, members), 1.5
    if 1 / doubt <= factor <= doubt:
        return Normaliser(kind)
    announce(f"The query was normalised to another total: rescaling it by {factor:.3g}.")
    return Normaliser(kind, factor=factor)


def _agreed_factor(stored: Mapping[str, Any], linear: Any, columns: np.ndarray, members: np.ndarray) -> float:
    """Estimate the scale of logs whose totals are lost, from the level of detected genes.

    Every concept's genes must call for it, so that no score can be moved by values outside its mask.
    """
    shared = columns >= 0
    linear = linear[:, columns[shared]]
    seen, detected = (linear > 0).sum(axis=0), np.asarray(stored["detected"])[shared]
    both = (seen > 0) & (detected > 0)
    level = np.asarray(stored["linear_mean"])[shared][both] / detected[both]
    ratios = np.log(level * seen[both] / linear.sum(axis=0)[both])
    by_concept = np.array([np.median(ratios[genes]) for genes in members[shared][both].T if genes.any()])
    agreed = by_concept.size and ((by_concept > np.log(1.3)).all() or (by_concept < -np.log(1.3)).all())
    return float(np.exp(np.median(ratios))) if agreed else 1.0
