from __future__ import annotations

import numpy as np
import pandas as pd
from anndata import AnnData

from .._core.args import flag, listing
from .._store.read import read
from .._store.slots import DEFAULT_KEY
from .._store.write import check_writable, editing, update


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
    earlier = [name for name in result.uns.get("obs_scores", ()) if name in adata.obs]
    taken = (set(adata.obs) - set(earlier)) | {"_index"}
    names = [name.replace("/", "|") for name in result.names]
    names = [result.slots(name) if name in taken else name for name in names]
    if clashes := [name for name in names if name in taken or names.count(name) > 1]:
        raise ValueError(f"obs already has the columns {listing(clashes)}. Rename or drop them.")
    adata = adata.copy() if copy else adata
    with editing(adata):
        scores = pd.DataFrame(result.scores, index=adata.obs.index, columns=names, copy=True)
        adata.obs = pd.concat([adata.obs.drop(columns=earlier), scores], axis=1)
    update(adata, key, obs_scores=np.array(names, object))
    return adata if copy else None
