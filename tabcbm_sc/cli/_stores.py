"""Read and write AnnData, leaving large matrices on disk."""

import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Protocol

import anndata
import h5py
from anndata import AnnData

from .._core.files import replacing
from ._paths import input_kind

# From this size on disk, matrices stay there and are read in chunks.
LAZY_BYTES = 2**28
_MATRIX = re.compile(r"/?(X|raw/X|layers/[^/]+)")


class _Encoding(Protocol):
    """How anndata describes a stored element."""

    encoding_type: str


@contextmanager
def opened(path: Path) -> Iterator[AnnData]:
    with ExitStack() as files:
        try:
            adata = _read(path, files)
        except Exception as error:  # the readers raise many kinds, none of which names the file
            raise ValueError(f"Cannot read {path} as AnnData: {error}") from error
        yield adata


def _read(path: Path, files: ExitStack) -> AnnData:
    is_zarr = input_kind(path) == ".zarr"
    if not _is_lazy(path):
        return anndata.read_zarr(path) if is_zarr else anndata.read_h5ad(path)
    if is_zarr:
        import zarr

        store = zarr.open_group(path, mode="r")
    else:
        store = files.enter_context(h5py.File(path, "r"))
    return anndata.experimental.read_dispatched(store, _rows_on_disk)


def _is_lazy(path: Path) -> bool:
    if path.is_dir():
        return sum(file.stat().st_size for file in path.rglob("*")) >= LAZY_BYTES
    with h5py.File(path, "r") as file:  # files from before anndata 0.8 need its own reader
        return path.stat().st_size >= LAZY_BYTES and file.attrs.get("encoding-type") == "anndata"


def _rows_on_disk(
    read: Callable[[object], object], name: str, element: object, *, iospec: _Encoding
) -> object:
    """Read an element, unless it is a matrix whose rows can be read in chunks."""
    if _MATRIX.fullmatch(name) and iospec.encoding_type == "array":
        return element
    if _MATRIX.fullmatch(name) and iospec.encoding_type == "csr_matrix":
        return anndata.io.sparse_dataset(element)
    return read(element)


def write_h5ad(adata: AnnData, path: Path, source: Path) -> None:
    """``source`` is the file that ``adata`` was read from."""
    with replacing(path) as draft, anndata.settings.override(allow_write_nullable_strings=True):
        if input_kind(source) == ".h5ad" and _is_lazy(source):
            shutil.copyfile(source, draft)  # the matrices never pass through memory
            _replace_annotations(draft, adata)
        else:
            adata.write_h5ad(draft)


def _replace_annotations(path: Path, adata: AnnData) -> None:
    with h5py.File(path, "r+") as file:
        anndata.io.write_elem(file, "obs", adata.obs)
        for name in ("obsm", "varm", "uns"):
            anndata.io.write_elem(file, name, dict(getattr(adata, name)))
