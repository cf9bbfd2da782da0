"""Explain the predictions of a stored model, one chunk of rows at a time."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..._core.rows import blocks
from ..._model.parts import Calibration
from ..._network.weights import is_hard
from ..._store.read import Result
from ..._store.slots import REST
from . import attribution
from .attribution import Path

_CHUNK_ROWS = 16_384  # bounds the arrays of rows × classes
# How far a score from the matrix may lie from the stored one before the user is told.
_DRIFT = 0.05


class Explained(NamedTuple):
    """Each array has a row for each cell."""

    predicted: np.ndarray  # class codes, which mean nothing in a regression
    versus: np.ndarray
    baseline: np.ndarray
    log_odds: np.ndarray
    terms: np.ndarray  # positions in the names, where -1 is the rest
    contributions: np.ndarray


class _Contrast(NamedTuple):
    """Each row's log-odds of one class against another, as Σ weights · outputs + constant."""

    predicted: np.ndarray
    versus: np.ndarray
    weights: np.ndarray
    constant: np.ndarray


def explained(
    result: Result, rows: np.ndarray, versus: int | None, n_top: int | None, *, by_feature: bool
) -> tuple[Explained, np.ndarray]:
    """Explain the sorted ``rows``. Also return the names of the terms."""
    model = result.model
    assert model.calibration is not None
    if by_feature:
        names = model.features.symbols[model.inputs]
        listed = np.flatnonzero(model.listed[model.inputs])
        # Soft masks let every feature through a little. With no mask at all, a cell still needs a row.
        has_rest = len(listed) < len(names) and not (len(listed) and is_hard(model.weights))
        paths = _paths_of_inputs(result, rows)
    else:
        names = np.array(result.names, object)
        listed = np.arange(len(names))
        has_rest = False
        paths = _paths_of_scores(result, rows)

    attribute = attribution.by_input if by_feature else attribution.by_concept
    by_chunk = []
    for some, path in paths:
        contrast = _contrast(model.calibration, model.outputs(result.scores[some], path.strata), versus)
        found = attribute(model.weights, path, contrast.weights)
        terms, contributions = _ranked(found.contributions, listed, n_top, has_rest)
        baseline = found.start + contrast.constant
        log_odds = found.end + contrast.constant
        by_chunk.append(
            Explained(contrast.predicted, contrast.versus, baseline, log_odds, terms, contributions)
        )
    joined = Explained(*(np.concatenate(arrays) for arrays in zip(*by_chunk, strict=True)))
    return joined, np.append(names, REST)


def _from_means(means: np.ndarray, values: np.ndarray, strata: np.ndarray | None) -> Path:
    """Each row's path starts at the mean of its stratum."""
    codes = np.zeros(len(values), np.intp) if strata is None else strata
    return Path(means[codes], values, strata)


def _paths_of_scores(result: Result, rows: np.ndarray) -> Iterator[tuple[np.ndarray, Path]]:
    for block in blocks(len(rows), _CHUNK_ROWS):
        some = rows[block]
        yield some, _from_means(result.model.score_means, result.scores[some], result.strata_of(some))


def _paths_of_inputs(result: Result, rows: np.ndarray) -> Iterator[tuple[np.ndarray, Path]]:
    bound = result.bound()
    n_drifted = 0
    for some, chunk in bound.matrix.chunks(rows):
        x, _ = bound.inputs(some, chunk)
        strata = bound.strata_of(some)
        drift = np.abs(result.model.scores(x, strata) - result.scores[some])
        n_drifted += (drift > _DRIFT).any(axis=1).sum()
        yield some, _from_means(result.model.input_means, x, strata)
    if n_drifted:
        raise ValueError(
            f"{bound.matrix.source} no longer gives the stored scores for {n_drifted} of these "
            "cells, as happens when genes are removed or values changed. `tl.predict(adata, adata)` "
            "brings the stored results up to date."
        )


def _contrast(calibration: Calibration, outputs: np.ndarray, versus: int | None) -> _Contrast:
    logits = calibration.apply(outputs)
    rows = np.arange(len(outputs))
    predicted = logits.argmax(axis=1)
    logits[rows, predicted] = -np.inf
    against = logits.argmax(axis=1) if versus is None else np.full(len(rows), versus)
    signs = np.zeros(outputs.shape)
    signs[rows, predicted] = 1
    if outputs.shape[1] > 1:  # a regression has its one value, against nothing
        signs[rows, against] -= 1
    return _Contrast(predicted, against, signs * calibration.scale, (signs * calibration.shift).sum(axis=1))


def _ranked(
    contributions: np.ndarray, listed: np.ndarray, n_top: int | None, has_rest: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Order each row's listed terms by size. The sum of all others comes last."""
    terms = np.broadcast_to(listed, (len(contributions), len(listed)))
    if n_top is not None and n_top < len(listed):
        largest = np.argpartition(-np.abs(contributions[:, listed]), n_top)[:, :n_top]
        terms = listed[largest]
        has_rest = True
    values = np.take_along_axis(contributions, terms, axis=1)
    order = np.argsort(-np.abs(values), axis=1, kind="stable")
    terms = np.take_along_axis(terms, order, axis=1)
    values = np.take_along_axis(values, order, axis=1)
    if has_rest:
        terms = np.pad(terms, ((0, 0), (0, 1)), constant_values=-1)
        values = np.column_stack([values, contributions.sum(axis=1) - values.sum(axis=1)])
    return terms.astype(np.int32), values
