"""What all plots share: panels, showing, colours, legends and bars."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from inspect import cleandoc
from math import ceil
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .._core.args import whole_number
from ._text import FONT, PLAIN, Style

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.cm import ScalarMappable
    from matplotlib.container import BarContainer
    from matplotlib.figure import Figure, SubFigure
    from matplotlib.legend import Legend
    from matplotlib.transforms import Transform

type Drawn = "Figure | Axes | list[Axes] | None"


class Inches(NamedTuple):
    width: float
    height: float


_PAGE_WIDTH = 7.0  # inches
_NO_MARGIN = Inches(0.0, 0.0)
_NOTICE_SIZE = Inches(3, 1)

# Okabe and Ito's (2008) colours, which readers with any common colour blindness can tell apart.
PALETTE = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442", "#000000")
BLUE = PALETTE[0]
RED = PALETTE[5]
GREY = "#666666"
PALE = "#D9D9D9"
SEQUENTIAL = "viridis"
DIVERGING = "RdBu_r"
# For a quantity in obs, so that it is not taken for a score.
QUANTITY = "cividis"

_TICKS: Style = {"labelsize": FONT, "length": 2.5, "pad": 2}
# scanpy's style has keys too short for a dashed line or a large dot.
_LEGEND_SPACING: Style = {"handlelength": 2, "handletextpad": 0.6, "labelspacing": 0.5}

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


def documented[Plot: Callable[..., object]](plot: Plot) -> Plot:
    """End a plot's docstring with the parameters and the result that all plots have."""
    plot.__doc__ = f"{cleandoc(plot.__doc__ or '')}\n{_DISPLAY}"
    return plot


def in_a_row(count: int, ncols: int | None, size: Inches) -> int:
    """How many panels of ``size`` go in a row: by default a page's width, or a nearly square, full grid."""
    if ncols is not None:
        return min(count, whole_number("ncols", ncols))
    across_page = min(count, int(_PAGE_WIDTH / size.width))
    across_square = round((count * size.height / size.width) ** 0.5)
    least = max(across_page, across_square, 2)
    with_fewest_gaps = min(least, least + 1, key=lambda columns: -count % columns)
    return min(count, with_fewest_gaps)


def panels(
    count: int,
    size: Inches,
    ax: Axes | None = None,
    *,
    ncols: int | None = None,
    margin: Inches = _NO_MARGIN,
    first_span: int = 1,
) -> list[Axes]:
    """Make a figure with ``count`` panels of ``size`` and a ``margin``, or take ``ax``.

    The first panel spans ``first_span`` rows and columns.
    """
    from matplotlib.axes import Axes

    if ax is None:
        axes = _grid(count, size, ncols, margin, first_span)
    elif not isinstance(ax, Axes):
        raise TypeError(f"`ax` must be a matplotlib Axes, not {type(ax).__name__}.")
    elif count > 1:
        raise ValueError(f"`ax` holds one panel, but this plot has {count}. Select one, or leave `ax` out.")
    else:
        axes = [ax]
    for one in axes:
        one.grid(False)
        one.spines[["top", "right"]].set_visible(False)
        one.tick_params(**_TICKS)
    return axes


def _grid(count: int, size: Inches, ncols: int | None, margin: Inches, first_span: int) -> list[Axes]:
    import matplotlib.pyplot as plt

    n_places = count + first_span**2 - 1
    ncols = in_a_row(n_places, ncols, size)
    nrows = max(ceil(n_places / ncols), first_span)
    width = ncols * size.width + margin.width
    height = nrows * size.height + margin.height
    figure = plt.figure(figsize=(width, height), layout="constrained")
    grid = figure.add_gridspec(nrows, ncols)
    first = grid[:first_span, :first_span]
    others = [grid[place] for place in np.ndindex(nrows, ncols) if max(place) >= first_span]
    return [figure.add_subplot(place) for place in [first, *others][:count]]


