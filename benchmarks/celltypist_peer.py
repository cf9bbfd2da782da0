"""Train CellTypist on each fold. It needs scikit-learn < 1.8, so it has an environment of its own."""

import sys
import time
from pathlib import Path

import anndata as ad
import celltypist
import pandas as pd
import scanpy as sc


def main(source: Path, target: Path) -> None:
    adata, parts = ad.read_h5ad(source), []
    for fold in adata.obs["fold"].unique():
        logged = sc.pp.log1p(sc.pp.normalize_total(adata, target_sum=1e4, copy=True), copy=True)
        held = (adata.obs["fold"] == fold).to_numpy()
        ready = time.perf_counter()
        model = celltypist.train(logged[~held].copy(), "label", n_jobs=2)
        seconds = time.perf_counter() - ready
        labels = celltypist.annotate(logged[held].copy(), model).predicted_labels
        parts.append(labels.assign(seconds=seconds))
    pd.concat(parts).to_csv(target)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
