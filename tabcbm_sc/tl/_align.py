from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData

from .._args import flag, listing, number
from .._results.read import read
from .._results.slots import DEFAULT_KEY


def align(
    adata: AnnData,
    programs: str | Sequence[str] | pd.DataFrame,
    *,
    key: str = DEFAULT_KEY,
    threshold: float = 0.7,
    copy: bool = False,
) -> AnnData | None:
    """Correlate each concept with known programs.

    Parameters
    ----------
    adata
        A fitted AnnData.
    programs
        An ``obsm`` key, ``obs`` columns or a DataFrame. A categorical column gives a program for each
        category. Missing values are left out.
    key
        The fit to use.
    threshold
        The absolute correlation from which a concept counts as aligned with its best program.
    copy
        Return a changed copy, and leave ``adata`` as it is.

    Returns
    -------
    ``None``, or the copy. ``uns[key]["alignment"]`` has a row for each pair: ``concept`` (its
    position), ``program``, ``r`` and ``aligned``.
    """
    from .._data.programs import read_programs
    from .._pipeline.alignment import aligned
    from .._results.write import check_writable, update

    result, threshold = read(adata, key), number("threshold", threshold, high=1)
    check_writable(adata, flag("copy", copy))
    table = read_programs(adata, "programs", programs)
    entries = aligned(result.scores, table, result.training_rows, threshold, published=result.is_published)
    adata = adata.copy() if copy else adata
    update(adata, key, **entries)
    return adata if copy else None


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
    from .._results.write import check_writable, editing, update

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
