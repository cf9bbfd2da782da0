"""Heat maps and dot plots whose size follows their rows, columns and names."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from math import ceil
from typing import TYPE_CHECKING

import numpy as np

from ._figure import GREY, Inches, beside, colour_bar, legend, panel, whole_figure
from ._text import FONT, LINE_HEIGHT, PLAIN, Style, most_lines, text_width, wrap

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.collections import QuadMesh
    from matplotlib.colors import Colormap, Normalize

# A tile is where a row and a column meet. This one has room for a line of text.
_TILE = Inches(0.19, 0.19)
# A longer name takes a second line, or the names would be wider than the tiles.
_LINE_LETTERS = 50
_BETWEEN_NAMES = 0.04  # inches
_LEAST_SIDE = 1.1  # inches, a little more than the colour bar
# Around the tiles and their names: for the colour bar, the titles and the captions.
_MARGIN = Inches(1.25, 0.6)
# An axis with more names shows every few, which bounds the size of the figure.
_MOST_NAMES = 150
# So few names of columns read better across than turned.
_MOST_WRAPPED = 3
# More shapes than these become an image, which keeps PDF and SVG files small.
_MOST_VECTOR_TILES = 2000
_MOST_VECTOR_DOTS = 5000
# Tiles are large in a matrix of up to this many rows and columns. Those of others need smaller text.
_MOST_LARGE_TILES = 3
_SMALL_FONT = 6.5
# From this share of a colour map's range, white text reads better than black.
DARK = 0.55
# Areas in square points: from a dot that can be seen to one that nearly fills a tile.
_SMALLEST_DOT = 3
_LARGEST_DOT = 110
# With this many rows the key of sizes fits below the colour bar. With fewer it goes next to it.
_ROWS_FOR_BOTH_KEYS = 11
_SIZE_KEY_WIDTH = 0.85  # inches
# The sizes that the key of a dot plot shows, as shares of the largest.
EXAMPLE_SIZES = (0.1, 0.5, 1.0)
# A row that is high in this share of the columns, and in so many, would cut a diagonal in two.
_BROAD_SHARE = 0.4
_LEAST_BROAD = 3


def diagonal(values: np.ndarray) -> np.ndarray:
    """Order the rows by the column in which they peak. Those that are high in many columns come last."""
    values = np.nan_to_num(values)
    heights = values.clip(0)
    tops = heights.max(axis=1)
    # In columns. A row without any height has no peak either.
    breadths = np.divide(heights.sum(axis=1), tops, out=np.full(len(tops), np.inf), where=tops > 0)
    is_broad = breadths > max(_BROAD_SHARE * values.shape[1], _LEAST_BROAD)
    return np.lexsort((breadths, values.argmax(axis=1), is_broad))


def frame(
    rows: Iterable[object], columns: Iterable[object], ax: Axes | None, *, tile: Inches = _TILE
) -> Axes:
    """Set up named rows and columns, with room for a key on the right."""
    row_names = axis_names(rows)
    columns = list(columns)
    if len(columns) <= _MOST_WRAPPED:
        column_names = wrap(columns, width=22)
        tile = tile._replace(width=text_width(column_names) + 0.2)
    else:
        column_names = axis_names(columns)
    widest = text_width(column_names)

    width = max(side_for(column_names, tile.width), _LEAST_SIDE)
    height = max(side_for(row_names, tile.height), _LEAST_SIDE)
    is_upright = widest + 0.05 < width / len(column_names)
    below = LINE_HEIGHT * most_lines(column_names) if is_upright else widest
    size = Inches(width + text_width(row_names) + _MARGIN.width, height + below + _MARGIN.height)
    ax = panel(size, ax)
    _name_ticks(ax.xaxis, column_names, rotation=0 if is_upright else 90)
    _name_ticks(ax.yaxis, row_names, rotation=0)
    ax.set_xlim(-0.5, len(column_names) - 0.5)
    ax.set_ylim(len(row_names) - 0.5, -0.5)
    ax.spines[:].set(visible=True, linewidth=0.5, color=GREY)
    return ax


def axis_names(names: Iterable[object]) -> list[str]:
    return wrap(names, _LINE_LETTERS)


def side_for(names: list[str], inches: float) -> float:
    """The length of an axis that gives each name these ``inches``, or more if names have several lines."""
    # Two neighbours each reach halfway to the other.
    lines = np.convolve([most_lines([name]) for name in names], [0.5, 0.5]).max()
    if lines > 1:
        inches = max(inches, LINE_HEIGHT * lines + _BETWEEN_NAMES)
    return min(len(names), _MOST_NAMES) * inches


def _name_ticks(axis: Axis, names: list[str], *, rotation: float) -> None:
    step = ceil(len(names) / _MOST_NAMES)
    axis.set_ticks(range(0, len(names), step), names[::step], rotation=rotation, **PLAIN)


def colour_tiles(ax: Axes, values: np.ndarray, *, cmap: str | Colormap, vmin: float, vmax: float) -> QuadMesh:
    n_rows, n_columns = values.shape
    x_edges = np.arange(n_columns + 1) - 0.5
    y_edges = np.arange(n_rows + 1) - 0.5
    as_image = values.size > _MOST_VECTOR_TILES
    return ax.pcolormesh(x_edges, y_edges, values, rasterized=as_image, cmap=cmap, vmin=vmin, vmax=vmax)


def heat_map(
    ax: Axes, values: np.ndarray, title: str, *, cmap: str | Colormap, vmin: float, vmax: float
) -> None:
    tiles = colour_tiles(ax, values, cmap=cmap, vmin=vmin, vmax=vmax)
    colour_bar(ax, tiles, title)


def write_in_tiles(ax: Axes, texts: np.ndarray, dark: np.ndarray) -> None:
    """The text is white where the tiles are ``dark``."""
    size = FONT if max(texts.shape) <= _MOST_LARGE_TILES else _SMALL_FONT
    style: Style = {"ha": "center", "va": "center_baseline", "fontsize": size, "in_layout": False}
    for row, column in np.argwhere(texts != ""):
        colour = "white" if dark[row, column] else "black"
        ax.text(column, row, texts[row, column], color=colour, **style)


def dots_frame(rows: list[str], columns: list[str], ax: Axes | None, *, tile: Inches = _TILE) -> Axes:
    """A frame with room for both :func:`dots` and :func:`size_key`."""
    made = frame(rows, columns, ax, tile=tile)
    if ax is None and len(rows) < _ROWS_FOR_BOTH_KEYS:
        figure = whole_figure(made)
        figure.set_figwidth(figure.get_figwidth() + _SIZE_KEY_WIDTH)
    return made


def dots(ax: Axes, values: np.ndarray, sizes: np.ndarray, title: str, *, cmap: str, norm: Normalize) -> None:
    """Colour dots by ``values``, except NaN. Their ``sizes`` go from 0 to 1."""
    rows, columns = np.nonzero(~np.isnan(values))
    shown = ax.scatter(
        columns,
        rows,
        s=np.interp(sizes[rows, columns], [0, 1], [_SMALLEST_DOT, _LARGEST_DOT]),
        c=values[rows, columns],
        cmap=cmap,
        norm=norm,
        edgecolors=GREY,
        linewidths=0.25,
        rasterized=len(rows) > _MOST_VECTOR_DOTS,
    )
    ax.set_axisbelow(True)
    ax.grid(True, color="#EEEEEE", linewidth=0.5)
    colour_bar(ax, shown, title)


def share_key(ax: Axes, title: str, *, n_rows: int) -> None:
    size_key(ax, {f"{share:.0%}": share for share in EXAMPLE_SIZES}, title, n_rows=n_rows)


def size_key(ax: Axes, examples: Mapping[str, float], title: str, *, n_rows: int) -> None:
    """Show some of the sizes of :func:`dots`, by name."""
    from matplotlib.lines import Line2D

    areas = np.interp(list(examples.values()), [0, 1], [_SMALLEST_DOT, _LARGEST_DOT])
    handles = [
        Line2D([], [], linestyle="", marker="o", markersize=area**0.5, color=GREY, markeredgewidth=0)
        for area in areas
    ]
    style: Style = {
        "loc": "upper left",
        "alignment": "left",
        "handletextpad": 0.2,
        "borderaxespad": 0,
        "bbox_to_anchor": (0.06, -1.12) if n_rows >= _ROWS_FOR_BOTH_KEYS else (0.88, 0.04),
        "bbox_transform": beside(ax),
    }
    legend(ax, handles, list(examples), style, title)
