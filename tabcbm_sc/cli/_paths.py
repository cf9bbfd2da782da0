"""Check the files that a command reads and writes."""

import os
from argparse import Namespace
from collections.abc import Iterable, Mapping
from pathlib import Path

from .._core.files import check_target

STORES = (".h5ad", ".zarr")
_TABLES = (".csv", ".tsv", ".parquet")


def input_kind(path: Path) -> str:
    if not path.exists():
        raise FileNotFoundError(f"There is no file {path}.")
    name = path.name.lower()
    if name.endswith((".csv.gz", ".tsv.gz")):
        name = name.removesuffix(".gz")
    kind = Path(name).suffix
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
    """A zarr store is a folder, and a file may have several names."""
    is_inside = target.resolve().is_relative_to(source.resolve())
    return is_inside or (target.exists() and target.samefile(source))
