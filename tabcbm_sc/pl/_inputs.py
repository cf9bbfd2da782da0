"""Check what a plot is asked to draw."""

from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from .._core.args import listing
from .._store.read import Result


class Chosen(NamedTuple):
    positions: list[int]
    names: list[str]


def choose_concepts(result: Result, concepts: object) -> Chosen:
    """At least one."""
    positions = result.positions(concepts)
    if not positions:
        raise ValueError("`concepts` is empty. Give names or positions, or `None` for all.")
    names = result.names
    return Chosen(positions, [names[position] for position in positions])


def is_query(result: Result) -> bool:
    """Whether the result comes from ``tl.predict``."""
    return "coverage" in result.uns["concepts"]


def check_table(table: object, columns: Sequence[str], source: str) -> None:
    if not isinstance(table, pd.DataFrame):
        raise TypeError(f"`table` must be the DataFrame that `{source}` returns, not {type(table).__name__}.")
    if missing := [name for name in columns if name not in table]:
        raise ValueError(f"`table` lacks the columns {listing(missing)}. Pass the result of `{source}`.")
    if table.empty:
        raise ValueError(f"`table` has no rows. Pass the result of `{source}`.")
