from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from fast_array_utils.conv import to_dense

from ..._core.args import Seed, listing
from ..._data.annotations import read_annotations
from ..._data.matching import FeatureNames, likely_cause, match_features
from ..._data.matrix import Matrix
from ..._store.read import Result, read
from ..._store.slots import DEFAULT_KEY
from .score_metrics import concept_metrics as measure

_TRUTH, _TRUTH_MASKS = "concepts", "concept_masks"


def concept_metrics(
    adata: AnnData,
    *,
    key: str = DEFAULT_KEY,
    truth: str | Sequence[str] | pd.DataFrame = _TRUTH,
    truth_masks: str | pd.DataFrame | None = _TRUTH_MASKS,
    rng: Seed = 0,
) -> pd.Series:
    """Measure how well the concepts recover true ones, with the metrics of the TabCBM paper.

    Only cells that the fit did not train on count, unless there are fewer than 50 of them.

    Parameters
    ----------
    adata
        A fitted AnnData, or a query from :func:`predict`.
    key
        The fit to use.
    truth
        The true concepts, as 0, 1 or missing: an ``obsm`` key, ``obs`` columns or a DataFrame. Cells with
        a missing value are left out.
    truth_masks
        The features of each true concept, as 0 or 1: a ``varm`` key, or a DataFrame indexed by feature.
        Features are matched to the model's by name. Columns are matched to ``truth`` by name, or else in
        order.
    rng
        Seed or generator, for the metrics that sample and split cells.

    Returns
    -------
    ``cas``, ``mig``, ``r4``, ``dci_disentanglement``, ``dci_completeness``, ``dci_informativeness``,
    ``concept_auc``, ``m_auc`` and ``g_auc``. Each is 1 at best. The last two are NaN without true masks.
    """
    result = read(adata, key)
    table = read_annotations(adata, "truth", truth, binary=True)
    true_masks = _read_masks(adata, truth_masks, table.columns)
    masks = (None, None) if true_masks is None else _on_shared_features(result, true_masks)
    rows = result.judged_rows(table.notna().all(axis=1).to_numpy())
    return measure(result.scores[rows], table.iloc[rows], *masks, rng=rng)


def _read_masks(adata: AnnData, masks: Any, concepts: pd.Index) -> pd.DataFrame | None:
    """Features × the true concepts, in their order."""
    is_default = isinstance(masks, str) and masks == _TRUTH_MASKS
    if masks is None or (is_default and masks not in adata.varm):
        return None
    if isinstance(masks, str) and masks in adata.varm:
        masks = adata.varm[masks]
        if not isinstance(masks, pd.DataFrame):
            masks = pd.DataFrame(to_dense(masks), index=adata.var_names)
            # A simulation's masks are in the order of its concepts, of which `truth` may be a selection.
            names = (
                read_annotations(adata, "truth", _TRUTH).columns
                if is_default and _TRUTH in adata.obsm
                else ()
            )
            masks = masks.set_axis(names, axis=1) if len(names) == masks.shape[1] else masks
    elif not isinstance(masks, pd.DataFrame):
        given = repr(masks) if isinstance(masks, str) else type(masks).__name__
        raise ValueError(
            f"`truth_masks` must be a varm key ({listing(adata.varm)}), a DataFrame or None, not {given}."
        )
    masks = masks.rename(columns=str)
    if concepts.isin(masks.columns).all():
        return masks[concepts]
    if masks.shape[1] != len(concepts):
        raise ValueError(
            f"`truth_masks` has {masks.shape[1]} columns for the {len(concepts)} concepts of `truth`. Give "
            "one for each, or pass `truth_masks=None` to go without the mask metrics."
        )
    return masks


def _on_shared_features(result: Result, true_masks: pd.DataFrame) -> tuple[np.ndarray, pd.DataFrame]:
    features, var = result.model.features, result.adata.var
    own = true_masks.index.equals(var.index)
    named = Matrix(None, var if own else true_masks[[]], result.adata.obs_names, "truth_masks")
    column = result.options.gene_symbols or result.model.params.gene_symbols
    offered = FeatureNames(named.names, named.symbols(column if column in named.var else None))
    rows = match_features(features, offered, needed=np.zeros(len(features.names), bool))
    if (rows < 0).all():
        raise ValueError(f"`truth_masks` has none of the model's features. {likely_cause(features, offered)}")
    return result.model.masks[rows >= 0], true_masks.iloc[rows[rows >= 0]]
