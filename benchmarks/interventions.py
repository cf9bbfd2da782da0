"""Held-out accuracy before and after correcting every concept, common or rare."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from anndata import AnnData

import tabcbm_sc as tcb

from .common import SEEDS, accuracy, hold_out, paper_filters, report


def corrected(adata: AnnData, seed: int, **options: Any) -> AnnData:
    training, held = hold_out(adata, seed)
    tcb.tl.tabcbm(training, "label", rng=seed, **options)
    tcb.tl.predict(held, training, reject=False)
    tcb.tl.intervene(held, "concepts")
    return held


def figures(held: AnnData) -> dict[str, float]:
    active = held[np.asarray(held.obs["activity"], bool)]
    return {
        "n_corrected": len(held.uns["tabcbm"]["intervention"]),
        "before": accuracy(held),
        "after": accuracy(held, predicted="tabcbm_intervened"),
        "n_active": active.n_obs,
        "active_before": accuracy(active),
        "active_after": accuracy(active, predicted="tabcbm_intervened"),
    }


def rare_program(n_types: int, n_vars: int, seed: int) -> Iterator[dict[str, Any]]:
    """The activity program is on in 1% of cells. Inverted, its annotation is 0 in those and 1 in the rest."""
    adata = paper_filters(
        tcb.datasets.synth_scrna(n_vars=n_vars, n_types=n_types, activity_fraction=0.01, rng=seed)
    )
    inverted = adata.copy()
    inverted.obsm["concepts"] = 1 - adata.obsm["concepts"]
    for task, data, known in (
        ("discovered", adata, None),
        ("discovered, inverted", inverted, None),
        ("supervised", adata, adata.obsm["concepts"][["activity_1"]]),
    ):
        held = corrected(data, seed, n_concepts=n_types + 1, known_concepts=known)
        yield {"task": f"1%, {n_types} types, {task}", **figures(held)}


def main() -> None:
    rows = []
    for seed in SEEDS:
        held = corrected(paper_filters(tcb.datasets.synth_scrna(rng=seed)), seed, n_concepts=11)
        rows.append({"task": "Synth-scRNA", "seed": seed, **figures(held)})
        rows += [
            {"seed": seed, **row} for size in ((10, 5000), (2, 2000)) for row in rare_program(*size, seed)
        ]
    report("interventions", rows, "task")


if __name__ == "__main__":
    main()
