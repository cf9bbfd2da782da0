"""The concepts that ``tl.propose_concepts`` found."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from anndata import AnnData

from .._core.args import whole_number
from .._model.model import ON
from .._store.proposals import PROPOSALS_KEY, Proposals, read_proposals
from ._figure import Drawn, Inches, caption, documented, finish, whole_figure
from ._grouping import Grouping, grouping_by, shown_rows
from ._matrix import DARK, colour_tiles, frame, write_in_tiles
from ._text import PLAIN, shorten, shortened, text_width

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# As many as a frame can name.
_MOST_CONCEPTS = 150
# Bounds the memory. Whole percentages need no more.
_MOST_CELLS = 200_000
# With more groups, numbers in the tiles are slow to draw and too many to read.
_MOST_WRITTEN = 40
# A feature is named if it has this share of its concept's largest weight.
_NAMED = 0.2
# Inches: the heading of the notes, and the room that a frame leaves for a colour bar, which they take over.
_HEADING = Inches(1.7, 0.3)
_COLOUR_BAR_WIDTH = 0.7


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
    stored = read_proposals(adata, key)
    most_features = whole_number("n_features", n_features)
    asked = _columns_by_proposal(stored, proposals)
    ends = np.cumsum([len(columns) for columns in asked])
    ends = ends[ends <= _MOST_CONCEPTS]
    columns = np.concatenate(asked[: len(ends)])
    if groupby is None:
        groupby = list(stored.params["label_key"])
    grouping = grouping_by(adata.obs, groupby)
    percentages = _percentages_on(stored, columns, grouping)
    table = stored.table.iloc[columns]
    names = table["name"].astype(str) + np.where(table["given"], " (given)", "")
    notes = [_note(stored, column, most_features) for column in columns]

    is_own_figure = ax is None
    ax = frame(names, grouping.names, ax, tile=Inches(0.27, 0.17))
    colour_tiles(ax, percentages, cmap="Blues", vmin=0, vmax=100)
    if len(grouping.names) <= _MOST_WRITTEN:
        write_in_tiles(ax, np.char.mod("%.0f", percentages), dark=percentages > round(100 * DARK))
    _separate_proposals(ax, ends[:-1])

    is_table = stored.params["preprocess"] == "table"
    title = f"% of {'rows' if is_table else 'cells'} with\nthe concept on"
    if len(ends) < len(asked):
        title += f"\nThe first {len(ends)} of {len(asked)} proposals"
    caption(ax, x=shortened(grouping.title), title=title)
    _write_notes(ax, notes, f"Held-out accuracy of the set;\nleading {'features' if is_table else 'genes'}")
    if is_own_figure:
        _make_room_for_notes(ax, notes)
    return finish(ax, show, return_fig)


def _columns_by_proposal(stored: Proposals, asked: object) -> list[np.ndarray]:
    if asked is None:
        asked = stored.table["proposal"].unique()
    numbers = asked if isinstance(asked, Iterable) and pd.api.types.is_list_like(asked) else [asked]
    columns = [stored.columns(number, "proposals") for number in numbers]
    if not columns:
        raise ValueError("`proposals` is empty. Give numbers, or `None` for all.")
    return columns


def _percentages_on(stored: Proposals, columns: np.ndarray, grouping: Grouping) -> np.ndarray:
    """Concepts × groups."""
    rows = shown_rows(grouping.codes, _MOST_CELLS)
    is_on = stored.scores[np.ix_(rows, columns)] > ON
    shares = replace(grouping, codes=grouping.codes[rows]).means(is_on)
    return 100 * shares.T


def _note(stored: Proposals, column: int, most_features: int) -> str:
    """The accuracy of a concept's proposal, and its leading features with their signs."""
    listed = stored.features[stored.features["column"] == column].head(most_features)
    strength = listed["weight"].abs()
    listed = listed[strength >= _NAMED * strength.max()]
    signs = np.where(listed["weight"] > 0, "+", "−")
    names = shorten(listed["feature"], width=24)
    features = "  ".join(sign + name for sign, name in zip(signs, names, strict=True))
    accuracy = f"{stored.table['accuracy'].iloc[column]:.1%}"
    aligned = accuracy.rjust(len("100.0%"), "\N{FIGURE SPACE}")
    return f"{aligned}    {features}"


def _separate_proposals(ax: Axes, first_rows: np.ndarray) -> None:
    from matplotlib.patheffects import withStroke

    halo = [withStroke(linewidth=2.6, foreground="white")]
    for row in first_rows:
        ax.axhline(row - 0.5, color="black", linewidth=0.6, path_effects=halo)


def _write_notes(ax: Axes, notes: list[str], heading: str) -> None:
    right = ax.secondary_yaxis("right")
    right.set_ticks(range(len(notes)), notes, **PLAIN)
    right.tick_params(length=0, pad=5)
    right.spines[:].set_visible(False)
    ax.annotate(
        heading, xy=(1, 1), xytext=(5, 6), xycoords="axes fraction", textcoords="offset points", **PLAIN
    )


def _make_room_for_notes(ax: Axes, notes: list[str]) -> None:
    figure = whole_figure(ax)
    width, height = figure.get_size_inches()
    notes_width = max(text_width(notes), _HEADING.width)
    figure.set_size_inches(width + notes_width - _COLOUR_BAR_WIDTH, height + _HEADING.height)
