"""Label real cells beside logistic regression and CellTypist, with predictions pooled over fixed folds.

CELLTYPIST_PYTHON names the Python that has CellTypist, which is otherwise left out. Its
predictions are kept in ``results/``.
"""

import os
import sys
import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
import scanpy as sc
from anndata import AnnData, read_h5ad
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import tabcbm_sc as tcb
from tabcbm_sc._model.model import MEMBER
from tabcbm_sc._stats.correlation import correlations
from tabcbm_sc._stats.prediction import classification_metrics
from tabcbm_sc._store.read import read
from tabcbm_sc.tl._cross_validate import fit_request
from tabcbm_sc.tl._cross_validate.folds import hiding
from tabcbm_sc.tl._cross_validate.linear_baseline import linear_predictions

from .common import RESULTS, SEEDS, T_CELLS, data_file, from_peer, kang, report, timed

TASKS = ("kang", "zheng", "t_cells", "mouse", "pancreas")
N_FOLDS = 4  # two of Kang's eight donors in each
INTERFERON = ["ISG15", "IFI6", "MX1", "IFIT3"]


class Pooled(NamedTuple):
    predicted: pd.Series  # each cell's label, from the fit that did not see it
    details: dict[str, float]


def load(task: str) -> AnnData:
    """With ``label`` and ``fold`` in obs."""
    if task == "kang":
        adata = kang()
        adata.obs["fold"] = adata.obs["donor"].cat.codes % N_FOLDS
    elif task == "pancreas":
        adata = read_h5ad(data_file("pancreas_five_studies.h5ad"))
        adata.obs["label"] = adata.obs["cell_type"]
        adata.obs["fold"] = adata.obs["study"].cat.codes
    else:
        file = "mouse_endocrinogenesis.h5ad" if task == "mouse" else "zheng2017_sorted_pbmc.h5ad"
        adata = read_h5ad(data_file(file))
        if task == "t_cells":
            adata = adata[adata.obs["cell_type"].isin(T_CELLS)].copy()
        adata.obs["label"] = adata.obs["cell_type"]
        adata.obs["fold"] = stratified_folds(adata.obs["label"])
    return adata


def stratified_folds(labels: pd.Series) -> np.ndarray:
    folds = np.zeros(len(labels), int)
    splitter = StratifiedKFold(N_FOLDS, shuffle=True, random_state=0)
    for fold, (_, held) in enumerate(splitter.split(folds, labels)):
        folds[held] = fold
    return folds


def held_cells(adata: AnnData) -> list[np.ndarray]:
    """A mask for each fold."""
    folds = adata.obs["fold"]
    return [(folds == fold).to_numpy() for fold in folds.unique()]


def ours(adata: AnnData, seed: int) -> Pooled:
    batch_key = "study" if "study" in adata.obs else None
    parts = []
    by_fold = []
    for held in held_cells(adata):
        train = adata[~held].copy()
        test = adata[held].copy()
        _, cost = timed(tcb.tl.tabcbm, train, "label", batch_key=batch_key, rng=seed)
        tcb.tl.predict(test, train, reject=False)
        classes = read(train, "tabcbm").model.classes
        parts.append(pd.DataFrame(test.obsm["tabcbm_proba"], test.obs_names, classes))
        by_fold.append(describe_concepts(train) | {"seconds": cost["seconds"]} | find_condition(train, test))

    labels = adata.obs["label"].cat
    proba = pd.concat(parts).reindex(index=adata.obs_names, columns=labels.categories).fillna(0)
    metrics = classification_metrics(labels.codes.to_numpy(), proba.to_numpy())
    table = pd.DataFrame(by_fold)
    details = dict(table.mean())
    details["largest_r"] = table["largest_r"].max()
    details["calibration_error"] = metrics["calibration_error"]
    return Pooled(proba.idxmax(axis=1), details)


