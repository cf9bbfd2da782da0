"""Fit a model, and work with the fit."""

from ._align import align
from ._compare_groups import compare_groups
from ._concept_metrics import concept_metrics
from ._cross_validate import cross_validate
from ._edit_concepts import edit_concepts
from ._enrich import enrich
from ._explain import explain
from ._intervene import intervene, intervention_curve
from ._match_concepts import match_concepts
from ._predict import predict
from ._propose import propose_concepts
from ._scores_to_obs import scores_to_obs
from ._tabcbm import tabcbm

__all__ = [
    "align",
    "compare_groups",
    "concept_metrics",
    "cross_validate",
    "edit_concepts",
    "enrich",
    "explain",
    "intervene",
    "intervention_curve",
    "match_concepts",
    "predict",
    "propose_concepts",
    "scores_to_obs",
    "tabcbm",
]
