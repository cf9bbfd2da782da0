"""Tell the cells that run a program from the others, and list the genes in which they differ."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit, ndtr

from .._core.codes import compact, indicator, means_by
from .._core.linear import leading_directions, robust_deviation
from .fdr import q_values
from .residuals import Residuals, Stratum
from .search import MEMBER_Z

_MIXTURE_STEPS = 30  # where two states can be told apart at all, their shares have settled by then
_FIRST_BAR = 2  # in the quiet side's standard deviations: the cells beyond it start as on
_REFINEMENTS = 3
_OTHER_PROGRAMS = 8  # that a score is net of
_GENE_FOLDS = 8  # a gene is tested in cells that were told apart without its fold
# Thousands of cells would show the slightest flaw in their totals. So a gene must change by more than this.
_LEAST_CHANGE = 0.05
_LIKELY = 0.5
_TINY = 1e-6

# The side of a comparison whose cells differ more among themselves is the loud one.
QUIET, LOUD, NEITHER = 0, 1, 2


class Subpopulation(NamedTuple):
    shares: np.ndarray  # of the cells that run the program, on the quiet and on the loud side
    untouched: float  # the share of the loud side's cells that are as low as the quiet side's
    z: np.ndarray  # for each gene, positive if it is higher in the cells that run the program
    q: np.ndarray


def subpopulation(residuals: Residuals, weights: np.ndarray, sides: np.ndarray) -> Subpopulation:
    """Start from a program's ``weights`` for the first genes. Only those tell the cells apart."""
    searched = residuals.of_first(len(weights))
    activity = searched.activity(weights)
    if activity[sides == LOUD].mean() < activity[sides == QUIET].mean():
        activity = -activity
    on = _chances(activity, sides)
    others = _other_programs(searched, on)
    for _ in range(_REFINEMENTS):
        changes, errors = _changes(searched, on)
        members = changes * (np.abs(changes) >= MEMBER_Z * errors)
        loadings = np.column_stack([members, others])
        activity = searched.activity(searched.weights(loadings)[:, 0])
        on = _chances(activity, sides)

    # A gene that helped to call a cell on would seem to be higher in it.
    changes, errors = _changes(residuals, on)
    folds = np.argsort(np.argsort(-np.abs(members))) % _GENE_FOLDS
    for fold in range(_GENE_FOLDS):
        genes = np.flatnonzero(folds == fold)
        without = _chances(searched.activity(searched.weights(loadings, folds != fold)[:, 0]), sides)
        changes[genes], errors[genes] = (one[genes] for one in _changes(searched, without))

    # The test of McCarthy and Smyth (2009) against a threshold.
    margin = _LEAST_CHANGE * residuals.doubling
    p = ndtr((margin - np.abs(changes)) / errors) + ndtr((-margin - np.abs(changes)) / errors)
    # Netting out the other programs could hide a change that all cells have in these genes.
    plain = searched.activity(searched.weights(members[:, None])[:, 0])
    return Subpopulation(
        shares=means_by(on[:, None], sides).means[:NEITHER, 0],
        untouched=min(_untouched(activity, sides), _untouched(plain, sides)),
        z=changes / errors,
        q=q_values(p, changes > 0, residuals.doubling / errors),
    )


def _untouched(activity: np.ndarray, sides: np.ndarray) -> float:
    """Half of such cells lie below the quiet side's median, and hardly any others (Storey 2002)."""
    return 2 * float((activity[sides == LOUD] <= np.median(activity[sides == QUIET])).mean())


def _chances(activity: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """That each cell is on, in a mixture of two normal states of which each side has its own shares."""
    quiet = activity[sides == QUIET]
    centre = np.median(quiet)
    deviation = robust_deviation(np.median(np.abs(quiet - centre))) + _TINY
    scores = (activity.astype(float) - centre) / deviation
    on = expit(_FIRST_BAR * (scores - _FIRST_BAR))
    n_cells = np.bincount(sides).clip(1)
    for _ in range(_MIXTURE_STEPS):
        low, high = (np.average(scores, weights=state + _TINY) for state in (1 - on, on))
        # With one variance for both states, a higher score is always more likely on.
        variance = (on * (scores - high) ** 2 + (1 - on) * (scores - low) ** 2).mean() + _TINY
        shares = (np.bincount(sides, on) / n_cells).clip(_TINY, 1 - _TINY)
        on = expit(logit(shares)[sides] + (high - low) * (scores - (high + low) / 2) / variance)
    return on.astype(np.float32)


def _other_programs(residuals: Residuals, on: np.ndarray) -> np.ndarray:
    """Genes × programs: how the cells that are off differ from each other."""
    stratum = residuals.stratum
    is_off = on <= max(np.median(on), _LIKELY)
    samples = compact(stratum.samples[is_off])
    roots = np.sqrt(stratum.sizes[is_off, None])
    values = residuals.values[is_off]
    levels = indicator(samples) @ (roots * values) / (indicator(samples) @ roots**2)
    return leading_directions(values - roots * levels[samples], _OTHER_PROGRAMS)


def _term(stratum: Stratum, on: np.ndarray) -> np.ndarray:
    """What being on adds to a cell's residuals, beyond its sample's mean."""
    shares = np.bincount(stratum.samples, on * stratum.sizes) / np.bincount(stratum.samples, stratum.sizes)
    return ((on - shares[stratum.samples]) * np.sqrt(stratum.sizes)).astype(np.float32)


def _changes(residuals: Residuals, on: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each gene's residual in the cells that are on, against the others of their sample, and its error."""
    term = _term(residuals.stratum, on)
    information = term @ term + _TINY
    changes = term @ residuals.values / information
    # A gene varies more where it is higher. A third of that rise gives a count's likelihood ratio test.
    squares = np.einsum("i,ij,ij->j", term**2, residuals.values, residuals.values)
    errors = np.sqrt(information + (squares - information).clip(0) / 3) / information
    return residuals.net_of_total(changes[:, None])[:, 0], errors
