"""Take typed values out of nested dicts, and if asked, check that they fit together."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from ..._network import schema
from ..._network.weights import Weights

# A bound on values in the data's own units, which leaves room below the limit of single precision.
HUGE = 1e30
FEATURES = "features"  # the name of their axis
# The most values that any layer may compute for one row.
_MAX_WIDTH = 2**17


class Entries:
    """One dict. A missing entry is always an error; types, shapes and values are examined if ``checked``.

    An axis of a shape is a number or a name. The first array with a named axis sets its size for all others.
    """

    def __init__(self, values: object, *, checked: bool, where: str = "") -> None:
        if not isinstance(values, Mapping):
            raise ValueError(f"{where or 'its content'} is missing or is not a dict")
        self.values: Mapping[str, object] = values
        self.checked = checked
        self.where = where
        self.sizes: dict[str, int] = {}

    def __contains__(self, name: str) -> bool:
        return name in self.values

    def require(self, holds: object, name: str, problem: str = "has an impossible value") -> None:
        if self.checked and not holds:
            raise ValueError(f"{self.where}{name} {problem}")

    def part(self, name: str) -> "Entries":
        """A dict or a table within this one."""
        values = self.values.get(name)
        if isinstance(values, pd.DataFrame):
            values = {title: column.to_numpy() for title, column in values.items()}
        part = Entries(values, checked=self.checked, where=f"{self.where}{name}/")
        part.sizes = self.sizes
        return part

    def scalar[Value](self, name: str, kind: type[Value]) -> Value:
        value = self._get(name)
        if isinstance(value, np.generic | np.ndarray) and value.ndim == 0:
            value = value.item()
        if kind is float and isinstance(value, int):
            value = float(value)
        if not isinstance(value, kind):
            raise ValueError(f"{self.where}{name} has the wrong type")
        return value

    def optional[Value](self, name: str, kind: type[Value]) -> Value | None:
        return self.scalar(name, kind) if name in self else None

    def array(self, name: str, kind: str, *shape: str | int) -> np.ndarray:
        """``kind`` is NumPy's letter for the type: f, i, b, or O for text."""
        value = self._get(name)
        if not self.checked:
            return np.asarray(value, object if kind == "O" else None)
        if not (isinstance(value, np.ndarray) and value.dtype.kind == kind and value.ndim == len(shape)):
            raise ValueError(f"{self.where}{name} has the wrong type")
        wanted = tuple(
            self.sizes.setdefault(axis, found) if isinstance(axis, str) else axis
            for axis, found in zip(shape, value.shape, strict=True)
        )
        self.require(value.shape == wanted, name, f"has shape {value.shape}, where {wanted} would fit")
        return value

    def numbers(
        self, name: str, *shape: str | int, low: float = -schema.LARGEST, high: float = schema.LARGEST
    ) -> np.ndarray:
        """An array that is neither empty nor NaN anywhere."""
        array = self.array(name, "f", *shape)
        if self.checked:
            self.require(array.size and low <= float(array.min()) and float(array.max()) <= high, name)
        return array

    def names(self, name: str, axis: str) -> np.ndarray:
        array = self.array(name, "O", axis)
        self.require(len(set(array)) == len(array), name, "repeats a name")
        return array

    def weights(self) -> Weights:
        """This dict as a network, by the weight schema."""
        # The gates come first, so that every other part is measured against their inputs and concepts.
        weights = {part: self._arrays_of(part) for part in dict.fromkeys(["gates", *self.values])}
        self.require(("rho" in self) == ("phi" in self), "rho", "and phi must come together")
        self.require("rho" in self or "linear" in self, "linear", "is missing")
        return weights

    def _arrays_of(self, name: str) -> dict[str, np.ndarray]:
        self.require(name in schema.PARTS, name, "is not a part of the network")
        part = self.part(name)
        specs = schema.specs(name, part.values)
        self.require(specs.keys() == part.values.keys(), name, "has other arrays than it should")
        arrays = {}
        for key, spec in specs.items():
            arrays[key] = part.numbers(key, *spec.axes, low=spec.low, high=spec.high)
            part.require(arrays[key].dtype == np.float32, key, "has the wrong type")
            if self.checked and key.startswith(("bias", "offset")):
                n_runs = self.sizes[schema.CONCEPTS] if name == "phi" else 1  # φ runs once for each concept
                part.require(arrays[key].size * n_runs <= _MAX_WIDTH, key, "is too wide")
        return arrays

    def _get(self, name: str) -> object:
        if name not in self.values:
            raise ValueError(f"{self.where}{name} is missing")
        return self.values[name]
