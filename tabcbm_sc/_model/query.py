"""Bind a model to a query: find its matrix, features, strata and batches."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData

from .._core.args import flag, listing
from .._core.log import announce, warn
from .._data.groups import Factor, read_factor
from .._data.matching import FeatureNames, likely_cause, match_features
from .._data.matrix import Matrix, select_matrix
from .._data.preprocessing import TablePreprocessing
from .._data.readers import query_reader
from .._data.rescale import query_kind
from .bound import BoundModel
from .model import Model

# Shares of the listed features that a query must have.
_REFUSE_BELOW = 0.5
_WARN_BELOW = 0.8


class QueryOptions(NamedTuple):
    """Where a query keeps what the model needs, as ``tl.predict`` was told. ``None`` is as in the fit."""

    layer: str | None = None
    use_raw: bool = False
    gene_symbols: str | None = None
    batch_key: str | Sequence[str] | None = None
    within: str | Sequence[str] | None = None
    preprocess: str = "auto"


def bind(model: Model, adata: AnnData, options: QueryOptions) -> BoundModel:
    matrix = _query_matrix(model, adata, options.layer, flag("use_raw", options.use_raw))
    gene_symbols = options.gene_symbols
    if gene_symbols is None and model.params.gene_symbols in matrix.var:
        gene_symbols = model.params.gene_symbols
    offered = FeatureNames(matrix.names, matrix.symbols(gene_symbols))
    is_input = np.isin(np.arange(len(model.usable)), model.inputs)
    columns = match_features(model.features, offered, needed=is_input)
    _check_coverage(model, columns, offered, adata)

    reader = query_reader(
        model.preprocessing, matrix, columns, model.inputs, model.members, model.features.names
    )
    bound = BoundModel(model, reader, columns, query_strata(model, adata.obs, options.within))
    if model.batches is not None:
        return bound.with_batches(model.batches, _query_batches(model, adata.obs, options.batch_key))
    if options.batch_key is not None:
        raise ValueError("`batch_key` applies only to a model that was fitted with one.")
    return bound


def query_strata(model: Model, obs: pd.DataFrame, within: str | Sequence[str] | None) -> np.ndarray | None:
    """Each row's code among the model's strata."""
    if model.strata is None:
        if within is not None:
            raise ValueError("`within` applies only to a model that was fitted with it.")
        return None
    keys = model.params.within if within is None else within
    strata = read_factor(obs, "within", keys, model.strata.tolist())
    unknown = strata.codes == len(strata.levels)
    if unknown.all():
        raise ValueError(
            f"`within`: no cell is in one of the model's strata, which are {listing(strata.levels)}."
        )
    if unknown.any():
        announce(
            f"{unknown.sum()} cells are in none of the model's strata, and are scored as in an average one."
        )
    return strata.codes


def _query_batches(model: Model, obs: pd.DataFrame, batch_key: str | Sequence[str] | None) -> Factor:
    fitted_keys = model.params.batch_key
    if batch_key is None and not set(fitted_keys) <= set(obs):
        announce(f"obs has no {listing(fitted_keys)}, so all cells are one new batch. See `batch_key`.")
        return Factor(keys=[], codes=np.zeros(len(obs), np.intp), levels=[])
    return read_factor(obs, "batch_key", fitted_keys if batch_key is None else batch_key)


def _query_matrix(model: Model, adata: AnnData, layer: str | None, use_raw: bool) -> Matrix:
    """The matrix that is asked for. An ``X`` that cannot serve gives way to the fit's layer or to ``raw``."""
    if layer is not None or use_raw or not isinstance(adata, AnnData):
        return select_matrix(adata, layer=layer, use_raw=use_raw)
    has_layer = model.params.layer is not None and model.params.layer in adata.layers
    if not has_layer and adata.raw is None:
        return select_matrix(adata, layer=None, use_raw=False)

    if adata.X is not None:
        matrix = select_matrix(adata, layer=None, use_raw=False)
        fitted = model.preprocessing
        if isinstance(fitted, TablePreprocessing):  # nothing converts one table into another
            serves = not (has_layer or model.params.use_raw)
        else:
            serves = (query_kind(fitted, matrix) == "scaled") == (fitted.kind == "scaled")
        if serves:
            return matrix
    matrix = select_matrix(adata, layer=model.params.layer if has_layer else None, use_raw=not has_layer)
    announce(f"Reading the query's {matrix.source}, since the model was not trained on values like its X.")
    return matrix


def _check_coverage(model: Model, columns: np.ndarray, offered: FeatureNames, adata: AnnData) -> None:
    listed = model.listed if model.listed.any() else model.usable
    missing = listed & (columns < 0)
    share = 1 - missing.sum() / listed.sum()
    found = f"The query has {(listed & ~missing).sum()} of the model's {listed.sum()} features ({share:.0%})"
    if share < _REFUSE_BELOW:
        cause = _elsewhere(adata, model.features.take(listed)) or likely_cause(model.features, offered)
        raise ValueError(f"{found}, too few to predict from. {cause}")
    if not model.is_table and share < _WARN_BELOW:
        warn(f"{found}. The others take their training mean; see each concept's `coverage`.")


def _elsewhere(adata: AnnData, wanted: FeatureNames) -> str | None:
    """Say where else a query has most of the features' names."""
    places = {f"var[{name!r}] has them: pass it as `gene_symbols`.": one for name, one in adata.var.items()}
    if adata.raw is not None:
        places["`raw` has them: pass `use_raw=True`."] = adata.raw.var_names
    for hint, names in places.items():
        offered = set(names.astype(str))
        found = pd.Index(wanted.names).isin(offered) | pd.Index(wanted.symbols).isin(offered)
        if found.mean() >= _REFUSE_BELOW:
            return f"The query's {hint}"
    return None
