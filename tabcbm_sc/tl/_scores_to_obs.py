from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData

from .._core.args import flag, listing
from .._store.read import Result, read
from .._store.slots import DEFAULT_KEY
from .._store.write import check_writable, editing, update

# Where anndata's files keep the names of the rows.
_RESERVED_COLUMN = "_index"
_ACTIVITY_SUFFIX = "_activity"


class _Columns(NamedTuple):
    scores: dict[str, np.ndarray]
    activity: dict[str, np.ndarray]


def scores_to_obs(
    adata: AnnData, *, activity: bool = False, key: str = DEFAULT_KEY, copy: bool = False
) -> AnnData | None:
    """Copy the scores to ``obs`` under the concepts' names, for ``sc.pl.umap(color=...)`` and the like.

    Parameters
    ----------
    adata
        A fitted AnnData.
    activity
        Copy the activity instead, as ``"{name}_activity"``: the scores before they saturate. Scores that
        were copied earlier stay.
    key
        The fit to use.
    copy
        Return a changed copy, and leave ``adata`` as it is.

    Returns
    -------
    ``None``, or the copy. Your own columns are never overwritten: a concept whose name is taken goes to
    ``"{key}_{name}"``. A ``/``, which files cannot store in a column's name, becomes ``|``. The next
    fit under the same key removes these columns.
    """
    result = read(adata, key)
    check_writable(adata, flag("copy", copy))
    had_scores, had_activity = copied_kinds(result)
    if flag("activity", activity):
        columns = _columns(result, scores=had_scores, activity=True)
    else:
        columns = _columns(result, scores=True, activity=had_activity)
    adata = adata.copy() if copy else adata
    _replace(adata, result, columns)
    return adata if copy else None


def rename_copies(result: Result) -> None:
    """Bring the columns that were copied up to date with the concepts' names."""
    copy_again(result, copied_kinds(result))


def copy_again(result: Result, kinds: tuple[bool, bool]) -> None:
    """``kinds`` say whether to copy scores, and whether activity."""
    scores, activity = kinds
    if scores or activity:
        _replace(result.adata, result, _columns(result, scores=scores, activity=activity))


def copied_columns(result: Result) -> list[str]:
    """The columns of ``obs`` that :func:`scores_to_obs` wrote."""
    return [name for name in result.uns.get("obs_scores", ()) if name in result.adata.obs]


def other_columns(result: Result) -> set[str]:
    """The columns of ``obs`` that must not be overwritten."""
    return set(result.adata.obs) - set(copied_columns(result))


def column_name(concept_name: str) -> str:
    """Files cannot store a "/" in the name of a column."""
    return concept_name.replace("/", "|")


def copied_kinds(result: Result) -> tuple[bool, bool]:
    """Whether ``obs`` has copies of scores, and whether of activity."""
    copied = set(copied_columns(result))
    activity = copied.intersection(result.uns.get("obs_activity", ()))
    return bool(copied - activity), bool(activity)


def _columns(result: Result, *, scores: bool, activity: bool) -> _Columns:
    taken = other_columns(result) | {_RESERVED_COLUMN}
    of_scores = _named(result, result.scores, "", taken) if scores else {}
    taken |= set(of_scores)
    of_activity = _named(result, result.activity, _ACTIVITY_SUFFIX, taken) if activity else {}
    return _Columns(of_scores, of_activity)


def _replace(adata: AnnData, result: Result, columns: _Columns) -> None:
    earlier = copied_columns(result)
    with editing(adata):
        added = pd.DataFrame(columns.scores | columns.activity, index=adata.obs.index, copy=True)
        adata.obs = pd.concat([adata.obs.drop(columns=earlier), added], axis=1)
    # `obs_scores` has all the columns, for the next fit to remove.
    entries = {"obs_scores": np.array(list(added), object)}
    if columns.activity:
        entries["obs_activity"] = np.array(list(columns.activity), object)
    update(adata, result.slots.key, **entries)


def _named(result: Result, values: np.ndarray, suffix: str, taken: set[str]) -> dict[str, np.ndarray]:
    """Each concept's values, under a name that is not ``taken``."""
    wanted = [column_name(name) + suffix for name in result.names]
    names = [result.slots(name) if name in taken else name for name in wanted]
    if clashes := [name for name in names if name in taken or names.count(name) > 1]:
        raise ValueError(f"obs already has the columns {listing(clashes)}. Rename or drop them.")
    return dict(zip(names, values.T, strict=True))
