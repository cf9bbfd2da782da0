"""Case and control studies with a known truth, made from real counts.

Each has ``cell_type``, ``donor`` and ``status`` in obs. Effects come from binomial thinning, which keeps the
noise of real counts. Other modules call these functions as ``generators.NAME``, so that a script can
replace them.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np
import pandas as pd
from anndata import AnnData, read_h5ad
from scipy import sparse

from ..common import T_CELLS, data_file

KANG = "kang2018_ifnb.h5ad"
ZHENG = "zheng2017_sorted_pbmc.h5ad"
CASE = "case"
CONTROL = "control"

# Kang's types, merged until most donors have cells of each. The three rarest are left out.
_KANG_LINEAGES = {
    "T": ("CD4 Naive T", "CD4 Memory T", "CD8 T", "T activated"),
    "B": ("B", "B Activated"),
    "NK": ("NK",),
    "Mono": ("CD14 Mono",),
    "CD16": ("CD16 Mono",),
    "DC": ("DC",),
}
# The cells in which a gene must be detected. Rarer genes would only slow the fits.
_DETECTED_IN_KANG = 10
_DETECTED_IN_ZHENG = 30
_DETECTED_IN_POPULATION = 3

_DONOR_SPREAD = 0.15  # of a gene's log level between donors
_HEADROOM = 0.75  # the typical share of molecules kept, which lets a level lie above the typical one too
_PLANTABLE = 0.5  # counts a cell, on average: scarcer genes are beyond any method at these sizes


@cache
def _stored(name: str) -> AnnData:
    return read_h5ad(data_file(name))


def read(name: str) -> AnnData:
    return _stored(name).copy()


def stream(purpose: str, seed: int) -> np.random.Generator:
    """Random numbers that are independent of those for any other purpose with the same seed."""
    return np.random.default_rng([seed, *purpose.encode()])


def is_in(cells: AnnData, column: str, *values: str) -> np.ndarray:
    return cells.obs[column].isin(values).to_numpy()


def status_of(is_case: np.ndarray) -> np.ndarray:
    return np.where(is_case, CASE, CONTROL)


def _with_detected_genes(cells: AnnData, min_cells: int) -> AnnData:
    n_cells = sparse.csr_matrix(cells.X).getnnz(axis=0)
    return cells[:, n_cells >= min_cells].copy()


def thin(cells: AnnData, groups: np.ndarray, kept: np.ndarray, rng: np.random.Generator) -> None:
    """Drop molecules at random. ``groups`` has each cell's row of ``kept``, the chances for each gene."""
    counts = sparse.csr_matrix(cells.X, dtype=np.float32, copy=True)
    group_of_value = np.repeat(groups.astype(int), np.diff(counts.indptr))
    chances = kept[group_of_value, counts.indices]
    counts.data[:] = rng.binomial(counts.data.astype(int), chances)
    counts.eliminate_zeros()
    cells.X = counts


def give_own_levels(cells: AnnData, column: str, spread: float, rng: np.random.Generator) -> None:
    """Give each value of an obs column its own level of every gene, with this spread on the log scale."""
    groups, names = pd.factorize(cells.obs[column], sort=True)
    levels = rng.lognormal(sigma=spread, size=(len(names), cells.n_vars))
    thin(cells, groups, np.minimum(_HEADROOM * levels, 1), rng)


def real_donors(n: int, seed: int) -> AnnData:
    """Unstimulated cells of Kang's donors, of whom ``n`` (at most 4) are called cases and ``n`` controls."""
    lineage_of = {kind: lineage for lineage, kinds in _KANG_LINEAGES.items() for kind in kinds}
    cells = _stored(KANG)
    usable = is_in(cells, "condition", "ctrl") & is_in(cells, "cell_type", *lineage_of)
    cells = _with_detected_genes(cells[usable], _DETECTED_IN_KANG)
    cells.obs = cells.obs[["cell_type", "donor"]].astype(str)
    cells.obs["cell_type"] = cells.obs["cell_type"].map(lineage_of)

    donors = stream("real donors", seed).choice(np.unique(cells.obs["donor"]), 2 * n, replace=False)
    cells.obs["status"] = status_of(is_in(cells, "donor", *donors[:n]))
    return cells[is_in(cells, "donor", *donors)].copy()


