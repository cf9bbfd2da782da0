"""What each concept goes with: groups of cells, known programs, gene sets and other runs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from anndata import AnnData

from .._core.args import number, whole_number
from .._stats.enrichment import readable
from .._store.read import read
from .._store.slots import DEFAULT_KEY
from ._cells import group_means, label_in_strata, read_groups
from ._features import chosen
from ._figure import BLUE, DIVERGING, SEQUENTIAL, Drawn, bars, documented, finish, label, notice, panel
from ._matrix import dots, dots_frame, frame, heat_map
from ._text import PLAIN, shorten, text_width

if TYPE_CHECKING:
    from matplotlib.axes import Axes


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
        stratum if the fit used ``within``, or without a label the prediction.
    concepts
        Names or positions. By default all.
    key
        The fit to use.
    """
    result = read(adata, key)
    positions, names = chosen(result, concepts)
    groups = read_groups(result, label_in_strata(result) if groupby is None else groupby)
    means, shares = (group_means(one, groups).T[positions] for one in (result.scores, result.scores > 0.5))
    ax = dots_frame(names, groups.names, ax)
    titles = ("Mean score", f"{result.row_noun.capitalize()}s\nabove 0.5")
    dots(ax, means, shares, titles, {"10%": 0.1, "50%": 0.5, "100%": 1}, vmin=0, vmax=1)
    label(ax, x=shorten([groups.title])[0])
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
        Names or positions. By default all.
    key
        The fit to use.
    """
    result = read(adata, key)
    (positions, names), table = chosen(result, concepts), result.uns.get("alignment", ())
    if not len(table):
        raise ValueError(f"uns[{key!r}] has no alignment with known programs. Run `tl.align` first.")
    programs = table["program"].unique()
    r, aligned = (
        table.pivot(index="concept", columns="program", values=name).loc[positions, programs].to_numpy()
        for name in ("r", "aligned")
    )
    ax = frame(names, programs, ax)
    heat_map(ax, r, "Pearson's r", cmap=DIVERGING, vmin=-1, vmax=1)
    rows, columns = np.nonzero(aligned)
    ax.scatter(columns, rows, s=14, color="white", edgecolors="black", linewidths=0.5)
    label(ax, x="Known program (dot: aligned)" if aligned.any() else "Known program")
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
        Names or positions. By default all.
    n_sets
        The most gene sets that each concept brings.
    max_padj
        Pairs with a larger adjusted p-value get no dot.
    key
        The fit to use.
    """
    from matplotlib.colors import PowerNorm

    result, n_sets = read(adata, key), whole_number("n_sets", n_sets)
    (positions, names), max_padj = chosen(result, concepts), number("max_padj", max_padj, high=1)
    if "enrichment" not in result.uns:
        raise ValueError(f"uns[{key!r}] has no enrichment. Run `tl.enrich` first.")
    table = result.uns["enrichment"]
    table = table[table["concept"].isin(positions) & (table["padj"] <= max_padj) & (table["overlap"] > 0)]
    if table.empty:
        return finish(
            notice(panel((3, 1), ax), f"No set is enriched at padj ≤ {max_padj:g}"), show, return_fig
        )
    sets = table.sort_values(["concept", "padj", "pval"]).groupby("concept").head(n_sets)["gene_set"].unique()
    padj, overlap = (
        table.pivot(index="gene_set", columns="concept", values=name)
        .reindex(index=sets, columns=positions)
        .to_numpy(float)
        for name in ("padj", "overlap")
    )
    largest = np.nanmax(overlap)
    examples = {f"{size:.0f}": size / largest for size in np.ceil(largest * np.array([0.1, 0.5, 1]))}
    phrases = [readable(name) for name in sets]
    ax = dots_frame(phrases if len(set(phrases)) == len(sets) else list(sets), names, ax)
    titles = ("−log10 padj", f"Shared\n{result.feature_noun}s")
    # On a linear scale one overwhelming set would leave all others pale.
    colours = {"cmap": f"{SEQUENTIAL}_r", "norm": PowerNorm(0.5, vmin=0)}
    dots(ax, -np.log10(padj.clip(1e-300)), overlap / largest, titles, examples, **colours)
    label(ax, x="Concept", y=f"{result.feature_noun.capitalize()} set")
    return finish(ax, show, return_fig)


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
        Names or positions. By default all.
    key
        The fit to use.
    """
    result = read(adata, key)
    positions, names = chosen(result, concepts)
    if "stability" not in result.uns["concepts"]:
        raise ValueError(f"The fit in uns[{key!r}] is one run. Fit with `n_runs=5` to measure stability.")
    values = result.uns["concepts"]["stability"].to_numpy()[positions]
    order = np.argsort(-values, kind="stable")
    names = shorten([names[place] for place in order], 44)
    ax = panel((3 + text_width(names), 0.7 + 0.17 * len(names)), ax)
    ax.bar_label(bars(ax, names, values[order], BLUE), fmt="%.2f", padding=2, **PLAIN)
    ax.set_xlim(0, 1)
    label(ax, x=f"Stability (mean Jaccard index, {result.uns['params']['n_runs']} runs)")
    return finish(ax, show, return_fig)
