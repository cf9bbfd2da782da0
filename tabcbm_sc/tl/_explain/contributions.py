"""Explain the predictions of a stored model, one chunk of rows at a time."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ..._core.log import warn
from ..._model.label_predictor import LabelPredictor
from ..._model.query import own_scorer
from ..._network.weights import HARD
from ..._store.read import Result
from ..._store.slots import MEMBER, REST
from . import attribution

_CHUNK_ROWS = 16_384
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


def explained(
    result: Result, rows: np.ndarray, versus: int | None, n_top: int | None, *, by_feature: bool
) -> tuple[Explained, np.ndarray]:
    """Explain the sorted ``rows``. Also return the names of the terms."""
    model = result.uns["model"]
    if by_feature:
        names = result.features[model["inputs"]]
        listed = (result.masks[model["inputs"]] >= MEMBER).any(axis=1)
        # Soft masks let every feature through a little. With no mask at all, a cell still needs a row.
        is_soft = (model["weights"]["gates"]["logits"][~listed] > -HARD).any()
        has_rest, chunks = is_soft or not listed.any(), _by_feature(result, rows)
    else:
        names, listed = np.array(result.names, object), np.ones(len(result.names), bool)
        has_rest, chunks = False, _by_concept(result, rows)
    parts = []
    for attribute, predictor, some, values, baseline, strata in chunks:
        outputs = predictor.outputs(result.scores[some], strata)
        predicted, against, contrast, shift = _contrast(model["output"], outputs, versus)
        contributions, start, end = attribute(predictor, values, baseline, strata, contrast)
        ranked = _ranked(contributions, np.flatnonzero(listed), n_top, has_rest)
        parts.append(Explained(predicted, against, start + shift, end + shift, *ranked))
    return Explained(*(np.concatenate(one) for one in zip(*parts, strict=True))), np.append(names, REST)


def _by_concept(result: Result, rows: np.ndarray) -> Iterator[tuple[Any, ...]]:
    head, means = LabelPredictor(result), np.asarray(result.uns["model"]["score_means"])
    # A stratum without training rows has no mean of its own.
    trained = means.any(axis=1, keepdims=True)
    means = np.where(trained, means, means.sum(axis=0) / max(int(trained.sum()), 1))
    for some in np.split(rows, range(_CHUNK_ROWS, len(rows), _CHUNK_ROWS)):
        strata = None if head.strata is None else head.strata[some]
        baseline = means[some * 0 if strata is None else strata]
        yield attribution.by_concept, head.predictor, some, result.scores[some], baseline, strata


def _by_feature(result: Result, rows: np.ndarray) -> Iterator[tuple[Any, ...]]:
    scorer, means = own_scorer(result.adata, result.uns), np.asarray(result.uns["model"]["input_means"])
    drifted = 0
    for some, chunk in scorer.reader.matrix.chunks(rows):
        x, strata = scorer.inputs(some, chunk).x, scorer.strata_of(some)
        drifted += (
            (np.abs(scorer.predictor.scores(x, strata) - result.scores[some]) > _DRIFT).any(axis=1).sum()
        )
        yield (
            attribution.by_input,
            scorer.predictor,
            some,
            x,
            means[some * 0 if strata is None else strata],
            strata,
        )
    if drifted:
        warn(
            f"{scorer.reader.matrix.source} no longer gives the stored scores for {drifted} of these "
            "cells, as happens when genes are removed or values changed. The log-odds are those of the "
            "matrix as it is now. `tl.predict(adata, adata)` brings the stored results up to date."
        )


def _contrast(output: Any, outputs: np.ndarray, versus: int | None) -> tuple[np.ndarray, ...]:
    """The two classes of each row, and its log-odds as weights of the outputs and a constant."""
    scale, shift = np.asarray(output["scale"], float), np.asarray(output["shift"], float)
    logits, rows = outputs * scale + shift, np.arange(len(outputs))
    predicted, signs = logits.argmax(axis=1), np.zeros(outputs.shape)
    logits[rows, predicted] = -np.inf
    against = logits.argmax(axis=1) if versus is None else np.full(len(rows), versus)
    signs[rows, predicted] = 1
    signs[rows, against] -= outputs.shape[1] > 1  # a regression has its one value, against nothing
    return predicted, against, signs * scale, signs @ shift


def _ranked(
    contributions: np.ndarray, listed: np.ndarray, n_top: int | None, has_rest: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Order each row's listed terms by size. The sum of all others comes last."""
    terms = np.broadcast_to(listed, (len(contributions), len(listed)))
    if n_top is not None and n_top < len(listed):
        terms, has_rest = listed[np.argpartition(-np.abs(contributions[:, listed]), n_top)[:, :n_top]], True
    values = np.take_along_axis(contributions, terms, axis=1)
    order = np.argsort(-np.abs(values), axis=1, kind="stable")
    terms, values = (np.take_along_axis(one, order, axis=1) for one in (terms, values))
    if has_rest:
        terms = np.pad(terms, ((0, 0), (0, 1)), constant_values=-1)
        values = np.column_stack([values, contributions.sum(axis=1) - values.sum(axis=1)])
    return terms.astype(np.int32), values
