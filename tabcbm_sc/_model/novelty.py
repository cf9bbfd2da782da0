"""How unlike the training cells a cell is.

A cell is projected on a few axes: those along which the classes' mean profiles differ, then the leading
principal components of the rest. It is compared with the class that is nearest there, in two ways:

- The Mahalanobis distance of its direction on those axes, by the class's own covariance. This is large
  for a mixture of programs that no class has. Only the direction counts, since sequencing depth
  changes the length. Tables keep the length.
- Its squared distance from the class's profile over all inputs, which sees what lies off the axes.

The log of their product goes through a logistic curve that puts the median validation cell at 0.1 and
the 95th percentile at 0.5. With ``within`` a class is one label in one stratum, and in a regression it
is a bin of the label.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import expit, logit

from .._core.codes import means_by
from .._core.rows import evenly_spaced

_LEAST_AXES, _MOST_AXES = 8, 32
_MOST_AXIS_ROWS = 4000
# A class's covariance is shrunk toward the pooled one, which counts as this many rows.
_PRIOR_ROWS = 30
# The scatter of fewer rows would give them away.
_LEAST_SCATTER_ROWS = 10
_LEAST_HELD_ROWS = 40
_TINY = 1e-6


def fit_novelty(
    model: Mapping[str, Any], x: np.ndarray, classes: np.ndarray, held_x: np.ndarray
) -> dict[str, np.ndarray]:
    """Describe the training rows ``x``, whose ``classes`` index ``model["profiles"]``."""
    profiles, kept = _profiles(model)
    described = kept[classes]
    if not kept.any():
        classes = np.zeros(len(x), np.intp)
    elif described.all():
        classes = np.cumsum(kept)[classes] - 1
    else:
        x, classes = x[described], np.cumsum(kept)[classes[described]] - 1

    some, their_classes = (evenly_spaced(one, _MOST_AXIS_ROWS) for one in (x, classes))
    axes = _axes(some, profiles)
    points = x @ axes - profiles.mean(axis=0) @ axes
    stored = {
        "axes": axes,
        "pooled": _whitener(_covariances(points, classes)[1]),
        "noise": np.square(some - profiles[their_classes]).mean(axis=0) + np.float32(_TINY),
    }
    stored["centres"], _, own = _covariances(_directions(model, points), classes)
    stored["whiteners"] = np.stack([_whitener(one) for one in own])
    typical = held_x if len(held_x) >= _LEAST_HELD_ROWS else np.vstack([held_x, some])
    median, high = np.quantile(_log_distance(model, stored, typical, np.ones(x.shape[1], bool)), [0.5, 0.95])
    return stored | {"curve": np.array([high, logit(0.9) / max(high - median, 0.1)], np.float32)}


def novelty(model: Mapping[str, Any], x: np.ndarray, present: np.ndarray) -> np.ndarray:
    """Score rows × inputs in [0, 1]. ``present`` marks the inputs that the data have."""
    stored = model["novelty"]
    middle, slope = stored["curve"]
    return expit(slope * (_log_distance(model, stored, x, present) - middle)).astype(np.float32)


def _log_distance(
    model: Mapping[str, Any], stored: Mapping[str, np.ndarray], x: np.ndarray, present: np.ndarray
) -> np.ndarray:
    """This runs on every chunk of a query, so it passes over ``x`` only twice, and does not copy genes."""
    if model["preprocessing"]["kind"] == "table":
        x = x * present  # a missing gene is 0 already
    profiles, axes = _profiles(model)[0], stored["axes"]
    middle = profiles.mean(axis=0)
    products = x @ np.column_stack([axes, middle])
    points, places = products[:, :-1], (profiles - middle) @ axes
    # With few classes the axes span the profiles, and these are the profiles themselves.
    seen = (middle + places @ axes.T) * present
    centres = seen @ axes
    whitened = centres @ stored["pooled"]
    nearest = (points @ (stored["pooled"] @ whitened.T) - _squares(whitened) / 2).argmax(axis=1)
    crossed = products[:, -1] + np.einsum("ij,ij->i", points, places[nearest])
    distance = (_squares(x) - 2 * crossed + _squares(seen)[nearest]).clip(0)

    # A missing input takes the nearest class's mean, and so says nothing either way.
    points = _directions(model, points + (places - centres)[nearest])
    for one in np.unique(nearest):
        rows = np.flatnonzero(nearest == one)
        # The 1 keeps a row that is typical on the axes from hiding what lies off them.
        distance[rows] *= 1 + _squares((points[rows] - stored["centres"][one]) @ stored["whiteners"][one])
    return np.log(distance / (stored["noise"] @ present + _TINY) + _TINY)


def _squares(rows: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", rows, rows)


def _profiles(model: Mapping[str, Any]) -> tuple[np.ndarray, np.ndarray]:
    """The profiles of the classes large enough to have one, or else the origin; and which those are."""
    profiles = np.asarray(model["profiles"])
    kept = ~np.isnan(profiles).any(axis=1)
    return profiles[kept] if kept.any() else np.zeros_like(profiles[:1]), kept


def _directions(model: Mapping[str, Any], points: np.ndarray) -> np.ndarray:
    if model["preprocessing"]["kind"] == "table":
        return points
    return points / (np.linalg.norm(points, axis=1, keepdims=True) + np.float32(_TINY))


def _axes(x: np.ndarray, profiles: np.ndarray) -> np.ndarray:
    """Orthonormal inputs × axes."""
    between = _leading(profiles - profiles.mean(axis=0), min(len(profiles) - 1, _MOST_AXES))
    # Components of hardly more rows than axes would be those rows.
    wanted = min(_LEAST_AXES, x.shape[1], max(len(x) // _LEAST_SCATTER_ROWS, 1)) - between.shape[1]
    if wanted <= 0:
        return between
    rest = x - x.mean(axis=0)
    rest -= rest @ between @ between.T
    return np.linalg.qr(np.hstack([between, _leading(rest, wanted)]))[0]


def _leading(rows: np.ndarray, n: int) -> np.ndarray:
    """The first right singular vectors, by subspace iteration, which spares a fit sklearn's import."""
    basis = np.random.default_rng(0).standard_normal((rows.shape[1], n + 8), np.float32)
    for _ in range(3):
        basis = np.linalg.qr(rows.T @ (rows @ basis))[0]
    return basis @ np.linalg.svd(rows @ basis, full_matrices=False)[2][:n].T


def _covariances(points: np.ndarray, classes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each class's mean, the pooled covariance, and each class's covariance."""
    means, sizes = means_by(points, classes)
    residuals = (points - means[classes]).astype(float)
    pooled = residuals.T @ residuals / len(points)
    parts = np.split(residuals[np.argsort(classes)], np.cumsum(sizes)[:-1])
    own = [
        (part.T @ part + _PRIOR_ROWS * pooled) / (len(part) + _PRIOR_ROWS)
        if len(part) >= _LEAST_SCATTER_ROWS
        else pooled
        for part in parts
    ]
    return means, pooled, np.array(own)


def _whitener(covariance: np.ndarray) -> np.ndarray:
    floor = 1e-3 * np.diag(covariance).mean() + _TINY
    return np.linalg.cholesky(np.linalg.inv(covariance + floor * np.eye(len(covariance)))).astype(np.float32)
