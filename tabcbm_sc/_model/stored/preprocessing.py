"""The stored form of how a model reads its matrix."""

import json
import math
from dataclasses import replace

import numpy as np

from ..._data.expression import RARER_IN_A_CLASS, GeneSummaries, Scaling
from ..._data.kinds import KINDS, UNCLEAR
from ..._data.preprocessing import ExpressionPreprocessing, Preprocessing, TablePreprocessing
from ..._data.table import Column
from ..._network.schema import INPUTS, SLOTS
from ..._network.weights import Weights
from .entries import FEATURES, HUGE, Entries


def stored_preprocessing(preprocessing: Preprocessing) -> dict[str, object]:
    if isinstance(preprocessing, TablePreprocessing):
        return {"kind": "table", **_stored_columns(preprocessing.columns)}
    stored: dict[str, object] = {
        "kind": preprocessing.kind,
        "looked_like": preprocessing.looked_like,
        "target": preprocessing.target,
        "unit": preprocessing.unit,
        "total": preprocessing.total,
        "mean": preprocessing.scaling.mean,
        "scale": preprocessing.scaling.scale,
        "floors": preprocessing.floors,
        "totalled": preprocessing.totalled,
    }
    if (genes := preprocessing.genes) is not None:
        stored |= vars(genes)
    return stored


def read_preprocessing(stored: Entries, weights: Weights) -> Preprocessing:
    kind = stored.scalar("kind", str)
    stored.require(kind in KINDS, "kind")
    stored.require((kind == "table") == ("columns" in weights), "kind", "does not suit the weights")
    if kind == "table":
        return TablePreprocessing(_read_columns(stored))
    looked_like = stored.scalar("looked_like", str)
    stored.require(looked_like in {*KINDS, UNCLEAR}, "looked_like")
    target = stored.scalar("target", float)
    stored.require(kind == "scaled" or 0 < target < HUGE, "target")
    unit = stored.optional("unit", float)
    stored.require(unit is None or 0.5 < unit < 3, "unit")  # from log 2 to log 10
    total = stored.optional("total", float)
    stored.require(total is None or 0 < total < HUGE, "total")
    genes = None
    if kind != "scaled":
        detected = stored.numbers("detected", FEATURES, low=0, high=1)
        everywhere = detected**RARER_IN_A_CLASS  # version 1
        if "everywhere" in stored:
            everywhere = stored.numbers("everywhere", FEATURES, low=0, high=1)
        genes = GeneSummaries(
            whole=stored.scalar("whole", bool),
            linear_mean=stored.numbers("linear_mean", FEATURES, low=-1, high=HUGE),
            detected=detected,
            everywhere=everywhere,
        )
        stored.require(genes.linear_mean.sum() > 0, "linear_mean")
    totalled = stored.array("totalled", "b", FEATURES) if "totalled" in stored else None
    if totalled is not None:
        stored.require(genes is not None and genes.linear_mean[totalled].sum() > 0, "totalled")
    return ExpressionPreprocessing(
        kind=kind,
        looked_like=looked_like,
        target=target,
        unit=unit,
        total=total,
        scaling=read_scaling(stored, INPUTS),
        genes=genes,
        floors=stored.array("floors", "f", INPUTS) if "floors" in stored else None,
        totalled=totalled,
    )


def read_scaling(stored: Entries, axis: str) -> Scaling:
    return Scaling(
        mean=stored.numbers("mean", axis, low=-HUGE, high=HUGE),
        scale=stored.numbers("scale", axis, low=1 / HUGE, high=math.inf),
    )


def _stored_columns(columns: list[Column]) -> dict[str, np.ndarray]:
    most_knots = max(1, *(len(column.knots) for column in columns))
    knots = np.full((len(columns), most_knots), np.nan)
    for row, column in zip(knots, columns, strict=True):
        row[: len(column.knots)] = column.knots
    stored = {
        "knots": knots,
        "special_values": np.array([json.dumps(column.special) for column in columns], object),
        "categories": np.array([json.dumps(column.categories) for column in columns], object),
    }
    shares = [column.known_share for column in columns]
    return stored if None in shares else stored | {"known_shares": np.array(shares)}


def _read_columns(stored: Entries) -> list[Column]:
    described = zip(
        stored.array("knots", "f", INPUTS, "knots"),
        map(json.loads, stored.array("special_values", "O", INPUTS)),
        map(json.loads, stored.array("categories", "O", INPUTS)),
        strict=True,
    )
    columns = [Column(padded[~np.isnan(padded)], special, names) for padded, special, names in described]
    if "known_shares" in stored:
        shares = stored.numbers("known_shares", INPUTS, low=0, high=1).tolist()
        columns = [replace(column, known_share=share) for column, share in zip(columns, shares, strict=True)]
    for column in columns if stored.checked else ():
        knots = column.knots
        names = [] if column.categories is None else column.categories
        stored.require(np.isfinite(knots).all() and (knots[1:] > knots[:-1]).all(), "knots")
        stored.require(_is_list_of(column.special, float), "special_values")
        stored.require(_is_list_of(names, str) and len(set(names)) == len(names), "categories")
        stored.require(
            column.n_slots <= stored.sizes[SLOTS], "knots", "need more slots than the weights have"
        )
    return columns


def _is_list_of(values: object, kind: type) -> bool:
    return isinstance(values, list) and all(isinstance(value, kind) for value in values)
