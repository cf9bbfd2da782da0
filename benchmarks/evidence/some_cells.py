"""Genes that rise in only some of the cases' cells of one type.

``share`` is what the fit reports, and ``cell_auc`` how well that concept's score finds the very cells among
those of their type. Fits without such a concept are left out of both means.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from sklearn.metrics import roc_auc_score

from . import generators
from .designs import kang_donors, ten_a_side
from .generators import CASE, is_in, stream
from .power import COMMON, judge
from .runs import POWER_FITS, Figures, Row, Settings, beside_edger, report_table
from .study import Study, fitted_genes

_GENES = 40


class Effect(NamedTuple):
    design: Callable[[int], Study]
    cell_type: str
    fold: float
    share: float

    def responding(self, study: Study, seed: int) -> np.ndarray:
        cells = study.cells
        may_respond = is_in(cells, "cell_type", self.cell_type) & is_in(cells, "status", CASE)
        return may_respond & (stream("responding cells", seed).random(cells.n_obs) < self.share)

    def study(self, seed: int) -> Study:
        study = self.design(seed)
        folds = np.where(self.responding(study, seed), self.fold, 1.0)
        planted = generators.plant_folds(study.cells, self.cell_type, _GENES, folds, seed)
        return replace(study, planted=frozenset(planted))

    def of_cells(self, fitted: Study, seed: int) -> Figures:
        shares = fitted.cells.uns["tabcbm"]["concepts"]["share"].to_numpy()
        if np.isnan(shares).all():
            return {}
        concept = np.nanargmax(shares)
        of_type = is_in(fitted.cells, "cell_type", self.cell_type)
        scores = np.asarray(fitted.cells.obsm["X_tabcbm"])[of_type, concept]
        auc = roc_auc_score(self.responding(fitted, seed)[of_type], scores)
        return {"share": shares[concept], "cell_auc": auc}


ROWS = {
    "10 v 10, up 2 in 5% of T cells": Effect(ten_a_side, COMMON, 2, 0.05),
    "10 v 10, up 2 in 10% of T cells": Effect(ten_a_side, COMMON, 2, 0.1),
    "10 v 10, up 2 in 20% of T cells": Effect(ten_a_side, COMMON, 2, 0.2),
    "10 v 10, up 2 in 40% of T cells": Effect(ten_a_side, COMMON, 2, 0.4),
    "10 v 10, up 2 in 20% of B cells": Effect(ten_a_side, "B cell", 2, 0.2),
    "4 v 4, up 3 in 20% of T cells": Effect(kang_donors, "T", 3, 0.2),
    "4 v 4, up 3 in 20% of monocytes": Effect(kang_donors, "Mono", 3, 0.2),
}


def _rows(name: str, effect: Effect, settings: Settings) -> list[Row]:
    of_cells = {}

    def find_genes(study: Study, seed: int) -> set[str]:
        genes = fitted_genes(study, seed)
        of_cells[seed] = effect.of_cells(study, seed)
        return genes

    seeds = settings.seeds(name, POWER_FITS)
    rows = beside_edger(
        name, effect.study, seeds, find_genes=find_genes, judge=judge, with_edger=settings.with_edger
    )
    return [row | of_cells[row["seed"]] if row["method"] == "tabcbm" else row for row in rows]


def run(settings: Settings) -> None:
    rows = [row for name, effect in ROWS.items() for row in _rows(name, effect, settings)]
    report_table("some_cells", rows, "method")
