"""Test each part of a label in two steps: which comparisons change anything, and then which features."""

from dataclasses import dataclass
from math import ceil
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from .._core.rows import scattered
from .._data.groups import Factor
from .._data.labels import SEPARATOR
from .._study.study import Part, Study
from .._study.variables import Variable
from .comparisons import Comparison, Setting, comparisons_of
from .effects import effects_of
from .fdr import adjusted, q_values
from .measured import Measured
from .moderation import Moderated
from .rotation import pooled_p
from .some_cells import Program, SomeCells, programs_of_some_cells

# A false program misleads more than a false gene in a true one, so comparisons get this share of the rate.
# The programs of some cells get as much.
_SHARE_FOR_COMPARISONS = 0.5
# Programs of some cells get less, since every type has some whose shares differ between any donors.
_SHARE_FOR_SOME_CELLS = 0.25
# Chance seldom gives three genes, so a comparison with fewer needs to be so many times surer.
_PROGRAM_FEATURES = 3
_SURER_IF_FEWER = 5
# Rotations for each comparison that shares that rate, so that one alone can pass with room to spare.
_ROTATIONS_A_COMPARISON = 4
_MOST_ROTATIONS = 20_000
LEAST_FDR = 0.001  # that so many rotations can show
# A table's columns may matter only together. With so many units, held-out ones can judge that.
_MANY_UNITS = 100
_MOST_TABLE_ROWS = 200_000  # show any effect that a model could use
# A gene that passes in the sums belongs to a program of some cells if it is so much higher in those.
_LEANING_Z = 2
_SMALLEST_P = 1e-300  # its z is finite
_COLUMNS = {
    "label": object,
    "stratum": object,
    "group": object,
    "reference": object,
    "unit": object,
    "paired": bool,
    "n_units": int,
    "pval": float,
    "padj": float,
    "significant": bool,
    "n_features": int,
    "cells": object,
    "n_programs": int,
    "share": float,
    "reference_share": float,
}


class Share(NamedTuple):
    """Of the cells that run a program, on the side of a comparison where more of them do."""

    value: float
    of: str  # that side and its stratum


class Finding(NamedTuple):
    """One comparison that changes some features, or a program of some cells. Arrays are of features."""

    classes: tuple[int, ...]
    z: np.ndarray  # normal scores of the p-values, positive where the group is higher
    q: np.ndarray
    size: np.ndarray  # z if all features varied alike between donors, which follows the size of a change
    share: Share | None = None  # of such a program, whose z is positive where its cells are higher


@dataclass(frozen=True)
class PartEvidence:
    part: Part
    findings: list[Finding]
    table: pd.DataFrame  # a row for each comparison that could be made, and for each program of some cells

    @property
    def why_not(self) -> str:
        """The reason to give if the part gets no genes."""
        key = self.part.key
        unit = self.part.unit
        if self.findings:
            return (
                f"the genes that differ by {key!r} do not vary together, as in clusters of noise; for an "
                "experiment, name its `control`"
            )
        if self.table.empty:
            return (
                f"no comparison of {key!r} has enough units of {unit!r} once all else is held equal; "
                "see `group_key`"
            )
        return f"no evidence for {key!r} when {unit!r} is the unit"


@dataclass(frozen=True)
class Evidence:
    parts: list[PartEvidence]
    fdr: float
    n_features: int
    binds_lists: bool  # whether a label's concept may list only what passes

    @property
    def found(self) -> list[PartEvidence]:
        """Of the parts that have any."""
        return [evidence for evidence in self.parts if evidence.findings]

    @property
    def table(self) -> pd.DataFrame:
        tables = [evidence.table for evidence in self.parts]
        return pd.concat(tables or [pd.DataFrame(columns=list(_COLUMNS)).astype(_COLUMNS)], ignore_index=True)

    def q(self, origins: np.ndarray) -> np.ndarray:
        """Features × concepts: the least q-value in the findings of the parts that a concept explains.

        ``origins`` has their joined keys. It is NaN for a concept that explains none.
        """
        q = np.full((self.n_features, len(origins)), np.nan, np.float32)
        for evidence in self.parts:
            explains = np.array([is_among(evidence.part.key, origin) for origin in origins], bool)
            least = np.ones(self.n_features, np.float32)
            for finding in evidence.findings:
                np.minimum(least, finding.q, out=least)
            q[:, explains] = np.fmin(q[:, explains], least[:, None])
        return q

    @property
    def passing(self) -> np.ndarray:
        """Marks the features that pass for any part."""
        every = np.array([evidence.part.key for evidence in self.parts])
        return np.asarray((self.q(every) <= self.fdr).any(axis=1))


