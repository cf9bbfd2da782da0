"""Heat maps and dot plots whose size follows their rows, columns and names."""

from __future__ import annotations

from collections.abc import Iterable
from math import ceil
from typing import TYPE_CHECKING, Any

import numpy as np

from ._figure import GREY, beside, colour_bar, legend, panel
from ._text import FONT, PLAIN, shorten, text_width, wrap

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Inches. An axis with more names than it can hold shows every few.
_LEAST_SIDE, _MOST_NAMES = 1.1, 150
_MOST_WRAPPED = 3
_LARGEST_DOT = 110


def frame(
    rows: Iterable[Any], columns: Iterable[Any], ax: Axes | None, *, cell: tuple[float, float] = (0.19, 0.19)
) -> Axes:
    """Set up named rows and columns, at ``cell`` inches each, with room for a key on the right."""
    rows, columns = shorten(rows, 44), list(columns)
    if len(columns) <= _MOST_WRAPPED:  # a few names read better across than turned
        columns = wrap(columns, 22)
        widest = text_width([line for name in columns for line in name.splitlines()])
        cell, below = (widest + 0.2, cell[1]), 0.15 * max(name.count("\n") + 1 for name in columns)
    else:
        columns = shorten(columns, 40)
        widest, below = text_width(columns), 0.15
    width, height = (
        max(min(len(names), _MOST_NAMES) * inches, _LEAST_SIDE)
        for names, inches in zip((columns, rows), cell, strict=True)
    )
    upright = widest + 0.05 < width / len(columns)
    ax = panel((width + text_width(rows) + 1.25, height + (below if upright else widest) + 0.6), ax)
    for axis, names, turn in ((ax.xaxis, columns, 0 if upright else 90), (ax.yaxis, rows, 0)):
        step = ceil(len(names) / _MOST_NAMES)
        axis.set_ticks(range(0, len(names), step), names[::step], rotation=turn, **PLAIN)
    ax.set(xlim=(-0.5, len(columns) - 0.5), ylim=(len(rows) - 0.5, -0.5))
    ax.spines[:].set(visible=True, linewidth=0.5, color=GREY)
    return ax


def heat_map(ax: Axes, values: np.ndarray, title: str, **colours: Any) -> None:
    edges = (np.arange(size + 1) - 0.5 for size in values.shape[::-1])
    colour_bar(ax, ax.pcolormesh(*edges, values, rasterized=values.size > 2000, **colours), title)


def write_cells(ax: Axes, texts: np.ndarray, dark: np.ndarray) -> None:
    """Write into the cells of a heat map, in white where they are ``dark``."""
    size = FONT if max(texts.shape) <= 3 else 6.5
    for row, column in np.argwhere(texts != ""):
        colour = "white" if dark[row, column] else "black"
        style = {"ha": "center", "va": "center_baseline", "fontsize": size, "in_layout": False}
        ax.text(column, row, texts[row, column], color=colour, **style)  # type: ignore[arg-type]


def dots(
    ax: Axes,
    values: np.ndarray,
    sizes: np.ndarray,
    titles: tuple[str, str],
    examples: dict[str, float],
    **colours: Any,
) -> None:
    """Colour dots by ``values``, except NaN. ``sizes``, and the key's ``examples``, go from 0 to 1."""
    from matplotlib.lines import Line2D

    def area(size: Any) -> Any:
        return 3 + (_LARGEST_DOT - 3) * size

    at = np.nonzero(~np.isnan(values))
    style: dict[str, Any] = {
        "cmap": "YlGnBu",
        "edgecolors": GREY,
        "linewidths": 0.25,
        "rasterized": len(at[0]) > 5000,
    }
    shown = ax.scatter(at[1], at[0], s=area(sizes[at]), c=values[at], **style | colours)
    ax.set_axisbelow(True)
    ax.grid(True, color="#EEEEEE", linewidth=0.5)
    colour_bar(ax, shown, titles[0])
    handles = [
        Line2D([], [], linestyle="", marker="o", markersize=area(size) ** 0.5, color=GREY, markeredgewidth=0)
        for size in examples.values()
    ]
    # Below the colour bar if the plot is tall enough, and else next to it.
    tall = len(values) >= 11
    legend(
        ax, handles, list(examples), titles[1], loc="upper left", alignment="left", handletextpad=0.2,
        borderaxespad=0, bbox_to_anchor=(0.06, -1.12) if tall else (0.75, 0.04), bbox_transform=beside(ax),
    )  # fmt: skip


def dots_frame(rows: list[str], columns: list[str], ax: Axes | None) -> Axes:
    """A frame with room for both keys of :func:`dots`."""
    made = frame(rows, columns, ax)
    if ax is None and len(rows) < 11:
        figure = made.figure.figure
        figure.set_figwidth(figure.get_figwidth() + 0.7)
    return made
