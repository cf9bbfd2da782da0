"""Interferon-stimulated blood cells of Kang et al. (2018)."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from .._core.args import listing
from ._download import download, existing_file

if TYPE_CHECKING:
    import pandas as pd
    from anndata import AnnData

URL = "https://exampledata.scverse.org/pertpy/kang_2018.h5ad"
SHA256 = "e6a5adac64dcdeb36eaba27db49b63e0c64bb0ed4a64c6705971506b41c39830"

# `label` must go: a fit without `label_key` would take it in place of `cell_type`.
_PUBLISHED_NAMES = {"label": "condition", "replicate": "donor"}
_COLUMNS = ("cell_type", "condition", "donor")


def kang2018(path: str | Path | None = None) -> AnnData:
    """Load PBMCs of eight lupus patients, untreated or after six hours of IFN-β.

    From Kang et al. (2018), Nature Biotechnology 36:89 (GSE96583): 24,673 cells × 15,706 genes.

    Parameters
    ----------
    path
        An ``.h5ad`` copy of the data, or of a part. By default the file (38 MB) is downloaded once,
        into ``scanpy.settings.datasetdir``.

    Returns
    -------
    Raw counts in ``X``, with categorical ``obs["cell_type"]``, ``obs["condition"]`` (``ctrl`` or
    ``stim``) and ``obs["donor"]``.
    """
    from anndata import read_h5ad

    file = download(URL, name="kang_2018.h5ad", sha256=SHA256) if path is None else existing_file(path)
    try:
        adata = read_h5ad(file)
    except PermissionError:
        raise
    except (OSError, KeyError, TypeError, ValueError) as error:
        raise ValueError(f"Could not read {file} as an .h5ad file: {error}") from error
    adata.obs = _standard_columns(adata.obs, file)
    return adata


def _standard_columns(obs: pd.DataFrame, file: Path) -> pd.DataFrame:
    new_names = {old: new for old, new in _PUBLISHED_NAMES.items() if new not in obs}
    renamed = obs.rename(columns=new_names)
    missing = [column for column in _COLUMNS if column not in renamed]
    if missing:
        raise ValueError(
            f"{file} is not the Kang 2018 data: `obs` lacks {listing(missing)}. "
            f"Its columns: {listing(obs.columns)}."
        )
    conditions = renamed["condition"].unique()
    if not set(conditions) <= {"ctrl", "stim"}:
        raise ValueError(
            f"{file} is not the Kang 2018 data: its conditions are {listing(conditions)}, "
            "not 'ctrl' and 'stim'."
        )
    return renamed.astype(dict.fromkeys(_COLUMNS, "category"))
