from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from inspect import signature
from typing import Any, Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._core.args import Seed, generator, listing, whole_number
from ..._core.log import warn
from ..._core.parallel import on_workers
from ..._core.rows import blocks
from ..._data.labels import conventional_key
from ..._fit.idle_settings import warn_of_idle_settings
from ..._fit.request import MAX_CONCEPTS, Request, read_request
from .._tabcbm import tabcbm
from .folds import assign_folds
from .jobs import make_jobs, run_job
from .samples import sample_auc


def cross_validate(
    adata: AnnData,
    label_key: str | Sequence[str] | None = None,
    *,
    n_folds: int = 5,
    n_concepts: int | Literal["auto"] | Sequence[int | Literal["auto"]] = "auto",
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
    ``sample_auc``
        For classes of whole samples: how well each held-out sample's mean probability ranks it, over all
        folds together. 0.5 is chance.
    """
    n_folds = whole_number("n_folds", n_folds, low=2)
    random = generator(rng)
    sweep = _read_sweep(n_concepts)
    # The smallest setting is the one that must have room for annotated concepts and gene sets.
    smallest = min((k for k in sweep if k is not None), default="auto")
    request = fit_request(adata, label_key, n_concepts=smallest, **fit_options)
    # Extra concepts change no prediction, and would count among a model's concepts.
    request = replace(request, extra_concepts=0)
    folds = assign_folds(request, n_folds, random)
    settings = [k or request.config.n_concepts for k in sweep]
    warn_of_idle_settings(request, settings)
    outcomes = on_workers(run_job, make_jobs(request, folds, settings, random))

    messages = Counter(message for outcome in outcomes for message in outcome.warnings)
    for message, count in messages.items():
        warn(f"In {count} of {n_folds * len(sweep)} fits: {message}")
    table = pd.DataFrame([outcome.row for outcome in outcomes])
    samples = [outcome.samples for outcome in outcomes if outcome.samples is not None]
    if samples:
        n_made = int(folds.max()) + 1  # a model's folds follow each other
        pooled = [sample_auc(samples[block]) for block in blocks(len(samples), n_made)]
        table["sample_auc"] = np.repeat(pooled, n_made)
    return table


def _read_sweep(n_concepts: object) -> list[int | None]:
    """The distinct settings, with ``None`` for "auto"."""
    if not (isinstance(n_concepts, Iterable) and pd.api.types.is_list_like(n_concepts)):
        return [_read_setting(n_concepts)]
    settings = [_read_setting(k) for k in n_concepts]
    if not settings:
        raise ValueError("`n_concepts` is an empty list. Give at least one number, or 'auto'.")
    return list(dict.fromkeys(settings))


def _read_setting(n_concepts: object) -> int | None:
    if isinstance(n_concepts, str) and n_concepts == "auto":
        return None
    return whole_number("n_concepts", n_concepts, high=MAX_CONCEPTS)


def fit_request(adata: AnnData, label_key: str | Sequence[str] | None, **fit_options: object) -> Request:
    """What :func:`tabcbm` would be asked to do with these options, and its defaults for the others."""
    parameters = signature(tabcbm).parameters.values()
    defaults = {one.name: one.default for one in parameters if one.kind is one.KEYWORD_ONLY}
    if unknown := [name for name in fit_options if name not in defaults]:
        raise TypeError(f"`tl.tabcbm` has no option {listing(unknown)}; it has {listing(defaults, most=30)}.")
    options = defaults | fit_options
    wanted = signature(read_request).parameters
    asked: dict[str, Any] = {name: value for name, value in options.items() if name in wanted}
    if label_key is False:
        raise ValueError("Cross-validation needs a label. A fit without one tests its programs by itself.")
    return read_request(adata, conventional_key(adata.obs) if label_key is None else label_key, **asked)
