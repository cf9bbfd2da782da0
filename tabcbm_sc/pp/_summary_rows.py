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
# A rounded mean is this many mean deviations from the true one at most. Two columns make chance negligible.
_MEAN_TOLERANCE = 0.01
_AVERAGED_SHARE = 2 / 3
_SUMMARY = r"(?i)\W*((grand|sub|overall)\W?)?(totals?|sum|mean|average|avg|median|overall|std|st?dev)\W*"
_TOTAL = r"(?i)\b(?:sub)?totals?\b|^all\b|^sum\b"


def check_rows(columns: Mapping[str, pd.Series], names: pd.Index) -> None:
    """``columns`` are all those of a table, with quantities as numbers, and ``names`` its index."""
    if len(names) < _LEAST_ROWS:
        return
    numbers = [one for one in columns.values() if one.dtype.kind in "iuf"]
    numbers = numbers[:: len(numbers) // _SEARCHED_COLUMNS + 1]
    texts = [one for one in (pd.Series(names), *columns.values()) if one.dtype.kind == "O"]
    found = [*_sums(numbers), *_means(numbers)]
    for text in texts:
        found.extend(_named(text, numbers))
    if found:
        raise ValueError(
            f"{_spelled(np.unique(found))} of {len(names)} holds a total or a mean of other rows, not an "
            "observation. Remove every such row. If it is an observation that is only named so, rename it."
        )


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
    for column in numbers:
        values = _finite(column)
        terms = np.maximum(
            _summed_terms(values, searched), _summed_terms(values[::-1], n_rows - 1 - searched)
        )
        n_terms[searched] += terms
        n_columns[searched] += terms > 0
    least_terms = np.where(n_columns > 1, _LEAST_TERMS, _LEAST_TERMS_OF_ONE_COLUMN)
    is_sum = (n_terms >= least_terms) & (n_columns >= _SUMMED_SHARE * len(numbers))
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
    yield from rows[is_summary & (names_rows | is_lone)]

    is_total = distinct.str.contains(_TOTAL, na=False)[codes]
    if numbers and 0 < is_total.sum() < len(rows) / 2:
        values = np.abs([_finite(column.iloc[rows]) for column in numbers])
        exceeds_all = values[:, is_total] > values[:, ~is_total].max(axis=1, keepdims=True)
        yield from rows[is_total][exceeds_all.sum(axis=0) > len(numbers) / 2]
