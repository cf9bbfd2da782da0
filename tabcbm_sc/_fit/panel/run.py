"""Fits of panels of several sizes, which share one reading and one selection."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import replace

import numpy as np

from ..request import Request
from ..run import Fit, fit
from .ranking import ranked_columns, ranked_features, separation_of
from .references import with_references
from .restriction import has_totals, restricted, widened
from .student import shrunk
from .teacher import Teacher


def fit_within_budget(request: Request, rng: np.random.Generator) -> Fit:
    """With or without ``n_genes``."""
    if request.budget is None:
        return fit(request, rng)
    return next(fit_panels(request, [request.budget.n_genes], rng))


def fit_panels(request: Request, sizes: Sequence[int], rng: np.random.Generator) -> Iterator[Fit]:
    """Each is the fit that its size would get alone."""
    assert request.budget is not None
    teacher = Teacher.of(request, rng)
    if not teacher.members.any():  # there is nothing to choose genes for
        yield from (_of_size(teacher.fitted, size) for size in sizes)
        return

    usable = request.source.usable
    required = np.flatnonzero(request.budget.required[usable])
    is_labelled_table = teacher.problem.table is not None and teacher.problem.has_label
    separation = separation_of(teacher, rng)
    if is_labelled_table:
        ranked = ranked_columns(teacher, required, rng)
    else:
        ranked = ranked_features(teacher, separation, required, max(sizes))

    for size in sizes:
        if has_totals(request.source):
            chosen = with_references(teacher, separation, required, ranked, size)
        else:
            chosen = np.concatenate([required, ranked])[:size]
        panel = np.isin(np.arange(len(usable)), np.flatnonzero(usable)[chosen])
        narrow = restricted(request, panel, teacher.tested)
        own_rng = deepcopy(rng)
        # A table's concepts are no programs that could be kept, so its recipe starts again.
        fitted = fit(narrow, own_rng) if is_labelled_table else shrunk(teacher, narrow, own_rng)
        yield _of_size(fitted._replace(model=widened(fitted.model, narrow)), size)


def _of_size(fitted: Fit, size: int) -> Fit:
    params = replace(fitted.model.params, n_genes=size)
    return fitted._replace(model=replace(fitted.model, params=params))
