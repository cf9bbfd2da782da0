"""Add free concepts to a label's model. Its predictor does not read them, so no prediction changes."""

from dataclasses import replace

import numpy as np

from ..._core.rows import scattered
from ..._data.splits import HELD_WITHOUT_A_LABEL
from ..._network.weights import with_more_concepts
from ..draft import Agreement, Draft
from ..problem import Problem


def beyond_label(problem: Problem, draft: Draft, n_concepts: int | None) -> Problem:
    """The same rows without their label, to find what the draft's concepts leave."""
    rows = np.arange(len(problem.rows))
    # A label is validated on too few rows to tell a weak program from none.
    n_lacking = max(round(HELD_WITHOUT_A_LABEL * len(rows)) - len(problem.validation), 0)
    validation = np.union1d(problem.validation, scattered(problem.training, n_lacking or 1))
    design = replace(problem.design, codes=np.zeros_like(rows), n_codes=1, values=None, known=None)
    return replace(
        problem,
        design=design,
        evidence=replace(problem.evidence, parts=[]),
        training=np.setdiff1d(rows, validation),
        validation=validation,
        priors=None,
        fixed_signs=None,
        n_concepts=n_concepts,
        explained_by=draft.activity_and_scores(problem, rows)[0],
    )


def with_extras(draft: Draft, extras: Draft, problem: Problem) -> Draft:
    inputs = np.union1d(draft.inputs, extras.inputs)
    weights = with_more_concepts(*(one.widened(inputs, problem).weights for one in (draft, extras)))
    agreement = None
    if draft.agreement is not None and extras.agreement is not None:
        agreement = Agreement(*map(np.hstack, zip(draft.agreement, extras.agreement, strict=True)))
    return replace(
        draft,
        weights=weights,
        inputs=inputs,
        strength=np.hstack([draft.strength, extras.strength]),
        origins=np.hstack([draft.origins, extras.origins]),
        agreement=agreement,
        n_extra=extras.k,
    )
