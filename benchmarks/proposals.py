"""What `tl.propose_concepts` finds on the hexagon, on vital signs and on Kang.

    python -m benchmarks.proposals [TASK ...] [--seeds N]
    python -m benchmarks.proposals --timing

Selection follows sampling and draws no random numbers, so each task is sampled once for a seed and
then selected from in every way, by the steps of `tl.propose_concepts`.
"""

from __future__ import annotations

import argparse
import inspect
import logging
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from itertools import combinations, product
from multiprocessing import get_context
from typing import TYPE_CHECKING, NamedTuple

import anndata
import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.optimize import linear_sum_assignment

import tabcbm_sc as tcb
from tabcbm_sc._proposals.bottleneck import Bottlenecks
from tabcbm_sc._proposals.diversity import DISTANCES
from tabcbm_sc._proposals.inputs import Inputs, read_inputs
from tabcbm_sc._proposals.request import ProposalRequest, read_proposal_request
from tabcbm_sc._store.proposals import PROPOSALS_KEY, write_proposals
from tabcbm_sc.datasets._vitals import BREACHES, VITALS, early_warning

from .common import data_file, report

# Modules that load TensorFlow are imported where they are used, so that a cold call is timed with it.
if TYPE_CHECKING:
    from tabcbm_sc._proposals.sampler import Sample


class Method(NamedTuple):
    selection: str
    distance: str


