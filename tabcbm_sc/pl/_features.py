"""The genes of each concept."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from anndata import AnnData

from .._core.args import whole_number
from .._model.model import MEMBER
from .._store.gene_lists import gene_lists
from .._store.read import Result, read
from .._store.slots import DEFAULT_KEY
from ._figure import Drawn, bars, documented, finish, label, notice, panel, panels
from ._matrix import frame, heat_map
from ._text import shorten, text_width, wrap

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_COLUMNS = 60


def chosen(result: Result, concepts: object) -> tuple[list[int], list[str]]:
    """The positions and names of at least one concept."""
    if not (positions := result.positions(concepts)):
        raise ValueError("`concepts` is empty. Give names or positions, or `None` for all.")
    names = result.names
    return positions, [names[position] for position in positions]


def _lists(result: Result, positions: list[int]) -> list[np.ndarray]:
    lists = gene_lists(result.model, "both")
    return [lists[position] for position in positions]


@documented
def masks(
    adata: AnnData,
    *,
    concepts: str | int | Sequence[str | int] | None = None,
    n_features: int | None = None,
    key: str = DEFAULT_KEY,
    show: bool | None = None,
    return_fig: bool = False,
    ax: Axes | None = None,
) -> Drawn:
    """Draw the masks of the leading genes as a heat map: blue in a concept, grey or white outside it.

    Parameters
    ----------
    adata
        A fitted AnnData.
    concepts
        Names or positions. By default all.
    n_features
        How many genes each concept brings, by absolute loading. By default they add up to about 60.
    key
        The fit to use.
    """
    from matplotlib.colors import LinearSegmentedColormap

    result = read(adata, key)
    (positions, names), noun = chosen(result, concepts), result.feature_noun
    lists = _lists(result, positions)
    n_listed = len(np.unique(np.concatenate(lists)))
    if n_features is None:
        n_features = _COLUMNS if n_listed <= _COLUMNS else max(2, _COLUMNS // len(lists))
    most = whole_number("n_features", n_features)
    shown = pd.unique(np.concatenate([one[:most] for one in lists]))
    if not len(shown):
        return finish(notice(panel((3, 1), ax), f"No {noun}s are listed"), show, return_fig)
    ax = frame(names, result.model.features.symbols[shown], ax, cell=(0.135, 0.19))
    stops = [(0, "white"), (MEMBER, "#CFCFCF"), (MEMBER, "#4A98C9"), (1, "#08306B")]
    colours = LinearSegmentedColormap.from_list("mask", stops)
    heat_map(ax, result.model.masks[np.ix_(shown, positions)].T, "Mask", cmap=colours, vmin=0, vmax=1)
    part = f"Leading {noun}s ({len(shown):,} of {n_listed:,} in masks)"
    label(ax, x=part if len(shown) < n_listed else f"{noun.capitalize()}s in masks")
    return finish(ax, show, return_fig)


@documented
def top_features(
    adata: AnnData,
    *,
    concepts: str | int | Sequence[str | int] | None = None,
    n_features: int = 10,
    ncols: int | None = None,
    key: str = DEFAULT_KEY,
    show: bool | None = None,
    return_fig: bool = False,
    ax: Axes | None = None,
) -> Drawn:
    """Draw each concept's leading genes as bars: red if they rise with the score, blue if they fall.

    Parameters
    ----------
    adata
        A fitted AnnData.
    concepts
        Names or positions. By default all.
    n_features
        The most genes of a mask to show, by absolute loading.
    ncols
        Panels in a row.
    key
        The fit to use.
    """
    from matplotlib.ticker import MaxNLocator

    result, most = read(adata, key), whole_number("n_features", n_features)
    (positions, names), noun = chosen(result, concepts), result.feature_noun
    lists = _lists(result, positions)
    features = result.model.features.symbols
    leading = [
        one[np.argsort(-result.model.loadings[one[:most], position], kind="stable")]
        for one, position in zip(lists, positions, strict=True)
    ]
    labels = [shorten(features[one], 36) for one in leading]
    slots, titles = max(3, *map(len, labels)), wrap(names, 22)
    lines = max(title.count("\n") + 1 for title in titles)
    size = (1.6 + text_width([name for one in labels for name in one]), 0.55 + 0.14 * (slots + lines))
    axes = panels(len(lists), size, ax, ncols=ncols)
    for place, one in enumerate(axes):
        shown, listed = labels[place], lists[place]
        label(one, title=titles[place])
        if not shown:
            notice(one, f"No {noun}s are listed")
            continue
        bars(one, shown, result.model.loadings[leading[place], positions[place]])
        one.set_ylim(slots - 0.4, -0.6)
        one.xaxis.set_major_locator(MaxNLocator(3))
        label(one, x=f"Loading ({len(shown)} of {len(listed)} {noun}{'s' * (len(listed) > 1)})")
    return finish(axes, show, return_fig)
