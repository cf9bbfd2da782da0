"""What chosen features are in each group of cells, read from the matrix as the model reads it."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from .._core.codes import indicator
from .._core.features import DenseOrSparse
from .._data import table
from .._data.matrix import Matrix
from .._data.readers import ExpressionReader
from .._data.table_reader import TableReader
from .._store.read import Result
from ._grouping import Grouping

# Turns a chunk of the matrix into rows × terms, with NaN for an unknown value.
type _Read = Callable[[np.ndarray, DenseOrSparse], np.ndarray]

# A variance below this share of the mean square is the rounding error of their difference.
_ROUNDING = 1e-12


class Levels(NamedTuple):
    """A *term* is a feature under one concept. The arrays are terms × groups, and NaN for an absent one."""

    means: np.ndarray
    shares: np.ndarray  # of the cells that express it; if centred, of those above the mean of all
    is_centred: bool  # whether the means are z-scores, since 0 is not the absence of the feature
    categories: list[str | None]  # for a table's column of categories, the one that stands for it


class _Term(NamedTuple):
    """Of a table."""

    column: int
    special: list[float]
    code: int | None  # of its category


class _Moments(NamedTuple):
    """Codes × terms, over the known values."""

    mean: np.ndarray
    square: np.ndarray
    above: np.ndarray


def levels_of(result: Result, features: np.ndarray, concepts: np.ndarray, grouping: Grouping) -> Levels:
    """``features`` and ``concepts`` have each term's positions in the model."""
    bound = result.bound()
    reader = bound.reader
    columns = bound.columns[features]
    present = np.flatnonzero(columns >= 0)
    categories: list[str | None] = [None] * len(features)
    read: _Read
    if isinstance(reader, ExpressionReader):
        read = partial(_read_expression, reader, columns[present])
        is_centred = reader.normaliser.kind == "scaled"
    else:
        assert isinstance(reader, TableReader)
        terms, categories = _table_terms(result, reader, features, concepts)
        read = partial(_read_table, reader.matrix, terms)
        is_centred = True

    moments = partial(_moments, reader.matrix, read)
    centres, spreads = _centres(moments, result.adata.n_obs) if is_centred else (0, 1)
    by_group = moments(grouping.codes, centres)
    means, shares = np.full((2, len(features), len(grouping.names)), np.nan)
    means[present] = ((by_group.mean - centres) / spreads).T
    shares[present] = by_group.above.T
    return Levels(means, shares, is_centred, categories)


def _centres(moments: Callable[..., _Moments], n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Each term's mean and standard deviation in all rows."""
    mean, square, _ = moments(np.zeros(n_rows, np.intp), 0)
    variance = square - mean**2
    return mean, np.sqrt(np.where(variance > _ROUNDING * square, variance, np.inf))


def _read_expression(
    reader: ExpressionReader, columns: np.ndarray, rows: np.ndarray, chunk: DenseOrSparse
) -> np.ndarray:
    return reader.normaliser(reader.matrix, rows, chunk, columns).values.toarray()


def _table_terms(
    result: Result, reader: TableReader, features: np.ndarray, concepts: np.ndarray
) -> tuple[list[_Term], list[str | None]]:
    """The terms that the table has, and the category of each one that was asked for."""
    matrix = reader.matrix
    stated = table.listed(matrix.var, table.SPECIAL_VALUES)
    sample = np.concatenate([table.checked(matrix, *chunk) for chunk in matrix.chunks(reader.checked_rows)])
    scores = result.scores[reader.checked_rows]
    inputs = result.model.inputs.tolist()
    terms = []
    categories: list[str | None] = []
    for feature, concept in zip(features, concepts, strict=True):
        at = inputs.index(feature)
        column = reader.columns[at]
        names = reader.categories[at]
        code = _most_telling(sample[:, column], len(names), scores[:, concept]) if names else None
        categories.append(names[code] if names and code is not None else None)
        if column >= 0:
            terms.append(_Term(column, [*reader.fitted[at].special, *(stated[column] or ())], code))
    return terms, categories


def _most_telling(codes: np.ndarray, n_codes: int, scores: np.ndarray) -> int:
    """Categories have no mean, so the one whose rows raise the score most stands for the column."""
    known = ~np.isnan(codes)
    return int(np.bincount(codes[known].astype(int), (scores - scores.mean())[known], n_codes).argmax())


def _read_table(matrix: Matrix, terms: list[_Term], rows: np.ndarray, chunk: DenseOrSparse) -> np.ndarray:
    values = table.checked(matrix, rows, chunk)[:, [term.column for term in terms]].astype(float)
    for column, term in zip(values.T, terms, strict=True):
        column[np.isin(column, term.special)] = np.nan
        if term.code is not None:
            column[:] = np.where(np.isnan(column), np.nan, column == term.code)
    return values


def _moments(matrix: Matrix, read: _Read, codes: np.ndarray, threshold: np.ndarray | float) -> _Moments:
    """In one pass, of the rows with a code."""
    add_up = partial(_sums, read, codes, int(codes.max()) + 1, threshold)
    n_known, *sums = sum(matrix.map(add_up, np.flatnonzero(codes >= 0)), np.zeros(1))
    return _Moments(*(one / np.where(n_known > 0, n_known, np.nan) for one in sums))


def _sums(
    read: _Read,
    codes: np.ndarray,
    n_codes: int,
    threshold: np.ndarray | float,
    rows: np.ndarray,
    chunk: DenseOrSparse,
) -> np.ndarray:
    values = read(rows, chunk).astype(float)
    members = indicator(codes[rows], n_codes)
    filled = np.nan_to_num(values)
    parts = (~np.isnan(values), filled, filled**2, values > threshold)
    return np.stack([members @ part.astype(float) for part in parts])
