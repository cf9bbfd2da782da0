"""Time every plot of a fit, and the report, on a million cells: copies of a 40-concept fit's cells."""

import io
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from anndata import AnnData

import tabcbm_sc as tcb

from .common import data_file, report

N_OBS, LABEL = 1_000_000, ["cell_type", "condition"]
PLOTS = (
    "embedding", "masks", "top_features", "scores", "alignment", "enrichment", "stability", "confusion",
    "history", "interventions",
)  # fmt: skip


def tiled(adata: AnnData, explained: pd.DataFrame) -> tuple[AnnData, pd.DataFrame]:
    rows, names = np.arange(N_OBS) % adata.n_obs, pd.Index(np.arange(N_OBS).astype(str))
    scores, each = adata.obsm["X_tabcbm"][rows], len(explained) // adata.n_obs
    table = explained.take(np.arange(N_OBS * each) % len(explained)).assign(cell=names.repeat(each))
    return AnnData(obs=adata.obs.take(rows).set_axis(names), obsm={"X_tabcbm": scores}, uns=adata.uns), table


def draw(plot: Callable[..., Any], *arguments: Any) -> None:
    plot(*arguments, return_fig=True).savefig(io.BytesIO(), format="png")
    plt.close("all")


def main() -> None:
    adata = tcb.datasets.kang2018(data_file("kang2018_ifnb.h5ad"))
    tcb.tl.tabcbm(adata, LABEL, n_concepts=40, n_runs=2)
    tcb.tl.enrich(adata, data_file("gene_sets/h.all.v7.0.symbols.gmt"))
    tcb.tl.intervention_curve(adata, pd.get_dummies(adata.obs["cell_type"]).astype(float), LABEL)
    large, table = tiled(adata, tcb.tl.explain(adata))
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        calls = {name: partial(draw, getattr(tcb.pl, name), large) for name in PLOTS} | {
            "confusion, from obs": partial(draw, tcb.pl.confusion, large, LABEL),
            "explanation": partial(draw, tcb.pl.explanation, table),
            "report": partial(tcb.pl.report, large, Path(folder) / "report.html"),
        }
        for name, call in calls.items():
            cpu, wall = time.process_time(), time.perf_counter()
            call()
            rows.append(
                {"plot": name, "cpu_s": time.process_time() - cpu, "wall_s": time.perf_counter() - wall}
            )
    report("plots", rows, "plot")


if __name__ == "__main__":
    main()
