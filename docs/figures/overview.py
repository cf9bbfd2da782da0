"""Draw overview.png from a default fit on Kang et al. (2018): the copy in TABCBM_DATA, or the download."""

import os
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.figure import Figure, SubFigure

import tabcbm_sc as tcb

GROUPS = ["cell_type", "condition"]


def heat_map(adata: AnnData, figure: SubFigure) -> None:
    means = tcb.get.scores_df(adata).groupby([adata.obs[key] for key in GROUPS], observed=False).mean()
    genes = tcb.get.features_df(adata).groupby("concept", observed=True)["feature"]
    leading = genes.agg(lambda names: ", ".join(names[:3]))
    # Responses to the treatment come first, and the others by the cell type where they peak.
    rise = (means.xs("stim", level="condition") - means.xs("ctrl", level="condition")).mean()
    order = np.where(rise > 0.15, -rise, np.nanargmax(means, axis=0) // 2)
    means = means.iloc[:, np.argsort(order, stable=True)]

    ax = figure.add_subplot()
    image = ax.imshow(means.T, vmin=0, vmax=1, cmap="Blues", aspect="auto")
    types = adata.obs["cell_type"].cat.categories
    ax.set_xticks(2 * np.arange(len(types)) + 0.5, types, rotation=40, ha="right", rotation_mode="anchor")
    ax.set_yticks(range(means.shape[1]), leading.reindex(means.columns).fillna("(no genes)"))
    ax.vlines(2 * np.arange(1, len(types)) - 0.5, -0.5, means.shape[1] - 0.5, color="grey", linewidth=0.5)
    treated = means.index.get_level_values("condition") == "stim"
    top = ax.secondary_xaxis("top")
    top.set_xticks(range(len(means)), np.where(treated, "+", "−"))
    top.set_xlabel("Interferon-β")
    top.tick_params(length=0)
    ax.set_ylabel("Concepts, by their first three genes")
    figure.colorbar(image, label="Mean score", shrink=0.5, pad=0.02, ticks=[0, 0.5, 1])
    figure.suptitle("Where each concept is on", fontweight="bold")


def gene_lists(adata: AnnData, figure: SubFigure) -> None:
    """The concept that follows the treatment best, and those of the three cell types followed best."""
    best = adata.uns["tabcbm"]["alignment"].sort_values("r", ascending=False).drop_duplicates("program")
    types = best[best["program"].isin(adata.obs["cell_type"])].drop_duplicates("concept").head(3)
    chosen = pd.concat([best[best["program"] == "stim"].assign(program="Interferon-β"), types])
    for ax, pair in zip(figure.subplots(2, 2).flat, chosen.itertuples(), strict=True):
        tcb.pl.top_features(adata, concepts=pair.concept, n_features=8, ax=ax, show=False)
        ax.set_title(pair.program, fontsize=8)
        ax.set_xlabel("Loading")
    figure.suptitle("Leading genes of four concepts", fontweight="bold")


def draw(adata: AnnData) -> Figure:
    with plt.rc_context({"font.size": 8}):
        figure = plt.figure(figsize=(10.5, 4.2), layout="constrained")
        left, right = figure.subfigures(1, 2, width_ratios=[1.7, 1], wspace=0.03)
        heat_map(adata, left)
        gene_lists(adata, right)
    return figure


if __name__ == "__main__":
    folder = os.environ.get("TABCBM_DATA")
    cells = tcb.datasets.kang2018(Path(folder, "kang2018_ifnb.h5ad") if folder else None)
    tcb.tl.tabcbm(cells, GROUPS)
    draw(cells).savefig(Path(__file__).with_suffix(".png"), dpi=160)
