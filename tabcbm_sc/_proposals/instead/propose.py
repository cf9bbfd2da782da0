"""Find, judge and describe other lists for one concept of a fit."""

from itertools import islice

import numpy as np
import pandas as pd

from ..._core.log import announce
from ..._data.matrix import var_positions
from ..._model.model import ON
from ..._store.proposals import Proposed, Replaced, column_names, leading_features
from ..._store.scored import ScoredMatrix
from ..scoring import standardised_chunks
from .judging import Judge
from .lists import Candidates, Substitute, screen, substitutes
from .vacancy import Vacancy, read_vacancy

# From this correlation up two scores are one concept, as they are when runs are joined.
_SAME_CONCEPT = 0.7
_FEW_ROWS = 10  # with the concept on, or off: each of them then moves a figure visibly


def propose_instead(
    fit: ScoredMatrix,
    concept: object,
    *,
    n_proposals: int,
    n_genes: int,
    mask_var: object,
    rng: np.random.Generator,
) -> Proposed:
    vacancy = read_vacancy(fit, concept, n_genes, mask_var, rng)
    candidates = screen(vacancy)
    judge = Judge(vacancy)
    lists = _close_enough(judge, candidates, n_proposals, n_genes)
    scores = _scores(vacancy, candidates, lists)
    weights = _weights(vacancy, candidates, lists)

    result = fit.result
    model = result.model
    position = vacancy.concept
    own = model.members[:, position]
    numbers = np.arange(len(lists))
    concepts = np.zeros(len(lists), int)
    described = {
        "proposal": numbers,
        "concept": concepts,
        "name": column_names(numbers, concepts, []),
        "given": False,
        "n_features": np.count_nonzero(weights, axis=0),
        "n_shared": np.count_nonzero(weights[own], axis=0),
    }
    figures = pd.DataFrame([judge.figures(score) for score in scores[vacancy.rows].T])
    baselines = pd.DataFrame(
        [
            {"name": "own list", "n_features": own.sum(), **judge.figures(vacancy.target)},
            {"name": "dropped", "n_features": 0, **judge.figures(None)},
        ]
    )
    params = {"n_proposals": n_proposals, "n_genes": n_genes, "preprocess": vacancy.source.kind}
    label = {"label_key": np.array(model.params.label_key, object)} if model.has_label else {}
    return Proposed(
        scores=scores,
        weights=_by_var(vacancy, weights),
        table=pd.DataFrame(described).join(figures),
        features=leading_features(weights, model.features),
        params=params | label,
        diagnostics=_diagnostics(vacancy, candidates),
        instead_of=Replaced(
            result.slots.key, model.id, position, result.names[position], result.titles[position]
        ),
        baselines=baselines,
    )


def _close_enough(judge: Judge, candidates: Candidates, n_proposals: int, n_genes: int) -> list[Substitute]:
    """The first lists that are still the concept. Training rows decide, so that held-out ones can judge."""
    vacancy = judge.vacancy
    strata = vacancy.strata[vacancy.rows]

    def is_close(one: Substitute) -> bool:
        return judge.correlation(one.scores(candidates.x, strata), vacancy.training) >= _SAME_CONCEPT

    lists = list(islice(filter(is_close, substitutes(vacancy, candidates, n_genes)), n_proposals))
    noun = vacancy.result.feature_noun
    title = vacancy.result.titles[vacancy.concept]
    if not lists:
        n_candidates = len(candidates.positions)
        advice = " Raise `n_genes`." if n_candidates > n_genes else ""
        raise ValueError(
            f"No list of up to {n_genes} {noun}s follows {title!r} at r ≥ {_SAME_CONCEPT}. Of those that may "
            f"be used, {n_candidates} follow it beyond the other concepts.{advice}"
        )
    if len(lists) < n_proposals:
        announce(f"Found {len(lists)} list(s) for {title!r}. The {noun}s that are left make no further one.")
    return lists


def _diagnostics(vacancy: Vacancy, candidates: Candidates) -> dict[str, int]:
    n_held = len(vacancy.validation)
    n_on = int((vacancy.target[vacancy.validation] > ON).sum())
    if min(n_on, n_held - n_on) < _FEW_ROWS:
        announce(
            f"The concept is on in {n_on} of the {n_held} held-out {vacancy.result.row_noun}s, so their "
            "figures can hardly tell the lists apart."
        )
    return {"n_candidates": len(candidates.positions), "n_held_out": n_held, "n_held_out_on": n_on}


def _scores(vacancy: Vacancy, candidates: Candidates, lists: list[Substitute]) -> np.ndarray:
    """All cells × lists."""
    scores = np.empty((len(vacancy.strata), len(lists)), np.float32)
    for rows, x in standardised_chunks(vacancy.source, vacancy.data, candidates.positions):
        unshifted = x - candidates.shifts[vacancy.batches[rows]]
        scores[rows] = np.column_stack([one.scores(unshifted, vacancy.strata[rows]) for one in lists])
    return scores


def _weights(vacancy: Vacancy, candidates: Candidates, lists: list[Substitute]) -> np.ndarray:
    """The model's features × lists."""
    weights = np.zeros((len(vacancy.result.model.usable), len(lists)), np.float32)
    features = vacancy.features[candidates.positions]
    for column, one in enumerate(lists):
        weights[features[one.members], column] = one.weights
    return weights


def _by_var(vacancy: Vacancy, weights: np.ndarray) -> np.ndarray:
    """``var`` may have lost genes or changed their order since the fit, which may have read ``raw``."""
    source = vacancy.source
    by_column = np.zeros((len(source.usable), weights.shape[1]), np.float32)
    by_column[source.usable] = weights[vacancy.features]
    columns = var_positions(vacancy.result.adata, source.matrix)
    return by_column[columns] * (columns >= 0)[:, None]
