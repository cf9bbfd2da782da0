"""Find how to bring a query's expression to the scale of a model's training data."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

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
    unlogged,
)
from .matrix import Matrix
from .preprocessing import ExpressionPreprocessing

_USUAL_TOTALS = (1e4, 1e6)
# Estimates of a scale differ by this factor between populations of cells.
_DOUBT = 1.3
# Genes with this share of a total are as good as all of them.
_NEARLY_ALL = 0.9


class _Factors(NamedTuple):
    """Estimates of the factor that a query's values need."""

    by_total: float  # free of sequencing depth, but not of which cells the query holds
    by_level: float  # from each gene's level where it is detected, so the reverse
    by_concept: np.ndarray  # the latter, from each active concept's genes alone

    @property
    def best(self) -> float:
        return float(np.sqrt(self.by_total * self.by_level))


@dataclass(frozen=True)
class _Comparison:
    """A query beside the stored summaries of the training cells, on the genes that both have."""

    fitted: ExpressionPreprocessing
    genes: GeneSummaries
    matrix: Matrix
    columns: np.ndarray
    members: np.ndarray

    @property
    def is_whole(self) -> bool:
        """Whether the training cells still had the genes that they were normalised over."""
        return self.genes.whole

    @property
    def counted(self) -> np.ndarray:
        return np.isin(np.arange(len(self.matrix.var)), self.columns)

    @property
    def share(self) -> float:
        """The part of a training cell's total that lies in the shared genes."""
        means = self.genes.linear_mean.astype(float)
        return float(means[self.columns >= 0].sum() / means.sum())

    @property
    def target(self) -> float:
        return self.fitted.target * self.share

    def factors(self, normaliser: Normaliser, *, every_cell: bool = False) -> _Factors:
        """Compare a glimpse of the query, or all of it, so that the order of its cells has no say."""
        shared, matrix = self.columns >= 0, self.matrix

        def summary(rows: np.ndarray, chunk: Any) -> np.ndarray:
            values, empty = normaliser(matrix, rows, chunk, self.columns[shared])
            seen = np.bincount(values.indices, minlength=values.shape[1])
            return np.stack(
                [unlogged(values).sum(axis=0, dtype=float), seen, np.full(len(seen), (~empty).sum())]
            )

        parts = matrix.map(summary) if every_cell else [summary(matrix.glimpsed_rows, matrix.glimpse)]
        sums, seen, sizes = np.sum(parts, axis=0)
        means = self.genes.linear_mean[shared]
        detected = self.genes.detected[shared]
        both = (sums > 0) & (means > 0) & (detected > 0)
        if not both.any():
            return _Factors(1.0, 1.0, np.ones(1))
        ratios = means[both] / detected[both] * seen[both] / sums[both]
        # A program that is off in this query has low levels on any scale.
        members, rates = self.members[shared], seen / sizes
        active = members[:, rates @ members > detected @ members / _DOUBT]
        by_concept = [np.median(ratios[genes]) for genes in active[both].T if genes.any()]
        return _Factors(self.target * sizes[0] / sums.sum(), float(np.median(ratios)), np.array(by_concept))


def query_normaliser(
    fitted: ExpressionPreprocessing, matrix: Matrix, columns: np.ndarray, members: np.ndarray
) -> Normaliser:
    kind = query_kind(fitted, matrix)
    trained = fitted.kind
    if kind == trained == "scaled":
        return Normaliser(kind)
    if kind == "scaled" or fitted.genes is None:
        raise ValueError(
            f"The model was trained on {KINDS[trained].partition(':')[0]}, but the query's {matrix.source} "
            f"holds {KINDS[kind].partition(':')[0]}, and scaling cannot be undone. Use `layer` or `use_raw`, "
            "in the fit or here, so that both see counts or logs."
        )
    comparison = _Comparison(fitted, fitted.genes, matrix, columns, members)
    if kind == "counts":
        if trained != "counts":
            announce("The query holds counts: normalising them like the reference.")
        return _cell_by_cell(comparison, matrix.glimpse, None)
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


