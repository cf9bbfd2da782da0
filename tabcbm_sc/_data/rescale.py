"""Find how to bring a query's expression to the scale of a model's training data."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._core.features import DenseOrSparse
from .._core.log import announce
from .expression import GeneSummaries, Normaliser, cell_totals
from .kinds import KINDS, expression_kind
from .logs import (
    allows_total,
    find_total,
    find_unit,
    has_even_steps,
    has_one_total,
    has_similar_totals,
    n_detected,
    unlogged,
)
from .matrix import Matrix
from .preprocessing import ExpressionPreprocessing

# Counts per ten thousand and per million.
_USUAL_TOTALS = (1e4, 1e6)
# Estimates of a scale differ by this factor between populations of cells.
_DOUBT = 1.3
# Genes with this share of a total are as good as all of them.
_NEARLY_ALL = 0.9
# Totals that differ by a smaller share are not worth converting.
_SAME_TOTAL = 0.01
# The share by which single precision may move a count that is logged and unlogged.
_COUNT_ROUNDING = 1e-5
# A total that the values allow may be a multiple of the true one, so it outweighs only a factor below this.
_LARGEST_DOUBTFUL_FACTOR = 5

_NORMALISING_AGAIN = "The query was normalised otherwise than the reference: normalising it again."


class _Factors(NamedTuple):
    """Estimates of the factor that a query's values need."""

    by_total: float  # free of sequencing depth, but not of which cells the query holds
    by_level: float  # from each gene's level where it is detected, so the reverse
    by_concept: np.ndarray  # the latter, from each active concept's genes alone

    @property
    def best(self) -> float:
        return float(np.sqrt(self.by_total * self.by_level))

    @property
    def low(self) -> float:
        return min(self.by_total, self.by_level)

    @property
    def high(self) -> float:
        return max(self.by_total, self.by_level)


class _QuerySums(NamedTuple):
    """Sums over a query's cells, for each shared gene."""

    linear: np.ndarray
    n_detected: np.ndarray
    n_cells: int  # with any counts


@dataclass(frozen=True)
class _Comparison:
    """A query beside the stored summaries of the training cells, on the genes that both have."""

    fitted: ExpressionPreprocessing
    genes: GeneSummaries
    matrix: Matrix
    columns: np.ndarray  # for each of the reference's genes its column in the query, or -1
    members: np.ndarray  # the reference's genes × concepts

    @property
    def shared(self) -> np.ndarray:
        """Marks the reference's genes that the query has."""
        return self.columns >= 0

    @property
    def is_whole(self) -> bool:
        """Whether the training cells still had the genes that they were normalised over."""
        return self.genes.whole

    @property
    def counted(self) -> np.ndarray:
        """Marks the query's genes that the reference has."""
        return np.isin(np.arange(len(self.matrix.var)), self.columns)

    @property
    def share(self) -> float:
        """The part of a training cell's total that lies in the shared genes."""
        means = self.genes.linear_mean.astype(float)
        return float(means[self.shared].sum() / means.sum())

    @property
    def target(self) -> float:
        """A training cell's total over the shared genes."""
        return self.fitted.target * self.share

    @property
    def can_normalise_again(self) -> bool:
        """Whether the shared genes give the totals that the reference was normalised by."""
        return self.is_whole and self.share > _NEARLY_ALL

    @property
    def known_total(self) -> float | None:
        """The total that the reference was normalised to."""
        if self.fitted.total:
            return self.fitted.total
        return self.fitted.target if self.is_whole else None

    def factors(self, normaliser: Normaliser, *, every_cell: bool = False) -> _Factors:
        """Compare a glimpse of the query, or all of it, so that the order of its cells has no say."""
        query = self._query_sums(normaliser, every_cell)
        means = self.genes.linear_mean[self.shared]
        detected = self.genes.detected[self.shared]
        both = (query.linear > 0) & (means > 0) & (detected > 0)
        if not both.any():
            return _Factors(by_total=1.0, by_level=1.0, by_concept=np.ones(1))
        # A gene's level is its mean over the cells in which it is detected.
        reference_levels = means[both] / detected[both]
        level_ratios = reference_levels * query.n_detected[both] / query.linear[both]

        # A concept that is off in this query has low levels on any scale.
        members = self.members[self.shared]
        detected_in_query = query.n_detected / query.n_cells
        is_active = detected_in_query @ members > detected @ members / _DOUBT
        active_members = members[both][:, is_active]
        by_concept = [np.median(level_ratios[genes]) for genes in active_members.T if genes.any()]
        return _Factors(
            by_total=self.target * query.n_cells / query.linear.sum(),
            by_level=float(np.median(level_ratios)),
            by_concept=np.array(by_concept),
        )

    def _query_sums(self, normaliser: Normaliser, every_cell: bool) -> _QuerySums:
        matrix = self.matrix
        columns = self.columns[self.shared]

        def sums_of(rows: np.ndarray, chunk: DenseOrSparse) -> _QuerySums:
            values, empty = normaliser(matrix, rows, chunk, columns)
            linear = unlogged(values).sum(axis=0, dtype=float)
            return _QuerySums(linear, n_detected(values), n_cells=int((~empty).sum()))

        if not every_cell:
            return sums_of(matrix.glimpsed_rows, matrix.glimpse)
        parts = matrix.map(sums_of)
        return _QuerySums(
            linear=np.sum([part.linear for part in parts], axis=0),
            n_detected=np.sum([part.n_detected for part in parts], axis=0),
            n_cells=sum(part.n_cells for part in parts),
        )


