"""A study, with how TabCBM and edgeR are to analyse it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from anndata import AnnData

import tabcbm_sc as tcb


@dataclass(frozen=True)
class Pseudobulk:
    """The analysis that someone who knows the design would ask of edgeR."""

    sample: tuple[str, ...] = ("donor",)  # the obs columns whose combinations are summed
    tested: str = "status"
    adjusted_for: tuple[str, ...] = ()
    by_type: bool = True


@dataclass(frozen=True)
class Study:
    cells: AnnData
    label: str | list[str] = "status"
    options: Mapping[str, Any] = field(default_factory=lambda: {"within": "cell_type"})
    pseudobulk: Pseudobulk | None = field(default_factory=Pseudobulk)  # None without replicates
    planted: frozenset[str] = frozenset()

    def fit(self, seed: int) -> None:
        tcb.tl.tabcbm(self.cells, self.label, rng=seed, **self.options)


def fitted_genes(study: Study, seed: int) -> set[str]:
    """Fit, and return every gene that is listed."""
    study.fit(seed)
    return set(tcb.get.features_df(study.cells)["feature"])


def genes_by_concept(fitted: AnnData) -> dict[str, set[str]]:
    """The concepts that list genes, by name."""
    features = tcb.get.features_df(fitted)
    return {name: set(rows["feature"]) for name, rows in features.groupby("concept", observed=True)}
