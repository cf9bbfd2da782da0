"""Find how to bring a query's expression to the scale of a model's training data.

Each way treats a cell by its own values and the reference's summaries. The other cells only show which
way applies.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from .._core.log import announce
from .._core.sparse_rows import row_totals
from .expression import GeneSummaries, Normaliser
from .kinds import KINDS, UNCLEAR, expression_kind, guessed_kind
from .logs import NEARLY_DENSE, allows_total, even_steps, find_total, has_one_total, n_detected, unlogged
from .matrix import Matrix
from .preprocessing import ExpressionPreprocessing

# Counts per ten thousand and per million. One is taken if the values put the total within this factor of it.
_USUAL_TOTALS = (1e4, 1e6)
_NEAR_A_USUAL_TOTAL = 2
# Estimates of a scale differ by this factor between populations of cells.
_DOUBT = 1.3
# Genes with this share of a total are as good as all of them.
_NEARLY_ALL = 0.9
_FARTHEST_FOLD = 2  # two cohorts on one platform agree better than this
_ONE = 1.001  # as log1p adds, and a little for very negative logs
# Totals that differ by a smaller share are not worth converting.
_SAME_TOTAL = 0.01


@dataclass(frozen=True)
class _Comparison:
    """A query beside the stored summaries of the training cells, on the genes that both have."""

    fitted: ExpressionPreprocessing
    genes: GeneSummaries
    matrix: Matrix
    columns: np.ndarray  # for each of the reference's genes its column in the query, or -1
    unit: float | None  # of the query's logs

    @cached_property
    def linear(self) -> sparse.csr_array:
        return unlogged(self.matrix.glimpse, self.unit or 0)

    @property
    def share(self) -> float:
        """The part of a training cell's total that lies in the shared genes."""
        means = self.genes.linear_mean[self._totalled].astype(float)
        return float(means[self.columns[self._totalled] >= 0].sum() / means.sum())

    @property
    def _totalled(self) -> np.ndarray | slice:
        return slice(None) if self.fitted.totalled is None else self.fitted.totalled

    @property
    def total(self) -> float | None:
        """The total that the reference was normalised to, if it is known."""
        return self.fitted.total or (self.fitted.target if self.genes.whole else None)

    @property
    def is_of_arrays(self) -> bool:
        """Whether the reference has logs of an unknown base and scale, which no total can reproduce."""
        detected = self.genes.detected
        has_no_zeros = self.fitted.kind == "log" and detected.min(where=detected > 0, initial=1) == 1
        return bool(detected.mean() > NEARLY_DENSE and (self.total is None or has_no_zeros))

    @cached_property
    def over_shared_genes(self) -> Normaliser:
        """Gives each cell the total that a training cell has in the shared genes."""
        counted = np.isin(np.arange(len(self.matrix.var)), self.columns[self._totalled])
        return Normaliser("counts", self.fitted.target * self.share, counted, unit=self.unit)


def query_kind(fitted: ExpressionPreprocessing, matrix: Matrix, stated: str = "auto") -> str:
    """What a query's expression is. The user's word on the reference holds for values that look the same."""
    if stated != "auto":
        return stated
    if expression_kind(matrix) == fitted.looked_like:
        return "log" if fitted.unit else fitted.kind
    return guessed_kind(matrix)


def query_normaliser(
    fitted: ExpressionPreprocessing, matrix: Matrix, columns: np.ndarray, members: np.ndarray, stated: str
) -> Normaliser:
    """``members`` is the reference's genes × concepts, and ``stated`` the argument ``preprocess``."""
    kind = query_kind(fitted, matrix, stated)
    if kind == fitted.kind == "scaled":
        return Normaliser(kind)
    if kind == "scaled" or fitted.genes is None:
        way_out = (
            "" if kind == "scaled" else " If it was scaled with the reference, pass `preprocess='scaled'`."
        )
        raise ValueError(
            f"The model was trained on {_in_words(fitted.kind)}, but the query's {matrix.source} "
            f"holds {_in_words(kind)}, and scaling cannot be undone. Use `layer` or `use_raw`, "
            "in the fit or here, so that both see counts, or logs that were prepared alike." + way_out
        )
    unit = None if kind == "counts" else matrix.look.unit or fitted.unit or 1.0
    comparison = _Comparison(fitted, fitted.genes, matrix, columns, unit)
    if fitted.totalled is not None:  # a panel's own total undoes any other
        return comparison.over_shared_genes
    if kind == "counts" and comparison.is_of_arrays:
        raise ValueError(
            "The query is not logged, and the reference's logs have no total to normalise it to. Prepare it "
            "as the reference was."
        )
    if kind == "counts" or (
        matrix.look.unit and not comparison.is_of_arrays and has_one_total(comparison.linear)
    ):
        return _of_whole_cells(comparison)
    if expression_kind(matrix) not in {"log", UNCLEAR}:  # logs only by the user's word
        return Normaliser("log", unit=unit)
    return _of_some_genes(comparison, members, is_stated=stated != "auto")