def dealt_donors(n: int, seed: int) -> AnnData:
    """Zheng's one donor, made into ``n`` cases and ``n`` controls who differ only as donors do."""
    rng = stream("dealt donors", seed)
    cells = _with_detected_genes(_stored(ZHENG), _DETECTED_IN_ZHENG)
    numbers = rng.integers(2 * n, size=cells.n_obs)
    cells.obs = cells.obs[["lineage"]].astype(str).rename(columns={"lineage": "cell_type"})
    cells.obs["donor"] = [f"donor_{number}" for number in numbers]
    cells.obs["status"] = status_of(numbers < n)
    give_own_levels(cells, "donor", _DONOR_SPREAD, rng)
    return cells


def plant(cells: AnnData, cell_type: str, n_genes: int, fold: float, seed: int) -> set[str]:
    """Make random genes ``fold`` times as high in the cases' cells of one type, and return them."""
    is_affected = is_in(cells, "cell_type", cell_type) & is_in(cells, "status", CASE)
    return plant_folds(cells, cell_type, n_genes, np.where(is_affected, fold, 1.0), seed)


def plant_folds(cells: AnnData, cell_type: str, n_genes: int, folds: np.ndarray, seed: int) -> set[str]:
    """Scale random genes that this type expresses by a fold for each cell, and return them."""
    rng = stream("planted genes", seed)
    of_type = cells.X[is_in(cells, "cell_type", cell_type)]
    means = np.ravel(of_type.mean(axis=0))
    genes = rng.choice(np.flatnonzero(means >= _PLANTABLE), n_genes, replace=False)

    # Thinning cannot add molecules, so the cells of the highest fold keep all, and the others lose some.
    distinct, groups = np.unique(folds, return_inverse=True)
    kept = np.ones((len(distinct), cells.n_vars))
    kept[:, genes] = distinct[:, None] / distinct.max()
    thin(cells, groups, kept, rng)
    return set(cells.var_names[genes])


def shallower_cases(cells: AnnData, keep: float, seed: int) -> AnnData:
    """The same cells, with the cases sequenced to the share ``keep`` of their depth."""
    kept = np.ones((2, cells.n_vars))
    kept[1] = keep
    thin(cells, is_in(cells, "status", CASE), kept, stream("depth", seed))
    return cells


def interferon_in(cell_types: Sequence[str], seed: int) -> AnnData:
    """Four of Kang's donors as cases, who have stimulated cells of these types. All others are unstimulated.

    Donors alternate between the arms in order of size, which evens the arms. So there are two such studies.
    """
    cells = read(KANG)
    by_size = cells.obs["donor"].value_counts().index
    cases = [donor for rank, donor in enumerate(by_size) if rank % 2 == seed % 2]
    is_case = is_in(cells, "donor", *cases)
    responds = is_case & is_in(cells, "cell_type", *cell_types)
    is_stimulated = is_in(cells, "condition", "stim")
    cells.obs = cells.obs[["cell_type", "donor"]].assign(status=status_of(is_case))
    return cells[is_stimulated == responds].copy()


def one_population(seed: int, n_cells: int = 1000) -> AnnData:
    """Cells that differ only in depth and sampling noise, modelled on Zheng's naive T cells. obs is empty."""
    rng = stream("one population", seed)
    zheng = _stored(ZHENG)
    naive = _with_detected_genes(zheng[is_in(zheng, "cell_type", T_CELLS[0])], _DETECTED_IN_POPULATION)
    real_counts = naive.X.toarray().astype(int)
    shares = real_counts.sum(axis=0) / real_counts.sum()
    depths = rng.choice(real_counts.sum(axis=1), n_cells)
    cells = AnnData(sparse.csr_matrix(rng.multinomial(depths, shares), dtype=np.float32))
    cells.var_names = naive.var_names
    return _with_detected_genes(cells, _DETECTED_IN_POPULATION)
