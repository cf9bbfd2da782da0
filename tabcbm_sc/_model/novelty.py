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

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, logit

from .._core.codes import centred_within, means_by
from .._core.linear import leading_directions
from .._core.rows import scattered

# Two classes give one axis, too few to tell a mixture; with many, a class's covariance would need many rows.
_LEAST_AXES = 8
MAX_AXES = 32
_MOST_AXIS_ROWS = 4000  # enough for a few leading components
# A class's covariance is shrunk toward the pooled one, which counts as this many rows.
_PRIOR_ROWS = 30
# Added to a covariance's diagonal, as a share of its mean, so that an axis without spread can be inverted.
_RIDGE = 1e-3
# The scatter of fewer rows would give them away.
_LEAST_SCATTER_ROWS = 10
# Fewer validation rows have no usable 95th percentile, so training rows join them.
_LEAST_HELD_ROWS = 40
_TYPICAL_QUANTILE = 0.5
_HIGH_QUANTILE = 0.95
_RISE = logit(0.9)  # of the curve's logit between the two: from a novelty of 0.1 to 0.5
_LEAST_RUN = 0.1  # bounds the curve's slope if all validation rows are alike
_TINY = 1e-6


@dataclass(frozen=True, kw_only=True)
class Novelty:
    profiles: np.ndarray  # classes × inputs
    is_table: bool
    axes: np.ndarray  # inputs × axes, orthonormal
    pooled_whitener: np.ndarray  # W with W Wᵀ = the inverse of the pooled covariance on the axes
    noise: np.ndarray  # each input's variance around the profiles
    centres: np.ndarray  # classes × axes: the mean direction
    whiteners: np.ndarray  # classes × axes × axes, of the directions
    curve: np.ndarray  # the logistic curve's middle and slope

    @staticmethod
    def known(profiles: np.ndarray) -> np.ndarray:
        """The profiles of the classes large enough to have one, or else the origin."""
        is_known = _is_known(profiles)
        return profiles[is_known] if is_known.any() else np.zeros_like(profiles[:1])

    @classmethod
    def fit(
        cls, profiles: np.ndarray, x: np.ndarray, classes: np.ndarray, held_x: np.ndarray, *, is_table: bool
    ) -> "Novelty":
        """Describe the training rows ``x``, whose ``classes`` index the ``profiles``."""
        x, classes = _in_known_classes(x, classes, _is_known(profiles))
        profiles = cls.known(profiles)
        some = scattered(x, _MOST_AXIS_ROWS)
        noise = _mean_squares(some, profiles, scattered(classes, _MOST_AXIS_ROWS))
        axes = _axes(some, profiles)
        points = x @ axes - profiles.mean(axis=0) @ axes
        centres, covariances = _class_covariances(points if is_table else _directions(points), classes)
        novelty = cls(
            profiles=profiles,
            is_table=is_table,
            axes=axes,
            pooled_whitener=_whitener(_covariance(_residuals(points, classes))),
            noise=noise + np.float32(_TINY),
            centres=centres,
            whiteners=np.stack([_whitener(covariance) for covariance in covariances]),
            curve=np.empty(0),
        )
        familiar = held_x if len(held_x) >= _LEAST_HELD_ROWS else np.vstack([held_x, some])
        distances = novelty._log_distances(familiar, present=np.ones(x.shape[1], bool))
        typical, high = np.quantile(distances, [_TYPICAL_QUANTILE, _HIGH_QUANTILE])
        slope = _RISE / max(high - typical, _LEAST_RUN)
        return replace(novelty, curve=np.array([high, slope], np.float32))

    def __call__(self, x: np.ndarray, present: np.ndarray) -> np.ndarray:
        """Score rows × inputs in [0, 1]. ``present`` marks the inputs that the data have."""
        middle, slope = self.curve
        return expit(slope * (self._log_distances(x, present) - middle)).astype(np.float32)

    def _log_distances(self, x: np.ndarray, present: np.ndarray) -> np.ndarray:
        """log(‖x − profile‖² · (1 + Mahalanobis²) / noise), for each row's nearest class.

        The profile is projected on the axes, and limited to the inputs that are present. The distance is
        expanded as ‖x‖² − 2 x·profile + ‖profile‖².

        This runs on every chunk of a query, so it passes over ``x`` only twice, and does not copy genes.
        """
        if not present.all():
            x = x * present
        origin = self.profiles.mean(axis=0)
        products = x @ np.column_stack([self.axes, origin])
        points = products[:, :-1]
        along_origin = products[:, -1]

        # The profiles as this query would show them. With few classes the axes span them, so none is blurred.
        class_points = (self.profiles - origin) @ self.axes
        shown = (origin + class_points @ self.axes.T) * present
        shown_points = shown @ self.axes
        nearest = self._nearest(points, shown_points)

        along_profile = along_origin + np.einsum("ij,ij->i", points, class_points[nearest])
        squared_distances = (_squares(x) - 2 * along_profile + _squares(shown)[nearest]).clip(0)

        # A missing input takes the nearest class's mean, and so says nothing either way.
        points = points + (class_points - shown_points)[nearest]
        mahalanobis = self._squared_mahalanobis(points if self.is_table else _directions(points), nearest)
        # The 1 keeps a row that is typical on the axes from hiding what lies off them.
        squared_distances *= 1 + mahalanobis
        return np.log(squared_distances / (self.noise @ present + _TINY) + _TINY)

    def _nearest(self, points: np.ndarray, class_points: np.ndarray) -> np.ndarray:
        whitened = class_points @ self.pooled_whitener
        return (points @ (self.pooled_whitener @ whitened.T) - _squares(whitened) / 2).argmax(axis=1)

    def _squared_mahalanobis(self, points: np.ndarray, classes: np.ndarray) -> np.ndarray:
        squares = np.empty(len(points), points.dtype)
        for code in np.unique(classes):
            rows = np.flatnonzero(classes == code)
            squares[rows] = _squares((points[rows] - self.centres[code]) @ self.whiteners[code])
        return squares


