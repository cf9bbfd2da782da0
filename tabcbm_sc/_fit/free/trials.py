"""Guess where programs may be. Each function returns features × trials, with columns of unit length."""

import numpy as np

from ..._core.codes import means_by
from ..._core.linear import leading_directions, median_trend, varimax
from ..discover.programs import LEAST_FEATURES, SIGNIFICANT

# A cluster is searched in so many of its highest features, for so many programs.
_CLUSTER_FEATURES = 100
_TRIALS_A_CLUSTER = 3
_LEAST_CLUSTER_ROWS = 20
_OWN_Z = 5  # beyond the chance of any feature in any cluster
_FEATURES_A_BIN = 200  # of the trend over their levels
# Added to a feature's variance, or genes that are hardly ever seen would count most.
_LEAST_VARIANCE = 0.1


def correlated_features(values: np.ndarray, k: int) -> np.ndarray:
    """Up to k sparse directions of centred rows, and the leading one.

    Correlations within reach of chance are shrunk to zero first (Deshpande and Montanari 2016), so that a
    program of a few genes is not lost among the thousands that have none.
    """
    correlations = values.T @ values
    deviations = np.sqrt(np.diag(correlations) + _LEAST_VARIANCE * len(values))
    correlations /= deviations
    correlations /= deviations[:, None]
    np.fill_diagonal(correlations, 0)
    chance = SIGNIFICANT / len(values) ** 0.5
    correlations -= correlations.clip(-chance, chance)

    # Singular vectors do not tell an eigenvalue's sign, and about half of these are negative.
    basis = leading_directions(correlations, 2 * k)
    eigenvalues, rotation = np.linalg.eigh(basis.T @ correlations @ basis)
    directions = (basis @ rotation[:, eigenvalues > 0])[:, -k:]
    if not directions.size:
        return directions
    # A program that moves all genes is not sparse, and rotation would cut it up. So it is also tried whole.
    return np.hstack([varimax(directions), directions[:, -1:]])


def rare_in_clusters(
    values: np.ndarray, usage: np.ndarray, clusters: np.ndarray, is_listed: np.ndarray, k: int
) -> np.ndarray:
    """At most k directions in what the programs of this ``usage`` leave unexplained.

    A rare type's cells are alike in those programs, and so share a cluster. There they are not rare, and
    their markers are among the features that are high in the cluster though no program lists them.
    """
    means, sizes = means_by(values, clusters)
    trials = [np.zeros((len(is_listed), 0))]
    prominence = []
    for cluster in np.flatnonzero(sizes >= _LEAST_CLUSTER_ROWS):
        rows = np.flatnonzero(clusters == cluster)
        highest = np.argsort(-means[cluster] * ~is_listed, kind="stable")[:_CLUSTER_FEATURES]
        left = _unexplained(values[np.ix_(rows, highest)], usage[rows])
        _, lengths, axes = np.linalg.svd(left, full_matrices=False)
        directions = varimax(axes[:_TRIALS_A_CLUSTER].T)
        by_chance = lengths[: 2 * _TRIALS_A_CLUSTER + 1][-1]
        prominence += list(np.linalg.norm(left @ directions, axis=0) / (by_chance + _LEAST_VARIANCE))
        trials.append(np.zeros((len(is_listed), directions.shape[1])))
        trials[-1][highest] = directions
    return np.hstack(trials)[:, np.argsort(prominence)[::-1][:k]]


def high_in_clusters(
    values: np.ndarray, levels: np.ndarray, clusters: np.ndarray, rises: np.ndarray, k: int
) -> np.ndarray:
    """At most k clusters' own high features, among those that no program ``rises`` in.

    Types differ in one direction fewer than they have programs, so one of them shows only as the others'
    absence.
    """
    means, sizes = means_by(values, clusters)
    z = means * np.sqrt(sizes)[:, None]
    z *= (beyond_dilution(z.T, levels).T > _OWN_Z) & ~rises
    z = z[np.count_nonzero(z, axis=1) >= LEAST_FEATURES]
    lengths = np.linalg.norm(z, axis=1)
    return (z.T / lengths)[:, np.argsort(-lengths)[:k]]


def beyond_dilution(z: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """All genes are higher where no program takes a share of the counts, and that is no program.

    So a gene's z counts only beyond twice that of genes of like ``levels``.
    """
    return z - 2 * median_trend(z, levels, _FEATURES_A_BIN).clip(0)


def _unexplained(values: np.ndarray, usage: np.ndarray) -> np.ndarray:
    regressors = np.column_stack([np.ones(len(usage), usage.dtype), usage])
    left = values - regressors @ np.linalg.lstsq(regressors, values)[0]
    return left / np.sqrt(left.var(axis=0) + _LEAST_VARIANCE)
