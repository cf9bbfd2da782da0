"""Check that the parts of a fit from a file agree, so that predicting with it cannot crash.

Entries that prediction does not read are passed on as they are.
"""

import json
import math
from typing import Any

import numpy as np
import pandas as pd

from .._data.kinds import KINDS
from .._store.read import FORMAT_VERSION

# The most values that any layer may compute for one row.
_MAX_WIDTH = 2**17
_MAX_WEIGHT = 1e9
_MAX_AXES = 1024
_SHAPES = {
    "columns": {"values": ("inputs", "slots")},
    "gates": {"logits": ("inputs", "concepts")},
    "linear": {"kernel": ("inputs", "concepts"), "bias": ("concepts",)},
    "gain": {"log": ("concepts",)},
    "cosine": {"threshold": (1,)},
    "strata": {
        "offset": ("strata", "concepts"),
        "kernel": ("strata", "concepts", "outputs"),
        "bias": ("strata", "outputs"),
    },
}
# The sizes that go into and come out of each ReLU network.
_STACKS = {
    "phi": ("inputs", "embedding"),
    "rho": ("inputs", "embedding"),
    "shortcut": ("concepts", "outputs"),
    "head": ("concepts", "outputs"),
}


class _Entries:
    """A dict under examination. Named sizes are set by the first array that has them."""

    def __init__(self, entries: Any, where: str, sizes: dict[str, int]) -> None:
        self.entries, self.where, self.sizes = entries, where, sizes
        if not isinstance(entries, dict):
            raise ValueError(f"{where or 'its content'} is missing or is not a dict")

    def __contains__(self, name: str) -> bool:
        return name in self.entries

    def require(self, holds: Any, name: str, problem: str = "has an impossible value") -> None:
        if not holds:
            raise ValueError(f"{self.where}{name} {problem}")

    def get(self, name: str, kind: Any) -> Any:
        self.require(isinstance(self.entries.get(name), kind), name, "is missing or has the wrong type")
        return self.entries[name]

    def part(self, name: str) -> "_Entries":
        return _Entries(self.get(name, dict), f"{self.where}{name}/", self.sizes)

    def table(self, name: str) -> "_Entries":
        columns = {title: column.to_numpy() for title, column in self.get(name, pd.DataFrame).items()}
        return _Entries(columns, f"{self.where}{name}/", self.sizes)

    def array(self, name: str, kinds: str, *shape: str | int) -> np.ndarray:
        array = self.get(name, np.ndarray)
        self.require(array.dtype.kind in kinds and array.ndim == len(shape), name, "has the wrong type")
        wanted = tuple(
            self.sizes.setdefault(size, found) if isinstance(size, str) else size
            for size, found in zip(shape, array.shape, strict=True)
        )
        self.require(array.shape == wanted, name, f"has shape {array.shape}, where {wanted} would fit")
        return array

    def numbers(
        self, name: str, *shape: str | int, low: float = -_MAX_WEIGHT, high: float = _MAX_WEIGHT
    ) -> np.ndarray:
        array = self.array(name, "f", *shape)
        self.require(array.size and low <= float(array.min()) and float(array.max()) <= high, name)
        return array

    def names(self, name: str, size: str) -> np.ndarray:
        array = self.array(name, "O", size)
        self.require(len(set(array)) == len(array), name, "repeats a name")
        return array


def check_fit(content: Any) -> dict[str, Any]:
    uns = _Entries(content, "", {})
    uns.require(1 <= uns.get("format_version", int) <= FORMAT_VERSION, "format_version")
    n_classes = len(uns.names("classes", "classes"))
    uns.require(n_classes != 1, "classes")
    uns.sizes["outputs"] = n_classes or 1
    uns.table("concepts").names("name", "concepts")
    uns.part("metrics")

    model, params = uns.part("model"), uns.part("params")
    model.get("id", str)
    _check_features(model)
    _check_weights(model.part("weights"))
    _check_preprocessing(model.part("preprocessing"), model.part("weights"))
    _check_summaries(model)
    params.get("preprocess", str)
    params.part("config").get("recipe", str)
    if "gene_symbols" in params:
        params.get("gene_symbols", str)
    if "strata" in model or "strata" in model.part("weights"):
        model.require(len(model.names("strata", "levels")) + 1 == uns.sizes.get("strata"), "strata")
        params.require(len(params.names("within", "within")), "within")
    if "batches" in model:
        batches = model.part("batches")
        batches.names("names", "batches")
        offsets = batches.array("offsets", "f", "batches", "inputs")  # there may be none
        batches.require((np.abs(offsets) <= _MAX_WEIGHT).all(), "offsets")
        params.require(len(params.names("batch_key", "batch_key")), "batch_key")
    return content


def _check_features(model: _Entries) -> None:
    features = model.table("features")
    features.array("name", "O", "features")
    features.array("symbol", "O", "features")
    model.require(features.array("usable", "b", "features").any(), "features")
    model.numbers("masks", "features", "concepts", low=0, high=1)
    model.numbers("loadings", "features", "concepts")
    if "frequency" in model:
        model.numbers("frequency", "features", "concepts", low=0, high=1)
    inputs = model.array("inputs", "i", "inputs")
    model.require(len(inputs) == len(np.unique(inputs)) > 0, "inputs")
    model.require(inputs.min() >= 0 and inputs.max() < model.sizes["features"], "inputs")


