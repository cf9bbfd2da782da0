"""Check the files that a command reads and writes."""

import gzip
import os
from argparse import Namespace
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import BinaryIO

from .._core.files import check_target

STORES = (".h5ad", ".zarr")
TEXT = (".csv", ".tsv", ".txt")
TABLES = (*TEXT, ".xlsx", ".parquet")
# A 10x folder goes by the name of its matrix.
TENX_FOLDER = ".mtx"
_TENX_ENDINGS = (".mtx", ".tsv", ".gz")
_KINDS = (*STORES, ".h5mu", ".h5", TENX_FOLDER, *TABLES)


def input_kind(path: Path) -> str:
    if not path.exists():
        raise FileNotFoundError(f"There is no file {path}.")
    kind = Path(path.name.lower().removesuffix(".gz")).suffix
    if path.is_dir():
        return kind if kind == ".zarr" else TENX_FOLDER
    if kind not in ((*TEXT, TENX_FOLDER) if _is_gzipped(path) else _KINDS):
        raise ValueError(
            f"Cannot read {path}: INPUT must be a 10x folder, or one of {', '.join(_KINDS)}. "
            "Only text may be gzipped. Unpack it, or save it as one of them."
        )
    return kind


def open_bytes(path: Path) -> gzip.GzipFile | BinaryIO:
    return gzip.GzipFile(path) if _is_gzipped(path) else path.open("rb")


def _is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def refuse_options(args: Namespace, options: Iterable[str], scope: str) -> None:
    for option in options:
        if getattr(args, option, None):
            raise ValueError(f"--{option.replace('_', '-')} applies {scope}, not to {args.input}.")


def check_targets(
    targets: Mapping[str, Path | None], sources: Iterable[Path | None], overwrite: bool
) -> None:
    """Refuse before any work what could not be written after it. ``targets`` are by option."""
    inputs = [path for path in sources if path is not None and path.exists()]
    option_of: dict[Path, str] = {}
    for option, path in targets.items():
        if path is None:
            continue
        for source in inputs:
            if _would_change(path, source):
                raise ValueError(f"{option} {path} would change the input {source}. Choose another name.")
        resolved = path.resolve()
        if resolved in option_of:
            raise ValueError(f"{option_of[resolved]} and {option} name the same file, {path}.")
        option_of[resolved] = option
        check_target(path, overwrite=overwrite, option="--overwrite")
        if path.exists() and not path.is_file():
            raise ValueError(f"{option} {path} is not a regular file.")
        if not os.access(resolved.parent, os.W_OK | os.X_OK):
            raise PermissionError(f"Cannot write {path}: no permission to write in its folder.")


def _would_change(target: Path, source: Path) -> bool:
    """A zarr store is a folder, and a file may have several names. A 10x folder may gain other files."""
    is_inside = target.resolve().is_relative_to(source.resolve())
    is_part = source.suffix.lower() == ".zarr" or target.name.endswith(_TENX_ENDINGS)
    return (is_inside and is_part) or (target.exists() and target.samefile(source))
