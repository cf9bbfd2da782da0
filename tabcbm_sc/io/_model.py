from __future__ import annotations

from os import PathLike

from anndata import AnnData

from .._core.args import flag
from .._core.files import check_target
from .._store.model_file import save_model
from .._store.read import read_uns
from .._store.slots import DEFAULT_KEY


def write_model(
    adata: AnnData, path: str | PathLike[str], *, key: str = DEFAULT_KEY, overwrite: bool = False
) -> None:
    """Save a fit as a small file that :func:`~tabcbm_sc.tl.predict` and ``tabcbm predict`` can use.

    The file holds weights, feature names and summaries, but no row of the data and no row name. It is a
    zip of JSON and plain arrays, of at most 256 MiB unpacked, and loading it runs no code.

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
    save_model(uns, target)
