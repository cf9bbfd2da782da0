"""The columns of ``obs`` that could hold donors, samples or kinds of cells."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from .._core.codes import compact
from .._core.rows import scattered
from .._data.conventions import SAMPLES, is_named, names_cells, names_ids
from .._data.groups import Factor, read_factor
from .._data.training import Source
from .glance import Glance
from .variables import mixing

# Two columns cross if neither says much of the other.
CROSSED = 0.5
# Samples lie inside their donors but for a stray cell.
_CONTAINED = 0.02
_JUDGED_ROWS = 100_000  # show the structure of thousands of samples
# With fewer cells in its median level, a column is a measurement, unless it is named like samples or IDs.
_LEAST_CELLS_A_LEVEL = 4
# So are numbers of which one, usually 0, is so many times as common as the median one.
_MOST_UNEVEN = 50
# A grid, such as donors × tissues, may lack some of its samples.
_FULL_GRID = 2 / 3


@dataclass(frozen=True)
class Columns:
    """As some of the ``rows`` show them."""

    obs: pd.DataFrame
    rows: np.ndarray
    label_keys: Collection[str]
    strata: Collection[str]
    source: Callable[[], Source | None]  # is asked only if obs leaves a question open

    @cached_property
    def glance(self) -> Glance | None:
        """``None`` for a table, whose rows differ by nearly any column."""
        source = self.source()
        return None if source is None or source.kind == "table" else Glance(source, self.rows)

    @cached_property
    def judged(self) -> np.ndarray:
        return scattered(self.rows, _JUDGED_ROWS)

    @cached_property
    def factors(self) -> list[Factor]:
        """From the finest to the coarsest."""
        return [factor for factor in self.all_factors if factor.keys[0] not in self.label_keys]

    @cached_property
    def all_factors(self) -> list[Factor]:
        """With those of the label."""
        # Predictions of earlier fits follow the label by design.
        fits = tuple(str(key).removesuffix("fit") for key in self.obs if str(key).endswith("_fit"))
        keys = [key for key in self.obs if isinstance(key, str) and not key.startswith(fits)]
        factors = [read_factor(self.obs, "group_key", key) for key in keys if self._has_levels(key)]
        return sorted(factors, key=lambda factor: -len(factor.levels))

    def lies_in(self, fine: Factor, coarse: Factor) -> bool:
        return self.mixing(fine, coarse) <= _CONTAINED

    def are_grid(self, samples: Factor, coarser: Factor) -> bool:
        """Whether the samples are the combinations of ``coarser`` and another column, such as the tissue."""
        n_samples = compact(samples.codes[self.judged]).max() + 1
        return any(
            self.lies_in(samples, other)
            and n_samples >= _FULL_GRID * len(coarser.levels) * len(other.levels)
            and compact(coarser.codes[self.judged], other.codes[self.judged]).max() + 1 == n_samples
            for other in self.factors
        )

    def are_called_cells(self, factor: Factor) -> bool:
        are_strata = any(key in self.strata for key in factor.keys) and not is_called(factor, SAMPLES)
        return are_strata or any(map(names_cells, factor.keys))

    def describes_cells(self, factor: Factor) -> bool:
        if self.are_called_cells(factor):
            return True
        if is_called(factor, SAMPLES) or self._crosses_kinds(factor):
            return False
        return self.glance is not None and self.glance.has_markers(factor.codes, factor.codes)

    def _crosses_kinds(self, factor: Factor) -> bool:
        """Tumours have markers too, but each of them holds the known kinds of cells."""
        kinds = (one for one in self.all_factors if any(names_cells(key, surely=True) for key in one.keys))
        return any(min(self.mixing(factor, one), self.mixing(one, factor)) > CROSSED for one in kinds)

    def mixing(self, groups: Factor, other: Factor) -> float:
        return mixing(groups.codes[self.judged], other.codes[self.judged])

    def _has_levels(self, key: str) -> bool:
        column = self.obs[key]
        if column.ndim > 1:
            return False
        try:
            sizes = column.iloc[self.judged].value_counts()
        except TypeError:  # lists and the like
            return False
        sizes = sizes[sizes > 0]  # a category may be unused
        if len(sizes) < 2:
            return False
        if is_named(key, SAMPLES):
            return bool(sizes.max() > 1)
        if names_ids(key):
            return bool(sizes.median() > 1)
        is_uneven = pd.api.types.is_numeric_dtype(column) and sizes.max() > _MOST_UNEVEN * sizes.median()
        return bool(sizes.median() >= _LEAST_CELLS_A_LEVEL and not is_uneven)


def is_called(factor: Factor, words: tuple[str, ...]) -> bool:
    return any(is_named(key, words) for key in factor.keys)
