"""The expression of each concept's leading genes."""

from __future__ import annotations

from collections.abc import Sequence
from math import ceil
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from anndata import AnnData

from .._core.args import flag, whole_number
from .._store.gene_lists import gene_lists
from .._store.read import Result, read
from .._store.slots import DEFAULT_KEY
from ._expression import Levels, levels_of
from ._figure import DIVERGING, GREY, Drawn, Inches, caption, documented, finish, notice, whole_figure
from ._grouping import choose_grouping_in_strata
from ._inputs import choose_concepts
from ._matrix import diagonal, dots, dots_frame, share_key
from ._text import LINE_HEIGHT, PLAIN, POINTS_PER_INCH, most_lines, shortened, text_width, wrap

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# About as many genes as fit down a page, which the concepts share within these bounds.
_ROWS = 48
_LEAST_GENES = 2
_MOST_GENES = 10
_TILE = Inches(0.19, 0.165)
# A rare type's markers lie many deviations out, and would leave all other dots white.
_LARGEST_Z = 3
_TITLE_LETTERS = 34
_TITLE_GAP = 0.18  # inches from the genes' names


class _Block(NamedTuple):
    """A concept's rows."""

    position: int
    title: str
    features: np.ndarray

    @property
    def n_rows(self) -> int:
        """A title of more lines than there are genes gets blank rows."""
        return max(len(self.features), ceil(most_lines([self.title]) * LINE_HEIGHT / _TILE.height))


@documented
def genes(
    adata: AnnData,
    groupby: str | Sequence[str] | None = None,
    *,
    concepts: str | int | Sequence[str | int] | None = None,
    n_features: int | None = None,
    scale: bool = True,
    key: str = DEFAULT_KEY,
    show: bool | None = None,
    return_fig: bool = False,
    ax: Axes | None = None,
) -> Drawn:
    """Draw the expression of each concept's leading genes by group, as a dot plot.

    The colour is the mean of the log-normalised values, read from the matrix as the fit did, and the size the
    share of cells that express the gene. ↓ marks a gene that falls with the score. For scaled values and
    tables, the colour is the mean z-score, and the size the share of rows above the mean of all.

    Parameters
    ----------
    adata
        A fitted AnnData with its matrix, or a query from :func:`~tabcbm_sc.tl.predict`. It may be backed.
    groupby
        ``obs`` columns, as in :func:`scores`.
    concepts
        Names, titles or positions. By default all that list genes, in the order of the groups in which they
        are highest.
    n_features
        How many genes each concept brings, by absolute loading. By default 2 to 10, to fill a page.
    scale
        Divide each gene's means by its highest. With ``False``, the colour is the mean itself. It does not
        change z-scores.
    key
        The fit to use.
    """
    result = read(adata, key)
    scale = flag("scale", scale)
    grouping = choose_grouping_in_strata(result, groupby)
    positions, titles = choose_concepts(result, concepts, diagonal(grouping.means(result.scores).T))
    if n_features is None:
        n_features = min(max(_ROWS // len(positions), _LEAST_GENES), _MOST_GENES)
    lists = gene_lists(result.model, most=whole_number("n_features", n_features))
    blocks = [
        _Block(position, title, lists[position])
        for position, title in zip(positions, wrap(titles, _TITLE_LETTERS), strict=True)
        if len(lists[position])
    ]
    if not blocks:
        return finish(notice(ax, f"No {result.feature_noun}s are listed"), show, return_fig)

    features = np.concatenate([block.features for block in blocks])
    owners = np.concatenate([np.full(len(block.features), block.position) for block in blocks])
    levels = levels_of(result, features, owners, grouping)
    edges = np.cumsum([0, *(block.n_rows for block in blocks)])
    rows = np.concatenate(
        [top + np.arange(len(one.features)) for top, one in zip(edges, blocks, strict=False)]
    )
    names = np.full(edges[-1], "", object)
    names[rows] = _names(result, features, owners, levels)

    is_own_figure = ax is None
    ax = dots_frame(names.tolist(), grouping.names, ax, tile=_TILE)
    _draw_levels(ax, result, levels, rows, len(names), scale=scale)
    _name_blocks(ax, [block.title for block in blocks], edges - 0.5)
    caption(ax, x=shortened(grouping.title))
    if is_own_figure:
        figure = whole_figure(ax)
        figure.set_figwidth(figure.get_figwidth() + text_width([one.title for one in blocks]) + _TITLE_GAP)
    return finish(ax, show, return_fig)


def _names(result: Result, features: np.ndarray, owners: np.ndarray, levels: Levels) -> list[str]:
    symbols = result.model.features.symbols[features]
    falls = result.model.loadings[features, owners] < 0
    absent = np.isnan(levels.means).all(axis=1)
    names = []
    for symbol, category, does_fall, is_absent in zip(symbols, levels.categories, falls, absent, strict=True):
        name = f"{symbol} = {category}" if category is not None else f"↓ {symbol}" if does_fall else symbol
        names.append(f"{name} (absent)" if is_absent else name)
    return names


def _draw_levels(
    ax: Axes, result: Result, levels: Levels, rows: np.ndarray, n_rows: int, *, scale: bool
) -> None:
    from matplotlib.colors import CenteredNorm, Normalize

    means, shares = np.full((2, n_rows, levels.means.shape[1]), np.nan)
    means[rows] = levels.means
    shares[rows] = levels.shares
    nouns = f"{result.row_noun.capitalize()}s"
    if levels.is_centred:
        largest = np.abs(np.nan_to_num(means)).max() or 1
        title = "Mean z-score" if largest <= _LARGEST_Z else f"Mean z-score,\nup to ±{_LARGEST_Z}"
        dots(ax, means, shares, title, cmap=DIVERGING, norm=CenteredNorm(halfrange=min(largest, _LARGEST_Z)))
        share_key(ax, f"{nouns} above\nthe mean", n_rows=n_rows)
        return
    if scale:
        highest = np.nan_to_num(means).max(axis=1, keepdims=True)
        means /= np.where(highest > 0, highest, 1)
    title = "Relative mean\nlog expression" if scale else "Mean log\nexpression"
    dots(ax, means, shares, title, cmap="Reds", norm=Normalize(0, 1 if scale else None))
    share_key(ax, f"{nouns}\nexpressing", n_rows=n_rows)


def _name_blocks(ax: Axes, titles: list[str], edges: np.ndarray) -> None:
    """Each title stands left of its genes, and lines part the concepts."""
    offset = text_width([name.get_text() for name in ax.get_yticklabels()]) + _TITLE_GAP
    left = ax.secondary_yaxis("left")
    left.spines["left"].set_position(("outward", POINTS_PER_INCH * offset))
    left.spines["left"].set(color=GREY, linewidth=0.5)
    left.set_ticks((edges[:-1] + edges[1:]) / 2, titles, **PLAIN)
    left.set_ticks(edges, minor=True)
    left.tick_params(length=0, pad=4)
    left.tick_params(which="minor", direction="in", length=4, width=0.5, color=GREY)
    ax.tick_params(axis="y", length=0)
    ax.hlines(edges[1:-1], *ax.get_xlim(), color=GREY, linewidth=0.5)
