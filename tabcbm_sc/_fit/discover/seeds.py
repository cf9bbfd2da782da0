"""Programs that the user asks for: annotated concepts and gene sets."""

import numpy as np

from ..._core.features import Features
from ..._stats.correlation import correlations, match
from .programs import SIGNIFICANT, Programs

_SAME = 0.7
_PRIOR_BONUS = 1.5


def seeded(
    found: Programs, features: Features, known: np.ndarray | None, priors: np.ndarray | None
) -> tuple[Programs, Programs]:
    """Return the programs that were asked for, annotated ones first, and the found ones that are left.

    A found program that is one of them stands in for it, since it is already net of the others.
    """
    asked = found.take(slice(0))
    for given, start in ((known, _from_annotations), (priors, _from_gene_sets)):
        if given is not None:
            programs, used = start(found, features, given)
            asked, found = asked + programs, found.take(np.setdiff1d(np.arange(len(found)), used))
    return asked, found


def _association(features: Features, values: np.ndarray) -> np.ndarray:
    """The z-score of each feature's correlation with each column, over the rows where that is known."""
    known = ~np.isnan(values)
    centred = np.where(known, values - np.nansum(values, axis=0) / known.sum(axis=0).clip(1), 0)
    return features.sums((centred / (np.linalg.norm(centred, axis=0) + 1e-9)).T).T.astype(float)


def _from_annotations(found: Programs, features: Features, known: np.ndarray) -> tuple[Programs, np.ndarray]:
    programs = Programs.of(_association(features, known), one_sided=False)
    r = correlations(found.project(features), known)
    own = np.abs(np.diag(correlations(programs.project(features), known)))
    ours, theirs = match(r)
    # A rare concept correlates weakly even with its own best score.
    same = np.abs(r[ours, theirs]) >= np.minimum(_SAME, 0.95 * own[theirs])
    ours, theirs = ours[same], theirs[same]
    as_good = np.abs(r[ours, theirs]) >= 0.9 * own[theirs]
    for one, other in zip(ours[as_good], theirs[as_good], strict=True):
        programs.z[:, other] = found.z[:, one] * np.sign(r[one, other])
        programs.evidence[:, other] = found.evidence[:, one]
    return programs, ours


def _from_gene_sets(found: Programs, features: Features, priors: np.ndarray) -> tuple[Programs, np.ndarray]:
    scores = features.project(priors)
    # A gene correlates with any sum that it is part of.
    own_share = features.squares[:, None] / (np.linalg.norm(scores - scores.mean(axis=0), axis=0) + 1e-9)
    z = _association(features, scores) - priors * own_share
    # Outsiders join a set that the label does not explain only if they outdo most of its members.
    bar = np.array([np.quantile(column[members], 0.9) for column, members in zip(z.T, priors.T, strict=True)])
    evidence = np.where(priors, z.clip(0) + 1e-3, z.clip(0) * SIGNIFICANT / (2 * bar.clip(SIGNIFICANT)))
    z = np.where(priors, evidence, evidence * np.sign(z))

    hits = (found.z > SIGNIFICANT) & found.top(300)
    overlap = hits.T.astype(float) @ priors
    expected = np.outer(hits.mean(axis=0), priors.sum(axis=0))
    ours, theirs = match((overlap - expected).clip(0) / np.sqrt(expected + 1))
    same = (overlap >= np.maximum(2 * expected, 0.1 * priors.sum(axis=0)).clip(2))[ours, theirs]
    for one, other in zip(ours[same], theirs[same], strict=True):
        z[:, other] = found.z[:, one]
        evidence[:, other] = found.evidence[:, one] * np.where(priors[:, other], _PRIOR_BONUS, 1)
    return Programs(z, evidence), ours[same]
