"""Read the label that a fit explains."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .._core.args import listing
from .._core.codes import look_up
from .._core.log import announce, warn
from .table import category_name

CONVENTIONAL = ("label", "cell_type", "leiden", "louvain")
SEPARATOR = " | "
MAX_CLASSES = 2000
_MIN_LABELLED = 10
_BINS = 10
# What `astype(str)` and old files make of a missing value. "NA" and "None" may be meant as classes.
_SPELLED_MISSING = ("", "nan", "NaN", "<NA>")


@dataclass(frozen=True)
class Labels:
    """``codes`` index ``classes``, or are quantile bins of ``values``; -1 is a row without a label."""

    keys: list[str]
    codes: np.ndarray
    classes: list[str]
    values: np.ndarray | None = None


def obs_columns(obs: pd.DataFrame, name: str, keys: Any) -> list[str]:
    """Check an argument that names one or several ``obs`` columns."""
    keys = list(keys) if pd.api.types.is_list_like(keys) else [keys]
    if len(keys) == len(obs) > len(obs.columns):
        raise TypeError(f"`{name}` takes the name of an obs column, not its values. Put them in obs first.")
    missing = [key for key in keys if not isinstance(key, str) or key not in obs]
    if missing or not keys:
        raise ValueError(
            f"`{name}`: obs has no column {listing(missing, most=3)}; it has {listing(obs, most=30)}."
        )
    if repeated := [key for key in keys if obs[key].ndim > 1]:
        raise ValueError(f"`{name}`: obs has several columns named {listing(repeated)}. Keep one.")
    return list(dict.fromkeys(keys))


def as_categories(column: pd.Series) -> pd.Categorical:
    """The values as text categories, in their natural order, without unused ones."""
    values = pd.Categorical(column).remove_unused_categories()
    names = pd.Index([category_name(one) for one in values.categories], dtype=object)
    kept = names[~names.str.strip().isin(_SPELLED_MISSING)].unique()
    return pd.Categorical.from_codes(look_up(kept.get_indexer(names), values.codes), kept)


def combine(obs: pd.DataFrame, keys: Sequence[str]) -> pd.Categorical:
    """The combinations of several columns that occur. A row that lacks one of them has none."""
    joined = as_categories(obs[keys[0]])
    for part in (as_categories(obs[key]) for key in keys[1:]):
        complete = (joined.codes >= 0) & (part.codes >= 0)
        size, codes = len(part.categories), np.full(len(obs), -1)
        pairs = joined.codes[complete].astype(np.int64) * size + part.codes[complete]
        found, codes[complete] = np.unique(pairs, return_inverse=True)
        names = [
            f"{joined.categories[pair // size]}{SEPARATOR}{part.categories[pair % size]}" for pair in found
        ]
        if len(set(names)) < len(names):
            raise ValueError(
                f"Joining {listing(keys)} by {SEPARATOR!r} gives two classes one name. Rename one."
            )
        joined = pd.Categorical.from_codes(codes, pd.Index(names, dtype=object))
    return joined


def is_continuous(column: pd.Series) -> bool:
    if not pd.api.types.is_float_dtype(column):
        return False
    distinct = np.unique(column.dropna().to_numpy(float))
    if (distinct != np.round(distinct)).any():
        return len(distinct) > 2
    # Whole doubles are class codes from R when they count up, and a quantity when many are scattered.
    return len(distinct) > 20 and np.ptp(distinct) > 2 * len(distinct)


def read_labels(obs: pd.DataFrame, label_key: Any, regression: bool | None = None) -> Labels:
    keys = [_conventional_key(obs)] if label_key is None else obs_columns(obs, "label_key", label_key)
    if regression is None and len(keys) == 1 and is_continuous(obs[keys[0]]):
        announce(
            f"obs[{keys[0]!r}] is continuous: fitting a regression. Pass `regression=False` for classes."
        )
        regression = True
    if regression:
        if len(keys) > 1 or not pd.api.types.is_numeric_dtype(obs[keys[0]]) or obs[keys[0]].isna().all():
            raise ValueError(
                f"`regression=True` needs one numeric column as `label_key`, not {listing(keys)}."
            )
        labels = _continuous(obs[keys[0]])
    else:
        joined = combine(obs, keys)
        labels = Labels(keys, joined.codes.astype(np.int64), joined.categories.tolist())
    sizes = np.bincount(labels.codes[labels.codes >= 0])
    subject = f"`label_key` ({listing(keys)})"
    if len(sizes) < 2:
        raise ValueError(f"{subject} needs at least two classes; it has {listing(labels.classes)}.")
    if sizes.sum() < _MIN_LABELLED:
        raise ValueError(f"{subject} labels {sizes.sum()} cells; a fit needs at least {_MIN_LABELLED}.")
    if labels.values is None:
        _check_classes(subject, labels.classes, sizes)
    return labels


def reread_labels(obs: pd.DataFrame, keys: list[str], *, regression: bool) -> Labels | None:
    """A fitted model's label as ``obs`` has it now, or ``None`` if it has no such columns.

    Classes are those that occur here. In a regression, every row with a finite value has the code 0.
    """
    if not set(keys) <= set(obs):
        return None
    if not regression:
        joined = combine(obs, keys)
        return Labels(keys, joined.codes.astype(np.int64), joined.categories.tolist())
    if len(keys) > 1 or not pd.api.types.is_numeric_dtype(obs[keys[0]]):
        return None
    values = obs[keys[0]].to_numpy(float, na_value=np.nan)
    known = np.isfinite(values)
    return Labels(keys, np.where(known, 0, -1), [], np.where(known, values, np.nan))


def _conventional_key(obs: pd.DataFrame) -> str:
    for key in CONVENTIONAL:
        if key in obs:
            announce(f"Explaining obs[{key!r}]. Pass `label_key` for another column.")
            return key
    candidates = [
        key for key in obs if 2 <= obs[key].dropna().astype(str).nunique() <= min(len(obs) / 2, MAX_CLASSES)
    ]
    raise ValueError(
        f"Pass `label_key`: obs has none of {listing(CONVENTIONAL)}. "
        f"Candidates: {listing(candidates, most=30)}."
    )


def _continuous(column: pd.Series) -> Labels:
    values = column.to_numpy(float, na_value=np.nan)
    if np.isinf(values).any():
        raise ValueError(
            f"`label_key`: {column.name!r} is infinite in {np.isinf(values).sum()} cells, the first of them "
            f"{column.index[np.isinf(values).argmax()]!r}. Set those to NaN to leave them out of training."
        )
    known = ~np.isnan(values)
    n_bins = int(np.clip(known.sum() // 10, 2, _BINS))
    edges = np.quantile(values[known], np.arange(1, n_bins) / n_bins)
    # Counting edges from both sides gives a value that many rows share a bin of its own.
    bins = np.searchsorted(edges, values[known], "left") + np.searchsorted(edges, values[known], "right")
    codes = np.full(len(values), -1)
    codes[known] = np.unique(bins, return_inverse=True)[1]
    return Labels([str(column.name)], codes, [], values)


def _check_classes(subject: str, classes: list[str], sizes: np.ndarray) -> None:
    if len(sizes) > min(sizes.sum() / 2, MAX_CLASSES):
        raise ValueError(
            f"{subject} has {len(sizes)} classes in {sizes.sum()} cells, so it is unique to most cells or "
            f"exceeds the limit of {MAX_CLASSES}. Name a column of groups. If this is a quantity, "
            "pass `regression=True`."
        )
    if (sizes == 1).any():
        single = listing(np.array(classes)[sizes == 1])
        warn(f"These classes have one cell each, so they are trained on but cannot be validated: {single}.")
