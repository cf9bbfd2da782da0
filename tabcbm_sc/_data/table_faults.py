"""What can make cells of a query's column say nothing to a model, or the wrong thing."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import bdtr

from .._core.args import listing
from .table import DAY_ZERO, Column, category_name

# With this share of blanks in training, the model has learnt what a blank means.
_LEARNT_BLANKS = 0.03
# More rows may lack a known value than in training, but not so many that chance is this small.
_CHANCE = 0.001
# New rows meet rare categories more often than the training rows did, but keep this part of the known share.
_LEAST_KEPT = 0.6
# Fewer rows may be extreme or incomplete ones, unless they bring two new categories or lie far out.
_LEAST_ROWS = 10
_LEAST_NEW_CATEGORIES = 2
# One patient's many rows may share a value that lies this part of the range beyond it.
_NEAR = 0.05
# Values in a larger unit can stay within a range that starts near 0, but this far below its middle.
_SHRUNK = 20
# What files hold where a number is unknown.
_PLACEHOLDERS = (0, -1, *(sign * (10**n_digits - 1) for sign in (1, -1) for n_digits in range(1, 10)))
# A true value that training never showed is rarer than this, and fewer ranges beyond the range.
_COMMON = 0.05
_REMOTE = 5
# Numbers that stay between these are calendar years.
_FIRST_YEAR = 1800
_LAST_YEAR = 2200
# A model may be used this many years after its last row. Another way to count time leads further.
_YEARS_IN_USE = 50
_DAYS_A_YEAR = 365
# Of a range, in messages. It hides the tiny bound of a positive column.
_NEGLIGIBLE = 1e-12


class Fault(NamedTuple):
    text: str  # the end of a sentence that begins with the column's name, and advice
    cells: np.ndarray  # marks the rows that cannot be read; none, if the text is only worth knowing
    is_misread: bool = False  # they would pass for other values, which is worse than counting as missing


@dataclass(frozen=True)
class QueryColumn:
    fitted: Column
    values: np.ndarray
    categories: list[str] | None = None
    is_date: bool = False

    def faults(self) -> list[Fault]:
        is_known = self._is_known
        is_blank = np.isnan(self.values)
        found = [self._blanks(is_blank), self._new_categories(~is_known & ~is_blank)]
        if len(self.fitted.knots) > 1:
            is_number = is_known & ~np.isin(self.values, self.fitted.special)
            is_later = is_number & self._is_later()
            is_number &= ~is_later
            found += [self._placeholder(is_number) or self._scale(is_number), self._later(is_later)]
        return [fault for fault in found if fault]

    def _note(self, text: str) -> Fault:
        return Fault(text, np.zeros(len(self.values), bool))

    @cached_property
    def _is_known(self) -> np.ndarray:
        return self.fitted.places(self.values, self.categories) != self.fitted.unknown_slot

    def _excess(self, cells: np.ndarray) -> np.ndarray | None:
        """As many of the cells as the query has too few known ones. ``None`` if chance explains that."""
        trained = 1.0 if self.fitted.known_share is None else self.fitted.known_share
        expected = trained * max(trained, _LEAST_KEPT)
        if bdtr(self._is_known.sum(), len(cells), expected) >= _CHANCE:
            return None
        shortfall = expected - self._is_known.mean()
        return cells & (np.random.default_rng(0).random(len(cells)) < shortfall / cells.mean())

    def _blanks(self, is_blank: np.ndarray) -> Fault | None:
        if is_blank.sum() < _LEAST_ROWS or (excess := self._excess(is_blank)) is None:
            return None
        text = f"is blank in {_share(is_blank)} of the rows"
        if has_learnt_blanks(self.fitted):
            return self._note(f"{text}, which are predicted like the training rows that lacked it")
        return Fault(f"{text}, and seldom or never was in training. Fill it in", excess)

    def _new_categories(self, is_new: np.ndarray) -> Fault | None:
        codes = np.unique(self.values[is_new])
        if not len(codes):
            return None
        names = [
            category_name(code) if self.categories is None else self.categories[int(code)] for code in codes
        ]
        are_many = is_new.sum() >= _LEAST_ROWS or len(names) >= _LEAST_NEW_CATEGORIES
        if not are_many or (excess := self._excess(is_new)) is None:
            return self._note(
                f"has categories that count as missing, since few or no training rows had them: "
                f"{listing(names, most=5)}"
            )
        return Fault(
            f"has {listing(names, most=4)} in {_share(is_new)} of the rows, which few or no training rows "
            f"had, so they count as missing. The model knows {listing(self.fitted.categories or (), most=4)}"
            ". If the spelling differs, use that of the reference",
            excess,
        )

    def _is_later(self) -> np.ndarray:
        low, high = self.fitted.knots[[0, -1]]
        are_years = low >= _FIRST_YEAR and high <= _LAST_YEAR
        horizon = _YEARS_IN_USE * (_DAYS_A_YEAR if self.is_date else are_years)
        return (self.values > high) & (self.values <= high + horizon)

    def _later(self, is_later: np.ndarray) -> Fault | None:
        if not is_later.any():
            return None
        end = self._shown(self.fitted.knots[-1])
        return self._note(f"goes beyond about {end}, where training ended. Later values count as that one")

    def _placeholder(self, is_number: np.ndarray) -> Fault | None:
        values, counts = np.unique_counts(self.values[is_number])
        beyond = _beyond(self.fitted.knots, values)
        is_customary = np.isin(values, _PLACEHOLDERS) & (beyond > 0)
        is_common = counts >= _COMMON * len(self.values)
        is_repeated = is_common & (counts >= _LEAST_ROWS) & (is_customary | (beyond > 1))
        is_odd = is_customary & (beyond > np.where(is_common, _NEAR, _REMOTE))
        codes = values[is_repeated | is_odd]
        if len(codes) != 1:  # several are the values of another scale
            codes = values[(is_repeated | is_odd) & is_customary]
        if not len(codes):
            return None
        cells = np.isin(self.values, codes)
        return Fault(
            f"is {' or '.join(map(self._shown, codes))} in {_share(cells)} of the rows, but {self._trained}. "
            "If the unit differs, convert it. If that means missing, fill in the true values, or else name "
            "it in `special_values`",
            cells,
            is_misread=True,
        )

    def _scale(self, is_number: np.ndarray) -> Fault | None:
        values = self.values[is_number]
        if not len(values) or not _is_on_another_scale(self.fitted.knots, values):
            return None
        advice = "Check the dates" if self.is_date else "If the unit differs, convert it"
        span = f"{self._shown(values.min())} to {self._shown(values.max())}"
        return Fault(f"runs from {span}, but {self._trained}. {advice}", is_number, is_misread=True)

    @property
    def _trained(self) -> str:
        low, high = self.fitted.knots[[0, -1]]
        start = (
            "positive values up to about" if 0 < low < _NEGLIGIBLE * high else f"about {self._shown(low)} to"
        )
        return f"the model was trained on {start} {self._shown(high)}"

    def _shown(self, value: float) -> str:
        if self.is_date:
            return str(DAY_ZERO.astype("datetime64[D]") + np.timedelta64(int(value), "D"))
        return f"{value:.6g}"


def has_learnt_blanks(fitted: Column) -> bool:
    return fitted.known_share is not None and 1 - fitted.known_share >= _LEARNT_BLANKS


def _share(cells: np.ndarray) -> str:
    percent = f"{cells.mean():.0%}"
    return "under 1%" if percent == "0%" else percent


def _beyond(knots: np.ndarray, values: np.ndarray) -> np.ndarray:
    """How far values lie outside the training range, in such ranges."""
    return np.maximum(knots[0] - values, values - knots[-1]) / np.ptp(knots)


def _is_on_another_scale(knots: np.ndarray, values: np.ndarray) -> bool:
    if _beyond(knots, values).min() > 1:
        return True
    amounts = values[values != 0]  # 0 is the same in any unit
    has_variety = len(np.unique(amounts)) >= _LEAST_ROWS
    n_outside = (_beyond(knots, amounts) > (0 if has_variety else _NEAR)).sum()
    if n_outside >= _LEAST_ROWS and n_outside > len(amounts) / 2:
        return True
    return bool(has_variety and _SHRUNK * np.abs(amounts).max() < np.median(np.abs(knots)))
