"""What `within`, `batch_key`, `group_key`, `gene_sets` and `n_runs` achieve; queries with missing genes."""

import sys
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse
from sklearn.metrics import roc_auc_score

import tabcbm_sc as tcb

from .common import SEEDS, kang, matched, paper_filters, report, timed

Row = dict[str, Any]


def members(adata: AnnData) -> np.ndarray:
    return adata.varm["tabcbm_masks"] >= 0.5


def scaled_counts(x: Any, cells: np.ndarray, genes: np.ndarray, fold: int, rng: np.random.Generator) -> Any:
    """Make some genes ``fold`` times as high in some cells, by thinning them in all others."""
    x = sparse.coo_array(x)
    thinned = np.isin(x.col, genes) & ~cells[x.row]
    x.data[thinned] = rng.binomial(x.data[thinned].astype(int), 1 / fold)
    return sparse.csr_matrix(x)


def expressed(adata: AnnData, least: float) -> np.ndarray:
    """Genes of no program whose mean count is at least this."""
    return np.flatnonzero(
        (np.asarray(adata.X.mean(axis=0)).ravel() >= least) & ~adata.varm["concept_masks"].any(axis=1)
    )


def kang_within(seed: int) -> Row:
    adata = kang()
    tcb.tl.tabcbm(adata, "condition", within="cell_type", rng=seed)
    lists = [set(adata.var_names[genes]) for genes in members(adata).T]
    shared = [i for i, genes in enumerate(lists) if {"ISG15", "IFI6", "MX1", "IFIT3"} <= genes]
    own = [i for i, genes in enumerate(lists) if {"CCL8", "CXCL10", "IDO1"} <= genes]
    scores = pd.DataFrame(adata.obsm["X_tabcbm"], adata.obs_names)
    by_type = scores.groupby(adata.obs["cell_type"], observed=True).transform("mean")
    by_both = scores.groupby(adata.obs["label"], observed=True).transform("mean")
    return {
        "concepts": len(lists),
        "shared_and_monocyte": any(one != other for one in shared for other in own),
        # A cell-type program would be as high in a type's control cells as in its stimulated ones.
        "least_share_from_condition": ((by_both - by_type).var() / by_both.var()).min(),
        "largest_r_with_a_type": np.abs(matched(scores, pd.get_dummies(adata.obs["cell_type"]) * 1)[2]).max(),
    }


def donors(seed: int) -> Row:
    """40 donors with effects of their own. Cases have other proportions, and 40 genes doubled in one type."""
    rng = np.random.default_rng([seed, 5])
    adata = tcb.datasets.synth_scrna(n_obs=12_000, n_vars=3000, n_types=5, n_activities=0, rng=seed)
    types = adata.obs["cell_type"].cat.codes.to_numpy()
    case = rng.random(adata.n_obs) < np.array([0.5, 0.7, 0.3, 0.6, 0.4])[types]
    donor, genes = (
        rng.integers(20, size=adata.n_obs) + 20 * case,
        rng.choice(expressed(adata, 1), 40, replace=False),
    )
    x = sparse.coo_array(scaled_counts(adata.X, case & (types == 0), genes, 2, rng))
    kept = (0.7 * rng.lognormal(0, 0.15, (40, adata.n_vars))).clip(max=1)
    x.data = rng.binomial(x.data.astype(int), kept[donor[x.row], x.col]).astype(np.float32)
    adata.X = sparse.csr_matrix(x)
    adata.obs["donor"], adata.obs["status"] = donor.astype(str), np.where(case, "case", "control")
    tcb.tl.tabcbm(adata, "status", within="cell_type", rng=seed)
    best = members(adata)[genes].sum(axis=0).argmax()
    relevance = (
        adata.uns["tabcbm"]["relevance_by_stratum"]
        .query("concept == @best")
        .set_index("stratum")["relevance"]
    )
    return {
        "concepts": adata.obsm["X_tabcbm"].shape[1],
        "planted_genes": members(adata)[genes, best].sum(),
        "precision": members(adata)[genes, best].sum() / max(members(adata)[:, best].sum(), 1),
        "relevance_there": relevance["type_1"],
        "relevance_elsewhere": relevance.drop("type_1").abs().max(),
    }


