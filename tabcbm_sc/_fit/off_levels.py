"""Set where a linear score is off, which the label alone does not decide."""

import numpy as np

from .._core.codes import means_by
from .._core.design import Design
from .draft import Draft
from .problem import Problem

_OFF = -2.0  # the logit of a stratum's lowest class: a score of 0.12, where the sigmoid still has a slope
# In a program that is on in a smaller share of the cells, the others' noise is most of the score's variance.
_RARE = 0.03
_MOST_SHARPENING = 3  # a steeper sigmoid would leave training no gradient


def stratum_offsets(logits: np.ndarray, design: Design) -> np.ndarray:
    """Make every concept off in each stratum's lowest class, so that none tells strata apart."""
    means, sizes = means_by(logits, design.stratum_classes, design.n_stratum_classes)
    means = np.where(sizes[:, None] > 0, means, np.inf)
    lowest = means.reshape(design.n_strata, design.n_codes, -1).min(axis=1)
    has_rows = np.isfinite(lowest[:, 0])
    lowest[~has_rows] = np.median(lowest[has_rows], axis=0)
    return _OFF - lowest


def relevelled(draft: Draft, problem: Problem) -> Draft:
    """Set the levels again, once the masks of a linear network have been fixed."""
    features, design = problem.sample
    if design.is_regression and design.strata is None:
        return draft
    bias = draft.weights["linear"]["bias"]
    gain = np.exp(draft.weights["gain"]["log"])
    logits = (features.project(draft.kernel * draft.members) + bias) * gain
    if design.strata is not None:
        return draft.with_arrays("strata", offset=stratum_offsets(logits, design) / gain)
    middle, factor = _sharpening(logits, design, problem.class_sizes)
    draft = draft.with_arrays("linear", bias=bias - middle / gain)
    return draft.with_arrays("gain", log=np.log(gain * factor))


def _sharpening(logits: np.ndarray, design: Design, class_sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A shift and a factor that put a rare program's off level at the log of its share of all cells.

    With off and on a gap apart, factor · (logit − middle) is ∓ factor · gap / 2 there. For the off level to
    be log(share), the factor is −2 log(share) / gap.
    """
    means, sizes = means_by(logits, design.codes, design.n_codes)
    class_shares = class_sizes * (sizes > 0) / class_sizes.sum()
    off = np.median(logits, axis=0)
    highest = means[sizes > 0].max(axis=0)
    shares_on = (means > (off + highest) / 2) * class_shares[:, None]  # classes × concepts
    share = shares_on.sum(axis=0).clip(1e-9)
    on = (shares_on * means).sum(axis=0) / share
    gap = (on - off).clip(1e-3)
    factor = (-2 * np.log(share) / gap).clip(1, _MOST_SHARPENING)
    is_rare = shares_on.any(axis=0) & (share < _RARE)
    return np.where(is_rare, off + gap / 2, 0), np.where(is_rare, factor, 1)
