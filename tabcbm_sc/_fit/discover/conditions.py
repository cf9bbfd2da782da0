"""Find the programs of a condition in the tests that it passed."""

from typing import NamedTuple

import numpy as np

from ..._evidence.evidence import Finding, PartEvidence
from ..._evidence.some_cells import are_one_program
from .contrasts import Contrasts
from .factors import are_used_alike, factorise, usage_of
from .programs import CLEAR, LEAST_FEATURES, SIGNIFICANT, SOLID, Programs, towards_heavier_tail

# A feature joins each program that explains this share of what the best one does.
_SHARE_OF_BEST = 0.5
# Features are ranked mostly by the size of their change. By size alone, programs share their largest ones.
_SIZE_WEIGHT = 0.75
_MOST_PROGRAMS = 50  # each one more is one more factorisation
_OUTSIDER_CEILING = 0.99 * SIGNIFICANT


class _List(NamedTuple):
    """Each array has an entry for each feature."""

    z: np.ndarray
    members: np.ndarray

    @property
    def signs(self) -> np.ndarray:
        return np.sign(self.z) * self.members

    def joined(self, other: "_List") -> "_List":
        """With the other's further members, turned this list's way."""
        turned = other.z if self.signs @ other.signs >= 0 else -other.z
        return _List(np.where(other.members & ~self.members, turned, self.z), self.members | other.members)


def condition_programs(evidence: PartEvidence, fdr: float, most: int | None, *, in_strata: bool) -> Programs:
    """As few as explain the findings. Each lists exactly features that pass in a comparison which uses it."""
    of_some_cells: list[_List] = []
    for finding in evidence.findings:
        if finding.share is not None:
            new = _List(finding.z.astype(float), finding.q <= fdr)
            if not _absorb(of_some_cells, new):
                of_some_cells.append(new)

    of_all_cells = []
    if findings := [finding for finding in evidence.findings if finding.share is None]:
        room = None if most is None else max(most - len(of_some_cells), 1)
        lists = _lists_of_sums(findings, fdr, room, in_strata=in_strata)
        of_all_cells = [one for one in lists if one.members.any() and not _absorb(of_some_cells, one)]

    lists = [*of_all_cells, *of_some_cells][:most]
    shape = (len(lists), len(evidence.findings[0].z))
    z = np.reshape([one.z for one in lists], shape).T
    members = np.reshape([one.members for one in lists], shape).T
    size = np.abs(z)
    case = np.where(members, SIGNIFICANT + size, size.clip(max=_OUTSIDER_CEILING))
    return Programs(z, case).explaining(evidence.part.key, settled=True)


def _absorb(lists: list[_List], new: _List) -> bool:
    """Join a list to the first of these that is the same program, if there is one."""
    for position, known in enumerate(lists):
        if are_one_program(known.members, new.members):
            lists[position] = known.joined(new)
            return True
    return False


def _lists_of_sums(findings: list[Finding], fdr: float, most: int | None, *, in_strata: bool) -> list[_List]:
    z = np.array([finding.z for finding in findings], float)
    passes = np.array([finding.q <= fdr for finding in findings])
    changed = np.flatnonzero(passes.any(axis=0))
    # Equal sizes give a weak comparison as much say in the first directions as its z-scores have.
    contrasts = Contrasts(z[:, changed], np.ones(len(z)))
    usage = usage_of(contrasts, _factors(contrasts, passes[:, changed], most or _MOST_PROGRAMS))

    # Features that pass nowhere get loadings too, which rank them.
    sizes = _SIZE_WEIGHT * np.array([finding.size for finding in findings]) + (1 - _SIZE_WEIGHT) * z
    loadings = np.linalg.lstsq(usage, sizes)[0].T
    program_z = loadings / np.sqrt(np.diag(np.linalg.pinv(usage.T @ usage)))
    members = np.zeros(program_z.shape, bool)
    for own_z, own_passes, own_usage in zip(z, passes, usage, strict=True):
        explained = np.sign(own_z[changed, None]) * own_usage * loadings[changed]
        best = explained.max(axis=1, keepdims=True)
        members[changed] |= own_passes[changed, None] & (explained > 0) & (explained >= _SHARE_OF_BEST * best)

    is_one_difference = len(z) == 1 and not in_strata and most != 1
    n_by_side = [(members & (sign * program_z > 0)).sum() for sign in (1, -1)]
    if is_one_difference and min(n_by_side) >= LEAST_FEATURES:
        program_z = np.hstack([program_z, -program_z]).clip(0)
        members = members & (program_z > 0)
    return list(map(_List, program_z.T, members.T))


def _factors(contrasts: Contrasts, passes: np.ndarray, most: int) -> np.ndarray:
    """Add programs while some comparison's passing features are far from explained."""
    loadings = factorise(contrasts, 1)
    for k in range(2, min(most, len(contrasts)) + 1):
        if not _is_unexplained(contrasts, passes, loadings).any():
            break
        more = factorise(contrasts, k)
        if more.shape[1] < k or (k > 2 and are_used_alike(contrasts, more)):
            break
        loadings = more
    return loadings


def _is_unexplained(contrasts: Contrasts, passes: np.ndarray, loadings: np.ndarray) -> np.ndarray:
    """For each comparison: whether a solid program is left of it, or most of what passed."""
    fitted = usage_of(contrasts, loadings) @ loadings.T
    left = (contrasts.z - fitted) * np.sign(contrasts.z) * passes
    # A program that rises lowers each stratum's own markers, so those need twice the evidence.
    goes_against = towards_heavier_tail(contrasts.z.T).T < 0
    is_solid = (left / (1 + goes_against) - CLEAR).clip(0).sum(axis=1) >= SOLID
    is_missed = (left > np.abs(contrasts.z) * _SHARE_OF_BEST).sum(axis=1) > passes.sum(axis=1) / 2
    return is_solid | is_missed