def query_normaliser(
    fitted: ExpressionPreprocessing, matrix: Matrix, columns: np.ndarray, members: np.ndarray
) -> Normaliser:
    kind = query_kind(fitted, matrix)
    trained = fitted.kind
    if kind == trained == "scaled":
        return Normaliser(kind)
    if kind == "scaled" or fitted.genes is None:
        raise ValueError(
            f"The model was trained on {_in_words(trained)}, but the query's {matrix.source} "
            f"holds {_in_words(kind)}, and scaling cannot be undone. Use `layer` or `use_raw`, "
            "in the fit or here, so that both see counts or logs."
        )
    comparison = _Comparison(fitted, fitted.genes, matrix, columns, members)
    if kind == "counts":
        if trained != "counts":
            announce("The query holds counts: normalising them like the reference.")
        return _cell_by_cell(comparison, matrix.glimpse, unit=None)
    unit = fitted.unit or 1.0
    if expression_kind(matrix) != "log":
        return Normaliser(kind, unit=unit)
    unit = find_unit(matrix.glimpse) or unit
    linear = unlogged(matrix.glimpse, unit)
    if has_one_total(linear):
        return _cell_by_cell(comparison, linear, unit)
    return _without_totals(comparison, linear, unit)


def query_kind(fitted: ExpressionPreprocessing, matrix: Matrix) -> str:
    """What a query's expression is. The user's word on the reference holds for values that look the same."""
    kind = expression_kind(matrix)
    return fitted.kind if kind == fitted.looked_like else kind


def _in_words(kind: str) -> str:
    return KINDS[kind].partition(":")[0]


def _are_same_total(total: float, other: float) -> bool:
    return abs(total / other - 1) < _SAME_TOTAL


def _cell_by_cell(comparison: _Comparison, linear: sparse.csr_array, unit: float | None) -> Normaliser:
    """For a query of whole cells: counts, or logs in the given unit."""
    counted = comparison.counted
    target = comparison.target
    totals = cell_totals(linear)
    own_total = None if unit is None else float(totals.max())
    is_wider = cell_totals(linear, counted).sum() < _NEARLY_ALL * totals.sum()
    if is_wider and not comparison.is_whole:
        # The reference was normalised before it lost genes, so this query's other genes count too.
        counted = np.ones_like(counted)
        target = _lost_total(comparison, unit, own_total)
    elif not comparison.is_whole:
        announce(
            "The reference was normalised by totals that these genes do not give, so scores are approximate. "
            "For exact ones, pass the query with all its genes, normalised as the reference was."
        )
    if own_total is not None:
        if counted.all() and _are_same_total(target, own_total):
            return Normaliser("log", unit=unit)
        announce(_NORMALISING_AGAIN)
    return Normaliser("counts", target, counted, unit=unit)


def _lost_total(comparison: _Comparison, unit: float | None, own_total: float | None) -> float:
    """The total that the reference's cells had. A likely one is taken unless the values speak against it."""
    if comparison.fitted.total is not None:
        return comparison.fitted.total
    trial = Normaliser("counts", _USUAL_TOTALS[0], unit=unit)
    factors = comparison.factors(trial, every_cell=True)
    lowest = trial.target * factors.low / _DOUBT
    highest = trial.target * factors.high * _DOUBT
    for likely in (own_total, *_USUAL_TOTALS):
        if likely and lowest <= likely <= highest:
            return likely
    return trial.target * factors.best


def _without_totals(comparison: _Comparison, linear: sparse.csr_array, unit: float) -> Normaliser:
    """For logs of some of each cell's genes, which stay as they are unless they are plainly off."""
    unchanged = Normaliser("log", unit=unit)
    again = Normaliser("counts", comparison.target, comparison.counted, unit=unit)
    can_normalise_again = comparison.can_normalise_again
    if can_normalise_again and np.allclose(linear.data, np.round(linear.data), rtol=_COUNT_ROUNDING, atol=0):
        announce("The query holds logs of counts that were not normalised: normalising them.")
        return again

    total = comparison.known_total
    own_total = find_total(linear) if total else None
    if total and own_total:
        if not _are_same_total(total, own_total):
            announce(f"The query was normalised to another total, {own_total:g}: bringing it to {total:g}.")
            return again if can_normalise_again else Normaliser("log", factor=total / own_total, unit=unit)
        if not can_normalise_again:
            return unchanged

    if _may_be_on_scale(comparison, linear, unchanged):
        return unchanged
    if can_normalise_again:
        announce(_NORMALISING_AGAIN)
        return again
    return _by_estimate(comparison, linear, unchanged)


def _may_be_on_scale(comparison: _Comparison, linear: sparse.csr_array, unchanged: Normaliser) -> bool:
    """True unless every estimate that can be trusted calls for a factor beyond doubt, in one direction."""
    factors = comparison.factors(unchanged)
    estimates = [factors.by_total]
    if not has_even_steps(linear):
        # Every concept's genes must call for it, so that no score is moved by values outside its mask.
        estimates += [factors.by_level, *factors.by_concept]
    elif not (comparison.can_normalise_again and has_similar_totals(linear)):
        estimates += [factors.by_level]
    return bool(np.min(estimates) < _DOUBT and np.max(estimates) > 1 / _DOUBT)


def _by_estimate(comparison: _Comparison, linear: sparse.csr_array, unchanged: Normaliser) -> Normaliser:
    """Rescale by a factor that is estimated from every cell, unless something else explains it."""
    factors = comparison.factors(unchanged, every_cell=True)
    factor = factors.best
    fold_change = max(factor, 1 / factor)
    disagreement = factors.high / factors.low
    if fold_change < _DOUBT * disagreement:  # other cells, rather than another scale
        return unchanged
    total = comparison.known_total
    if total and fold_change < _LARGEST_DOUBTFUL_FACTOR and allows_total(linear, total):
        return unchanged
    announce(f"The query seems to be normalised to another total: rescaling it by {factor:.3g}.")
    return replace(unchanged, factor=factor)
