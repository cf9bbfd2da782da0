"""Check what a plot is asked to draw."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from .._core.args import listing
from .._store.read import Result


class Chosen(NamedTuple):
    positions: list[int]
    titles: list[str]


def choose_concepts(result: Result, concepts: object, order: np.ndarray | None = None) -> Chosen:
    """At least one: those that were asked for, in their order, or else all in the given ``order``."""
    positions = result.positions(order if concepts is None else concepts)
    if not positions:
        raise ValueError("`concepts` is empty. Give names or positions, or `None` for all.")
    return Chosen(positions, [result.titles[position] for position in positions])


def are_capped(result: Result) -> np.ndarray:
    """Marks the lists that were cut at their cap. Earlier fits did not record it."""
    table = result.uns["concepts"]
    return table["capped"].to_numpy(bool) if "capped" in table else np.zeros(len(table), bool)


def has_found_lists(result: Result) -> bool:
    """Whether the fit chose any list. Otherwise all are the user's own."""
    origins = result.uns["concepts"].get("origin")
    return result.model.params.gene_set_mode != "fixed" or bool((origins == "free").any())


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
