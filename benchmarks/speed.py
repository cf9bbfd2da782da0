"""Times as ratios to a yardstick in the same run, on shapes that no default was tuned to.

Name the parts to run only those. Run nothing else meanwhile.
"""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import anndata as ad
import h5py
import numpy as np
import pandas as pd

import tabcbm_sc as tcb

from .common import data_file, in_new_process, report, timed
from .table_peers import lightgbm
from .table_sets import TABLES, as_anndata

type Row = dict[str, Any]

_TYPES = 28  # each with and without the activity program: 56 classes
_MOLECULES = 6400  # give about 2,200 values a cell


def seconds(work: Callable[..., Any], *arguments: Any, **options: Any) -> float:
    return timed(work, *arguments, **options)[1]["seconds"]


def row(work: str, ours: float, yardstick: str, theirs: float) -> Row:
    return {
        "work": f"{work}, against {yardstick}",
        "seconds": ours,
        "yardstick": theirs,
        "ratio": ours / theirs,
    }


def warm_up() -> None:
    """Load TensorFlow, and trace the network for expression."""
    tcb.tl.tabcbm(tcb.datasets.synth_scrna(n_obs=500, n_vars=400, n_types=3), "label")


def command() -> list[Row]:
    with tempfile.TemporaryDirectory() as folder:
        fit = [
            sys.executable,
            "-m",
            "tabcbm_sc.cli",
            "fit",
            data_file("kang2018_ifnb.h5ad"),
            "--label",
            "cell_type",
        ]
        fit += ["--out", Path(folder) / "fit.h5ad", "--overwrite"]
        commands = [fit, [sys.executable, "-c", "import tensorflow"]]
        runs = [
            [seconds(subprocess.run, one, check=True, capture_output=True) for one in commands]
            for _ in range(3)
        ]
    ours, theirs = np.median(runs, axis=0)
    return [row("tabcbm fit on Kang", ours, "import tensorflow", theirs)]


def _usual_steps(adata: ad.AnnData) -> None:
    import scanpy as sc

    sc.pp.normalize_total(adata)
    sc.pp.log1p(adata)
    sc.pp.highly_variable_genes(adata, n_top_genes=2000)
    sc.pp.pca(adata)


def _backed_fit(path: Path) -> Row:
    return timed(tcb.tl.tabcbm, ad.read_h5ad(path, backed="r"), "label")[1]


def deep() -> list[Row]:
    """30,000 cells of 56 classes, and ten copies of them on disk."""
    adata = tcb.datasets.synth_scrna(n_obs=30_000, n_vars=20_000, n_types=_TYPES, library_size=_MOLECULES)
    adata = ad.AnnData(adata.X, adata.obs[["label"]], adata.var[[]])
    warm_up()
    _usual_steps(adata[:3000].copy())  # compiles them
    work = f"30,000 × 20,000 with {adata.X.nnz // adata.n_obs} values a cell"
    ours = seconds(tcb.tl.tabcbm, adata.copy(), "label")
    rows = [row(work, ours, "scanpy", seconds(_usual_steps, adata.copy()))]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "copies.h5ad"
        _write_copies(adata, 10, path)
        return [*rows, {"work": "300,000 of those, backed"} | in_new_process(_backed_fit, path)]


def _write_copies(adata: ad.AnnData, n_copies: int, path: Path) -> None:
    adata.write_h5ad(path)
    obs = pd.concat([adata.obs] * n_copies, ignore_index=True).rename(index=str)
    with h5py.File(path, "a") as file:
        for _ in range(n_copies - 1):
            ad.io.sparse_dataset(file["X"]).append(adata.X)
        ad.io.write_elem(file, "obs", obs)


def classes() -> list[Row]:
    """A class is a type with one combination of the activity programs."""
    warm_up()
    times = []
    for n_obs, n_types, n_activities in ((10_000, 125, 3), (3000, 25, 2)):
        adata = tcb.datasets.synth_scrna(
            n_obs=n_obs, n_vars=2000, n_types=n_types, n_activities=n_activities, identity_gene_fraction=0.01
        )
        adata = ad.AnnData(adata.X, adata.obs[["label"]], adata.var[[]])
        times.append(seconds(tcb.tl.tabcbm, adata, "label"))
    return [row("1,000 classes in 10,000 cells", times[0], "100 in 3,000", times[1])]


def folds() -> list[Row]:
    warm_up()
    adata = tcb.datasets.synth_scrna(n_obs=100_000, n_vars=2000)
    one_fit = seconds(tcb.tl.tabcbm, adata.copy(), "label")
    return [
        row("Five folds of 100,000 cells", seconds(tcb.tl.cross_validate, adata, "label"), "one fit", one_fit)
    ]


def tables() -> list[Row]:
    rows = []
    for name in ("Higgs", "Adult", "Shuttle"):
        table = TABLES[name]()
        _, ours = (seconds(tcb.tl.tabcbm, as_anndata(name, table), "label", rng=seed) for seed in (0, 1))
        x = table.drop(columns="label")
        x = x.astype(dict.fromkeys(x.select_dtypes("str"), "category"))
        _, theirs = (seconds(lightgbm, x, table["label"].astype(str), x) for _ in range(2))
        rows.append(row(f"{name}, second fit", ours, "LightGBM", theirs))
    return rows


PARTS = {part.__name__: part for part in (command, deep, classes, folds, tables)}

if __name__ == "__main__":
    for name in sys.argv[1:] or PARTS:
        report(f"speed_{name}", PARTS[name](), "work")
