"""Is `tl.compare_groups` valid on the label that a fit was trained on, and does it find a real effect?

``error_rate`` is the share of a fit's p-values below 0.05. A fit without concepts has none, and is left out
of the mean; ``tested`` is the share of fits that count.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

import tabcbm_sc as tcb

from .designs import combined, ten_a_side
from .generators import CASE, is_in, status_of
from .power import COMMON, Effect
from .runs import NULL_FITS, POWER_FITS, Figures, Settings, repeated, report_table
from .study import Study

_LEVEL = 0.05
_DISAGREEING = 2  # donors of each arm of ten, which makes the two labels correlate at 0.6


def split_by_cell(seed: int) -> Study:
    """The fit is free to learn the donors' quirks, which is the hardest case for the test."""
    study = ten_a_side(seed)
    return replace(study, options={**study.options, "group_key": None})


def with_correlated_label(seed: int) -> Study:
    study = split_by_cell(seed)
    cells = study.cells
    donors = cells.obs.drop_duplicates("donor")
    disagreeing = donors.groupby("status", observed=True).head(_DISAGREEING)["donor"]
    cells.obs["outcome"] = status_of(is_in(cells, "status", CASE) != is_in(cells, "donor", *disagreeing))
    return study


def compared(study: Study, groupby: str, seed: int) -> pd.DataFrame | None:
    """The tests inside each cell type, if the fit has concepts."""
    study.fit(seed)
    if study.cells.uns["tabcbm"]["concepts"].empty:
        return None
    return tcb.tl.compare_groups(study.cells, groupby, sample_key="donor", within="cell_type")


def error_rate(make: Callable[[int], Study], groupby: str, seed: int) -> Figures:
    table = compared(make(seed), groupby, seed)
    if table is None:
        return {"tested": 0.0, "n_pvalues": 0, "error_rate": np.nan, "any_padj": 0.0}
    pvalues = table["pval"].dropna()
    return {
        "tested": float(len(pvalues) > 0),
        "n_pvalues": len(pvalues),
        "error_rate": (pvalues < _LEVEL).mean(),
        "any_padj": float((table["padj"] < _LEVEL).any()),
    }


def power(seed: int) -> Figures:
    """The effect is found if a concept differs in its cell type, after the adjustment for all tests."""
    table = compared(Effect(ten_a_side, COMMON, 40, 2).study(seed), "status", seed)
    if table is None:
        return {"found": 0.0}
    of_type = table[table["stratum"] == COMMON]
    return {"found": float((of_type["padj"] < _LEVEL).any())}


NULL_ROWS = {
    "default fit": partial(error_rate, ten_a_side, "status"),
    "default fit, combined label": partial(error_rate, lambda seed: combined(ten_a_side(seed)), "status"),
    "group_key=None": partial(error_rate, split_by_cell, "status"),
    "group_key=None, correlated label": partial(error_rate, with_correlated_label, "outcome"),
}


def run(settings: Settings) -> None:
    rows = []
    for name, measure in NULL_ROWS.items():
        rows += repeated(name, measure, settings.seeds(name, NULL_FITS))
    report_table("groups_null", rows)

    name = "10 v 10, 40 genes up 2"
    report_table("groups_power", repeated(name, power, settings.seeds(name, POWER_FITS)))
