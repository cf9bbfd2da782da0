"""Other lists for one concept of a fit, and what becomes of a chosen proposal.

python -m benchmarks.proposed_lists [lists] [donors] [choices] [--seeds N]
"""

import argparse
import logging
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
from anndata import AnnData, read_h5ad

import tabcbm_sc as tcb
from tabcbm_sc._proposals.instead.judging import Judge
from tabcbm_sc._proposals.instead.lists import screen, weighed
from tabcbm_sc._proposals.instead.propose import propose_instead
from tabcbm_sc._proposals.instead.vacancy import Fit, read_vacancy
from tabcbm_sc._store.gene_lists import gene_lists
from tabcbm_sc._store.read import Result, read
from tabcbm_sc._store.scored import ScoredMatrix

from .common import SEEDS, data_file, kang, matched, report
from .evidence import generators
from .evidence.study import genes_by_concept

type Row = dict[str, object]

N_LISTS = 3
N_GENES = 10
MOUSE = "mouse_endocrinogenesis.h5ad"
# The data and the label of each fit.
FITS: dict[str, Callable[[int], tuple[AnnData, object]]] = {
    "Kang": lambda _: (kang(), ["cell_type", "condition"]),
    "mouse": lambda _: (read_h5ad(data_file(MOUSE)), "cell_type"),
    "mouse, no label": lambda _: (read_h5ad(data_file(MOUSE)), False),
    "Synth-scRNA": lambda seed: (tcb.datasets.synth_scrna(rng=seed), "label"),
}


def _fit_of(result: Result) -> Fit:
    scored = ScoredMatrix(result)
    return Fit(result, scored.bound, scored.source)


def _in_tens(result: Result, concept: int) -> Iterator[tuple[np.ndarray, dict[str, float]]]:
    """The rival: the concept's own genes, ten at a time by their loadings, and weighed as proposals are."""
    vacancy = read_vacancy(_fit_of(result), concept, N_GENES, None, np.random.default_rng(0))
    model = result.model
    own = np.intersect1d(gene_lists(model)[concept], vacancy.features)
    own = own[np.argsort(-np.abs(model.loadings[own, concept]), kind="stable")][: N_LISTS * N_GENES]
    x = vacancy.data.features.dense(pd.Index(vacancy.features).get_indexer(own))
    candidates = replace(screen(vacancy), x=x, signs=np.sign(model.loadings[own, concept]))
    judge = Judge(vacancy)
    for first in range(0, len(own), N_GENES):
        members = np.arange(len(own))[first : first + N_GENES]
        scores = weighed(vacancy, candidates, members).scores(x, vacancy.strata[vacancy.rows])
        yield own[members], judge.figures(scores)


def _programs(adata: AnnData) -> dict[int, np.ndarray]:
    """In a simulation, the genes of each concept's true program."""
    if "concept_masks" not in adata.varm:
        return {}
    ours, theirs, _ = matched(adata.obsm["X_tabcbm"], adata.obsm["concepts"])
    masks = np.asarray(adata.varm["concept_masks"], bool)
    return {concept: masks[:, program] for concept, program in zip(ours, theirs, strict=True)}


def _lists_of(adata: AnnData) -> Iterator[Row]:
    """A row for each proposal of each concept, and one for the rival of the same rank."""
    result = read(adata, "tabcbm")
    programs = _programs(adata)
    for concept in range(len(result.names)):
        try:
            tcb.tl.propose_concepts(adata, instead_of=concept, n_proposals=N_LISTS, n_genes=N_GENES)
        except ValueError as error:
            print(error)
            continue
        stored = adata.uns["proposals"]
        own_gain = stored["baselines"].iloc[0].get("gain", np.nan)
        lists = [np.flatnonzero(weights) for weights in adata.varm["proposals_weights"].T]
        proposed = zip(lists, stored["table"].to_dict("records"), strict=True)
        for rank, pair in enumerate(zip(proposed, _in_tens(result, concept), strict=False), 1):
            for method, (genes, figures) in zip(("proposed", "own list in tens"), pair, strict=True):
                yield {
                    "list": rank,
                    "method": method,
                    "correlation": figures["correlation"],
                    "partial_correlation": figures["partial_correlation"],
                    "gain": figures.get("gain", np.nan),
                    "own_gain": own_gain,
                    "true_genes": programs[concept][genes].mean() if concept in programs else np.nan,
                }


def lists(seed: int) -> Iterator[Row]:
    for task, make in FITS.items():
        adata, label = make(seed)
        tcb.tl.tabcbm(adata, label, rng=seed)
        n_concepts = adata.obsm["X_tabcbm"].shape[1]
        for (rank, method), rows in pd.DataFrame(_lists_of(adata)).groupby(["list", "method"], sort=False):
            means = rows.mean(numeric_only=True)
            yield {
                "task": task,
                "list": rank,
                "method": method,
                "share_of_concepts": len(rows) / n_concepts,
                "share_of_gain": means["gain"] / means["own_gain"],
                **means[["correlation", "partial_correlation", "true_genes"]],
            }


