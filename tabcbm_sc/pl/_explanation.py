from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from .._args import whole_number
from ._cells import ranges
from ._curves import check_table
from ._figure import (
    BLUE,
    DIVERGING,
    GREY,
    PLAIN,
    RED,
    Drawn,
    bars,
    documented,
    finish,
    label,
    panel,
    rounded,
    shorten,
    text_width,
)
from ._matrix import frame, heat_map

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The row in which `tl.explain` sums what `n_top` leaves out.
_OTHER = "(other)"
_MOST_CELLS = 30


@documented
def explanation(
    table: pd.DataFrame,
    *,
    cell: str | None = None,
    n_top: int = 15,
    show: bool | None = None,
    return_fig: bool = False,
    ax: Axes | None = None,
) -> Drawn:
    """Draw what speaks for a prediction in red, and what speaks against it in blue.

    One cell gives bars that add up to its log-odds. Up to 30 give a heat map of cells, and more give the
    means of each predicted class, or of each fifth of a regression's predictions.

    Parameters
    ----------
    table
        The result of :func:`~tabcbm_sc.tl.explain`.
    cell
        The name of one cell in the table, to draw alone.
    n_top
        How many concepts or features to show. The others are summed.
    """
    check_table(table, ["cell", "predicted", "versus", "contribution", "baseline", "log_odds"], "tl.explain")
    level, n_top = "feature" if "feature" in table else "concept", whole_number("n_top", n_top)
    check_table(table, [level], "tl.explain")
    if cell is not None and (table := table[table["cell"] == cell]).empty:
        raise ValueError(f"`cell` must be a name in the table's `cell` column, not {cell!r}.")
    # Every cell has as many rows as the first. Names alone may repeat.
    alike = table["cell"][table["log_odds"].to_numpy() == table["log_odds"].iloc[0]]
    each = int((alike == table["cell"].iloc[0]).sum())
    draw = _one_cell(table, level, n_top, ax) if each == len(table) else _cells(table, level, n_top, each, ax)
    return finish(draw, show, return_fig)


def _leading(values: pd.DataFrame, n_top: int) -> pd.DataFrame:
    """Keep the columns with the largest contributions, and sum the others into a last one."""
    sizes = values.drop(columns=_OTHER, errors="ignore").abs().max()
    kept = sizes.sort_values(ascending=False, kind="stable").index[:n_top]
    rest = values.drop(columns=kept)
    return values[kept].assign(**{_OTHER: rest.sum(axis=1)}) if rest.shape[1] else values[kept]


def _one_cell(table: pd.DataFrame, level: str, n_top: int, ax: Axes | None) -> Axes:
    first, regression = table.iloc[0], pd.isna(table["versus"].iloc[0])
    # A cell may have been asked for twice, and features may share a symbol.
    terms = table.drop_duplicates().groupby(level, sort=False, observed=True)["contribution"].sum()
    terms = _leading(terms.to_frame().T, n_top).iloc[0]
    names = [*shorten(terms.index, 44), "Baseline", "Total"]
    values = np.array([*terms, first["baseline"], first["log_odds"]], float)
    ax = panel((3.4 + text_width(names), 1.1 + 0.19 * len(names)), ax)
    bars(ax, names, values, [*np.where(terms > 0, RED, BLUE), "#AAAAAA", "black"])
    ax.axhline(len(terms) - 0.5, color=GREY, linewidth=0.5)
    texts = [rounded(value, "+") for value in values]
    ax.bar_label(ax.containers[-1], texts, padding=2, **PLAIN)  # type: ignore[arg-type]
    low, high = min(values.min(), 0), max(values.max(), 0)
    room = 0.28 * (high - low or 1)
    ax.set_xlim(low - room * (low < 0), high + room)
    name, predicted, versus = (shorten([first[column]], 32)[0] for column in ("cell", "predicted", "versus"))
    outcome = f"Predicted {rounded(values[-1])}" if regression else f"{predicted}\nrather than {versus}"
    label(ax, x=_quantity(table), title=f"{name}\n{outcome}")
    return ax


def _cells(table: pd.DataFrame, level: str, n_top: int, each: int, ax: Axes | None) -> Axes:
    few, regression = len(table) <= _MOST_CELLS * each, pd.isna(table["versus"].iloc[0])
    if few:
        codes = table.groupby(["cell", "log_odds"], sort=False, observed=True).ngroup().to_numpy()
        firsts = table.iloc[np.unique(codes, return_index=True)[1]]
        outcomes = firsts["log_odds"].map(rounded) if regression else shorten(firsts["predicted"], 22)
        names = [
            f"{one}: {outcome}" for one, outcome in zip(shorten(firsts["cell"], 20), outcomes, strict=True)
        ]
    elif regression:
        binned = ranges("", table["log_odds"].to_numpy(float))
        codes, names = binned.codes, binned.names
    else:
        codes, classes = pd.factorize(table["predicted"], sort=True)
        names = list(classes)
    columns, terms = pd.factorize(table[level])
    sums = np.bincount(codes * len(terms) + columns, table["contribution"], len(names) * len(terms))
    means = sums.reshape(len(names), -1) / (np.bincount(codes) / each)[:, None]
    values = _leading(pd.DataFrame(means, columns=list(terms)), n_top)
    ax, reach = frame(names, values.columns, ax), np.abs(values.to_numpy()).max() or 1
    heat_map(ax, values.to_numpy(), "Contribution", cmap=DIVERGING, vmin=-reach, vmax=reach)
    title = _quantity(table) if few else f"Mean of {len(table) // each:,} predictions"
    label(ax, y=None if few else "Predicted", title=title)
    return ax


def _quantity(table: pd.DataFrame) -> str:
    return f"Contribution to the {'prediction' if pd.isna(table['versus'].iloc[0]) else 'log-odds'}"
