"""Performance against the number of genes in a panel."""

from __future__ import annotations

from typing import TYPE_CHECKING, cast

import pandas as pd

from ._curves import cross_validation
from ._figure import Drawn, caption, documented, finish
from ._inputs import check_table
from ._text import PLAIN

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@documented
def panel_sizes(
    table: pd.DataFrame,
    *,
    metric: str | None = None,
    show: bool | None = None,
    return_fig: bool = False,
    ax: Axes | None = None,
) -> Drawn:
    """Draw each fold's result against the size of the panel, beside the linear model's on all genes.

    Parameters
    ----------
    table
        The result of :func:`~tabcbm_sc.tl.cross_validate` with a list for ``n_genes``.
    metric
        One of its columns. By default ``accuracy``, or ``r2`` for a regression.
    """
    check_table(table, ["model", "fold"], "tl.cross_validate")
    sizes = sorted(set(table["n_genes"].dropna())) if "n_genes" in table else []
    if len(sizes) < 2:
        raise ValueError("`table` has no sweep of panels. Give `tl.cross_validate` a list for `n_genes`.")
    # It is a sweep like one of concepts, along another axis.
    swept = table.assign(n_concepts=table["n_genes"])
    ax = cast("Axes", cross_validation(swept.drop(columns="n_genes"), metric=metric, show=False, ax=ax))
    ax.set_xscale("log")
    ax.set_xticks(sizes, [f"{size:.0f}" for size in sizes], **PLAIN)
    ax.minorticks_off()
    caption(ax, x=ax.get_xlabel().replace("Concepts", "Genes"))
    if (key := ax.get_legend()) is not None:
        for text in key.get_texts()[1:]:
            text.set_text(f"{text.get_text()}, all genes")
    return finish(ax, show, return_fig)
