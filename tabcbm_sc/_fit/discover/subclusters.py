"""Programs that vary inside classes, for more concepts than the class means can give."""

import numpy as np
from sklearn.cluster import kmeans_plusplus
from sklearn.metrics import pairwise_distances_argmin

from ..._core.codes import centred_within, compact, means_by
from ..._core.design import Design
from ..._core.features import Features
from ..._core.linear import leading_directions
from .contrasts import Contrasts
from .factors import factorise

# About what a single-cell analysis clusters on.
_CLUSTERED_FEATURES = 1500
_COMPONENTS = 30
# k directions take k + 1 clusters, and one more may go to outliers.
_SPARE_CLUSTERS = 2
_ROUNDS = 15  # the result is only a start, so it need not converge


def subcluster_programs(features: Features, design: Design, k: int, rng: np.random.Generator) -> np.ndarray:
    """Cluster what the classes leave unexplained, and factorise the clusters' means; return the z-scores."""
    classes = compact(design.stratum_classes)
    most_variable = np.sort(np.argsort(-features.squares)[:_CLUSTERED_FEATURES])
    residuals = centred_within(features.dense(most_variable), classes)
    points = residuals @ leading_directions(residuals, _COMPONENTS)
    clusters = _k_means(points, k + _SPARE_CLUSTERS, rng)

    members = np.eye(clusters.max() + 1, dtype=np.float32)[clusters]
    sizes = members.sum(axis=0)
    # Centring the members within classes gives the sums of all features' residuals, without forming those.
    residual_sums = features.sums(centred_within(members, classes).T)
    return factorise(Contrasts(residual_sums / np.sqrt(sizes)[:, None], sizes), k)


def _k_means(points: np.ndarray, k: int, rng: np.random.Generator) -> np.ndarray:
    """Lloyd's algorithm. scikit-learn's ``KMeans`` adds up in threads, in an order that varies by run."""
    centres, _ = kmeans_plusplus(points, min(k, len(points)), random_state=int(rng.integers(2**31)))
    for _ in range(_ROUNDS):
        clusters = compact(pairwise_distances_argmin(points, centres))
        centres = means_by(points, clusters).means
    return clusters
