from __future__ import annotations

from collections.abc import Sequence

import pandas as pd
from anndata import AnnData

from ..._core.args import flag, number
from ..._data.annotations import read_annotations
from ..._store.read import read
from ..._store.slots import DEFAULT_KEY
from ..._store.write import check_writable, update
from .known_programs import THRESHOLD, aligned


def align(
    adata: AnnData,
    programs: str | Sequence[str] | pd.DataFrame,
    *,
    key: str = DEFAULT_KEY,
    threshold: float = THRESHOLD,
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
    result = read(adata, key)
    threshold = number("threshold", threshold, high=1)
    check_writable(adata, flag("copy", copy))
    table = read_annotations(adata, "programs", programs)
    entries = aligned(
        result.scores, table, result.training_rows, threshold, is_published=result.model.params.is_published
    )
    adata = adata.copy() if copy else adata
    update(adata, key, **entries)
    return adata if copy else None
