"""Programs that vary inside classes, for more concepts than the class means can give."""

import numpy as np

from ..._core.codes import centred_within, compact
from ..._core.design import Design
from ..._core.features import Features
from ..._core.linear import k_means, leading_directions
from .contrasts import Contrasts
from .factors import factorise

# About what a single-cell analysis clusters on.
_CLUSTERED_FEATURES = 1500
_COMPONENTS = 30
# k directions take k + 1 clusters, and one more may go to outliers.
_SPARE_CLUSTERS = 2


def subcluster_programs(features: Features, design: Design, k: int, rng: np.random.Generator) -> np.ndarray:
    """Cluster what the classes leave unexplained, and factorise the clusters' means; return the z-scores."""
    classes = compact(design.stratum_classes)
    most_variable = np.sort(np.argsort(-features.squares)[:_CLUSTERED_FEATURES])
    residuals = centred_within(features.dense(most_variable), classes)
    points = residuals @ leading_directions(residuals, _COMPONENTS)
    clusters = k_means(points, k + _SPARE_CLUSTERS, rng)

    members = np.eye(clusters.max() + 1, dtype=np.float32)[clusters]
    sizes = members.sum(axis=0)
    # Centring the members within classes gives the sums of all features' residuals, without forming those.
    residual_sums = features.sums(centred_within(members, classes).T)
    return factorise(Contrasts(residual_sums / np.sqrt(sizes)[:, None], sizes), k)
