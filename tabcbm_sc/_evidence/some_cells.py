"""Find and test the programs that only some cells of a stratum run, which sums of cells dilute."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from .._core.rows import scattered
from .agreement import agreement_p
from .comparisons import Comparison
from .effects import effects_of
from .fdr import adjusted, q_values
from .measured import Measured
from .moderation import Moderated
from .residuals import Residuals, Stratum
from .search import LEAST_MEMBERS, programs_in
from .spread import Spreads, spread_test
from .subpopulation import LOUD, NEITHER, QUIET, subpopulation

_LEAST_CELLS = 100  # of a stratum: any genes agree in fewer
# These bound the time and the memory. So many cells hold a hundred of a state that one in fifty is in.
_MOST_CELLS = 5000
_MOST_CELLS_IN_ALL = 40_000
# Each gene more adds noise to the search, so it reads the best measured. Many more may then be listed.
_SEARCHED_GENES = 600
_TESTED_GENES = 3000
_LEAST_GENES = 100  # in a smaller panel, a program's genes are no minority
# If fewer cells than this share are left as the other side's are, the whole stratum has changed.
_LEAST_UNTOUCHED = 0.25
_AGREEING_P = 0.05  # a guard behind the test, so it needs no adjustment
_SAME_GENES = 0.5  # two lists are one program if they share this much of the shorter


class Program(NamedTuple):
    """One that the sides of a comparison run in different shares of their cells. Arrays are of features."""

    position: int  # of the comparison
    p: float
    padj: float
    shares: tuple[float, float]  # in the group and in the reference
    z: np.ndarray  # positive where a gene is higher in the cells that run the program
    q: np.ndarray  # of a gene's being so


class SomeCells(NamedTuple):
    programs: list[Program]  # those that passed, the surest first
    n_tested: np.ndarray  # for each comparison


class _Test(NamedTuple):
    """Of one program in one comparison."""

    position: int
    p: float
    is_group_loud: bool
    rows: np.ndarray  # that were searched
    weights: np.ndarray  # of the searched genes


def programs_of_some_cells(
    comparisons: Sequence[Comparison], measured: Measured, fdr: float, level: float
) -> SomeCells:
    """Programs pass at the rate ``level``, and their genes at ``fdr``. Donors must be the units."""
    tests = sorted(_tests(comparisons, measured), key=lambda test: test.p)
    n_tested = np.bincount(np.array([test.position for test in tests], int), minlength=len(comparisons))
    p = np.array([test.p for test in tests])

    programs: list[Program] = []
    for test, padj in zip(tests, adjusted(p), strict=True):
        if padj > level:
            break
        program = _examined(test, comparisons[test.position], measured, fdr)
        if program is not None and not any(_repeats(program, other, fdr) for other in programs):
            programs.append(program)

    # The others count as p = 1, so that none of them helps a program to pass.
    p = np.ones(len(tests))
    p[: len(programs)] = [program.p for program in programs]
    programs = [one._replace(padj=float(padj)) for one, padj in zip(programs, adjusted(p), strict=False)]
    return SomeCells([program for program in programs if program.padj <= level], n_tested)


def are_one_program(first: np.ndarray, second: np.ndarray) -> bool:
    """Of two lists, which mark their genes."""
    shorter = min(np.count_nonzero(first), np.count_nonzero(second))
    return bool(np.count_nonzero(first & second) >= max(_SAME_GENES * shorter, 1))


def _repeats(program: Program, other: Program, fdr: float) -> bool:
    return program.position == other.position and are_one_program(program.q <= fdr, other.q <= fdr)


def _tests(comparisons: Sequence[Comparison], measured: Measured) -> Iterator[_Test]:
    for positions, rows in _strata(comparisons, measured):
        stratum = Stratum.of(measured, rows, comparisons[positions[0]].cells.samples)
        columns = stratum.ranked_columns()
        if len(columns) < _LEAST_GENES or len(stratum.rows) < _LEAST_CELLS:
            continue
        residuals = Residuals.of(stratum, columns[:_SEARCHED_GENES])
        loadings = programs_in(residuals)
        if not loadings.size:
            continue
        weights = residuals.weights(loadings)
        spreads = Spreads.of(residuals, weights)
        for position in positions:
            comparison = comparisons[position]
            test = spread_test(spreads, comparison.cells.units(stratum.rows), comparison.layout)
            if test is not None:
                for t, p, own in zip(test.t, test.p, weights.T, strict=True):
                    yield _Test(position, float(p), bool(t > 0), rows, own)


def _strata(comparisons: Sequence[Comparison], measured: Measured) -> Iterator[tuple[list[int], np.ndarray]]:
    """For each stratum that is large enough, the positions of its comparisons and the rows to search."""
    runs = [list(run) for _, run in groupby(range(len(comparisons)), lambda at: comparisons[at].stratum)]
    loaded = [comparisons[run[0]].cells.among(measured.rows) for run in runs]
    sizes = [min(len(rows), _MOST_CELLS) for rows in loaded]
    share = _MOST_CELLS_IN_ALL / max(sum(sizes), _MOST_CELLS_IN_ALL)
    for run, rows, size in zip(runs, loaded, sizes, strict=True):
        if size >= _LEAST_CELLS:
            yield run, scattered(rows, max(round(share * size), _LEAST_CELLS))


def _examined(test: _Test, comparison: Comparison, measured: Measured, fdr: float) -> Program | None:
    """``None`` unless some cells run the program, and its genes' sums bear their share out."""
    effects = effects_of(comparison.sums, comparison.layout, are_counts=measured.are_counts)
    passing = np.zeros(len(measured.owners), bool)
    passing[effects.features] = q_values(Moderated.of(effects).p, effects.z > 0, effects.reach) <= fdr

    stratum = Stratum.of(measured, test.rows, comparison.cells.samples)
    columns = stratum.ranked_columns()
    columns = columns[(np.arange(len(columns)) < _TESTED_GENES) | passing[columns]]
    sides = _sides(comparison.layout.term, comparison.cells.units(stratum.rows), test.is_group_loud)
    found = subpopulation(Residuals.of(stratum, columns), test.weights, sides)
    is_member = found.q <= fdr
    is_of_some = found.shares[LOUD] > found.shares[QUIET] and found.untouched >= _LEAST_UNTOUCHED
    if not is_of_some or is_member.sum() < LEAST_MEMBERS:
        return None

    group, reference = found.shares[[LOUD, QUIET] if test.is_group_loud else [QUIET, LOUD]].tolist()
    expected = np.zeros(len(measured.owners))
    expected[columns] = np.sign(group - reference) * found.z * is_member
    if agreement_p(effects, expected, passing) > _AGREEING_P:
        return None
    z = np.zeros(measured.n_features, np.float32)
    q = np.ones(measured.n_features, np.float32)
    z[measured.owners[columns]] = found.z
    q[measured.owners[columns]] = found.q
    return Program(test.position, test.p, 1.0, (group, reference), z, q)


def _sides(term: np.ndarray, units: np.ndarray, is_group_loud: bool) -> np.ndarray:
    """For each cell. A quantity's group is its upper half."""
    is_group = term > term[np.unique(units[units >= 0])].mean()
    return np.where(units < 0, NEITHER, np.where(is_group[units] == is_group_loud, LOUD, QUIET))
