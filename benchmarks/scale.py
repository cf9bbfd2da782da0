"""How the time of a fit grows with cells, genes and the rows of a table. Each is the first of a process."""

import subprocess
import sys
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

import tabcbm_sc as tcb

from .common import accuracy, in_new_process, matched, report, timed


def cells(n_obs: int, n_vars: int) -> dict[str, Any]:
    import keras  # noqa: F401

    adata = tcb.datasets.synth_scrna(n_obs=n_obs, n_vars=n_vars, rng=7)
    cost = timed(tcb.tl.tabcbm, adata, "label")[1]
    r = matched(adata.obsm["X_tabcbm"], adata.obsm["concepts"])[2]
    return {
        "work": f"{n_obs} cells × {n_vars} genes",
        "concepts": adata.obsm["X_tabcbm"].shape[1],
        "matched": (r >= 0.7).sum(),
    } | cost


def tanh_table(n_obs: int, seed: int) -> AnnData:
    """Gaussian rows, labelled by the sign of one fixed random network."""
    network = np.random.default_rng(0)
    layers = [
        network.standard_normal(shape, np.float32) / np.float32(shape[0] ** 0.5)
        for shape in ((28, 64), (64, 64), (64,))
    ]
    x = np.random.default_rng(seed).standard_normal((n_obs, 28), np.float32)
    signs = [
        np.tanh(np.tanh(part @ layers[0]) @ layers[1]) @ layers[2] > 0 for part in np.array_split(x, 100)
    ]
    adata = AnnData(x)
    adata.obs["label"] = pd.Categorical.from_codes(np.concatenate(signs).astype(np.int8), ["no", "yes"])
    return adata


def table(n_obs: int) -> dict[str, Any]:
    import keras  # noqa: F401

    train, test = tanh_table(n_obs, 1), tanh_table(200_000, 2)
    cost = timed(tcb.tl.tabcbm, train, "label")[1]
    tcb.tl.predict(test, train, reject=False)
    return {"work": f"{n_obs} rows × 28", "accuracy": accuracy(test)} | cost


def importing(statement: str) -> dict[str, Any]:
    runs = [timed(lambda: subprocess.run([sys.executable, "-c", statement], check=True))[1] for _ in range(3)]
    return {"work": statement, "seconds": min(run["seconds"] for run in runs)}


if __name__ == "__main__":
    parts = sys.argv[1:] or ("cells", "table", "import")
    if "cells" in parts:
        sizes = (10_000, 2000), (100_000, 2000), (10_000, 20_000)
        report("scale_cells", [in_new_process(cells, *size) for size in sizes], "work")
    if "table" in parts:
        report("scale_table", [in_new_process(table, n_obs) for n_obs in (100_000, 11_000_000)], "work")
    if "import" in parts:
        statements = (
            "import anndata",
            "import tabcbm_sc",
            "from tabcbm_sc import datasets, get, io, pl, pp, tl",
            "import keras",
        )
        report("scale_import", [importing(statement) for statement in statements], "work")
