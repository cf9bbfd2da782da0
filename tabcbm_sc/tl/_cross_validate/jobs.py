"""The independent fits of a cross-validation. A job can be pickled, and changes nothing outside itself."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..._core.parallel import as_tasks, dask_client, on_workers
from ..._fit.request import Request
from ..._model.bound import BoundModel
from ..._model.model import Model
from ..._stats.prediction import classification_metrics, regression_metrics
from .folds import hiding
from .samples import SampleMeans, sample_means

if TYPE_CHECKING:
    from ..._fit.report import Report

_JOBS_AT_ONCE = 4  # each uses one core, and up to a gigabyte


@dataclass(frozen=True)
class Job:
    request: Request
    folds: np.ndarray
    fold: int
    is_baseline: bool
    rng: np.random.Generator
    sizes: Sequence[int] = ()  # of the panels to fit, which share their reading and selection


class Outcome(NamedTuple):
    row: dict[str, object]  # of the table that the user gets
    warnings: list[str]
    samples: SampleMeans | None  # for a label of whole samples


class _Tested(NamedTuple):
    """A model, and what it says about the rows of a fold."""

    name: str
    n_concepts: float  # NaN for the baseline
    median_features: float
    predictions: np.ndarray  # probabilities of the classes that it saw, or one column of values
    warnings: list[str]
    n_genes: float = np.nan  # the budget of a panel, and how much of it is used
    panel_size: float = np.nan


def make_jobs(
    request: Request,
    folds: np.ndarray,
    sweep: list[int | None],
    sizes: Sequence[int],
    rng: np.random.Generator,
) -> list[Job]:
    """A job for each setting and fold, and the baseline's last. Its seeds do not depend on the sweep."""

    def for_each_fold(setting: Request, parent: np.random.Generator, *, is_baseline: bool) -> list[Job]:
        children = parent.spawn(int(folds.max()) + 1)
        return [Job(setting, folds, fold, is_baseline, child, sizes) for fold, child in enumerate(children)]

    baseline_rng, *sweep_rngs = rng.spawn(1 + len(sweep))
    jobs = []
    for n_concepts, parent in zip(sweep, sweep_rngs, strict=True):
        jobs += for_each_fold(replace(request, n_concepts=n_concepts), parent, is_baseline=False)
    return jobs + for_each_fold(request, baseline_rng, is_baseline=True)


def run_jobs(jobs: list[Job]) -> list[list[Outcome]]:
    from ..._fit.panel import run as _  # noqa: F401 (two threads that import it can deadlock)
    from ..._fit.stages import on_this_machine
    from ..._network.backend import is_card
    from ..._network.journal import Journal
    from .linear_baseline import solving

    if dask_client() is not None:
        return on_workers(run_job, jobs)
    n_on_card = sum(not job.is_baseline for job in jobs) if is_card() else 0
    with Journal() as journal:
        journal.begin("folds", len(jobs))

        def run_and_count(job: Job) -> list[Outcome]:
            outcomes = run_job(job)
            journal.advance(1)
            return outcomes

        outcomes = on_this_machine(run_and_count, jobs[:n_on_card])
        with solving():
            return outcomes + as_tasks(run_and_count, jobs[n_on_card:], most=_JOBS_AT_ONCE)


def run_job(job: Job) -> list[Outcome]:
    """Fit a model, or one for each size of panel, without the labels of one fold. Test it on that fold."""
    in_fold = job.folds == job.fold
    rows = np.flatnonzero(in_fold)
    request, seen_classes = hiding(job.request, in_fold)
    models = [_baseline(request, rows, job.rng)] if job.is_baseline else _tabcbm(request, rows, job)
    return [_outcome(job, tested, seen_classes) for tested in models]


def _outcome(job: Job, tested: _Tested, seen_classes: np.ndarray) -> Outcome:
    in_fold = job.folds == job.fold
    rows = np.flatnonzero(in_fold)
    labels = job.request.labels
    samples = None
    if labels.values is None:
        proba = np.zeros((len(rows), len(labels.classes)))
        proba[:, seen_classes] = tested.predictions
        metrics = classification_metrics(labels.codes[rows], proba)
        samples = sample_means(job.request, in_fold, proba)
    else:
        metrics = regression_metrics(labels.values[rows], tested.predictions[:, 0])
    row: dict[str, object] = {
        "model": tested.name,
        "n_concepts": tested.n_concepts,
        "fold": job.fold,
        **metrics,
        "n_test": len(rows),
        "median_features": tested.median_features,
    }
    if job.sizes:
        row |= {"n_genes": tested.n_genes, "panel_size": tested.panel_size}
    return Outcome(row, tested.warnings, samples)


def _tabcbm(request: Request, rows: np.ndarray, job: Job) -> list[_Tested]:
    from ..._fit.panel.run import fit_panels  # these load scikit-learn
    from ..._fit.run import fit

    fits = fit_panels(request, job.sizes, job.rng) if job.sizes else [fit(request, job.rng)]
    return [_tested(request, rows, fitted.model, fitted.report) for fitted in fits]


def _tested(request: Request, rows: np.ndarray, model: Model, report: "Report") -> _Tested:
    matrix = request.source.matrix
    bound = BoundModel.to_training_matrix(model, matrix, request.strata, request.batches)
    by_chunk = [bound.score_chunk(*chunk).predictions for chunk in matrix.chunks(rows)]
    list_sizes = report.concepts["n_features"]
    return _Tested(
        name="tabcbm",
        n_concepts=len(list_sizes),
        median_features=float(list_sizes.median()),
        predictions=np.concatenate(by_chunk),
        warnings=list(report.warnings),
        n_genes=model.params.n_genes or np.nan,
        panel_size=np.nan if model.panel is None else float(model.panel.sum()),
    )


def _baseline(request: Request, rows: np.ndarray, rng: np.random.Generator) -> _Tested:
    from .linear_baseline import linear_predictions  # loads scikit-learn

    predictions, n_features = linear_predictions(request, rows, rng)
    return _Tested(
        name="logistic_regression" if request.labels.values is None else "ridge",
        n_concepts=np.nan,
        median_features=float(n_features),
        predictions=predictions,
        warnings=[],
    )
