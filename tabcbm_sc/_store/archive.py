"""Nested dicts of scalars, arrays and DataFrames, as a zip of JSON and plain bytes.

``manifest.json`` describes every value. Each array is a member of its own, whose size must be the one
that its type and shape call for. Nothing in a file is ever evaluated.
"""

import json
import math
import zipfile
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

MANIFEST = "manifest.json"
MAX_BYTES = 2**28  # of all members together, unpacked
_MAX_MANIFEST_BYTES = 2**20
_MAX_TEXTS = 2**22
_MAX_DEPTH = 12
_NUMBERS = frozenset({"|b1", "|i1", "<i2", "<i4", "<i8", "|u1", "<u2", "<u4", "<u8", "<f2", "<f4", "<f8"})
_TEXT = "text"
_SCALARS = (str, bool, int, float, type(None))


class Packer:
    """Describes values for the manifest, and collects their arrays."""

    def __init__(self) -> None:
        self.members: dict[str, bytes] = {}

    def describe(self, value: Any, where: str) -> Any:
        if isinstance(value, np.generic | np.ndarray) and value.ndim == 0:
            value = value.item()
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": repr(value)}  # JSON has no NaN
        if isinstance(value, _SCALARS):
            return value
        if isinstance(value, Mapping):
            return {"dict": self._each(value, where)}
        if isinstance(value, pd.DataFrame):
            columns = {name: column.to_numpy() for name, column in value.items()}
            is_counted = value.index.equals(pd.RangeIndex(len(value)))
            index = None if is_counted else self.describe(value.index.to_numpy(), where)
            return {"table": self._each(columns, where), "index": index}
        if isinstance(value, np.ndarray | list | tuple):
            return self._array(np.asarray(value), where)
        raise TypeError(f"{where} is a {type(value).__name__}, which a model file cannot hold.")

    def _each(self, values: Mapping[Any, Any], where: str) -> dict[str, Any]:
        return {str(name): self.describe(one, f"{where}[{name!r}]") for name, one in values.items()}

    def _array(self, array: np.ndarray, where: str) -> dict[str, Any]:
        dtype = _TEXT if array.dtype.kind in "OUT" else array.dtype.newbyteorder("<").str
        if dtype in _NUMBERS:
            content = array.astype(dtype).tobytes()
        elif dtype == _TEXT and all(isinstance(one, str) and "\0" not in one for one in array.flat):
            content = "".join(f"{one}\0" for one in array.flat).encode()
        else:
            raise TypeError(f"{where} must hold only numbers or only text to go into a model file.")
        name = f"arrays/{len(self.members)}"
        self.members[name] = content
        return {"array": name, "dtype": dtype, "shape": list(array.shape)}

    def write(self, archive: zipfile.ZipFile, manifest: dict[str, Any]) -> None:
        members = {MANIFEST: json.dumps(manifest, allow_nan=False).encode(), **self.members}
        _check_size(sum(map(len, members.values())))
        for name, content in members.items():
            # A bare ZipInfo has a fixed date, so one model gives one file.
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)


class Unpacker:
    """Rebuilds values, in memory bounded by the limits whatever the archive claims."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        _check_size(sum(member.file_size for member in archive.infolist()))
        self._archive = archive
        self._unread = {member.filename: member for member in archive.infolist()}
        self._n_texts = 0

    def manifest(self) -> Any:
        return json.loads(self._read(MANIFEST, _MAX_MANIFEST_BYTES))

    def value(self, described: Any, depth: int = 0) -> Any:
        if depth > _MAX_DEPTH:
            raise ValueError("its entries are nested too deeply")
        match described:
            case int() if not -(2**63) <= described < 2**63:
                raise ValueError("it holds an integer beyond 64 bits")
            case str() | int() | float() | None:
                return described
            case {"float": "nan" | "inf" | "-inf" as text}:
                return float(text)
            case {"dict": dict(entries)}:
                return {name: self.value(one, depth + 1) for name, one in entries.items()}
            case {"table": dict(entries), "index": index}:
                columns = {name: self.value(one, depth + 1) for name, one in entries.items()}
                return _table(columns, self.value(index, depth + 1))
            case {"array": str(name), "dtype": str(dtype), "shape": list(shape)}:
                return self._array(name, dtype, shape)
        raise ValueError("its manifest has an entry of an unknown kind")

    def _array(self, name: str, dtype: str, shape: list[Any]) -> np.ndarray:
        if not (0 < len(shape) <= 8 and all(type(n) is int and 0 <= n <= MAX_BYTES for n in shape)):
            raise ValueError(f"{name!r} has an impossible shape")
        size = math.prod(shape)
        if dtype == _TEXT:
            self._n_texts += size
            if self._n_texts > _MAX_TEXTS:
                raise ValueError(f"it holds more than {_MAX_TEXTS} names")
            content = self._read(name, MAX_BYTES)
            if content.count(0) == size:
                return np.array(content.decode().split("\0")[:-1], object).reshape(shape)
        elif dtype in _NUMBERS:
            content = self._read(name, size * np.dtype(dtype).itemsize)
            if len(content) == size * np.dtype(dtype).itemsize:
                return np.frombuffer(content, dtype).reshape(shape).copy()
        raise ValueError(f"{name!r} does not have the type and shape that the manifest states")

    def _read(self, name: str, most: int) -> bytes:
        # Each member is read once, or many entries could each claim the largest.
        member = self._unread.pop(name, None)
        if member is None:
            raise ValueError(f"it lacks {name!r}")
        if member.file_size > most:
            raise ValueError(f"{name!r} is larger than it can be")
        # zipfile bounds what it unpacks only for these methods, and only when it is given a size.
        if member.compress_type not in {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}:
            raise ValueError(f"{name!r} is compressed by an unknown method")
        with self._archive.open(member) as stream:
            return stream.read(member.file_size)


def _table(columns: dict[str, Any], index: Any) -> pd.DataFrame:
    arrays = [*columns.values(), *([] if index is None else [index])]
    if not all(isinstance(one, np.ndarray) and one.shape == (len(arrays[0]),) for one in arrays):
        raise ValueError("the columns of a table differ in length")
    return pd.DataFrame(columns, index=index)


def _check_size(n_bytes: int) -> None:
    if n_bytes > MAX_BYTES:
        raise ValueError(
            f"it takes {n_bytes / 2**20:.0f} MiB unpacked, and the limit is {MAX_BYTES / 2**20:.0f} MiB"
        )
