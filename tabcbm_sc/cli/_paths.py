"""Check the files that a command reads and writes."""

import os
import re
from argparse import Namespace
from collections.abc import Iterable, Mapping
from pathlib import Path

from .._core.files import check_target

STORES = (".h5ad", ".zarr")
_TABLES = (".csv", ".tsv", ".parquet")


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
