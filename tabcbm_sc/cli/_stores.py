"""Check the files of a command, and read and write AnnData."""

import os
import re
import shutil
from argparse import Namespace
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import anndata
import h5py
from anndata import AnnData

from .._files import check_target, replacing

STORES = (".h5ad", ".zarr")
_TABLES = (".csv", ".tsv", ".parquet")
# From this size on disk, matrices stay there and are read in chunks.
LAZY_BYTES = 2**28
_MATRIX = re.compile(r"/?(X|raw/X|layers/[^/]+)")


def input_kind(path: Path) -> str:
    if not path.exists():
        raise FileNotFoundError(f"There is no file {path}.")
    kind = Path(re.sub(r"(?<=\.[ct]sv)\.gz$", "", path.name.lower())).suffix
    if kind not in (*STORES, *_TABLES):
        raise ValueError(
            f"Cannot read {path}: INPUT must be .h5ad, .zarr, .csv, .tsv or .parquet. Save it as one of them."
        )
    return kind


def refuse_options(args: Namespace, options: Iterable[str], scope: str) -> None:
    for option in options:
        if getattr(args, option, None):
            raise ValueError(f"--{option.replace('_', '-')} applies {scope}, not to {args.input}.")


def check_targets(
    targets: Mapping[str, Path | None], sources: Iterable[Path | None], overwrite: bool
) -> None:
    """Refuse before any work what could not be written after it. ``targets`` are by option."""
    inputs, taken = [path for path in sources if path is not None and path.exists()], dict[Path, str]()
    for option, path in targets.items():
        if path is None:
            continue
        for source in inputs:
            if path.resolve().is_relative_to(source.resolve()) or (path.exists() and path.samefile(source)):
                raise ValueError(f"{option} {path} would change the input {source}. Choose another name.")
        if taken.setdefault(path.resolve(), option) != option:
            raise ValueError(f"{taken[path.resolve()]} and {option} name the same file, {path}.")
        check_target(path, overwrite=overwrite, option="--overwrite")
        if path.exists() and not path.is_file():
            raise ValueError(f"{option} {path} is not a regular file.")
        if not os.access(path.resolve().parent, os.W_OK | os.X_OK):
            raise PermissionError(f"Cannot write {path}: no permission to write in its folder.")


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


def _rows_on_disk(read: Any, name: str, element: Any, *, iospec: Any) -> Any:
    if _MATRIX.fullmatch(name) and iospec.encoding_type == "array":
        return element
    if _MATRIX.fullmatch(name) and iospec.encoding_type == "csr_matrix":
        return anndata.io.sparse_dataset(element)
    return read(element)


def write_h5ad(adata: AnnData, path: Path, source: Path | None = None) -> None:
    """``source`` is the file that ``adata`` was read from."""
    with replacing(path) as draft, anndata.settings.override(allow_write_nullable_strings=True):
        if source is not None and input_kind(source) == ".h5ad" and _is_lazy(source):
            shutil.copyfile(source, draft)  # the matrices never pass through memory
            with h5py.File(draft, "r+") as file:
                anndata.io.write_elem(file, "obs", adata.obs)
                for name in ("obsm", "varm", "uns"):
                    anndata.io.write_elem(file, name, dict(getattr(adata, name)))
        else:
            adata.write_h5ad(draft)
