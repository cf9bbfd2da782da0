"""The concepts that ``tl.propose_concepts`` found."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from anndata import AnnData

from .._data.labels import CONVENTIONAL
from .._model.model import ON
from .._store.proposals import PROPOSALS_KEY, Proposals, read_proposals
from ._figure import Drawn, Inches, caption, documented, finish, whole_figure
from ._grouping import Grouping, grouping_by, shown_rows
from ._matrix import DARK, colour_tiles, frame, write_in_tiles
from ._text import PLAIN, most_lines, shorten, shortened, text_width, wrap

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# As many as a frame can name.
_MOST_CONCEPTS = 150
# Bounds the memory. Whole percentages need no more.
_MOST_CELLS = 200_000
# With more groups, numbers in the tiles are slow to draw and too many to read.
_MOST_WRITTEN = 40
_NAMED = 6  # features of a sampled concept, which fit beside the tiles
_SPACE = "\N{FIGURE SPACE}"  # as wide as a digit
# Inches: a line of the notes' heading, and the room that a frame leaves for a colour bar, which they take.
_LINE_HEIGHT = 0.15
_COLOUR_BAR_WIDTH = 0.7
_FIGURE_NAMES = {"accuracy": "accuracy", "r2": "R²", "gain": "gain", "correlation": "r with the concept"}
_TITLE_LETTERS = 20  # in a line, which must not reach the heading even above two columns


@documented
def proposals(
    adata: AnnData,
    *,
    proposals: int | Sequence[int] | None = None,
    groupby: str | Sequence[str] | None = None,
    n_features: int | None = None,
    key: str = PROPOSALS_KEY,
    show: bool | None = None,
    return_fig: bool = False,
    ax: Axes | None = None,
) -> Drawn:
    """Draw the proposed concepts as rows: where each is on, its leading genes, and its proposal's accuracy.

    Rows have the names that :func:`~tabcbm_sc.get.proposal_df` gives its columns. Lists that were proposed
    ``instead_of`` a concept stand under the figures of its own list and of dropping it.

    Parameters
    ----------
    adata
        An AnnData that :func:`~tabcbm_sc.tl.propose_concepts` has run on.
    proposals
        Their numbers. By default all, or as many as fit into 150 rows.
    groupby
        ``obs`` columns whose groups are the columns. By default the label.
    n_features
        The most genes to name for a concept, each with the sign of its weight. By default 6, or with
        ``instead_of`` the whole list.
    key
        The proposals to use.
    """
    stored = read_proposals(adata, key)
    most_features = stored.n_listed(n_features, _NAMED)
    asked = _columns_by_proposal(stored, proposals)
    ends = np.cumsum([len(columns) for columns in asked])
    ends = ends[ends <= _MOST_CONCEPTS]
    columns = np.concatenate(asked[: len(ends)])
    grouping = grouping_by(adata.obs, _label(stored, adata.obs) if groupby is None else groupby)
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
    if stored.instead_of is not None:
        title = "\n".join([*wrap([f"Instead of {stored.instead_of.title}"], _TITLE_LETTERS), title])
    caption(ax, x=shortened(grouping.title), title=title)
    heading = _heading(stored, "features" if is_table else "genes")
    _write_notes(ax, notes, heading)
    if is_own_figure:
        _make_room_for_notes(ax, notes, heading)
    return finish(ax, show, return_fig)


def _label(stored: Proposals, obs: pd.DataFrame) -> list[str]:
    keys = list(stored.params.get("label_key", [key for key in CONVENTIONAL if key in obs][:1]))
    if not keys:
        raise ValueError("These lists are for a fit without a label. Name an obs column in `groupby`.")
    return keys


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
    """The figures of a concept's proposal, and its leading features with their signs."""
    listed = stored.leading(column, most_features)
    signs = np.where(listed["weight"] > 0, "+", "−")
    names = shorten(listed["feature"], width=24)
    features = "  ".join(sign + name for sign, name in zip(signs, names, strict=True))
    return f"{_figures(stored.table.iloc[column])}    {features}"


def _figures(row: pd.Series) -> str:
    """Those that the row has, each at one width."""
    texts = []
    if "accuracy" in row:
        texts.append(f"{row['accuracy']:.1%}".rjust(len("100.0%"), _SPACE))
    if "r2" in row:
        texts.append(f"{row['r2']: .3f}")
    if "gain" in row:
        texts.append(f"{row['gain']:+.3f} ± {row['gain_error']:.3f}")
    if "correlation" in row:
        texts.append(f"{row['correlation']: .2f}")
    return "    ".join(text.replace("-", "−") for text in texts)


def _heading(stored: Proposals, noun: str) -> str:
    if stored.baselines is None:
        return f"Held-out accuracy of the set;\nleading {noun}"
    shown = [words for column, words in _FIGURE_NAMES.items() if column in stored.table]
    own, dropped = (row for _, row in stored.baselines.iterrows())
    lines = [f"Held-out {', '.join(shown)}", f"{_figures(own)}    its own {own['n_features']} {noun}"]
    if "gain" in dropped:
        lines.append(f"{_figures(dropped.filter(['accuracy', 'r2']))}    without the concept")
    return "\n".join(lines)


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


def _make_room_for_notes(ax: Axes, notes: list[str], heading: str) -> None:
    figure = whole_figure(ax)
    width, height = figure.get_size_inches()
    notes_width = text_width([*notes, heading])
    heading_height = _LINE_HEIGHT * most_lines([heading, ax.get_title()])
    figure.set_size_inches(width + notes_width - _COLOUR_BAR_WIDTH, height + heading_height)