def _is_known(profiles: np.ndarray) -> np.ndarray:
    return ~np.isnan(profiles).any(axis=1)


def _in_known_classes(x: np.ndarray, classes: np.ndarray, known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows of the classes that have a profile, and their codes among those. Without any, all are one."""
    if not known.any():
        return x, np.zeros(len(x), np.intp)
    kept = known[classes]
    codes = np.cumsum(known)[classes[kept]] - 1
    return (x if kept.all() else x[kept]), codes


def _squares(rows: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", rows, rows)


def _directions(points: np.ndarray) -> np.ndarray:
    return points / (np.linalg.norm(points, axis=1, keepdims=True) + np.float32(_TINY))


def _mean_squares(x: np.ndarray, profiles: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Of each input around the rows' profiles, with one copy of ``x``."""
    residuals = profiles[classes]
    residuals -= x
    return np.square(residuals, out=residuals).mean(axis=0)


def _axes(x: np.ndarray, profiles: np.ndarray) -> np.ndarray:
    """Orthonormal inputs × axes."""
    between = leading_directions(profiles - profiles.mean(axis=0), min(len(profiles) - 1, MAX_AXES))
    # Components of hardly more rows than axes would be those rows.
    n_axes = min(_LEAST_AXES, x.shape[1], max(len(x) // _LEAST_SCATTER_ROWS, 1))
    if n_axes <= between.shape[1]:
        return between
    rest = x - x.mean(axis=0)
    rest -= rest @ between @ between.T
    return np.linalg.qr(np.hstack([between, leading_directions(rest, n_axes - between.shape[1])])).Q


def _residuals(points: np.ndarray, classes: np.ndarray) -> np.ndarray:
    return centred_within(points, classes).astype(float)


def _covariance(residuals: np.ndarray) -> np.ndarray:
    return residuals.T @ residuals / len(residuals)


def _class_covariances(points: np.ndarray, classes: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
    """Each class's mean, and its covariance shrunk toward the pooled one (Friedman 1989)."""
    means, sizes = means_by(points, classes)
    residuals = _residuals(points, classes)
    pooled = _covariance(residuals)
    covariances = []
    for own in np.split(residuals[np.argsort(classes)], np.cumsum(sizes)[:-1]):
        shrunk = (own.T @ own + _PRIOR_ROWS * pooled) / (len(own) + _PRIOR_ROWS)
        covariances.append(shrunk if len(own) >= _LEAST_SCATTER_ROWS else pooled)
    return means, covariances


def _whitener(covariance: np.ndarray) -> np.ndarray:
    ridge = _RIDGE * np.diag(covariance).mean() + _TINY
    precision = np.linalg.inv(covariance + ridge * np.eye(len(covariance)))
    return np.linalg.cholesky(precision).astype(np.float32)
