"""Refuse a table whose unreadable columns matter to the model."""

import numpy as np

from .._core.args import listing
from .._core.log import warn
from .._core.rows import scattered
from .._data.table_reader import TableReader
from .._network import inference
from .model import Model

_TRIED_ROWS = 1000  # a short query is repeated, so that each row meets many values
# The mean change of a row's probabilities, or of a quantity in its standard deviations, that is negligible.
_NEGLIGIBLE = 0.03
_MOST_FAULTS = 5  # keep a message readable


def check_columns(model: Model, reader: TableReader, strata: np.ndarray | None) -> None:
    names = model.features.names[model.inputs]
    faults = reader.faults(names, model.listed[model.inputs])
    if not faults:
        return
    faulty = names[list(faults)]
    named = " ".join([f"Column {names[at]!r} {fault}." for at, fault in faults.items()][:_MOST_FAULTS])
    if _influence(model, reader, list(faults), strata) > _NEGLIGIBLE:
        raise ValueError(
            f"{named} The model relies on {listing(faulty)}. If the query is right as it is, fit again with "
            "rows like it, or without such columns."
        )
    warn(f"{named} No value of {listing(faulty)} would change these predictions much.")


def _influence(model: Model, reader: TableReader, inputs: list[int], strata: np.ndarray | None) -> float:
    """How far predictions move if some inputs take random values of their training range."""
    rows = scattered(np.arange(len(reader.matrix.obs_names)), _TRIED_ROWS)
    repeats = np.resize(np.arange(len(rows)), _TRIED_ROWS)
    places = np.concatenate([reader.read(*chunk)[0] for chunk in reader.matrix.chunks(rows)])[repeats]
    strata = None if strata is None else strata[rows][repeats]
    changed = places.copy()
    n_known = [max(reader.fitted[position].unknown_slot, 1) for position in inputs]
    changed[:, inputs] = np.random.default_rng(0).integers(n_known, size=(_TRIED_ROWS, len(inputs)))

    def predicted(places: np.ndarray) -> np.ndarray:
        scores = model.scores(inference.transform(model.weights, places), strata)
        return model.outputs(scores, strata) if model.is_regression else model.predictions(scores, strata)

    return float(np.abs(predicted(changed) - predicted(places)).max(axis=1).mean())
