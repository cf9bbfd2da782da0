"""What the benchmarks share: their data, splits and output."""

import multiprocessing
import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData, read_h5ad

from tabcbm_sc._stats.correlation import correlations, match

SEEDS = (0, 1, 2)
T_CELLS = ("CD4+/CD45RA+/CD25- Naive T", "CD4+/CD25 T Reg")
RESULTS = Path(__file__).parent / "results"
RECORDED = Path(__file__).parent / "recorded"  # results that take long, which the repository keeps


def data_file(name: str) -> Path:
    path = Path(os.environ.get("TABCBM_DATA", "data")) / name
    if not path.exists():
        raise SystemExit(
            f"{path} is missing. Set TABCBM_DATA to the folder that docs/benchmarks.md describes."
        )
    return path


def kang() -> AnnData:
    """With cell type × condition in ``obs["label"]``, spelled as a fit on both columns spells it."""
    adata = read_h5ad(data_file("kang2018_ifnb.h5ad"))
    both = adata.obs["cell_type"].astype(str) + " | " + adata.obs["condition"].astype(str)
    adata.obs["label"] = both.astype("category")
    return adata


def paper_filters(adata: AnnData) -> AnnData:
    """Keep cells with at least 200 genes, then genes in at least 50 cells."""
    adata = adata[np.asarray((adata.X > 0).sum(axis=1)).ravel() >= 200]
    return adata[:, np.asarray((adata.X > 0).sum(axis=0)).ravel() >= 50].copy()


def held_out(n_rows: int, seed: int) -> np.ndarray:
    """Mark the test rows of the paper's unstratified 80/20 split."""
    return np.random.default_rng([seed, 20]).permutation(n_rows) < n_rows // 5


def hold_out(adata: AnnData, seed: int) -> tuple[AnnData, AnnData]:
    held = held_out(adata.n_obs, seed)
    return adata[~held].copy(), adata[held].copy()


def accuracy(adata: AnnData, label: str = "label", predicted: str = "tabcbm_pred") -> float:
    return 100 * float((adata.obs[predicted].astype(str) == adata.obs[label].astype(str)).mean())


def matched(scores: Any, truth: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Match concepts and true programs one to one; return the positions of both and their |r|."""
    r = correlations(scores, np.asarray(truth))
    ours, theirs = match(r)
    return ours, theirs, np.abs(r[ours, theirs])


def timed(work: Callable[..., Any], *arguments: Any, **options: Any) -> tuple[Any, dict[str, float]]:
    """The result, with the wall time and the peak memory of this process so far."""
    started = time.perf_counter()
    result = work(*arguments, **options)
    return result, {"seconds": time.perf_counter() - started, "peak_gb": _peak_gb()}


def _peak_gb() -> float:
    # On Linux, getrusage would include the peak of the parent before this process was started.
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e9


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def from_peer(name: str, adata: AnnData) -> pd.DataFrame:
    """Run the script ``name_peer.py`` on these cells, with the Python that ``NAME_PYTHON`` names."""
    script = Path(__file__).with_name(f"{name}_peer.py")
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder) / "cells.h5ad"
        target = source.with_suffix(".csv")
        adata.write_h5ad(source)
        command = [os.environ[f"{name.upper()}_PYTHON"], script, source, target]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return pd.read_csv(target, index_col=0)


def report(name: str, rows: list[dict[str, Any]], by: str | list[str]) -> pd.DataFrame:
    """Save every run to ``results/NAME.csv``, and print the means."""
    table = pd.DataFrame(rows)
    RESULTS.mkdir(exist_ok=True)
    table.to_csv(RESULTS / f"{name}.csv", index=False)
    means = (
        table.drop(columns=[] if by == "seed" else "seed", errors="ignore")
        .groupby(by, sort=False)
        .mean(numeric_only=True)
    )
    print(f"\n{name}\n{means.round(3).to_string()}", flush=True)
    return means
