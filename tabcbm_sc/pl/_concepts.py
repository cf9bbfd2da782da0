"""What each concept goes with: groups of cells, known programs, gene sets and other runs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from anndata import AnnData

from .._core.args import number, whole_number
from .._model.model import ON
from .._stats.enrichment import readable
from .._store.read import read
from .._store.slots import DEFAULT_KEY
from ._figure import (
    BLUE,
    DIVERGING,
    SEQUENTIAL,
    Drawn,
    Inches,
    bars,
    caption,
    documented,
    finish,
    notice,
    panel,
)
from ._grouping import choose_grouping_in_strata
from ._inputs import choose_concepts
from ._matrix import (
    EXAMPLE_SIZES,
    axis_names,
    diagonal,
    dots,
    dots_frame,
    frame,
    heat_map,
    share_key,
    side_for,
    size_key,
)
from ._text import PLAIN, shortened, text_width

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# A p-value that was rounded to 0 would have no logarithm.
_LEAST_P = 1e-300


@documented
def scores(
    adata: AnnData,
    groupby: str | Sequence[str] | None = None,
    *,
    concepts: str | int | Sequence[str | int] | None = None,
    key: str = DEFAULT_KEY,
    show: bool | None = None,
    return_fig: bool = False,
    ax: Axes | None = None,
) -> Drawn:
    """Draw the scores by group as dots: the colour is the mean, the size the share of cells above 0.5.

    Parameters
    ----------
    adata
        A fitted AnnData.
    groupby
        One or several ``obs`` columns; a continuous one is cut into fifths. By default the label, in each
        stratum if the fit used ``within``, or the prediction if ``obs`` lacks the label. After a fit without
        a label, a conventional column such as ``cell_type``, or else each cell's leading concept.
    concepts
        Names, titles or positions. By default all, in the order of the groups in which they are highest.
    key
        The fit to use.
    """
    from matplotlib.colors import Normalize

    result = read(adata, key)
    grouping = choose_grouping_in_strata(result, groupby)
    means = grouping.means(result.scores).T
    shares = grouping.means(result.scores > ON).T
    positions, titles = choose_concepts(result, concepts, diagonal(means))

    ax = dots_frame(titles, grouping.names, ax)
    dots(ax, means[positions], shares[positions], "Mean score", cmap="YlGnBu", norm=Normalize(0, 1))
    share_key(ax, f"{result.row_noun.capitalize()}s\nabove {ON}", n_rows=len(titles))
    caption(ax, x=shortened(grouping.title))
    return finish(ax, show, return_fig)


@documented
def alignment(
    adata: AnnData,
    *,
    concepts: str | int | Sequence[str | int] | None = None,
    key: str = DEFAULT_KEY,
    show: bool | None = None,
    return_fig: bool = False,
    ax: Axes | None = None,
) -> Drawn:
    """Draw the correlation of each concept with each known program. A dot marks an aligned pair.

    Parameters
    ----------
    adata
        A fitted AnnData. :func:`~tabcbm_sc.tl.align` changes the programs.
    concepts
        Names, titles or positions. By default all, in the order of the programs that they follow best.
    key
        The fit to use.
    """
    result = read(adata, key)
    table = result.uns.get("alignment", ())
    if not len(table):
        raise ValueError(f"uns[{key!r}] has no alignment with known programs. Run `tl.align` first.")
    programs = table["program"].unique()

    def by_concept_and_program(column: str) -> np.ndarray:
        wide = table.pivot(index="concept", columns="program", values=column)
        return wide[programs].to_numpy()

    r = by_concept_and_program("r")
    positions, titles = choose_concepts(result, concepts, diagonal(r))
    aligned = by_concept_and_program("aligned")[positions]
    ax = frame(titles, programs, ax)
    heat_map(ax, r[positions], "Pearson's r", cmap=DIVERGING, vmin=-1, vmax=1)
    rows, columns = np.nonzero(aligned)
    ax.scatter(columns, rows, s=14, color="white", edgecolors="black", linewidths=0.5)
    caption(ax, x="Known program (dot: aligned)" if aligned.any() else "Known program")
    return finish(ax, show, return_fig)


@documented
def enrichment(
    adata: AnnData,
    *,
    concepts: str | int | Sequence[str | int] | None = None,
    n_sets: int = 3,
    max_padj: float = 0.05,
    key: str = DEFAULT_KEY,
    show: bool | None = None,
    return_fig: bool = False,
    ax: Axes | None = None,
) -> Drawn:
    """Draw each concept's best gene sets as dots: the colour is the significance, the size the overlap.

    Parameters
    ----------
    adata
        An AnnData after :func:`~tabcbm_sc.tl.enrich`.
    concepts
        Names, titles or positions. By default all.
    n_sets
        The most gene sets that each concept brings.
    max_padj
        Pairs with a larger adjusted p-value get no dot.
    key
        The fit to use.
    """
    from matplotlib.colors import PowerNorm

    result = read(adata, key)
    n_sets = whole_number("n_sets", n_sets)
    positions, titles = choose_concepts(result, concepts)
    max_padj = number("max_padj", max_padj, high=1)
    if "enrichment" not in result.uns:
        raise ValueError(f"uns[{key!r}] has no enrichment. Run `tl.enrich` first.")
    table = enriched(result.uns["enrichment"], max_padj)
    table = table[table["concept"].isin(positions)]
    if table.empty:
        return finish(notice(ax, f"No set is enriched at padj ≤ {max_padj:g}"), show, return_fig)
    ranked = table.sort_values(["concept", "padj", "pval"])
    sets = ranked.groupby("concept").head(n_sets)["gene_set"].unique()

    def by_set_and_concept(column: str) -> np.ndarray:
        wide = table.pivot(index="gene_set", columns="concept", values=column)
        return wide.reindex(index=sets, columns=positions).to_numpy(float)

    significance = -np.log10(by_set_and_concept("padj").clip(_LEAST_P))
    overlap = by_set_and_concept("overlap")
    order = diagonal(significance)
    largest = np.nanmax(overlap)
    examples = {f"{size:.0f}": size / largest for size in np.ceil(largest * np.array(EXAMPLE_SIZES))}

    ax = dots_frame(_set_names(sets[order]), titles, ax)
    # On a linear scale one overwhelming set would leave all others pale.
    square_root = PowerNorm(gamma=0.5, vmin=0)
    dots(
        ax,
        significance[order],
        overlap[order] / largest,
        "−log10 padj",
        cmap=f"{SEQUENTIAL}_r",
        norm=square_root,
    )
    size_key(ax, examples, f"Shared\n{result.feature_noun}s", n_rows=len(sets))
    caption(ax, x="Concept", y=f"{result.feature_noun.capitalize()} set")
    return finish(ax, show, return_fig)


def enriched(table: pd.DataFrame, max_padj: float) -> pd.DataFrame:
    """The significant rows of a table from ``tl.enrich``."""
    return table[(table["padj"] <= max_padj) & (table["overlap"] > 0)]


def _set_names(sets: Sequence[str]) -> list[str]:
    """As phrases, unless two would then read alike."""
    phrases = [readable(name) for name in sets]
    return phrases if len(set(phrases)) == len(sets) else list(sets)


@documented
def stability(
    adata: AnnData,
    *,
    concepts: str | int | Sequence[str | int] | None = None,
    key: str = DEFAULT_KEY,
    show: bool | None = None,
    return_fig: bool = False,
    ax: Axes | None = None,
) -> Drawn:
    """Draw how well the runs agree on each concept's genes, from the most stable concept down.

    Parameters
    ----------
    adata
        An AnnData fitted with ``n_runs`` above 1.
    concepts
        Names, titles or positions. By default all.
    key
        The fit to use.
    """
    result = read(adata, key)
    positions, titles = choose_concepts(result, concepts)
    if "stability" not in result.uns["concepts"]:
        raise ValueError(f"The fit in uns[{key!r}] is one run. Fit with `n_runs=5` to measure stability.")
    values = result.uns["concepts"]["stability"].to_numpy()[positions]
    order = np.argsort(-values, kind="stable")
    names = axis_names(titles[place] for place in order)

    ax = panel(Inches(width=3 + text_width(names), height=0.7 + side_for(names, 0.17)), ax)
    drawn = bars(ax, names, values[order], BLUE)
    ax.bar_label(drawn, fmt="%.2f", padding=2, **PLAIN)
    ax.set_xlim(0, 1)
    caption(ax, x=f"Stability (mean Jaccard index, {result.model.params.n_runs} runs)")
    return finish(ax, show, return_fig)