def donors(seed: int) -> Iterator[Row]:
    """Four cases and four controls, who differ in every gene as donors do, and in 40 by their status."""
    cells = generators.dealt_donors(4, seed)
    cells.obs["cell_type"] = "all"
    generators.give_own_levels(cells, "donor", 0.3, generators.stream("more noise", seed))
    planted = generators.plant(cells, "all", 40, 4, seed)
    tcb.tl.tabcbm(cells, "status", n_concepts=1, rng=seed)
    result = read(cells, "tabcbm")
    every_gene = replace(result, model=replace(result.model, qvals=np.zeros_like(result.model.masks)))
    listed = {"own list": tcb.get.features_df(cells)["feature"]}
    for method, one in (("proposed", result), ("without the fit's tests", every_gene)):
        rng = np.random.default_rng(seed)
        proposed = propose_instead(_fit_of(one), 0, n_proposals=20, n_genes=N_GENES, mask_var=None, rng=rng)
        listed[method] = proposed.features["feature"]
    for method, genes in listed.items():
        yield {"method": method, "genes": len(genes), "not_planted": (~genes.isin(planted)).sum()}


def _outcome(chosen: list[set[str]], models: list[AnnData], concept: Callable[[int], str]) -> Row:
    """What three models made of three choices."""
    ended = [genes_by_concept(model)[concept(number)] for number, model in enumerate(models)]

    def overlap(sets: list[set[str]]) -> float:
        return float(np.mean([len(a & b) / len(a | b) for a, b in combinations(sets, 2)]))

    return {
        "overlap_chosen": overlap(chosen),
        "overlap_in_models": overlap(ended),
        "exactly_as_chosen": sum(a == b for a, b in zip(chosen, ended, strict=True)),
        "genes": np.mean([len(genes) for genes in ended]),
        "accuracy": np.mean([model.uns["tabcbm"]["metrics"]["accuracy"] for model in models]),
    }


def choices(seed: int) -> Iterator[Row]:
    """The first three proposals on Kang go into three models, in each documented way."""
    numbers = range(N_LISTS)
    adata = kang()
    tcb.tl.propose_concepts(adata, "condition", n_concepts=1, rng=seed)
    sets = [tcb.get.proposal_gene_sets(adata, number) for number in numbers]
    chosen = [set(*one.values()) for one in sets]
    ways = {
        "known_concepts": [
            {"n_concepts": 1, "known_concepts": tcb.get.proposal_df(adata, number)} for number in numbers
        ],
        "gene_sets, fixed": [{"gene_sets": one, "gene_set_mode": "fixed"} for one in sets],
    }
    for method, options in ways.items():
        models = [tcb.tl.tabcbm(adata, "condition", copy=True, rng=seed, **one) for one in options]
        yield {"method": method, **_outcome(chosen, models, "proposal_{}_0".format)}
    tcb.tl.tabcbm(adata, "condition", rng=seed)
    own = adata.uns["tabcbm"]["concepts"]["name"].tolist()
    models = [tcb.tl.edit_concepts(adata, drop=own, genes=one, copy=True, rng=seed) for one in sets]
    yield {"method": "edit_concepts", **_outcome(chosen, models, "proposal_{}_0".format)}

    tcb.tl.tabcbm(adata, ["cell_type", "condition"], rng=seed)
    concepts = adata.uns["tabcbm"]["concepts"].query("label == 'condition'")
    name = concepts["name"][concepts["relevance"].idxmax()]
    tcb.tl.propose_concepts(adata, instead_of=name, rng=seed)
    sets = [tcb.get.proposal_gene_sets(adata, number) for number in numbers]
    models = [tcb.tl.edit_concepts(adata, genes=one, copy=True, rng=seed) for one in sets]
    yield {
        "method": "instead_of, edit_concepts",
        **_outcome([set(one[name]) for one in sets], models, lambda _: name),
        "foretold": adata.uns["proposals"]["table"]["accuracy"][:N_LISTS].mean(),
        "unedited": adata.uns["tabcbm"]["metrics"]["accuracy"],
    }


def main() -> None:
    tasks = {task.__name__: task for task in (lists, donors, choices)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tasks", nargs="*", choices=list(tasks))
    parser.add_argument("--seeds", type=int, default=len(SEEDS))
    arguments = parser.parse_args()
    logging.getLogger("tabcbm_sc").setLevel(logging.ERROR)
    for name in arguments.tasks or tasks:
        rows = [{"seed": seed, **row} for seed in range(arguments.seeds) for row in tasks[name](seed)]
        report(f"proposed_{name}", rows, ["task", "list", "method"] if name == "lists" else "method")


if __name__ == "__main__":
    main()