def _cell_by_cell(comparison: _Comparison, linear: sparse.csr_array, unit: float | None) -> Normaliser:
    """For a query of whole cells: counts, or logs in the given unit."""
    counted, target, totals = comparison.counted, comparison.target, cell_totals(linear)
    own = None if unit is None else float(totals.max())
    is_wider = cell_totals(linear, counted).sum() < _NEARLY_ALL * totals.sum()
    if is_wider and not comparison.is_whole:
        # The reference was normalised before it lost genes, so this query's other genes count too.
        counted, target = np.ones_like(counted), _lost_total(comparison, unit, own)
    elif not comparison.is_whole:
        announce(
            "The reference was normalised by totals that these genes do not give, so scores are approximate. "
            "For exact ones, pass the query with all its genes, normalised as the reference was."
        )
    if unit is not None and own is not None and counted.all() and abs(target / own - 1) < 0.01:
        return Normaliser("log", unit=unit)
    if own is not None:
        announce("The query was normalised otherwise than the reference: normalising it again.")
    return Normaliser("counts", target, counted, unit=unit)


def _lost_total(comparison: _Comparison, unit: float | None, own: float | None) -> float:
    """The total that the reference's cells had. A likely one is taken unless the values speak against it."""
    if comparison.fitted.total is not None:
        return comparison.fitted.total
    trial = Normaliser("counts", _USUAL_TOTALS[0], unit=unit)
    factors = comparison.factors(trial, every_cell=True)
    low, high = sorted(trial.target * one for one in factors[:2])
    likely = (one for one in (own, *_USUAL_TOTALS) if one and low / _DOUBT <= one <= high * _DOUBT)
    return next(likely, trial.target * factors.best)


def _without_totals(comparison: _Comparison, linear: sparse.csr_array, unit: float) -> Normaliser:
    """For logs of some of each cell's genes, which stay as they are unless they are plainly off."""
    plain = Normaliser("log", unit=unit)
    again = Normaliser("counts", comparison.target, comparison.counted, unit=unit)
    can_repeat = comparison.is_whole and comparison.share > _NEARLY_ALL
    if can_repeat and np.allclose(linear.data, np.round(linear.data), rtol=1e-5, atol=0):
        announce("The query holds logs of counts that were not normalised: normalising them.")
        return again
    total = comparison.fitted.total or (comparison.fitted.target if comparison.is_whole else None)
    if total and (own := find_total(linear)):
        if abs(total / own - 1) >= 0.01:
            announce(f"The query was normalised to another total, {own:g}: bringing it to {total:g}.")
            return again if can_repeat else Normaliser("log", factor=total / own, unit=unit)
        if not can_repeat:
            return plain
    factors = comparison.factors(plain)
    evidence = np.array([factors.by_total])
    if not has_even_steps(linear):
        # Every concept's genes must call for it, so that no score is moved by values outside its mask.
        evidence = np.r_[evidence, factors.by_level, factors.by_concept]
    elif not (can_repeat and has_similar_totals(linear)):
        evidence = np.r_[evidence, factors.by_level]
    if evidence.min() < _DOUBT and evidence.max() > 1 / _DOUBT:
        return plain
    if can_repeat:
        announce("The query was normalised otherwise than the reference: normalising it again.")
        return again
    factors = comparison.factors(plain, every_cell=True)
    factor, disagreement = factors.best, max(factors[:2]) / min(factors[:2])
    if max(factor, 1 / factor) < _DOUBT * disagreement:  # other cells, rather than another scale
        return plain
    if total and 0.2 < factor < 5 and allows_total(linear, total):  # its fractions are allowed too
        return plain
    announce(f"The query seems to be normalised to another total: rescaling it by {factor:.3g}.")
    return Normaliser("log", factor=factor, unit=unit)
