from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._core.args import Seed, flag, generator, number, whole_number
from ..._store.read import read, require_label
from ..._store.slots import DEFAULT_KEY
from ..._store.write import check_writable, editing, labelled, update
from .._align.known_programs import THRESHOLD
from .corrections import read_corrections
from .curve import curve, read_truth

# Turns a slip, such as a seed in the wrong argument, into an error and not into hours of work.
_MOST_TRIALS = 1000


def intervene(
    adata: AnnData,
    values: str | Sequence[str] | pd.DataFrame,
    *,
    key: str = DEFAULT_KEY,
    threshold: float = THRESHOLD,
    copy: bool = False,
) -> AnnData | None:
    """Correct concepts with what is known about the cells, and predict the label again.

    A column named after a concept sets that concept. Any other concept follows the column that it
    correlates with most, in either direction. A program that the fit was aligned to keeps the
    correlations and levels of the training cells, also in a query; others are matched on the cells at hand.
    Extra concepts are never corrected, since no prediction reads them.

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
    require_label(result.model, "`tl.intervene`")
    check_writable(adata, flag("copy", copy))
    corrections = read_corrections(result, values, number("threshold", threshold, high=1))

    scores = result.scores.copy()
    corrections.apply(scores, np.arange(adata.n_obs), range(len(corrections.matches)))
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
    threshold: float = THRESHOLD,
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
    result = read(adata, key)
    require_label(result.model, "`tl.intervention_curve`")
    random = generator(rng)
    n_trials = whole_number("n_trials", n_trials, high=_MOST_TRIALS)
    check_writable(adata, flag("copy", copy))
    truth = read_truth(result, label_key)
    corrections = read_corrections(result, values, number("threshold", threshold, high=1))
    table = curve(result, corrections, truth, n_trials, random)

    adata = adata.copy() if copy else adata
    update(adata, key, intervention_curve=table)
    return adata if copy else None
