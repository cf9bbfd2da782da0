"""Read the label that a fit explains."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np
import pandas as pd

from .._core.args import listing
from .._core.codes import compact, look_up
from .._core.log import announce, warn
from .conventions import TRANSPOSE, are_genes, names_codes, names_quantity
from .spellings import DIGITS, DRESSED_NUMBER, NUMBER, WITH_UNIT
from .table import category_name

# The columns that are explained if none is named, in the order of preference.
CONVENTIONAL = ("label", "cell_type", "leiden", "louvain")
SEPARATOR = " | "
# Each class is a column of dense arrays over all rows, and a column with more is likely an identifier.
MAX_CLASSES = 2000
# Fewer rows leave too little to both train and validate on.
_MIN_LABELLED = 10
_MIN_WITHOUT_A_LABEL = 50  # in a quarter of fewer, no program could pass the test of coherence
# A regression's bins. More of them follow the label more closely, and give each a noisier mean.
_MOST_BINS = 10
_LEAST_BIN_ROWS = 10
# Up to this many whole numbers are classes, such as grades or days, whatever their name.
MOST_GRADES = 12
# Of more than this many, a quantity has a share that only one or two rows take. Classes are seldom so small.
_MOST_SCATTERED_CODES = 20
_RARE_SHARE = 1 / 3
# Neighbouring values of a quantity are about as common. Codes' sizes correlate less, in standard errors.
_SMOOTH_Z = 3
# Names that are meant to differ in letter case: single letters, and genotypes such as AaBb and aabb.
_CASE_MATTERS = r"[a-z]|(?:([a-z])\1)+"
# What files hold where a label is unknown. A single dash may be the class beside "+".
_PLACEHOLDER = r"\?+|\.+|--+"
# Subclusters such as 1.1 and 1.10 come in dozens, and the values of a quantity in greater numbers.
MOST_NUMBERED_CLASSES = 50
_OR_AS_WRITTEN = "If these are the classes as written, pass `regression=False`."
# An obs table is often wide, and the wanted column should be among those that a message lists.
LISTED_COLUMNS = 30
# What `astype(str)` and old files make of a missing value. "NA" and "None" may be meant as classes.
_SPELLED_MISSING = ("", "nan", "NaN", "<NA>")


@dataclass(frozen=True)
class Labels:
    """``codes`` index ``classes``, or are quantile bins of ``values``; -1 is a row without a label."""

    keys: list[str]
    codes: np.ndarray
    classes: list[str]
    values: np.ndarray | None = None

    @property
    def labelled(self) -> np.ndarray:
        return self.codes >= 0


def obs_columns(obs: pd.DataFrame, name: str, keys: object) -> list[str]:
    """Check an argument that names one or several ``obs`` columns."""
    given = list(keys) if isinstance(keys, Iterable) and pd.api.types.is_list_like(keys) else [keys]
    if len(given) == len(obs) > len(obs.columns):
        raise TypeError(f"`{name}` takes the name of an obs column, not its values. Put them in obs first.")
    missing = [key for key in given if not isinstance(key, str) or key not in obs]
    if missing or not given:
        raise ValueError(
            f"`{name}`: obs has no column {listing(missing, most=3)}; "
            f"it has {listing(obs, most=LISTED_COLUMNS)}.{_transposed(obs, missing)}"
        )
    repeated = [key for key in given if obs[key].ndim > 1]
    if repeated:
        raise ValueError(f"`{name}`: obs has several columns named {listing(repeated)}. Keep one.")
    return cast(list[str], list(dict.fromkeys(given)))


def _transposed(obs: pd.DataFrame, wanted: Iterable[object]) -> str:
    """A sentence to add to a message, if the rows look like features."""
    if are_genes(obs.index) or obs.index.isin([str(key) for key in wanted]).any():
        return f" The matrix seems transposed: its rows are {listing(obs.index, most=3)}. {TRANSPOSE}"
    return ""


def as_categories(column: pd.Series) -> pd.Categorical:
    """The values as text categories, in their natural order, without unused ones."""
    values = pd.Categorical(column).remove_unused_categories()
    names = pd.Index([category_name(one) for one in values.categories], dtype=object)
    is_missing = names.isin(_SPELLED_MISSING)
    kept = names[~is_missing].unique()
    codes = look_up(kept.get_indexer(names), values.codes)
    return pd.Categorical.from_codes(codes, kept)


def combine(obs: pd.DataFrame, keys: Sequence[str]) -> pd.Categorical:
    """The combinations of several columns that occur. A row that lacks one of them has none."""
    joined = as_categories(obs[keys[0]])
    for key in keys[1:]:
        joined = _pairs(joined, as_categories(obs[key]), keys)
    return joined


def _pairs(left: pd.Categorical, right: pd.Categorical, keys: Sequence[str]) -> pd.Categorical:
    complete = (left.codes >= 0) & (right.codes >= 0)
    n_right = len(right.categories)
    pairs = left.codes[complete].astype(np.int64) * n_right + right.codes[complete]
    found = np.unique_inverse(pairs)
    left_codes, right_codes = np.divmod(found.values, n_right)
    parts = zip(left.categories[left_codes], right.categories[right_codes], strict=True)
    names = pd.Index([SEPARATOR.join(pair) for pair in parts], dtype=object)
    if names.has_duplicates:
        raise ValueError(f"Joining {listing(keys)} by {SEPARATOR!r} gives two classes one name. Rename one.")
    codes = np.full(len(left), -1)
    codes[complete] = found.inverse_indices
    return pd.Categorical.from_codes(codes, names)


def is_continuous(column: pd.Series) -> bool:
    """Whether the column alone shows that its numbers are a quantity, and not codes of classes."""
    if column.dtype.kind not in "iuf":
        return False
    found = np.unique_counts(column.dropna().to_numpy(float))
    n_values = len(found.values)
    if (found.values != np.round(found.values)).any():
        return n_values > 2
    if n_values <= MOST_GRADES or names_codes(column.name):
        return False
    if names_quantity(column.name):
        return True
    counts_up = np.ptp(found.values) + 1 == n_values  # as clusters do, however small, and IDs
    are_rare = (found.counts <= 2).mean() > _RARE_SHARE
    return bool(n_values > _MOST_SCATTERED_CODES and are_rare and not counts_up) or _is_hump(found.counts)


def _is_hump(sizes: np.ndarray) -> bool:
    """Whether a histogram rises and falls smoothly. That of clusters in order of size only falls."""
    if max(sizes[0], sizes[-1]) > sizes.max() / 2:
        return False
    logs = np.log(sizes) - np.log(sizes).mean()
    autocorrelation = logs[1:] @ logs[:-1] / (logs @ logs)
    return bool(autocorrelation * np.sqrt(len(sizes)) > _SMOOTH_Z)


def read_optional_labels(obs: pd.DataFrame, label_key: object, regression: bool | None) -> Labels:
    """Without a label there are no ``keys``, and all rows have one code."""
    is_declined = isinstance(label_key, bool | np.bool_) and not label_key
    is_lacking = label_key is None and obs.columns.intersection(CONVENTIONAL).empty
    if not (is_declined or is_lacking):
        return read_labels(obs, label_key, regression)
    if transposed := _transposed(obs, CONVENTIONAL):
        raise ValueError(transposed.strip())
    if len(obs) < _MIN_WITHOUT_A_LABEL:
        raise ValueError(
            f"A fit without a label needs at least {_MIN_WITHOUT_A_LABEL} cells, and there are {len(obs)}. "
            "Pass `label_key`."
        )
    if is_lacking:
        candidates = _candidates(obs)
        such_as = f", such as {listing(candidates)}," if candidates else ""
        announce(
            f"obs has none of {listing(CONVENTIONAL)}: finding programs without a label. To explain a "
            f"column{such_as} pass `label_key`."
        )
    return Labels([], np.zeros(len(obs), np.int64), classes=[])


def read_labels(obs: pd.DataFrame, label_key: object, regression: bool | None = None) -> Labels:
    keys = [conventional_key(obs)] if label_key is None else obs_columns(obs, "label_key", label_key)
    if regression is None and len(keys) == 1 and is_continuous(obs[keys[0]]):
        announce(
            f"obs[{keys[0]!r}] is continuous: fitting a regression. Pass `regression=False` for classes."
        )
        regression = True
    labels = _binned_labels(obs, keys) if regression else _class_labels(obs, keys)
    if regression is None:
        for key in keys:
            _check_spellings(key, as_categories(obs[key]).categories)
    _check_sizes(labels, is_numeric=_is_one_numeric_column(obs, keys))
    return labels


def reread_labels(obs: pd.DataFrame, keys: list[str], *, regression: bool) -> Labels | None:
    """A fitted model's label as ``obs`` has it now, or ``None`` if it has no such columns.

    Classes are those that occur here. In a regression, every row with a finite value has the code 0.
    """
    if not set(keys) <= set(obs):
        return None
    if not regression:
        return _class_labels(obs, keys)
    if not _is_one_numeric_column(obs, keys):
        return None
    values = obs[keys[0]].to_numpy(float, na_value=np.nan)
    known = np.isfinite(values)
    return Labels(keys, codes=np.where(known, 0, -1), classes=[], values=np.where(known, values, np.nan))


def conventional_key(obs: pd.DataFrame) -> str:
    for key in CONVENTIONAL:
        if key in obs:
            announce(f"Explaining obs[{key!r}]. Pass `label_key` for another column.")
            return key
    raise ValueError(
        f"Pass `label_key`: obs has none of {listing(CONVENTIONAL)}. "
        f"Candidates: {listing(_candidates(obs), most=LISTED_COLUMNS)}.{_transposed(obs, CONVENTIONAL)}"
    )


def _candidates(obs: pd.DataFrame) -> list[str]:
    """The columns that could be classes."""
    most_classes = _most_classes(len(obs))
    return [
        str(key) for key, column in obs.items() if 2 <= column.dropna().astype(str).nunique() <= most_classes
    ]


def _most_classes(n_rows: int) -> float:
    return min(n_rows / 2, MAX_CLASSES)


def _is_one_numeric_column(obs: pd.DataFrame, keys: list[str]) -> bool:
    return len(keys) == 1 and pd.api.types.is_numeric_dtype(obs[keys[0]])


def _class_labels(obs: pd.DataFrame, keys: list[str]) -> Labels:
    joined = combine(obs, keys)
    return Labels(keys, joined.codes.astype(np.int64), joined.categories.tolist())


def _binned_labels(obs: pd.DataFrame, keys: list[str]) -> Labels:
    column = obs[keys[0]]
    if not _is_one_numeric_column(obs, keys) or column.isna().all():
        words = [name for name in as_categories(column).categories if not re.fullmatch(NUMBER, name)]
        fix = f" It has {listing(words, most=3)}: write plain numbers, and make unknown values missing."
        raise ValueError(
            f"`regression=True` needs one numeric column as `label_key`, not {listing(keys)}."
            + (fix if words else "")
        )
    values = column.to_numpy(float, na_value=np.nan)
    infinite = np.isinf(values)
    if infinite.any():
        raise ValueError(
            f"`label_key`: {column.name!r} is infinite in {infinite.sum()} cells, the first of them "
            f"{column.index[infinite.argmax()]!r}. Set those to NaN to leave them out of training."
        )
    known = ~np.isnan(values)
    codes = np.full(len(values), -1)
    codes[known] = quantile_bins(values[known])
    return Labels([str(column.name)], codes, classes=[], values=values)


def quantile_bins(values: np.ndarray, most: int = _MOST_BINS) -> np.ndarray:
    n_bins = int(np.clip(len(values) // _LEAST_BIN_ROWS, 2, most))
    edges = np.quantile(values, np.arange(1, n_bins) / n_bins)
    below, up_to = (np.searchsorted(edges, values, side) for side in ("left", "right"))
    # Counting edges from both sides gives a value on an edge a bin of its own, if it fills half of one.
    is_common = np.bincount(below + up_to)[below + up_to] >= len(values) / n_bins / 2
    bins = below + np.where(is_common, up_to, below)
    return compact(bins)


def _check_sizes(labels: Labels, *, is_numeric: bool) -> None:
    sizes = np.bincount(labels.codes[labels.labelled])
    subject = f"`label_key` ({listing(labels.keys)})"
    if len(sizes) < 2:
        raise ValueError(f"{subject} needs at least two classes; it has {listing(labels.classes)}.")
    if sizes.sum() < _MIN_LABELLED:
        raise ValueError(f"{subject} labels {sizes.sum()} cells; a fit needs at least {_MIN_LABELLED}.")
    if labels.values is None and len(sizes) > _most_classes(int(sizes.sum())):
        first = "" if is_numeric else "convert it to numbers and "
        raise ValueError(
            f"{subject} has {len(sizes)} classes in {sizes.sum()} cells, so it is unique to most cells or "
            f"exceeds the limit of {MAX_CLASSES}. Name a column of groups. If this is a quantity, "
            f"{first}pass `regression=True`."
        )


def _check_spellings(key: str, classes: pd.Index) -> None:
    """Refuse classes that are likelier a quantity, a mark for "unknown", or one class spelled twice."""
    names = pd.Series(classes, dtype=object)
    subject = f"`label_key` ({key!r})"
    if len(names) > MOST_GRADES and not names_codes(key) and (odd := odd_number(names)) is not None:
        raise ValueError(
            f"{subject} holds numbers as text, such as {odd!r}. For a quantity, convert it to plain numbers "
            f"and make unknown values missing. {_OR_AS_WRITTEN}"
        )
    if len(marks := names[names.str.fullmatch(_PLACEHOLDER)]):
        raise ValueError(
            f"{subject} has the class {listing(marks)}. If that means unknown, make it missing. "
            f"{_OR_AS_WRITTEN}"
        )
    plain = names.str.normalize("NFKC").str.casefold().str.rstrip(".")
    is_twin = plain.duplicated(keep=False) & ~plain.str.fullmatch(_CASE_MATTERS)
    if is_twin.any():
        raise ValueError(
            f"{subject} has classes that differ only in letter case or a full stop: "
            f"{listing(names[is_twin])}. Spell each class in one way. {_OR_AS_WRITTEN}"
        )


def odd_number(spellings: pd.Series, *, is_likely: bool = False) -> str | None:
    """If distinct texts spell a quantity, one that is no plain number. It ``is_likely`` one by its role.

    Whole numbers and a word may be clusters and "doublet", and a few with a unit may be time points.
    """
    is_plain = spellings.str.fullmatch(NUMBER)
    if is_plain.all():
        return None
    odd = str(spellings[~is_plain].iloc[0])
    has_unit = spellings.str.fullmatch(WITH_UNIT) & ~is_plain
    if has_unit.sum() > MOST_GRADES * spellings[has_unit].str.lstrip(DIGITS).nunique():
        return odd
    is_dressed = spellings.str.fullmatch(DRESSED_NUMBER) & ~is_plain
    is_number = is_plain | is_dressed
    if len(spellings) <= 2 or is_number.mean() <= 0.5:
        return None
    has_fractions = spellings[is_number].str.contains(r"[.,]\d").any()
    are_many = len(spellings) > (MOST_GRADES if is_dressed.any() else MOST_NUMBERED_CLASSES)
    return odd if is_likely or has_fractions or are_many else None


def warn_of_lone_cells(labels: Labels) -> None:
    sizes = np.bincount(labels.codes[labels.labelled])
    if labels.values is None and (sizes == 1).any():
        single = listing(np.array(labels.classes)[sizes == 1])
        warn(f"These classes have one cell each, so they are trained on but cannot be validated: {single}.")
