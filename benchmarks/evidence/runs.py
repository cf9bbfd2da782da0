"""Repeat a row of a table over seeds, by itself or beside edgeR."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pandas as pd

from ..common import report, timed
from . import edger
from .study import Study

NULL_FITS = 40  # a rate of 5% is then two fits
POWER_FITS = 10

Figures = dict[str, float]
Row = dict[str, Any]


@dataclass(frozen=True)
class Settings:
    """What the command line asks for."""

    fits: int | None
    only: str
    with_edger: bool

    def seeds(self, name: str, default_fits: int) -> range:
        """Empty for a row that was not asked for."""
        is_wanted = self.only.lower() in name.lower()
        return range((self.fits or default_fits) if is_wanted else 0)


def repeated(name: str, measure: Callable[[int], Figures], seeds: range) -> list[Row]:
    rows = [{"study": name, "seed": seed} | measure(seed) for seed in seeds]
    _show_progress(name, rows)
    return rows


def beside_edger(
    name: str,
    make: Callable[[int], Study],
    seeds: range,
    *,
    find_genes: Callable[[Study, int], set[str]],
    judge: Callable[[set[str], frozenset[str]], Figures],
    with_edger: bool,
) -> list[Row]:
    """Give each seed's study to both methods. ``judge`` gets the listed genes and the planted ones."""
    ours = []
    waiting = []
    for seed in seeds:
        study = make(seed)
        if with_edger and study.pseudobulk:
            waiting.append((seed, study.planted, edger.summed(study.cells, study.pseudobulk)))
        genes, cost = timed(find_genes, study, seed)
        figures = judge(genes, study.planted) | {"seconds": cost["seconds"]}
        ours.append({"study": name, "method": "tabcbm", "seed": seed} | figures)
    _show_progress(f"{name} (tabcbm)", ours)

    theirs = []
    findings = edger.findings([sums for _, _, sums in waiting])
    for (seed, planted, _), finding in zip(waiting, findings, strict=True):
        figures = judge(finding.genes, planted) | {"seconds": finding.seconds}
        theirs.append({"study": name, "method": "edgeR", "seed": seed} | figures)
    _show_progress(f"{name} (edgeR)", theirs)
    return ours + theirs


def _show_progress(name: str, rows: list[Row]) -> None:
    """A section's table comes only at its end, which can be half an hour away."""
    if rows:
        means = pd.DataFrame(rows).drop(columns="seed").mean(numeric_only=True)
        figures = ", ".join(f"{column} {value:.3g}" for column, value in means.items())
        print(f"{name}: {figures}", file=sys.stderr, flush=True)


def report_table(name: str, rows: list[Row], *also_by: str) -> None:
    if rows:
        report(f"evidence_{name}", rows, ["study", *also_by])
