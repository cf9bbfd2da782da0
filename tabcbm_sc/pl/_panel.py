"""Performance against the number of genes in a panel."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pandas as pd

from ._curves import metric_of, metric_title, sweep
from ._figure import Drawn, Inches, caption, documented, finish, panel
from ._inputs import check_table
from ._text import PLAIN

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SIZE = Inches(4.0, 2.6)  # as wide as the legend
_LEAST_GAP = 0.09  # of the axis: the width of three digits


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
    metric = metric_of(table, metric)
    ax = panel(_SIZE, ax)
    sweep(ax, table, metric, "n_genes", of_rival=", all genes")
    ax.set_xscale("log")
    ax.set_xticks(sizes, _tick_names(sizes), **PLAIN)
    ax.minorticks_off()
    caption(ax, y=metric_title(metric))
    return finish(ax, show, return_fig)


def _tick_names(sizes: list[float]) -> list[str]:
    """A size that would touch the last named one has no name."""
    least_ratio = (sizes[-1] / sizes[0]) ** _LEAST_GAP
    names = []
    last_named = 0.0
    for size in sizes:
        has_room = size >= least_ratio * last_named
        names.append(f"{size:.0f}" if has_room else "")
        last_named = size if has_room else last_named
    return names
