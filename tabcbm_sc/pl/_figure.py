"""What all plots share: panels, showing, colours, legends and bars."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from inspect import cleandoc
from math import ceil
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import numpy as np

from .._core.args import whole_number
from ._text import FONT, PLAIN

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.cm import ScalarMappable
    from matplotlib.colorbar import Colorbar
    from matplotlib.container import BarContainer
    from matplotlib.figure import Figure
    from matplotlib.legend import Legend

Drawn: TypeAlias = "Figure | Axes | list[Axes] | None"
_Plot = TypeVar("_Plot", bound=Callable[..., Any])

_PAGE = 7.0  # inches
# Okabe and Ito's colours, which readers with any common colour blindness can tell apart.
PALETTE = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442", "#000000")
BLUE, RED, GREY, PALE = PALETTE[0], PALETTE[5], "#666666", "#D9D9D9"
SEQUENTIAL, DIVERGING = "viridis", "RdBu_r"

# scanpy's style has keys too short for a dashed line or a large dot.
_SPACING = {"handlelength": 2, "handletextpad": 0.6, "labelspacing": 0.5}

_DISPLAY = """show
    Show the figure. By default ``scanpy.settings.autoshow`` decides.
return_fig
    Return the figure, without showing it.
ax
    Axes to draw into, for a plot of one panel.

Returns
-------
The figure with ``return_fig=True``; else ``None`` if it was shown; else the axes, as a list if there
are several panels.
"""


def documented(plot: _Plot) -> _Plot:
    """End a plot's docstring with the parameters and the result that all plots have."""
    plot.__doc__ = f"{cleandoc(plot.__doc__ or '')}\n{_DISPLAY}"
    return plot


def in_a_row(count: int, ncols: int | None, size: tuple[float, float]) -> int:
    """How many panels of ``size`` go in a row: by default a page's width, or a nearly square, full grid."""
    if ncols is not None:
        return min(count, whole_number("ncols", ncols))
    least = max(min(count, int(_PAGE / size[0])), round((count * size[1] / size[0]) ** 0.5), 2)
    return min(count, min(least, least + 1, key=lambda columns: -count % columns))


def panels(
    count: int,
    size: tuple[float, float],
    ax: Axes | None = None,
    *,
    ncols: int | None = None,
    spare: tuple[float, float] = (0.0, 0.0),
    first: int = 1,
) -> list[Axes]:
    """Make a figure with ``count`` panels of ``size`` inches and ``spare`` inches more, or take ``ax``.

    The first panel spans ``first`` rows and columns.
    """
    import matplotlib.pyplot as plt

    if ax is None:
        ncols = in_a_row(count + first**2 - 1, ncols, size)
        nrows = max(ceil((count + first**2 - 1) / ncols), first)
        inches = (ncols * size[0] + spare[0], nrows * size[1] + spare[1])
        figure = plt.figure(figsize=inches, layout="constrained")
        grid = figure.add_gridspec(nrows, ncols)
        others = [place for place in np.ndindex(nrows, ncols) if max(place) >= first][: count - 1]
        axes = [figure.add_subplot(grid[:first, :first]), *(figure.add_subplot(grid[one]) for one in others)]
    elif not isinstance(ax, plt.Axes):
        raise TypeError(f"`ax` must be a matplotlib Axes, not {type(ax).__name__}.")
    elif count > 1:
        raise ValueError(f"`ax` holds one panel, but this plot has {count}. Select one, or leave `ax` out.")
    else:
        axes = [ax]
    for one in axes:
        one.grid(False)
        one.spines[["top", "right"]].set_visible(False)
        one.tick_params(labelsize=FONT, length=2.5, pad=2)
    return axes


def panel(size: tuple[float, float], ax: Axes | None = None) -> Axes:
    return panels(1, size, ax)[0]


def finish(axes: Axes | list[Axes], show: bool | None, return_fig: bool | None) -> Drawn:
    """Show or return a plot, as scanpy does."""
    import matplotlib.pyplot as plt

    axes = axes if isinstance(axes, list) else [axes]
    if return_fig:
        return axes[0].figure.figure  # the whole figure, also from a subfigure
    if show is None:
        # Importing scanpy takes seconds, and until someone does, its setting is the default.
        show = "scanpy" not in sys.modules or sys.modules["scanpy"].settings.autoshow
    if show:
        plt.show()
        return None
    return axes if len(axes) > 1 else axes[0]


def label(ax: Axes, *, x: str | None = None, y: str | None = None, title: str | None = None) -> None:
    for put, text in ((ax.set_xlabel, x), (ax.set_ylabel, y), (ax.set_title, title)):
        if text is not None:
            put(text, **PLAIN)


def notice(ax: Axes, text: str) -> Axes:
    """Say why a panel is empty."""
    ax.set_axis_off()
    ax.text(0.5, 0.5, text, ha="center", va="center", color=GREY, transform=ax.transAxes, **PLAIN)
    return ax


def bars(
    ax: Axes, names: Sequence[str], values: np.ndarray, colours: Any = None, *, starts: Any = 0.0
) -> BarContainer:
    """Draw named bars from the top down: by default red if positive and blue if negative."""
    colours = np.where(values > 0, RED, BLUE) if colours is None else colours
    drawn = ax.barh(range(len(names)), values, left=starts, height=0.72, color=colours)
    ax.set_yticks(range(len(names)), names, **PLAIN)
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    ax.axvline(np.ravel(starts)[0], color="black", linewidth=0.8, clip_on=False)
    return drawn


def legend(owner: Any, handles: Sequence[Any], names: Sequence[str], title: str = "", **place: Any) -> Legend:
    """Add a legend to axes or a figure."""
    # The names come afterwards, since matplotlib gives a leading underscore a meaning.
    place = _SPACING | place
    made = owner.legend(handles, ["-"] * len(names), title=title, frameon=False, fontsize=FONT, **place)
    for text, name in zip(made.get_texts(), names, strict=True):
        text.set(text=name, **PLAIN)
    made.get_title().set(**PLAIN)
    return made


def beside(ax: Axes, x: float = 1, y: float = 1) -> Any:
    """A transform in inches from a point of the axes, by default the upper right corner."""
    from matplotlib.transforms import ScaledTranslation

    return ax.figure.dpi_scale_trans + ScaledTranslation(x, y, ax.transAxes)  # type: ignore[arg-type]


def colour_bar(ax: Axes, shown: ScalarMappable, title: str, *, height: float = 1.0) -> Colorbar:
    """Add a bar that has the same size beside a plot of any size."""
    place = ax.inset_axes((0.12, -height, 0.1, height), transform=beside(ax))
    place.grid(False)
    bar = ax.figure.colorbar(shown, cax=place)
    bar.set_label(title, **PLAIN)
    place.tick_params(labelsize=FONT, length=2.5, pad=2)
    place.spines[:].set_linewidth(0.5)
    return bar
