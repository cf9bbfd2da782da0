from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._core.args import Seed, flag, generator, listing, number, whole_number
from ..._core.codes import look_up
from ..._data.labels import combine, obs_columns
from ..._stats.prediction import regression_metrics
from ..._store.read import Result, read
from ..._store.slots import DEFAULT_KEY
from ..._store.write import check_writable, editing, labelled, update
from .corrections import read_corrections


def intervene(
    adata: AnnData,
    values: str | Sequence[str] | pd.DataFrame,
    *,
    key: str = DEFAULT_KEY,
    threshold: float = 0.7,
    copy: bool = False,
) -> AnnData | None:
    """Correct concepts with what is known about the cells, and predict the label again.

    A column named after a concept sets that concept. Any other concept follows the column that it
    correlates with most, in either direction. A program that the fit was aligned to keeps the
    correlations and levels of the training cells, also in a query; others are matched on the cells at hand.

    Parameters
    ----------
    adata
        A fitted AnnData, or a query from :func:`predict`.
    values
        Cells × programs or concept names: an ``obsm`` key, ``obs`` columns or a DataFrame, which may hold
        only some cells. 0 and 1 set a score to its typical off and on level. A missing value leaves it.
    key
        The fit to use.
    threshold
        The absolute correlation from which a concept follows a program. For a program that is on, or
        off, in under 5% of cells, the score cut at that share may reach it too.
    copy
        Return a changed copy, and leave ``adata`` as it is.

    Returns
    -------
    ``None``, or the copy. Scores, predictions and the model stay as they were. These slots are written:

    ``obs["tabcbm_intervened"]``, ``obs["tabcbm_intervened_confidence"]``, ``obsm["tabcbm_intervened_proba"]``
        The new prediction and its probabilities. A regression has only the first.
    ``uns["tabcbm"]["intervention"]``
        A row for each corrected ``concept`` (its position): the ``program`` that it followed, their ``r``,
        the scores that stood for ``off`` and ``on``, and what the two were ``matched_on``.
    """
    result = read(adata, key)
    check_writable(adata, flag("copy", copy))
    corrections = read_corrections(result, values, number("threshold", threshold, high=1))

    rows, scores = np.arange(adata.n_obs), result.scores.copy()
    corrections.apply(scores, rows, range(len(corrections.matches)))
    predictions = result.model.predictions(scores, result.strata)
    predicted, confidence = labelled(result.model, predictions)

    adata = adata.copy() if copy else adata
    with editing(adata):
        adata.obs[result.slots("intervened")] = predicted
        if confidence is not None:
            adata.obs[result.slots("intervened_confidence")] = confidence
            adata.obsm[result.slots("intervened_proba")] = predictions
    update(adata, key, intervention=corrections.matches)
    return adata if copy else None


def intervention_curve(
    adata: AnnData,
    values: str | Sequence[str] | pd.DataFrame,
    label_key: str | Sequence[str] | None = None,
    *,
    key: str = DEFAULT_KEY,
    threshold: float = 0.7,
    n_trials: int = 5,
    copy: bool = False,
    rng: Seed = 0,
) -> AnnData | None:
    """Measure accuracy as more and more concepts are corrected.

    Each trial starts from the uncorrected scores, and corrects concepts in a random order of its own. Only
    labelled cells that the fit did not train on count, unless there are fewer than 50 of them.

    Parameters
    ----------
    adata
        A fitted AnnData, or a query from :func:`predict`.
    values
        What is known about the cells, as in :func:`intervene`.
    label_key
        The ``obs`` column or columns with the true label. By default those of the fit.
    key
        The fit to use.
    threshold
        The absolute correlation from which a concept follows a program.
    n_trials
        The number of random orders.
    copy
        Return a changed copy, and leave ``adata`` as it is.
    rng
        Seed or generator.

    Returns
    -------
    ``None``, or the copy. ``uns[key]["intervention_curve"]`` has the columns ``n_corrected`` (from 0),
    ``accuracy`` (``r2`` in a regression) and ``trial``. :func:`~tabcbm_sc.pl.interventions` draws it.
    """
    result, random = read(adata, key), generator(rng)
    n_trials = whole_number("n_trials", n_trials, high=1000)
    check_writable(adata, flag("copy", copy))
    truth, name, measure = _read_truth(result, label_key)
    corrections = read_corrections(result, values, number("threshold", threshold, high=1))
    rows = result.judged_rows(np.isfinite(truth))
    if np.isnan(corrections.states[rows]).all():
        raise ValueError(
            f"`values` is missing for all {len(rows)} cells that the curve is measured on: those with a "
            "label that were not trained on. Annotate some of them."
        )

    predict, strata, truth, records = result.model.predictions, result.strata_of(rows), truth[rows], []
    uncorrected = measure(truth, predict(result.scores[rows], strata))
    for trial in range(n_trials):
        scores = result.scores[rows]
        records.append((0, uncorrected, trial))
        for n_corrected, match in enumerate(random.permutation(len(corrections.matches)), 1):
            corrections.apply(scores, rows, [match])
            records.append((n_corrected, measure(truth, predict(scores, strata)), trial))

    adata = adata.copy() if copy else adata
    update(adata, key, intervention_curve=pd.DataFrame(records, columns=["n_corrected", name, "trial"]))
    return adata if copy else None


def _read_truth(result: Result, label_key: Any) -> tuple[np.ndarray, str, Callable[..., float]]:
    """Each cell's class code or value, NaN without one; and the name and function of the metric."""
    obs, classes = result.adata.obs, pd.Index(result.model.classes, dtype=object)
    keys = obs_columns(
        obs, "label_key", result.uns["params"]["label_key"] if label_key is None else label_key
    )
    if not len(classes):
        if len(keys) > 1 or not pd.api.types.is_numeric_dtype(obs[keys[0]]) or obs[keys[0]].isna().all():
            raise ValueError(f"`label_key` must be one numeric column for a regression, not {listing(keys)}.")
        values = obs[keys[0]].to_numpy(float, na_value=np.nan)
        return values, "r2", lambda truth, predicted: regression_metrics(truth, predicted[:, 0])["r2"]
    labels = combine(obs, keys)
    codes = classes.get_indexer(labels.categories)  # a class that the model lacks is always missed
    if (codes < 0).all():
        raise ValueError(
            f"`label_key` ({listing(keys)}) holds {listing(labels.categories, most=5)}, and none of the "
            f"model's classes, which are {listing(classes, most=5)}."
        )
    values = look_up(codes, labels.codes, missing=np.nan)
    return values, "accuracy", lambda truth, proba: float((proba.argmax(axis=1) == truth).mean())
