"""Each sample's mean score, with the test between groups of samples."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from anndata import AnnData

from .._core.log import announce
from .._data.labels import SEPARATOR, obs_columns
from .._store.read import Result, read
from .._store.slots import DEFAULT_KEY
from ..tl import compare_groups
from ._figure import (
    BLUE,
    GREY,
    PALE,
    RED,
    Drawn,
    Inches,
    caption,
    documented,
    finish,
    in_a_row,
    legend,
    panels,
)
from ._inputs import Chosen, choose_concepts
from ._samples import Columns, Samples, jitter, tested_samples
from ._text import (
    PLAIN,
    POINTS_PER_INCH,
    Style,
    most_lines,
    p_value,
    rounded,
    shorten,
    shortened,
    text_width,
    wrap,
)

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes

_SIGNIFICANT = 0.05
# About as many panels as fill a page: of those that share a row, and of those that take a whole one.
_MOST_NARROW = 12
_MOST_WIDE = 4
_WIDE = 3.0  # inches of dots, from which two panels no longer fit across a page

# In inches.
_COLUMN = 0.14  # of one group's dots, as wide as a turned p-value
_LEVEL_P = 0.46  # the width of a p-value that is not turned
_LINE = 0.14  # of text
_LEAST_WIDTH = 1.5
_HEIGHT = 1.35
_AXIS = 0.6  # the ticks and the label beside a panel
_LEGEND_KEYS = 0.6

# As shares of a stratum's place along x: what its groups take, and of a group's place what its dots take.
_FILLED = 0.8
_JITTER = 0.3
_MEAN_BAR = 0.7
# A narrower axis would blow up differences that are only rounding.
_LEAST_SPAN = 0.02
_Y_MARGIN = 0.06  # of the span, so that no dot is cut
_DOT: Style = {"s": 11, "linewidths": 0.6, "zorder": 3}
_P_FONT = 7  # points


@dataclass(frozen=True)
class _Axis:
    """Where the samples lie along x, which is the same in every panel."""

    samples: Samples
    columns: Columns

    @property
    def is_quantity(self) -> bool:
        return not self.samples.groups

    @property
    def has_strata(self) -> bool:
        return bool(self.columns.within)

    @property
    def names(self) -> list[str]:
        """Of the ticks. A quantity without strata has numbers instead."""
        return shorten(self.samples.strata if self.has_strata else self.samples.groups, width=24)

    @property
    def step(self) -> float:
        """From one group to the next."""
        return _FILLED / len(self.samples.groups) if self.has_strata else 1.0

    @property
    def width(self) -> float:
        """In inches."""
        n_groups = len(self.samples.groups)
        if not self.has_strata:
            roomy = n_groups * _LEVEL_P
            return max(_LEAST_WIDTH, min(roomy, _WIDE), n_groups * _COLUMN / _FILLED)
        return max(_LEAST_WIDTH, len(self.samples.strata) * max(_LEVEL_P, n_groups * _COLUMN / _FILLED))

    @property
    def turns_names(self) -> bool:
        """Whether two neighbours would touch, or the outermost would jut out."""
        widths = np.array([text_width([name]) for name in self.names] or [0.0])
        room = self.width / len(widths)
        needed = np.convolve(widths, [0.5, 0.5]).max()
        return bool(needed > _FILLED * room or widths.max() > room + _LINE)

    @property
    def turns_p_values(self) -> bool:
        n_groups = len(self.samples.groups)
        return n_groups > 2 and n_groups * len(self.samples.strata) * _LEVEL_P > self.width

    @property
    def p_height(self) -> float:
        """In inches."""
        return _LEVEL_P if self.turns_p_values else _LINE

    @property
    def title(self) -> str:
        groupby = shortened(self.columns.groupby)
        if not self.has_strata:
            return groupby
        within = shortened(SEPARATOR.join(self.columns.within))
        if not self.is_quantity:
            return within
        values = self.samples.units["group"]
        return f"{within}\n(in each: {groupby},\n{rounded(values.min())} to {rounded(values.max())})"

    def place(self, strata: np.ndarray | int, groups: np.ndarray) -> np.ndarray:
        if not self.has_strata:
            return groups
        if not self.is_quantity:
            return strata + self.step * (groups - (len(self.samples.groups) - 1) / 2)
        values = self.samples.units["group"]
        return strata + _FILLED * ((groups - values.min()) / np.ptp(values) - 0.5)

    def dots(self) -> np.ndarray:
        units = self.samples.units
        places = self.place(units["stratum"].to_numpy(), units["group"].to_numpy())
        if self.is_quantity:
            return places
        return places + _JITTER * self.step * jitter(units)


@documented
def groups(
    adata: AnnData,
    groupby: str,
    *,
    sample_key: str | Sequence[str],
    within: str | Sequence[str] | None = None,
    covariates: str | Sequence[str] | None = None,
    reference: str | None = None,
    regression: bool | None = None,
    min_cells: int = 10,
    concepts: str | int | Sequence[str | int] | None = None,
    ncols: int | None = None,
    key: str = DEFAULT_KEY,
    show: bool | None = None,
    return_fig: bool = False,
    ax: Axes | None = None,
) -> Drawn:
    """Draw each sample's mean score as a dot, under the ``padj`` of :func:`~tabcbm_sc.tl.compare_groups`.

    Bars are the groups' means, lines join the samples of a paired test, and a quantity has its slope.
    A sample that entered no test is an open dot.

    Parameters
    ----------
    adata
        A fitted AnnData, or a query from :func:`~tabcbm_sc.tl.predict`.
    groupby
        The ``obs`` column to test.
    sample_key
        The column of independent units, such as donors, or several whose combinations they are. Samples
        that repeat the donors of another column are drawn, and tested, as those donors.
    within
        Strata, usually cell types, which lie side by side in a panel.
    covariates
        ``obs`` columns that the test adjusts for. The dots are not adjusted.
    reference
        The category to compare with, which is drawn first. By default the first.
    regression
        Whether ``groupby`` is a quantity. By default the test decides.
    min_cells
        A sample needs this many cells to get a dot in a group and stratum.
    concepts
        Names, titles or positions. By default all, or the most significant if they would not fit a page.
        ``padj`` is always adjusted over all concepts.
    ncols
        Panels in a row.
    key
        The fit to use.
    """
    result = read(adata, key)
    chosen = choose_concepts(result, concepts)
    table = compare_groups(
        adata,
        groupby,
        sample_key=sample_key,
        within=within,
        covariates=covariates,
        reference=reference,
        regression=regression,
        min_cells=min_cells,
        key=key,
    )
    columns = Columns(
        groupby,
        samples=table.attrs["sample_key"],
        within=_listed(adata.obs, "within", within),
        covariates=_listed(adata.obs, "covariates", covariates),
    )
    positions = pd.Index(result.names).get_indexer(table["concept"])
    table = table.assign(stratum=table.get("stratum", ""), concept=positions)
    axis = _Axis(tested_samples(result, table, columns, min_cells), columns)
    is_wide = axis.width > _WIDE
    if concepts is None:
        chosen = _most_significant(result, table, _MOST_WIDE if is_wide else _MOST_NARROW)
    if ncols is None and is_wide:
        ncols = 1
    return finish(_draw(axis, table, chosen, ncols, ax), show, return_fig)


def _listed(obs: pd.DataFrame, name: str, keys: str | Sequence[str] | None) -> list[str]:
    return [] if keys is None or not len(keys) else obs_columns(obs, name, keys)


def _most_significant(result: Result, table: pd.DataFrame, most: int) -> Chosen:
    n_concepts = len(result.names)
    if n_concepts <= most:
        return choose_concepts(result, None)
    announce(f"Showing the {most} most significant of {n_concepts} concepts. Pass `concepts` for others.")
    least = table.groupby("concept", sort=False)["pval"].min()
    return choose_concepts(result, least.sort_values(kind="stable").index[:most])


def _draw(axis: _Axis, table: pd.DataFrame, chosen: Chosen, ncols: int | None, ax: Axes | None) -> list[Axes]:
    titles = wrap(chosen.titles, width=60 if axis.width > _WIDE else 24)
    size = Inches(axis.width + _AXIS, _HEIGHT + axis.p_height + _LINE * (most_lines(titles) + 1))
    ncols = in_a_row(len(titles), ncols, size)
    handles, names = _legend_entries(axis)
    margin = Inches(
        width=text_width([*names, shortened(axis.columns.groupby)]) + _LEGEND_KEYS if names else 0,
        height=_LINE * (most_lines([axis.title]) + 1) + (text_width(axis.names) if axis.turns_names else 0),
    )
    axes = panels(len(titles), size, ax, ncols=ncols, margin=margin)
    # Turned names take so much room that only the last row has them, if that row is full.
    shares_names = axis.turns_names and len(axes) % ncols == 0
    for place, (one, position) in enumerate(zip(axes, chosen.positions, strict=True)):
        tests = table[table["concept"] == position]
        _draw_concept(one, axis, axis.samples.scores[:, position], tests)
        one.set_title(titles[place], pad=POINTS_PER_INCH * axis.p_height + 3, **PLAIN)
        is_lowest = place >= len(axes) - ncols
        _mark_x(one, axis, is_named=is_lowest or not shares_names)
        if is_lowest:
            caption(one, x=axis.title)
        if place % ncols == 0:
            caption(one, y=f"Mean score by\n{shortened(SEPARATOR.join(axis.columns.samples))}")
    if names:
        title = shortened(axis.columns.groupby) if axis.has_strata and not axis.is_quantity else ""
        legend(axes[ncols - 1], handles, names, {"loc": "upper left", "bbox_to_anchor": (1, 1)}, title)
    return axes


def _draw_concept(ax: Axes, axis: _Axis, scores: np.ndarray, tests: pd.DataFrame) -> None:
    from matplotlib.collections import LineCollection

    units = axis.samples.units.assign(x=axis.dots(), y=scores)
    colours = np.full(len(units), BLUE)
    if not axis.is_quantity:
        colours = np.array(axis.samples.colours)[units["group"].to_numpy(int)]
    faces = np.where(units["tested"], colours, "white")
    ax.scatter(units["x"], units["y"], facecolors=faces, edgecolors=colours.tolist(), **_DOT)
    pairs = units[units["paired"]].groupby(["stratum", "sample"])
    lines = [pair[["x", "y"]].to_numpy() for _, pair in pairs]
    ax.add_collection(LineCollection(lines, colors=GREY, alpha=0.45, linewidths=0.6))

    tested = units[units["tested"]]
    if axis.is_quantity:
        _draw_slopes(ax, axis, tested, tests)
    else:
        _draw_means(ax, axis, tested)
    _write_p_values(ax, axis, tests)
    middle = (scores.min() + scores.max()) / 2
    reach = (0.5 + _Y_MARGIN) * max(np.ptp(scores), _LEAST_SPAN)
    ax.set_ylim(middle - reach, middle + reach)


def _draw_means(ax: Axes, axis: _Axis, units: pd.DataFrame) -> None:
    means = units.groupby(["stratum", "group"], as_index=False)["y"].mean()
    places = axis.place(means["stratum"].to_numpy(), means["group"].to_numpy())
    reach = _MEAN_BAR * axis.step / 2
    ax.hlines(means["y"], places - reach, places + reach, color="black", linewidth=1, zorder=4)


def _draw_slopes(ax: Axes, axis: _Axis, units: pd.DataFrame, tests: pd.DataFrame) -> None:
    """The test's own slope, through the middle of the dots."""
    for test in tests.itertuples():
        stratum = axis.samples.strata.index(test.stratum)
        here = units[units["stratum"] == stratum]
        ends = np.array([here["group"].min(), here["group"].max()])
        heights = here["y"].mean() + test.effect * (ends - here["group"].mean())
        ax.plot(axis.place(stratum, ends), heights, color=RED, linewidth=1.2, zorder=4)


