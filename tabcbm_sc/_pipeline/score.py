"""Apply a stored model to a matrix, one chunk of rows at a time."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.special import softmax

from .._args import flag, listing
from .._data.groups import read_factor
from .._data.matrix import Matrix, select_matrix
from .._data.query import Reader, likely_cause, match_features, query_reader
from .._data.rescale import query_kind
from .._discover.sample import Features
from .._log import announce, warn
from .._model.inference import Predictor
from .._results.slots import MEMBER
from .._results.write import Scored
from .novelty import novelty

# Shares of the listed features that a query must have.
_REFUSE_BELOW, _WARN_BELOW = 0.5, 0.8
_BATCH_ROWS, _BATCH_PRIOR_ROWS = 2000, 10


class Inputs(NamedTuple):
    x: np.ndarray  # rows × inputs, as the gates see them
    empty: np.ndarray  # the cells without counts


@dataclass(frozen=True)
class Scorer:
    """A model, set up for one matrix."""

    model: Mapping[str, Any]
    reader: Reader
    columns: np.ndarray  # for each of the model's features its column in the matrix, or -1
    strata: np.ndarray | None
    batches: np.ndarray | None = None
    offsets: np.ndarray | None = None

    @cached_property
    def predictor(self) -> Predictor:
        return Predictor(self.model["weights"])

    def __getstate__(self) -> dict[str, Any]:
        """A worker puts the weights on its own device."""
        return {name: value for name, value in vars(self).items() if name != "predictor"}

    def inputs(self, rows: np.ndarray, chunk: Any) -> Inputs:
        x, empty = self.reader.read(rows, chunk)
        x = self.predictor.transform(x)
        if self.offsets is not None and self.batches is not None:
            x = x - self.offsets[self.batches[rows]] * (self.reader.columns >= 0)
        return Inputs(x, empty)

    def strata_of(self, rows: np.ndarray) -> np.ndarray | None:
        return None if self.strata is None else self.strata[rows]

    def chunk(self, rows: np.ndarray, chunk: Any) -> Scored:
        x, empty = self.inputs(rows, chunk)
        scores = self.predictor.scores(x, self.strata_of(rows))
        predicted = predictions(self.model, self.predictor.outputs(scores, self.strata_of(rows)))
        return Scored(scores, predicted, novelty(self.model, x, self.reader.columns >= 0), empty)

    def all_rows(self) -> Scored:
        parts = self.reader.matrix.map(self.chunk)
        scored = Scored(*(np.concatenate(one) for one in zip(*parts, strict=True)))
        if scored.empty.any():
            names = listing(self.reader.matrix.obs_names[scored.empty][:4], most=3)
            warn(f"{scored.empty.sum()} cells have no counts, so their scores mean nothing: {names}.")
        return scored

    @property
    def coverage(self) -> np.ndarray:
        """The share of each concept's features that the matrix has."""
        members = np.asarray(self.model["masks"]) >= MEMBER
        return np.where(
            members.any(axis=0), members[self.columns >= 0].sum(axis=0) / members.sum(axis=0).clip(1), 1.0
        )


def predictions(model: Mapping[str, Any], outputs: np.ndarray) -> np.ndarray:
    """Calibrated probabilities, or one column with a regression's values."""
    values = outputs * model["output"]["scale"] + model["output"]["shift"]
    return values if values.shape[1] == 1 else softmax(values, axis=1).astype(np.float32)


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
    scorer = Scorer(model, reader, columns, read_strata(adata.obs, uns, within))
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


def read_strata(obs: pd.DataFrame, uns: Mapping[str, Any], within: Any) -> np.ndarray | None:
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


def with_batches(scorer: Scorer, codes: np.ndarray, levels: list[str]) -> Scorer:
    """Give each batch its stored offsets. A new one's are estimated from its predicted classes."""
    stored = scorer.model["batches"]
    known = np.append(pd.Index(stored["names"]).get_indexer(levels), -1)
    offsets = np.vstack([stored["offsets"], np.zeros((1, len(scorer.reader.columns)), np.float32)])[known]
    for batch in np.intersect1d(np.flatnonzero(known < 0), codes):
        rows = np.flatnonzero(codes == batch)
        offsets[batch] = _estimated_offset(scorer, rows[:: -(-len(rows) // _BATCH_ROWS)])
    return replace(scorer, batches=codes, offsets=offsets)


def _estimated_offset(scorer: Scorer, rows: np.ndarray) -> np.ndarray:
    model, matrix, strata = scorer.model, scorer.reader.matrix, scorer.strata_of(rows)
    x = np.concatenate([scorer.inputs(*part).x for part in matrix.chunks(rows)])
    offset, present = np.zeros(x.shape[1], np.float32), scorer.reader.columns >= 0
    for _ in range(3):
        outputs = scorer.predictor.outputs(scorer.predictor.scores(x - offset, strata), strata)
        if "bin_values" in model:
            outputs = -np.abs(outputs - model["bin_values"])
        cells = outputs.argmax(axis=1) + (0 if strata is None else strata * outputs.shape[1])
        means, sizes = Features.plain(x).means(cells, len(model["profiles"]))
        usable = sizes * ~np.isnan(model["profiles"][:, 0])
        shift = usable @ (means - np.nan_to_num(model["profiles"])) / (usable.sum() + _BATCH_PRIOR_ROWS)
        offset = (shift * present).astype(np.float32)
    return offset


def training_scorer(matrix: Matrix, model: Mapping[str, Any], strata: Any, batches: Any) -> Scorer:
    """The scorer of the matrix that a model was fitted on, whose features need no matching."""
    columns = np.arange(len(matrix.var))
    reader = query_reader(model, matrix, columns, None)
    scorer = Scorer(model, reader, columns, None if strata is None else strata.codes)
    return scorer if batches is None else with_batches(scorer, batches.codes, batches.levels)
