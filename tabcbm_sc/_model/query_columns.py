"""Refuse a table whose unreadable cells matter to the model."""

import numpy as np

from .._core.args import listing
from .._core.log import announce, warn
from .._core.rows import scattered
from .._data.table_faults import Fault
from .._data.table_reader import TableReader
from .._network import inference
from .model import Model

_TRIED_ROWS = 1000  # a short query is repeated, so that each row meets many values
# The mean change of a row's probabilities, or of a quantity in its standard deviations, that is negligible.
_NEGLIGIBLE = 0.03
_MOST_FAULTS = 5  # keep a message readable

type _Faults = list[tuple[int, Fault]]  # each with its input


def check_columns(model: Model, reader: TableReader, strata: np.ndarray | None) -> None:
    names = model.features.names[model.inputs]
    found = reader.faults(names, model.listed[model.inputs])
    faults = [(at, fault) for at, fault in found if _is_serious(fault)]
    _announce(names, [(at, fault) for at, fault in found if not _is_serious(fault)])
    if not faults:
        return
    faulty = listing(dict.fromkeys(names[at] for at, _ in faults))
    named = " ".join(_sentences(names, faults)[:_MOST_FAULTS])
    # `as_is` vouches for the values of a query, not for the columns that it lacks.
    judged = [(at, fault) for at, fault in faults if not (reader.is_as_is and reader.present[at])]
    if judged and _matter(model, reader, judged, strata):
        is_complete = all(reader.present[at] for at, _ in faults)
        way_on = (
            " To predict from it all the same, pass `as_is=True` to `pp.from_dataframe`."
            if is_complete
            else ""
        )
        raise ValueError(
            f"{named} The model relies on {faulty}. If the query is right as it is, fit again with "
            f"rows like it, or without such columns.{way_on}"
        )
    if len(judged) < len(faults):
        warn(f"{named} Predicting all the same, as `as_is=True` asks.")
    elif any(fault.cells.mean() > 1 / 2 for _, fault in faults):
        warn(f"{named} No value of {faulty} would change these predictions much.")
    else:
        _announce(names, faults)


def _is_serious(fault: Fault) -> bool:
    """Gaps in some rows are ordinary missing values. In most rows, the column itself has been lost."""
    return bool(fault.cells.mean() > (0 if fault.is_misread else 1 / 2))


def _sentences(names: np.ndarray, faults: _Faults) -> list[str]:
    return [f"Column {names[at]!r} {fault.text}." for at, fault in faults]


def _announce(names: np.ndarray, faults: _Faults) -> None:
    for sentence in _sentences(names, faults):
        announce(sentence)


def _matter(model: Model, reader: TableReader, faults: _Faults, strata: np.ndarray | None) -> bool:
    """Gaps are weighed over the whole query, and misread values in their own rows, however few."""
    every = np.arange(len(reader.checked_rows))
    if _influence(model, reader, faults, every, strata) > _NEGLIGIBLE:
        return True
    return any(
        _influence(model, reader, [(at, fault)], np.flatnonzero(fault.cells), strata) > _NEGLIGIBLE
        for at, fault in faults
        if fault.is_misread
    )


def _influence(
    model: Model, reader: TableReader, faults: _Faults, among: np.ndarray, strata: np.ndarray | None
) -> float:
    """How far the predictions of some checked rows move if unreadable cells take random training values."""
    tried = scattered(among, _TRIED_ROWS)
    rows = reader.checked_rows[tried]
    repeats = np.resize(np.arange(len(rows)), _TRIED_ROWS)
    places = np.concatenate([reader.read(*chunk)[0] for chunk in reader.matrix.chunks(rows)])[repeats]
    strata = None if strata is None else strata[rows][repeats]
    changed = places.copy()
    rng = np.random.default_rng(0)
    for position, fault in faults:
        cells = fault.cells[tried][repeats]
        changed[cells, position] = rng.integers(
            max(reader.fitted[position].unknown_slot, 1), size=cells.sum()
        )

    def predicted(places: np.ndarray) -> np.ndarray:
        scores = model.scores(inference.transform(model.weights, places), strata)
        return model.outputs(scores, strata) if model.is_regression else model.predictions(scores, strata)

    return float(np.abs(predicted(changed) - predicted(places)).max(axis=1).mean())
