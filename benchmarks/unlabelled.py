"""Find programs without a label, beside cNMF on the same cells, and beyond a label.

Each of our fits is the first of a new process that has imported Keras. cNMF is told the true number of
programs, or on real cells the number that we found.
"""

import argparse
import warnings
from collections.abc import Callable, Iterator
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scanpy as sc
from anndata import AnnData, read_h5ad
from scipy import sparse

import tabcbm_sc as tcb
from tabcbm_sc._stats.correlation import correlations
from tabcbm_sc.tl._concept_metrics.mask_metrics import m_auc

from .cnmf_peer import cnmf
from .common import SEEDS, T_CELLS, data_file, in_new_process, matched, paper_filters, report, timed
from .programs import counts

type Row = dict[str, Any]

_FOUND = 0.7  # the correlation from which a true program counts as found
_NOISE_FITS = 20


class Answer(NamedTuple):
    scores: np.ndarray
    activity: np.ndarray
    loadings: np.ndarray
    seconds: float


def uneven(seed: int) -> AnnData:
    """14 types whose sizes fall by a fifth each, and two activity programs. One cell in 20 gains another."""
    adata = tcb.datasets.synth_scrna(type_proportions=0.8 ** np.arange(14), n_activities=2, rng=100 + seed)
    rng = np.random.default_rng(seed)
    n_doublets = adata.n_obs // 20
    pairs = rng.choice(adata.n_obs, (2, n_doublets), replace=False)
    partners = sparse.csr_array((np.ones(n_doublets), tuple(pairs)), shape=(adata.n_obs, adata.n_obs))
    adata.X = sparse.csr_matrix(adata.X + partners @ adata.X, dtype=np.float32)
    return paper_filters(adata)


def splatter(seed: int) -> AnnData:
    """The file's programs have no names. Its last is the activity."""
    adata = counts("splatter file", seed)
    truth = pd.DataFrame(adata.obsm["concepts"], adata.obs_names).add_prefix("identity_")
    adata.obsm["concepts"] = truth.rename(columns={truth.columns[-1]: "activity"})
    return adata


def annotated(file: str, **others: Callable[[pd.DataFrame], pd.Series]) -> AnnData:
    """With the cell types and some other programs as the truth, and an empty obs."""
    adata = read_h5ad(data_file(file))
    truth = pd.get_dummies(adata.obs["cell_type"]).assign(
        **{name: f(adata.obs) for name, f in others.items()}
    )
    cells = AnnData(adata.X, adata.obs[[]], adata.var[[]], obsm={"concepts": truth.astype(float)})
    return cells[:, np.asarray(cells.X.sum(axis=0)).ravel() > 0].copy()


TASKS: dict[str, Callable[[int], AnnData]] = {
    "Synth-scRNA": lambda seed: counts("simulated", seed),
    "Splatter": splatter,
    "uneven": uneven,
    "Kang": lambda _: annotated("kang2018_ifnb.h5ad", stim=lambda obs: obs["condition"] == "stim"),
    "mouse": lambda _: annotated(
        "mouse_endocrinogenesis.h5ad", S=lambda obs: obs["S.score"], G2M=lambda obs: obs["G2M.score"]
    ),
}


def ours(adata: AnnData, seed: int) -> Answer:
    import keras  # noqa: F401

    sc.settings.verbosity = 0
    _, cost = timed(tcb.tl.tabcbm, adata, False, rng=seed)
    scores, activity = adata.obsm["X_tabcbm"], adata.obsm["tabcbm_activity"]
    return Answer(scores, activity, adata.varm["tabcbm_loadings"], cost["seconds"])


def theirs(adata: AnnData, k: int, seed: int) -> Answer:
    import_module("cnmf")  # as Keras is, before the clock starts
    found, cost = timed(cnmf, adata, k, seed)
    return Answer(found.usage.to_numpy(), found.usage.to_numpy(), found.scores.to_numpy(), cost["seconds"])


def judged(answer: Answer, adata: AnnData) -> Row:
    truth = pd.DataFrame(adata.obsm["concepts"])
    r = correlations(answer.scores, truth.to_numpy())
    row = {"concepts": len(r), "seconds": answer.seconds}
    if "concept_masks" not in adata.varm:
        best = pd.Series(r.max(axis=0), truth.columns)
        return row | {"mean_r": best.mean()} | best.filter(["stim", "S", "G2M"]).to_dict()
    _, _, matched_r = matched(answer.scores, truth)
    row |= {
        "found": (matched_r >= _FOUND).sum(),
        "mean_r": matched_r.sum() / truth.shape[1],
        "m_auc": m_auc(answer.loadings, np.asarray(adata.varm["concept_masks"], bool), r),
    }
    if "activity_usage" in adata.obs:
        row["usage_r"] = np.mean(
            [
                correlations(answer.activity[on][:, [r[:, one].argmax()]], usage)
                for one, on, usage in _used(adata)
            ]
        )
    return row


