"""Label real cells beside logistic regression and CellTypist, with predictions pooled over fixed folds.

CELLTYPIST_PYTHON names the Python that has CellTypist. Peers' predictions are kept in ``results/``.
"""

import os
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scanpy as sc
from anndata import AnnData, read_h5ad
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold

import tabcbm_sc as tcb
from tabcbm_sc._stats.prediction import classification_metrics

from .common import RESULTS, SEEDS, T_CELLS, data_file, kang, report, timed

INTERFERON = ["ISG15", "IFI6", "MX1", "IFIT3"]


def load(task: str) -> AnnData:
    if task == "kang":
        adata = kang()
        adata.obs["fold"] = adata.obs["donor"].cat.codes % 4
        return adata
    adata = read_h5ad(
        data_file("pancreas_five_studies.h5ad" if task == "pancreas" else "zheng2017_sorted_pbmc.h5ad")
    )
    adata = adata[adata.obs["cell_type"].isin(T_CELLS)].copy() if task == "t_cells" else adata
    adata.obs["label"], folds = adata.obs["cell_type"], np.zeros(adata.n_obs, int)
    for fold, (_, held) in enumerate(
        StratifiedKFold(4, shuffle=True, random_state=0).split(folds, adata.obs["label"])
    ):
        folds[held] = fold
    adata.obs["fold"] = adata.obs["study"].cat.codes if task == "pancreas" else folds
    return adata


def ours(adata: AnnData, seed: int) -> tuple[pd.Series, dict[str, Any]]:
    options = {"batch_key": "study"} if "study" in adata.obs else {}
    classes, parts, rows = adata.obs["label"].cat.categories, [], []
    for fold in adata.obs["fold"].unique():
        train, test = (adata[(adata.obs["fold"] == fold) == held].copy() for held in (False, True))
        cost = timed(tcb.tl.tabcbm, train, "label", rng=seed, **options)[1]
        tcb.tl.predict(test, train)
        uns, scores = train.uns["tabcbm"], test.obsm["X_tabcbm"]
        parts.append(pd.DataFrame(test.obsm["tabcbm_proba"], test.obs_names, uns["classes"]))
        rows.append(
            {
                "concepts": scores.shape[1],
                "median_genes": uns["concepts"]["n_features"].median(),
                "largest_r": np.abs(np.triu(np.corrcoef(train.obsm["X_tabcbm"].T), 1)).max(),
                "seconds": cost["seconds"],
            }
        )
        if "condition" in adata.obs:
            r = np.abs(np.corrcoef(test.obs["condition"].cat.codes, scores.T)[0, 1:])
            listed = train[:, INTERFERON].varm["tabcbm_masks"][:, r.argmax()] >= 0.5
            rows[-1] |= {"condition_r": r.max(), "lists_interferon_genes": listed.all() * 1.0}
    proba = pd.concat(parts).reindex(index=adata.obs_names, columns=classes).fillna(0)
    error = classification_metrics(adata.obs["label"].cat.codes.to_numpy(), proba.to_numpy())[
        "calibration_error"
    ]
    table = pd.DataFrame(rows)
    return proba.idxmax(axis=1), dict(table.mean()) | {
        "largest_r": table["largest_r"].max(),
        "calibration_error": error,
    }


def logistic_regression(adata: AnnData) -> pd.DataFrame:
    """On all log-normalised genes, with C chosen by cross-validation inside the training cells."""
    x, parts = sc.pp.log1p(sc.pp.normalize_total(adata, copy=True), copy=True).X.toarray(), []
    for fold in adata.obs["fold"].unique():
        held = (adata.obs["fold"] == fold).to_numpy()
        centred = x - x[~held].mean(axis=0)
        # A ridge penalty keeps the weights in the span of the training cells, so this loses nothing.
        values, vectors = np.linalg.eigh(centred[~held] @ centred[~held].T)
        rotated = centred @ (centred[~held].T @ (vectors[:, 1:] / np.sqrt(values[1:].clip(1e-3))))
        search = GridSearchCV(
            LogisticRegression(max_iter=500),
            {"C": [0.01, 0.1, 1, 10]},
            cv=KFold(3, shuffle=True, random_state=0),
        ).fit(rotated[~held], adata.obs["label"][~held])
        parts.append(pd.DataFrame({"predicted_labels": search.predict(rotated[held])}, adata.obs_names[held]))
    return pd.concat(parts)


def celltypist(adata: AnnData) -> pd.DataFrame:
    with tempfile.TemporaryDirectory() as folder:
        adata.write_h5ad(source := Path(folder) / "cells.h5ad")
        script, target = Path(__file__).with_name("celltypist_peer.py"), source.with_suffix(".csv")
        subprocess.run(
            [os.environ["CELLTYPIST_PYTHON"], script, source, target], check=True, capture_output=True
        )
        return pd.read_csv(target, index_col=0)


def quality(adata: AnnData, predicted: pd.Series) -> dict[str, float]:
    truth, predicted = adata.obs["label"].astype(str), predicted[adata.obs_names].astype(str)
    return {
        "accuracy": 100 * (truth == predicted).mean(),
        "macro_f1": 100 * f1_score(truth, predicted, average="macro"),
    }


def peers(task: str, adata: AnnData) -> list[dict[str, Any]]:
    rows = []
    for peer in (logistic_regression, celltypist):
        if not (path := RESULTS / f"{task}_{peer.__name__}.csv").exists():
            peer(adata).to_csv(path)
        table = pd.read_csv(path, index_col=0)
        seconds = {"seconds": table["seconds"].mean()} if "seconds" in table else {}
        rows.append(
            {"task": task, "model": peer.__name__} | quality(adata, table["predicted_labels"]) | seconds
        )
    return rows


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    sc.settings.verbosity = 0
    RESULTS.mkdir(exist_ok=True)
    results = []
    for name in sys.argv[1:] or ("kang", "zheng", "t_cells", "pancreas"):
        results += peers(name, cells := load(name))
        for seed in SEEDS:
            predictions, details = ours(cells, seed)
            results.append(
                {"task": name, "model": "tabcbm", "seed": seed} | quality(cells, predictions) | details
            )
    report("studies", results, ["task", "model"])
