"""Recover the true programs of Synth-scRNA, and time that beside cNMF."""

import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from anndata import AnnData, read_h5ad

import tabcbm_sc as tcb
from tabcbm_sc._stats.correlation import correlations
from tabcbm_sc.tl._concept_metrics.mask_metrics import m_auc

from .cnmf_peer import cnmf
from .common import (
    SEEDS,
    accuracy,
    data_file,
    hold_out,
    in_new_process,
    matched,
    paper_filters,
    report,
    timed,
)


def counts(source: str, seed: int) -> AnnData:
    simulated = source == "simulated"
    return paper_filters(
        tcb.datasets.synth_scrna(rng=seed) if simulated else read_h5ad(data_file("splatter_synth_scrna.h5ad"))
    )


def recovery(adata: AnnData, n_concepts: Any, seed: int) -> dict[str, Any]:
    train, test = hold_out(adata, seed)
    tcb.tl.tabcbm(train, "label", n_concepts=n_concepts, rng=seed)
    tcb.tl.predict(test, train, reject=False)
    scores, truth, true_masks = (
        test.obsm["X_tabcbm"],
        np.asarray(test.obsm["concepts"]),
        np.asarray(train.varm["concept_masks"], bool),
    )
    ours, theirs, r = matched(scores, truth)
    return {
        "concepts": scores.shape[1],
        "matched": (r >= 0.7).sum(),
        "mean_r": r.mean(),
        **{
            f"m_auc_{name}": m_auc(train.varm[f"tabcbm_{name}"], true_masks, correlations(scores, truth))
            for name in ("masks", "loadings")
        },
        "precision": true_masks[:, theirs][train.varm["tabcbm_masks"][:, ours] >= 0.5].mean(),
        "accuracy": accuracy(test),
    }


def our_times(path: Path, other: Path, n_concepts: Any) -> list[dict[str, Any]]:
    import keras  # noqa: F401

    def cost(adata: AnnData) -> dict[str, float]:
        return timed(tcb.tl.tabcbm, adata, "label", n_concepts=n_concepts)[1]

    fits = {"first": path, "second, other cells": other}
    return [{"run": f"{name}, n_concepts={n_concepts}"} | cost(read_h5ad(one)) for name, one in fits.items()]


def cnmf_time(path: Path) -> dict[str, Any]:
    adata = read_h5ad(path)
    found, cost = timed(cnmf, adata, 11)
    return {"run": "cNMF", "mean_r": matched(found.usage, adata.obsm["concepts"])[2].mean()} | cost


if __name__ == "__main__":
    if "speed" in sys.argv:
        with tempfile.TemporaryDirectory() as folder:
            files = Path(folder) / "first.h5ad", Path(folder) / "second.h5ad"
            for seed, file in enumerate(files):
                counts("simulated", seed).write_h5ad(file)
            rows = [row for k in (11, "auto") * 3 for row in in_new_process(our_times, *files, k)]
            report("programs_speed", [*rows, cnmf_time(files[0])], "run")
    else:
        rows = []
        for source in ("simulated", "splatter file"):
            for seed in SEEDS:
                cells = counts(source, seed)
                rows += [
                    {"data": source, "n_concepts": str(k), "seed": seed} | recovery(cells, k, seed)
                    for k in (11, "auto")
                ]
        report("programs", rows, ["data", "n_concepts"])
