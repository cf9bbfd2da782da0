"""How often are genes listed for a label that has no effect?

``lists_genes`` is the share of such fits. Under a combined label, only concepts of the status count.
"""

import re
from collections.abc import Callable

import tabcbm_sc as tcb

from . import designs
from .designs import combined, kang_donors, plain, ten_a_side
from .runs import NULL_FITS, Figures, Settings, beside_edger, report_table
from .study import Study, fitted_genes, genes_by_concept

# How `tl.propose_concepts` says that there is nothing to explain. Any other error stops the benchmark.
_NO_EVIDENCE = re.compile("evidence|better than chance", re.IGNORECASE)


def status_genes(study: Study, seed: int) -> set[str]:
    """The genes of the concepts that explain the status, alone or together with the cell type."""
    study.fit(seed)
    concepts = study.cells.uns["tabcbm"]["concepts"]
    label_of = dict(zip(concepts["name"], concepts["label"], strict=True))
    lists = genes_by_concept(study.cells)
    return {gene for name in lists if "status" in label_of[name].split(" | ") for gene in lists[name]}


def proposed_genes(study: Study, seed: int) -> set[str]:
    try:
        tcb.tl.propose_concepts(study.cells, study.label, rng=seed)
    except ValueError as error:
        if _NO_EVIDENCE.search(str(error)):
            return set()
        raise
    return set(tcb.get.proposal_features_df(study.cells)["feature"])


ROWS: dict[str, tuple[Callable[[int], Study], Callable[[Study, int], set[str]]]] = {
    "plain label": (lambda seed: plain(ten_a_side(seed)), fitted_genes),
    "combined label": (lambda seed: combined(ten_a_side(seed)), status_genes),
    "within": (ten_a_side, fitted_genes),
    "paired, with a sample column": (designs.paired, fitted_genes),
    "paired, without a sample column": (designs.paired_without_sample_column, fitted_genes),
    "meaningless column name": (designs.unnamed_donors, fitted_genes),
    "unequal depth": (designs.unequal_depth, fitted_genes),
    "confounded batch of cells": (designs.batch_of_cells, fitted_genes),
    "confounded batch of donors": (designs.batch_of_donors, fitted_genes),
    "clusters of noise": (designs.clusters_of_noise, fitted_genes),
    "proposals": (lambda seed: plain(ten_a_side(seed)), proposed_genes),
    "Kang's donors, plain label": (lambda seed: plain(kang_donors(seed)), fitted_genes),
    "Kang's donors, within": (kang_donors, fitted_genes),
    "Kang's donors, combined label": (lambda seed: combined(kang_donors(seed)), status_genes),
    "unequal arms": (designs.unequal_arms, fitted_genes),
    "three groups": (designs.three_groups, fitted_genes),
    "dose": (designs.dose, fitted_genes),
    "two samples a donor": (designs.two_samples_a_donor, fitted_genes),
    "few cells": (designs.few_cells, fitted_genes),
    "one outlying case": (designs.outlying_donor, fitted_genes),
    "cytometry": (designs.shuffled_cytometry, fitted_genes),
}


def judge(listed: set[str], _planted: frozenset[str]) -> Figures:
    return {"lists_genes": float(bool(listed)), "n_genes": len(listed)}


def run(settings: Settings) -> None:
    rows = []
    for name, (make, find_genes) in ROWS.items():
        seeds = settings.seeds(name, NULL_FITS)
        rows += beside_edger(
            name, make, seeds, find_genes=find_genes, judge=judge, with_edger=settings.with_edger
        )
    report_table("null", rows, "method")