class Rows(NamedTuple):
    """Sorted rows of the matrix."""

    labelled: np.ndarray
    training: np.ndarray  # those in memory that a model learns from


def gather(study: Study, measured: Measured, rows: Rows, fdr: float, rng: np.random.Generator) -> Evidence:
    parts = [
        _test_part(
            part, setting_of(part, study, measured), measured, _rows_for(part, measured, rows), fdr, rng
        )
        for part in study.parts
    ]
    n_donors = [part.replicates.count for part in study.parts if part.replicates]
    has_few_units = min(n_donors, default=_MANY_UNITS) < _MANY_UNITS
    return Evidence(parts, fdr, measured.n_features, binds_lists=not measured.is_table or has_few_units)


def setting_of(part: Part, study: Study, measured: Measured) -> Setting:
    """Something done to cells is tested in each kind of them. Other parts of the label are held equal."""
    others = [other for other in study.parts if other is not part]
    kinds = [other for other in others if other.is_of_cells and not part.are_kinds]
    strata = [*as_variables(study.tested_strata), *(other.variable for other in kinds)]
    batches = as_variables(study.batches, missing_is_level=True)
    blocks = [*batches, *(other.variable for other in others if all(other is not kind for kind in kinds))]
    return Setting(strata, blocks, [*study.covariates, *measured.depth])


def as_variables(factor: Factor | None, *, missing_is_level: bool = False) -> list[Variable]:
    if factor is None:
        return []
    codes = (
        factor.codes if missing_is_level else np.where(factor.codes < len(factor.levels), factor.codes, -1)
    )
    return [Variable(SEPARATOR.join(factor.keys), codes, factor.levels)]


def is_among(key: str, keys: str) -> bool:
    return f"{SEPARATOR}{key}{SEPARATOR}" in f"{SEPARATOR}{keys}{SEPARATOR}"


def _rows_for(part: Part, measured: Measured, rows: Rows) -> np.ndarray:
    """Donors are too few to spare any for validation. Cells are not."""
    if part.replicates is None and part.control is None:
        return scattered(rows.training, _MOST_TABLE_ROWS) if measured.is_table else rows.training
    return rows.labelled if measured.are_counts else np.intersect1d(rows.labelled, measured.rows)


class _Tested(NamedTuple):
    finding: Finding
    p: float


def _test_part(
    part: Part, setting: Setting, measured: Measured, rows: np.ndarray, fdr: float, rng: np.random.Generator
) -> PartEvidence:
    level = fdr * _SHARE_FOR_COMPARISONS if fdr < 1 else 1.0
    comparisons = list(comparisons_of(part, setting, measured, rows))
    p = np.ones(len(comparisons))
    tested = []
    for position, comparison in enumerate(comparisons):
        tested.append(_test(comparison, measured, fdr, _rotations_for(p, level), rng))
        p[position] = tested[-1].p
    padj = adjusted(p)
    significant = padj <= level
    of_sums = {int(position): tested[position].finding for position in np.flatnonzero(significant)}

    some = SomeCells([], np.zeros(len(comparisons), int))
    # Without strata, the search would find the kinds of cells.
    if setting.strata and part.replicates and part.is_condition and not measured.is_table and level < fdr:
        some = programs_of_some_cells(comparisons, measured, fdr, fdr * _SHARE_FOR_SOME_CELLS)
    records = [
        _record(part, comparison, of_sums.get(position), fdr)
        | {"pval": p[position], "padj": padj[position], "cells": "all", "n_programs": some.n_tested[position]}
        for position, comparison in enumerate(comparisons)
    ]

    of_programs = []
    explained: dict[int, np.ndarray] = {}
    for program in some.programs:
        comparison = comparisons[program.position]
        finding = _finding_of(program, part, comparison, of_sums.get(program.position), fdr)
        of_programs.append(finding)
        explained[program.position] = explained.get(program.position, False) | (finding.q <= fdr)
        share, reference_share = program.shares
        records.append(
            _record(part, comparison, finding, fdr)
            | {"pval": program.p, "padj": program.padj, "cells": "some", "n_programs": 0}
            | {"share": share, "reference_share": reference_share}
        )

    # The sums have to pass again without the genes that such programs explain.
    for position in sorted(of_sums.keys() & explained.keys()):
        whole = of_sums.pop(position)
        rest = _test(
            comparisons[position], measured, fdr, _rotations_for(p, level), rng, ~explained[position]
        )
        p[position] = rest.p
        if adjusted(p)[position] <= level:
            of_sums[position] = rest.finding._replace(q=np.maximum(rest.finding.q, whole.q))
    table = pd.DataFrame(records, columns=list(_COLUMNS)).astype(_COLUMNS)
    return PartEvidence(part, [*of_sums.values(), *of_programs], table)


