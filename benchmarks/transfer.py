"""Does a model of one study label another honestly?

A reference lacks one lineage in turn, or none, and labels every cell of another study. Blood is labelled
twice: by each study's own fine types, and by lineage. Fine types differ between the studies, so a guess
counts as right if it has the right lineage, and its confidence is that lineage's total probability.
"""

from collections.abc import Iterator

import anndata as ad
import numpy as np
import pandas as pd
from scipy import sparse

import tabcbm_sc as tcb

from .common import data_file, report

BLOOD = ("B", "Mono", "NK", "T")
# The first pattern that a type's name matches gives its lineage. Any other type is a lineage of its own.
LINEAGES = {"B": r"\bB\b", "Mono": r"Mono|^DC$", "NK": r"\bNK\b", "T": r"\bT\b|Cytotoxic|Memory"}
LEAST_CELLS = 5
BINS = 10


def read(name: str) -> ad.AnnData:
    adata = ad.read_h5ad(data_file(f"{name}.h5ad"))
    types = adata.obs["cell_type"].astype(str)
    matches = [types.str.contains(pattern) for pattern in LINEAGES.values()]
    adata.obs["lineage"] = np.select(matches, list(LINEAGES), types)
    return adata


def pairs() -> Iterator[tuple[str, str, ad.AnnData, ad.AnnData]]:
    """Each task's name, its label, the reference and the query."""
    zheng, kang, pancreas = map(read, ("zheng2017_sorted_pbmc", "kang2018_ifnb", "pancreas_five_studies"))
    for label in ("cell_type", "lineage"):
        yield "Zheng to Kang", label, zheng, kang[kang.obs["condition"] == "ctrl"].copy()
        yield "Kang to Zheng", label, kang, zheng
    for study in pancreas.obs["study"].unique():
        is_query = pancreas.obs["study"] == study
        yield "Pancreas", "cell_type", pancreas[~is_query], pancreas[is_query].copy()


def judged(query: ad.AnnData, reference: ad.AnnData, label: str) -> pd.DataFrame:
    """A row for each cell."""
    scored = tcb.tl.predict(query, reference, copy=True)
    classes = scored.uns["tabcbm"]["classes"]
    lineages = reference.obs.groupby(reference.obs[label].astype(str))["lineage"].first()[classes].to_numpy()
    proba = scored.obsm["tabcbm_proba"]
    guess = lineages[proba.argmax(axis=1)]
    truth = query.obs["lineage"].to_numpy()
    return pd.DataFrame(
        {
            "lineage": truth,
            "familiar": np.isin(truth, lineages),
            "right": guess == truth,
            "confidence": (proba * (lineages == guess[:, None])).sum(axis=1),
            "unassigned": (scored.obs["tabcbm_pred"] == "Unassigned").to_numpy(),
        }
    )


def with_fewer_genes(query: ad.AnnData) -> dict[str, ad.AnnData]:
    kept = np.random.default_rng(0).random(query.n_vars) > 1 / 3
    padded = query.copy()
    padded.X = sparse.csr_matrix(padded.X.multiply(kept))
    return {"lacking": query[:, kept].copy(), "padded": padded}


def calibration_error(cells: pd.DataFrame) -> float:
    bins = (cells["confidence"] * BINS).astype(int).clip(upper=BINS - 1)
    return float((cells["confidence"] - cells["right"]).groupby(bins).sum().abs().sum() / len(cells))


def all_cells() -> pd.DataFrame:
    tables = []
    for task, label, whole, query in pairs():
        sizes = query.obs["lineage"].value_counts()
        lineages = sizes.index[sizes >= LEAST_CELLS] if task == "Pancreas" else BLOOD
        for left_out in ("", *lineages):
            reference = whole[whole.obs["lineage"] != left_out].copy()
            tcb.tl.tabcbm(reference, label)
            queries = {"whole": query} | ({} if left_out else with_fewer_genes(query))
            for genes, cells in queries.items():
                table = judged(cells, reference, label)
                tables.append(table.assign(task=task, label=label, left_out=left_out, genes=genes))
    return pd.concat(tables, ignore_index=True)


def main() -> None:
    rows = []
    for (task, label), cells in all_cells().groupby(["task", "label"], sort=False):
        whole = cells[cells["genes"] == "whole"]
        unseen = whole[whole["lineage"] == whole["left_out"]]
        complete = whole[whole["left_out"] == ""]
        assigned = complete[~complete["unassigned"]]
        known = cells[cells["familiar"] & (cells["left_out"] == "")]
        figures = {
            **unseen.groupby("lineage")["unassigned"].mean().add_prefix("unassigned: "),
            "unassigned: all left out": unseen["unassigned"].mean(),
            "unassigned: never in the reference": complete.query("not familiar")["unassigned"].mean(),
            "unassigned: familiar": whole.query("familiar")["unassigned"].mean(),
            "calibration error": calibration_error(assigned),
            "calibration error, familiar": calibration_error(assigned.query("familiar")),
            **known.groupby("genes")["right"].mean().add_prefix("accuracy, "),
            **known.groupby("genes")["unassigned"].mean().add_prefix("familiar unassigned, "),
        }
        rows += [
            {"task": task, "label": label, "figure": name, "value": one} for name, one in figures.items()
        ]
    report("transfer", rows, ["task", "label", "figure"])


if __name__ == "__main__":
    main()
