"""Which cells a plot shows, and in which groups."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from .._data.labels import CONVENTIONAL, MAX_CLASSES, SEPARATOR, combine, is_continuous, obs_columns
from .._data.splits import bounded_sample
from .._model.model import ON
from .._store.read import Result
from ._figure import PALETTE
from ._text import rounded

# A quantity is cut into fifths: enough to show a trend, and few enough to name.
_N_RANGES = 5
# More groups than this get no legend, which would outgrow the plot.
MOST_NAMED = 60
# The share of the shown rows that is kept for rare groups. The others are drawn evenly, so that large
# groups still look large.
_RARE_SHARE = 0.25


@dataclass(frozen=True)
class Grouping:
    """``codes`` index ``names``, with -1 for no group. The groups of a quantity are ranges of ``values``."""

    title: str
    codes: np.ndarray
    names: list[str]
    values: np.ndarray | None = None

    @classmethod
    def of_ranges(cls, title: str, values: np.ndarray) -> "Grouping":
        """Cut a quantity at its quantiles."""
        known = np.isfinite(values)
        codes = np.full(len(values), -1)
        names = []
        if known.any():
            edges = np.quantile(values[known], np.arange(1, _N_RANGES) / _N_RANGES)
            codes[known], _ = pd.factorize(np.searchsorted(edges, values[known]), sort=True)
            names = [_range_name(values[codes == code]) for code in range(codes.max() + 1)]
        return cls(title, codes, names, np.where(known, values, np.nan))

    @property
    def is_numbered(self) -> bool:
        """Whether the groups need numbers, since colours alone no longer tell them apart."""
        return len(PALETTE) < len(self.names) <= MOST_NAMED

    def means(self, values: np.ndarray) -> np.ndarray:
        """Average cells × columns to groups × columns."""
        # Unlike `means_by`, pandas sums millions of single-precision scores exactly enough without a copy.
        means = pd.DataFrame(values, copy=False).groupby(self.codes).mean()
        return means.drop(index=-1, errors="ignore").to_numpy()


def _range_name(values: np.ndarray) -> str:
    low = rounded(values.min())
    high = rounded(values.max())
    return low if low == high else f"{low} to {high}"


def true_grouping(result: Result, label_key: object = None) -> Grouping | None:
    """By the label that the model predicts, if any cell has one."""
    labels = result.true_labels(label_key)
    if labels is None or (labels.codes < 0).all():
        return None
    title = SEPARATOR.join(labels.keys)
    if labels.values is None:
        return Grouping(title, labels.codes, labels.classes)
    return Grouping.of_ranges(title, labels.values)


def choose_grouping(result: Result, groupby: object = None) -> Grouping:
    """By ``obs`` columns: by default the label, or the prediction if ``obs`` lacks it."""
    obs = result.adata.obs
    if groupby is not None or not len(obs):
        return grouping_by(obs, groupby)
    if not result.model.has_label:
        return _conventional_grouping(obs) or _by_leading_concept(result)
    return true_grouping(result) or _grouping(obs, [result.slots("pred")], result.model.is_regression)


def choose_grouping_in_strata(result: Result, groupby: object = None) -> Grouping:
    """By default the label is parted by stratum, if the fit used ``within``."""
    return choose_grouping(result, _label_in_strata(result) if groupby is None else groupby)


def _label_in_strata(result: Result) -> list[str] | None:
    """The columns of the strata and then of the classes, if the fit used ``within`` and they are there."""
    params = result.model.params
    if not (params.within and len(result.model.classes)):
        return None
    obs = result.adata.obs
    keys = [*params.within, *params.label_key]
    if not set(keys) <= set(obs):
        return None
    is_complete = obs[keys].notna().all(axis=1)
    return keys if is_complete.any() else None


def _conventional_grouping(obs: pd.DataFrame) -> Grouping | None:
    """By the first column of a conventional name that has groups to show."""
    groupings = (_grouping(obs, [key], is_continuous(obs[key])) for key in CONVENTIONAL if key in obs)
    return next((one for one in groupings if 1 < len(one.names) <= MAX_CLASSES), None)


def _by_leading_concept(result: Result) -> Grouping:
    """By the highest score. The cells in which no concept is on are one more group."""
    scores = result.scores
    names = [*result.titles, f"None above {ON}"]
    leading = np.where(scores.max(axis=1) > ON, scores.argmax(axis=1), len(result.names))
    found = np.unique_inverse(leading)
    return Grouping("leading concept", found.inverse_indices, [names[code] for code in found.values])


def grouping_by(obs: pd.DataFrame, groupby: object) -> Grouping:
    if not len(obs):
        raise ValueError("`adata` has no cells to plot.")
    keys = obs_columns(obs, "groupby", groupby)
    is_quantity = len(keys) == 1 and is_continuous(obs[keys[0]])
    grouping = _grouping(obs, keys, is_quantity)
    if not 0 < len(grouping.names) <= MAX_CLASSES:
        raise ValueError(
            f"`groupby`: {grouping.title!r} has {len(grouping.names)} groups. Name a column with 1 to "
            f"{MAX_CLASSES}."
        )
    return grouping


def _grouping(obs: pd.DataFrame, keys: list[str], is_quantity: bool) -> Grouping:
    title = SEPARATOR.join(keys)
    if is_quantity:
        return Grouping.of_ranges(title, obs[keys[0]].to_numpy(float, na_value=np.nan))
    joined = combine(obs, keys)
    return Grouping(title, joined.codes.astype(np.int64), joined.categories.tolist())


def shown_rows(codes: np.ndarray, most: int) -> np.ndarray:
    """Up to ``most`` rows in random order, always the same. Rare groups stay whole."""
    rng = np.random.default_rng(0)
    if len(codes) <= most:
        return rng.permutation(len(codes))
    n_rare = int(most * _RARE_SHARE)
    rare = bounded_sample(np.arange(len(codes)), codes, n_rare, rng)
    even = rng.choice(len(codes), most - n_rare, replace=False)
    return rng.permutation(np.union1d(rare, even))
