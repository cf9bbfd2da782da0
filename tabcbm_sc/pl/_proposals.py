from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._core.args import whole_number
from .._store.proposals import PROPOSALS_KEY, Proposals, read_proposals
from ._cells import group_means, groups_in, sample
from ._figure import Drawn, documented, finish, label
from ._matrix import frame, write_cells
from ._text import PLAIN, shorten, text_width

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_ROWS, _MOST_CELLS, _MOST_WRITTEN = 150, 200_000, 40
# A feature is named if it has this share of its concept's largest weight.
_NAMED = 0.2


@documented
def proposals(
    adata: AnnData,
    *,
    proposals: int | Sequence[int] | None = None,
    groupby: str | Sequence[str] | None = None,
    n_features: int = 6,
    key: str = PROPOSALS_KEY,
    show: bool | None = None,
    return_fig: bool = False,
    ax: Axes | None = None,
) -> Drawn:
    """Draw the proposed concepts as rows: where each is on, its leading genes, and its proposal's accuracy.

    Rows have the names that :func:`~tabcbm_sc.get.proposal_df` gives its columns.

    Parameters
    ----------
    adata
        An AnnData that :func:`~tabcbm_sc.tl.propose_concepts` has run on.
    proposals
        Their numbers. By default all, or as many as fit into 150 rows.
    groupby
        ``obs`` columns whose groups are the columns. By default the label.
    n_features
        The most genes to name for a concept, each with the sign of its weight.
    key
        The proposals to use.
    """
    from matplotlib.patheffects import withStroke

    stored, most = read_proposals(adata, key), whole_number("n_features", n_features)
    blocks = _blocks(stored, proposals)
    n_asked, ends = len(blocks), np.cumsum([len(block) for block in blocks])
    ends = ends[ends <= _MOST_ROWS]
    columns = np.concatenate(blocks[: len(ends)])
    groupby = list(stored.params["label_key"]) if groupby is None else groupby
    groups = groups_in(adata.obs, groupby)
    rows = sample(groups.codes, _MOST_CELLS)
    on = stored.scores[np.ix_(rows, columns)] > 0.5
    shares = 100 * group_means(on, replace(groups, codes=groups.codes[rows])).T

    table, own_figure = stored.table.iloc[columns], ax is None
    names = table["name"].astype(str) + np.where(table["given"], " (given)", "")
    ax = frame(names, groups.names, ax, cell=(0.27, 0.17))
    edges = (np.arange(size + 1) - 0.5 for size in shares.shape[::-1])
    ax.pcolormesh(*edges, shares, cmap="Blues", vmin=0, vmax=100, rasterized=shares.size > 2000)
    if len(groups.names) <= _MOST_WRITTEN:
        write_cells(ax, np.char.mod("%.0f", shares), shares > 55)
    halo = [withStroke(linewidth=2.6, foreground="white")]
    for end in ends[:-1]:
        ax.axhline(end - 0.5, color="black", linewidth=0.6, path_effects=halo)

    notes = _notes(stored, columns, most)
    right = ax.secondary_yaxis("right")
    right.set_ticks(range(len(notes)), notes, **PLAIN)
    right.tick_params(length=0, pad=5)
    right.spines[:].set_visible(False)
    noun = "rows" if stored.params["preprocess"] == "table" else "cells"
    part = f"\nThe first {len(ends)} of {n_asked} proposals" if len(ends) < n_asked else ""
    label(ax, x=shorten([groups.title])[0], title=f"% of {noun} with\nthe concept on{part}")
    heading = f"Held-out accuracy of the set;\nleading {'features' if noun == 'rows' else 'genes'}"
    ax.annotate(heading, (1, 1), (5, 6), xycoords="axes fraction", textcoords="offset points", **PLAIN)
    if own_figure:
        figure = ax.figure.figure
        width, height = figure.get_size_inches()
        figure.set_size_inches(width + max(text_width(notes), 1.7) - 0.7, height + 0.3)
    return finish(ax, show, return_fig)


def _blocks(stored: Proposals, asked: Any) -> list[np.ndarray]:
    """The columns of each proposal that was asked for."""
    if asked is None:
        asked = stored.table["proposal"].unique()
    blocks = [
        stored.columns(one, "proposals") for one in (asked if pd.api.types.is_list_like(asked) else [asked])
    ]
    if not blocks:
        raise ValueError("`proposals` is empty. Give numbers, or `None` for all.")
    return blocks


def _notes(stored: Proposals, columns: np.ndarray, most: int) -> list[str]:
    notes = []
    for column in columns:
        listed = stored.features[stored.features["column"] == column].head(most)
        listed = listed[listed["weight"].abs() >= _NAMED * listed["weight"].abs().max()]
        signed = zip(np.where(listed["weight"] > 0, "+", "−"), shorten(listed["feature"], 24), strict=True)
        accuracy = f"{stored.table['accuracy'].iloc[column]:.1%}".rjust(6, "\N{FIGURE SPACE}")
        notes.append(f"{accuracy}    {'  '.join(map(''.join, signed))}")
    return notes
