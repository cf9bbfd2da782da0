from __future__ import annotations

from collections.abc import Sequence
from math import ceil
from typing import TYPE_CHECKING, Any

import numpy as np
from anndata import AnnData

from .._store.read import read
from .._store.slots import DEFAULT_KEY
from ._cells import Groups, read_groups, sample
from ._figure import (
    GREY,
    PALE,
    PALETTE,
    SEQUENTIAL,
    Drawn,
    colour_bar,
    documented,
    finish,
    in_a_row,
    label,
    legend,
    panels,
)
from ._layout import group_centres, layout
from ._text import PLAIN, shorten, text_width, wrap

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_IN_PANEL, _MOST_IN_FIGURE = 30_000, 250_000
_PANEL = (1.85, 2.0)
MOST_NAMED = 60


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
    """Draw the cells in two dimensions, coloured by label and by each concept's score.

    Of large data a sample is drawn, in which rare groups stay whole. High scores lie on top, as in scanpy.

    Parameters
    ----------
    adata
        A fitted AnnData.
    concepts
        Names or positions. By default all, after a panel of the groups; ``[]`` gives that panel alone.
    groupby
        ``obs`` columns for the panel of groups. By default the label, or without one the prediction.
    basis
        An ``obsm`` entry such as ``"umap"``, or ``"scores"`` for a t-SNE of the scores (one or two scores
        are drawn as they are). By default a stored UMAP, t-SNE, graph layout or PCA, and else ``"scores"``.
    ncols
        Panels in a row.
    key
        The fit to use.
    """
    result = read(adata, key)
    positions, groups = result.positions(concepts), read_groups(result, groupby)
    grouped = concepts is None or groupby is not None or not positions
    count = len(positions) + grouped
    # Numbered groups need more room than a score does.
    first = 2 if grouped and count > 1 and is_numbered(groups) and ncols != 1 else 1
    size = _PANEL if count > 1 else (3.6, 3.9) if grouped and is_numbered(groups) else (2.6, 2.9)
    ncols = min(in_a_row(count + first**2 - 1, ncols, size), count + first - 1)
    rows = sample(groups.codes, min(_MOST_IN_PANEL, max(_MOST_IN_FIGURE // count, 2000)))
    points, axis_names = layout(result, rows, basis)

    names = _legend_names(groups) if grouped else []
    width = max(
        ncols * size[0] + 0.8 * (1 + (grouped and groups.values is not None)), text_width(names) + 0.5
    )
    legend_columns = max(1, int(width / (text_width(names) + 0.42)))
    spare = (width - ncols * size[0], 0.2 + 0.17 * ceil(len(names) / legend_columns))
    axes = panels(count, size, ax, ncols=ncols, spare=spare, first=first)
    style = {"s": np.clip(5000 / len(rows), 0.6, 10), "linewidths": 0, "rasterized": True}
    titles = wrap([groups.title] * grouped + [result.names[position] for position in positions])
    for one, title in zip(axes, titles, strict=True):
        one.set(xticks=[], yticks=[], box_aspect=1)
        one.spines[:].set(visible=True, linewidth=0.5, color=PALE)
        label(one, title=title)
    axes[0].set_xlabel(axis_names[0], color=GREY, **PLAIN)
    axes[0].set_ylabel(axis_names[1], color=GREY, **PLAIN)

    for one, scores in zip(axes[grouped:], result.scores[rows][:, positions].T, strict=True):
        order = np.argsort(scores, kind="stable")
        shown = one.scatter(
            points[order, 0], points[order, 1], c=scores[order], cmap=SEQUENTIAL, vmin=0, vmax=1, **style
        )
    if positions:
        colour_bar(axes[min(ncols - first or ncols * grouped, count - 1)], shown, "Score")
    if grouped:
        _draw_groups(axes[0], points, rows, groups, style | {"s": first * style["s"]})
    if names and ax is None:
        _add_legend(axes[0].figure, names, loc="outside lower left", ncols=legend_columns)
    elif names:
        _add_legend(ax, names, loc="upper left", bbox_to_anchor=(1, 1), ncols=ceil(len(names) / 20))
    return finish(axes, show, return_fig)


def group_colours(codes: np.ndarray) -> np.ndarray:
    """Colours come round again after eight groups, which is why more groups are also numbered."""
    return np.where(codes < 0, PALE, np.array(PALETTE)[codes % len(PALETTE)])


def is_numbered(groups: Groups) -> bool:
    return len(PALETTE) < len(groups.names) <= MOST_NAMED


def _legend_names(groups: Groups) -> list[str]:
    if groups.values is not None or len(groups.names) > MOST_NAMED:
        return []
    names = shorten(groups.names)
    return [f"{i}  {name}" for i, name in enumerate(names, 1)] if is_numbered(groups) else names


def _draw_groups(ax: Axes, points: np.ndarray, rows: np.ndarray, groups: Groups, style: Any) -> None:
    (x, y), codes = points.T, groups.codes[rows]
    if groups.values is not None:
        ax.scatter(x[codes < 0], y[codes < 0], color=PALE, **style)
        colour_bar(ax, ax.scatter(x, y, c=groups.values[rows], cmap="cividis", **style), "")
        return
    order = np.argsort(codes >= 0, kind="stable")  # cells without a label lie underneath
    ax.scatter(x[order], y[order], c=group_colours(codes[order]), **style)
    if is_numbered(groups):
        box = {"boxstyle": "round,pad=0.1", "color": "white", "alpha": 0.8, "linewidth": 0}
        for code, (x, y) in group_centres(points, codes).items():
            ax.text(x, y, str(code + 1), fontsize=7, weight="bold", ha="center", va="center", bbox=box)


def _add_legend(owner: Any, names: list[str], **place: Any) -> None:
    from matplotlib.lines import Line2D

    colours = group_colours(np.arange(len(names)))
    handles = [Line2D([], [], linestyle="", marker="o", markersize=5, color=colour) for colour in colours]
    legend(
        owner, handles, names, handletextpad=0.3, handlelength=1, columnspacing=1.2, labelspacing=0.3, **place
    )
