"""Refuse a table whose columns are not one feature each: a transposed one, or the leftovers of a join."""

import re
from collections import defaultdict
from collections.abc import Mapping
from itertools import combinations

import numpy as np
import pandas as pd

from .._core.args import listing
from .._data.conventions import JOIN_SUFFIX, TRANSPOSE, are_genes

# Two columns of a shorter table can be filled in different rows by chance.
_LEAST_ROWS = 20


def check_orientation(df: pd.DataFrame, absent: list[str]) -> None:
    """``absent`` are the columns that were asked for in vain."""
    if not absent or df.empty:
        return
    for names in (df.index.to_flat_index(), pd.Index(df.iloc[:, 0])):
        if rows := [name for name in absent if name in names]:
            raise ValueError(f"The table seems transposed: {listing(rows)} names a row. {TRANSPOSE}")
        if are_genes(names):
            raise ValueError(
                f"The table seems transposed: it has genes in rows ({listing(names[:3])}) and no column "
                f"{listing(absent)}. {TRANSPOSE} Then add that column."
            )


def check_twins(features: Mapping[str, np.ndarray]) -> None:
    """A join leaves two columns where the tables spelled one name differently."""
    by_stem = defaultdict(list)
    for name in features:
        stem = re.sub(JOIN_SUFFIX, "", name)
        by_stem[re.sub(r"[\s_.]", "", stem).casefold()].append(name)
    for names in by_stem.values():
        for pair in combinations(names, 2):
            first, second = (~np.isnan(features[name]) for name in pair)
            if len(first) >= _LEAST_ROWS and first.any() and second.any() and not (first & second).any():
                raise ValueError(
                    f"Columns {listing(pair)} are filled in different rows, like one column of two joined "
                    "tables. Give it one name before joining them. If they differ, rename one."
                )
