"""The strongest reasons for each prediction, as columns."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from tqdm import tqdm

from .._core.rows import blocks
from .._store.read import Result
from ..tl._explain.contributions import Explained, explained

type Columns = dict[str, pd.Categorical | np.ndarray]

# How many contributions are in memory at once.
_BLOCK_VALUES = 2**23


class _Strongest(NamedTuple):
    versus: np.ndarray  # a class code for each row
    terms: np.ndarray  # rows × ranks, as are the next two
    contributions: np.ndarray
    is_reason: np.ndarray


def reason_prefix(result: Result) -> str:
    return result.slots("reason_")


def reason_columns(result: Result, n_reasons: int, level: str | None, *, quiet: bool) -> Columns:
    """By default a table's reasons are features, and those of expression are concepts."""
    model = result.model
    by_feature = model.is_table if level is None else level == "feature"
    n_terms = len(model.inputs) if by_feature else len(result.names)
    rows = np.arange(result.adata.n_obs)
    row_blocks = blocks(len(rows), max(_BLOCK_VALUES // n_terms, 1))
    by_block = []
    for block in tqdm(row_blocks, "Finding reasons", leave=False, disable=quiet or len(row_blocks) == 1):
        found, names = explained(result, rows[block], None, None, by_feature=by_feature)
        by_block.append(_strongest(found, n_reasons, either_sign=model.is_regression))
    strongest = _Strongest(*(np.concatenate(arrays) for arrays in zip(*by_block, strict=True)))

    prefix = reason_prefix(result)
    columns: Columns = {}
    if not model.is_regression:
        columns[f"{prefix}versus"] = pd.Categorical(model.classes[strongest.versus])
    for rank, is_reason in enumerate(strongest.is_reason.T):
        reasons = pd.Categorical(names[strongest.terms[:, rank]])
        reasons[~is_reason] = np.nan
        contributions = np.where(is_reason, strongest.contributions[:, rank], np.nan)
        columns[f"{prefix}{rank + 1}"] = reasons
        columns[f"{prefix}{rank + 1}_contribution"] = contributions.astype(np.float32)
    return columns


def _strongest(found: Explained, n_reasons: int, *, either_sign: bool) -> _Strongest:
    """A reason speaks for the prediction, unless ``either_sign`` counts. The sum of the rest is none."""
    support = np.abs(found.contributions) if either_sign else found.contributions
    support = support * (found.terms >= 0)
    top = np.argsort(-support, axis=1, kind="stable")[:, :n_reasons]
    return _Strongest(
        versus=found.versus,
        terms=np.take_along_axis(found.terms, top, axis=1),
        contributions=np.take_along_axis(found.contributions, top, axis=1),
        is_reason=np.take_along_axis(support, top, axis=1) > 0,
    )
