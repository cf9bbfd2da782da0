"""Lay out the comparisons that test one part of a label."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from .._core.codes import centred_within, compact, indicator, means_by
from .._core.sums import Sums
from .._data.labels import SEPARATOR, quantile_bins
from .._study.study import MOST_CONDITIONS, Part
from .._study.variables import Variable, has_level, main_codes
from .effects import Layout
from .measured import Measured
from .regression import Regressors

REST = "rest"
ALL_STRATA = "all"
# Cells are matched on a covariate's quantile bins. What is left inside those is regressed out.
_COVARIATE_BINS = 5
LEAST_FREEDOM = 2  # with one, no rotation could be rare enough
_LEAST_CELLS = 2  # on each side, for cells to show their dispersion
# A column is taken as explained by the others when they leave this share of its length.
_EXPLAINED = 0.02


class Setting(NamedTuple):
    """What a part is compared inside of, and net of."""

    strata: Sequence[Variable]  # each combination of their levels is tested by itself
    blocks: Sequence[Variable]  # only cells of one combination of their levels are compared
    covariates: Sequence[Variable]


class Placed(NamedTuple):
    """The cells of a comparison's stratum."""

    samples: np.ndarray  # for each row of the matrix, its sum by stratum, donor and class, or -1
    in_stratum: np.ndarray  # the sums of this stratum, also of classes that are not compared
    merged: np.ndarray  # for each sum, its unit in the comparison's layout, or -1

    def among(self, rows: np.ndarray) -> np.ndarray:
        """Those of the rows that are in the stratum."""
        return rows[np.isin(self.samples[rows], self.in_stratum)]

    def units(self, rows: np.ndarray) -> np.ndarray:
        return self.merged[self.samples[rows]]


class Comparison(NamedTuple):
    stratum: str
    group: str
    reference: str
    classes: tuple[int, ...]  # the codes of the group, and of the reference if that is a class
    sums: Sums
    layout: Layout
    n_units: int  # donors, or cells
    cells: Placed


class _LaidOut(NamedTuple):
    sums: Sums
    layout: Layout
    n_units: int
    merged: np.ndarray


@dataclass(frozen=True)
class _Units:
    """Sums of cells that no comparison divides. Each array but the first has a row for each."""

    by_row: np.ndarray  # of the matrix; -1 for a row that is left out
    sums: Sums
    n_cells: np.ndarray
    classes: np.ndarray
    strata: np.ndarray
    blocks: np.ndarray
    donors: np.ndarray
    covariates: np.ndarray


def comparisons_of(
    part: Part, setting: Setting, measured: Measured, rows: np.ndarray
) -> Iterator[Comparison]:
    """Those that have enough units among the sorted ``rows``."""
    rows = _complete(part, setting, rows)
    if not len(rows):
        return
    strata = _joined(setting.strata, rows)
    classes = part.variable.codes[rows]
    if part.replicates is None and part.variable.values is not None:
        classes = quantile_bins(part.variable.values[rows])  # a program may peak anywhere along it
    units = _units(part, setting, measured, rows, classes, strata)
    present, examples = np.unique(strata, return_index=True)
    for stratum, example in zip(present, examples, strict=True):
        name = SEPARATOR.join(one.levels[one.codes[rows[example]]] for one in setting.strata)
        yield from _compared(part, name, units, np.flatnonzero(units.strata == stratum))
    # A change that is slight in each stratum shows in all together. One donor's strata are not independent.
    if part.replicates is None and len(present) > 1:
        blocks = compact(units.strata, units.blocks)
        pooled = replace(units, blocks=blocks, donors=blocks)
        yield from _compared(part, ALL_STRATA, pooled, np.arange(len(blocks)))


def _compared(part: Part, stratum: str, units: _Units, here: np.ndarray) -> Iterator[Comparison]:
    for pair in _pairs(part, units.classes[here]):
        chosen = here if len(pair) < 2 else here[np.isin(units.classes[here], pair)]
        term = units.classes[chosen] == pair[0] if pair else _ranks(units.classes[chosen])
        laid_out = _laid_out(part, units, chosen, term)
        if laid_out is not None:
            group, reference = _names(part, pair)
            sums, layout, n_units, merged = laid_out
            cells = Placed(units.by_row, here, merged)
            yield Comparison(stratum, group, reference, pair, sums, layout, n_units, cells)


def _complete(part: Part, setting: Setting, rows: np.ndarray) -> np.ndarray:
    """The rows with every variable, but for those that stray from the class of their sample."""
    for variable in (part.variable, *setting.strata, *setting.blocks, *setting.covariates):
        rows = rows[variable.known[rows]]
    if part.replicates is None:
        return rows
    rows = rows[has_level(part.replicates.donors)[rows]]
    if part.replicates.paired or not len(rows):
        return rows
    donors = part.replicates.donors.codes[rows]
    classes = part.variable.codes[rows]
    return rows[main_codes(donors, classes)[donors] == classes]


def _joined(variables: Sequence[Variable], rows: np.ndarray) -> np.ndarray:
    joined = np.zeros(len(rows), np.intp)
    for variable in variables:
        joined = compact(joined, variable.codes[rows])
    return joined


