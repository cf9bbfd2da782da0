from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from .._core.args import whole_number
from .._store.slots import REST
from ._cells import ranges
from ._curves import check_table
from ._figure import DIVERGING, GREY, Drawn, bars, documented, finish, label, legend, panel
from ._matrix import frame, heat_map
from ._text import PLAIN, rounded, shorten, text_width

if TYPE_CHECKING:
    from matplotlib.axes import Axes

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

    One cell gives steps from the baseline to its log-odds. Up to 30 give a heat map of cells, and more give
    the means of each predicted class, or of each fifth of a regression's predictions.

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
    owners, firsts = _owners(table)
    cells, (columns, terms) = table.iloc[firsts], pd.factorize(table[level])
    # A cell that was asked for twice has its rows twice.
    values = table["contribution"].to_numpy()
    again = np.flatnonzero(values == values[firsts][owners])
    repeats = np.bincount(owners[again], columns[again] == columns[firsts[owners[again]]])
    codes, names = _rows(cells)
    columns += (codes * len(terms))[owners]
    sums = np.bincount(
        columns, values / repeats[owners] if repeats.max() > 1 else values, len(names) * len(terms)
    )
    means = pd.DataFrame(sums.reshape(len(names), -1) / np.bincount(codes)[:, None], names, list(terms))
    draw = _steps if len(cells) == 1 else _heat_map
    return finish(draw(_leading(means, n_top), cells, ax), show, return_fig)


def _owners(table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Number each row's cell, and find each cell's first row. Names alone may repeat."""
    names, totals = table["cell"].values, table["log_odds"].to_numpy()
    # Grouping the runs of rows is many times faster than grouping the rows.
    changes = np.append(True, (totals[1:] != totals[:-1]) | np.asarray(names[1:] != names[:-1], bool))
    starts = np.flatnonzero(changes)
    runs = table.iloc[starts].groupby(["cell", "log_odds"], sort=False, observed=True, dropna=False)
    codes = runs.ngroup().to_numpy()
    return codes.repeat(np.diff(starts, append=len(table))), starts[np.unique(codes, return_index=True)[1]]


def _rows(cells: pd.DataFrame) -> tuple[np.ndarray, list[str]]:
    """The row of the plot that each cell falls in, and the rows' names."""
    if len(cells) <= _MOST_CELLS:
        outcomes = (
            cells["log_odds"].map(rounded) if _is_regression(cells) else shorten(cells["predicted"], 26)
        )
        names = [
            f"{one}: {outcome}" for one, outcome in zip(shorten(cells["cell"], 16), outcomes, strict=True)
        ]
        return np.arange(len(cells)), names
    if _is_regression(cells):
        binned = ranges("", cells["log_odds"].to_numpy(float))
        return binned.codes, binned.names
    codes, classes = pd.factorize(cells["predicted"], sort=True)
    return codes, list(classes)


def _leading(values: pd.DataFrame, n_top: int) -> pd.DataFrame:
    """Keep the columns with the largest contributions, and sum the others into a last one."""
    sizes = values.drop(columns=REST, errors="ignore").abs().max()
    kept = sizes.sort_values(ascending=False, kind="stable").index[:n_top]
    rest = values.drop(columns=kept)
    return values[kept].assign(**{REST: rest.sum(axis=1)}) if rest.shape[1] else values[kept]


def _steps(values: pd.DataFrame, cells: pd.DataFrame, ax: Axes | None) -> Axes:
    cell, steps, names = cells.iloc[0], values.to_numpy()[0], shorten(values.columns, 44)
    ends = cell["baseline"] + np.append(0, steps.cumsum())
    ax = panel((3.4 + text_width(names), 1.45 + 0.19 * len(names)), ax)
    bars(ax, names, steps, starts=ends[:-1])
    ax.vlines(ends[1:-1], np.arange(len(steps) - 1), np.arange(1, len(steps)), GREY, linewidth=0.5, zorder=0)
    total = ax.axvline(cell["log_odds"], color="black", linewidth=0.8, linestyle=":")
    for row, step in enumerate(steps):
        ax.text(
            1.02, row, rounded(step, "+"), va="center_baseline", transform=ax.get_yaxis_transform(), **PLAIN
        )
    low, high = min(ends.min(), cell["log_odds"]), max(ends.max(), cell["log_odds"])
    ax.set_xlim(low - 0.04 * (high - low or 1), high + 0.04 * (high - low or 1))
    name, predicted, versus = (shorten([cell[column]], 36)[0] for column in ("cell", "predicted", "versus"))
    quantity = "Prediction" if _is_regression(cells) else "Log-odds"
    marks = [f"Baseline {rounded(cell['baseline'])}", f"{quantity} {rounded(cell['log_odds'])}"]
    legend(
        ax,
        [ax.lines[-2], total],
        marks,
        loc="lower center",
        bbox_to_anchor=(0.5, 1),
        ncols=2,
        borderaxespad=0,
    )
    outcome = "" if _is_regression(cells) else f"\n{predicted}\nrather than {versus}"
    ax.set_title(f"Prediction for {name}{outcome}", pad=18, **PLAIN)
    label(ax, x=quantity)
    return ax


def _heat_map(values: pd.DataFrame, cells: pd.DataFrame, ax: Axes | None) -> Axes:
    ax, reach = frame(values.index, values.columns, ax), np.abs(values.to_numpy()).max() or 1
    title = "Contribution" if _is_regression(cells) else "Log-odds"
    heat_map(ax, values.to_numpy(), title, cmap=DIVERGING, vmin=-reach, vmax=reach)
    if len(cells) <= _MOST_CELLS:
        label(ax, title="Contributions to\neach prediction")
    else:
        label(ax, y="Predicted", title=f"Mean contributions to\n{len(cells):,} predictions")
    return ax


def _is_regression(cells: pd.DataFrame) -> bool:
    return bool(pd.isna(cells["versus"].iloc[0]))
