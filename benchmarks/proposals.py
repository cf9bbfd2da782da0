"""What `tl.propose_concepts` finds on the hexagon, on vital signs and on Kang.

    python -m benchmarks.proposals [TASK ...] [--seeds N]
    python -m benchmarks.proposals --timing

Selection follows sampling and draws no random numbers, so each task is sampled once for a seed and
then selected from in every way, by the steps of `tl.propose_concepts`.
"""

import argparse
import logging
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from itertools import combinations, product
from multiprocessing import get_context
from typing import Any

import anndata
import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.optimize import linear_sum_assignment

import tabcbm_sc as tcb
from tabcbm_sc._proposals.inputs import Inputs, read_inputs
from tabcbm_sc._proposals.request import read_proposal_request
from tabcbm_sc._store.proposals import write_proposals
from tabcbm_sc.datasets._vitals import BREACHES, VITALS, early_warning

from .common import data_file, report

Rows = Iterator[dict[str, Any]]
MATCH = 0.9
KANG = "kang2018_ifnb.h5ad"
KANG_OPTIONS: dict[str, Any] = {"label_key": "condition", "n_concepts": 1}
METHODS = [
    *(("greedy", distance) for distance in ("disagreement", "euclidean", "cosine", "absolute")),
    *(("kmeans", distance) for distance in ("euclidean", "cosine")),
]
# tests/test_proposals_data.py derives these.
EXPLANATIONS = [
    [f"cut_{cut}" for cut in triple.split()]
    for triple in ("0 2 4", "1 3 5", "0 3 234", "1 4 012", "2 5 123", "012 123 234")
]
CUTS = sorted({cut for triple in EXPLANATIONS for cut in triple})


def f1(truth: pd.DataFrame, proposed: np.ndarray) -> np.ndarray:
    """True × proposed concepts. The truth's rarer side is positive, and a proposal may be negated."""
    true = truth.to_numpy(float)
    true = np.where(true.mean(axis=0) > 0.5, 1 - true, true)
    sides = (proposed.astype(float), 1.0 - proposed)
    return np.max(
        [2 * true.T @ side / (true.sum(axis=0)[:, None] + side.sum(axis=0)) for side in sides], axis=0
    )


def n_matched(truth: pd.DataFrame, proposed: np.ndarray) -> int:
    matches = f1(truth, proposed) >= MATCH
    return int(matches[linear_sum_assignment(matches, maximize=True)].sum())


def n_explained(truth: pd.DataFrame, explanations: list[list[str]], proposals: list[np.ndarray]) -> int:
    return sum(
        any(n_matched(truth[names], one) == len(names) == one.shape[1] for one in proposals)
        for names in explanations
    )


def every_proposal(adata: AnnData) -> list[np.ndarray]:
    numbers = adata.uns["proposals"]["table"]["proposal"].unique()
    return [tcb.get.proposal_df(adata, number).to_numpy() for number in numbers]


def as_published(inputs: Inputs, rng: np.random.Generator) -> Any:
    """The paper's sampler: 10 restarts in turn, each of 1,000 + 100 steps of 0.001 with three leapfrogs."""
    from tabcbm_sc._proposals.bottleneck import Models
    from tabcbm_sc._proposals.sampler import Sample, Schedule, run_chains

    task, width = inputs.task(inputs.training), inputs.x.shape[1]
    schedule = Schedule(
        n_climbing=0, n_burn_in=1000, n_draws=100, n_leapfrogs=3, step_size=0.001, adapt=False
    )
    shapes = (1, task.n_free, width + 1), (1, task.n_classes, task.n_concepts + 1)
    spread = min(task.weight_scale, 1.0)  # the paper does not say how chains start
    starts = [Models(*(rng.normal(0, spread, shape) for shape in shapes)) for _ in range(10)]
    runs = [run_chains(task, start, np.ones((1, width)), schedule, rng) for start in starts]
    draws = Models(*(np.concatenate([run.models[part][0] for run in runs]) for part in range(2)))
    return Sample(draws, pd.concat([run.chains for run in runs]))


def searched(
    adata: AnnData, seed: int, sampler: Any = None, **options: Any
) -> Callable[..., list[np.ndarray]]:
    """Sample once; return a function that selects proposals, stores them and gives their 0/1 columns."""
    from tabcbm_sc._proposals.search import accurate_pool, choose, describe, sample_chains

    request, rng = read_proposal_request(adata, **options), np.random.default_rng(seed)
    inputs = read_inputs(request, rng)
    pool = accurate_pool(inputs, (sampler or sample_chains)(inputs, rng))

    def proposals(selection: str, distance: str, unit: str = "set", most: int = 20) -> list[np.ndarray]:
        asked = replace(request, selection=selection, distance=distance, unit=unit, n_proposals=most)
        write_proposals(adata, "proposals", describe(inputs, choose(inputs, pool, asked)))
        return every_proposal(adata)

    return proposals


def hexagon(seed: int) -> Rows:
    adata = tcb.datasets.hexagon(rng=seed)
    truth, free = adata.obsm["concepts"], searched(adata, seed)
    completing = {cut: searched(adata, seed, given=truth[[cut]]) for cut in CUTS}
    for method in METHODS:
        completions = [
            n_explained(truth, [triple for triple in EXPLANATIONS if cut in triple], search(*method))
            for cut, search in completing.items()
        ]
        yield {
            "method": " ".join(method),
            "proposals": len(free(*method)),
            "explanations": n_explained(truth, EXPLANATIONS, free(*method)),
            "concepts": n_matched(truth[CUTS], np.hstack(free(*method, "concept"))),
            "fewest_completions": min(completions),
        }


