"""Values as nested lists of bytes, which every version of reticulate passes on unchanged.

reticulate's own conversions lose ``NA``, and some versions refuse NumPy 2 or sparse arrays. ``R/wire.R`` is
the other half. Arrays are laid out column by column, as in R, and keep their dtype, so a stored fit comes
back from R exactly as it went.

Saved R objects hold these nodes, so ``decode`` must go on reading every layout that a release has written.
``R/stored.R`` gives their version.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pandas.api.extensions import ExtensionArray
from scipy import sparse

from .objects import as_anndata

# The entry "type" says which other entries a node has, and what it decodes to.
type Node = dict[str, Any]
type Decoded = Any

_SPARSE_PARTS = ("data", "indices", "indptr")
_NULLABLE = pd.arrays.IntegerArray | pd.arrays.BooleanArray | pd.arrays.FloatingArray
# Ends each string, as R's readBin() and writeBin() have it.
_END = "\0"


def encode(value: object) -> Node:
    if value is None:
        return {"type": "none"}
    if isinstance(value, Mapping):
        values = [encode(one) for one in value.values()]
        return {"type": "dict", "names": _encode_text(list(value)), "values": values}
    if isinstance(value, list | tuple):
        return {"type": "list", "values": [encode(one) for one in value]}
    if isinstance(value, pd.DataFrame):
        return _encode_table(value)
    if isinstance(value, pd.Categorical):
        return {"type": "factor", "codes": encode(value.codes), "levels": encode(value.categories.array)}
    if sparse.issparse(value):
        return _encode_sparse(value.tocsr())
    if isinstance(value, _NULLABLE):
        filled = value.to_numpy(value.dtype.numpy_dtype, na_value=0)
        return _encode_numbers(filled) | {"missing": bytearray(value.isna())}
    # NumPy's scalars, some of which inherit from these types, go as arrays and keep their dtype.
    if type(value) in (bool, int, float, str):
        return {"type": "scalar", "value": encode(np.array([value]))}
    array = np.asarray(value)
    return _encode_text(array) if array.dtype.kind in "OUT" else _encode_numbers(array)


def _encode_table(table: pd.DataFrame) -> Node:
    has_row_names = not table.index.equals(pd.RangeIndex(len(table)))
    return {
        "type": "table",
        "names": _encode_text(table.columns),
        "values": [encode(column.array) for _, column in table.items()],
        "index": encode(table.index.array if has_row_names else None),
    }


def _encode_sparse(matrix: sparse.csr_array) -> Node:
    parts = {name: encode(getattr(matrix, name)) for name in _SPARSE_PARTS}
    return {"type": "sparse", "shape": list(matrix.shape), **parts}


def _encode_numbers(array: np.ndarray) -> Node:
    data = bytearray(array.tobytes("F"))
    return {"type": "array", "dtype": array.dtype.str, "shape": list(array.shape), "bytes": data}


def _encode_text(values: ArrayLike) -> Node:
    array = np.asarray(values, object)
    flat = array.ravel("F")
    joined = "".join(str(one).replace(_END, "") + _END for one in flat)
    data = bytearray(joined, "utf-8", "replace")
    return {"type": "text", "shape": list(array.shape), "bytes": data, "missing": bytearray(pd.isna(flat))}


def decode(node: Node) -> Decoded:
    match node["type"]:
        case "none":
            return None
        case "dict":
            values = [decode(one) for one in node["values"]]
            return dict(zip(decode(node["names"]), values, strict=True))
        case "anndata":
            return as_anndata(**decode(node["parts"]))
        case "list":
            return [decode(one) for one in node["values"]]
        case "scalar":
            return _as_list(decode(node["value"]))[0]
        case "vector":
            return _as_list(decode(node["value"]))
        case "table":
            return _decode_table(node)
        case "factor":
            return pd.Categorical.from_codes(decode(node["codes"]), decode(node["levels"]))
        case "time":
            return pd.to_datetime(decode(node["seconds"]), unit="s").array
        case "sparse":
            parts = tuple(decode(node[name]) for name in _SPARSE_PARTS)
            return sparse.csr_matrix(parts, _shape(node))
        case "text":
            return _decode_text(node)
        case _:
            return _decode_numbers(node)


def _decode_table(node: Node) -> pd.DataFrame:
    # By position first, since names may repeat.
    columns = {position: decode(column) for position, column in enumerate(node["values"])}
    table = pd.DataFrame(columns, index=decode(node["index"]))
    return table.set_axis(decode(node["names"]), axis=1)


def _decode_text(node: Node) -> np.ndarray | str | None:
    joined = node["bytes"].decode(errors="replace")
    flat = np.array(joined.split(_END)[:-1], object)
    flat[np.frombuffer(node["missing"], bool)] = None
    array = flat.reshape(_shape(node), order="F")
    return array[()]  # a scalar if it has no axes


def _decode_numbers(node: Node) -> np.ndarray | np.generic | ExtensionArray:
    flat = np.frombuffer(node["bytes"], node["dtype"])
    if node.get("missing") is not None:
        return _nullable(flat, np.frombuffer(node["missing"], bool))
    array = flat.reshape(_shape(node), order=node.get("order", "F"))
    return np.asarray(array, order="C")[()]  # a scalar if it has no axes


def _nullable(values: np.ndarray, missing: np.ndarray) -> ExtensionArray:
    if values.dtype.kind == "b":
        return pd.arrays.BooleanArray(values, missing)
    if values.dtype.kind == "f":
        return pd.arrays.FloatingArray(values, missing)
    return pd.arrays.IntegerArray(values, missing)


def _shape(node: Node) -> tuple[int, ...]:
    # R cannot tell a number from a list of one.
    return tuple(int(size) for size in np.atleast_1d(node["shape"]))


def _as_list(values: np.ndarray | ExtensionArray) -> list[object]:
    return [None if one is pd.NA else one for one in values.tolist()]
