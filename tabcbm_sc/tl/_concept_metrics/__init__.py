from __future__ import annotations

from collections.abc import Sequence

import pandas as pd
from anndata import AnnData

from ..._core.args import Seed
from ..._data.annotations import read_annotations
from ..._store.read import read
from ..._store.slots import DEFAULT_KEY
from . import score_metrics
from .true_masks import TRUTH, TRUTH_MASKS, on_shared_features, read_true_masks


def concept_metrics(
    adata: AnnData,
    *,
    key: str = DEFAULT_KEY,
    truth: str | Sequence[str] | pd.DataFrame = TRUTH,
    truth_masks: str | pd.DataFrame | None = TRUTH_MASKS,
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
    true_masks = read_true_masks(adata, truth_masks, table.columns)
    masks = None
    if true_masks is not None:
        masks, true_masks = on_shared_features(result, true_masks)
    is_annotated = table.notna().all(axis=1).to_numpy()
    rows = result.judged_rows(is_annotated)
    return score_metrics.concept_metrics(result.scores[rows], table.iloc[rows], masks, true_masks, rng=rng)