def _vitals(adata: AnnData, seed: int, givens: Sequence[str], **options: Any) -> Rows:
    truth = adata.obsm["concepts"]
    free = searched(adata, seed, n_concepts=5, **options)
    completing = {
        name: searched(adata, seed, n_concepts=5, given=truth[[name]], **options) for name in givens
    }
    for method in METHODS:
        concepts = np.hstack(free(*method, "concept"))
        reached = (
            most for most in range(1, 21) if n_explained(truth, [list(truth)], free(*method, most=most))
        )
        yield {
            "method": " ".join(method),
            "concepts": n_matched(truth, concepts),
            "fewest_given_one": min(
                n_matched(truth.drop(columns=name), np.hstack(search(*method, "concept")))
                for name, search in completing.items()
            ),
            "proposals_needed": next(reached, np.inf),
            "worst_f1": f1(truth, concepts).max(axis=1).min(),
        }


def vitals(seed: int) -> Rows:
    return _vitals(tcb.datasets.vitals(rng=seed), seed, BREACHES)


def eicu(seed: int) -> Rows:
    rows = pd.read_csv(data_file("icu_vitals_eicu_demo.csv.gz")).dropna(subset=list(VITALS))
    adata = early_warning(rows[list(VITALS)].to_numpy())
    adata.obs["stay_id"] = rows["stay_id"].to_numpy()
    return _vitals(adata, seed, ["high_resp"], group_key="stay_id")


def _gene_lists(adata: AnnData) -> dict[str, Any]:
    """How many proposals are 95% accurate, and share under half of their top 20 genes with each other."""
    accuracy = adata.uns["proposals"]["table"].set_index("proposal")["accuracy"]
    genes = tcb.get.proposal_features_df(adata, n_features=20).groupby("proposal")["feature"].agg(set)
    apart: list[set[str]] = []
    for top in genes[accuracy >= 0.95]:
        if all(len(top & other) < 10 for other in apart):
            apart.append(top)
    return {
        "proposals": len(genes),
        "accurate_and_apart": len(apart),
        "lowest_accuracy": accuracy.min(),
        "highest_accuracy": accuracy.max(),
        "median_overlap": pd.Series([len(a & b) for a, b in combinations(genes, 2)], dtype=float).median(),
    }


def kang(seed: int) -> Rows:
    adata = anndata.read_h5ad(data_file(KANG))
    search = searched(adata, seed, **KANG_OPTIONS)
    for method in METHODS:
        search(*method)
        yield {"method": " ".join(method), **_gene_lists(adata)}


def timed(task: str, sampler: str) -> dict[str, Any]:
    """One cold call, with the import of TensorFlow, tracing and compilation."""
    logging.getLogger("tabcbm_sc").setLevel(logging.ERROR)
    adata = anndata.read_h5ad(data_file(KANG)) if task == "kang" else tcb.datasets.hexagon()
    options = KANG_OPTIONS if task == "kang" else {}
    started, cpu = time.perf_counter(), time.process_time()
    if sampler == "paper":
        searched(adata, 0, as_published, **options)(*METHODS[0])
    else:
        tcb.tl.propose_concepts(adata, **options)
    row = {"task": task, "sampler": sampler, "seconds": time.perf_counter() - started}
    row["cpu_seconds"] = time.process_time() - cpu
    if task == "kang":
        return row | _gene_lists(adata)
    return row | {"explanations": n_explained(adata.obsm["concepts"], EXPLANATIONS, every_proposal(adata))}


def published(seed: int) -> Rows:
    adata = tcb.datasets.hexagon(rng=seed)
    truth, free = adata.obsm["concepts"], searched(adata, seed, as_published)
    for method in METHODS:
        yield {
            "method": " ".join(method),
            "explanations": n_explained(truth, EXPLANATIONS, free(*method)),
            "concepts": n_matched(truth[CUTS], np.hstack(free(*method, "concept"))),
        }


def main() -> None:
    tasks = {task.__name__: task for task in (hexagon, published, vitals, eicu, kang)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tasks", nargs="*", default=list(tasks), help=f"any of {', '.join(tasks)}")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--timing", action="store_true", help="time cold calls, each in a new process")
    arguments = parser.parse_args()
    if unknown := set(arguments.tasks) - set(tasks):
        parser.error(f"unknown tasks: {', '.join(sorted(unknown))}")
    if arguments.timing:
        with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh:
            rows = list(
                fresh.map(timed, *zip(*product(("hexagon", "kang"), ("default", "paper")), strict=True))
            )
        report("proposals_timing", rows, ["task", "sampler"])
        return
    logging.getLogger("tabcbm_sc").setLevel(logging.ERROR)
    for name in arguments.tasks:
        rows = [{"seed": seed, **row} for seed in range(arguments.seeds) for row in tasks[name](seed)]
        report(f"proposals_{name}", rows, "method")
        spans = pd.DataFrame(rows).drop(columns="seed").groupby("method", sort=False).agg(["min", "max"])
        print(spans.round(3).to_string(), flush=True)


if __name__ == "__main__":
    main()
