"""Fit a model, and work with the fit."""

from importlib import import_module
from typing import Any

_MODULES = {'align': '_align', 'scores_to_obs': '_align', 'predict': '_predict', 'tabcbm': '_tabcbm', 'intervene': '_intervene', 'intervention_curve': '_intervene', 'explain': '_explain', 'concept_metrics': '_concept_metrics', 'cross_validate': '_cross_validate', 'compare_groups': '_compare_groups', 'enrich': '_enrich', 'match_concepts': '_match_concepts', 'propose_concepts': '_propose'}
__all__ = sorted(_MODULES)  # noqa: PLE0605


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(name)
    return getattr(import_module(f".{_MODULES[name]}", __name__), name)
