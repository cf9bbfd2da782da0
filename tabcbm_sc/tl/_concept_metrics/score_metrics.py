"""How well learnt scores recover true binary concepts: the metrics of the TabCBM paper.

``scores`` is rows × learnt concepts, on any scale; ``truth`` is rows × true concepts: 0, 1 or NaN.
Rows with a NaN are left out, and so are true concepts that are constant on the rest. With no true
concept left, a metric is NaN. CAS, R⁴ and DCI use a seeded sample of at most ``MAX_ROWS`` rows.

scikit-learn and SciPy are imported on use, to keep the package quick to import.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..._core.args import Seed, generator
from ..._stats.correlation import as_columns, correlations
from .kmedoids import kmedoids
from .mask_metrics import g_auc, m_auc

MAX_ROWS = 3000
_MIN_ROWS = 4  # two to fit on and two to test on
_MIG_BINS = 10


class DCI(NamedTuple):
    disentanglement: float
    completeness: float
    informativeness: float


def concept_metrics(
    scores: ArrayLike,
    truth: ArrayLike,
    masks: ArrayLike | None = None,
    true_masks: ArrayLike | None = None,
    *,
    rng: Seed,
) -> pd.Series:
    """All nine metrics. ``m_auc`` and ``g_auc`` are NaN unless both masks are given.

    Masks are features × concepts. M-AUC matches concepts on the rows given; to match on training
    rows, as the paper does, call :func:`m_auc` with their correlations.
    """
    rng = generator(rng)
    by_mask = {"m_auc": np.nan, "g_auc": np.nan}
    if masks is not None and true_masks is not None:  # first, so that bad masks fail early
        r = correlations(scores, truth)
        by_mask["g_auc"] = g_auc(masks, true_masks)
        if _prepared(scores, truth)[1].size:
            by_mask["m_auc"] = m_auc(masks, true_masks, r)
    return pd.Series(
        {
            "cas": cas(scores, truth, rng=rng),
            "mig": mig(scores, truth),
            "r4": r4(scores, truth, rng=rng),
            **{f"dci_{name}": value for name, value in dci(scores, truth, rng=rng)._asdict().items()},
            "concept_auc": concept_auc(scores, truth),
            **by_mask,
        }
    )


def cas(scores: ArrayLike, truth: ArrayLike, *, rng: Seed) -> float:
    """Concept alignment score: how pure in its true concept the clusters of each score are.

    Each matched score is clustered by k-medoids at ten counts from 2 to the number of rows, and
    homogeneity is averaged by the trapezoid rule. Small clusters are pure by chance, so noise
    scores about 0.5.
    Equal scores are never separated, so a constant scores 0. At most ``MAX_ROWS`` rows are used.

    Concepts are matched greedily, one-to-one, and the mean is over pairs: spare concepts on either
    side do not count. The match uses the score's own AUC in place of a probe network's held-out AUC,
    which it estimates whenever the probe is monotone.
    """
    x, y = _prepared(scores, truth, sample=generator(rng))
    counts = np.unique(np.linspace(2, len(x), 10).astype(int))
    areas = []
    for i, j in _greedy_pairs(_unsigned_aucs(x, y)):
        homogeneity = [_explained_entropy(labels, y[:, j]) for labels in kmedoids(x[:, i], counts)]
        areas.append(np.trapezoid(homogeneity, counts) / (counts[-1] - counts[0]))
    return _mean(areas)


def mig(scores: ArrayLike, truth: ArrayLike) -> float:
    """Mutual information gap: how much more the best score tells about a true concept than the next.

    Each score is cut into ten equal-width bins over its own range. The gap is a share of the true
    concept's entropy, averaged over true concepts. A lone score's runner-up tells nothing.
    """
    x, y = _prepared(scores, truth)
    bins = np.minimum(x.T * _MIG_BINS, _MIG_BINS - 1).astype(np.intp, order="C")
    gaps = []
    for concept in y.T.astype(np.float64, order="C"):
        shares = sorted([0.0, *(_explained_entropy(labels, concept) for labels in bins)])
        gaps.append(shares[-1] - shares[-2])
    return _mean(gaps)


def r4(scores: ArrayLike, truth: ArrayLike, *, rng: Seed) -> float:
    """R⁴: how nearly each true concept and its best score determine each other, averaged.

    A pair gets √(a·r): a is a boosted classifier's accuracy from score to concept, and r the R² from
    concept to score, each the mean of five 75/25 splits, floored at 0. On a binary input a boosted
    regressor converges to the two group means, so they stand in for it. All pairs share the splits.
    At most ``MAX_ROWS`` rows are used.
    """
    rng = generator(rng)
    x, y = _prepared(scores, truth, sample=rng)
    splits = [_split(len(x), 0.25, rng) for _ in range(5)]
    values = []
    for concept in y.T:
        r = np.mean([_group_mean_r2(x, concept, *split) for split in splits], axis=0)
        best = 0.0
        for i in np.argsort(-r):
            if r[i] <= best:
                break  # accuracy is at most 1, so no further classifier can win
            accuracy = np.mean([_boosted_accuracy(x[:, [i]], concept, *split) for split in splits])
            best = max(best, accuracy * r[i])
        values.append(np.sqrt(best))
    return _mean(values)


def dci(scores: ArrayLike, truth: ArrayLike, *, rng: Seed) -> DCI:
    """Disentanglement, completeness and informativeness, which share their fits.

    A default boosted regressor predicts each true concept from all scores, on a 90/10 split of at
    most ``MAX_ROWS`` rows. Disentanglement is high if each score matters to one true concept, and
    completeness if each true concept needs one score; with only one to choose from, they are 1.
    Informativeness is the mean held-out R², which can be negative. It leaves out concepts that are
    constant on the held-out rows.
    """
    from sklearn.ensemble import GradientBoostingRegressor

    rng = generator(rng)
    x, y = _prepared(scores, truth, sample=rng)
    if not y.size:
        return DCI(np.nan, np.nan, np.nan)
    train, test = _split(len(x), 0.1, rng)
    importance = np.zeros((x.shape[1], y.shape[1]))
    r2 = []
    for j, concept in enumerate(y.T.astype(np.float64)):
        model = GradientBoostingRegressor(random_state=rng.integers(2**32)).fit(x[train], concept[train])
        with np.errstate(invalid="ignore"):  # 0/0 where no split gains anything
            importance[:, j] = np.fmax(model.feature_importances_, 0)
        if np.ptp(concept[test]):
            r2.append(model.score(x[test], concept[test]))
    return DCI(_concentration(importance), _concentration(importance.T), _mean(r2))


def concept_auc(scores: ArrayLike, truth: ArrayLike, *, supervised: bool = False) -> float:
    """Mean ROC-AUC of scores against true concepts.

    Discovered concepts are matched as in :func:`cas` and count max(AUC, 1 − AUC). With
    ``supervised=True``, the first scores stand for the true concepts in order, and are not flipped.
    """
    x, y = _prepared(scores, truth, drop_constant=not supervised)
    if not supervised:
        aucs = _unsigned_aucs(x, y)
        return _mean([aucs[pair] for pair in _greedy_pairs(aucs)])
    varying = [j for j in range(min(x.shape[1], y.shape[1])) if _varies(y[:, j])]
    return _mean(np.diag(_aucs(x[:, varying], y[:, varying])).tolist())


def _prepared(
    scores: ArrayLike,
    truth: ArrayLike,
    *,
    sample: np.random.Generator | None = None,
    drop_constant: bool = True,
) -> tuple[np.ndarray, np.ndarray]:
    """The usable rows, as scores scaled to [0, 1] and boolean concepts."""
    x, y = as_columns(scores, "scores"), as_columns(truth, "truth")
    if len(x) != len(y):
        raise ValueError(f"`scores` has {len(x)} rows but `truth` has {len(y)}.")
    if not (x.shape[1] and np.isfinite(x).all()):
        raise ValueError("`scores` must be finite, with at least one column.")
    missing = np.isnan(y)
    if not (valid := missing | (y == 0) | (y == 1)).all():
        raise ValueError(f"`truth` must hold only 0, 1 or missing values, not {y[~valid][0]:g}.")
    rows = np.flatnonzero(~missing.any(axis=1))
    if len(rows) < _MIN_ROWS:
        raise ValueError(f"Concept metrics need at least {_MIN_ROWS} fully annotated rows, not {len(rows)}.")
    if sample is not None and len(rows) > MAX_ROWS:
        rows = sample.choice(rows, MAX_ROWS, replace=False)
    x, y = x[rows].astype(np.float64, copy=False), y[rows].astype(bool)
    # scikit-learn's trees work in float32 and take values within 1e-7 as equal.
    x -= x.min(axis=0)
    x /= np.where(x.any(axis=0), x.max(axis=0), 1)
    return x, y[:, _varies(y)] if drop_constant else y


def _varies(y: np.ndarray) -> np.ndarray:
    return np.asarray(y.any(axis=0) & ~y.all(axis=0))


def _mean(values: list[float]) -> float:
    return float(np.mean(values)) if values else np.nan


def _split(n: int, test_share: float, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    rows, n_test = rng.permutation(n), max(2, round(test_share * n))
    return rows[n_test:], rows[:n_test]


def _aucs(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Every pair's ROC-AUC by the rank-sum identity, which sorts each score only once."""
    from scipy.stats import rankdata

    on = y.sum(axis=0)
    return (rankdata(x, axis=0).T @ y.astype(np.float64) - on * (on + 1) / 2) / (on * (len(y) - on))


