"""How well learnt masks find the features of true concepts. Masks are features × concepts."""

import numpy as np
from numpy.typing import ArrayLike

from ..._stats.correlation import as_columns
from .inputs import mean_or_nan, varies

CHANCE_AUC = 0.5
# Part of G-AUC's definition: with more thresholds, it could only rise.
_THRESHOLDS = np.arange(40) / 40


def m_auc(masks: ArrayLike, true_masks: ArrayLike, r: ArrayLike) -> float:
    """Mean, over learnt concepts, of the mask's ROC-AUC against its true concept's mask.

    ``r`` holds correlations, learnt × true. Each learnt concept takes the true one with the largest
    absolute r, so several may take the same. One that correlates with nothing counts as 0.5. One
    whose true mask holds every feature or none has no AUC and is left out.

    If any entry of ``masks`` is negative, they are signed loadings, and rank features from most
    raised to most lowered; those of a negatively correlated concept are negated first. Non-negative
    masks have no direction and are never flipped. Where true features act in both directions, pass
    absolute loadings.
    """
    from sklearn.metrics import roc_auc_score

    learnt, true = _checked(masks, true_masks)
    r = as_columns(r, "r")
    if r.shape != (learnt.shape[1], true.shape[1]):
        raise ValueError(
            f"There are {learnt.shape[1]} learnt and {true.shape[1]} true masks, "
            f"for {r.shape[0]} learnt and {r.shape[1]} true concepts."
        )
    is_signed = (learnt < 0).any()
    aucs = []
    for concept, partner in enumerate(np.abs(r).argmax(axis=1)):
        sign = np.sign(r[concept, partner])
        if sign == 0:
            aucs.append(CHANCE_AUC)
        elif varies(true[:, partner]):
            mask = learnt[:, concept] * sign if is_signed else learnt[:, concept]
            aucs.append(roc_auc_score(true[:, partner], mask))
    return mean_or_nan(aucs)


def g_auc(masks: ArrayLike, true_masks: ArrayLike) -> float:
    """How well the mean mask finds the features of any true concept.

    Features whose mean exceeds δ times the largest are marked, for δ = 0, 0.025, …, 0.975, and the
    best balanced accuracy counts. The truth picks δ, so this is optimistic. Signed loadings count by
    absolute value. NaN if the true masks cover every feature or none.
    """
    learnt, true = _checked(masks, true_masks)
    used = np.asarray(true.any(axis=1))
    if not varies(used):
        return np.nan
    importance = np.abs(learnt).mean(axis=1)
    marked = importance[:, None] > _THRESHOLDS * importance.max()  # features × thresholds
    true_positive_rate = marked[used].mean(axis=0)
    false_positive_rate = marked[~used].mean(axis=0)
    balanced_accuracy = (true_positive_rate + 1 - false_positive_rate) / 2
    return float(balanced_accuracy.max())


def _checked(masks: ArrayLike, true_masks: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    learnt = as_columns(masks, "masks")
    true = as_columns(true_masks, "true_masks")
    if len(learnt) != len(true):
        raise ValueError(f"`masks` has {len(learnt)} features but `true_masks` has {len(true)}.")
    if not (learnt.size and np.isfinite(learnt).all()):
        raise ValueError("`masks` must be finite and not empty.")
    if not (true.size and np.isin(true, (0, 1)).all()):
        raise ValueError("`true_masks` must hold only 0 and 1, and not be empty.")
    return learnt, true.astype(bool)
