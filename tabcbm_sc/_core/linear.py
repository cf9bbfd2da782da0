"""The linear methods of a fit. Most are scikit-learn's, whose import a prediction must not wait for."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from .codes import compact, means_by

# Random directions beyond those wanted, and the passes that refine them unless they span all rows anyway.
_SPARE_DIRECTIONS = 10
_POWER_ITERATIONS = 2
_LEAST_SINGULAR_SHARE = 3e-5  # of the largest value; smaller ones are rounding in single precision
# Varimax sees this many of the features for each factor. The rest hardly moves its criterion.
_ROTATED_FEATURES = 150
_MOST_ROTATIONS = 100
# Each costs features × factors², so hundreds of factors get fewer. They are only a start.
_LEAST_ROTATIONS = 20
_PRODUCTS_OF_ALL_ROTATIONS = 5e9
_ROTATION_TOLERANCE = 1e-5
_K_MEANS_ROUNDS = 15  # clusters are only a start or a summary, so they need not converge
_ROWS_OF_AN_ABSENT_CLASS = 0.01  # keeps its log prior finite
_TINY = 1e-12


class LinearModel(NamedTuple):
    kernel: np.ndarray  # columns × outputs
    bias: np.ndarray


def leading_directions(rows: np.ndarray, k: int) -> np.ndarray:
    """The first right singular vectors, as columns × at most k (Halko, Martinsson and Tropp 2011)."""
    from sklearn.utils.extmath import randomized_svd

    n_spare = int(np.clip(min(rows.shape) - k, 0, _SPARE_DIRECTIONS))
    n_iter = 0 if k + n_spare >= min(rows.shape) else _POWER_ITERATIONS
    _, values, directions = randomized_svd(
        rows, max(k, 1), n_oversamples=n_spare, n_iter=n_iter, flip_sign=False, random_state=0
    )
    rank = max(np.count_nonzero(values > _LEAST_SINGULAR_SHARE * values[0]), 1)
    return directions[: min(k, rank)].T


def varimax(loadings: np.ndarray) -> np.ndarray:
    """Rotate so that each feature loads on few columns (Kaiser 1958).

    The criterion is the variance of each column's squared loadings, summed. Each step takes the
    rotation that is nearest to its gradient.
    """
    n_features, k = loadings.shape
    by_size = np.argsort(-np.linalg.norm(loadings, axis=1))
    strong = loadings[by_size[: _ROTATED_FEATURES * k]]
    rotation = np.eye(k)
    reached = 0.0
    affordable = _PRODUCTS_OF_ALL_ROTATIONS / (len(strong) * k**2)
    for _ in range(int(np.clip(affordable, _LEAST_ROTATIONS, _MOST_ROTATIONS))):
        turned = strong @ rotation
        squares = turned**2
        gradient = strong.T @ (turned * (squares - squares.sum(axis=0) / n_features))
        left, values, right = np.linalg.svd(gradient)
        rotation = left @ right
        if values.sum() <= reached * (1 + _ROTATION_TOLERANCE):
            break
        reached = values.sum()
    return loadings @ rotation


def k_means(points: np.ndarray, k: int, rng: np.random.Generator) -> np.ndarray:
    """Lloyd's algorithm. scikit-learn's ``KMeans`` adds up in threads, in an order that varies by run."""
    from sklearn.cluster import kmeans_plusplus

    centres, _ = kmeans_plusplus(points, min(k, len(points)), random_state=int(rng.integers(2**31)))
    for _ in range(_K_MEANS_ROUNDS):
        clusters = compact(closeness(points, centres).argmax(axis=1))
        centres = means_by(points, clusters).means
    return clusters


def closeness(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Points × centres: minus the squared distance, but for a constant in each row."""
    return 2 * points @ centres.T - np.square(centres).sum(axis=1)


def inverse_gram(columns: np.ndarray, ridge: float) -> np.ndarray:
    """(CᵀC)⁻¹, with the ``ridge`` as a share of its diagonal."""
    gram = columns.T @ columns
    return np.linalg.inv(gram + np.diag(ridge * np.diag(gram) + _TINY))


def robust_deviation(median_distance: np.ndarray) -> np.ndarray:
    """The standard deviation of normal values that lie this far from their median, in the median."""
    return median_distance / ndtri(0.75)


def median_trend(values: np.ndarray, along: np.ndarray, bin_size: int) -> np.ndarray:
    """For a vector, or each column: a line through the medians of equal bins."""
    bins = np.array_split(np.argsort(along), max(len(along) // bin_size, 1))
    places = [np.median(along[one]) for one in bins]
    shares = np.column_stack([np.interp(along, places, unit) for unit in np.eye(len(bins))])
    return shares @ np.array([np.median(values[one], axis=0) for one in bins])


def least_squares(points: np.ndarray, targets: np.ndarray, ridge: float) -> LinearModel:
    """Regress rows × outputs on the points, with ``ridge`` added to each column's variance."""
    from sklearn.linear_model import Ridge

    fitted = Ridge(alpha=ridge * len(points)).fit(points, targets)
    return LinearModel(np.atleast_2d(fitted.coef_).T, fitted.intercept_)


def discriminant(points: np.ndarray, codes: np.ndarray, n_codes: int, ridge: float) -> LinearModel:
    """The classes' logits, if they are Gaussian with one covariance (Fisher 1936), which gets the ridge."""
    present, sizes = np.unique_counts(codes)
    kernel = np.zeros((points.shape[1], n_codes))
    bias = np.full(n_codes, np.log(_ROWS_OF_AN_ABSENT_CLASS / len(points)))
    bias[present] = 0
    if len(present) == 1 or sizes.max() == 1:
        return LinearModel(kernel, bias)
    # Measured from the centre, some class's logit is always above that of the absent ones.
    centre = points.mean(axis=0)
    means = means_by(points - centre, codes, n_codes).means.astype(float)
    residuals = points - centre - means[codes]
    covariance = residuals.T @ residuals / len(points) + ridge * np.eye(points.shape[1])
    kernel = np.linalg.solve(covariance, means.T)
    bias[present] = np.log(sizes / len(points)) - (means.T * kernel).sum(axis=0)[present] / 2
    return LinearModel(kernel, bias - centre @ kernel)


@contextmanager
def any_number_of_classes() -> Iterator[None]:
    """scikit-learn suspects a mistake if there is one class, or nearly as many classes as rows."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "A single label was found")
        warnings.filterwarnings("ignore", "The number of unique classes is greater than")
        yield
