"""Checks of scalar arguments, with errors that name the argument and the value."""

import math
from collections.abc import Collection, Iterable
from numbers import Real
from typing import TypeGuard

import numpy as np

type Seed = int | np.random.Generator | None

# Enough values to find one's own among, in a message that stays short.
_MOST_LISTED = 12


def whole_number(name: str, value: object, *, low: int = 1, high: float = math.inf) -> int:
    """Accept ``20`` and ``20.0``, since R passes doubles."""
    if not (_is_finite(value) and value == int(value) and low <= value <= high):
        raise ValueError(f"`{name}` must be a whole number {_span(low, high)}, not {value!r}.")
    return int(value)


def number(name: str, value: object, *, low: float = 0.0, high: float = math.inf) -> float:
    if not (_is_finite(value) and low <= value <= high):
        raise ValueError(f"`{name}` must be a number {_span(low, high)}, not {value!r}.")
    return float(value)


def choice(name: str, value: object, options: Collection[str]) -> str:
    if not (isinstance(value, str) and value in options):
        raise ValueError(f"`{name}` must be one of {listing(options)}, not {value!r}.")
    return value


def flag(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"`{name}` must be True or False, not {value!r}.")
    return bool(value)


def generator(rng: object) -> np.random.Generator:
    if rng is None or isinstance(rng, np.random.Generator):
        return np.random.default_rng(rng)
    return np.random.default_rng(whole_number("rng", rng, low=0))


def listing(values: Iterable[object], *, most: int = _MOST_LISTED) -> str:
    """Quote the first few values for a message."""
    quoted = [repr(str(value)) for value in values]
    if not quoted:
        return "none"
    more = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + more


def _is_finite(value: object) -> TypeGuard[float]:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def _span(low: float, high: float) -> str:
    return f"of at least {low}" if high == math.inf else f"from {low} to {high}"
