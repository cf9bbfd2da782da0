"""R against Python: the same scores for the same seed, and the time that R adds. Run `make bench-r`."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.io import mmread

import tabcbm_sc as tcb

from .common import data_file, report

N_CELLS, MOST_EXTRA_SECONDS = 50_000, 5
LABELS = {"sce_kang2018": ["cluster_id"], "seurat_baron2016_pancreas": ["Group"]}


def run_r(folder: Path, *args: str | Path) -> None:
    command = ["Rscript", Path(__file__).with_suffix(".R"), folder, *args]
    environment = os.environ | {"RETICULATE_PYTHON": sys.executable}
    child = subprocess.run(command, env=environment, capture_output=True, text=True)
    if child.returncode:
        raise SystemExit(f"R failed:\n{child.stderr[-3000:]}")


def compare(folder: Path, name: str, adata: AnnData) -> dict[str, Any]:
    ours = adata.obsm["X_tabcbm"]
    theirs = np.fromfile(folder / f"{name}_scores").reshape(adata.n_obs, -1)
    difference = np.abs(ours - theirs).max() if ours.shape == theirs.shape else np.inf
    # Constant scores would agree whatever R had sent.
    described = {"data": name, "cells": len(ours), "concepts": ours.shape[1], "score_sd": ours.std(0).mean()}
    return described | {"largest_difference": difference}


def same_scores(folder: Path, path: Path) -> dict[str, Any]:
    name = path.stem
    run_r(folder, "same_scores", path, name, *LABELS[name])
    obs = pd.read_csv(folder / f"{name}_obs.csv").rename(index=str)
    adata = AnnData(mmread(folder / f"{name}.mtx", spmatrix=True).T.tocsr(), obs=obs)
    tcb.tl.tabcbm(adata, LABELS[name])
    return compare(folder, name, adata)


def shared_cells(folder: Path) -> AnnData:
    """Simulate cells, and leave them in files for R."""
    drawn = tcb.datasets.synth_scrna(n_obs=N_CELLS)
    donors = np.arange(N_CELLS) % 20
    obs = drawn.obs[["label", "cell_type", "activity"]].assign(donor=donors, arm=donors % 2)
    adata = AnnData(drawn.X, obs=obs.astype(str).astype("category"))
    adata.var_names = drawn.var_names.str.replace("_", "-")
    adata.obs.to_csv(folder / "obs.csv")
    (folder / "genes").write_text("\n".join(adata.var_names) + "\n")
    for part in ("data", "indices", "indptr"):
        getattr(adata.X, part).astype(np.int32).tofile(folder / part)
    sets = zip(drawn.obsm["concepts"], drawn.varm["concept_masks"].T, strict=True)
    lines = ("\t".join([name, "", *adata.var_names[mask]]) + "\n" for name, mask in sets)
    (folder / "sets.gmt").write_text("".join(lines))
    return adata


def python_times(folder: Path, adata: AnnData) -> pd.DataFrame:
    rows = []

    def timed(name: str, call: Callable[[], Any]) -> None:
        wall, cpu = time.perf_counter(), time.process_time()
        call()
        rows.append((name, time.perf_counter() - wall, time.process_time() - cpu))

    def plot() -> None:
        figure: Any = tcb.pl.scores(adata, show=False, return_fig=True)
        figure.savefig(folder / "python.png", dpi=150, bbox_inches="tight")

    # TensorFlow has not been loaded yet, as in R.
    timed("fit", lambda: tcb.tl.tabcbm(adata, "label"))
    few = adata[:2000].copy()
    timed("predict", lambda: tcb.tl.predict(AnnData(adata.X, adata.obs[[]], adata.var), adata))
    timed("scores", lambda: tcb.get.scores_df(adata))
    timed("enrich", lambda: tcb.tl.enrich(adata, folder / "sets.gmt"))
    timed("intervene", lambda: tcb.tl.intervene(adata, "cell_type"))
    timed("explain", lambda: tcb.tl.explain(adata))
    timed("compare_groups", lambda: tcb.tl.compare_groups(adata, "arm", sample_key="donor"))
    timed("plot", plot)
    timed("report", lambda: tcb.pl.report(adata, folder / "python.html"))
    timed("write_model", lambda: tcb.io.write_model(adata, folder / "python.tabcbm"))
    timed("cross_validate, 2,000 cells", lambda: tcb.tl.cross_validate(few, "cell_type", n_folds=2))
    timed("propose, 2,000 cells", lambda: tcb.tl.propose_concepts(few, "activity"))
    return pd.DataFrame(rows, columns=["call", "python_seconds", "python_cpu_seconds"])


def main() -> None:
    paths = [data_file(f"formats/{name}.rds").resolve() for name in LABELS]
    with TemporaryDirectory() as name:
        folder, times, scores = Path(name), [], []
        adata = shared_cells(folder)
        python = python_times(folder, adata)
        for kind in ("Seurat", "SingleCellExperiment"):
            run_r(folder, "times", kind)
            times.append(pd.read_csv(folder / f"{kind}_times.csv").assign(object=kind).merge(python))
            scores.append(compare(folder, kind, adata))
        scores += [same_scores(folder, path) for path in paths]

    table = pd.concat(times).eval("extra_seconds = seconds - python_seconds")
    report("r_times", table.to_dict("records"), ["object", "call"])
    report("r_scores", scores, "data")
    print(f"\nLargest difference of a score: {max(row['largest_difference'] for row in scores):g}")
    extra = table.loc[table["call"] == "fit", "extra_seconds"].max()
    print(f"A fit from R takes up to {extra:.1f} s longer (target: at most {MOST_EXTRA_SECONDS} s).")


if __name__ == "__main__":
    main()
