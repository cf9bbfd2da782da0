"""Time every public function in Python, and each command, on inputs that no default was tuned to.

Plots are in ``plots``, and R in ``r_interface``. Each size has a process of its own, and the peak memory
is that process's so far.
"""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import tabcbm_sc as tcb

from .common import in_new_process, report, timed

SIZES = (2000, 100_000)


def python_calls(n_obs: int, folder: Path) -> list[dict[str, Any]]:
    import keras  # noqa: F401

    adata, cost = timed(tcb.datasets.synth_scrna, n_obs=n_obs, n_vars=3000, n_types=6, n_activities=2, rng=31)
    adata.obs["donor"] = pd.Categorical((np.arange(n_obs) % 20).astype(str))
    adata.obs["arm"] = np.where(np.arange(n_obs) % 2, "a", "b")
    adata.write_h5ad(folder / "cells.h5ad")
    truth, masks = adata.obsm["concepts"], adata.varm["concept_masks"].T
    sets = {name: adata.var_names[mask] for name, mask in zip(truth, masks, strict=True)}
    table = pd.DataFrame(np.random.default_rng(31).lognormal(size=(n_obs, 20))).add_prefix("x")
    table["town"] = [f"t{row % 20}" for row in range(n_obs)]
    table["label"] = (table["x0"] > table["x1"]) | (table["town"] == "t3")
    table.to_csv(folder / "table.csv", index=False)
    tl, query = tcb.tl, adata.copy()
    calls = [
        (tl.tabcbm, adata, "label"),
        (tl.predict, query, adata),
        (tl.align, adata, "concepts"),
        (tl.enrich, adata, sets),
        (tl.intervene, adata, truth),
        (tl.intervention_curve, adata, truth, "label"),
        (tl.explain, adata),
        (tl.concept_metrics, adata),
        (partial(tl.compare_groups, sample_key="donor"), adata, "arm"),
        (tl.match_concepts, adata, query),
        (tl.scores_to_obs, adata),
        (partial(tl.cross_validate, n_folds=2), adata, "label"),
        (partial(tl.propose_concepts, n_concepts=1), adata, "activity"),
        (partial(tcb.get.proposal_df, proposal=0), adata),
        (tcb.get.scores_df, adata),
        (tcb.get.features_df, adata),
        (tcb.io.write_model, adata, folder / "python.tabcbm"),
        (tcb.io.write_gmt, adata, folder / "lists.gmt"),
        (partial(tcb.pp.from_dataframe, obs_keys="label"), table),
    ]
    rows = [{"call": getattr(call, "func", call).__name__} | timed(call, *rest)[1] for call, *rest in calls]
    return [{"call": "synth_scrna"} | cost, *rows]


def command(folder: Path, line: str) -> dict[str, Any]:
    def run() -> Any:
        arguments = [sys.executable, "-m", "tabcbm_sc.cli", *line.split()]
        child = subprocess.Popen(arguments, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(child.pid, 0)
        if status:
            raise SystemExit(f"tabcbm {line} failed.")
        return usage

    usage, cost = timed(run)
    return {"call": "tabcbm " + " ".join(line.split()[:2]), **cost, "peak_gb": usage.ru_maxrss * 1024 / 1e9}


COMMANDS = (
    "--help",
    "fit cells.h5ad --label label --out cells_fit.h5ad --model cells.tabcbm",
    "predict cells.h5ad --model cells.tabcbm --out cells_out.csv",
    "fit table.csv --label label --out table_fit.h5ad --model table.tabcbm",
    "predict table.csv --model table.tabcbm --out table_out.csv",
)

if __name__ == "__main__":
    results = []
    for size in SIZES:
        with tempfile.TemporaryDirectory() as name:
            found = in_new_process(python_calls, size, Path(name)) + [
                command(Path(name), one) for one in COMMANDS
            ]
        results += [{"rows": size} | row for row in found]
    report("functions", results, ["call", "rows"])
