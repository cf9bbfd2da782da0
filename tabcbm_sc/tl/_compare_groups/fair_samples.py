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
from ..._core.rows import evenly_spaced
from ..._data.groups import Factor
from ..._data.labels import combine
from ..._store.read import Result
from .association import association
from .seen_samples import seen_samples

# One of eight donors changing sides leaves a correlation of 0.77 with the label.
_RELATED = 0.7
_MOST_ROWS = 200_000
HOW_TO_HOLD_OUT = (
    "To hold samples out, set their label to missing in a copy of the column and fit on that copy, or fit on "
    "other samples and score these with `tl.predict`. Validation cells count as seen."
)


class Excluded(NamedTuple):
    rows: np.ndarray
    reason: str


def is_known(values: np.ndarray) -> np.ndarray:
    """Codes are missing as -1, and quantities as NaN."""
    return ~np.isnan(values) if values.dtype.kind == "f" else values >= 0


def excluded_samples(result: Result, groupby: str, groups: np.ndarray, samples: Factor) -> Excluded | None:
    """The cells to leave out of a test of ``groupby``, whose codes or values are ``groups``, or ``None``."""
    obs, n_samples = result.adata.obs, len(samples.levels)
    seen = seen_samples(result.model, obs, samples.keys)
    split = obs.get(result.slots("split"))
    trained = np.zeros(len(obs), bool) if split is None else split.isin(["train", "validation"]).to_numpy()
    rows = np.isin(samples.codes, np.unique(samples.codes[seen.rows | trained])) & (samples.codes < n_samples)
    # Without the split, only the stored levels tell which samples were seen.
    unsure = np.ones(len(obs), bool) if split is None else split.isna().to_numpy()
    if seen.unrecorded:
        rows |= unsure & (samples.codes < n_samples)

    grouped = is_known(groups)
    if not (rows & grouped).any():
        if not seen.identified and unsure.any():
            warn(
                f"The reference had no column like {listing(samples.keys)}, so these samples are taken to be "
                "new. If the fit saw any of them, a test of its label is not valid."
            )
        return None
    judged = rows & grouped & (trained if (trained & grouped).any() else True)
    reason = _relation(result, groupby, groups, samples.codes, np.flatnonzero(judged))
    if reason is None:
        return None
    names = np.array(samples.levels, object)[np.unique(samples.codes[rows])]
    reason = (
        f"{reason}, so only samples that the fit never saw count. "
        f"{len(names)} of {n_samples} count as seen: {listing(names, most=6)}."
    )
    if unsure.any() and seen.unrecorded:
        reason += f" The reference's {listing(seen.unrecorded)} had too many levels for the model to record."
    elif unsure.any() and seen.columns:
        reason += (
            f" They were found in the reference's {listing(seen.columns)}; rename any that only share a name."
        )
    return Excluded(rows, reason)


def _relation(
    result: Result, groupby: str, groups: np.ndarray, samples: np.ndarray, rows: np.ndarray
) -> str | None:
    """Say why ``groupby`` counts as trained on, unless the seen ``rows`` show that it was not."""
    keys = list(result.uns["params"]["label_key"])
    if groupby in keys:
        return f"The fit was trained on {groupby!r}"
    supervised = result.names[: int(result.uns["params"]["n_supervised"])]
    if any(name == groupby or name.startswith(f"{groupby}=") for name in supervised):
        return f"A concept was supervised with {groupby!r}"
    rows = evenly_spaced(rows, _MOST_ROWS)
    label = _trained_label(result, keys, rows)
    known = np.zeros(len(rows), bool) if label is None else is_known(label)
    if label is None or not known.any() or not np.ptp(groups[rows[known]]):
        return f"obs cannot show that {groupby!r} is unrelated to the trained label ({listing(keys)})"
    weights = 1 / np.bincount(samples[rows])[samples[rows]]  # each sample counts once
    if association(groups[rows[known]], label[known], weights[known]) >= _RELATED:
        return f"{groupby!r} follows the trained label ({listing(keys)})"
    for name, values in _annotations(result, supervised, rows):
        if association(groups[rows], values, weights) >= _RELATED:
            return f"{groupby!r} follows the supervised concept {name!r}"
    return None


def _trained_label(result: Result, keys: list[str], rows: np.ndarray) -> np.ndarray | None:
    """The label's codes or values, if obs still has what the fit was trained on."""
    obs = result.adata.obs
    if not set(keys) <= set(obs):
        return None
    obs = obs[keys].iloc[rows]
    if result.uns["params"]["regression"]:
        is_numeric = pd.api.types.is_numeric_dtype(obs[keys[0]])
        return obs[keys[0]].to_numpy(float, na_value=np.nan) if is_numeric else None
    label = combine(obs, keys)
    return label.codes.astype(np.intp) if label.categories.isin(result.uns["classes"]).all() else None


def _annotations(result: Result, names: list[str], rows: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """What each supervised concept was taught: the obs columns that have its name, and its own state."""
    obs, copied = result.adata.obs, set(result.uns.get("obs_scores", ()))
    for position, name in enumerate(names):
        columns = [
            key
            for key, column in obs.items()
            if (key == name and key not in copied)
            or name.startswith(f"{key}=")
            or (isinstance(column.dtype, pd.CategoricalDtype) and name in column.cat.categories)
        ]
        for key in columns:
            yield name, combine(obs[[key]].iloc[rows], [key]).codes.astype(np.intp) + 1
        yield name, (result.scores[rows, position] > 0.5).astype(np.intp)
