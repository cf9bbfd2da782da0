"""Scores along pseudotime or dose."""

from __future__ import annotations

from collections.abc import Sequence
from math import ceil
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData

from .._core.args import flag, listing
from .._data.groups import read_factor
from .._data.labels import SEPARATOR, as_categories, obs_columns
from .._store.read import read
from .._store.slots import DEFAULT_KEY
from .._study.variables import has_level
from ._colours import colours_of
from ._figure import (
    BLUE,
    GREY,
    Drawn,
    Inches,
    caption,
    documented,
    dot_area,
    finish,
    in_a_row,
    legend,
    panels,
)
from ._grouping import MOST_NAMED, Grouping, grouping_by, shown_rows
from ._inputs import choose_concepts
from ._samples import LEAST_CELLS
from ._smoothing import Smoothed, are_grades, smooth
from ._text import LINE_HEIGHT, PLAIN, Style, most_lines, shorten, shortened, text_width, wrap

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes

_SIZE = Inches(2.0, 1.55)  # of a panel without its title
_AXIS_WIDTH = 1.5  # inches, about what the names of ticks can share
_LEGEND_KEYS = Inches(0.6, 0.17)  # beside the widest name, and of each entry
# More dots would only cover one another in a panel of this size.
_MOST_DOTS = 3000
# The dots of a grade spread over this share of the least gap between two grades.
_JITTER = 0.4
_SCORE_LIMITS = (-0.04, 1.04)


class _Along(NamedTuple):
    key: str
    values: np.ndarray  # NaN for a cell that has none
    names: list[str]  # of the categories that the values number, if they are no quantity


class _Series(NamedTuple):
    """One group's curves."""

    name: str
    colour: str
    smoothed: Smoothed


@documented
def trend(
    adata: AnnData,
    along: str,
    *,
    groupby: str | Sequence[str] | None = None,
    sample_key: str | Sequence[str] | None = None,
    activity: bool = False,
    concepts: str | int | Sequence[str | int] | None = None,
    ncols: int | None = None,
    key: str = DEFAULT_KEY,
    show: bool | None = None,
    return_fig: bool = False,
    ax: Axes | None = None,
) -> Drawn:
    """Draw each concept's mean score as a curve along pseudotime or dose, over the cells or the samples.

    A curve is a running mean, but up to 12 values each get their own mean. There is no confidence band,
    since cells are not replicates: see ``sample_key``, and :func:`groups` for a test.

    Parameters
    ----------
    adata
        A fitted AnnData, or a query from :func:`~tabcbm_sc.tl.predict`.
    along
        An ``obs`` column of numbers or of ordered categories. Cells without a finite value are left out.
    groupby
        ``obs`` columns whose groups, such as branches or treatments, each get a curve.
    sample_key
        Columns of donors or samples. Each is drawn in place of the cells, where it has 10 of them, and the
        mean counts samples.
    activity
        Draw the activity, which does not level off at 0 and 1.
    concepts
        Names, titles or positions. By default all, in the order in which they peak.
    ncols
        Panels in a row.
    key
        The fit to use.
    """
    result = read(adata, key)
    values = result.activity if flag("activity", activity) else result.scores
    axis = _read_along(adata.obs, along)
    grouping = Grouping("", np.zeros(adata.n_obs, np.intp), ["Mean"])
    if groupby is not None:
        grouping = grouping_by(adata.obs, groupby)
    if len(grouping.names) > MOST_NAMED:
        raise ValueError(
            f"`groupby` has {len(grouping.names)} groups, and a panel holds {MOST_NAMED} curves."
        )
    codes = np.where(np.isfinite(axis.values), grouping.codes, -1)
    samples = None
    thin = f"{result.row_noun.capitalize()}s"
    if sample_key is not None:
        factor = read_factor(adata.obs, "sample_key", sample_key)
        samples = factor.codes
        codes[~has_level(factor)] = -1
        thin = f"Each {shortened(SEPARATOR.join(factor.keys))}"

    colours = [BLUE] if groupby is None else colours_of(adata, grouping.title, grouping.names)
    series = []
    for code in np.unique(codes[codes >= 0]):
        own = codes == code
        smoothed = smooth(axis.values[own], values[own], None if samples is None else samples[own])
        if len(smoothed.mean.x):
            series.append(_Series(grouping.names[code], colours[code], smoothed))
    if not series:
        raise ValueError(
            f"Nothing is left to draw along {axis.key!r}: a cell needs a value in every column, and a sample "
            f"of `sample_key` needs {LEAST_CELLS} cells in one place."
        )
    positions, titles = choose_concepts(result, concepts, _by_peak(series))

    titles = wrap(titles)
    handles, names = _legend_entries(series, thin, are_samples=samples is not None)
    axes, ncols = _panels(titles, axis, names, ncols, ax)
    rows = np.flatnonzero(codes >= 0)
    is_graded = are_grades(axis.values[rows])
    rows = rows[shown_rows(codes[rows], _MOST_DOTS)]
    places = _jittered(axis.values[rows]) if is_graded else axis.values[rows]
    for place, (one, position, title) in enumerate(zip(axes, positions, titles, strict=True)):
        if samples is None:
            _draw_cells(one, places, values[rows, position], np.array(colours)[codes[rows]])
        _draw_curves(one, series, position, is_graded=is_graded)
        _mark_x(one, axis)
        caption(one, title=title)
        if not activity:
            one.set_ylim(_SCORE_LIMITS)
        if place >= len(axes) - ncols:
            caption(one, x=shortened(axis.key))
        if place % ncols == 0:
            caption(one, y="Activity" if activity else "Score")
    if ax is None:
        legend(axes[0].figure, handles, names, {"loc": "outside right upper"}, shortened(grouping.title))
    else:
        legend(ax, handles, names, {"loc": "upper left", "bbox_to_anchor": (1, 1)}, shortened(grouping.title))
    return finish(axes, show, return_fig)


