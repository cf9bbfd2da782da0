"""Do fits on disjoint halves of Kang's donors list the same genes, as marker lists of the same lengths do?

Concepts are matched one to one by their scores on all cells. A pair marks the class that its scores follow
best: a cell type, or under the combined label also a condition or a combination. Each half then ranks that
class's genes by scanpy's t-test: from the most raised for ``markers``, and by absolute t for
``markers_up_or_down``, since a concept lists lowered genes too. Figures are mean Jaccard indices.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import scanpy as sc
from anndata import AnnData

import tabcbm_sc as tcb
from tabcbm_sc._stats.correlation import correlations

from ..common import kang, matched
from .designs import log_normalised
from .generators import is_in, stream
from .runs import POWER_FITS, Figures, Settings, repeated, report_table
from .study import genes_by_concept

LABELS = {"cell type": ["cell_type"], "type and condition": ["cell_type", "condition"]}
_MIN_CELLS = 2  # of a class in each half, for a t-test


class Half(NamedTuple):
    rows: np.ndarray  # a mask of all cells
    logged: AnnData
    lists: list[set[str]]  # of the concepts that have genes
    scores: np.ndarray  # all cells × those concepts


def fit_half(cells: AnnData, rows: np.ndarray, label: list[str], seed: int) -> Half:
    half = cells[rows].copy()
    del half.obs["label"]
    logged = log_normalised(half)
    tcb.tl.tabcbm(half, label, rng=seed)
    query = cells.copy()
    tcb.tl.predict(query, half, reject=False)
    lists = genes_by_concept(half)
    scores = tcb.get.scores_df(query)[list(lists)]
    return Half(rows, logged, list(lists.values()), scores.to_numpy())


def class_members(cells: AnnData, label: list[str], halves: list[Half]) -> np.ndarray:
    """Cells × the classes that both halves can test."""
    columns = label if len(label) == 1 else [*label, "label"]
    members = pd.get_dummies(cells.obs[columns]).to_numpy()
    smaller_size = np.min([members[half.rows].sum(axis=0) for half in halves], axis=0)
    return members[:, smaller_size >= _MIN_CELLS]


def t_statistics(half: Half, is_member: np.ndarray) -> pd.Series:
    half.logged.obs["side"] = pd.Categorical(np.where(is_member[half.rows], "inside", "outside"))
    sc.tl.rank_genes_groups(half.logged, "side", groups=["inside"], method="t-test")
    return sc.get.rank_genes_groups_df(half.logged, "inside").set_index("names")["scores"]


def jaccard(first: set[str], second: set[str]) -> float:
    return len(first & second) / len(first | second)


def compare_pair(halves: list[Half], concepts: tuple[int, int], members: np.ndarray) -> Figures:
    """``concepts`` has a position in each half."""
    sides = list(zip(halves, concepts, strict=True))
    scores = np.column_stack([half.scores[:, concept] for half, concept in sides])
    marked = correlations(scores, members).mean(axis=0).argmax()
    lists = [half.lists[concept] for half, concept in sides]
    raised = []
    changed = []
    for half, genes in zip(halves, lists, strict=True):
        t = t_statistics(half, members[:, marked])
        raised.append(set(t.nlargest(len(genes)).index))
        changed.append(set(t.abs().nlargest(len(genes)).index))
    return {
        "tabcbm": jaccard(*lists),
        "markers": jaccard(*raised),
        "markers_up_or_down": jaccard(*changed),
        "n_genes": np.mean([len(genes) for genes in lists]),
    }


def agreement(label: list[str], seed: int) -> Figures:
    cells = kang()
    donors = stream("halves", seed).permutation(cells.obs["donor"].cat.categories)
    halves = [fit_half(cells, is_in(cells, "donor", *part), label, seed) for part in np.split(donors, 2)]
    members = class_members(cells, label, halves)
    in_first, in_second, _ = matched(halves[0].scores, halves[1].scores)
    pairs = [compare_pair(halves, concepts, members) for concepts in zip(in_first, in_second, strict=True)]
    n_unmatched = abs(len(halves[0].lists) - len(halves[1].lists))
    return pd.DataFrame(pairs).mean().to_dict() | {"n_pairs": len(pairs), "n_unmatched": n_unmatched}


def run(settings: Settings) -> None:
    rows = []
    for name, label in LABELS.items():
        rows += repeated(name, partial(agreement, label), settings.seeds(name, POWER_FITS))
    report_table("halves", rows)
