from __future__ import annotations

import numpy as np
import pandas as pd
from anndata import AnnData

from .._core.args import flag, listing
from .._store.read import Result, read
from .._store.slots import DEFAULT_KEY
from .._store.write import check_writable, editing, update

# Where anndata's files keep the names of the rows.
_RESERVED_COLUMN = "_index"


def scores_to_obs(adata: AnnData, *, key: str = DEFAULT_KEY, copy: bool = False) -> AnnData | None:
    """Copy the scores to ``obs`` under the concepts' names, for ``sc.pl.umap(color=...)`` and the like.

    Parameters
    ----------
    adata
        A fitted AnnData.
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
    earlier = copied_columns(result)
    names = _free_names(result)
    adata = adata.copy() if copy else adata
    with editing(adata):
        scores = pd.DataFrame(result.scores, index=adata.obs.index, columns=names, copy=True)
        adata.obs = pd.concat([adata.obs.drop(columns=earlier), scores], axis=1)
    update(adata, key, obs_scores=np.array(names, object))
    return adata if copy else None


def copied_columns(result: Result) -> list[str]:
    """The columns of ``obs`` that :func:`scores_to_obs` wrote."""
    return [name for name in result.uns.get("obs_scores", ()) if name in result.adata.obs]


def other_columns(result: Result) -> set[str]:
    """The columns of ``obs`` that must not be overwritten."""
    return set(result.adata.obs) - set(copied_columns(result))


def column_name(concept_name: str) -> str:
    """Files cannot store a "/" in the name of a column."""
    return concept_name.replace("/", "|")


def _free_names(result: Result) -> list[str]:
    taken = other_columns(result) | {_RESERVED_COLUMN}
    wanted = [column_name(name) for name in result.names]
    names = [result.slots(name) if name in taken else name for name in wanted]
    if clashes := [name for name in names if name in taken or names.count(name) > 1]:
        raise ValueError(f"obs already has the columns {listing(clashes)}. Rename or drop them.")
    return names
