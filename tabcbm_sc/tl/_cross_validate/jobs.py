"""The independent fits of a cross-validation. A job can be pickled, and changes nothing outside itself."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ..._fit.request import Request
from ..._model.bound import BoundModel
from ..._stats.prediction import classification_metrics, regression_metrics
from .folds import hiding


@dataclass(frozen=True)
class Job:
    request: Request
    folds: np.ndarray
    fold: int
    is_baseline: bool
    rng: np.random.Generator


class Outcome(NamedTuple):
    row: dict[str, Any]
    warnings: list[str]


def make_jobs(
    request: Request, folds: np.ndarray, sweep: list[int | None], rng: np.random.Generator
) -> list[Job]:
    """A job for each setting and fold, and the baseline's last. Its seeds do not depend on the sweep."""
    n_folds = int(folds.max()) + 1
    baseline, *others = rng.spawn(1 + len(sweep))
    models = [(replace(request, n_concepts=k), False, one) for k, one in zip(sweep, others, strict=True)]
    return [
        Job(setting, folds, fold, is_baseline, seed)
        for setting, is_baseline, parent in [*models, (request, True, baseline)]
        for fold, seed in enumerate(parent.spawn(n_folds))
    ]


def run_job(job: Job) -> Outcome:
    """Fit one model without the labels of one fold, and test it on that fold."""
    labels, rows = job.request.labels, np.flatnonzero(job.folds == job.fold)
    request, kept = hiding(job.request, job.folds == job.fold)
    predictions, row, messages = (_baseline if job.is_baseline else _tabcbm)(request, rows, job.rng)
    if labels.values is None:
        proba = np.zeros((len(rows), len(labels.classes)))
        proba[:, kept] = predictions
        metrics = classification_metrics(labels.codes[rows], proba)
    else:
        metrics = regression_metrics(labels.values[rows], predictions[:, 0])
    name, k, n_features = row
    head = {"model": name, "n_concepts": k, "fold": job.fold}
    return Outcome(head | metrics | {"n_test": len(rows), "median_features": float(n_features)}, messages)


def _tabcbm(
    request: Request, rows: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, Any, list[str]]:
    from ..._fit.run import fit

    fitted = fit(request, rng)
    bound = BoundModel.to_training_matrix(
        fitted.model, request.source.matrix, request.strata, request.batches
    )
    predictions = np.concatenate([bound.score_chunk(*part).predictions for part in bound.matrix.chunks(rows)])
    sizes = fitted.report.concepts["n_features"]
    return predictions, ("tabcbm", len(sizes), sizes.median()), list(fitted.report.warnings)


def _baseline(
    request: Request, rows: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, Any, list[str]]:
    from .linear_baseline import linear_predictions

    predictions, n_features = linear_predictions(request, rows, rng)
    name = "logistic_regression" if request.labels.values is None else "ridge"
    return predictions, (name, np.nan, n_features), []
