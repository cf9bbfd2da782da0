"""Which samples may enter a test of groups.

A model fits the quirks of the samples that it saw to their labels, so its scores differ by label in
those samples even when the label means nothing.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..._core.args import listing
from ..._core.log import warn
from ..._core.rows import scattered
from ..._data.labels import as_categories
from ..._model.model import ON
from ..._store.read import Result
from .._scores_to_obs import copied_columns
from .association import association, is_known
from .seen_samples import Seen, seen_samples
from .study import Study

# One of eight donors changing sides leaves a correlation of 0.77 with the label.
_RELATED = 0.7
# Bounds the time to relate two columns.
_MOST_ROWS = 200_000
HOW_TO_HOLD_OUT = (
    "To hold samples out, set their label to missing in a copy of the column and fit on that copy, or fit on "
    "other samples and score these with `tl.predict`. Validation cells count as seen."
)


class Excluded(NamedTuple):
    rows: np.ndarray  # marks the cells
    reason: str


def excluded_samples(result: Result, study: Study) -> Excluded | None:
    """The cells to leave out of the study's test, or ``None``."""
    samples = study.samples
    obs = result.adata.obs
    seen = seen_samples(result.model, obs, samples.keys)
    split = obs.get(result.slots("split"), pd.Series(np.nan, obs.index))
    in_fit = split.isin(["train", "validation"]).to_numpy()
    # Without the split, only the stored levels tell which samples were seen.
    unsure = split.isna().to_numpy()

    suspect = np.isin(samples.codes, np.unique(samples.codes[seen.rows | in_fit]))
    if seen.unrecorded:
        suspect |= unsure
    suspect &= samples.codes < len(samples.levels)

    grouped = is_known(study.groups)
    judged = suspect & grouped
    if not judged.any():
        if unsure.any() and not seen.identified:
            warn(
                f"The reference had no column like {listing(samples.keys)}, so these samples are taken to be "
                "new. If the fit saw any of them, a test of its label is not valid."
            )
        return None
    if (in_fit & grouped).any():
        judged &= in_fit
    relation = _relation(result, study, np.flatnonzero(judged))
    if relation is None:
        return None

    names = np.array(samples.levels, object)[np.unique(samples.codes[suspect])]
    reason = (
        f"{relation}, so only samples that the fit never saw count. "
        f"{len(names)} of {len(samples.levels)} count as seen: {listing(names, most=6)}."
    )
    if unsure.any():
        reason += _how_recognised(seen)
    return Excluded(suspect, reason)


def _how_recognised(seen: Seen) -> str:
    if seen.unrecorded:
        return f" The reference's {listing(seen.unrecorded)} had too many levels for the model to record."
    if seen.columns:
        return (
            f" They were found in the reference's {listing(seen.columns)}; rename any that only share a name."
        )
    return ""


def _relation(result: Result, study: Study, rows: np.ndarray) -> str | None:
    """Say why ``groupby`` counts as trained on, unless the seen ``rows`` show that it was not."""
    groupby = study.groupby
    params = result.model.params
    if groupby in params.label_key:
        return f"The fit was trained on {groupby!r}"
    supervised = result.names[: params.n_supervised]
    if any(name == groupby or name.startswith(f"{groupby}=") for name in supervised):
        return f"A concept was supervised with {groupby!r}"

    rows = scattered(rows, _MOST_ROWS)
    groups = study.groups[rows]
    samples = study.samples.codes[rows]
    weights = 1 / np.bincount(samples)[samples]  # each sample counts once
    label = _trained_label(result, rows)
    known = is_known(label)
    trained_label = f"the trained label ({listing(params.label_key)})"
    if not known.any() or not np.ptp(groups[known]):
        return f"obs cannot show that {groupby!r} is unrelated to {trained_label}"
    if association(groups[known], label[known], weights[known]) >= _RELATED:
        return f"{groupby!r} follows {trained_label}"
    for position, name in enumerate(supervised):
        for taught in _taught(result, position, rows):
            if association(groups, taught, weights) >= _RELATED:
                return f"{groupby!r} follows the supervised concept {name!r}"
    return None


def _trained_label(result: Result, rows: np.ndarray) -> np.ndarray:
    """The label's codes or values. All are missing unless obs still has what the fit was trained on."""
    unknown = np.full(len(rows), -1)
    labels = result.true_labels()
    if labels is None:
        return unknown
    if labels.values is not None:
        return labels.values[rows]
    codes = labels.codes[rows]
    present = {labels.classes[code] for code in np.unique(codes[codes >= 0])}
    return codes if present <= set(result.model.classes) else unknown


def _taught(result: Result, position: int, rows: np.ndarray) -> Iterator[np.ndarray]:
    """What a supervised concept was taught, as codes: the obs columns that have its name, and its state."""
    name = result.names[position]
    copied = copied_columns(result)
    for key, column in result.adata.obs.items():
        is_its_column = (key == name and key not in copied) or name.startswith(f"{key}=")
        is_its_category = isinstance(column.dtype, pd.CategoricalDtype) and name in column.cat.categories
        if is_its_column or is_its_category:
            codes = as_categories(column.iloc[rows]).codes.astype(np.intp)
            yield codes + 1  # a missing value is one more level
    yield (result.scores[rows, position] > ON).astype(np.intp)
