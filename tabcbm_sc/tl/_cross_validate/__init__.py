from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._core.args import Seed, generator, whole_number
from ..._core.log import warn
from ..._core.rows import blocks
from ..._data.labels import conventional_key
from ..._fit.idle_settings import warn_of_idle_settings
from ..._fit.request import MAX_CONCEPTS, Request
from .._defaults import request_with_defaults
from .folds import assign_folds
from .jobs import make_jobs, run_jobs
from .samples import sample_auc


def cross_validate(
    adata: AnnData,
    label_key: str | Sequence[str] | None = None,
    *,
    n_folds: int = 5,
    n_concepts: int | Literal["auto"] | Sequence[int | Literal["auto"]] = "auto",
    n_genes: int | Sequence[int] | None = None,
    rng: Seed = 0,
    **fit_options: Any,
) -> pd.DataFrame:
    """Test a TabCBM on cells that it has not seen, beside logistic regression on the same folds.

    Everything that is fitted, from the scaling to the baseline's penalty, sees a fold's training part only.
    The baseline reads all usable features, genes scaled or not as its validation rows prefer, and is ridge
    regression for a continuous label.

    Parameters
    ----------
    adata
        Cells × genes, or a table. It is not changed.
    label_key
        The ``obs`` column or columns to predict, as in :func:`tabcbm`.
    n_folds
        The number of folds. Classes are spread evenly over them.
    n_concepts
        A number, ``"auto"``, or a list of these to sweep.
    n_genes
        The size of a panel, or a list of sizes to sweep for :func:`~tabcbm_sc.pl.panel_sizes`. Each fold
        chooses its own genes, and its cells are scored from those alone.
    rng
        Seed or generator, for the folds and the fits.
    **fit_options
        Any other option of :func:`tabcbm`. The study is read as there, and no donor that it has, or level
        of ``group_key``, lies in two folds. Nothing is stored, so ``key_added`` and ``copy`` have no effect.
        Nor has ``extra_concepts``, which changes no prediction.

    Returns
    -------
    A table for :func:`~tabcbm_sc.pl.cross_validation`, with a row for each model, setting and fold:

    ``model``, ``n_concepts``, ``fold``
        ``"tabcbm"``, or ``"logistic_regression"`` or ``"ridge"``, for which ``n_concepts`` is NaN.
    ``accuracy``, ``balanced_accuracy``, ``macro_f1``, ``log_loss``, ``calibration_error``
        On the fold's cells. A regression has ``r2``, ``rmse`` and ``mae``.
    ``n_test``, ``median_features``
        The size of the fold, and the median size of a concept or the number of features in the baseline.
    ``n_genes``, ``panel_size``
        With ``n_genes``: the budget, and how many genes the fold's panel has. NaN for the baseline.
    ``sample_auc``
        For classes of whole samples: how well each held-out sample's mean probability ranks it, over all
        folds together. 0.5 is chance.
    """
    n_folds = whole_number("n_folds", n_folds, low=2)
    random = generator(rng)
    sweep = _read_sweep("n_concepts", n_concepts, _read_setting)
    sizes = [] if n_genes is None else _read_sweep("n_genes", n_genes, partial(whole_number, "n_genes"))
    if len(sweep) > 1 and len(sizes) > 1:
        raise ValueError("Sweep either `n_concepts` or `n_genes`, and give the other one value.")
    # The smallest setting is the one that must have room for annotated concepts and included genes.
    smallest = min((k for k in sweep if k is not None), default="auto")
    fewest = min(sizes, default=None)
    request = fit_request(adata, label_key, n_concepts=smallest, n_genes=fewest, **fit_options)
    # Extra concepts change no prediction, and would count among a model's concepts.
    request = replace(request, extra_concepts=0)
    folds = assign_folds(request, n_folds, random)
    settings = [k or request.config.n_concepts for k in sweep]
    warn_of_idle_settings(request, settings)
    by_job = run_jobs(make_jobs(request, folds, settings, sizes, random))
    n_made = int(folds.max()) + 1
    # A model's folds follow each other.
    by_model = [
        of_model for block in blocks(len(by_job), n_made) for of_model in zip(*by_job[block], strict=True)
    ]
    outcomes = [outcome for of_model in by_model for outcome in of_model]

    messages = Counter(message for outcome in outcomes for message in outcome.warnings)
    for message, count in messages.items():
        warn(f"In {count} of {n_folds * (len(by_model) - 1)} fits: {message}")
    table = pd.DataFrame([outcome.row for outcome in outcomes])
    samples = [outcome.samples for outcome in outcomes if outcome.samples is not None]
    if samples:
        pooled = [sample_auc(samples[block]) for block in blocks(len(samples), n_made)]
        table["sample_auc"] = np.repeat(pooled, n_made)
    return table


def _read_sweep[Setting](name: str, value: object, read_one: Callable[[object], Setting]) -> list[Setting]:
    """The distinct settings."""
    if not (isinstance(value, Iterable) and pd.api.types.is_list_like(value)):
        return [read_one(value)]
    settings = [read_one(one) for one in value]
    if not settings:
        raise ValueError(f"`{name}` is an empty list. Give at least one number.")
    return list(dict.fromkeys(settings))


def _read_setting(n_concepts: object) -> int | None:
    """``None`` is "auto"."""
    if isinstance(n_concepts, str) and n_concepts == "auto":
        return None
    return whole_number("n_concepts", n_concepts, high=MAX_CONCEPTS)


def fit_request(adata: AnnData, label_key: str | Sequence[str] | None, **fit_options: object) -> Request:
    """What :func:`tabcbm` would be asked, for a label that it must have."""
    if label_key is False:
        raise ValueError("Cross-validation needs a label. A fit without one tests its programs by itself.")
    label_key = conventional_key(adata.obs) if label_key is None else label_key
    return request_with_defaults(adata, label_key, **fit_options)
