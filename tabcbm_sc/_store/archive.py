"""Nested dicts of scalars, arrays and DataFrames, as a zip of JSON and plain bytes.

``manifest.json`` describes every value. Each array is a member of its own, whose size must be the one
that its type and shape call for. Nothing in a file is ever evaluated.
"""

import json
import math
import zipfile
from collections.abc import Mapping

import numpy as np
import pandas as pd

# What a manifest holds for one value: a scalar itself, or a dict that says how to rebuild it.
type Description = str | bool | int | float | dict[str, object] | None

MANIFEST = "manifest.json"
# Limits on what a file may claim, so that a damaged or hostile one cannot exhaust memory or the stack.
MAX_BYTES = 2**28  # of all members together, unpacked
_MAX_MANIFEST_BYTES = 2**20  # JSON takes many times its size once it is parsed
_MAX_TEXTS = 2**22  # and so does a short text, as a Python object
_MAX_DEPTH = 12
_MAX_AXES = 8
# An h5ad file cannot store a larger integer.
_INT64 = np.iinfo(np.int64)
_MIB = 2**20

# The types of arrays. Each text is followed by a zero byte.
_NUMBERS = frozenset({"|b1", "|i1", "<i2", "<i4", "<i8", "|u1", "<u2", "<u4", "<u8", "<f2", "<f4", "<f8"})
_TEXT = "text"
_SCALARS = (str, bool, int, float, type(None))


class Packer:
    """Describes values for the manifest, and collects their arrays."""

    def __init__(self) -> None:
        self.members: dict[str, bytes] = {}

    def describe(self, value: object, where: str) -> Description:
        """``where`` names the value in errors."""
        if isinstance(value, np.generic | np.ndarray) and value.ndim == 0:
            value = value.item()
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": repr(value)}  # JSON has no NaN
        if isinstance(value, _SCALARS):
            return value
        if isinstance(value, Mapping):
            return {"dict": self._each(value, where)}
        if isinstance(value, pd.DataFrame):
            return self._table(value, where)
        if isinstance(value, np.ndarray | list | tuple):
            return self._array(np.asarray(value), where)
        raise TypeError(f"{where} is a {type(value).__name__}, which a model file cannot hold.")

    def _each(self, values: Mapping[str, object], where: str) -> dict[str, Description]:
        return {str(name): self.describe(one, f"{where}[{name!r}]") for name, one in values.items()}

    def _table(self, table: pd.DataFrame, where: str) -> Description:
        has_default_index = table.index.equals(pd.RangeIndex(len(table)))
        index = None if has_default_index else self.describe(table.index.to_numpy(), where)
        columns = {name: column.to_numpy() for name, column in table.items()}
        return {"table": self._each(columns, where), "index": index}

    def _array(self, array: np.ndarray, where: str) -> Description:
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

    def write(self, archive: zipfile.ZipFile, manifest: Mapping[str, object]) -> None:
        text = json.dumps(manifest, allow_nan=False)
        members = {MANIFEST: text.encode(), **self.members}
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

    def manifest(self) -> object:
        return json.loads(self._read(MANIFEST, _MAX_MANIFEST_BYTES))

    def value(self, described: object, depth: int = 0) -> object:
        if depth > _MAX_DEPTH:
            raise ValueError("its entries are nested too deeply")
        match described:
            case int() if not _INT64.min <= described <= _INT64.max:
                raise ValueError("it holds an integer beyond 64 bits")
            case str() | int() | float() | None:
                return described
            case {"float": "nan" | "inf" | "-inf" as text}:
                return float(text)
            case {"dict": dict(entries)}:
                return self._each(entries, depth + 1)
            case {"table": dict(entries), "index": index}:
                return _table(self._each(entries, depth + 1), self.value(index, depth + 1))
            case {"array": str(name), "dtype": str(dtype), "shape": list(shape)}:
                return self._array(name, dtype, shape)
        raise ValueError("its manifest has an entry of an unknown kind")

    def _each(self, entries: dict[str, object], depth: int) -> dict[str, object]:
        return {name: self.value(one, depth) for name, one in entries.items()}

    def _array(self, name: str, dtype: str, shape: list[int]) -> np.ndarray:
        are_lengths = all(type(length) is int and 0 <= length <= MAX_BYTES for length in shape)
        if not (are_lengths and 0 < len(shape) <= _MAX_AXES):
            raise ValueError(f"{name!r} has an impossible shape")
        size = math.prod(shape)
        if dtype == _TEXT:
            return self._texts(name, size).reshape(shape)
        if dtype in _NUMBERS:
            return self._numbers(name, size, np.dtype(dtype)).reshape(shape).copy()
        raise _not_as_described(name)

    def _texts(self, name: str, size: int) -> np.ndarray:
        self._n_texts += size
        if self._n_texts > _MAX_TEXTS:
            raise ValueError(f"it holds more than {_MAX_TEXTS} names")
        content = self._read(name, MAX_BYTES)
        if content.count(b"\0") != size:
            raise _not_as_described(name)
        texts = content.decode().split("\0")[:-1]
        return np.array(texts, object)

    def _numbers(self, name: str, size: int, dtype: np.dtype) -> np.ndarray:
        n_bytes = size * dtype.itemsize
        content = self._read(name, n_bytes)
        if len(content) != n_bytes:
            raise _not_as_described(name)
        return np.frombuffer(content, dtype)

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


def _not_as_described(name: str) -> ValueError:
    return ValueError(f"{name!r} does not have the type and shape that the manifest states")


def _table(columns: dict[str, object], index: object) -> pd.DataFrame:
    parts = list(columns.values())
    if index is not None:
        parts.append(index)
    vectors = [part for part in parts if isinstance(part, np.ndarray) and part.ndim == 1]
    lengths = {len(vector) for vector in vectors}
    if len(vectors) < len(parts) or len(lengths) > 1:
        raise ValueError("the columns of a table differ in length")
    return pd.DataFrame(columns, index=index)


def _check_size(n_bytes: int) -> None:
    if n_bytes > MAX_BYTES:
        raise ValueError(
            f"it takes {n_bytes / _MIB:.0f} MiB unpacked, and the limit is {MAX_BYTES / _MIB:.0f} MiB"
        )
