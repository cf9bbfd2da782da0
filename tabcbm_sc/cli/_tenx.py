"""Read what Cell Ranger and STARsolo write: a folder with a Matrix Market file, or an .h5 file."""

import csv
import warnings
from pathlib import Path

import anndata
import h5py
import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse
from scipy.io import mmread

from .._core.args import listing
from ._paths import open_bytes

_MATRIX = "matrix.mtx"
# Versions 3 and 2 of Cell Ranger.
_FEATURES = ("features.tsv", "genes.tsv")
_BARCODES = ("barcodes.tsv",)
# The columns of the features' file. Version 2 has two, and Multiome's further ones place its peaks.
_VAR_COLUMNS = ("gene_ids", "symbols", "feature_types")


def read_10x_h5(path: Path) -> AnnData:
    import scanpy.io

    try:
        with h5py.File(path, "r") as file, warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*names are not unique")
            if "obs" in file:
                raise ValueError("it holds AnnData or MuData, so name it .h5ad or .h5mu")
            # Version 2 has a matrix for each genome, where later ones list all genes in one.
            genomes = [None] if "matrix" in file else list(file)
            parts = [scanpy.io.read_10x_h5(path, genome=genome, gex_only=False) for genome in genomes]
            adata = parts[0] if len(parts) == 1 else anndata.concat(parts, axis="var")
    except Exception as error:  # scanpy raises a bare Exception
        raise ValueError(f"Cannot read {path} as a 10x file: {error}") from error
    adata.var_names_make_unique()
    return adata


def read_10x_folder(path: Path) -> AnnData:
    """As ``scanpy.io.read_10x_mtx``, which cannot read version 2 gzipped, as GEO has it."""
    matrix = _matrix_in(path) if path.is_dir() else path
    features = _read_list(_beside(matrix, _FEATURES))
    barcodes = _read_list(_beside(matrix, _BARCODES))[0]
    try:
        with open_bytes(matrix) as file:
            counts = mmread(file, spmatrix=False)
    except (ValueError, OSError, EOFError) as error:
        raise ValueError(f"Cannot read {matrix}: {error}") from error
    if counts.shape != (len(features), len(barcodes)):
        raise ValueError(
            f"{matrix} has {counts.shape[0]:,} rows and {counts.shape[1]:,} columns, but the files beside it "
            f"list {len(features):,} genes and {len(barcodes):,} barcodes. Genes must be its rows, and the "
            "lists must be those of this matrix, without a header."
        )
    var = pd.DataFrame(dict(zip(_VAR_COLUMNS, features.to_numpy().T, strict=False)))
    names = pd.Index(var.pop("symbols" if "symbols" in var else "gene_ids").to_numpy())
    return AnnData(
        sparse.csr_matrix(counts.T, dtype=np.float32),
        obs=pd.DataFrame(index=barcodes.to_numpy()),
        var=var.set_axis(anndata.utils.make_index_unique(names)),
    )


def _matrix_in(folder: Path) -> Path:
    found = _matrices(folder, "*")
    if len(found) == 1:
        return found[0]
    if choices := found or _matrices(folder, "**/*"):
        raise ValueError(f"{folder} is not the folder of one 10x matrix. Pass one of {listing(choices)}.")
    raise ValueError(f"{folder} is a folder without a 10x {_MATRIX}, and is not named .zarr.")


def _matrices(folder: Path, start: str) -> list[Path]:
    """One of a file and its gzipped copy."""
    files = [*folder.glob(f"{start}.mtx.gz"), *folder.glob(f"{start}.mtx")]
    visible = (file for file in files if not file.name.startswith("._"))  # macOS adds those to archives
    return sorted({str(file).removesuffix(".gz"): file for file in visible}.values())


def _beside(matrix: Path, names: tuple[str, ...]) -> Path:
    """GEO puts a sample's name in front of all three files."""
    prefix = matrix.name.rpartition(_MATRIX)[0]
    for name in names:
        for ending in ("", ".gz"):
            if (path := matrix.with_name(f"{prefix}{name}{ending}")).is_file():
                return path
    raise FileNotFoundError(f"There is no {' or '.join(prefix + name for name in names)} beside {matrix}.")


def _read_list(path: Path) -> pd.DataFrame:
    try:
        with open_bytes(path) as file:
            return pd.read_csv(
                file, sep="\t", header=None, dtype=str, na_filter=False, quoting=csv.QUOTE_NONE
            )
    except (ValueError, OSError, EOFError) as error:
        raise ValueError(f"Cannot read {path}: {error}") from error
