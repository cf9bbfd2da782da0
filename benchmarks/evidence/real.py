"""Are the known effects of real experiments found?"""

from functools import partial

import pandas as pd
from anndata import AnnData

import tabcbm_sc as tcb

from ..common import SEEDS
from . import generators
from .generators import CASE, is_in, stream
from .runs import NULL_FITS, POWER_FITS, Figures, Settings, repeated, report_table
from .study import Study, fitted_genes, genes_by_concept

# Induced by interferon β in every type of blood cell.
_INTERFERON = {"IFI6", "IFIT1", "IFIT3", "ISG15", "ISG20", "LY6E", "MX1"}
_ENOUGH_STIMULATED = 40  # cells: ten for each case
_METALLOTHIONEINS = {"MT1X", "MT2A"}  # induced by panobinostat
_PATHWAY = ("IFNGR1", "IFNGR2", "JAK2", "STAT1")  # without any of them, a cell cannot answer interferon γ
_NON_TARGETING = "non-targeting"
_CLEAR_GUIDE = 0.8  # the share of a cell's guide counts from which its target is certain
_POSING_GUIDES = 3  # of nine, so that most control cells stay controls


def common_types() -> list[str]:
    """Those with enough stimulated cells in all eight donors. A study gets about half of these cells."""
    obs = generators.read(generators.KANG).obs
    sizes = obs.loc[obs["condition"] == "stim", "cell_type"].value_counts()
    return list(sizes.index[sizes >= _ENOUGH_STIMULATED])


def interferon(cell_type: str, seed: int) -> Figures:
    """It is ``found`` if most of the known genes are listed. ``enough_cells`` is of the study itself."""
    cells = generators.interferon_in([cell_type], seed)
    n_stimulated = int((is_in(cells, "cell_type", cell_type) & is_in(cells, "status", CASE)).sum())
    known_share = len(fitted_genes(Study(cells), seed) & _INTERFERON) / len(_INTERFERON)
    is_found = known_share > 0.5
    return {
        "enough_cells": n_stimulated >= _ENOUGH_STIMULATED,
        "stimulated_cells": n_stimulated,
        "found": float(is_found),
        "known_genes": known_share,
        "relevant_in_type": float(is_found and most_relevant_stratum(cells) == cell_type),
    }


def most_relevant_stratum(fitted: AnnData) -> str:
    """For the concept that lists the most interferon genes."""
    lists = genes_by_concept(fitted)
    name = max(lists, key=lambda name: len(lists[name] & _INTERFERON))
    position = list(fitted.uns["tabcbm"]["concepts"]["name"]).index(name)
    table = fitted.uns["tabcbm"]["relevance_by_stratum"]
    relevance = table[table["concept"] == position].set_index("stratum")["relevance"]
    return relevance.idxmax()


def glioblastoma(seed: int) -> Figures:
    cells = generators.read("gbm_panobinostat.h5ad")
    listed = fitted_genes(Study(cells, "condition", {"gene_symbols": "symbol"}), seed)
    return {
        "lists_MT1X_and_MT2A": float(_METALLOTHIONEINS.issubset(listed)),
        "pairing_found": float(cells.uns["tabcbm"]["evidence"]["paired"].any()),
        "n_genes": len(listed),
    }


def cytometry(seed: int) -> Figures:
    folds = tcb.tl.cross_validate(generators.read("covid_flow.h5ad"), "condition", rng=seed)
    by_model = folds.groupby("model", sort=False)["sample_auc"].first()
    return by_model.add_prefix("sample_auc_").to_dict()


def screen_cells() -> AnnData:
    cells = generators.read("papalexi2021_screen.h5ad")
    return cells[cells.obs["guide_frac"] > _CLEAR_GUIDE].copy()


def significant_targets(cells: AnnData, seed: int) -> pd.Series:
    """Whether each target differs from the controls."""
    tcb.tl.tabcbm(cells, "target", control=_NON_TARGETING, rng=seed)
    return cells.uns["tabcbm"]["evidence"].groupby("group", observed=True)["significant"].any()


def screen(seed: int) -> Figures:
    is_significant = significant_targets(screen_cells(), seed)
    pathway = {target: float(is_significant[target]) for target in _PATHWAY}
    return pathway | {"significant_targets": int(is_significant.sum())}


def posing_guides(seed: int) -> Figures:
    """In the whole screen, some control guides are each named as a target of their own."""
    cells = screen_cells()
    guides = cells.obs["guide"].astype(str)
    controls = sorted(set(guides[is_in(cells, "target", _NON_TARGETING)]))
    posing = stream("posing guides", seed).choice(controls, _POSING_GUIDES, replace=False)
    cells.obs["target"] = guides.where(guides.isin(posing), cells.obs["target"].astype(str))
    return {"significant": significant_targets(cells, seed)[posing].mean()}


def run(settings: Settings) -> None:
    rows = []
    for cell_type in common_types():
        name = f"interferon in {cell_type}"
        rows += repeated(name, partial(interferon, cell_type), settings.seeds(name, POWER_FITS))
    report_table("interferon", rows, "enough_cells")

    # The first three are one study each, which a seed only splits and starts anew.
    for measure, n_fits in (
        (glioblastoma, len(SEEDS)),
        (cytometry, len(SEEDS)),
        (screen, len(SEEDS)),
        (posing_guides, NULL_FITS),
    ):
        name = measure.__name__
        report_table(name, repeated(name, measure, settings.seeds(name, n_fits)))
