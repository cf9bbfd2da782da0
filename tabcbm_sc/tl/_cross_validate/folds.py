"""Divide the labelled rows into folds, and hide one fold's labels from a fit."""

import warnings
from dataclasses import replace

import numpy as np

from ..._core.args import listing
from ..._core.log import warn
from ..._data.groups import Factor
from ..._data.splits import split_rows
from ..._fit.request import Request


def assign_folds(request: Request, n_folds: int, rng: np.random.Generator) -> np.ndarray:
    """Each row's fold, with classes spread evenly and groups kept whole. -1 is never tested."""
    codes, groups = request.labels.codes, request.groups
    folds, tested = np.full(len(codes), -1), np.flatnonzero(codes >= 0)
    if groups is None:
        if request.labels.values is None:  # the only cell of a class stays in training, as in a fit
            tested = tested[np.bincount(codes[tested])[codes[tested]] > 1]
        _check_enough(n_folds, len(tested), "cells to test")
        tested = rng.permutation(tested)
        strata = [] if request.strata is None else [request.strata.codes[tested]]
        folds[tested[np.lexsort([*strata, codes[tested]])]] = np.arange(len(tested)) % n_folds
    else:
        _check_enough(n_folds, len(np.unique(groups.codes[tested])), f"groups in {listing(groups.keys)}")
        _check_enough(n_folds, np.bincount(codes[tested]).max(), "cells in the largest class")
        folds[tested] = _by_group(codes[tested], groups.codes[tested], n_folds, rng)
    _check_training_parts(request, folds, rng)
    return folds


def _check_enough(n_folds: int, available: int, what: str) -> None:
    if n_folds > available:
        raise ValueError(
            f"`n_folds` is {n_folds}, but there are only {available} {what}. Ask for fewer folds."
        )


def _by_group(codes: np.ndarray, groups: np.ndarray, n_folds: int, rng: np.random.Generator) -> np.ndarray:
    from sklearn.model_selection import StratifiedGroupKFold

    # Renumbering shuffles the groups; before scikit-learn 1.8, `shuffle=True` lost their classes.
    folds, groups = np.empty(len(codes), int), rng.permutation(groups.max() + 1)[groups]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")
        for fold, (_, rows) in enumerate(StratifiedGroupKFold(n_folds).split(codes, codes, groups)):
            folds[rows] = fold
    return folds


def _check_training_parts(request: Request, folds: np.ndarray, rng: np.random.Generator) -> None:
    """Refuse folds that cannot be fitted, before any is."""
    labels, groups, unseen = request.labels, request.groups, []
    group_codes = None if groups is None else groups.codes
    for fold in range(folds.max() + 1):
        codes = np.where(folds == fold, -1, labels.codes)
        sizes = np.bincount(codes[codes >= 0], minlength=labels.codes.max() + 1)
        unseen += np.flatnonzero(sizes == 0).tolist()
        problem = f"With `n_folds={folds.max() + 1}`, the training part of fold {fold}"
        if (sizes > 0).sum() < 2 or sizes.sum() - (sizes > 0).sum() < 2:
            raise ValueError(
                f"{problem} has one class, or too few cells to validate on. Each class needs several "
                f"{'cells' if groups is None else 'groups in `group_key`'}."
            )
        try:
            split_rows(codes, request.config.validation_fraction, rng, group_codes)
        except ValueError as error:
            raise ValueError(f"{problem} is too small; more folds leave it more groups. {error}") from None
    if unseen and labels.values is None:
        warn(
            "All cells of these classes fall in one fold, whose models never see them, so they count as "
            f"errors: {listing(labels.classes[code] for code in unseen)}."
        )


def hiding(request: Request, hidden: np.ndarray) -> tuple[Request, np.ndarray]:
    """The request with some rows unlabelled, and the original code of each class that is left."""
    labels, strata = request.labels, request.strata
    shown = (labels.codes >= 0) & ~hidden
    codes = np.full(len(shown), -1)
    kept, codes[shown] = np.unique(labels.codes[shown], return_inverse=True)
    if labels.values is None:
        labels = replace(labels, codes=codes, classes=[labels.classes[code] for code in kept])
    else:
        labels = replace(labels, codes=codes, values=np.where(shown, labels.values, np.nan))
    if strata is not None:  # a stratum of hidden rows only is unknown, as it would be in a query
        seen = np.intersect1d(strata.codes[shown], np.arange(len(strata.levels)))
        recoded = np.full(len(strata.levels) + 1, len(seen))
        recoded[seen] = np.arange(len(seen))
        strata = Factor(strata.keys, recoded[strata.codes], [strata.levels[code] for code in seen])
    return replace(request, labels=labels, strata=strata), kept
