"""Set where a linear score is off, which the label alone does not decide."""

from dataclasses import replace

import numpy as np

from .._core.codes import means_by
from .._core.design import Design
from .._network.weights import with_arrays
from .problem import Draft, Problem

_OFF = -2.0  # the logit of a stratum's lowest class
_RARE, _MOST_SHARPENING = 0.03, 3


def stratum_offsets(logits: np.ndarray, design: Design) -> np.ndarray:
    """Make every concept off in each stratum's lowest class, so that none tells strata apart."""
    means, sizes = means_by(logits, design.stratum_classes, design.n_stratum_classes)
    means = np.where(sizes[:, None] > 0, means, np.inf).reshape(design.n_strata, design.n_codes, -1)
    lowest = means.min(axis=1)
    seen = np.isfinite(lowest[:, 0])
    lowest[~seen] = np.median(lowest[seen], axis=0)
    return _OFF - lowest


def relevelled(draft: Draft, problem: Problem) -> Draft:
    """Set the levels again, once the masks of a linear network have been fixed."""
    (features, design), weights = problem.sample, draft.weights
    kernel, gain = np.zeros(draft.strength.shape), np.exp(weights["gain"]["log"])
    kernel[draft.inputs] = weights["linear"]["kernel"]
    logits = (features.project(kernel * draft.members) + weights["linear"]["bias"]) * gain
    if design.strata is not None:
        weights = with_arrays(weights, "strata", offset=(stratum_offsets(logits, design) / gain).astype("f4"))
    elif design.values is None:
        middle, factor = _sharpening(logits, design, problem.class_sizes)
        weights = with_arrays(
            weights, "linear", bias=(weights["linear"]["bias"] - middle / gain).astype("f4")
        )
        weights = with_arrays(weights, "gain", log=np.log(gain * factor).astype("f4"))
    return replace(draft, weights=weights)


def _sharpening(logits: np.ndarray, design: Design, class_sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A shift and a factor that put a rare program's off level at its log-odds among all cells.

    Otherwise the noise of the many cells without it would outweigh the few that have it.
    """
    means, sizes = means_by(logits, design.codes, design.n_codes)
    shares = np.broadcast_to((class_sizes * (sizes > 0) / class_sizes.sum())[:, None], means.shape)
    off = np.median(logits, axis=0)
    on = (means > (off + means[sizes > 0].max(axis=0)) / 2) * shares
    share = on.sum(axis=0).clip(1e-9)
    gap = ((on * means).sum(axis=0) / share - off).clip(1e-3)
    rare = on.any(axis=0) & (share < _RARE)
    factor = (-2 * np.log(share) / gap).clip(1, _MOST_SHARPENING)
    return np.where(rare, off + gap / 2, 0), np.where(rare, factor, 1)
