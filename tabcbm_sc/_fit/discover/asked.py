"""Programs that the user asks for: annotated concepts and gene sets."""

from functools import partial
from typing import NamedTuple

import numpy as np

from ..._core.features import Features
from ..._stats.correlation import correlations, match
from .programs import SIGNIFICANT, Programs

# A found program is an annotated concept from this |r| up. A rare concept correlates weakly even with its own
# best score, so this share of that r is enough too.
_SAME = 0.7
_SAME_SHARE = 0.95
# A found program is net of the others, so it is preferred even if it reaches only this share of that r.
_GOOD_ENOUGH_SHARE = 0.9

# Outsiders join a set that the label does not explain only if they reach twice this quantile of its members.
_MEMBER_QUANTILE = 0.9
_OUTSIDER_FACTOR = 2
_LEAST_MEMBER_EVIDENCE = 1e-3  # keeps every member a candidate
# A found program is a gene set if its best rising genes hold a tenth of the set, twice what chance would.
_COMPARED_GENES = 300
_LEAST_SHARE_OF_SET = 0.1
_LEAST_ENRICHMENT = 2
_LEAST_OVERLAP = 2
_MEMBER_BONUS = 1.5  # on the evidence of the set's genes in such a program: z = 2 is then significant
_TINY = 1e-9


class _Start(NamedTuple):
    programs: Programs
    recognised: np.ndarray  # the positions of the found programs that are among them


def asked_and_free(
    found: Programs,
    features: Features,
    known: np.ndarray | None,
    priors: np.ndarray | None,
    *,
    sets_may_grow: bool = True,
    fixed_signs: np.ndarray | None = None,
) -> tuple[Programs, np.ndarray]:
    """Return the programs that were asked for, annotated ones first, and the other found ones' positions.

    A found program that is one of them stands in for it, since it is already net of the others. Any other
    gene set gets outsiders only if ``sets_may_grow``.
    """
    asked = Programs.blank(features.n_features, 0)
    left = np.arange(len(found))
    from_sets = partial(_from_gene_sets, may_grow=sets_may_grow, fixed_signs=fixed_signs)
    for given, start_from in ((known, _from_annotations), (priors, from_sets)):
        if given is not None:
            start = start_from(found.take(left), features, given)
            asked += start.programs
            left = np.delete(left, start.recognised)
    return asked, left


def association(features: Features, values: np.ndarray) -> np.ndarray:
    """Features × columns: the z-score r · √n of each correlation, over the rows where the column is known."""
    is_known = ~np.isnan(values)
    means = np.nansum(values, axis=0) / is_known.sum(axis=0).clip(1)
    centred = np.where(is_known, values - means, 0)
    of_unit_length = centred / (np.linalg.norm(centred, axis=0) + _TINY)
    return features.sums(of_unit_length.T).T.astype(float)


def _from_annotations(found: Programs, features: Features, known: np.ndarray) -> _Start:
    programs = Programs.of(association(features, known), one_sided=False)
    own_r = np.abs(np.diag(correlations(programs.project(features), known)))
    r = correlations(found.project(features), known)
    recognised = []
    for program, concept in zip(*match(r), strict=True):
        size = abs(r[program, concept])
        if size < min(_SAME, _SAME_SHARE * own_r[concept]):
            continue
        recognised.append(program)
        if size >= _GOOD_ENOUGH_SHARE * own_r[concept]:
            programs.z[:, concept] = found.z[:, program] * np.sign(r[program, concept])
            programs.evidence[:, concept] = found.evidence[:, program]
    return _Start(programs, np.array(recognised, int))


def _from_gene_sets(
    found: Programs, features: Features, priors: np.ndarray, *, may_grow: bool, fixed_signs: np.ndarray | None
) -> _Start:
    programs = _coexpressed_with(priors, features)
    if not may_grow:
        programs = Programs(programs.z * priors, programs.evidence * priors)
    recognised, gene_sets = _overlapping(found, priors)
    bonus = np.where(priors[:, gene_sets], _MEMBER_BONUS, 1)
    programs.z[:, gene_sets] = found.z[:, recognised]
    programs.evidence[:, gene_sets] = found.evidence[:, recognised] * bonus
    return _Start(programs if fixed_signs is None else of_fixed_lists(fixed_signs, features), recognised)


def of_fixed_lists(signs: np.ndarray, features: Features) -> Programs:
    """Programs of exactly the features with a sign. Rising ones count more if they rise together."""
    rises = signs > 0
    sizes = np.zeros(signs.shape)
    has_rising = rises.any(axis=0)
    sizes[:, has_rising] = _coexpressed_with(rises[:, has_rising], features).z * rises[:, has_rising]
    return Programs.of(sizes.clip(SIGNIFICANT) * signs, one_sided=False)


def _coexpressed_with(priors: np.ndarray, features: Features) -> Programs:
    """Weigh each gene by how it rises with the sum of a set's other genes."""
    sums = features.project(priors)
    # A gene correlates with any sum that it is part of.
    own_share = features.squares[:, None] / (np.linalg.norm(sums - sums.mean(axis=0), axis=0) + _TINY)
    rise = (association(features, sums) - priors * own_share).clip(0)
    by_set = zip(rise.T, priors.T, strict=True)
    of_members = np.array([np.quantile(column[members], _MEMBER_QUANTILE) for column, members in by_set])
    outsiders_bar = _OUTSIDER_FACTOR * of_members.clip(SIGNIFICANT)
    evidence = np.where(priors, rise + _LEAST_MEMBER_EVIDENCE, rise * SIGNIFICANT / outsiders_bar)
    return Programs.of(evidence, one_sided=False)


def _overlapping(found: Programs, priors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Match programs and gene sets one to one; return the positions of the pairs that share enough genes."""
    rising = (found.z > SIGNIFICANT) & found.top(_COMPARED_GENES)
    set_sizes = priors.sum(axis=0)
    overlap = rising.T.astype(float) @ priors
    expected = np.outer(rising.mean(axis=0), set_sizes)
    programs, gene_sets = match((overlap - expected).clip(0) / np.sqrt(expected + 1))  # Poisson z-scores
    needed = np.maximum(_LEAST_ENRICHMENT * expected, _LEAST_SHARE_OF_SET * set_sizes).clip(_LEAST_OVERLAP)
    is_same = (overlap >= needed)[programs, gene_sets]
    return programs[is_same], gene_sets[is_same]
