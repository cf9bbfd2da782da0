"""Which cells a plot shows, and in which groups."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .._data.labels import MAX_CLASSES, SEPARATOR, combine, is_continuous, obs_columns
from .._data.splits import bounded_sample
from .._store.read import Result
from ._text import rounded

_BINS = 5


@dataclass(frozen=True)
class Groups:
    """``codes`` index ``names``, with -1 for no group. The groups of a quantity are ranges of ``values``."""

    title: str
    codes: np.ndarray
    names: list[str]
    values: np.ndarray | None = None


def is_query(result: Result) -> bool:
    """Whether the result comes from ``tl.predict``."""
    return "coverage" in result.uns["concepts"]


def is_regression(result: Result) -> bool:
    return not len(result.model.classes)


def known_labels(result: Result, label_key: Any = None) -> Groups | None:
    """The label that the model predicts, if any cell has one."""
    obs = result.adata.obs
    if label_key is not None:
        keys = obs_columns(obs, "label_key", label_key)
    elif not set(keys := list(result.uns["params"]["label_key"])) <= set(obs):
        return None
    if is_regression(result) and (len(keys) > 1 or not pd.api.types.is_numeric_dtype(obs[keys[0]])):
        return None
    groups = _groups(obs, keys, is_regression(result))
    return groups if groups.names else None


def label_in_strata(result: Result) -> list[str] | None:
    """The columns of the strata and then of the classes, if the fit used ``within`` and they are there."""
    params, obs = result.uns["params"], result.adata.obs
    if params.get("within") is None or is_regression(result):
        return None
    keys = [*np.atleast_1d(params["within"]).tolist(), *params["label_key"]]
    return keys if set(keys) <= set(obs) and obs[keys].notna().all(axis=1).any() else None


def read_groups(result: Result, groupby: Any = None) -> Groups:
    """Group cells by ``obs`` columns: by default the label, and without one the prediction."""
    obs = result.adata.obs
    if groupby is not None or not len(obs):
        return groups_in(obs, groupby)
    return known_labels(result) or _groups(obs, [result.slots("pred")], is_regression(result))


def groups_in(obs: pd.DataFrame, groupby: Any) -> Groups:
    if not len(obs):
        raise ValueError("`adata` has no cells to plot.")
    keys = obs_columns(obs, "groupby", groupby)
    groups = _groups(obs, keys, len(keys) == 1 and is_continuous(obs[keys[0]]))
    if not 0 < len(groups.names) <= MAX_CLASSES:
        raise ValueError(
            f"`groupby`: {groups.title!r} has {len(groups.names)} groups. Name a column with 1 to "
            f"{MAX_CLASSES}."
        )
    return groups


def _groups(obs: pd.DataFrame, keys: list[str], continuous: bool) -> Groups:
    title = SEPARATOR.join(keys)
    if not continuous:
        joined = combine(obs, keys)
        return Groups(title, joined.codes.astype(np.int64), joined.categories.tolist())
    return ranges(title, obs[keys[0]].to_numpy(float, na_value=np.nan))


def ranges(title: str, values: np.ndarray) -> Groups:
    """Cut a quantity into fifths."""
    known = np.isfinite(values)
    codes, names = np.full(len(values), -1), []
    if known.any():
        edges = np.quantile(values[known], np.arange(1, _BINS) / _BINS)
        codes[known], _ = pd.factorize(np.searchsorted(edges, values[known]), sort=True)
        spans = pd.Series(values[known]).groupby(codes[known]).agg(["min", "max"]).to_numpy()
        names = [" to ".join(dict.fromkeys(map(rounded, span))) for span in spans]
    return Groups(title, codes, names, np.where(known, values, np.nan))


def group_means(values: np.ndarray, groups: Groups) -> np.ndarray:
    """Average cells × columns to groups × columns."""
    return pd.DataFrame(values, copy=False).groupby(groups.codes).mean().loc[0:].to_numpy()


def sample(codes: np.ndarray, most: int) -> np.ndarray:
    """Up to ``most`` rows in random order, always the same. Rare groups stay whole."""
    rng = np.random.default_rng(0)
    if len(codes) <= most:
        return rng.permutation(len(codes))
    # Most rows are drawn evenly, so that large groups still look large.
    rare = bounded_sample(np.arange(len(codes)), codes, most // 4, rng)
    return rng.permutation(np.union1d(rare, rng.choice(len(codes), most - most // 4, replace=False)))
