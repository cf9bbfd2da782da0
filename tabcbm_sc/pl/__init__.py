"""Plots of a fit, and its report."""

from ._concepts import alignment, enrichment, scores, stability
from ._confusion import confusion
from ._curves import cross_validation, history, interventions
from ._embedding import embedding
from ._explanation import explanation
from ._features import masks, top_features
from ._genes import genes
from ._groups import groups
from ._panel import panel_sizes
from ._proposals import proposals
from ._report import report
from ._trend import trend

__all__ = [
    "alignment",
    "confusion",
    "cross_validation",
    "embedding",
    "enrichment",
    "explanation",
    "genes",
    "groups",
    "history",
    "interventions",
    "masks",
    "panel_sizes",
    "proposals",
    "report",
    "scores",
    "stability",
    "top_features",
    "trend",
]
