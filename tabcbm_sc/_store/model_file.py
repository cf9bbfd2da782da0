"""The model file: what ``uns[key]`` holds about a model, without anything about rows or samples."""

import os
import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import cast

from .._core.files import replacing
from .._data.labels import SEPARATOR
from .._data.preprocessing import TablePreprocessing
from .._model.model import Model
from .._model.stored.form import FORMAT_VERSION, from_uns, to_uns
from .archive import MAX_BYTES, Packer, Unpacker
from .slots import Uns

_FORMAT = "tabcbm-model"
# What a reference holds about its own cells only.
_NOT_CARRIED = ("obs_scores", "obs_activity", "intervention", "intervention_curve", "source")
_BY_PROGRAM = ("alignment", "program_levels")
# zipfile reports encryption and unknown features as RuntimeError, and json deep nesting as a subclass.
_DAMAGE = (ValueError, zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, OverflowError)


def carried(uns: Uns) -> Uns:
    """The entries of a fit that go with its model to other cells."""
    return {name: value for name, value in uns.items() if name not in _NOT_CARRIED}


def shareable(uns: Uns, model: Model, names: Iterable[str]) -> Uns:
    """A fit without any value of an ``obs`` column but its classes and strata.

    Known programs may be the categories of such a column, so others stay only if ``names`` has them.
    """
    fitted = model.preprocessing
    if isinstance(fitted, TablePreprocessing) and fitted.columns[0].known_share is None:
        raise ValueError(
            "This fit is from release 0.1.0, and holds exact values of single rows. Fit again to share it. "
            "`write_h5ad` stores it as it is."
        )
    public = {*names, *uns["concepts"]["name"], *_classes_and_strata(model)}
    programs = {name: uns[name] for name in _BY_PROGRAM if name in uns}
    programs = {
        name: one[one["program"].isin(public)].reset_index(drop=True) for name, one in programs.items()
    }
    # Writing the model anew also drops the digests of obs that version 1 kept.
    return {**carried(uns), **programs, **to_uns(model.without_names_of_batches())}


def _classes_and_strata(model: Model) -> list[str]:
    """In each spelling that a known program may have."""
    joined = [*model.classes, *(() if model.strata is None else model.strata)]
    parts = [part for name in joined for part in name.split(SEPARATOR)]
    keys = [*model.params.label_key, *model.params.within]
    return [*joined, *parts, *(f"{key}={part}" for key in keys for part in parts)]


def save_model(uns: Uns, path: Path) -> None:
    packer = Packer()
    content = packer.describe(uns, "uns[key]")
    manifest = {"format": _FORMAT, "format_version": int(uns["format_version"]), "content": content}
    with replacing(path) as draft:
        try:
            with zipfile.ZipFile(draft, "w") as archive:
                packer.write(archive, manifest)
            with zipfile.ZipFile(draft) as archive:  # a file that cannot be loaded must fail now
                _checked(Unpacker(archive).value(content))
        except ValueError as error:
            raise ValueError(
                f"Cannot write the model to {path}: {error}. `write_h5ad` stores the fit as it is."
            ) from error


def read_model(path: str | os.PathLike[str]) -> Uns:
    """Return a dict like ``uns[key]``, or raise an error that says what is wrong with the file."""
    path = Path(path).expanduser()
    if not path.is_file():
        raise FileNotFoundError(f"There is no model file {path}. `io.write_model` writes one.")
    if path.suffix == ".h5ad" and not zipfile.is_zipfile(path):
        raise ValueError(
            f"{path} is not a model file. Read it with `anndata.read_h5ad`, and pass the AnnData."
        )
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"{path} is not a model file: it is over the limit of {MAX_BYTES // 2**20} MiB.")
    with path.open("rb") as file:
        try:
            unpacker = Unpacker(zipfile.ZipFile(file))
            match unpacker.manifest():
                case {"format": name, "format_version": int(version), **rest} if name == _FORMAT:
                    if version <= FORMAT_VERSION:
                        return _checked(unpacker.value(rest.get("content")))
                case _:
                    raise ValueError("its manifest describes something else")
        except _DAMAGE as error:
            raise _damaged(path, str(error) or "it ends early") from error
    raise ValueError(
        f"{path} has the newer format version {version}, and this release of tabcbm_sc reads up to "
        f"{FORMAT_VERSION}. Upgrade tabcbm_sc."
    )


def _checked(content: object) -> Uns:
    """Entries that prediction does not read are passed on as they are."""
    from_uns(content, checked=True)
    return cast(Uns, content)


def _damaged(path: str | os.PathLike[str], reason: str) -> ValueError:
    return ValueError(
        f"{path} is damaged or is not a model file: {reason}. "
        "Copy it again, or write it anew with `io.write_model`."
    )
