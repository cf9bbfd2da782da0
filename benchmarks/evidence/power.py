"""How many planted genes are listed, and how many listed genes were planted?

An effect is ``found`` if any of its genes is listed. A fit that lists nothing has a recall of 0 and no
precision, so it is left out of the mean precision.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from . import designs, generators
from .designs import kang_donors, ten_a_side
from .generators import CASE, is_in
from .runs import POWER_FITS, Figures, Settings, beside_edger, report_table
from .study import Study, fitted_genes

COMMON = "T cell"  # 39% of Zheng's cells
RARE = "CD14+"  # 4%, which is 8 cells a donor at 10 against 10


class Effect(NamedTuple):
    design: Callable[[int], Study]
    cell_type: str
    n_genes: int
    fold: float  # of cases over controls, or of the highest dose over none

    def study(self, seed: int) -> Study:
        study = self.design(seed)
        return replace(study, planted=frozenset(self._plant(study, seed)))

    def _plant(self, study: Study, seed: int) -> set[str]:
        cells = study.cells
        if study.label == "dose":
            exposure = cells.obs["dose"].to_numpy()
        elif self.fold < 1:
            exposure = is_in(cells, "status", CASE)
        else:
            return generators.plant(cells, self.cell_type, self.n_genes, self.fold, seed)
        folds = self.fold ** (exposure * is_in(cells, "cell_type", self.cell_type))
        return generators.plant_folds(cells, self.cell_type, self.n_genes, folds, seed)


ROWS = {
    "4 v 4, 40 genes up 4, T cells": Effect(kang_donors, "T", 40, 4),
    "4 v 4, 40 genes up 4, monocytes": Effect(kang_donors, "Mono", 40, 4),
    "4 v 4, 100 genes up 2, T cells": Effect(kang_donors, "T", 100, 2),
    "4 v 4, 100 genes up 2, monocytes": Effect(kang_donors, "Mono", 100, 2),
    "10 v 10, 40 genes up 2, common type": Effect(ten_a_side, COMMON, 40, 2),
    "10 v 10, 10 genes up 2, common type": Effect(ten_a_side, COMMON, 10, 2),
    "10 v 10, 40 genes up 1.5, common type": Effect(ten_a_side, COMMON, 40, 1.5),
    "10 v 10, 20 genes down 1.5, common type": Effect(ten_a_side, COMMON, 20, 1 / 1.5),
    "10 v 10, 40 genes up 2, rare type": Effect(ten_a_side, RARE, 40, 2),
    "10 v 10, 20 genes down 2, rare type": Effect(ten_a_side, RARE, 20, 1 / 2),
    # The other designs all have 40 genes doubled in the common type.
    "paired": Effect(designs.paired, COMMON, 40, 2),
    "unequal arms": Effect(designs.unequal_arms, COMMON, 40, 2),
    "three groups": Effect(designs.three_groups, COMMON, 40, 2),
    "dose": Effect(designs.dose, COMMON, 40, 2),
    "two samples a donor": Effect(designs.two_samples_a_donor, COMMON, 40, 2),
    "few cells": Effect(designs.few_cells, COMMON, 40, 2),
}


def judge(listed: set[str], planted: frozenset[str]) -> Figures:
    n_right = len(listed & planted)
    return {
        "found": float(n_right > 0),
        "recall": n_right / len(planted),
        "precision": n_right / len(listed) if listed else np.nan,
    }


def run(settings: Settings) -> None:
    rows = []
    for name, effect in ROWS.items():
        seeds = settings.seeds(name, POWER_FITS)
        rows += beside_edger(
            name, effect.study, seeds, find_genes=fitted_genes, judge=judge, with_edger=settings.with_edger
        )
    report_table("power", rows, "method")
