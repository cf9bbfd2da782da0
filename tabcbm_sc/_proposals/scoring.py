"""Read every row of the data as the training rows were read, to score it."""

from collections.abc import Iterator

import numpy as np

from .._data.columns import placed_values
from .._data.reader import warn_of_empty_cells
from .._data.readers import training_reader
from .._data.training import Source, TrainingData


def standardised_chunks(
    source: Source, data: TrainingData, positions: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield row numbers with their values of the usable features at these ``positions``."""
    matrix = source.matrix
    columns = np.flatnonzero(source.usable)[positions]
    reader = training_reader(data.preprocessing.take(positions), matrix, columns)
    empty = np.zeros(len(matrix.obs_names), bool)
    for rows, chunk in matrix.chunks():
        x, empty_in_chunk = reader.read(rows, chunk)
        empty[rows] = empty_in_chunk
        if data.table is not None:
            x = placed_values(data.table.plain[positions], x)
        yield rows, x
    warn_of_empty_cells(matrix, empty)
