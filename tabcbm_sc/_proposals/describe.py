"""Describe the chosen bottlenecks as they are stored. A *column* is one concept of one proposal."""

import numpy as np
import pandas as pd
from scipy.special import expit

from .._core.log import announce
from .._store.proposals import Proposed, column_names, leading_features
from .bottleneck import with_ones_last
from .inputs import Inputs
from .search import Pool


def describe(inputs: Inputs, chosen: Pool) -> Proposed:
    """Score every cell, with a column for each given and each needed concept of each proposal."""
    request = inputs.request
    n_proposals = len(chosen.weights)
    if n_proposals < request.n_proposals:
        announce(
            f"Found {n_proposals} distinct proposal(s) with an accuracy of at least "
            f"{chosen.min_accuracy:.1%}. A lower `min_accuracy` may admit more."
        )
    given_weights = np.broadcast_to(inputs.given_weights, (n_proposals, *inputs.given_weights.shape))
    all_weights = np.concatenate([given_weights, _oriented(inputs, chosen.weights)], axis=1)
    given_kept = np.ones(given_weights.shape[:2], bool)
    kept = np.concatenate([given_kept, chosen.needed], axis=1)
    weights = all_weights[kept]

    table = _table(kept, chosen.accuracy, list(request.given))
    scores = _scores(inputs, weights, table)
    by_feature = _by_feature(inputs, weights, scores)
    return Proposed(
        scores=scores,
        weights=by_feature,
        table=table,
        features=leading_features(by_feature, request.names),
        params=request.params,
        diagnostics=chosen.diagnostics,
    )


def _oriented(inputs: Inputs, weights: np.ndarray) -> np.ndarray:
    """A concept is on where its leading genes are up; in a table, on its rarer side."""
    if inputs.is_table:
        is_on = weights @ with_ones_last(inputs.x).T > 0
        negate = is_on.mean(axis=2) > 0.5
    else:
        # Cubes keep the sign, and let the largest weights decide.
        negate = (weights[..., :-1] ** 3).sum(axis=2) < 0
    return np.where(negate[..., None], -weights, weights)


def _table(kept: np.ndarray, accuracy: np.ndarray, given: list[str]) -> pd.DataFrame:
    """A row for each column. ``kept`` marks them among proposals × concepts."""
    proposals, _ = np.nonzero(kept)
    places_in_proposal = kept.cumsum(axis=1) - 1
    concepts = places_in_proposal[kept]
    return pd.DataFrame(
        {
            "proposal": proposals,
            "concept": concepts,
            "accuracy": accuracy[proposals],
            "name": column_names(proposals, concepts, given),
            "given": concepts < len(given),
        }
    )


def _scores(inputs: Inputs, weights: np.ndarray, table: pd.DataFrame) -> np.ndarray:
    """Cells × columns. Given concepts keep their annotations."""
    is_given = table["given"].to_numpy()
    given_concepts = table["concept"].to_numpy()[is_given]
    scores = np.empty((len(inputs.request.given), len(table)), np.float32)
    for rows, x in inputs.chunks():
        chunk_scores = expit(with_ones_last(x) @ weights.T)
        chunk_scores[:, is_given] = inputs.given(rows, x)[:, given_concepts]
        scores[rows] = chunk_scores
    return scores


def _by_feature(inputs: Inputs, weights: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """All features × columns: weights, or correlations if the concepts read a representation."""
    request = inputs.request
    by_feature = np.zeros((len(request.features.usable), len(weights)), np.float32)
    if request.representation is None:
        by_feature[inputs.columns] = weights[:, :-1].T
    else:
        by_feature[request.features.usable] = inputs.correlations(scores)
    return by_feature