def _unsigned_aucs(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return 0.5 + np.abs(_aucs(x, y) - 0.5)


def _greedy_pairs(quality: np.ndarray) -> list[tuple[int, int]]:
    free, pairs = quality.copy(), []
    for _ in range(min(free.shape)):
        i, j = divmod(int(free.argmax()), free.shape[1])
        pairs.append((i, j))
        free[i, :] = free[:, j] = -np.inf
    return pairs


def _explained_entropy(labels: np.ndarray, concept: np.ndarray) -> float:
    """Mutual information as a share of the concept's entropy. This is also homogeneity."""
    from scipy.special import entr

    size, on = np.bincount(labels), np.bincount(labels, weights=concept)
    rate, overall = on / np.maximum(size, 1), on.sum() / len(labels)
    remaining = size / len(labels) @ (entr(rate) + entr(1 - rate))
    return max(0.0, float(1 - remaining / (entr(overall) + entr(1 - overall))))


def _group_mean_r2(x: np.ndarray, concept: np.ndarray, train: np.ndarray, test: np.ndarray) -> np.ndarray:
    """Each score's held-out R² when predicted by its mean in the concept's on or off rows."""
    groups = (train[concept[train] == state] for state in (False, True))
    means = np.array([x[rows if len(rows) else train].mean(axis=0) for rows in groups])
    error = ((x[test] - means[concept[test].astype(int)]) ** 2).mean(axis=0)
    varies = np.ptp(x[test], axis=0) > 0  # scikit-learn would give a constant score an R² of 1
    variance = x[test].var(axis=0)
    return 1 - np.divide(error, variance, out=np.ones_like(error), where=varies & (variance > 0))


def _boosted_accuracy(x: np.ndarray, concept: np.ndarray, train: np.ndarray, test: np.ndarray) -> float:
    from sklearn.ensemble import GradientBoostingClassifier

    if not _varies(concept[train]):
        return float(np.mean(concept[test] == concept[train[0]]))
    # With one feature the seed changes nothing, but without one the global state would be drawn on.
    model = GradientBoostingClassifier(random_state=0).fit(x[train], concept[train])
    return float(model.score(x[test], concept[test]))


def _concentration(importance: np.ndarray) -> float:
    """One less the normalised entropy of each row, weighted by the row's share of importance."""
    from scipy.stats import entropy

    rows = importance[importance.any(axis=1)]
    if not len(rows):
        return 0.0
    if rows.shape[1] == 1:
        return 1.0
    return float(np.average(1 - entropy(rows, base=rows.shape[1], axis=1), weights=rows.sum(axis=1)))
