"""The paper's eight tasks, split once for every method, and the arrays that baselines read."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from anndata import AnnData, read_h5ad
from sklearn.feature_selection import f_classif

import tabcbm_sc as tcb
from tabcbm_sc._data.table import SPECIAL_VALUES, listed
from tabcbm_sc.tl._concept_metrics.mask_metrics import g_auc

from ..common import T_CELLS, data_file, hold_out, paper_filters

MIN_CELLS = 10  # networks leave out genes seen in fewer training cells


@dataclass(frozen=True)
class Task:
    title: str
    load: Callable[[int], AnnData]
    n_concepts: int  # the true number, or else the paper's choice, which only baselines get
    supervised: tuple[int, ...] = ()  # numbers of annotated concepts; none without true concepts
    counts: bool = False
    coded: tuple[str, ...] = ()  # columns that the paper's networks read as categories


def _t_cells(seed: int) -> AnnData:
    adata = read_h5ad(data_file("zheng2017_sorted_pbmc.h5ad"))
    adata = adata[adata.obs["cell_type"].isin(T_CELLS)].copy()
    adata.obs = pd.DataFrame({"label": adata.obs["cell_type"]})
    return adata


def _higgs(*, high_level: bool) -> Callable[[int], AnnData]:
    return lambda seed: tcb.datasets.higgs(data_file("higgs_sample.csv.gz"), high_level=high_level)


TASKS = {
    "linear": Task("Synth-Linear", lambda seed: tcb.datasets.synth_linear(rng=seed), 2, (1, 2)),
    "nonlin": Task("Synth-Nonlin", lambda seed: tcb.datasets.synth_nonlin(rng=seed), 2, (1, 2)),
    "large": Task("Synth-Nonlin-Large", lambda seed: tcb.datasets.synth_nonlin_large(rng=seed), 5, (1, 3, 5)),
    "scrna": Task(
        "Synth-scRNA",
        lambda seed: paper_filters(tcb.datasets.synth_scrna(rng=seed)),
        11,
        (1, 6, 11),
        counts=True,
    ),
    "higgs_low": Task("Higgs, without high-level", _higgs(high_level=False), 8),
    "higgs_high": Task("Higgs, with high-level", _higgs(high_level=True), 8),
    "pbmc": Task("PBMC", _t_cells, 6, counts=True),
    "fico": Task(
        "FICO",
        lambda seed: tcb.datasets.fico(data_file("heloc_dataset_v1.csv")),
        4,
        coded=("MaxDelq2PublicRecLast12M", "MaxDelqEver"),
    ),
}
SYNTHETIC = [name for name, task in TASKS.items() if task.supervised]


class Split:
    """One task at one seed. Arrays hold all rows; what is fitted to make them sees only ``fit``."""

    def __init__(self, name: str, seed: int) -> None:
        self.task, self.seed = TASKS[name], seed
        self.train, self.held_out = hold_out(self.task.load(seed), seed)
        n = self.train.n_obs
        order = np.random.default_rng([seed, 1]).permutation(n)
        self.validation, self.fit = order[: n // 5], order[n // 5 :]
        self.test = n + np.arange(self.held_out.n_obs)
        labels = np.concatenate([part.obs["label"].astype(str) for part in (self.train, self.held_out)])
        self.y = np.unique(labels, return_inverse=True)[1]
        self.n_classes = int(self.y.max()) + 1
        self.size = {"n_rows": len(self.y), "n_features": self.train.n_vars}

    @cached_property
    def concepts(self) -> np.ndarray:
        return np.concatenate([part.obsm["concepts"] for part in (self.train, self.held_out)])

    def annotated(self, n: int) -> np.ndarray:
        """Positions of ``n`` true concepts, drawn at random and the same for every method."""
        return np.sort(np.random.default_rng([self.seed, 2]).permutation(self.task.n_concepts)[:n])

    @cached_property
    def values(self) -> np.ndarray:
        """What trees read: a table as it is, and counts normalised to the median total and logged."""
        parts = (self.train.X, self.held_out.X)
        if not self.task.counts:
            return np.concatenate(parts, dtype=np.float32)
        x = np.concatenate([part.toarray() for part in parts], dtype=np.float32)
        totals = x.sum(axis=1, keepdims=True)
        x *= np.median(totals[self.fit]) / totals
        return np.log1p(x, out=x)

    @cached_property
    def categorical(self) -> np.ndarray:
        return np.flatnonzero(self.train.var_names.isin(self.task.coded))

    @cached_property
    def usable(self) -> np.ndarray:
        """The columns of ``values`` that ``scaled`` starts with."""
        return np.flatnonzero(np.count_nonzero(self.values[self.fit], axis=0) >= MIN_CELLS * self.task.counts)

    @cached_property
    def scaled(self) -> np.ndarray:
        """What networks read: standardised columns, then an indicator for each category and special code."""
        if self.task.counts:
            x = self.values.take(self.usable, axis=1)
            # Dividing by the deviation alone would blow up the noise of rarely seen genes.
            return ((x - x[self.fit].mean(axis=0)) / (x[self.fit].std(axis=0) + 0.5)).clip(-10, 10)
        x, indicators = self.values.copy(), []
        for j, special in enumerate(listed(self.train.var, SPECIAL_VALUES)):
            seen = np.unique(x[self.fit, j]) if special or j in self.categorical else np.empty(0)
            states = seen if j in self.categorical else seen[np.isin(seen, special or [])]
            indicators.append(x[:, [j]] == states)
            x[np.isin(x[:, j], special or []), j] = np.nan
        x = (x - np.nanmean(x[self.fit], axis=0)) / np.nanstd(x[self.fit], axis=0)
        return np.hstack([np.nan_to_num(x).clip(-5, 5), *indicators], dtype=np.float32)

    def strongest(self, n: int) -> np.ndarray:
        """The ``n`` columns of ``scaled`` whose means differ most between classes, by F statistic."""
        return np.sort(np.argsort(-f_classif(self.scaled[self.fit], self.y[self.fit])[0])[:n])

    def g_auc(self, importance: np.ndarray, columns: np.ndarray) -> float:
        """How well the importances of some columns of ``values`` find the true features."""
        everywhere = np.zeros(self.train.n_vars)
        everywhere[columns] = importance
        return 100 * g_auc(everywhere, self.train.varm["concept_masks"])

    def accuracy(self, predicted: np.ndarray) -> float:
        return 100 * float((predicted == self.y[self.test]).mean())
