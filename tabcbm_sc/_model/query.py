"""Match a query to a stored fit: its matrix, features, strata and batches."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._core.args import flag, listing
from .._core.log import announce, warn
from .._data.groups import read_factor
from .._data.matching import likely_cause, match_features
from .._data.matrix import Matrix, select_matrix
from .._data.reader import query_reader
from .._data.rescale import query_kind
from .._store.slots import MEMBER
from .score import Scorer, with_batches

# Shares of the listed features that a query must have.
_REFUSE_BELOW, _WARN_BELOW = 0.5, 0.8


def query_scorer(
    adata: AnnData,
    uns: Mapping[str, Any],
    *,
    layer: Any = None,
    use_raw: Any = False,
    gene_symbols: Any = None,
    batch_key: Any = None,
    within: Any = None,
) -> Scorer:
    """Match a query to a stored fit. Columns that are not named are those that the fit used."""
    model, params = uns["model"], uns["params"]
    matrix = _query_matrix(adata, uns, layer, flag("use_raw", use_raw))
    if gene_symbols is None and params.get("gene_symbols") in matrix.var:
        gene_symbols = params["gene_symbols"]
    symbols, members = matrix.symbols(gene_symbols), np.asarray(model["masks"]) >= MEMBER
    needed = np.isin(np.arange(len(members)), model["inputs"])
    columns = match_features(model["features"], needed, matrix, symbols)
    _check_coverage(model, members.sum(axis=1) > 0, columns, symbols, adata)
    reader = query_reader(model, matrix, columns, members)
    scorer = Scorer(model, reader, columns, query_strata(adata.obs, uns, within))
    if "batches" not in model:
        if batch_key is not None:
            raise ValueError("`batch_key` applies only to a model that was fitted with one.")
        return scorer
    if batch_key is None and not set(params["batch_key"]) <= set(adata.obs):
        announce(
            f"obs has no {listing(params['batch_key'])}, so all cells are one new batch. See `batch_key`."
        )
        return with_batches(scorer, np.zeros(adata.n_obs, np.intp), [])
    batches = read_factor(adata.obs, "batch_key", params["batch_key"] if batch_key is None else batch_key)
    return with_batches(scorer, batches.codes, batches.levels)


def _query_matrix(adata: AnnData, uns: Mapping[str, Any], layer: Any, use_raw: bool) -> Matrix:
    """The matrix that is asked for. An ``X`` that cannot serve gives way to the fit's layer or to ``raw``."""
    stored, fitted_layer = uns["model"]["preprocessing"], uns["params"].get("layer")
    has_layer = isinstance(adata, AnnData) and isinstance(fitted_layer, str) and fitted_layer in adata.layers
    if layer is not None or use_raw or not (has_layer or getattr(adata, "raw", None) is not None):
        return select_matrix(adata, layer=layer, use_raw=use_raw)

    if adata.X is not None:
        matrix = select_matrix(adata, layer=None, use_raw=False)
        if stored["kind"] == "table":  # nothing converts one table into another
            serves = not (has_layer or uns["params"].get("use_raw"))
        else:
            serves = (query_kind(stored, matrix) == "scaled") == (stored["kind"] == "scaled")
        if serves:
            return matrix
    matrix = select_matrix(adata, layer=fitted_layer if has_layer else None, use_raw=not has_layer)
    announce(f"Reading the query's {matrix.source}, since the model was not trained on values like its X.")
    return matrix


def own_scorer(adata: AnnData, uns: Mapping[str, Any]) -> Scorer:
    """Set up the scorer that wrote the results in ``adata``."""
    names = ("layer", "use_raw", "gene_symbols", "batch_key", "within")
    return query_scorer(adata, uns, **{name: uns["source"][name] for name in names if name in uns["source"]})


def query_strata(obs: pd.DataFrame, uns: Mapping[str, Any], within: Any) -> np.ndarray | None:
    if "strata" not in uns["model"]:
        if within is not None:
            raise ValueError("`within` applies only to a model that was fitted with it.")
        return None
    strata = read_factor(
        obs, "within", uns["params"]["within"] if within is None else within, uns["model"]["strata"]
    )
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


def _check_coverage(
    model: Mapping[str, Any], listed: np.ndarray, columns: np.ndarray, symbols: np.ndarray, adata: AnnData
) -> None:
    listed = listed if listed.any() else np.asarray(model["features"]["usable"])
    missing = listed & (columns < 0)
    share = 1 - missing.sum() / listed.sum()
    found = f"The query has {(listed & ~missing).sum()} of the model's {listed.sum()} features ({share:.0%})"
    if share < _REFUSE_BELOW:
        cause = _elsewhere(adata, model["features"][listed])
        raise ValueError(
            f"{found}, too few to predict from. {cause or likely_cause(model['features'], symbols)}"
        )
    if missing.any() and model["preprocessing"]["kind"] == "table":
        warn(f"{found}. These count as missing in every row: {listing(model['features']['name'][missing])}.")
    elif share < _WARN_BELOW:
        warn(f"{found}. The others take their training mean; see each concept's `coverage`.")


def _elsewhere(adata: AnnData, features: pd.DataFrame) -> str | None:
    """Say where else a query has most of the features' names."""
    places = {f"var[{name!r}] has them: pass it as `gene_symbols`.": one for name, one in adata.var.items()}
    if adata.raw is not None:
        places["`raw` has them: pass `use_raw=True`."] = adata.raw.var_names
    for hint, names in places.items():
        found = features[["name", "symbol"]].isin(set(names.astype(str))).any(axis=1)
        if found.mean() >= _REFUSE_BELOW:
            return f"The query's {hint}"
    return None
