"""Tables: concepts that are interactions, real tables beside LightGBM, and the published recipe."""

import sys
import time
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData, read_h5ad

import tabcbm_sc as tcb
from tabcbm_sc._data.table import CATEGORIES, listed

from .common import (
    SEEDS,
    T_CELLS,
    accuracy,
    data_file,
    hold_out,
    in_new_process,
    matched,
    paper_filters,
    report,
    timed,
)


def interactions(seed: int, n_obs: int = 15_000) -> AnnData:
    """Neither bit moves a class mean."""
    adata = AnnData(x := np.random.default_rng(seed).standard_normal((n_obs, 100), np.float32))
    bits = {"product": x[:, 0] * x[:, 1] > 0, "radius": (x[:, 2:5] ** 2).sum(axis=1) > 2.37}
    adata.obsm["concepts"] = pd.DataFrame(bits, adata.obs_names).astype(int)
    adata.obs["label"] = pd.Categorical((2 * bits["product"] + bits["radius"]).astype(str))
    return adata


def adult(_: int) -> AnnData:
    table = pd.read_csv(data_file("adult.csv")).rename(columns={"income": "label"})
    return tcb.pp.from_dataframe(table, obs_keys="label")


TABLES = {
    "interactions": interactions,
    "fico": lambda _: tcb.datasets.fico(data_file("heloc_dataset_v1.csv")),
    "higgs_high": lambda _: tcb.datasets.higgs(data_file("higgs_sample.csv.gz")),
    "higgs_low": lambda _: tcb.datasets.higgs(data_file("higgs_sample.csv.gz"), high_level=False),
    "adult": adult,
}


def boosted(train: AnnData, test: AnnData) -> float:
    """LightGBM, stopped early on the rows that our fit validated on."""
    import lightgbm

    held, labels = (train.obs["tabcbm_split"] == "validation").to_numpy(), train.obs["label"].astype(str)
    categorical = [position for position, names in enumerate(listed(train.var, CATEGORIES)) if names]
    model = lightgbm.LGBMClassifier(
        n_estimators=5000, learning_rate=0.05, early_stopping_round=50, verbose=-1
    )
    model.fit(
        train.X[~held],
        labels[~held],
        eval_set=[(train.X[held], labels[held])],
        categorical_feature=categorical,
    )
    return 100 * float((model.predict(test.X) == test.obs["label"].astype(str)).mean())


def default_fit(name: str, seed: int) -> dict[str, Any]:
    train, test = hold_out(TABLES[name](seed), seed)
    k = 2 if "concepts" in train.obsm else "auto"
    cost = timed(tcb.tl.tabcbm, train, "label", n_concepts=k, rng=seed)[1]
    tcb.tl.predict(test, train)
    row = {"accuracy": accuracy(test), "lightgbm": boosted(train, test), "seconds": cost["seconds"]}
    if "concepts" in test.obsm:
        row["least_r"] = matched(test.obsm["X_tabcbm"], test.obsm["concepts"])[2].min()
    return row | {"concepts": test.obsm["X_tabcbm"].shape[1]}


def published_fit(name: str, seed: int) -> dict[str, Any]:
    if name == "pbmc":
        adata = read_h5ad(data_file("zheng2017_sorted_pbmc.h5ad"))
        adata = paper_filters(adata[adata.obs["cell_type"].isin(T_CELLS)])
        adata.obs["label"] = adata.obs["cell_type"]
    elif name == "synth_scrna":
        adata = paper_filters(tcb.datasets.synth_scrna(rng=seed))
    else:
        adata = getattr(tcb.datasets, name)(rng=seed)
    train, test = hold_out(adata, seed)
    started = time.process_time()
    tcb.tl.tabcbm(train, "label", config=tcb.Config.paper(name), rng=seed)
    row = {"cpu_seconds": time.process_time() - started}
    tcb.tl.predict(test, train)
    if "concepts" in test.obsm:
        row["m_auc"] = tcb.tl.concept_metrics(test)["m_auc"]
    return {"accuracy": accuracy(test)} | row


def published_epoch() -> dict[str, Any]:
    """The CPU time of an epoch on Synth-scRNA, as the difference between two short fits."""
    train, used = hold_out(paper_filters(tcb.datasets.synth_scrna()), 0)[0], []
    for epochs in (1, 1, 4):  # the first compiles
        config, started = (
            replace(tcb.Config.paper("synth_scrna"), epochs=epochs, pretraining_epochs=1),
            time.process_time(),
        )
        cost = timed(tcb.tl.tabcbm, train, "label", config=config)[1]
        used.append(time.process_time() - started)
    return {
        "task": "synth_scrna",
        "cpu_seconds_an_epoch": (used[2] - used[1]) / 3,
        "peak_gb": cost["peak_gb"],
    }


if __name__ == "__main__":
    parts = sys.argv[1:] or ("default", "published", "epoch")
    for part, run, names in (
        ("default", default_fit, TABLES),
        ("published", published_fit, ("synth_linear", "synth_nonlin", "pbmc")),
    ):
        if part in parts:
            report(
                f"tables_{part}",
                [{"task": name, "seed": seed} | run(name, seed) for name in names for seed in SEEDS],
                "task",
            )
    if "synth_scrna" in parts:  # only if named, since it takes hours on a CPU
        report("tables_synth_scrna", [{"task": "synth_scrna"} | published_fit("synth_scrna", 0)], "task")
    if "epoch" in parts:
        report("tables_epoch", [in_new_process(published_epoch)], "task")