def check_converted(
    genes: GeneSummaries, matrix: Matrix, columns: np.ndarray, normaliser: Normaliser
) -> None:
    """Without dropouts, as in bulk samples, most genes show whether a query is on the reference's scale."""
    shared = np.flatnonzero(columns >= 0)
    if genes.detected[shared].mean() < NEARLY_DENSE:
        return
    logs, _ = normaliser(matrix, matrix.glimpsed_rows, matrix.glimpse, columns[shared])
    means = unlogged(logs).mean(axis=0, dtype=float)
    fold = np.exp(np.median(np.abs(np.log((means + _ONE) / (genes.linear_mean[shared] + _ONE)))))
    if fold > _FARTHEST_FOLD:
        raise ValueError(
            f"The query's {matrix.source} is on another scale: its typical gene differs {fold:.1f}-fold "
            "from the reference. Prepare both in the same way, or fit with a `batch_key`, which estimates "
            "the shift."
        )


def _in_words(kind: str) -> str:
    return KINDS[kind].partition(":")[0]


def _are_same_total(total: float, other: float) -> bool:
    return abs(total / other - 1) < _SAME_TOTAL


def _of_whole_cells(comparison: _Comparison) -> Normaliser:
    """For counts, and logs with one total."""
    normaliser = comparison.over_shared_genes
    totals = row_totals(comparison.linear)
    own_total = float(totals.max()) if comparison.unit else None
    shared = row_totals(comparison.linear, normaliser.counted).sum() / max(totals.sum(), np.finfo(float).tiny)
    if not comparison.genes.whole and 0 < shared < _NEARLY_ALL:
        # The reference was normalised before it lost genes, so this query's other genes count too.
        total = _lost_total(comparison, shared, own_total)
        normaliser = normaliser if total is None else Normaliser("counts", total, unit=comparison.unit)
    counts_all = normaliser.counted is None or normaliser.counted[comparison.matrix.counted].all()
    if own_total and counts_all and _are_same_total(normaliser.target, own_total):
        return Normaliser("log", unit=comparison.unit)
    if own_total or comparison.fitted.kind != "counts":
        announce("Normalising the query as the reference was.")
    return normaliser


def _lost_total(comparison: _Comparison, shared: float, own_total: float | None) -> float | None:
    """The total that the reference's cells had, if this query has the genes that they lost."""
    target = comparison.over_shared_genes.target
    if comparison.total is not None:
        has_lost_genes = 1 - shared > (1 - target / comparison.total) / 2
        return comparison.total if has_lost_genes else None
    likely = (total for total in (own_total, *_USUAL_TOTALS) if total)
    return next(
        (one for one in likely if abs(np.log(one * shared / target)) < np.log(_NEAR_A_USUAL_TOTAL)), None
    )


def _of_some_genes(comparison: _Comparison, members: np.ndarray, *, is_stated: bool) -> Normaliser:
    """For logs without one total, which stay as they are unless they show another scale."""
    matrix = comparison.matrix
    total = comparison.total
    steps = even_steps(comparison.linear)
    has_all_genes = comparison.genes.whole and comparison.share > _NEARLY_ALL
    is_off = bool(has_all_genes and matrix.ignores_other_types and matrix.look.unit)
    if total and len(steps) and not is_off:
        own_total = find_total(steps)
        if own_total and not has_all_genes:
            factor = 1 if _are_same_total(total, own_total) else total / own_total
            return Normaliser("log", factor=factor, unit=comparison.unit)
        is_off = not (_are_same_total(total, own_total) if own_total else allows_total(steps, total))
    is_off = is_off or _has_other_levels(comparison, members)
    if not is_off or (is_stated and comparison.is_of_arrays):
        return Normaliser("log", unit=comparison.unit)
    if not is_stated and (matrix.look.unit is None or comparison.is_of_arrays):
        raise ValueError(
            f"The query's {matrix.source} is on another scale than the reference, and does not show which. "
            "Prepare both in the same way. If it is log1p of normalised counts, pass `preprocess='log'`."
        )
    announce("Normalising the query as the reference was.")
    return comparison.over_shared_genes


def _has_other_levels(comparison: _Comparison, members: np.ndarray) -> bool:
    """Whether the total and every active concept's genes are off in one direction, beyond doubt.

    The total follows a query's cell types and the levels follow its depth, so neither is enough. Every
    concept must agree, so that no score is moved by values outside its mask.
    """
    genes = comparison.genes
    shared = np.flatnonzero((comparison.columns >= 0) & (genes.detected > 0))
    linear = comparison.linear[:, comparison.columns[shared]]
    n_cells = max(np.count_nonzero(np.diff(linear.indptr)), 1)
    means = linear.sum(axis=0, dtype=float) / n_cells
    detected = n_detected(linear) / n_cells
    # A gene's level is its mean over the cells in which it is detected.
    seen = (means > 0) & (genes.linear_mean[shared] > 0)
    if not seen.any():
        return False
    ratios = (means * genes.detected[shared])[seen] / (detected * genes.linear_mean[shared])[seen]
    # A concept that is off in this query has low levels on any scale.
    is_active = detected @ members[shared] > genes.detected[shared] @ members[shared] / _DOUBT
    by_concept = [np.median(ratios[own]) for own in members[shared][seen][:, is_active].T if own.any()]
    estimates = [means.sum() / genes.linear_mean[shared].sum(), np.median(ratios), *by_concept]
    return bool(min(estimates) > _DOUBT or max(estimates) < 1 / _DOUBT)
