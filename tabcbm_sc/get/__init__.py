"""Stored results as tidy tables."""

from importlib import import_module
from typing import Any

_MODULES = {'scores_df': '_concepts', 'features_df': '_concepts', 'proposal_df': '_proposals', 'proposal_features_df': '_proposals'}
__all__ = sorted(_MODULES)  # noqa: PLE0605


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(name)
    return getattr(import_module(f".{_MODULES[name]}", __name__), name)
