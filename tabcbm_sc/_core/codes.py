"""Work with codes: for each row the number, from 0, of its class, group, batch or stratum."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse


class Means(NamedTuple):
    means: np.ndarray  # codes × columns; 0 for a code without rows
    sizes: np.ndarray  # the number of rows with each code

    @classmethod
    def of(cls, sums: np.ndarray, members: sparse.csr_array) -> "Means":
        """From the sums over the rows of an :func:`indicator`."""
        sizes = np.diff(members.indptr)
        return cls(sums / sizes.clip(1).astype(np.float32)[:, None], sizes)


def indicator(codes: np.ndarray, n_codes: int | None = None) -> sparse.csr_array:
    """Codes × rows, so that a product with it sums rows by code."""
    n_rows = len(codes)
    if n_codes is None:
        n_codes = int(codes.max()) + 1
    ones = np.ones(n_rows, np.float32)
    ends = np.cumulative_sum(np.bincount(codes, minlength=n_codes), include_initial=True)
    return sparse.csr_array((ones, np.argsort(codes, kind="stable"), ends), shape=(n_codes, n_rows))


def means_by(values: np.ndarray, codes: np.ndarray, n_codes: int | None = None) -> Means:
    """The mean row of each code, and how many rows it has."""
    members = indicator(codes, n_codes)
    return Means.of(members @ values, members)


def centred_within(values: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Each row less the mean of the rows with its code."""
    return values - means_by(values, codes).means[codes]


def compact(*codes: np.ndarray) -> np.ndarray:
    """Number the combinations of codes that occur."""
    n_codes = [int(one.max()) + 1 for one in codes]
    joined = np.ravel_multi_index(codes, n_codes)
    return np.unique_inverse(joined).inverse_indices


def some_of_each(codes: np.ndarray, most: int) -> np.ndarray:
    """The sorted positions of at most so many rows of each code, and the same ones in every call."""
    shuffled = pd.Series(codes).sample(frac=1, random_state=0)
    return np.sort(shuffled.groupby(shuffled).head(most).index)


def look_up(table: ArrayLike, codes: ArrayLike, *, missing: float = -1) -> np.ndarray:
    """``table[codes]``, where the code -1, which pandas gives to a missing value, yields ``missing``."""
    return np.append(table, missing)[np.asarray(codes)]
