"""Draw cells as dots with scanpy."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from anndata import AnnData

from ._figure import PALE
from ._text import Style

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.collections import Collection


class Cloud:
    """Points in an AnnData of their own, since scanpy writes into what it draws.

    It holds none of the user's names, which scanpy would draw as mathematics.
    """

    def __init__(self, points: np.ndarray) -> None:
        self.points = points
        self._adata = AnnData(obsm={"points": points}, shape=(len(points), 0))

    def draw(self, ax: Axes, values: np.ndarray | pd.Categorical, area: float, colours: Style) -> Collection:
        """High values lie on top and missing ones underneath. There is no legend, colour bar or caption."""
        import scanpy as sc

        self._adata.obs["values"] = values
        # Or scanpy would save and close the figure after each panel.
        unsaved: Style = {"save": False} if sc.settings.autosave else {}
        with warnings.catch_warnings():
            # scanpy 1.11 sets `na_color` in a way that matplotlib 3.11 means to deprecate.
            warnings.filterwarnings("ignore", "The set_bad function", PendingDeprecationWarning)
            sc.pl.embedding(
                self._adata,
                "points",
                color="values",
                na_color=PALE,
                size=area,
                marker="o",
                frameon=True,
                legend_loc=None,
                colorbar_loc=None,
                ax=ax,
                show=False,
                **colours,
                **unsaved,
            )
        ax.set(title="", xlabel="", ylabel="")
        dots = ax.collections[-1]
        dots.set_rasterized(True)  # whatever scanpy's settings say, since a PDF would hold every dot
        return dots
