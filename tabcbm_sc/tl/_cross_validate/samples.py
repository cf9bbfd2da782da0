"""Judge a label of whole samples by the sample."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..._core.codes import compact, means_by
from ..._fit.request import Request
from ..._study.study import Part
from ..._study.variables import has_level, main_codes

_TINY = 1e-12
_DECIMALS = 3  # of log odds. Models that know nothing then tie, whatever their rounding.


class SampleMeans(NamedTuple):
    classes: np.ndarray  # of each sample
    evidence: np.ndarray  # samples × classes: the log odds of the mean probability, less those of the class


def sample_means(request: Request, in_fold: np.ndarray, proba: np.ndarray) -> SampleMeans | None:
    """From the probabilities of a fold's rows, if some part of the label belongs to samples."""
    part = _part_of_samples(request)
    if part is None or part.replicates is None:
        return None
    labels = request.labels
    codes = part.variable.codes
    class_in_part = main_codes(labels.codes[labels.labelled], codes[labels.labelled])
    part_proba = proba @ np.eye(len(part.variable.levels))[class_in_part]

    donors = part.replicates.donors
    has_donor = has_level(donors)[in_fold]
    rows = np.flatnonzero(in_fold)[has_donor]
    if not len(rows):
        return SampleMeans(rows, part_proba[:0])
    samples = (
        compact(donors.codes[rows], codes[rows]) if part.replicates.paired else compact(donors.codes[rows])
    )
    means = means_by(part_proba[has_donor], samples).means
    # Holding out a case leaves fewer to train on, which would rank it low in the pooled folds.
    shown = codes[labels.labelled & ~in_fold]
    shares = np.bincount(shown, minlength=means.shape[1]) / len(shown)
    return SampleMeans(main_codes(samples, codes[rows]), _log_odds(means) - _log_odds(shares))


def sample_auc(folds: Sequence[SampleMeans]) -> float:
    """The area under the ROC curve of each class against the rest, averaged."""
    from sklearn.metrics import roc_auc_score

    classes = np.concatenate([fold.classes for fold in folds])
    evidence = np.concatenate([fold.evidence for fold in folds]).round(_DECIMALS)
    return float(np.mean([roc_auc_score(classes == code, evidence[:, code]) for code in np.unique(classes)]))


def _part_of_samples(request: Request) -> Part | None:
    parts = [part for part in request.study.parts if part.replicates]
    return next((part for part in parts if part.belongs_to_samples), parts[0] if parts else None)


def _log_odds(p: np.ndarray) -> np.ndarray:
    return np.log(p + _TINY) - np.log((1 - p).clip(0) + _TINY)
