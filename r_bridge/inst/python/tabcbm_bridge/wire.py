"""Values as nested lists of bytes, which every version of reticulate passes on unchanged.

reticulate's own conversions lose ``NA``, and some versions refuse NumPy 2 or sparse arrays. ``R/wire.R`` is
the other half. Arrays are laid out column by column, as in R, and keep their dtype, so a stored fit comes
back from R exactly as it went.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from .objects import as_anndata

Node = dict[str, Any]


def encode(value: Any) -> Node:
    if value is None:
        return {"type": "none"}
    if isinstance(value, Mapping):
        return {
            "type": "dict",
            "names": _text(list(value)),
            "values": [encode(one) for one in value.values()],
        }
    if isinstance(value, list | tuple):
        return {"type": "list", "values": [encode(one) for one in value]}
    if isinstance(value, pd.DataFrame):
        return {
            "type": "table",
            "names": _text(value.columns),
            "values": [encode(column.array) for _, column in value.items()],
            "index": encode(None if value.index.equals(pd.RangeIndex(len(value))) else value.index.array),
        }
    if isinstance(value, pd.Categorical):
        return {"type": "factor", "codes": encode(value.codes), "levels": encode(value.categories.array)}
    if sparse.issparse(value):
        parts = {name: encode(getattr(value.tocsr(), name)) for name in ("data", "indices", "indptr")}
        return {"type": "sparse", "shape": list(value.shape), **parts}
    if isinstance(value, pd.arrays.IntegerArray | pd.arrays.BooleanArray | pd.arrays.FloatingArray):
        filled = value.to_numpy(value.dtype.numpy_dtype, na_value=0)
        return encode(filled) | {"missing": bytearray(value.isna())}
    if type(value) in (bool, int, float, str):
        return {"type": "scalar", "value": encode(np.array([value]))}
    array = np.asarray(value)
    if array.dtype.kind in "OUT":
        return _text(array)
    data = bytearray(array.tobytes("F"))
    return {"type": "array", "dtype": array.dtype.str, "shape": list(array.shape), "bytes": data}


def _text(values: Any) -> Node:
    array = np.asarray(values, object)
    flat = array.ravel("F")
    data = bytearray("".join(str(one).replace("\0", "") + "\0" for one in flat), "utf-8", "replace")
    return {"type": "text", "shape": list(array.shape), "bytes": data, "missing": bytearray(pd.isna(flat))}


def decode(node: Node) -> Any:
    match node["type"]:
        case "none":
            return None
        case "dict":
            return dict(zip(decode(node["names"]), map(decode, node["values"]), strict=True))
        case "anndata":
            return as_anndata(decode(node["parts"]))
        case "list":
            return [decode(one) for one in node["values"]]
        case "scalar":
            return _plain(decode(node["value"]))[0]
        case "vector":
            return _plain(decode(node["value"]))
        case "table":
            table = pd.DataFrame(dict(enumerate(map(decode, node["values"]))), index=decode(node["index"]))
            return table.set_axis(decode(node["names"]), axis=1)
        case "factor":
            return pd.Categorical.from_codes(decode(node["codes"]), decode(node["levels"]))
        case "time":
            return pd.to_datetime(decode(node["seconds"]), unit="s").array
        case "sparse":
            parts = tuple(decode(node[name]) for name in ("data", "indices", "indptr"))
            return sparse.csr_matrix(parts, _shape(node))
        case "text":
            flat = np.array(node["bytes"].decode(errors="replace").split("\0")[:-1], object)
            flat[np.frombuffer(node["missing"], bool)] = None
            return flat.reshape(_shape(node), order="F")[()]
    flat = np.frombuffer(node["bytes"], node["dtype"])
    if node.get("missing") is not None:
        nullable = {"b": pd.arrays.BooleanArray, "f": pd.arrays.FloatingArray}
        return nullable.get(flat.dtype.kind, pd.arrays.IntegerArray)(
            flat, np.frombuffer(node["missing"], bool)
        )
    return np.asarray(flat.reshape(_shape(node), order=node.get("order", "F")), order="C")[()]


def _shape(node: Node) -> tuple[int, ...]:
    # R cannot tell a number from a list of one.
    return tuple(int(size) for size in np.atleast_1d(node["shape"]))


def _plain(values: Any) -> list[Any]:
    return [None if one is pd.NA else one for one in values.tolist()]
