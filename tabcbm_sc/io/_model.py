from __future__ import annotations

from os import PathLike

import pandas as pd
from anndata import AnnData

from .._core.args import flag
from .._core.files import check_target
from .._store.model_file import save_model, shareable
from .._store.read import model_in, read_uns
from .._store.slots import DEFAULT_KEY


def write_model(
    adata: AnnData, path: str | PathLike[str], *, key: str = DEFAULT_KEY, overwrite: bool = False
) -> None:
    """Save a fit as a small file that :func:`~tabcbm_sc.tl.predict` and ``tabcbm predict`` can use.

    The file holds weights, feature names and summaries, but no row's value or name, and no value of an
    ``obs`` column but the classes and strata. It is a zip of JSON and plain arrays, of at most 256 MiB
    unpacked, and loading it runs no code.

    Parameters
    ----------
    adata
        An AnnData that holds a fit.
    path
        The file to write, under any name. A failure leaves what was there.
    key
        The fit to save.
    overwrite
        Whether to replace an existing file.
    """
    uns = read_uns(adata, key)
    target = check_target(path, overwrite=flag("overwrite", overwrite))
    save_model(shareable(uns, model_in(uns, key), _column_names(adata)), target)


def _column_names(adata: AnnData) -> list[str]:
    """Those under which a column of numbers can be a known program."""
    names = [*adata.obs, *adata.uns.get("concept_names", ())]
    for key, values in adata.obsm.items():
        is_named = isinstance(values, pd.DataFrame)
        names += list(values) if is_named else [f"{key}_{at}" for at in range(values.shape[-1])]
    return [str(name) for name in names]
