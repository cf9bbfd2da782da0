"""Find the column of ``obs`` that holds a label's independent units."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from .._core.codes import compact
from .._core.rows import scattered
from .._data.conventions import INDIVIDUALS, SAMPLES, is_named, names_cells
from .._data.groups import Factor, read_factor
from .._data.molecules import Molecules
from .._data.training import Source
from .glance import Glance
from .study import Replicates
from .variables import Variable, has_level, main_codes, mixing

# A column lies inside another up to this mixing. One of four donors may be split down the middle.
_NESTED = 0.25
# Two columns cross if neither says much of the other.
CROSSED = 0.5
# Samples lie inside their donors but for a stray cell.
_CONTAINED = 0.02
# No test can pass with fewer residual degrees of freedom than two against two have, or three pairs.
_LEAST_FREEDOM = 2
_JUDGED_ROWS = 100_000  # show the structure of thousands of samples
# With fewer cells to a level, a column is a measurement, unless it is named like samples.
_LEAST_CELLS_A_LEVEL = 4
# A quantity that takes more values inside one donor describes cells, as pseudotime does, and not samples.
_MOST_DOSES = 20


@dataclass(frozen=True)
class Columns:
    """The columns of ``obs`` that could hold donors, samples or kinds of cells, on some of the ``rows``."""

    obs: pd.DataFrame
    rows: np.ndarray
    excluded: Collection[str]
    strata: Collection[str]
    source: Callable[[], Source | None]  # is asked only if obs leaves a question open

    @cached_property
    def glance(self) -> Glance | None:
        """``None`` where the values cannot show markers."""
        source = self.source()
        molecules = None if source is None else Molecules.of(source.matrix, source.kind)
        return None if molecules is None else Glance(molecules, self.rows)

    @cached_property
    def judged(self) -> np.ndarray:
        return scattered(self.rows, _JUDGED_ROWS)

    @cached_property
    def factors(self) -> list[Factor]:
        """From the finest to the coarsest."""
        return [factor for factor in self.all_factors if factor.keys[0] not in self.excluded]

    @cached_property
    def all_factors(self) -> list[Factor]:
        """With the excluded ones."""
        # Predictions of earlier fits follow the label by design.
        fits = tuple(str(key).removesuffix("fit") for key in self.obs if str(key).endswith("_fit"))
        keys = [key for key in self.obs if isinstance(key, str) and not key.startswith(fits)]
        factors = [read_factor(self.obs, "group_key", key) for key in keys if self._has_levels(key)]
        return sorted(factors, key=lambda factor: -len(factor.levels))

    def lies_in(self, fine: Factor, coarse: Factor) -> bool:
        return mixing(fine.codes[self.judged], coarse.codes[self.judged]) <= _CONTAINED

    def are_called_cells(self, factor: Factor) -> bool:
        return any(names_cells(key) or key in self.strata for key in factor.keys)

    def describes_cells(self, factor: Factor) -> bool:
        if self.are_called_cells(factor):
            return True
        if _is_called(factor, SAMPLES):
            return False
        return self.glance is not None and self.glance.has_markers(factor.codes, factor.codes)

    def _has_levels(self, key: str) -> bool:
        column = self.obs[key]
        if column.ndim > 1:
            return False
        try:
            n_levels = column.iloc[self.judged].nunique()
        except TypeError:  # lists and the like
            return False
        if is_named(key, SAMPLES):
            return 1 < n_levels < len(self.judged)
        return 1 < n_levels <= len(self.judged) / _LEAST_CELLS_A_LEVEL


@dataclass(frozen=True)
class Search:
    """For one label column."""

    columns: Columns
    label: Variable
    control: int | None = None

    def are_kinds(self) -> bool:
        """Whether the classes are kinds of cells. Then only a column named like samples is taken for them."""
        if names_cells(self.label.key):
            return True
        glance = self.columns.glance
        if glance is None or self.label.values is not None or self.control is not None:
            return False
        # Markers that hold in most donors cannot be some donors' own.
        rival = next(iter(self._nested or self._named_crossing), None)
        has_markers = glance.has_markers(self._codes, self._codes if rival is None else rival.codes)
        return has_markers and not self._is_done_to_kinds()

    def _is_done_to_kinds(self) -> bool:
        """A strong treatment has markers too, but each of many kinds of cells has its few classes."""
        finer = (one for one in self.columns.all_factors if len(one.levels) > len(self.label.levels))
        return any(self._mixing(one) > CROSSED and self.columns.describes_cells(one) for one in finer)

    def replicates(self, *, are_kinds: bool) -> Replicates | None:
        named = [factor for factor in self._nested if _is_called(factor, SAMPLES)]
        if named:
            return self.starting_from(named[-1])
        if are_kinds:
            return None
        samples = next((factor for factor in self._nested if not self._are_finer_kinds(factor)), None)
        if samples is not None:
            return self.starting_from(samples)
        if self._named_crossing:
            return self.starting_from(self._named_crossing[-1])
        donors = next((factor for factor in self._crossing if self._could_be_donors(factor)), None)
        return None if donors is None else self._as_replicates(donors)

    def starting_from(self, samples: Factor) -> Replicates | None:
        """The replicates that these samples stand for: the donors whom they repeat, or else themselves."""
        return self._as_replicates(self.donors_of(samples))

    def donors_of(self, samples: Factor) -> Factor:
        for coarser in self.columns.factors:
            is_candidate = len(coarser.levels) < len(samples.levels) and self.columns.lies_in(
                samples, coarser
            )
            if is_candidate and not _is_called(samples, INDIVIDUALS) and self._repeats(samples, coarser):
                samples = coarser
        return samples

    def _repeats(self, samples: Factor, coarser: Factor) -> bool:
        replicates = self._as_replicates(coarser)
        if _is_called(coarser, INDIVIDUALS):
            return replicates is not None
        if replicates is None or self.columns.are_called_cells(coarser):
            return False
        if replicates.paired:
            # A donor gives one sample of each class, and a batch or a sex has several.
            rows = self._rows_in(samples)
            codes = self._codes[rows]
            return bool(
                compact(coarser.codes[rows], codes).max() == compact(samples.codes[rows], codes).max()
            )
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
        return [factor for factor in unpaired if self._mixing(factor) <= _NESTED]

    @cached_property
    def _crossing(self) -> list[Factor]:
        return [factor for factor, replicates in self._replicated if replicates.paired]

    @cached_property
    def _named_crossing(self) -> list[Factor]:
        return [factor for factor in self._crossing if _is_called(factor, SAMPLES)]

    def _could_be_donors(self, factor: Factor) -> bool:
        glance = self.columns.glance
        if glance is None or not glance.differ(self._codes, factor.codes):
            return False
        return not self.columns.describes_cells(factor) and not self._divides_kinds(factor)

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

    def _as_replicates(self, factor: Factor) -> Replicates | None:
        """``None`` if the factor has too few levels to replicate the label."""
        rows = self._rows_in(factor)
        if len(rows) < len(self.columns.judged) / 2:
            return None
        donors = compact(factor.codes[rows])
        codes = self._codes[rows]
        n_classes = np.bincount(donors[np.unique_all(compact(donors, codes)).indices])
        is_mixed = self._mixing(factor) > _NESTED
        if is_mixed and self.label.values is not None and n_classes.max() > _MOST_DOSES:
            return None
        n_paired = int((n_classes > 1).sum())
        if is_mixed and n_paired > _LEAST_FREEDOM:
            return Replicates(factor, paired=True, count=n_paired)
        is_enough = self._has_enough(main_codes(donors, codes))
        return Replicates(factor, paired=False, count=len(n_classes)) if is_enough else None

    def _has_enough(self, class_of_donor: np.ndarray) -> bool:
        classes, n_donors = np.unique_counts(class_of_donor)
        if len(classes) < 2:
            return False
        if self.label.values is not None:
            return len(class_of_donor) - 2 >= _LEAST_FREEDOM  # an intercept and a slope
        is_shared = (n_donors > 1).mean() >= 0.5 or (n_donors[classes == self.control] > _LEAST_FREEDOM).any()
        return bool(is_shared and len(class_of_donor) - len(classes) >= _LEAST_FREEDOM)


def _is_called(factor: Factor, words: tuple[str, ...]) -> bool:
    return any(is_named(key, words) for key in factor.keys)