def panel(size: Inches, ax: Axes | None = None) -> Axes:
    return panels(1, size, ax)[0]


def whole_figure(ax: Axes) -> Figure:
    """Also for axes in a subfigure."""
    return ax.figure.figure


def finish(axes: Axes | list[Axes], show: bool | None, return_fig: bool | None) -> Drawn:
    """Show or return a plot, as scanpy does."""
    import matplotlib.pyplot as plt

    axes = axes if isinstance(axes, list) else [axes]
    if return_fig:
        return whole_figure(axes[0])
    if show is None:
        # Importing scanpy takes seconds, and until someone does, its setting is the default.
        show = "scanpy" not in sys.modules or sys.modules["scanpy"].settings.autoshow
    if show:
        plt.show()
        return None
    return axes if len(axes) > 1 else axes[0]


def caption(ax: Axes, *, x: str | None = None, y: str | None = None, title: str | None = None) -> None:
    if x is not None:
        ax.set_xlabel(x, **PLAIN)
    if y is not None:
        ax.set_ylabel(y, **PLAIN)
    if title is not None:
        ax.set_title(title, **PLAIN)


def notice(ax: Axes | None, text: str) -> Axes:
    """Say why a panel is empty. Without ``ax``, in a small figure of its own."""
    ax = panel(_NOTICE_SIZE, ax)
    ax.set_axis_off()
    ax.text(0.5, 0.5, text, ha="center", va="center", color=GREY, transform=ax.transAxes, **PLAIN)
    return ax


def bars(
    ax: Axes,
    names: Sequence[str],
    values: np.ndarray,
    colour: str | None = None,
    *,
    starts: np.ndarray | float = 0.0,
) -> BarContainer:
    """Draw named bars from the top down: by default red if positive and blue if negative."""
    colours = colour or np.where(values > 0, RED, BLUE)
    drawn = ax.barh(range(len(names)), values, left=starts, height=0.72, color=colours)
    ax.set_yticks(range(len(names)), names, **PLAIN)
    make_room_for_bars(ax, len(names))
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    ax.axvline(np.ravel(starts)[0], color="black", linewidth=0.8, clip_on=False)
    return drawn


def make_room_for_bars(ax: Axes, n_bars: int) -> None:
    ax.set_ylim(bottom=n_bars - 0.4, top=-0.6)


def legend(
    owner: Axes | Figure | SubFigure,
    handles: Sequence[Artist],
    names: Sequence[str],
    style: Style,
    title: str = "",
) -> Legend:
    # The names come afterwards, since matplotlib gives a leading underscore a meaning.
    stand_ins = ["-"] * len(names)
    style = _LEGEND_SPACING | style
    made = owner.legend(handles, stand_ins, title=title, frameon=False, fontsize=FONT, **style)
    for text, name in zip(made.get_texts(), names, strict=True):
        text.set(text=name, **PLAIN)
    made.get_title().set(**PLAIN)
    return made


def beside(ax: Axes) -> Transform:
    """A transform in inches from the upper right corner of the axes."""
    from matplotlib.transforms import ScaledTranslation

    corner = ScaledTranslation(1, 1, ax.transAxes)  # type: ignore[arg-type]
    return ax.figure.dpi_scale_trans + corner


def colour_bar(ax: Axes, shown: ScalarMappable, title: str) -> None:
    """Add a bar that is an inch high beside a plot of any size."""
    place = ax.inset_axes(bounds=(0.12, -1.0, 0.1, 1.0), transform=beside(ax))
    place.grid(False)
    bar = ax.figure.colorbar(shown, cax=place)
    bar.set_label(title, **PLAIN)
    place.tick_params(**_TICKS)
    place.spines[:].set_linewidth(0.5)


def dot_area(n_dots: int, *, low: float, high: float) -> float:
    """In square points, so that a cloud of dots takes about the same ink however many they are."""
    total_area = 5000
    return float(np.clip(total_area / n_dots, low, high))
