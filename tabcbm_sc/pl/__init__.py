"""Plots of a fit, and its report."""

from ._concepts import alignment, enrichment, scores, stability
from ._curves import cross_validation, history, interventions
from ._embedding import embedding
from ._features import masks, top_features

__all__ = [
    "alignment",
    "cross_validation",
    "embedding",
    "enrichment",
    "history",
    "interventions",
    "masks",
    "scores",
    "stability",
    "top_features",
]