Row = dict[str, object]
Rows = Iterator[Row]
# The F1 from which a proposed concept counts as a true one.
MATCH = 0.9
N_PROPOSALS = 20
N_RESTARTS = 10  # as published
KANG = "kang2018_ifnb.h5ad"
KANG_OPTIONS = {"label_key": "condition", "n_concepts": 1}
# On Kang, a proposal counts if it is this accurate and shares under half of its top genes with the others.
ACCURATE = 0.95
N_TOP_GENES = 20
METHODS = [
    *(Method("greedy", distance) for distance in DISTANCES),
    *(Method("kmeans", distance) for distance in ("euclidean", "cosine")),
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

    def against(bits: np.ndarray) -> np.ndarray:
        n_shared = true.T @ bits
        return 2 * n_shared / (true.sum(axis=0)[:, None] + bits.sum(axis=0))

    return np.maximum(against(proposed.astype(float)), against(1.0 - proposed))


def n_matched(truth: pd.DataFrame, proposed: np.ndarray) -> int:
    """How many true concepts can each be given a proposed one of their own."""
    matches = f1(truth, proposed) >= MATCH
    pairs = linear_sum_assignment(matches, maximize=True)
    return int(matches[pairs].sum())


def n_explained(truth: pd.DataFrame, explanations: list[list[str]], proposals: list[np.ndarray]) -> int:
    """How many explanations are proposed, with no concept missing and none to spare."""

    def is_proposed(names: list[str]) -> bool:
        return any(n_matched(truth[names], one) == len(names) == one.shape[1] for one in proposals)

    return sum(is_proposed(names) for names in explanations)


def every_proposal(adata: AnnData) -> list[np.ndarray]:
    numbers = adata.uns[PROPOSALS_KEY]["table"]["proposal"].unique()
    return [tcb.get.proposal_df(adata, number).to_numpy() for number in numbers]


def request_for(adata: AnnData, **options: object) -> ProposalRequest:
    """What ``tl.propose_concepts`` makes of these options and its own defaults."""
    public = inspect.signature(tcb.tl.propose_concepts).parameters
    checked = inspect.signature(read_proposal_request).parameters
    arguments = {name: parameter.default for name, parameter in public.items() if name != "adata"} | options
    return read_proposal_request(adata, **{name: arguments[name] for name in checked if name in arguments})


def as_published(inputs: Inputs, rng: np.random.Generator) -> Sample:
    """The paper's sampler: restarts in turn, with a small fixed step. Every draw is a candidate."""
    from tabcbm_sc._proposals.sampler import Sample, Schedule, run_chains

    task = inputs.task(inputs.drawn.training)
    schedule = Schedule(
        n_climbing=0, n_burn_in=1000, n_draws=100, n_leapfrogs=3, step_size=0.001, adapt=False
    )
    spread = min(task.weight_scale, 1.0)  # the paper does not say how chains start
    starts = [
        Bottlenecks(
            weights=rng.normal(0, spread, (1, task.n_free, task.n_features + 1)),
            heads=rng.normal(0, spread, (1, task.n_classes, task.n_concepts + 1)),
        )
        for _ in range(N_RESTARTS)
    ]
    every_feature = np.ones((1, task.n_features))
    runs = [run_chains(task, start, every_feature, schedule, rng) for start in starts]
    draws = Bottlenecks(
        weights=np.concatenate([run.bottlenecks.weights[0] for run in runs]),
        heads=np.concatenate([run.bottlenecks.heads[0] for run in runs]),
    )
    return Sample(draws, pd.concat([run.chains for run in runs]))


def searched(
    adata: AnnData,
    seed: int,
    sampler: Callable[[Inputs, np.random.Generator], Sample] | None = None,
    **options: object,
) -> Callable[..., list[np.ndarray]]:
    """Sample once; return a function that selects proposals, stores them and gives their 0/1 columns."""
    from tabcbm_sc._proposals.describe import describe
    from tabcbm_sc._proposals.search import accurate_pool, choose, sample_chains

    request = request_for(adata, **options)
    rng = np.random.default_rng(seed)
    inputs = read_inputs(request, rng)
    sample = (sampler or sample_chains)(inputs, rng)
    pool = accurate_pool(inputs, sample)

    def proposals(
        selection: str, distance: str, unit: str = "set", most: int = N_PROPOSALS
    ) -> list[np.ndarray]:
        asked = replace(request, selection=selection, distance=distance, unit=unit, n_proposals=most)
        chosen = choose(inputs, pool, asked)
        write_proposals(adata, PROPOSALS_KEY, describe(inputs, chosen))
        return every_proposal(adata)

    return proposals


def hexagon(seed: int) -> Rows:
    adata = tcb.datasets.hexagon(rng=seed)
    truth = adata.obsm["concepts"]
    free = searched(adata, seed)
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


def _vitals(adata: AnnData, seed: int, givens: Sequence[str], **options: object) -> Rows:
    truth = adata.obsm["concepts"]
    options = {"n_concepts": truth.shape[1], **options}
    free = searched(adata, seed, **options)
    completing = {name: searched(adata, seed, given=truth[[name]], **options) for name in givens}
    for method in METHODS:
        concepts = np.hstack(free(*method, "concept"))
        n_others_found = [
            n_matched(truth.drop(columns=name), np.hstack(search(*method, "concept")))
            for name, search in completing.items()
        ]
        yield {
            "method": " ".join(method),
            "concepts": n_matched(truth, concepts),
            "fewest_given_one": min(n_others_found),
            "proposals_needed": _proposals_needed(truth, free, method),
            "worst_f1": f1(truth, concepts).max(axis=1).min(),
        }


def _proposals_needed(truth: pd.DataFrame, search: Callable[..., list[np.ndarray]], method: Method) -> float:
    """How many proposals one must ask for to get the true set."""
    for most in range(1, N_PROPOSALS + 1):
        if n_explained(truth, [list(truth)], search(*method, most=most)):
            return most
    return np.inf


def vitals(seed: int) -> Rows:
    return _vitals(tcb.datasets.vitals(rng=seed), seed, BREACHES)


def eicu(seed: int) -> Rows:
    rows = pd.read_csv(data_file("icu_vitals_eicu_demo.csv.gz")).dropna(subset=list(VITALS))
    adata = early_warning(rows[list(VITALS)].to_numpy())
    adata.obs["stay_id"] = rows["stay_id"].to_numpy()
    return _vitals(adata, seed, ["high_resp"], group_key="stay_id")


def _gene_lists(adata: AnnData) -> Row:
    accuracy = adata.uns[PROPOSALS_KEY]["table"].set_index("proposal")["accuracy"]
    listed = tcb.get.proposal_features_df(adata, n_features=N_TOP_GENES)
    genes = listed.groupby("proposal")["feature"].agg(set)
    apart: list[set[str]] = []
    for top in genes[accuracy >= ACCURATE]:
        if all(len(top & other) < N_TOP_GENES / 2 for other in apart):
            apart.append(top)
    overlaps = [len(one & other) for one, other in combinations(genes, 2)]
    return {
        "proposals": len(genes),
        "accurate_and_apart": len(apart),
        "lowest_accuracy": accuracy.min(),
        "highest_accuracy": accuracy.max(),
        "median_overlap": pd.Series(overlaps, dtype=float).median(),
    }


def kang(seed: int) -> Rows:
    adata = anndata.read_h5ad(data_file(KANG))
    search = searched(adata, seed, **KANG_OPTIONS)
    for method in METHODS:
        search(*method)
        yield {"method": " ".join(method), **_gene_lists(adata)}


def timed(task: str, sampler: str) -> Row:
    """One cold call, with the import of TensorFlow, tracing and compilation."""
    logging.getLogger("tabcbm_sc").setLevel(logging.ERROR)
    adata = anndata.read_h5ad(data_file(KANG)) if task == "kang" else tcb.datasets.hexagon()
    options = KANG_OPTIONS if task == "kang" else {}
    started = time.perf_counter()
    cpu_started = time.process_time()
    if sampler == "paper":
        search = searched(adata, 0, as_published, **options)
        search(*METHODS[0])
    else:
        tcb.tl.propose_concepts(adata, **options)
    row: Row = {
        "task": task,
        "sampler": sampler,
        "seconds": time.perf_counter() - started,
        "cpu_seconds": time.process_time() - cpu_started,
    }
    if task == "kang":
        return row | _gene_lists(adata)
    return row | {"explanations": n_explained(adata.obsm["concepts"], EXPLANATIONS, every_proposal(adata))}


def published(seed: int) -> Rows:
    adata = tcb.datasets.hexagon(rng=seed)
    truth = adata.obsm["concepts"]
    free = searched(adata, seed, as_published)
    for method in METHODS:
        yield {
            "method": " ".join(method),
            "explanations": n_explained(truth, EXPLANATIONS, free(*method)),
            "concepts": n_matched(truth[CUTS], np.hstack(free(*method, "concept"))),
        }


def report_timing() -> None:
    calls = product(("hexagon", "kang"), ("default", "paper"))
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh:
        rows = [fresh.submit(timed, task, sampler).result() for task, sampler in calls]
    report("proposals_timing", rows, ["task", "sampler"])


def report_task(task: Callable[[int], Rows], n_seeds: int) -> None:
    rows = [{"seed": seed, **row} for seed in range(n_seeds) for row in task(seed)]
    report(f"proposals_{task.__name__}", rows, "method")
    by_method = pd.DataFrame(rows).drop(columns="seed").groupby("method", sort=False)
    spans = by_method.agg(["min", "max"])
    print(spans.round(3).to_string(), flush=True)


def main() -> None:
    tasks = {task.__name__: task for task in (hexagon, published, vitals, eicu, kang)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tasks", nargs="*", default=list(tasks), help=f"any of {', '.join(tasks)}")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--timing", action="store_true", help="time cold calls, each in a new process")
    arguments = parser.parse_args()
    unknown = set(arguments.tasks) - set(tasks)
    if unknown:
        parser.error(f"unknown tasks: {', '.join(sorted(unknown))}")
    if arguments.timing:
        report_timing()
        return
    logging.getLogger("tabcbm_sc").setLevel(logging.ERROR)
    for name in arguments.tasks:
        report_task(tasks[name], arguments.seeds)


if __name__ == "__main__":
    main()