def _units(
    part: Part,
    setting: Setting,
    measured: Measured,
    rows: np.ndarray,
    classes: np.ndarray,
    strata: np.ndarray,
) -> _Units:
    blocks = _joined(setting.blocks, rows)
    covariates = list(setting.covariates)
    if part.replicates is None:
        for covariate in covariates:
            codes = covariate.codes[rows]
            if covariate.values is not None:
                codes = quantile_bins(covariate.values[rows], _COVARIATE_BINS)
            blocks = compact(blocks, codes)
        covariates = [covariate for covariate in covariates if covariate.values is not None]
        donors = blocks
    else:
        donors = part.replicates.donors.codes[rows]
        # A sample may span batches, and a pair need not share one. Their shares account for that.
        covariates += setting.blocks
        blocks = donors if part.replicates.paired else main_codes(donors, blocks)[donors]
    codes = compact(strata, donors, classes)
    by_row = np.full(len(part.variable.codes), -1)
    by_row[rows] = codes
    examples = np.unique_all(codes).indices
    return _Units(
        by_row=by_row,
        sums=Sums.of(
            measured.chunks(rows) if part.replicates else measured.evened_chunks(rows),
            by_row,
            len(measured.owners),
        ),
        n_cells=np.bincount(codes),
        classes=classes[examples],
        strata=strata[examples],
        blocks=blocks[examples],
        donors=donors[examples],
        covariates=covariate_means(covariates, rows, codes),
    )


def covariate_means(covariates: Sequence[Variable], rows: np.ndarray, units: np.ndarray) -> np.ndarray:
    """Units × columns: each unit's mean of a quantity, and its share of each category."""
    sizes = np.bincount(units)
    columns = [np.zeros((len(sizes), 0))]
    for covariate in covariates:
        if covariate.values is None:
            counts = indicator(units) @ indicator(covariate.codes[rows]).T
            columns.append(counts.toarray() / sizes[:, None])
        else:
            columns.append(means_by(covariate.values[rows, None], units).means)
    # In single precision a constant's means are equal, whatever the order of the sum.
    return np.hstack(columns).astype(np.float32)


def _pairs(part: Part, classes: np.ndarray) -> list[tuple[int, ...]]:
    """A group and its reference; a group alone, against the rest; or nothing, for a slope."""
    if part.variable.values is not None and part.replicates is not None:
        return [()]
    present = np.unique(classes).tolist()
    if part.control is not None:
        return [(code, part.control) for code in present if code != part.control]
    if len(present) <= (MOST_CONDITIONS if part.is_condition else 2):
        return [(second, first) for first, second in combinations(present, 2)]
    return [(code,) for code in present]


def _names(part: Part, pair: tuple[int, ...]) -> tuple[str, str]:
    if not pair:
        return "slope", ""
    levels = part.variable.levels
    names = [levels[code] if levels else f"bin {code + 1}" for code in pair]
    return names[0], names[1] if len(pair) > 1 else REST


def _ranks(codes: np.ndarray) -> np.ndarray:
    """They suit a dose on any scale, and no one donor sets the slope. Their spread is that of two arms."""
    ranks = pd.Series(codes).rank().to_numpy()
    return ranks / (2 * ranks.std() or 1)


def _laid_out(part: Part, units: _Units, chosen: np.ndarray, term: np.ndarray) -> _LaidOut | None:
    """Add up each side's units in each donor or block. ``None`` if too few are left to compare."""
    has_counts = units.sums.n[chosen] > 0
    chosen = chosen[has_counts]
    term = term[has_counts].astype(float)
    if not len(chosen):
        return None
    merged = compact(units.donors[chosen], np.unique_inverse(term).inverse_indices)
    blocks = compact(units.blocks[chosen])
    examples = np.unique_all(merged).indices
    has_company = (np.bincount(blocks[examples]) > 1)[blocks]  # a block's only unit says nothing
    if not has_company.all():
        return _laid_out(part, units, chosen[has_company], term[has_company])

    n_cells = np.bincount(merged, units.n_cells[chosen])
    covariates = (
        indicator(merged) @ (units.covariates[chosen] * units.n_cells[chosen, None]) / n_cells[:, None]
    )
    term = term[examples]
    blocks = blocks[examples]
    nuisance = Regressors(blocks, _independent(covariates, blocks))
    own = term[:, None] - nuisance.fitted(term[:, None], np.ones((len(term), 1)))
    if np.linalg.norm(own) <= _EXPLAINED * np.linalg.norm(term - term.mean()) or not np.ptp(term):
        return None
    if part.replicates is None:
        is_enough = bool(np.bincount(term.astype(int), n_cells).min() >= _LEAST_CELLS)
        n_units = n_cells.sum()
    else:
        is_enough = nuisance.residual_freedom - 1 >= LEAST_FREEDOM
        n_units = len(np.unique(units.donors[chosen]))
    layout = Layout(term, nuisance, are_replicates=part.replicates is not None)
    places = np.full(len(units.n_cells), -1)
    places[chosen] = merged
    return _LaidOut(units.sums.merged(chosen, merged), layout, int(n_units), places) if is_enough else None


def _independent(columns: np.ndarray, blocks: np.ndarray) -> np.ndarray:
    """An orthonormal basis of what the columns add to the blocks."""
    columns = columns[:, np.ptp(columns, axis=0) > 1e-5 * np.abs(columns).max(axis=0)]
    if not columns.size:
        return columns
    centred = columns - columns.mean(axis=0)
    left = centred_within(centred / np.linalg.norm(centred, axis=0), blocks)
    basis, lengths, _ = np.linalg.svd(left, full_matrices=False)
    return basis[:, lengths > _EXPLAINED]
