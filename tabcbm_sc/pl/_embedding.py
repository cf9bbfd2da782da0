"""The cells in two dimensions."""

from __future__ import annotations

from collections.abc import Sequence
from math import ceil
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData

from .._store.read import read
from .._store.slots import DEFAULT_KEY
from ._cloud import Cloud
from ._colours import colours_of
from ._figure import (
    GREY,
    PALE,
    QUANTITY,
    SEQUENTIAL,
    Drawn,
    Inches,
    caption,
    colour_bar,
    documented,
    dot_area,
    finish,
    in_a_row,
    legend,
    panels,
)
from ._grouping import MOST_NAMED, Grouping, choose_grouping, shown_rows
from ._layout import lay_out, number_places
from ._text import LINE_HEIGHT, PLAIN, Style, most_lines, shorten, text_width, wrap

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure, SubFigure

# More dots take longer and only cover one another. Many panels share the figure's, down to a least number.
_MOST_IN_PANEL = 30_000
_MOST_IN_FIGURE = 250_000
_LEAST_IN_PANEL = 2000

# A panel among others, alone, and alone with numbered groups. Their text adds to the height.
_SMALL = Inches(1.85, 1.75)
_MEDIUM = Inches(2.6, 2.65)
_LARGE = Inches(3.6, 3.65)
_COLOUR_BAR_WIDTH = 0.8  # inches
# What a legend takes beside the text of an entry, and around all entries.
_LEGEND_ENTRY = Inches(0.42, 0.17)
_LEGEND_MARGIN = Inches(0.5, 0.35)
# Beside a user's axes, a legend has columns of this many entries.
_LEGEND_ROWS = 20
_LEGEND_SPACING: Style = {"handletextpad": 0.3, "handlelength": 1, "columnspacing": 1.2, "labelspacing": 0.3}


class _Grid(NamedTuple):
    size: Inches  # of a panel
    ncols: int
    first_span: int  # the rows and columns that the first panel takes
    margin: Inches  # for the colour bars and the legend
    legend_columns: int


