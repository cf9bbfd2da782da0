"""A million cells on disk: fit and score all, then predict beside one plain read of the file.

The file, 8 GB, is written once to the path given. Each step has a process of its own, for its peak memory.
"""

import os
import sys
from pathlib import Path
from typing import Any

import anndata as ad
import h5py
import numpy as np
import pandas as pd

import tabcbm_sc as tcb

from .common import in_new_process, matched, report, timed

N_CELLS, N_GENES, CHUNK = 1_000_000, 20_000, 20_000
PROPORTIONS = [0.999 / 9] * 9 + [0.001]


def write(path: Path) -> None:
    partial, obs, concepts = path.with_suffix(".partial"), [], []
    for start in range(0, N_CELLS, CHUNK):
        # The same genes and programs, and other cells.
        part = tcb.datasets.synth_scrna(
            n_obs=CHUNK, n_vars=N_GENES, type_proportions=PROPORTIONS, chunk=start // CHUNK
        )
        part.X.indptr = part.X.indptr.astype(np.int64)
        obs.append(part.obs[["label"]].astype(str))
        concepts.append(part.obsm["concepts"])
        with h5py.File(partial, "a" if start else "w") as file:
            if start:
                ad.io.sparse_dataset(file["X"]).append(part.X)
            else:
                ad.io.write_elem(file, "X", part.X, dataset_kwargs={"chunks": (2**18,)})
    names = pd.Index([f"cell_{row}" for row in range(N_CELLS)])
    with h5py.File(partial, "a") as file:
        file.attrs.update({"encoding-type": "anndata", "encoding-version": "0.1.0"})
        ad.io.write_elem(file, "obs", pd.concat(obs).astype("category").set_axis(names))
        ad.io.write_elem(file, "obsm", {"concepts": pd.concat(concepts).set_axis(names)})
        ad.io.write_elem(file, "var", part.var)
    partial.rename(path)


def fit(path: Path) -> dict[str, Any]:
    def work() -> ad.AnnData:
        tcb.tl.tabcbm(adata := ad.read_h5ad(path, backed="r"), "label")
        return adata

    adata, cost = timed(work)
    tcb.io.write_model(adata, path.with_suffix(".tabcbm"), overwrite=True)
    held = adata.obs["tabcbm_split"].to_numpy() == "validation"
    r = matched(adata.obsm["X_tabcbm"][held], adata.obsm["concepts"][held])[2]
    return cost | {
        "concepts": adata.obsm["X_tabcbm"].shape[1],
        "matched": int((r >= 0.7).sum()),
        "least_r": r.min(),
        "accuracy": 100 * adata.uns["tabcbm"]["metrics"]["accuracy"],
        "nonzeros_a_cell": adata.X.group["data"].shape[0] / adata.n_obs,
    }


def read(path: Path) -> dict[str, Any]:
    values = ad.read_h5ad(path, backed="r").X
    return timed(lambda: sum(values[row : row + 4096].nnz for row in range(0, N_CELLS, 4096)))[1]


def predict(path: Path) -> dict[str, Any]:
    adata = ad.read_h5ad(path, backed="r")
    return timed(tcb.tl.predict, adata, path.with_suffix(".tabcbm"))[1]


if __name__ == "__main__":
    file = Path(sys.argv[1])
    if not file.exists():
        write(file)
    rows = []
    for cached, steps in ((False, (fit, read, predict)), (True, (read, predict) * 2)):
        for step in steps:
            if not cached:
                with file.open("rb") as opened:
                    os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            rows.append({"step": step.__name__, "file_in_page_cache": cached} | in_new_process(step, file))
    report("atlas", rows, ["step", "file_in_page_cache"])
