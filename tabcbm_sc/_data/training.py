"""Read the rows that a model is trained and validated on."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._core.design import Design
from .._core.features import Features
from .._core.rows import scattered
from .._core.sparse_rows import select
from . import table
from .columns import placed_values, slot_values
from .expression import GeneSummaries, Normaliser, Scaling, column_statistics, fit_normaliser
from .kinds import expression_kind
from .logs import even_steps, find_total, n_detected, step_cells, unlogged
from .matrix import Matrix
from .preprocessing import ExpressionPreprocessing, Preprocessing, TablePreprocessing
from .readers import training_reader
from .scaled import scaled_floors

# Added to each gene's standard deviation, or rarely seen genes would fill the lists.
SCALE_FLOOR = 0.1
# Training holds about this many values, each in a few forms, whatever the size of the matrix.
_MOST_VALUES = 2**25
_LEAST_ROWS = 1000  # even of a very wide matrix
_MOST_CELLS = 20_000  # lists of genes stop improving with more
_MOST_KNOT_ROWS = 200_000  # enough for the outermost quantiles of a column


class Source(NamedTuple):
    """A matrix, and how to learn from it."""

    matrix: Matrix
    kind: str  # one of KINDS
    usable: np.ndarray  # marks the features that a model may read
    is_panel: bool = False  # whether they alone make a cell's total
    normaliser: Normaliser | None = None  # of a model that has read the matrix before

    @property
    def most_rows(self) -> int:
        """How many rows to train on: as many as help, in bounded memory."""
        if self.kind == "table":
            return max(_MOST_VALUES // len(self.matrix.var), _LEAST_ROWS)
        glimpse = self.matrix.glimpse
        fitting = _MOST_VALUES * glimpse.shape[0] / max(glimpse.nnz, 1)
        return int(np.clip(fitting, _LEAST_ROWS, _MOST_CELLS))


class PlacedTable(NamedTuple):
    """A table before its columns' transforms."""

    places: np.ndarray  # rows × columns
    plain: np.ndarray  # columns × slots: the values that turn the places into the features
    mild: np.ndarray  # other such values, which leave more columns on their own scale
    n_knots: np.ndarray  # of each column; its other slots are categories
    discrete: np.ndarray  # the columns that have a slot for every value


@dataclass(frozen=True)
class TrainingData:
    """The usable features of some rows, standardised on the training rows among them."""

    features: Features
    preprocessing: Preprocessing  # with every usable feature as an input
    spread: np.ndarray  # each feature's standard deviation in ``features``
    table: PlacedTable | None = None
    cells: Matrix | None = None  # the rows of expression as they came


def read_training(
    source: Source,
    rows: np.ndarray,
    training: np.ndarray,
    design: Design,
    *,
    scale_only: bool = False,
    loaded: Matrix | None = None,
) -> TrainingData:
    """Read the sorted ``rows``, which ``design`` describes. ``training`` are positions in them.

    With ``scale_only``, as in the paper, genes are not centred and columns are not made normal. ``loaded``
    has these rows of expression, if they were read before.
    """
    if source.kind == "table":
        data = _read_table(source, rows, training, design, scale_only)
    else:
        data = _read_expression(source, rows, training, design, scale_only, loaded)
    if not data.spread.any():
        raise ValueError(f"No usable feature of {source.matrix.source} varies between the training cells.")
    return data


def _read_expression(
    source: Source,
    rows: np.ndarray,
    training: np.ndarray,
    design: Design,
    scale_only: bool,
    loaded: Matrix | None,
) -> TrainingData:
    matrix, kind, usable, is_panel, known = source
    cells = matrix.load(rows) if loaded is None else loaded
    normaliser = known or fit_normaliser(cells, *_reading(source), training, usable if is_panel else None)
    values = normaliser.whole(cells)
    mean, deviation = column_statistics(values, training)
    deviation = (deviation * ~_are_constant(cells.values))[usable]
    floor = 0 if scale_only else SCALE_FLOOR
    # An infinite scale makes a constant gene exactly 0.
    scale = np.where(deviation > 0, deviation + floor, np.inf).astype(np.float32)
    scaling = Scaling(mean[usable] * (not scale_only), scale)

    genes = None if kind == "scaled" else GeneSummaries.of(values, training, design.codes[training])
    target = normaliser.target
    total = None
    if normaliser.kind == "log" and genes is not None:
        target = float(genes.linear_mean.sum())
        total = find_total(even_steps(unlogged(values[step_cells(training)])))
    preprocessing = ExpressionPreprocessing(
        kind=normaliser.kind,
        looked_like=expression_kind(matrix),
        target=target,
        unit=normaliser.unit,
        total=total,
        scaling=scaling,
        genes=genes,
        floors=scaled_floors(values[training])[usable] if kind == "scaled" else None,
        totalled=normaliser.counted,
    )
    if not usable.all():
        values = select(values, np.flatnonzero(usable))
    scaling.apply(values)
    features = Features(values, scaling.centre[None], np.zeros(len(rows), np.intp))
    return TrainingData(features, preprocessing, spread=deviation / scale, cells=cells)


def _reading(source: Source) -> tuple[str, float | None]:
    """The kind and the unit to read with. Logs are normalised again if their totals had other features."""
    matrix, kind, _, is_panel, _ = source
    if kind != "log":
        return kind, None
    unit = matrix.look.unit
    has_other_total = is_panel or (unit and matrix.ignores_other_types)
    return "counts" if has_other_total else kind, unit or 1.0


def _are_constant(values: sparse.csr_array) -> np.ndarray:
    """Mark the genes that came with one value in all cells that have any. Normalising would hide that."""
    filled = np.flatnonzero(np.diff(values.indptr))
    constant = n_detected(values) == len(filled)
    if constant.any() and len(filled):
        given = select(values, np.flatnonzero(constant), filled).toarray()
        constant[constant] = (given == given[0]).all(axis=0)
    return constant


def _read_table(
    source: Source, rows: np.ndarray, training: np.ndarray, design: Design, scale_only: bool
) -> TrainingData:
    usable = np.flatnonzero(source.usable)
    some = scattered(training, _MOST_KNOT_ROWS)
    groups = design.take(some).groups
    preprocessing = TablePreprocessing(table.fit_columns(source.matrix, rows[some], usable, groups))
    reader = training_reader(preprocessing, source.matrix, usable)
    places = np.concatenate(source.matrix.map(lambda *chunk: reader.read(*chunk)[0], rows))
    slots = slot_values(preprocessing.columns, places[some], design.take(some).targets)
    plain = slots.standard if scale_only else slots.plain
    n_knots = np.array([len(column.knots) for column in preprocessing.columns])
    return TrainingData(
        Features.plain(placed_values(plain, places)),
        preprocessing,
        spread=plain.any(axis=1).astype(float),
        table=PlacedTable(places, plain, slots.mild, n_knots, slots.discrete),
    )
