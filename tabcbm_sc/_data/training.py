"""Read the rows that a model is trained and validated on."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from fast_array_utils.conv import to_dense
from scipy import sparse

from .._core.args import choice
from .._core.features import Features
from .._core.log import announce
from .._core.rows import evenly_spaced
from . import table
from .columns import SlotValues, placed_values, slot_values
from .expression import Normaliser, Scaling, check_values, describe_genes, fit_normaliser, moments
from .kinds import KINDS, detect_kind, expression_kind
from .logs import find_total, unlogged
from .matrix import Matrix
from .reader import Reader

# Added to each gene's standard deviation, or rarely seen genes would fill the lists.
_SCALE_FLOOR = 0.1
_MOST_CELLS, _MOST_VALUES, _MOST_KNOT_ROWS = 20_000, 2**26, 200_000


@dataclass(frozen=True)
class TrainingData:
    """The usable features of some rows, standardised on the training rows among them."""

    features: Features
    preprocessing: dict[str, Any]  # as it is stored, but for every usable feature
    spread: np.ndarray  # each feature's standard deviation in ``features``
    columns: list[table.Column] | None = None
    places: np.ndarray | None = None
    slots: SlotValues | None = None

    def stored(self, inputs: np.ndarray) -> dict[str, Any]:
        """The preprocessing of a model that reads these features."""
        if self.columns is not None:
            return self.preprocessing | table.store_columns([self.columns[one] for one in inputs])
        return self.preprocessing | {name: self.preprocessing[name][inputs] for name in ("mean", "scale")}


def resolve_kind(matrix: Matrix, preprocess: Any) -> str:
    if choice("preprocess", preprocess, ("auto", *KINDS)) == "auto":
        preprocess = detect_kind(matrix)
        announce(f"Reading {matrix.source} as {KINDS[preprocess]}. Pass `preprocess` if that is wrong.")
    elif preprocess != "table" and any(table.listed(matrix.var, table.CATEGORIES)):
        raise ValueError(f"`preprocess={preprocess!r}` cannot apply to a table with categories. Use 'table'.")
    if preprocess != "table":
        check_values(matrix, preprocess)
    return preprocess


def most_rows(matrix: Matrix, kind: str) -> int:
    """How many rows to train on: as many as help, in bounded memory."""
    if kind == "table":
        return max(_MOST_VALUES // (2 * len(matrix.var)), 1000)  # held as places and as values
    glimpse = matrix.glimpse
    return int(np.clip(_MOST_VALUES * glimpse.shape[0] / max(glimpse.nnz, 1), 1000, _MOST_CELLS))


def read_training(
    matrix: Matrix,
    kind: str,
    usable: np.ndarray,
    rows: np.ndarray,
    training: np.ndarray,
    targets: Any,
    *,
    as_published: bool = False,
) -> TrainingData:
    """Read the sorted ``rows``. ``training`` are positions in them, whose labels ``targets`` gives.

    ``as_published`` scales as the paper does: genes are not centred, and columns not made normal.
    """
    if kind == "table":
        data = _read_table(matrix, np.flatnonzero(usable), rows, training, targets, as_published)
    else:
        data = _read_expression(matrix, kind, usable, rows, training, as_published)
    if not data.spread.any():
        raise ValueError(f"No usable feature of {matrix.source} varies between the training cells.")
    return data


def _read_expression(
    matrix: Matrix, kind: str, usable: np.ndarray, rows: np.ndarray, training: np.ndarray, as_published: bool
) -> TrainingData:
    values, normaliser, constant = _normalised(matrix.load(rows), kind, training)
    trained = values[training]
    mean, sd = moments(trained)
    mean, sd = mean[usable], (sd * ~constant)[usable]
    stored: dict[str, Any] = {
        "kind": kind,
        "looked_like": expression_kind(matrix),
        "target": normaliser.target,
    }
    if kind != "scaled":
        stored |= describe_genes(trained)
    if kind == "log":
        stored |= {"target": float(np.sum(stored["linear_mean"])), "unit": normaliser.unit}
        if total := find_total(unlogged(trained[:: len(training) // 500 + 1])):
            stored["total"] = total
    # An infinite scale makes a constant gene exactly 0.
    scale = np.where(sd > 0, sd + (0 if as_published else _SCALE_FLOOR), np.inf).astype(np.float32)
    scaling = Scaling(mean * (not as_published), scale)
    values = scaling.scaled(values if usable.all() else values[:, np.flatnonzero(usable)])
    features = Features(values, scaling.centre[None], np.zeros(len(rows), np.intp))
    return TrainingData(features, stored | {"mean": scaling.mean, "scale": scale}, sd / scale)


def _normalised(
    matrix: Matrix, kind: str, training: np.ndarray
) -> tuple[sparse.csr_array, Normaliser, np.ndarray]:
    """Also say which genes came with one value in all cells that have any: normalising would hide that."""
    normaliser = fit_normaliser(matrix, kind, training)
    parts = matrix.map(lambda rows, chunk: normaliser(matrix, rows, chunk)[0])
    values = sparse.vstack(parts, format="csr")
    filled = np.diff(values.indptr) > 0
    constant = np.bincount(values.indices, minlength=values.shape[1]) == filled.sum()
    if constant.any() and filled.any():
        given = to_dense(matrix.values[:, np.flatnonzero(constant)])[filled]
        constant[constant] = (given == given[0]).all(axis=0)
    return values, normaliser, constant


def _read_table(
    matrix: Matrix,
    usable: np.ndarray,
    rows: np.ndarray,
    training: np.ndarray,
    targets: Any,
    as_published: bool,
) -> TrainingData:
    some = evenly_spaced(training, _MOST_KNOT_ROWS)
    columns = table.fit_columns(matrix, rows[some], usable)
    reader = Reader(matrix, usable, columns)
    places = np.concatenate(matrix.map(lambda *part: reader.read(*part)[0], rows))
    slots = slot_values(columns, places[some], targets(some))
    slots = slots._replace(plain=slots.standard) if as_published else slots
    return TrainingData(
        Features.plain(placed_values(slots.plain, places)),
        {"kind": "table"},
        np.any(slots.plain, axis=1).astype(float),
        columns,
        places,
        slots,
    )
