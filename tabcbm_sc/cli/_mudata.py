"""Read the RNA of a MuData file, with the annotations that all modalities share."""

from pathlib import Path

import h5py
import mudata
import pandas as pd
from anndata import AnnData
from anndata.io import read_elem

from .._core.args import listing
from .._core.log import announce

# What muon, Seurat and Cell Ranger call it, in lower case.
_RNA = ("rna", "gex", "gene expression", "gene_expression", "scrna")


def read_modality(path: Path, name: str | None) -> AnnData:
    try:
        with h5py.File(path, "r") as file:
            modalities = list(file["mod"])
            shared = read_elem(file["obs"])
    except (OSError, KeyError) as error:
        raise ValueError(f"Cannot read {path} as MuData: {error}") from error
    name = _chosen(path, modalities, name)
    adata = mudata.read_h5ad(path, name)
    for column, values in _rows_of(shared, adata.obs_names, path).items():
        if column in adata.obs and not adata.obs[column].equals(values):
            adata.obs[f"{name}:{column}"] = adata.obs[column]  # as muon names it
            announce(f"{column!r} is that of the global obs. The modality's own is '{name}:{column}'.")
        adata.obs[column] = values.array
    return adata


def _chosen(path: Path, modalities: list[str], name: str | None) -> str:
    if name in modalities:
        return name
    candidates = [one for one in modalities if one.lower() in _RNA] or modalities
    if name is not None or len(candidates) != 1:
        raise ValueError(f"{path} has the modalities {listing(modalities)}. Name one with --modality.")
    announce(f"Reading the modality {candidates[0]!r}.")
    return candidates[0]


def _rows_of(shared: pd.DataFrame, cells: pd.Index, path: Path) -> pd.DataFrame:
    """A modality may have fewer cells than the whole, in another order."""
    if shared.index.equals(cells):
        return shared
    if shared.index.has_duplicates:
        repeated = shared.index[shared.index.duplicated()].unique()
        raise ValueError(f"Several cells of {path} are named {listing(repeated)}. Make the names unique.")
    return shared.reindex(cells)
