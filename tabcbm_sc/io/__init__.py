"""Write models and gene lists."""

from importlib import import_module
from typing import Any

_MODULES = {'write_model': '_model', 'write_gmt': '_gmt'}
__all__ = sorted(_MODULES)  # noqa: PLE0605


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(name)
    return getattr(import_module(f".{_MODULES[name]}", __name__), name)
