"""Point out the concepts that may be technical, and the lists that are only the top of a longer one."""

import numpy as np

from .._core.codes import centred_within
from .._data.families import FAMILIES, in_families
from .._model.model import Model
from .._stats.correlation import correlations
from .._store.gene_lists import gene_weights
from .discover.programs import SIGNIFICANT, strength_of
from .draft import Draft
from .expression_recipe import most_genes
from .problem import Problem
from .start import evidence_bar

_FLAGGED_FAMILIES = ("ribosomal", "mitochondrial", "sex")
_DEPTH_R = 0.7  # inside the classes; depth then explains half of a concept's variance there
_DEPTH_ROWS = 5000  # give that r to ±0.01


def flags_of(problem: Problem, draft: Draft, model: Model) -> np.ndarray:
    """For each concept: the family that has most of its genes or of its score, or "depth", or ""."""
    flags = np.where(_follows_depth(problem, draft), "depth", "").astype(object)
    members = model.members
    # A gene's part in the variance of its concept's activity.
    parts = np.nan_to_num(np.abs(gene_weights(model) * model.loadings))
    for family in _FLAGGED_FAMILIES:
        is_in = in_families(model.features.symbols, FAMILIES[family])
        for amounts in (members, parts):
            flags[amounts[is_in].sum(axis=0) > amounts.sum(axis=0) / 2] = family
    return flags


def are_capped(problem: Problem, draft: Draft) -> np.ndarray:
    """Whether more genes had the evidence for a concept's list than it had room for."""
    bar = strength_of(evidence_bar(SIGNIFICANT, problem.sparsity))
    n_eligible = ((draft.strength > bar) & problem.allowed(draft.origins)).sum(axis=0)
    return (n_eligible > most_genes(problem)) & draft.is_found & ~problem.are_fixed(draft.k)


def _follows_depth(problem: Problem, draft: Draft) -> np.ndarray:
    """Kinds of cells truly differ in depth, so only what is left inside the classes counts."""
    rows = problem.some_training(_DEPTH_ROWS)
    depth = problem.depth_of(problem.features.take(rows))[:, :1]
    classes = problem.design.stratum_classes[rows]
    activity = draft.activity_and_scores(problem, rows)[0]
    r = correlations(centred_within(activity, classes), centred_within(depth, classes))
    return (np.abs(r) > _DEPTH_R).any(axis=1)