def batches(seed: int) -> Row:
    """100 genes are three times as high in one batch, which holds 20% to 80% of each class."""
    rng = np.random.default_rng([seed, 6])
    adata = paper_filters(tcb.datasets.synth_scrna(rng=seed))
    batch = rng.random(adata.n_obs) < rng.uniform(0.2, 0.8, 20)[adata.obs["label"].cat.codes]
    genes = rng.choice(expressed(adata, 0.5), 100, replace=False)
    adata.X, adata.obs["batch"] = scaled_counts(adata.X, batch, genes, 3, rng), batch.astype(str)
    row = {}
    for name, key in (("without", None), ("with", "batch")):
        tcb.tl.tabcbm(adata, "label", n_concepts=11, batch_key=key, rng=seed)
        row[f"batch_genes_{name}"] = members(adata)[genes].any(axis=1).sum()
    other = np.setdiff1d(expressed(adata, 0.5), genes)
    row["other_genes_per_100"] = 100 * members(adata)[other].any(axis=1).mean()
    return row | {"matched": (matched(adata.obsm["X_tabcbm"], adata.obsm["concepts"])[2] >= 0.7).sum()}


def priors(seed: int) -> Row:
    """For each program, 20 of its genes that are seen often enough to test, and 20 of no program."""
    rng = np.random.default_rng([seed, 7])
    adata = paper_filters(tcb.datasets.synth_scrna(rng=seed))
    truth, given = adata.varm["concept_masks"], np.zeros((adata.n_vars, 11), bool)
    for column, true in zip(given.T, truth.T, strict=True):
        column[rng.choice(np.flatnonzero(true), 20, replace=False)] = True
        column[rng.choice(expressed(adata, 0), 20, replace=False)] = True
    sets = {name: adata.var_names[genes] for name, genes in zip(adata.obsm["concepts"], given.T, strict=True)}
    tcb.tl.tabcbm(adata, "label", gene_sets=sets, n_concepts=11, rng=seed)
    return {
        "wrong_genes_left": 1 - members(adata)[given & ~truth].mean(),
        "true_genes_joined": (members(adata) & truth & ~given).sum() / 11,
        "precision": truth[members(adata)].mean(),
    }


def stability(seed: int) -> Row:
    row = {}
    for n_runs in (1, 5):
        a, b = kang(), kang()
        tcb.tl.tabcbm(a, ["cell_type", "condition"], n_runs=n_runs, rng=seed)
        cost = timed(tcb.tl.tabcbm, b, ["cell_type", "condition"], n_runs=n_runs, rng=seed + 10)[1]
        ours, theirs, r = matched(a.obsm["X_tabcbm"], b.obsm["X_tabcbm"])
        lists = members(a)[:, ours], members(b)[:, theirs]
        jaccard = (lists[0] & lists[1]).sum(axis=0) / (lists[0] | lists[1]).sum(axis=0)
        row |= {
            f"r_{n_runs}": np.median(r),
            f"jaccard_{n_runs}": np.median(jaccard),
            f"accuracy_{n_runs}": 50 * sum(one.uns["tabcbm"]["metrics"]["accuracy"] for one in (a, b)),
            f"seconds_{n_runs}": cost["seconds"],
        }
    return row


def stability_on_other_donors(seed: int) -> Row:
    adata = kang()
    half = (np.random.default_rng([seed, 8]).permutation(8) < 4)[adata.obs["donor"].cat.codes]
    a, b = adata[half].copy(), adata[~half].copy()
    tcb.tl.tabcbm(a, ["cell_type", "condition"], n_runs=5, rng=seed)
    tcb.tl.tabcbm(b, ["cell_type", "condition"], rng=seed)
    other = tcb.tl.predict(a, b, copy=True).obsm["X_tabcbm"]
    ours, _, r = matched(a.obsm["X_tabcbm"], other)
    again, claimed = np.zeros(a.obsm["X_tabcbm"].shape[1]), a.uns["tabcbm"]["concepts"]["stability"]
    again[ours] = r
    return {
        "rank_correlation": claimed.corr(pd.Series(again, claimed.index), method="spearman"),
        "auc_found_again": roc_auc_score(again >= 0.8, claimed),
    }


TASKS = (
    kang_within, donors, batches, priors, stability, stability_on_other_donors,
)  # fmt: skip

if __name__ == "__main__":
    for task in TASKS:
        if task.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            report(task.__name__, [{"seed": seed} | task(seed) for seed in SEEDS], "seed")
