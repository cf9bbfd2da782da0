"""Label held-out cells from the counts of a panel alone, beside L1 selection and NS-Forest.

    python -m benchmarks.panels accuracy [--tasks zheng] [--methods tabcbm l1 nsforest]
    python -m benchmarks.panels speed

NSFOREST_PYTHON names the Python that has `nsforest`, from PyPI.
"""

import argparse
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import scanpy as sc
from anndata import AnnData
from sklearn.feature_selection import f_classif
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.metrics import f1_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import StandardScaler

import tabcbm_sc as tcb
from tabcbm_sc.tl._cross_validate import fit_request
from tabcbm_sc.tl._cross_validate.jobs import Job, run_job

from .common import SEEDS, from_peer, report, timed
from .studies import held_cells, load

TASKS = ("kang", "zheng", "mouse")
SIZES = (25, 50, 200)
SWEEP = (10, 25, 50, 100, 200)
L1_GENES = 1200  # by their F statistic: as many as ours chooses among
L1_PATH = np.geomspace(0.001, 1, 40)
PENALTIES = (0.01, 0.03, 0.1, 0.3, 1.0)

# A method's name, its budget or 0, the genes that it chose, and its labels of the held-out cells.
type Labelled = tuple[str, int, int, np.ndarray]


def counts_of(cells: AnnData, genes: Any) -> AnnData:
    """What a targeted assay would give."""
    return AnnData(cells[:, genes].X.copy(), cells.obs[[]], cells[:, genes].var[[]])


def logged(cells: AnnData, total: float | None = None) -> AnnData:
    cells = AnnData(cells.X.astype(np.float32), cells.obs, cells.var[[]])
    sc.pp.normalize_total(cells, target_sum=total)
    sc.pp.log1p(cells)
    return cells


def regression_on(genes: Any, train: AnnData, test: AnnData) -> np.ndarray:
    """Logistic regression with totals over the panel. It chooses its penalty in the training cells."""
    total = float(np.median(np.asarray(train[:, genes].X.sum(axis=1))))
    trained, tested = (logged(counts_of(cells, genes), total).X.toarray() for cells in (train, test))
    scaler = StandardScaler().fit(trained)
    model = LogisticRegressionCV(Cs=PENALTIES, cv=3, scoring="neg_log_loss", tol=1e-3)
    return model.fit(scaler.transform(trained), train.obs["label"]).predict(scaler.transform(tested))


def ours(train: AnnData, test: AnnData, seed: int) -> Iterator[Labelled]:
    """Logistic regression on the same genes tells the selection's part from the network's."""
    for size in SIZES:
        reference = tcb.tl.tabcbm(train, "label", n_genes=size, rng=seed, copy=True)
        genes = tcb.get.panel_df(reference).index
        query = tcb.tl.predict(counts_of(test, genes), reference, reject=False, copy=True)
        yield "tabcbm", size, len(genes), query.obs["tabcbm_pred"].to_numpy()
        if seed == SEEDS[0]:
            yield "tabcbm's genes, logistic", size, len(genes), regression_on(genes, train, test)


def l1(train: AnnData, test: AnnData, _seed: int) -> Iterator[Labelled]:
    """Genes in the order in which they enter L1 logistic regressions of each class against the rest."""
    cells = logged(train)
    labels = train.obs["label"]
    best = cells.var_names[np.argsort(-np.nan_to_num(f_classif(cells.X, labels)[0]))[:L1_GENES]]
    x = StandardScaler().fit_transform(cells[:, best].X.toarray())
    entered: dict[str, None] = {}
    for c in L1_PATH:
        model = OneVsRestClassifier(LogisticRegression(C=c, l1_ratio=1, solver="liblinear", random_state=0))
        weights = np.abs([one.coef_[0] for one in model.fit(x, labels).estimators_]).max(axis=0)
        entered |= dict.fromkeys(best[np.argsort(-weights)[: np.count_nonzero(weights)]])
        if len(entered) >= max(SIZES):
            break
    for size in SIZES:
        genes = list(entered)[:size]
        yield "L1, logistic", size, len(genes), regression_on(genes, train, test)


def nsforest_choice(train: AnnData) -> pd.DataFrame:
    """Its genes, whose number it decides itself, and its seconds."""
    return from_peer("nsforest", AnnData(train.X.astype(np.float32), train.obs[["label"]], train.var[[]]))


def ns_forest(train: AnnData, test: AnnData, _seed: int) -> Iterator[Labelled]:
    genes = nsforest_choice(train)["gene"].tolist()
    yield "NS-Forest, logistic", 0, len(genes), regression_on(genes, train, test)


METHODS = {"tabcbm": ours, "l1": l1, "nsforest": ns_forest}


def pooled(adata: AnnData, method: str, seed: int) -> Iterator[dict[str, Any]]:
    """Each cell is labelled once, by the fold that did not see it."""
    parts = []
    for held in held_cells(adata):
        train, test = adata[~held].copy(), adata[held].copy()
        for name, size, n_chosen, predicted in METHODS[method](train, test, seed):
            columns = {
                "method": name,
                "n_genes": size,
                "chosen": n_chosen,
                "predicted": predicted.astype(str),
            }
            parts.append(pd.DataFrame({"label": test.obs["label"].astype(str), **columns}))
    for (name, size), cells in pd.concat(parts).groupby(["method", "n_genes"]):
        yield {
            "method": name,
            "n_genes": size,
            "seed": seed,
            "chosen": cells["chosen"].mean(),
            "accuracy": 100 * (cells["label"] == cells["predicted"]).mean(),
            "macro_f1": 100 * f1_score(cells["label"], cells["predicted"], average="macro"),
        }


def accuracy(tasks: list[str], methods: list[str], seeds: list[int]) -> None:
    for task in tasks:
        adata = load(task)
        for method in methods:
            own_seeds = seeds if method == "tabcbm" else seeds[:1]
            rows = [row for seed in own_seeds for row in pooled(adata, method, seed)]
            report(f"panels_{task}_{method}", rows, ["method", "n_genes"])


def speed() -> None:
    """One fold of Zheng: five panels chosen, fitted and tested, against NS-Forest's choice of one."""
    import keras  # noqa: F401  # as in the other benchmarks, its import is not timed

    adata = load("zheng")
    folds = adata.obs["fold"].to_numpy()

    def sweep() -> None:
        request = fit_request(adata, "label", n_genes=min(SWEEP))
        run_job(Job(request, folds, fold=0, is_baseline=False, rng=np.random.default_rng(0), sizes=SWEEP))

    rows = [{"work": name, "seconds": timed(sweep)[1]["seconds"]} for name in ("first sweep", "later sweep")]
    rows.append({"work": "NS-Forest", "seconds": nsforest_choice(adata[folds > 0].copy())["seconds"].mean()})
    report("panels_speed", rows, "work")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["accuracy", "speed"])
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=TASKS)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--seeds", nargs="+", type=int, default=SEEDS)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    if arguments.what == "speed":
        speed()
    else:
        accuracy(arguments.tasks, arguments.methods, arguments.seeds)


if __name__ == "__main__":
    main()
