"""Give each of the teacher's concepts a list from the panel, which reproduces its activity."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import nnls

from ..._core.codes import centred_within
from ..._core.rows import ranks_from_top
from ..._stats.correlation import correlations
from ..discover.programs import SIGNIFICANT, Programs
from ..expression_recipe import most_genes
from ..problem import Problem
from ..pruning import first_of_their_kind
from .teacher import Teacher

_RIDGE = 0.3  # of standardised genes, so that those of one program share its weight
_LEAST_WEIGHT = 0.15  # of a list's largest
# With too few genes, several concepts get one score. From this r up, only the first stays.
_DUPLICATE = 0.95
_TINY = 1e-9


class Lists(NamedTuple):
    concepts: np.ndarray  # those of the teacher's that stay
    programs: Programs


def lists_of(teacher: Teacher, problem: Problem, panel: np.ndarray, origins: np.ndarray) -> Lists:
    """``problem`` has the sorted ``panel`` among the teacher's features."""
    rows = teacher.rows
    strata = problem.design.stratum_codes[rows]
    activity = centred_within(teacher.activity[rows], strata)
    x = centred_within(problem.features.dense(np.arange(len(panel)), rows), strata)
    r = correlations(x, activity)
    r_among_all = correlations(centred_within(teacher.problem.features.dense(panel, rows), strata), activity)

    # A gene that only seems to fall, because the panel's total rises, would get a false arrow.
    is_true = (r * r_among_all > 0) & (np.abs(r_among_all) * np.sqrt(len(rows)) > SIGNIFICANT)
    members = teacher.members[panel]
    is_open = (origins != "") & (np.arange(len(origins)) >= problem.n_asked)
    of_label = members.any(axis=1, keepdims=True) & problem.allowed(origins)
    allowed = is_true & np.where(is_open, of_label, members)
    is_fixed = problem.with_fixed_lists(np.zeros_like(members))
    signs = np.where(r_among_all < 0, -1, 1)
    if problem.fixed_signs is not None:
        signs[is_fixed] = problem.fixed_signs[problem.fixed_signs != 0]

    weights = _weights(x, activity, signs * allowed)
    shares = weights / (weights.max(axis=0) + _TINY)
    listed = (shares >= _LEAST_WEIGHT) & (ranks_from_top(shares) < most_genes(problem)) | is_fixed
    kept = _distinct(x @ (weights * signs * listed), listed, problem)
    listed = _with_every_gene(listed[:, kept], (np.abs(r) * allowed)[:, kept], most_genes(problem))
    shares = shares[:, kept].clip(_LEAST_WEIGHT) * listed
    programs = Programs(
        shares * signs[:, kept], SIGNIFICANT * (listed + shares), origins[kept], np.array(True)
    )
    return Lists(kept, programs)


def _weights(x: np.ndarray, activity: np.ndarray, signs: np.ndarray) -> np.ndarray:
    """Genes × concepts: the sizes of ridge weights that have these signs, or are 0 with them."""
    gram = x.T @ x / len(x) + _RIDGE * np.eye(x.shape[1])
    products = x.T @ activity / len(x)
    weights = np.zeros(signs.shape)
    for concept in np.flatnonzero(signs.any(axis=0)):
        genes = np.flatnonzero(signs[:, concept])
        turned = signs[genes, concept]
        root = cholesky(gram[np.ix_(genes, genes)] * np.outer(turned, turned))
        targets = solve_triangular(root, products[genes, concept] * turned, "T")
        weights[genes, concept], _ = nnls(root, targets)
    return weights


def _distinct(sums: np.ndarray, listed: np.ndarray, problem: Problem) -> np.ndarray:
    """The concepts that were asked for, by name or by number, and others with a score of their own."""
    if problem.n_concepts is not None:
        return np.arange(listed.shape[1])
    alike = np.abs(correlations(sums, sums)) > _DUPLICATE
    return first_of_their_kind(alike, listed.any(axis=0), problem.n_asked)


def _with_every_gene(listed: np.ndarray, likeness: np.ndarray, most: int) -> np.ndarray:
    """A gene in no list has been paid for, so it joins the likest concept that has room."""
    listed = listed.copy()
    for gene in np.flatnonzero(~listed.any(axis=1)):
        possible = likeness[gene] * (listed.sum(axis=0) < most)
        listed[gene, possible.argmax()] = possible.any()
    return listed
