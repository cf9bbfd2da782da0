"""Bind a model to a query: find its matrix, features, strata and batches."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData

from .._core.args import choice, flag, listing
from .._core.log import announce
from .._data.groups import Factor, read_factor
from .._data.kinds import KINDS, check_one_kind, guessed_kind
from .._data.matrix import Matrix, select_matrix
from .._data.preprocessing import TablePreprocessing
from .._data.reader import Reader
from .._data.readers import ExpressionReader
from .._data.rescale import check_converted, query_kind, query_normaliser
from .._data.scaled import check_same_scaling
from .._data.table_codes import check_codes
from .._data.table_reader import TableReader
from .bound import BoundModel
from .model import Model
from .query_columns import check_columns
from .query_features import Found, find_features


class QueryOptions(NamedTuple):
    """Where a query keeps what the model needs, as ``tl.predict`` was told. ``None`` is as in the fit."""

    layer: str | None = None
    use_raw: bool = False
    gene_symbols: str | None = None
    batch_key: str | Sequence[str] | None = None
    within: str | Sequence[str] | None = None
    preprocess: str = "auto"


def bind(
    model: Model,
    adata: AnnData,
    options: QueryOptions,
    *,
    unmeasured: np.ndarray | None = None,
    is_own: bool = False,
) -> BoundModel:
    """``is_own`` says that the model has scored these cells, and ``unmeasured`` what they lacked then."""
    stated = choice("preprocess", options.preprocess, ("auto", *KINDS))
    matrix = _query_matrix(model, adata, options, stated)
    check_codes(adata, matrix.var)
    found = find_features(model, adata, matrix, options.gene_symbols, unmeasured)
    reader = _reader(model, found, stated, is_own=is_own)
    strata = query_strata(model, adata.obs, options.within)
    if isinstance(reader, TableReader) and unmeasured is None:
        check_columns(model, reader, strata)
    bound = BoundModel(model, reader, found.columns, strata, unmeasured=found.unmeasured)
    if model.batches is not None:
        return bound.with_batches(model.batches, _query_batches(model, adata.obs, options.batch_key))
    if options.batch_key is not None:
        raise ValueError("`batch_key` applies only to a model that was fitted with one.")
    return bound


def _reader(model: Model, found: Found, stated: str, *, is_own: bool) -> Reader:
    fitted = model.preprocessing
    matrix = found.matrix
    columns = found.columns[model.inputs]
    if stated != "auto" and (stated == "table") != model.is_table:
        trained = "a table" if model.is_table else "expression"
        raise ValueError(f"`preprocess={stated!r}` does not suit a model of {trained}. Leave it out.")
    if isinstance(fitted, TablePreprocessing):
        return TableReader(matrix, columns, fitted.columns)
    normaliser = query_normaliser(fitted, matrix, found.columns, model.members, stated)
    if stated == "auto" and normaliser.kind == "scaled":
        check_same_scaling(fitted.floors, matrix, columns, is_own=is_own)
    elif stated == "auto" and query_kind(fitted, matrix) == (guessed := guessed_kind(matrix)):
        check_one_kind(matrix, guessed)
    if fitted.genes is not None and fitted.totalled is None and model.batches is None and not is_own:
        check_converted(fitted.genes, matrix, found.columns, normaliser)
    return ExpressionReader(matrix, columns, normaliser, fitted.scaling)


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


def _query_matrix(model: Model, adata: AnnData, options: QueryOptions, stated: str) -> Matrix:
    """The matrix that is asked for. An ``X`` that cannot serve gives way to the fit's layer or to ``raw``."""
    layer = options.layer
    use_raw = flag("use_raw", options.use_raw)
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
            serves = (query_kind(fitted, matrix, stated) == "scaled") == (fitted.kind == "scaled")
        if serves:
            return matrix
    matrix = select_matrix(adata, layer=model.params.layer if has_layer else None, use_raw=not has_layer)
    announce(f"Reading the query's {matrix.source}, since the model was not trained on values like its X.")
    return matrix
