"""Find the column of ``obs`` that holds a label's independent units."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._core.codes import compact
from .._data.conventions import INDIVIDUALS, SAMPLES, names_cells
from .._data.groups import Factor
from .columns import CROSSED, Columns, is_called
from .study import MOST_CONDITIONS, Replicates
from .variables import Variable, has_level, main_codes, mixing

# A column lies inside another up to this mixing. One of four donors may be split down the middle.
_NESTED = 0.25
# A donor belongs to one class if that has this share of its cells.
_PURE = 0.9
# No test can pass with fewer residual degrees of freedom than two against two have, or three pairs.
_LEAST_FREEDOM = 2
# Fewer levels that each hold several samples of every class are more likely batches than donors.
_LEAST_REPEATED_PAIRS = 5
# A quantity that takes more values inside one donor describes cells, as pseudotime does, and not samples.
_MOST_DOSES = 20


@dataclass(frozen=True)
class Search:
    """For one label column."""

    columns: Columns
    label: Variable
    control: int | None = None

    @cached_property
    def are_kinds(self) -> bool:
        """Whether the classes are kinds of cells, and not something done to them."""
        return names_cells(self.label.key) or self._has_markers

    def replicates(self, given: Factor | None = None) -> Replicates | None:
        """Those that the ``given`` samples stand for, or else those that ``obs`` shows."""
        found = self._found() if given is None else self._starting_from(given)
        if found is None:
            named = (factor for factor in self.columns.factors if is_called(factor, SAMPLES))
            return self._in_each_class(given or next(named, None))
        if found.paired:
            # Kinds differ in every donor by far more than donors do, and a rare kind has few cells in each.
            return None if self._are_surely_kinds else found
        return None if self.are_kinds and not self._replicates_most_classes(found.donors) else found

    def _found(self) -> Replicates | None:
        named = [factor for factor in self._nested if is_called(factor, SAMPLES)]
        if named:
            return self._starting_from(named[-1])
        if self._are_surely_kinds:
            return None
        unnamed = (factor for factor in self._nested if not self._pools_individuals(factor))
        samples = next((factor for factor in unnamed if not self._are_finer_kinds(factor)), None)
        if samples is not None:
            return self._starting_from(samples)
        if self._named_crossing:
            return self._starting_from(self._named_crossing[-1])
        if self.are_kinds:
            return None
        donors = next((factor for factor in self._crossing if self._could_be_donors(factor)), None)
        return None if donors is None else self._as_replicates(donors)

    def donors_of(self, samples: Factor) -> Factor:
        """The donors whom these samples repeat, or else themselves."""
        for coarser in self.columns.factors:
            is_coarser = len(coarser.levels) < len(samples.levels) and self.columns.lies_in(samples, coarser)
            if is_coarser and not is_called(samples, INDIVIDUALS) and self._repeats(samples, coarser):
                samples = coarser
        return samples

    def _starting_from(self, samples: Factor) -> Replicates | None:
        return self._as_replicates(self.donors_of(samples))

    def _in_each_class(self, numbers: Factor | None) -> Replicates | None:
        """Two donors, or replicates 1 and 2 in each arm, are too few to pair but are four samples."""
        is_experiment = not self.are_kinds and 0 < len(self.label.levels) <= MOST_CONDITIONS
        if numbers is None or not is_experiment or self._mixing(numbers) <= CROSSED:
            return None
        names = [f"{number}, {name}" for number in numbers.levels for name in self.label.levels]
        codes = numbers.codes * len(self.label.levels) + self._codes
        return self._as_replicates(Factor([*numbers.keys, self.label.key], codes.clip(max=len(names)), names))

    @cached_property
    def _are_surely_kinds(self) -> bool:
        """Then only a column that is named like samples is taken for them."""
        return names_cells(self.label.key, surely=True) or self._has_markers

    @cached_property
    def _has_markers(self) -> bool:
        glance = self.columns.glance
        if glance is None or self.label.values is not None or self.control is not None:
            return False
        # Markers that hold in most donors cannot be some donors' own.
        rivals = [factor for factor in self._nested if self._replicates_most_classes(factor)]
        rival = next(iter(rivals or self._named_crossing), None)
        has_markers = glance.has_markers(self._codes, self._codes if rival is None else rival.codes)
        return has_markers and not self._is_done_to_kinds()

    def _is_done_to_kinds(self) -> bool:
        """A strong treatment has markers too, but each of many kinds of cells has its few classes."""
        finer = (one for one in self.columns.all_factors if len(one.levels) > len(self.label.levels))
        return any(self._mixing(one) > CROSSED and self.columns.describes_cells(one) for one in finer)

    def _repeats(self, samples: Factor, coarser: Factor) -> bool:
        replicates = self._as_replicates(coarser)
        if is_called(coarser, INDIVIDUALS):
            return replicates is not None
        if replicates is None or self.columns.are_called_cells(coarser):
            return False
        if replicates.paired:
            rows = self._rows_in(samples)
            n_pairs, n_samples = (
                compact(one.codes[rows], self._codes[rows]).max() for one in (coarser, samples)
            )
            # A donor gives one sample of each class, and a batch or a sex has several.
            if n_pairs == n_samples or replicates.count < _LEAST_REPEATED_PAIRS:
                return bool(n_pairs == n_samples)
        elif self.columns.are_grid(samples, coarser):
            return True
        glance = self.columns.glance
        return glance is not None and glance.differ(self._codes, coarser.codes, samples.codes)

    @cached_property
    def _codes(self) -> np.ndarray:
        return self.label.codes.clip(0)

    @cached_property
    def _replicated(self) -> list[tuple[Factor, Replicates]]:
        factors = (factor for factor in self.columns.factors if not self.columns.are_called_cells(factor))
        found = ((factor, self._as_replicates(factor)) for factor in factors)
        return [(factor, replicates) for factor, replicates in found if replicates is not None]

    @cached_property
    def _nested(self) -> list[Factor]:
        unpaired = (factor for factor, replicates in self._replicated if not replicates.paired)
        return [factor for factor in unpaired if self._lies_in_label(factor)]

    @cached_property
    def _crossing(self) -> list[Factor]:
        return [factor for factor, replicates in self._replicated if replicates.paired]

    @cached_property
    def _named_crossing(self) -> list[Factor]:
        return [factor for factor in self._crossing if is_called(factor, SAMPLES)]

    def _could_be_donors(self, factor: Factor) -> bool:
        glance = self.columns.glance
        if glance is None or not glance.differ(self._codes, factor.codes):
            return False
        return not self.columns.describes_cells(factor) and not self._divides_kinds(factor)

    def _pools_individuals(self, factor: Factor) -> bool:
        """A dose or a pooled lane lies inside a class too, but each of its levels holds many donors."""
        individuals = (one for one in self._named_crossing if is_called(one, INDIVIDUALS))
        return any(self.columns.mixing(factor, one) > CROSSED for one in individuals)

    def _are_finer_kinds(self, factor: Factor) -> bool:
        """Markers alone do not show it, since tumours have their own. Known donors must share the levels."""
        has_shared_markers = bool(self._named_crossing) and self.columns.describes_cells(factor)
        return has_shared_markers or self._divides_kinds(factor)

    def _divides_kinds(self, factor: Factor) -> bool:
        """Whether each level holds one kind of cell of those that cross the label, as "B, treated" does."""
        others = [other for other in self.columns.factors if len(other.levels) < len(factor.levels)]
        containing = (other for other in others if self.columns.lies_in(factor, other))
        return any(
            self._mixing(other) > _NESTED and self.columns.describes_cells(other) for other in containing
        )

    def _rows_in(self, factor: Factor) -> np.ndarray:
        rows = self.columns.judged
        return rows[has_level(factor)[rows] & self.label.known[rows]]

    def _mixing(self, factor: Factor) -> float:
        rows = self._rows_in(factor)
        return mixing(factor.codes[rows], self._codes[rows]) if len(rows) else 1.0

    def _lies_in_label(self, factor: Factor) -> bool:
        """Also if some levels are pairs, or leftovers such as "Doublet", while each arm has more others."""
        if self._mixing(factor) <= _NESTED:
            return True
        rows = self._rows_in(factor)
        donors = compact(factor.codes[rows])
        main = main_codes(donors, self._codes[rows])
        is_pure = np.bincount(donors, main[donors] == self._codes[rows]) >= _PURE * np.bincount(donors)
        smaller_arm = np.sort(np.bincount(main[is_pure], minlength=2))[-2]
        return bool(smaller_arm >= (~is_pure).sum() > 0)

    def _donors_by_class(self, factor: Factor) -> np.ndarray:
        """How many levels have each class as their main one."""
        rows = self._rows_in(factor)
        classes = main_codes(compact(factor.codes[rows]), self._codes[rows])
        return np.bincount(classes, minlength=self._codes.max() + 1)

    def _replicates_most_classes(self, factor: Factor) -> bool:
        """Sorted cells have a sample for each kind, which says nothing of donors."""
        n_donors = self._donors_by_class(factor)
        return bool(2 * (n_donors > 1).sum() >= np.count_nonzero(n_donors))

    def _as_replicates(self, factor: Factor) -> Replicates | None:
        """``None`` if the factor has too few levels to replicate the label."""
        rows = self._rows_in(factor)
        if len(rows) < len(self.columns.judged) / 2:
            return None
        donors = compact(factor.codes[rows])
        n_classes = np.bincount(donors[np.unique_all(compact(donors, self._codes[rows])).indices])
        is_mixed = not self._lies_in_label(factor)
        if is_mixed and self.label.values is not None and n_classes.max() > _MOST_DOSES:
            return None
        n_paired = int((n_classes > 1).sum())
        if is_mixed and n_paired > _LEAST_FREEDOM:
            return Replicates(factor, paired=True, count=n_paired)
        return Replicates(factor, paired=False, count=len(n_classes)) if self._has_enough(factor) else None

    def _has_enough(self, factor: Factor) -> bool:
        n_donors = self._donors_by_class(factor)
        n_classes = np.count_nonzero(n_donors)
        # A screen's guides replicate nothing if its control guides share one name.
        is_screen = self.control is not None and n_classes > MOST_CONDITIONS
        if n_classes < 2 or (is_screen and n_donors[self.control] < 2 and not is_called(factor, SAMPLES)):
            return False
        n_parameters = n_classes if self.label.values is None else 2  # an intercept and a slope
        return bool(n_donors.sum() - n_parameters >= _LEAST_FREEDOM)
