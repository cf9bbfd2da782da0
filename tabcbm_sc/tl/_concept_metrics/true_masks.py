"""Resolve the argument ``truth_masks``, and line it up with a model's masks."""

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._core.args import listing
from ..._core.dense import to_dense
from ..._data.annotations import read_annotations
from ..._data.identity import FeatureNames
from ..._data.matching import likely_cause, match_features
from ..._store.read import Result

# Where a simulation keeps its truth, in obsm and varm.
TRUTH = "concepts"
TRUTH_MASKS = "concept_masks"


def read_true_masks(adata: AnnData, masks: object, concepts: pd.Index) -> pd.DataFrame | None:
    """Features × the true concepts, in their order."""
    is_key = isinstance(masks, str)
    if is_key and masks in adata.varm:
        table = _from_varm(adata, str(masks))
    elif masks is None or (is_key and masks == TRUTH_MASKS):
        return None
    elif isinstance(masks, pd.DataFrame):
        table = masks
    else:
        given = repr(masks) if is_key else type(masks).__name__
        raise ValueError(
            f"`truth_masks` must be a varm key ({listing(adata.varm)}), a DataFrame or None, not {given}."
        )
    table = table.rename(columns=str)
    if concepts.isin(table.columns).all():
        return table[concepts]
    if table.shape[1] != len(concepts):
        raise ValueError(
            f"`truth_masks` has {table.shape[1]} columns for the {len(concepts)} concepts of `truth`. Give "
            "one for each, or pass `truth_masks=None` to go without the mask metrics."
        )
    return table


def _from_varm(adata: AnnData, key: str) -> pd.DataFrame:
    stored = adata.varm[key]
    if isinstance(stored, pd.DataFrame):
        return stored
    table = pd.DataFrame(to_dense(stored), index=adata.var_names)
    if key == TRUTH_MASKS and TRUTH in adata.obsm:
        # A simulation's masks are in the order of its concepts, of which `truth` may be a selection.
        names = read_annotations(adata, "truth", TRUTH).columns
        if len(names) == table.shape[1]:
            table.columns = names
    return table


def on_shared_features(result: Result, true_masks: pd.DataFrame) -> tuple[np.ndarray, pd.DataFrame]:
    """The model's masks and the true ones, with a row for each feature that both have."""
    features = result.model.features
    offered = _feature_names(result, true_masks)
    positions = match_features(
        features, offered, needed=np.zeros(len(features.names), bool), trust_numbers=True
    )
    shared = positions >= 0
    if not shared.any():
        raise ValueError(f"`truth_masks` has none of the model's features. {likely_cause(features, offered)}")
    return result.model.masks[shared], true_masks.iloc[positions[shared]]


def _feature_names(result: Result, true_masks: pd.DataFrame) -> FeatureNames:
    """Masks that are indexed like ``var`` also have its symbols."""
    var = result.adata.var
    if not true_masks.index.equals(var.index):
        var = pd.DataFrame(index=true_masks.index)
    column = result.options.gene_symbols or result.model.params.gene_symbols
    return FeatureNames.of(var, column if column in var else None)
