"""What speaks for a prediction. A *term* is a concept or a feature, whichever the table lists."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from .._core.args import whole_number
from .._store.slots import REST
from ._figure import DIVERGING, GREY, Drawn, Inches, bars, caption, documented, finish, legend, panel
from ._grouping import Grouping
from ._inputs import check_table
from ._matrix import axis_names, diagonal, frame, heat_map, side_for
from ._text import PLAIN, Style, rounded, shorten, shortened, text_width

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Up to this many cells get a row each, which still fits a page.
_MOST_CELLS = 30
# The room on both sides of one cell's steps, as a share of their range.
_PADDING = 0.04
_LEGEND_ABOVE: Style = {"loc": "lower center", "bbox_to_anchor": (0.5, 1), "ncols": 2, "borderaxespad": 0}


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
    level = "feature" if "feature" in table else "concept"
    n_top = whole_number("n_top", n_top)
    check_table(table, [level], "tl.explain")
    if cell is not None:
        table = table[table["cell"] == cell]
        if table.empty:
            raise ValueError(f"`cell` must be a name in the table's `cell` column, not {cell!r}.")

    cell_codes, first_rows = _number_cells(table)
    cells = table.iloc[first_rows]
    term_codes, terms = pd.factorize(table[level])
    contributions = _counted_once(table["contribution"].to_numpy(), term_codes, cell_codes, first_rows)
    grouping = _group_cells(cells)

    # The pairs are as many as the table's rows, so they are numbered in place.
    pairs = term_codes
    pairs += (grouping.codes * len(terms))[cell_codes]
    sums = np.bincount(pairs, contributions, len(grouping.names) * len(terms)).reshape(-1, len(terms))
    sizes = np.bincount(grouping.codes)
    means = pd.DataFrame(sums / sizes[:, None], index=grouping.names, columns=list(terms))
    if level == "concept":
        means = means.rename(columns=table.attrs.get("titles", {}))
    draw = _steps if len(cells) == 1 else _heat_map
    return finish(draw(_leading(means, n_top), cells, ax), show, return_fig)


def _number_cells(table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Return a code for each row's cell, and each cell's first row. Names alone may repeat."""
    names = table["cell"].values
    log_odds = table["log_odds"].to_numpy()
    # Grouping the runs of rows is many times faster than grouping the rows.
    name_changes = np.asarray(names[1:] != names[:-1], bool)
    log_odds_change = log_odds[1:] != log_odds[:-1]
    run_starts = np.flatnonzero(np.append(True, name_changes | log_odds_change))
    run_lengths = np.diff(run_starts, append=len(table))
    runs = table.iloc[run_starts].groupby(["cell", "log_odds"], sort=False, observed=True, dropna=False)
    run_codes = runs.ngroup().to_numpy()
    _, first_runs = np.unique(run_codes, return_index=True)
    return run_codes.repeat(run_lengths), run_starts[first_runs]


def _counted_once(
    contributions: np.ndarray, term_codes: np.ndarray, cell_codes: np.ndarray, first_rows: np.ndarray
) -> np.ndarray:
    """A cell that was asked for n times has its rows n times, so divide by how often its first one occurs."""
    alike = np.flatnonzero(contributions == contributions[first_rows][cell_codes])
    is_copy = term_codes[alike] == term_codes[first_rows[cell_codes[alike]]]
    n_copies = np.bincount(cell_codes[alike], weights=is_copy)
    return contributions / n_copies[cell_codes] if n_copies.max() > 1 else contributions


def _group_cells(cells: pd.DataFrame) -> Grouping:
    """The groups are the rows of the plot: single cells if they are few, and else predictions."""
    if len(cells) <= _MOST_CELLS:
        names = shorten(cells["cell"], width=16)
        if _is_regression(cells):
            outcomes = [rounded(value) for value in cells["log_odds"]]
        else:
            outcomes = shorten(cells["predicted"], width=26)
        titles = [f"{name}: {outcome}" for name, outcome in zip(names, outcomes, strict=True)]
        return Grouping("", np.arange(len(cells)), titles)
    if _is_regression(cells):
        return Grouping.of_ranges("", cells["log_odds"].to_numpy(float))
    codes, classes = pd.factorize(cells["predicted"], sort=True)
    return Grouping("", codes, list(classes))


def _leading(means: pd.DataFrame, n_top: int) -> pd.DataFrame:
    """Keep the terms with the largest contributions, and sum the others into a last one."""
    sizes = means.drop(columns=REST, errors="ignore").abs().max()
    kept = sizes.sort_values(ascending=False, kind="stable").index[:n_top]
    rest = means.drop(columns=kept)
    if rest.columns.empty:
        return means[kept]
    return means[kept].assign(**{REST: rest.sum(axis=1)})


def _steps(means: pd.DataFrame, cells: pd.DataFrame, ax: Axes | None) -> Axes:
    cell = cells.iloc[0]
    steps = means.to_numpy()[0]
    names = axis_names(means.columns)
    levels = cell["baseline"] + np.append(0, steps.cumsum())  # before each step, and after the last

    ax = panel(Inches(width=3.4 + text_width(names), height=1.45 + side_for(names, 0.19)), ax)
    bars(ax, names, steps, starts=levels[:-1])
    baseline = ax.lines[-1]
    rows = np.arange(len(steps))
    ax.vlines(levels[1:-1], rows[:-1], rows[1:], GREY, linewidth=0.5, zorder=0)
    total = ax.axvline(cell["log_odds"], color="black", linewidth=0.8, linestyle=":")
    at_right = ax.get_yaxis_transform()
    for row, step in enumerate(steps):
        ax.text(x=1.02, y=row, s=rounded(step, "+"), va="center_baseline", transform=at_right, **PLAIN)
    low = min(levels.min(), cell["log_odds"])
    high = max(levels.max(), cell["log_odds"])
    padding = _PADDING * (high - low or 1)
    ax.set_xlim(low - padding, high + padding)

    quantity = "Prediction" if _is_regression(cells) else "Log-odds"
    marks = [f"Baseline {rounded(cell['baseline'])}", f"{quantity} {rounded(cell['log_odds'])}"]
    legend(ax, [baseline, total], marks, _LEGEND_ABOVE)
    title = f"Prediction for {shortened(cell['cell'])}"
    if not _is_regression(cells):
        title += f"\n{shortened(cell['predicted'])}\nrather than {shortened(cell['versus'])}"
    ax.set_title(title, pad=18, **PLAIN)
    caption(ax, x=quantity)
    return ax


def _heat_map(means: pd.DataFrame, cells: pd.DataFrame, ax: Axes | None) -> Axes:
    terms = means.columns.drop(REST, errors="ignore")
    terms = terms[diagonal(means[terms].to_numpy().T)]
    means = means[[*terms, *means.columns.difference(terms)]]
    values = means.to_numpy()
    reach = np.abs(values).max() or 1
    unit = "Contribution" if _is_regression(cells) else "Log-odds"
    ax = frame(means.index, means.columns, ax)
    heat_map(ax, values, unit, cmap=DIVERGING, vmin=-reach, vmax=reach)
    if len(cells) <= _MOST_CELLS:
        caption(ax, title="Contributions to\neach prediction")
    else:
        caption(ax, y="Predicted", title=f"Mean contributions to\n{len(cells):,} predictions")
    return ax


def _is_regression(cells: pd.DataFrame) -> bool:
    return bool(pd.isna(cells["versus"].iloc[0]))
