"""The genes of each concept."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData

from .._core.args import whole_number
from .._model.model import MEMBER
from .._store.gene_lists import gene_lists
from .._store.read import Result, read
from .._store.slots import DEFAULT_KEY
from ._figure import Drawn, Inches, bars, caption, documented, finish, make_room_for_bars, notice, panels
from ._inputs import are_capped, choose_concepts
from ._matrix import frame, heat_map
from ._text import most_lines, shorten, text_width, wrap

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# About as many turned names as fit across a page.
_MASK_COLUMNS = 60
# The colours jump at the value from which a feature is in a concept.
_MASK_COLOURS = [(0, "white"), (MEMBER, "#CFCFCF"), (MEMBER, "#4A98C9"), (1, "#08306B")]
# A panel has room for at least this many bars, or a single one would fill it.
_LEAST_BARS = 3


class _Leading(NamedTuple):
    """A concept's strongest features, from the most raised to the most lowered."""

    names: list[str]
    loadings: np.ndarray
    n_listed: int
    is_capped: bool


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
        Names, titles or positions. By default all.
    n_features
        How many genes each concept brings, by absolute loading. By default they add up to about 60.
    key
        The fit to use.
    """
    from matplotlib.colors import LinearSegmentedColormap

    result = read(adata, key)
    positions, titles = choose_concepts(result, concepts)
    noun = result.feature_noun
    n_listed = result.model.members[:, positions].any(axis=1).sum()
    if n_features is None:
        even_share = max(2, _MASK_COLUMNS // len(positions))
        n_features = _MASK_COLUMNS if n_listed <= _MASK_COLUMNS else even_share
    lists = gene_lists(result.model, most=whole_number("n_features", n_features))
    shown = pd.unique(np.concatenate([lists[position] for position in positions]))
    if not len(shown):
        return finish(notice(ax, f"No {noun}s are listed"), show, return_fig)

    ax = frame(titles, result.model.features.symbols[shown], ax, tile=Inches(0.135, 0.19))
    colours = LinearSegmentedColormap.from_list("mask", _MASK_COLOURS)
    heat_map(ax, result.model.masks[np.ix_(shown, positions)].T, "Mask", cmap=colours, vmin=0, vmax=1)
    text = f"{noun.capitalize()}s in masks"
    if len(shown) < n_listed:
        text = f"Leading {noun}s ({len(shown):,} of {n_listed:,} in masks)"
    if n_capped := are_capped(result)[positions].sum():
        text += f"\nLists cut at their cap: {n_capped} of {len(positions)}"
    caption(ax, x=text)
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
        Names, titles or positions. By default all.
    n_features
        The most genes of a mask to show, by absolute loading.
    ncols
        Panels in a row.
    key
        The fit to use.
    """
    result = read(adata, key)
    most = whole_number("n_features", n_features)
    positions, titles = choose_concepts(result, concepts)
    lists = gene_lists(result.model, most=most)
    by_concept = [_leading(result, position, lists[position]) for position in positions]

    titles = wrap(titles)
    n_bars = max(_LEAST_BARS, *(len(leading.names) for leading in by_concept))
    widest = text_width([name for leading in by_concept for name in leading.names])
    n_lines = n_bars + most_lines(titles) + any(leading.is_capped for leading in by_concept)
    size = Inches(width=1.75 + widest, height=0.55 + 0.14 * n_lines)
    axes = panels(len(by_concept), size, ax, ncols=ncols)
    for one, title, leading in zip(axes, titles, by_concept, strict=True):
        caption(one, title=title)
        _draw_leading(one, leading, n_bars, result.feature_noun)
    return finish(axes, show, return_fig)


def _leading(result: Result, position: int, strongest: np.ndarray) -> _Leading:
    model = result.model
    return _Leading(
        names=shorten(model.features.symbols[strongest]),
        loadings=model.loadings[strongest, position],
        n_listed=model.members[:, position].sum(),
        is_capped=are_capped(result)[position],
    )


def _draw_leading(ax: Axes, leading: _Leading, n_bars: int, noun: str) -> None:
    from matplotlib.ticker import MaxNLocator

    if not leading.names:
        notice(ax, f"No {noun}s are listed")
        return
    bars(ax, leading.names, leading.loadings)
    make_room_for_bars(ax, n_bars)
    ax.xaxis.set_major_locator(MaxNLocator(nbins=3))
    nouns = f"{noun}s" if leading.n_listed > 1 else noun
    cut = ";\nlist cut at its cap" if leading.is_capped else ""
    caption(ax, x=f"Loading ({len(leading.names)} of {leading.n_listed} {nouns}{cut})")