def _read_along(obs: pd.DataFrame, along: object) -> _Along:
    if not isinstance(along, str):
        raise TypeError(f"`along` must be the name of one obs column, not {type(along).__name__}.")
    column = obs[obs_columns(obs, "along", along)[0]]
    if pd.api.types.is_numeric_dtype(column):
        found = _Along(along, column.to_numpy(float, na_value=np.nan), [])
    else:
        found = _numbered(along, column)
    if len(np.unique(found.values[np.isfinite(found.values)])) < 2:
        raise ValueError(f"`along`: obs[{along!r}] has fewer than two finite values, so there is no trend.")
    return found


def _numbered(key: str, column: pd.Series) -> _Along:
    """Categories lie evenly in their order, which suits doses that rise tenfold."""
    categories = as_categories(column)
    names = categories.categories
    if not getattr(column.dtype, "ordered", False):
        numbers = pd.to_numeric(names, errors="coerce")
        if numbers.isna().any():
            raise ValueError(
                f"`along`: obs[{key!r}] holds {listing(names, most=4)}, which have no order. Give one with "
                "`pd.Categorical(values, categories, ordered=True)`, or use `pl.scores`."
            )
        categories = categories.reorder_categories(names[numbers.argsort()])
    values = np.where(categories.codes < 0, np.nan, categories.codes)
    return _Along(key, values, shorten(categories.categories, width=24))


def _by_peak(series: list[_Series]) -> np.ndarray:
    """The concepts in the order of their highest points."""
    x = np.concatenate([one.smoothed.mean.x for one in series])
    y = np.concatenate([one.smoothed.mean.y for one in series])
    return np.argsort(x[y.argmax(axis=0)], kind="stable")


def _turns_names(axis: _Along) -> bool:
    return (text_width(axis.names) + LINE_HEIGHT / 2) * len(axis.names) > _AXIS_WIDTH


def _panels(
    titles: list[str], axis: _Along, entries: list[str], ncols: int | None, ax: Axes | None
) -> tuple[list[Axes], int]:
    below = text_width(axis.names) if _turns_names(axis) else 0
    size = _SIZE._replace(height=_SIZE.height + LINE_HEIGHT * most_lines(titles) + below)
    ncols = in_a_row(len(titles), ncols, size)
    n_rows = ceil(len(titles) / ncols)
    legend_height = _LEGEND_KEYS.height * (len(entries) + 2)
    margin = Inches(
        width=text_width(entries) + _LEGEND_KEYS.width + LINE_HEIGHT,
        height=max(LINE_HEIGHT, legend_height - n_rows * size.height),
    )
    return panels(len(titles), size, ax, ncols=ncols, margin=margin), ncols


def _jittered(grades: np.ndarray) -> np.ndarray:
    gaps = np.diff(np.unique(grades))
    offsets = np.random.default_rng(0).random(len(grades)) - 0.5
    return grades + _JITTER * (gaps.min() if len(gaps) else 1) * offsets


def _draw_cells(ax: Axes, x: np.ndarray, y: np.ndarray, colours: np.ndarray) -> None:
    area = dot_area(len(x), low=1.5, high=6)
    ax.scatter(x, y, s=area, c=colours.tolist(), alpha=0.2, linewidths=0, rasterized=True)


def _draw_curves(ax: Axes, series: list[_Series], position: int, *, is_graded: bool) -> None:
    from matplotlib.collections import LineCollection
    from matplotlib.patheffects import withStroke

    halo = [withStroke(linewidth=2.8, foreground="white")]
    for _, colour, (mean, samples) in series:
        lines = [np.column_stack([curve.x, curve.y[:, position]]) for curve in samples]
        ax.add_collection(LineCollection(lines, colors=colour, alpha=0.45, linewidths=0.6))
        # A sample with one dose or age has no line.
        points = [line for line in lines if is_graded or len(line) == 1]
        if points:
            x, y = np.concatenate(points).T
            ax.scatter(x, y, s=6, color=colour, alpha=0.6, linewidths=0)
        marker = "o" if is_graded or len(mean.x) == 1 else ""
        style: Style = {"marker": marker, "markersize": 3, "linewidth": 1.5, "path_effects": halo}
        ax.plot(mean.x, mean.y[:, position], color=colour, **style)


def _mark_x(ax: Axes, axis: _Along) -> None:
    if axis.names:
        ax.set_xticks(range(len(axis.names)), axis.names, rotation=90 if _turns_names(axis) else 0, **PLAIN)


def _legend_entries(series: list[_Series], thin: str, *, are_samples: bool) -> tuple[list[Artist], list[str]]:
    """``thin`` names what lies under the curves."""
    from matplotlib.lines import Line2D

    handles: list[Artist] = [Line2D([], [], color=one.colour, linewidth=1.5) for one in series]
    colour = GREY if len(series) > 1 else series[0].colour
    width = 0.6 if are_samples else 0
    handles.append(Line2D([], [], color=colour, alpha=0.5, marker="o", markersize=2, linewidth=width))
    return handles, [*shorten(one.name for one in series), thin]
