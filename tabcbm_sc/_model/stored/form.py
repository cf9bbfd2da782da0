"""A model as entries of ``uns``. Only this package knows their keys (see docs/format.md)."""

from collections.abc import Mapping
from dataclasses import asdict

import numpy as np
import pandas as pd

from ..._data.preprocessing import TablePreprocessing
from ..._network.schema import CONCEPTS, INPUTS, LARGEST, OUTPUTS, STRATA, has_label_predictor
from ..model import Model
from .entries import FEATURES, Entries
from .parts import (
    read_batches,
    read_calibration,
    read_features,
    read_markers,
    read_novelty,
    read_params,
    stored_markers,
    stored_novelty,
)
from .preprocessing import read_preprocessing, stored_preprocessing

# Every fit of format 1 is a valid one of format 2, so there is nothing to migrate.
FORMAT_VERSION = 2


def has_model(uns: Mapping[str, object]) -> bool:
    """Concatenation keeps only those entries in which two fits agree, and so drops the identifier."""
    stored = uns.get("model")
    return isinstance(stored, Mapping) and "id" in stored


def to_uns(model: Model) -> dict[str, object]:
    """The model's share of ``uns[key]``."""
    features = pd.DataFrame(
        {
            "name": model.features.names,
            "symbol": model.features.symbols,
            "id": model.features.ids,
            "other": model.features.is_other,
            "counted": model.counted,
            "usable": model.usable,
        },
        index=np.arange(len(model.usable)).astype(str),
    )
    stored = {
        "id": model.id,
        "features": features,
        "masks": model.masks,
        "loadings": model.loadings,
        "frequency": model.frequency,
        "qvals": model.qvals,
        "inputs": model.inputs,
        "preprocessing": stored_preprocessing(model.preprocessing),
        "weights": model.weights,
        "output": model.calibration and model.calibration._asdict(),
        "profiles": model.profiles,
        "input_means": model.input_means,
        "score_means": model.score_means,
        "score_levels": model.score_levels,
        "bin_values": model.bin_values,
        "strata": model.strata,
        "batches": model.batches and {"names": model.batches.names, "offsets": model.batches.offsets},
        "novelty": stored_novelty(model.novelty),
        "markers": model.markers and stored_markers(model.markers),
    }
    params = asdict(model.params) | {"n_concepts": model.masks.shape[1], "device": model.device}
    return {
        "format_version": FORMAT_VERSION,
        "params": _storable(params),
        "classes": model.classes,
        "model": _storable(stored),
    }


def from_uns(content: object, *, checked: bool = False) -> Model:
    """Read a fit of any format version. If ``checked``, refuse one that could make a prediction fail."""
    uns = Entries(content, checked=checked)
    uns.require(1 <= uns.scalar("format_version", int) <= FORMAT_VERSION, "format_version")
    classes = uns.names("classes", "classes")
    uns.require(len(classes) != 1, "classes")
    uns.sizes[OUTPUTS] = len(classes) or 1
    if checked:  # the table is the report's, but a prediction takes its concepts' names from it
        uns.require(isinstance(uns.values.get("concepts"), pd.DataFrame), "concepts", "is not a table")
        uns.part("concepts").names("name", CONCEPTS)

    params = read_params(uns.part("params"))
    model = uns.part("model")
    features = model.part("features")
    usable = features.array("usable", "b", FEATURES)
    model.require(usable.any(), "features")
    inputs = model.array("inputs", "i", INPUTS)
    model.require(len(inputs) == len(np.unique(inputs)) > 0, "inputs")
    model.require(inputs.min() >= 0 and inputs.max() < len(usable), "inputs")
    weights = model.part("weights").weights()
    has_label = bool(params.label_key)
    model.require(has_label_predictor(weights) == has_label, "weights", "do not suit the label")
    uns.require(has_label or not len(classes), "classes")
    preprocessing = read_preprocessing(model.part("preprocessing"), weights)

    strata = model.names("strata", "levels") if "strata" in model else None
    model.require((strata is not None) == bool(params.within), "strata")
    n_strata = 1 if strata is None else len(strata) + 1
    model.require(("strata" in weights) == (strata is not None), "strata")
    model.require(uns.sizes.get(STRATA, 1) == n_strata, "strata")
    bin_values = model.numbers("bin_values", "bins") if has_label and not len(classes) else None
    n_codes = len(classes if bin_values is None else bin_values)
    profiles = model.array("profiles", "f", n_strata * n_codes if has_label else "states", INPUTS)
    model.require(len(profiles) and len(profiles) % n_strata == 0, "profiles")
    model.require(not (np.abs(profiles) > LARGEST).any(), "profiles")
    is_table = isinstance(preprocessing, TablePreprocessing)

    def shares(name: str) -> np.ndarray:
        return model.numbers(name, FEATURES, CONCEPTS, low=0, high=1)

    return Model(
        id=model.scalar("id", str),
        params=params,
        device=uns.part("params").scalar("device", str),
        classes=classes,
        strata=strata,
        batches=read_batches(model.part("batches")) if params.batch_key else None,
        features=read_features(features),
        counted=features.array("counted", "b", FEATURES) if "counted" in features else np.ones_like(usable),
        usable=usable,
        masks=shares("masks"),
        loadings=model.numbers("loadings", FEATURES, CONCEPTS),
        frequency=shares("frequency") if "frequency" in model else None,
        qvals=model.array("qvals", "f", FEATURES, CONCEPTS) if "qvals" in model else None,
        inputs=inputs,
        preprocessing=preprocessing,
        weights=weights,
        calibration=read_calibration(model.part("output")) if has_label else None,
        profiles=profiles,
        input_means=model.numbers("input_means", n_strata, INPUTS),
        score_means=model.numbers("score_means", n_strata, CONCEPTS),
        score_levels=model.numbers("score_levels", 2, CONCEPTS),
        bin_values=bin_values,
        novelty=read_novelty(model.part("novelty"), profiles, is_table=is_table),
        markers=read_markers(model.part("markers")) if "markers" in model else None,
    )


def _storable(entries: Mapping[str, object]) -> dict[str, object]:
    """Files keep arrays, but not lists, tuples or, in every version of anndata, ``None``."""
    stored: dict[str, object] = {}
    for name, value in entries.items():
        if isinstance(value, list | tuple):
            value = np.array(value, object if isinstance(value[0], str) else int) if value else None
        if value is not None:
            stored[name] = _storable(value) if isinstance(value, Mapping) else value
    return stored
