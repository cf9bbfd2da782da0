"""Divide the labelled rows into folds, and hide one fold's labels from a fit."""

import warnings
from dataclasses import replace

import numpy as np

from ..._core.args import listing
from ..._core.log import warn
from ..._data.groups import Factor
from ..._data.splits import split_rows
from ..._fit.request import Request

_NEVER_TESTED = -1


def assign_folds(request: Request, n_folds: int, rng: np.random.Generator) -> np.ndarray:
    """Each row's fold, with classes spread evenly and groups kept whole. -1 is never tested."""
    donors = request.study.donors
    if donors is None:
        folds = _by_cell(request, n_folds, rng)
    else:
        folds = _by_group(request.labels.codes, donors, n_folds, rng)
    _check_training_parts(request, folds, rng)
    return folds


def _by_cell(request: Request, n_folds: int, rng: np.random.Generator) -> np.ndarray:
    """Sort the cells by class, then by stratum, then at random, and deal them out in turn."""
    codes = request.labels.codes
    tested = np.flatnonzero(codes >= 0)
    if request.labels.values is None:  # the only cell of a class stays in training, as in a fit
        class_sizes = np.bincount(codes[tested])
        tested = tested[class_sizes[codes[tested]] > 1]
    _check_enough(n_folds, len(tested), "cells to test")

    tested = rng.permutation(tested)
    strata = [] if request.strata is None else [request.strata.codes[tested]]
    order = np.lexsort([*strata, codes[tested]])
    folds = np.full(len(codes), _NEVER_TESTED)
    folds[tested[order]] = np.arange(len(tested)) % n_folds
    return folds


def _by_group(codes: np.ndarray, groups: Factor, n_folds: int, rng: np.random.Generator) -> np.ndarray:
    from sklearn.model_selection import StratifiedGroupKFold

    tested = np.flatnonzero(codes >= 0)
    classes = codes[tested]
    group_codes = groups.codes[tested]
    _check_enough(n_folds, len(np.unique(group_codes)), f"groups in {listing(groups.keys)}")
    _check_enough(n_folds, int(np.bincount(classes).max()), "cells in the largest class")

    # Renumbering shuffles the groups; before scikit-learn 1.8, `shuffle=True` lost their classes.
    shuffled = rng.permutation(group_codes.max() + 1)[group_codes]
    folds = np.full(len(codes), _NEVER_TESTED)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")
        splits = StratifiedGroupKFold(n_folds).split(classes, classes, shuffled)
        for fold, (_, held) in enumerate(splits):
            folds[tested[held]] = fold
    return folds


def _check_enough(n_folds: int, available: int, what: str) -> None:
    if n_folds > available:
        raise ValueError(
            f"`n_folds` is {n_folds}, but there are only {available} {what}. Ask for fewer folds."
        )


def _check_training_parts(request: Request, folds: np.ndarray, rng: np.random.Generator) -> None:
    """Refuse folds that cannot be fitted, before any is."""
    labels = request.labels
    groups = None if request.groups is None else request.groups.codes
    n_folds = folds.max() + 1
    unseen = []
    for fold in range(n_folds):
        codes = np.where(folds == fold, -1, labels.codes)
        sizes = np.bincount(codes[codes >= 0], minlength=labels.codes.max() + 1)
        unseen += np.flatnonzero(sizes == 0).tolist()
        n_classes = np.count_nonzero(sizes)
        n_spare = sizes.sum() - n_classes  # each class keeps a cell in training
        subject = f"With `n_folds={n_folds}`, the training part of fold {fold}"
        if n_classes < 2 or n_spare < 2:
            raise ValueError(
                f"{subject} has one class, or too few cells to validate on. Each class needs several "
                f"{'cells' if groups is None else 'groups in `group_key`'}."
            )
        try:
            split_rows(
                np.where(codes < 0, -1, request.split_codes), request.config.validation_fraction, rng, groups
            )
        except ValueError as error:
            raise ValueError(f"{subject} is too small; more folds leave it more groups. {error}") from None
    if unseen and labels.values is None:
        warn(
            "All cells of these classes fall in one fold, whose models never see them, so they count as "
            f"errors: {listing(labels.classes[code] for code in unseen)}."
        )


def hiding(request: Request, hidden: np.ndarray) -> tuple[Request, np.ndarray]:
    """The request with the marked rows unlabelled, and the original code of each class that is left."""
    labels = request.labels
    shown = (labels.codes >= 0) & ~hidden
    kept, renumbered = np.unique_inverse(labels.codes[shown])
    codes = np.full(len(shown), -1)
    codes[shown] = renumbered
    if labels.values is None:
        labels = replace(labels, codes=codes, classes=[labels.classes[code] for code in kept])
    else:
        labels = replace(labels, codes=codes, values=np.where(shown, labels.values, np.nan))
    strata = None if request.strata is None else _known_from(request.strata, shown)
    return replace(request, labels=labels, study=replace(request.study, strata=strata)), kept


def _known_from(strata: Factor, shown: np.ndarray) -> Factor:
    """A stratum of hidden rows only is unknown, as it would be in a query."""
    n_levels = len(strata.levels)
    seen = np.intersect1d(strata.codes[shown], np.arange(n_levels))
    new_codes = np.full(n_levels + 1, len(seen))
    new_codes[seen] = np.arange(len(seen))
    return Factor(strata.keys, new_codes[strata.codes], [strata.levels[code] for code in seen])