@documented
def embedding(
    adata: AnnData,
    *,
    concepts: str | int | Sequence[str | int] | None = None,
    groupby: str | Sequence[str] | None = None,
    basis: str | None = None,
    ncols: int | None = None,
    key: str = DEFAULT_KEY,
    show: bool | None = None,
    return_fig: bool = False,
    ax: Axes | None = None,
) -> Drawn:
    """Draw the cells in two dimensions, coloured by group and by each concept's score.

    Of large data a sample is drawn, in which rare groups stay whole. High scores lie on top, as in scanpy.

    Parameters
    ----------
    adata
        A fitted AnnData.
    concepts
        Names, titles or positions. By default all, after a panel of the groups, which ``[]`` gives alone.
    groupby
        ``obs`` columns for the panel of groups. By default the label, or the prediction if ``obs`` lacks it.
        After a fit without a label, as in :func:`scores`.
    basis
        An ``obsm`` entry such as ``"umap"``, or ``"scores"`` for a t-SNE of the scores (one or two scores
        are drawn as they are). By default a stored UMAP, t-SNE, graph layout or PCA, and else ``"scores"``.
    ncols
        Panels in a row.
    key
        The fit to use.
    """
    result = read(adata, key)
    positions = result.positions(concepts)
    grouping = choose_grouping(result, groupby)
    shows_groups = concepts is None or groupby is not None or not positions
    titles = [result.titles[position] for position in positions]
    if shows_groups:
        titles.insert(0, grouping.title)
    titles = wrap(titles)
    n_dots = min(max(_MOST_IN_FIGURE // len(titles), _LEAST_IN_PANEL), _MOST_IN_PANEL)
    rows = shown_rows(grouping.codes, n_dots)
    layout = lay_out(result, rows, basis)
    n_lines = most_lines(titles) + most_lines([layout.x_name])
    grid = _plan_grid(len(titles), n_lines, grouping if shows_groups else None, ncols)
    area = dot_area(len(rows), low=0.6, high=10)

    axes = panels(
        len(titles), grid.size, ax, ncols=grid.ncols, margin=grid.margin, first_span=grid.first_span
    )
    cloud = Cloud(layout.points)
    score_axes = axes[1:] if shows_groups else axes
    for one, scores in zip(score_axes, result.scores[rows][:, positions].T, strict=True):
        dots = cloud.draw(one, scores, area, {"cmap": SEQUENTIAL, "vmin": 0, "vmax": 1})
    if positions:
        colour_bar(_top_right(axes, grid, shows_groups), dots, "Score")
    if shows_groups:
        colours = colours_of(adata, grouping.title, grouping.names)
        _draw_groups(axes[0], cloud, grouping, colours, rows, grid.first_span * area)
        if ax is None:
            below: Style = {"loc": "outside lower left", "ncols": grid.legend_columns}
            _add_legend(axes[0].figure, grouping, colours, below)
        else:
            n_columns = ceil(len(grouping.names) / _LEGEND_ROWS)
            _add_legend(
                ax, grouping, colours, {"loc": "upper left", "bbox_to_anchor": (1, 1), "ncols": n_columns}
            )

    for one, title in zip(axes, titles, strict=True):
        one.set_box_aspect(1)
        one.spines[:].set(visible=True, linewidth=0.5, color=PALE)
        caption(one, title=title)
    axes[0].set_xlabel(layout.x_name, color=GREY, **PLAIN)
    axes[0].set_ylabel(layout.y_name, color=GREY, **PLAIN)
    return finish(axes, show, return_fig)


def _plan_grid(n_panels: int, n_lines: int, grouping: Grouping | None, ncols: int | None) -> _Grid:
    """A panel has ``n_lines`` of text. ``grouping`` is what the first one shows, unless that is a score."""
    # Numbered groups need more room than a score does.
    is_numbered = grouping is not None and grouping.is_numbered
    if n_panels == 1:
        size = _LARGE if is_numbered else _MEDIUM
        first_span = 1
    else:
        size = _SMALL
        first_span = 2 if is_numbered and ncols != 1 else 1
    size = size._replace(height=size.height + LINE_HEIGHT * n_lines)
    n_places = n_panels + first_span**2 - 1
    ncols = min(in_a_row(n_places, ncols, size), n_panels + first_span - 1)

    entries = [] if grouping is None else _legend_entries(grouping)
    entry_width = text_width(entries)
    n_colour_bars = 1 if grouping is None or grouping.values is None else 2
    panels_width = ncols * size.width
    width = max(panels_width + n_colour_bars * _COLOUR_BAR_WIDTH, entry_width + _LEGEND_MARGIN.width)
    legend_columns = max(1, int(width / (entry_width + _LEGEND_ENTRY.width)))
    legend_height = _LEGEND_MARGIN.height + _LEGEND_ENTRY.height * ceil(len(entries) / legend_columns)
    return _Grid(size, ncols, first_span, Inches(width - panels_width, legend_height), legend_columns)


def _top_right(axes: list[Axes], grid: _Grid, shows_groups: bool) -> Axes:
    """The panel of scores at the end of the first row that has any."""
    position = grid.ncols - grid.first_span
    if shows_groups and position == 0:  # the groups fill their rows
        position = grid.ncols
    return axes[min(position, len(axes) - 1)]


def _draw_groups(
    ax: Axes, cloud: Cloud, grouping: Grouping, colours: list[str], rows: np.ndarray, area: float
) -> None:
    if grouping.values is not None:
        dots = cloud.draw(ax, grouping.values[rows], area, {"cmap": QUANTITY})
        colour_bar(ax, dots, "")
        return
    codes = grouping.codes[rows]
    groups = pd.Categorical.from_codes(codes, np.arange(len(grouping.names)).astype(str))
    cloud.draw(ax, groups, area, {"palette": colours})
    if grouping.is_numbered:
        box = {"boxstyle": "round,pad=0.1", "color": "white", "alpha": 0.8, "linewidth": 0}
        for code, (x, y) in number_places(cloud.points, codes).items():
            ax.text(x, y, str(code + 1), fontsize=7, weight="bold", ha="center", va="center", bbox=box)


def _legend_entries(grouping: Grouping) -> list[str]:
    if grouping.values is not None or len(grouping.names) > MOST_NAMED:
        return []
    names = shorten(grouping.names, width=44)
    if grouping.is_numbered:
        return [f"{number}  {name}" for number, name in enumerate(names, 1)]
    return names


def _add_legend(
    owner: Axes | Figure | SubFigure, grouping: Grouping, colours: list[str], place: Style
) -> None:
    from matplotlib.lines import Line2D

    entries = _legend_entries(grouping)
    if not entries:
        return
    handles = [Line2D([], [], linestyle="", marker="o", markersize=5, color=colour) for colour in colours]
    legend(owner, handles, entries, _LEGEND_SPACING | place)