def _record(part: Part, comparison: Comparison, passed: Finding | None, fdr: float) -> dict[str, object]:
    """What every row of the table has."""
    return {name: getattr(comparison, name) for name in ("stratum", "group", "reference", "n_units")} | {
        "label": part.key,
        "unit": part.unit,
        "paired": bool(part.replicates and part.replicates.paired),
        "significant": passed is not None,
        "n_features": 0 if passed is None else (passed.q <= fdr).sum(),
    }


def _finding_of(
    program: Program, part: Part, comparison: Comparison, of_sums: Finding | None, fdr: float
) -> Finding:
    """A gene is no surer than its program. One that only leans its way needs the sums to have passed it."""
    group, reference = program.shares
    q = program.q
    if of_sums is not None:
        leans = program.z * np.sign(of_sums.z) * np.sign(group - reference) >= _LEANING_Z
        q = np.where(leans & (q > fdr), np.minimum(q, of_sums.q), q)
    sides = (comparison.group, comparison.reference)
    if not comparison.classes:
        sides = (f"high {part.key}", f"low {part.key}")
    share = Share(max(group, reference), f"{sides[group < reference]} in {comparison.stratum}")
    return Finding(comparison.classes, program.z, q.clip(program.padj), program.z, share)


def _rotations_for(p: np.ndarray, level: float) -> int:
    """Enough for one more comparison to pass. Each that has passed already makes that easier."""
    n_passed = (adjusted(p) < level).sum()
    return min(ceil(_ROTATIONS_A_COMPARISON * len(p) / (n_passed + 1) / level), _MOST_ROTATIONS)


def _test(
    comparison: Comparison,
    measured: Measured,
    fdr: float,
    n_rotations: int,
    rng: np.random.Generator,
    among: np.ndarray | None = None,
) -> _Tested:
    """Of all features, or of those that ``among`` marks."""
    effects = effects_of(comparison.sums, comparison.layout, are_counts=measured.are_counts)
    if among is not None:
        effects = effects.only(among[measured.owners[effects.features]])
    z = np.zeros(measured.n_features, np.float32)
    q = np.ones(measured.n_features, np.float32)
    size = np.zeros(measured.n_features, np.float32)
    pooled = 1.0
    if len(effects.features):
        moderated = Moderated.of(effects) if comparison.layout.are_replicates else None
        p = 2 * ndtr(-np.abs(effects.z)) if moderated is None else moderated.p
        q_tested = q_values(p, effects.z > 0, effects.reach)
        pooled = _pooled_p(q_tested, moderated, fdr, n_rotations, rng)
        best_last = np.argsort(-p, kind="stable")  # a table's column may have several tests
        features = measured.owners[effects.features[best_last]]
        z[features] = (-ndtri(p.clip(_SMALLEST_P) / 2) * np.sign(effects.z))[best_last]
        q[features] = q_tested[best_last]
        size[features] = effects.z[best_last]
    return _Tested(Finding(comparison.classes, z, q, size), pooled)


def _pooled_p(
    q: np.ndarray, moderated: Moderated | None, fdr: float, n_rotations: int, rng: np.random.Generator
) -> float:
    """Of the comparison as a whole, from its features' q-values. It is 1 if none of them passes."""
    n_passing = (q <= fdr).sum()
    if not n_passing:
        return 1.0
    factor = 1 if n_passing >= _PROGRAM_FEATURES else _SURER_IF_FEWER
    # Cells leave no residuals to rotate, and need none: the least q-value is Simes's (1986) test.
    p = q.min() if moderated is None else pooled_p(moderated, factor * n_rotations, rng)
    return min(float(factor * p), 1.0)