def _write_p_values(ax: Axes, axis: _Axis, tests: pd.DataFrame) -> None:
    """Each stands above its group, or above the middle of a stratum that has only one."""
    above: Style = PLAIN | {"fontsize": _P_FONT, "va": "bottom", "textcoords": "offset points"}
    groups = axis.samples.groups
    is_alone = len(groups) <= 2 and not axis.has_strata
    if not is_alone:
        ax.annotate("padj", (0, 1), (-3, 2), "axes fraction", ha="right", color=GREY, **above)
    for test in tests.itertuples():
        stratum = axis.samples.strata.index(test.stratum)
        x = stratum if len(groups) <= 2 else axis.place(stratum, np.array(groups.index(test.group)))
        is_significant = test.padj <= _SIGNIFICANT
        ax.annotate(
            f"padj {p_value(test.padj)}" if is_alone else p_value(test.padj),
            xy=(0.5 if is_alone else float(x), 1),
            xytext=(0, 2),
            xycoords=("axes fraction" if is_alone else "data", "axes fraction"),
            ha="center",
            rotation=90 if axis.turns_p_values else 0,
            color="black" if is_significant else GREY,
            fontweight="bold" if is_significant else "normal",
            **above,
        )


def _mark_x(ax: Axes, axis: _Axis, *, is_named: bool) -> None:
    names = axis.names
    if names:
        turned: Style = {"rotation": 90} if axis.turns_names else {}
        ax.set_xticks(range(len(names)), names if is_named else [""] * len(names), **PLAIN, **turned)
        ax.set_xlim(-0.5, len(names) - 0.5)
    for stratum in range(1, len(axis.samples.strata)):
        ax.axvline(stratum - 0.5, color=PALE, linewidth=0.5, zorder=0)


def _legend_entries(axis: _Axis) -> tuple[list[Artist], list[str]]:
    """Without strata, the ticks name the groups."""
    from matplotlib.lines import Line2D

    dot: Style = {"marker": "o", "markersize": 4, "linestyle": ""}
    names = shorten(axis.samples.groups, width=24) if axis.has_strata else []
    handles: list[Artist] = [
        Line2D([], [], color=colour, **dot) for colour in axis.samples.colours[: len(names)]
    ]
    if not axis.samples.units["tested"].all():
        handles.append(Line2D([], [], color=GREY, markerfacecolor="white", **dot))
        names.append("Not tested")
    return handles, names
