"""Simulated data with known concepts, and real data to download."""

from importlib import import_module
from typing import Any

_MODULES = {'synth_linear': '_gaussian', 'synth_nonlin': '_gaussian', 'synth_nonlin_large': '_gaussian', 'kang2018': '_kang', 'synth_scrna': '_scrna', 'hexagon': '_hexagon', 'vitals': '_vitals', 'higgs': '_higgs', 'fico': '_fico'}
__all__ = sorted(_MODULES)  # noqa: PLE0605


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(name)
    return getattr(import_module(f".{_MODULES[name]}", __name__), name)