def describe_concepts(fitted: AnnData) -> dict[str, float]:
    scores = fitted.obsm["X_tabcbm"]
    between_scores = np.triu(correlations(scores, scores), 1)
    return {
        "concepts": scores.shape[1],
        "median_genes": fitted.uns["tabcbm"]["concepts"]["n_features"].median(),
        "largest_r": np.abs(between_scores).max(),
    }


def find_condition(train: AnnData, test: AnnData) -> dict[str, float]:
    """How well the best concept follows Kang's stimulation, and whether it lists the known genes."""
    if "condition" not in test.obs:
        return {}
    strength = np.abs(correlations(test.obsm["X_tabcbm"], test.obs["condition"].cat.codes))[:, 0]
    masks = train[:, INTERFERON].varm["tabcbm_masks"]
    listed = masks[:, strength.argmax()] >= MEMBER
    return {"condition_r": strength.max(), "lists_interferon_genes": float(listed.all())}


def logistic_regression(adata: AnnData) -> pd.DataFrame:
    """The baseline of ``tl.cross_validate``, on these folds."""
    # Where a study is left out, its settings are chosen on a study that is left out too.
    request = fit_request(adata, "label", group_key="study" if "study" in adata.obs else "auto")
    rng = np.random.default_rng(0)
    predicted = np.empty(adata.n_obs, object)
    for held in held_cells(adata):
        training, _ = hiding(request, held)
        proba = linear_predictions(training, np.flatnonzero(held), rng).predictions
        predicted[held] = np.array(training.labels.classes)[proba.argmax(axis=1)]
    return pd.DataFrame({"predicted_labels": predicted}, adata.obs_names)


def components_and_regression(adata: AnnData) -> pd.Series:
    """The 1,000 genes that differ most between classes, 30 components, and balanced logistic regression."""
    cells = AnnData(adata.X.astype(np.float32))
    if float(cells.X.max()).is_integer():
        sc.pp.normalize_total(cells)
        sc.pp.log1p(cells)
    values = cells.to_df().to_numpy()
    predicted = pd.Series("", adata.obs_names, object)
    for held in held_cells(adata):
        regression = LogisticRegression(class_weight="balanced", max_iter=1000)
        model = make_pipeline(SelectKBest(k=1000), StandardScaler(), PCA(30, random_state=0), regression)
        predicted[held] = model.fit(values[~held], adata.obs["label"][~held]).predict(values[held])
    return predicted


def quality(adata: AnnData, predicted: pd.Series) -> dict[str, float]:
    truth = adata.obs["label"].astype(str)
    predicted = predicted[adata.obs_names].astype(str)
    return {
        "accuracy": 100 * (truth == predicted).mean(),
        "macro_f1": 100 * f1_score(truth, predicted, average="macro"),
    }


def peers(task: str, adata: AnnData) -> list[dict[str, object]]:
    linear = logistic_regression(adata)["predicted_labels"]
    rows = [
        {"task": task, "model": "logistic_regression"} | quality(adata, linear),
        {"task": task, "model": "components"} | quality(adata, components_and_regression(adata)),
    ]
    path = RESULTS / f"{task}_celltypist.csv"
    if not path.exists():
        if "CELLTYPIST_PYTHON" not in os.environ:
            return rows
        from_peer("celltypist", adata).to_csv(path)
    kept = pd.read_csv(path, index_col=0)
    seconds = {"seconds": kept["seconds"].mean()} if "seconds" in kept else {}
    return [*rows, {"task": task, "model": "celltypist"} | quality(adata, kept["predicted_labels"]) | seconds]


def main() -> None:
    warnings.simplefilter("ignore")
    sc.settings.verbosity = 0
    RESULTS.mkdir(exist_ok=True)
    rows = []
    for task in sys.argv[1:] or TASKS:
        adata = load(task)
        rows += peers(task, adata)
        for seed in SEEDS:
            predicted, details = ours(adata, seed)
            rows.append({"task": task, "model": "tabcbm", "seed": seed} | quality(adata, predicted) | details)
    report("studies", rows, ["task", "model"])


if __name__ == "__main__":
    main()