def _check_weights(weights: _Entries) -> None:
    for name in dict.fromkeys(["gates", "head", *weights.entries]):
        weights.require(name in _SHAPES or name in _STACKS, name, "is not a part of the network")
        part = weights.part(name)
        shapes: Any = _SHAPES[name] if name in _SHAPES else _stack_shapes(name, part)
        weights.require(shapes.keys() == part.entries.keys(), name, "has other arrays than it should")
        for key, shape in shapes.items():
            low = 1 / _MAX_WEIGHT if key.startswith("scale") else -_MAX_WEIGHT
            array = part.numbers(key, *shape, low=low, high=50 if name == "gain" else _MAX_WEIGHT)
            part.require(array.dtype == np.float32, key, "has the wrong type")
            width = array.size * (weights.sizes["concepts"] if name == "phi" else 1)
            part.require(not key.startswith(("bias", "offset")) or width <= _MAX_WIDTH, key, "is too wide")
    weights.require(("rho" in weights) == ("phi" in weights), "rho", "and phi must come together")
    weights.require("rho" in weights or "linear" in weights, "linear", "is missing")


def _stack_shapes(name: str, stack: _Entries) -> dict[str, Any]:
    n_layers = max(sum(key.startswith("kernel_") for key in stack.entries), 1)
    first, last = _STACKS[name]
    sizes = [first, *(f"{name}_{depth}" for depth in range(1, n_layers)), last]
    lead = ("concepts",) if name == "rho" else ()
    shapes: dict[str, Any] = {}
    for depth in range(n_layers):
        n_in, n_out = sizes[depth : depth + 2]
        shapes[f"kernel_{depth}"] = (*lead, n_in, n_out) if depth else (n_in, *lead, n_out)
        shapes[f"bias_{depth}"] = (*lead, n_out)
        if name == "phi" and f"scale_{depth}" in stack:
            shapes[f"scale_{depth}"] = shapes[f"centre_{depth}"] = (n_in,)
    return shapes


def _check_preprocessing(stored: _Entries, weights: _Entries) -> None:
    kind = stored.get("kind", str)
    stored.require(kind in KINDS, "kind")
    stored.require((kind == "table") == ("columns" in weights), "kind", "does not suit the weights")
    if kind == "table":
        _check_columns(stored)
        return
    stored.require(stored.get("looked_like", str) in KINDS, "looked_like")
    target = stored.get("target", float | int)
    stored.require(kind == "scaled" or 0 < target < 1e30, "target")
    stored.numbers("mean", "inputs", low=-1e30, high=1e30)
    stored.numbers("scale", "inputs", low=1e-30, high=math.inf)
    if kind != "scaled":
        stored.require(stored.numbers("linear_mean", "features", low=-1, high=1e30).sum() > 0, "linear_mean")
        stored.numbers("detected", "features", low=0, high=1)
    if "unit" in stored:
        stored.require(kind == "log" and 0.5 < stored.get("unit", float) < 3, "unit")
    if "total" in stored:
        stored.require(0 < stored.get("total", float) < 1e30, "total")
    if "whole" in stored:
        stored.get("whole", bool)


def _check_columns(stored: _Entries) -> None:
    described = zip(
        stored.array("knots", "f", "inputs", "knots"),
        map(json.loads, stored.array("special_values", "O", "inputs")),
        map(json.loads, stored.array("categories", "O", "inputs")),
        strict=True,
    )
    for padded, special, categories in described:
        knots, names = padded[~np.isnan(padded)], [] if categories is None else categories
        stored.require(np.isfinite(knots).all() and (knots[1:] > knots[:-1]).all(), "knots")
        stored.require(_is_list_of(special, float), "special_values")
        stored.require(_is_list_of(names, str) and len(set(names)) == len(names), "categories")
        n_slots = len(knots) + len(special) + len(names) + 1
        stored.require(n_slots <= stored.sizes["slots"], "knots", "call for more slots than the weights have")


def _check_summaries(model: _Entries) -> None:
    output = model.part("output")
    for name in ("scale", "shift"):
        size = len(output.array(name, "f", name))
        output.require(size in {1, model.sizes["outputs"]}, name, "does not suit the classes")
        output.numbers(name, name, low=-1e30, high=1e30)
    model.numbers("score_levels", 2, "concepts")
    model.numbers("score_means", model.sizes.get("strata", 1), "concepts")
    n_codes = model.sizes["classes"] or len(model.numbers("bin_values", "bins"))
    model.require(not (model.sizes["classes"] and "bin_values" in model), "bin_values", "needs a regression")
    profiles = model.array("profiles", "f", model.sizes.get("strata", 1) * n_codes, "inputs")
    model.require(not (np.abs(profiles) > _MAX_WEIGHT).any(), "profiles")
    if "input_means" in model:
        model.numbers("input_means", model.sizes.get("strata", 1), "inputs")
    novelty = model.part("novelty")
    for name in novelty.entries:
        shape = novelty.get(name, np.ndarray).shape
        novelty.require(max(shape) <= max(_MAX_AXES, *profiles.shape), name, "is too wide")
        novelty.numbers(name, *shape)


def _is_list_of(values: Any, kind: type) -> bool:
    return isinstance(values, list) and all(isinstance(value, kind) for value in values)
