"""Refuse rows that are no observations: totals, means and repeated headers."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

# A shorter table is a query, whose rows may well be named "mean".
_LEAST_ROWS = 10
# A summary stands among this many first or last rows, or else closes a group of rows.
_EDGE_ROWS = 3
_SEARCHED_COLUMNS = 12  # of numbers; a summary shows in each
_MOST_LISTED_ROWS = 10
_SEARCHED_ROWS = 20_000  # hold a first subtotal
# A sum may be of numbers that were rounded later.
_SUM_TOLERANCE = 1e-4
# A few small numbers add up to another by chance, but not this many, in this share of the columns.
_LEAST_TERMS = 12
_SUMMED_SHARE = 1 / 3
_LEAST_TERMS_OF_ONE_COLUMN = 50
# A published total may include a few rows that the table lacks.
_LOOSE_TOLERANCE = 0.03
# Sums by region or the like are at most this many, and each has at least so many rows on average.
_MOST_GROUPS = 30
_LEAST_GROUP_ROWS = 3
# A row that is named like a summary has numbers within this many deviations of a statistic.
_NAMED_TOLERANCE = 0.05
# A rounded mean is this many mean deviations from the true one at most. Two columns make chance negligible.
_MEAN_TOLERANCE = 0.01
_AVERAGED_SHARE = 2 / 3
_SUMMARY = r"(?i)\W*((grand|sub|overall)\W?)?(totals?|sum|mean|average|avg|median|overall|std|st?dev)\W*"
_TOTAL = r"(?i)\b(?:sub)?totals?\b|^all\b|^sum\b"


def check_rows(columns: Mapping[str, pd.Series], names: pd.Index) -> None:
    """``columns`` are all those of a table, with quantities as numbers, and ``names`` its index."""
    if len(names) < _LEAST_ROWS:
        return
    numbers = _searched([one for one in columns.values() if one.dtype.kind in "iuf"])
    texts = [one for one in (pd.Series(names), *columns.values()) if one.dtype.kind == "O"]
    found = [*_sums(numbers), *_totals(numbers), *_means(numbers)]
    for text in texts:
        found.extend(_named(text, numbers))
    if found:
        raise ValueError(
            f"{_spelled(np.unique(found))} of {len(names)} holds a total or a mean of other rows, not an "
            "observation. Remove every such row. If it is an observation, pass `as_is=True`."
        )


def total_rows(columns: list[np.ndarray]) -> np.ndarray:
    """The rows that hold sums of the others, among plain numbers."""
    if len(columns[0]) < _LEAST_ROWS:
        return np.empty(0, np.intp)
    numbers = [pd.Series(one) for one in _searched(columns)]
    return np.unique(np.array([*_sums(numbers), *_totals(numbers)], np.intp))


def _searched[Values](columns: list[Values]) -> list[Values]:
    return columns[:: len(columns) // _SEARCHED_COLUMNS + 1]


def check_headers(columns: Mapping[str, pd.Series]) -> None:
    """Joining files as text leaves their headers among the rows, and every column as text."""
    if len(columns) < 2 or any(one.dtype.kind != "O" for one in columns.values()):
        return
    matches = [one.isin([name]).to_numpy() for name, one in columns.items()]
    rows = np.flatnonzero(np.all(matches, axis=0))
    if len(rows):
        raise ValueError(f"{_spelled(rows)} repeats the header, as in joined files. Remove it.")


def _spelled(rows: np.ndarray) -> str:
    return "Row " + ", ".join(str(row + 1) for row in rows[:_MOST_LISTED_ROWS])


def _finite(column: pd.Series) -> np.ndarray:
    values = column.to_numpy(float, na_value=np.nan)
    return np.where(np.isfinite(values), values, 0)


def _edges(n_rows: int) -> np.ndarray:
    return np.r_[:_EDGE_ROWS, n_rows - _EDGE_ROWS : n_rows]


def _sums(numbers: list[pd.Series]) -> Iterator[int]:
    """Rows that add up all above them or all below, as totals and the first of several subtotals do."""
    if not numbers:
        return
    n_rows = len(numbers[0])
    searched = np.union1d(np.arange(min(n_rows, _SEARCHED_ROWS)), _edges(n_rows))
    n_terms = np.zeros(n_rows, np.int64)
    n_columns = np.zeros(n_rows, np.int64)
    n_filled = np.zeros(n_rows, np.int64)
    for column in numbers:
        n_filled += column.notna().to_numpy()
        values = _finite(column)
        terms = np.maximum(
            _summed_terms(values, searched), _summed_terms(values[::-1], n_rows - 1 - searched)
        )
        n_terms[searched] += terms
        n_columns[searched] += terms > 0
    least_terms = np.where(n_columns > 1, _LEAST_TERMS, _LEAST_TERMS_OF_ONE_COLUMN)
    is_sum = (n_terms >= least_terms) & (n_columns >= _SUMMED_SHARE * n_filled)
    yield from np.flatnonzero(is_sum).tolist()


def _summed_terms(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """For each of the rows, how many values above it it is the sum of, or 0."""
    own = values[rows]
    is_sum = np.isclose(np.cumsum(values)[rows] - own, own, rtol=_SUM_TOLERANCE, atol=0)
    terms = np.zeros(len(rows), np.int64)
    for position in np.flatnonzero(is_sum & (own != 0)):
        above = np.abs(values[: rows[position]])
        if abs(own[position]) > above.max():  # a sum of signed values meets an ordinary one by chance
            terms[position] = np.count_nonzero(above)
    return terms


def _totals(numbers: list[pd.Series]) -> Iterator[int]:
    """The largest, first or last few rows, if together they are the sum of all others, or twice that."""
    if not numbers:
        return
    n_rows = len(numbers[0])
    n_tried = min(_MOST_GROUPS, n_rows // (_LEAST_GROUP_ROWS + 1))
    sizes = np.zeros(n_rows)
    for column in numbers:
        amounts = np.abs(_finite(column))
        sizes += amounts / (amounts.sum() or 1)
    largest = np.argpartition(-sizes, np.arange(n_tried))[:n_tried]
    orders = np.array([largest, np.arange(n_tried), n_rows - 1 - np.arange(n_tried)])
    errors = np.array([_errors_as_sums(_finite(column), orders) for column in numbers])
    is_sum = (errors < _SUM_TOLERANCE).sum(axis=0) >= max(2, _SUMMED_SHARE * len(numbers))
    # One row is seldom near the sum by chance, whereas some number of rows often is.
    tolerance = _LOOSE_TOLERANCE if len(numbers) > 1 else _SUM_TOLERANCE
    is_sum[:, 0] |= (errors[:, :, 0] < tolerance).sum(axis=0) > len(numbers) / 2
    for order, position in np.argwhere(is_sum):
        yield from orders[order, : position + 1].tolist()


def _errors_as_sums(values: np.ndarray, orders: np.ndarray) -> np.ndarray:
    """For the first 1, 2, … rows of each order, the relative error of their sum as that of the others."""
    own = values[orders]
    n_own = np.arange(1, orders.shape[1] + 1)
    sums = own.cumsum(axis=1)
    rest = values.sum() - sums
    ratios = np.divide(sums, rest, out=np.zeros_like(sums), where=rest != 0)
    errors = np.abs(ratios - 1)
    errors[:, 2:] = np.minimum(errors, np.abs(ratios / 2 - 1))[:, 2:]  # regions and their own total
    n_terms = np.count_nonzero(values) - (own != 0).cumsum(axis=1)
    has_terms = n_terms >= np.maximum(_LEAST_TERMS, _LEAST_GROUP_ROWS * n_own)
    has_largest = np.maximum.accumulate(np.abs(own), axis=1) == np.abs(values).max()
    return np.where(has_terms & has_largest, errors, np.inf)


def _means(numbers: list[pd.Series]) -> Iterator[int]:
    """First or last rows that hold the mean of the others."""
    if len(numbers) < 2:
        return
    edges = _edges(len(numbers[0]))
    n_columns = np.zeros(len(edges), np.int64)
    for column in numbers:
        values = column.to_numpy(float, na_value=np.nan)
        known = values[np.isfinite(values)]
        if len(known) >= _LEAST_ROWS:
            mean = known.mean()
            tolerance = _MEAN_TOLERANCE * np.abs(known - mean).mean()
            for position in np.flatnonzero(np.abs(values[edges] - mean) < tolerance):
                # Imputed values and the centres of a design are means too, but they repeat.
                n_columns[position] += (known == values[edges[position]]).sum() == 1
    yield from edges[n_columns >= max(2, _AVERAGED_SHARE * len(numbers))]


def _named(text: pd.Series, numbers: list[pd.Series]) -> Iterator[int]:
    """Rows that are called summaries, unless that is a category like any other, as "average" can be."""
    n_rows = len(text)
    rows = np.union1d(np.arange(min(n_rows, _SEARCHED_ROWS)), _edges(n_rows))
    codes, distinct = pd.factorize(text.iloc[rows].astype(str), use_na_sentinel=False)
    is_summary = distinct.str.fullmatch(_SUMMARY, na=False)[codes]
    names_rows = len(distinct) > len(rows) / 2
    is_lone = (np.bincount(codes)[codes] == 1) & np.isin(rows, _edges(n_rows))
    is_total = distinct.str.contains(_TOTAL, na=False)[codes]
    yield from rows[is_summary & names_rows]
    for row in rows[(is_summary | is_total) & is_lone]:
        if sum(_is_statistic(column, row) for column in numbers) > len(numbers) / 2:
            yield row

    if numbers and 0 < is_total.sum() < len(rows) / 2:
        values = np.abs([_finite(column.iloc[rows]) for column in numbers])
        exceeds_all = values[:, is_total] > values[:, ~is_total].max(axis=1, keepdims=True)
        yield from rows[is_total][exceeds_all.sum(axis=0) > len(numbers) / 2]


def _is_statistic(column: pd.Series, row: int) -> bool:
    """Whether a row's number is blank, beyond all others as a sum is, or their mean, median or deviation."""
    values = column.to_numpy(float, na_value=np.nan)
    others = np.delete(values, row)
    others = others[np.isfinite(others)]
    if not len(others) or not abs(values[row]) <= np.abs(others).max():
        return True
    statistics = np.array([others.mean(), np.median(others), others.std()])
    return bool(np.abs(statistics - values[row]).min() <= _NAMED_TOLERANCE * others.std())
