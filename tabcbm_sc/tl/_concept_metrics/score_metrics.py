"""How well learnt scores recover true binary concepts: the metrics of the TabCBM paper.

``scores`` is rows × learnt concepts, on any scale; ``truth`` is rows × true concepts: 0, 1 or NaN.
Rows with a NaN are left out, and so are true concepts that are constant on the rest. With no true
concept left, a metric is NaN.
"""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import entr

from ..._core.args import Seed, generator
from ..._stats.correlation import correlations
from .boosted_metrics import dci, r4
from .inputs import mean_or_nan, prepared, varies
from .kmedoids import kmedoids
from .mask_metrics import CHANCE_AUC, g_auc, m_auc

# These are part of the metrics' definitions: with others, figures do not compare with earlier ones.
_CAS_CLUSTERINGS = 10
_MIG_BINS = 10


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
        if prepared(scores, truth).truth.size:
            by_mask["m_auc"] = m_auc(masks, true_masks, r)

    by_score = {
        "cas": cas(scores, truth, rng=rng),
        "mig": mig(scores, truth),
        "r4": r4(scores, truth, rng=rng),
    }
    for name, value in dci(scores, truth, rng=rng)._asdict().items():
        by_score[f"dci_{name}"] = value
    by_score["concept_auc"] = concept_auc(scores, truth)
    return pd.Series(by_score | by_mask)


def cas(scores: ArrayLike, truth: ArrayLike, *, rng: Seed) -> float:
    """Concept alignment score (Espinosa Zarlenga et al. 2022): how pure the clusters of each score are.

    Each matched score is clustered by k-medoids at ten counts from 2 to the number of rows, and the
    homogeneity of its true concept is averaged by the trapezoid rule. Small clusters are pure by chance, so
    noise scores about 0.5. Equal scores are never separated, so a constant scores 0. A seeded sample of at
    most ``MAX_ROWS`` rows is used.

    Concepts are matched greedily, one-to-one, and the mean is over pairs: spare concepts on either
    side do not count. The match uses the score's own AUC in place of a probe network's held-out AUC,
    which it estimates whenever the probe is monotone.
    """
    scores, truth = prepared(scores, truth, sample=generator(rng))
    counts = np.unique(np.linspace(2, len(scores), _CAS_CLUSTERINGS).astype(int))
    areas = []
    for learnt, true in _greedy_pairs(_unsigned_aucs(scores, truth)):
        clusterings = kmedoids(scores[:, learnt], counts)
        homogeneity = [_explained_entropy(clusters, truth[:, true]) for clusters in clusterings]
        areas.append(np.trapezoid(homogeneity, counts) / (counts[-1] - counts[0]))
    return mean_or_nan(areas)


def mig(scores: ArrayLike, truth: ArrayLike) -> float:
    """Mutual information gap (Chen et al. 2018): how much more the best score tells than the next.

    Each score is cut into ten equal-width bins over its own range. The gap is a share of the true
    concept's entropy, averaged over true concepts. A lone score's runner-up tells nothing.
    """
    scores, truth = prepared(scores, truth)
    # Transposed and contiguous, since each row is read many times.
    binned_scores = np.minimum(scores.T * _MIG_BINS, _MIG_BINS - 1).astype(np.intp, order="C")
    states = truth.T.astype(np.float64, order="C")
    gaps = []
    for state in states:
        shares = [_explained_entropy(bins, state) for bins in binned_scores]
        runner_up, best = sorted([0.0, *shares])[-2:]
        gaps.append(best - runner_up)
    return mean_or_nan(gaps)


def concept_auc(scores: ArrayLike, truth: ArrayLike, *, supervised: bool = False) -> float:
    """Mean ROC-AUC of scores against true concepts.

    Discovered concepts are matched as in :func:`cas` and count max(AUC, 1 − AUC). With
    ``supervised=True``, the first scores stand for the true concepts in order, and are not flipped.
    """
    scores, truth = prepared(scores, truth, drop_constant=not supervised)
    if supervised:
        with_score = truth[:, : scores.shape[1]]
        varying = np.flatnonzero(varies(with_score))
        aucs = _aucs(scores[:, varying], truth[:, varying])
        return mean_or_nan(np.diag(aucs).tolist())
    aucs = _unsigned_aucs(scores, truth)
    return mean_or_nan([aucs[pair] for pair in _greedy_pairs(aucs)])


def _aucs(scores: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Every pair's ROC-AUC, as U / (n_on · n_off) (Mann and Whitney 1947). Each score is sorted only once."""
    from scipy.stats import rankdata

    n_on = truth.sum(axis=0)
    n_off = len(truth) - n_on
    rank_sums = rankdata(scores, axis=0).T @ truth.astype(np.float64)
    u = rank_sums - n_on * (n_on + 1) / 2
    return u / (n_on * n_off)


def _unsigned_aucs(scores: np.ndarray, truth: np.ndarray) -> np.ndarray:
    return CHANCE_AUC + np.abs(_aucs(scores, truth) - CHANCE_AUC)


def _greedy_pairs(quality: np.ndarray) -> list[tuple[int, int]]:
    """Take the best pair of a row and a column that are both free, until one side runs out."""
    free = quality.copy()
    pairs = []
    for _ in range(min(free.shape)):
        row, column = divmod(int(free.argmax()), free.shape[1])
        pairs.append((row, column))
        free[row, :] = -np.inf
        free[:, column] = -np.inf
    return pairs


def _explained_entropy(clusters: np.ndarray, state: np.ndarray) -> float:
    """1 − H(state | cluster) / H(state), which is homogeneity (Rosenberg and Hirschberg 2007)."""
    sizes = np.bincount(clusters)
    n_on = np.bincount(clusters, weights=state)
    shares = sizes / len(clusters)
    remaining = shares @ _binary_entropy(n_on / sizes.clip(1))
    total = _binary_entropy(n_on.sum() / len(clusters))
    return max(0.0, float(1 - remaining / total))


def _binary_entropy(p: np.ndarray | float) -> np.ndarray:
    return entr(p) + entr(1 - p)
