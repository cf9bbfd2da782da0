"""Find which of a model's features a query has measured, and refuse a query that has too few."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData

from .._core.args import listing
from .._core.codes import look_up
from .._core.log import announce, warn
from .._data.conventions import TRANSPOSE
from .._data.identity import FeatureNames, filtered, unversioned
from .._data.logs import n_detected
from .._data.matching import has_only_numbers, likely_cause, match_features
from .._data.matrix import RAW, Matrix
from .._data.preprocessing import ExpressionPreprocessing
from .._data.table import is_marked_table
from .._data.unmeasured import unmeasured_in_query
from .model import Model

# Shares of the listed features: what a query must have, and what most do.
_LEAST_COVERAGE = 0.5
_USUAL_COVERAGE = 0.8
_LEAST_COVERAGE_IF_PADDED = 0.35  # the markers of types that a padded query lacks look like padding too
# How often each gene is detected correlates at least this well between any cells of one species.
_LEAST_LIKENESS = 0.2
_LEAST_GENES_TO_COMPARE = 100
_MOST_LOST_TOTAL = 0.2  # of a panel's. Its genes differ between classes, so no average stands in for more.


class Found(NamedTuple):
    matrix: Matrix  # without the features that the model must not count
    columns: np.ndarray  # for each of the model's features its column, or -1
    unmeasured: np.ndarray  # the positions of the model's features that are there only as padding


def find_features(
    model: Model, adata: AnnData, matrix: Matrix, gene_symbols: str | None, unmeasured: np.ndarray | None
) -> Found:
    """``unmeasured`` is what an earlier call found for these cells, or ``None`` for a new query."""
    if gene_symbols is None and model.params.gene_symbols in matrix.var:
        gene_symbols = model.params.gene_symbols
    offered = FeatureNames.of(matrix.var, gene_symbols)
    foreign = _of_other_type(model, offered)
    matrix = matrix.ignoring(foreign | filtered(matrix.var))
    is_new = unmeasured is None
    same_numbers = set(model.features.names) == set(offered.names)
    columns = np.full(len(model.usable), -1)
    matched = match_features(
        model.features.take(model.counted),
        offered.take(~foreign),
        needed=np.isin(np.arange(len(columns)), model.inputs)[model.counted],
        trust_numbers=same_numbers or not is_new or is_marked_table(matrix.var),
    )
    columns[model.counted] = look_up(np.flatnonzero(~foreign), matched)
    if _coverage(model, columns) < _LEAST_COVERAGE:
        raise _too_few(
            model, columns, _elsewhere(model, adata, matrix) or likely_cause(model.features, offered)
        )

    if unmeasured is None:
        if has_only_numbers(model.features) or has_only_numbers(offered):
            _check_same_genes(model, matrix, columns, offered)
        unmeasured = _padding(model, adata.obs, matrix, columns)
    columns[unmeasured] = -1
    if is_new:
        _check_total(model, columns)
    if _coverage(model, columns) < _LEAST_COVERAGE_IF_PADDED:
        cause = (
            "The others are 0 in all cells, or in all of one data set, so they were not measured. Predict "
            "for each data set with all its genes, or fit with `mask_var` set to those that it has."
        )
        raise _too_few(model, columns, cause)
    lacking = model.listed & (columns < 0)
    if is_new and lacking.any() and not model.is_table:
        tell = warn if _coverage(model, columns) < _USUAL_COVERAGE else announce
        tell(
            f"The query did not measure {lacking.sum()} of the {model.listed.sum()} listed genes, so they "
            f"are estimated from the others: {listing(model.features.symbols[lacking], most=3)}."
        )
    return Found(matrix, columns, unmeasured)


def _check_total(model: Model, columns: np.ndarray) -> None:
    """Every value of a panel depends on its total, and so on its genes that are in no list."""
    fitted = model.preprocessing
    if not isinstance(fitted, ExpressionPreprocessing) or fitted.totalled is None or fitted.genes is None:
        return
    lacking = fitted.totalled & (columns < 0)
    if not lacking.any():
        return
    levels = fitted.genes.linear_mean
    lost = levels[lacking].sum() / levels[fitted.totalled].sum()
    message = (
        f"The query lacks {lacking.sum()} of the panel's {fitted.totalled.sum()} genes, which hold "
        f"{lost:.0%} of a cell's total: {listing(model.features.symbols[lacking], most=3)}."
    )
    if lost > _MOST_LOST_TOTAL:
        raise ValueError(
            f"{message} Pass all genes of `get.panel_df`, or fit with a `mask_var` of those it has."
        )
    announce(message)


def _of_other_type(model: Model, offered: FeatureNames) -> np.ndarray:
    """Of a query with genes and antibodies, which may share names, mark the type that the model lacks."""
    is_foreign = ~np.isin(offered.is_other, model.features.is_other[model.counted])
    return is_foreign & (not is_foreign.all())


def _padding(model: Model, obs: pd.DataFrame, matrix: Matrix, columns: np.ndarray) -> np.ndarray:
    # Other genes than a panel's must not change its result.
    shared = np.flatnonzero((columns >= 0) & (True if model.totalled is None else model.totalled))
    is_padding = ~matrix.counted[columns[shared]]
    fitted = model.preprocessing
    if isinstance(fitted, ExpressionPreprocessing) and fitted.genes is not None:
        shares = fitted.genes.everywhere[shared], fitted.genes.detected[shared]
        is_padding |= unmeasured_in_query(obs, matrix, columns[shared], *shares)
    return shared[is_padding]


def _check_same_genes(model: Model, matrix: Matrix, columns: np.ndarray, offered: FeatureNames) -> None:
    """Two matrices may have the same row numbers and other genes."""
    fitted = model.preprocessing
    if not isinstance(fitted, ExpressionPreprocessing) or fitted.genes is None or matrix.look.is_signed:
        return
    ours = fitted.genes.detected[columns >= 0]
    theirs = n_detected(matrix.glimpse)[columns[columns >= 0]]
    can_tell = (
        min(len(ours), len(matrix.obs_names)) >= _LEAST_GENES_TO_COMPARE and ours.std() > _LEAST_LIKENESS / 2
    )
    if can_tell and theirs.std() and np.corrcoef(ours, theirs)[0, 1] < _LEAST_LIKENESS:
        raise ValueError(
            f"The query's genes are expressed unlike the reference's. {likely_cause(model.features, offered)}"
        )


def _wanted(model: Model) -> np.ndarray:
    """The features that a prediction rests on. Extra concepts only report their coverage."""
    listed = np.asarray(model.members[:, ~model.extras].any(axis=1))
    if listed.any():
        return listed
    return model.included if model.included.any() else model.usable


def _coverage(model: Model, columns: np.ndarray) -> float:
    return float((columns[_wanted(model)] >= 0).mean())


def _too_few(model: Model, columns: np.ndarray, cause: str) -> ValueError:
    is_there = columns[_wanted(model)] >= 0
    return ValueError(
        f"The query has {is_there.sum()} of the model's {len(is_there)} features ({is_there.mean():.0%}), "
        f"too few to predict from. {cause}"
    )


def _elsewhere(model: Model, adata: AnnData, matrix: Matrix) -> str | None:
    """Say where else a query has most of the features' names."""
    wanted = model.features.take(_wanted(model))
    words = [one for one in (wanted.ids, *wanted.spellings()) if (one != "").any()]
    places = {
        f"var[{name!r}] has them: pass it as `gene_symbols`.": [unversioned(column.astype(str).to_numpy())]
        for name, column in matrix.var.items()
    }
    places[f"features are its rows. {TRANSPOSE}"] = [unversioned(adata.obs_names.to_numpy())]
    if adata.raw is not None and matrix.source != RAW:
        raw = FeatureNames.of(adata.raw.var)
        places["`raw` has them: pass `use_raw=True`."] = [raw.ids, *raw.spellings()]
    for hint, spellings in places.items():
        offered = set(np.concatenate(spellings)) - {""}
        if any(pd.Index(one).isin(offered).mean() >= _LEAST_COVERAGE for one in words):
            return f"The query's {hint}"
    return None