def _used(adata: AnnData) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Each activity program's position, the cells that run no other, and their true usage."""
    active = adata.obsm["concepts"].filter(like="activity")
    for name in active:
        on = ((active[name] > 0) & (active.sum(axis=1) == 1)).to_numpy()
        yield adata.obsm["concepts"].columns.get_loc(name), on, adata.obs[["activity_usage"]].to_numpy()[on]


def told_the_truth(adata: AnnData) -> Row:
    """A bound for usage: regress it on the program's true genes, in the very cells that are judged."""
    values = sc.pp.normalize_total(adata, inplace=False)["X"]
    r = []
    for position, on, usage in _used(adata):
        genes = values[on][:, adata.varm["concept_masks"][:, position] > 0].toarray()
        regressors = np.column_stack([np.ones(len(genes)), genes])
        left = usage - regressors @ np.linalg.lstsq(regressors, usage)[0]
        freedom = len(genes) - regressors.shape[1]
        r.append(np.sqrt(1 - (left**2).sum() / freedom / usage.var()))
    return {"usage_r": np.mean(r)}


def compared(task: str, seed: int, *, with_cnmf: bool) -> Iterator[Row]:
    adata = TASKS[task](seed)
    answer = in_new_process(ours, adata, seed)
    rows = {"TabCBM": judged(answer, adata)}
    if with_cnmf:
        k = adata.obsm["concepts"].shape[1] if "concept_masks" in adata.varm else answer.scores.shape[1]
        rows["cNMF"] = judged(theirs(adata, k, seed), adata)
    if "activity_usage" in adata.obs:
        rows["true genes"] = told_the_truth(adata)
    for method, row in rows.items():
        print(task, seed, method, pd.Series(row).round(3).to_dict(), flush=True)
        yield {"task": task, "method": method, "seed": seed} | row


def noise() -> Iterator[Row]:
    """Multinomial draws from the profile of Zheng's naive T cells, at their depths."""
    cells = read_h5ad(data_file("zheng2017_sorted_pbmc.h5ad"))
    real = cells.X[(cells.obs["cell_type"] == T_CELLS[0]).to_numpy()]
    profile, depths = (np.asarray(real.sum(axis=axis), float).ravel() for axis in (0, 1))
    for n_cells in (200, 1000, 5000):
        for seed in range(_NOISE_FITS):
            rng = np.random.default_rng([n_cells, seed])
            draws = rng.multinomial(
                rng.choice(depths, n_cells).astype(int), profile[profile > 0] / profile.sum()
            )
            adata = AnnData(sparse.csr_matrix(draws, dtype=np.float32))
            tcb.tl.tabcbm(adata, rng=seed)
            yield {"cells": n_cells, "seed": seed, "any_gene": (adata.varm["tabcbm_masks"] >= 0.5).any()}


def extras() -> Iterator[Row]:
    """Beside the cell types."""
    for task, file in {"Kang": "kang2018_ifnb.h5ad", "mouse": "mouse_endocrinogenesis.h5ad"}.items():
        for seed in SEEDS:
            adata = TASKS[task](seed)
            adata.obs["cell_type"] = read_h5ad(data_file(file)).obs["cell_type"]
            for extra in (0, "auto"):
                _, cost = timed(tcb.tl.tabcbm, adata, extra_concepts=extra, rng=seed)
                scores = adata.obsm["X_tabcbm"]
                row = judged(Answer(scores, scores, adata.varm["tabcbm_loadings"], cost["seconds"]), adata)
                accuracy = adata.uns["tabcbm"]["metrics"]["accuracy"]
                yield {"task": task, "extra_concepts": str(extra), "seed": seed, "accuracy": accuracy} | row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "sections", nargs="*", metavar="SECTION", help="programs, noise or extras; default all"
    )
    parser.add_argument("--tasks", nargs="+", default=list(TASKS), choices=TASKS)
    parser.add_argument("--no-cnmf", action="store_true")
    arguments = parser.parse_args()
    sections = arguments.sections or ["programs", "noise", "extras"]
    warnings.simplefilter("ignore")  # every fit of noise warns that it found nothing
    sc.settings.verbosity = 0
    if "programs" in sections:
        runs = [(task, seed) for task in arguments.tasks for seed in SEEDS]
        rows = [row for run in runs for row in compared(*run, with_cnmf=not arguments.no_cnmf)]
        report("unlabelled", rows, ["task", "method"])
    if "noise" in sections:
        report("unlabelled_noise", list(noise()), "cells")
    if "extras" in sections:
        report("extra_concepts", list(extras()), ["task", "extra_concepts"])


if __name__ == "__main__":
    main()
