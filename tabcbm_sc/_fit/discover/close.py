"""Spend more programs where classes are still confused."""

import numpy as np

from ..._core.codes import compact, means_by
from ..._core.design import Design
from ..._core.features import Features
from ..._stats.prediction import confusion
from .contrasts import Contrasts
from .programs import SIGNIFICANT, Programs

# A pair is worth a program if this share of its rows is confused, and some feature would help.
_CONFUSED = 0.05
_SHARED = 3  # pairs with no class in common


def close_class_programs(
    found: Programs, features: Features, design: Design, contrasts: Contrasts
) -> Programs:
    """For the most confused pairs of classes, the difference that the found programs do not cover."""
    codes = compact(design.codes)
    z: list[np.ndarray] = []
    if len(contrasts.z) <= 2:
        return found.take(slice(0))
    sizes, mistakes = np.bincount(codes), _confusion(found.project(features), codes)
    mistakes = np.triu(mistakes + mistakes.T, 1)
    effects = contrasts.z / np.sqrt(contrasts.sizes)[:, None]
    covered = found.z * (found.top(100) & (found.evidence > SIGNIFICANT))
    pairs: list[tuple[np.intp, np.intp]] = []
    nearest: list[np.intp] = []
    for pair in np.argsort(-mistakes, axis=None)[: len(sizes)]:
        a, b = np.unravel_index(pair, mistakes.shape)
        if len(z) >= max(len(found) // 2, 1) or mistakes[a, b] < _CONFUSED * (sizes[a] + sizes[b]):
            continue
        difference = (effects[a] - effects[b]) / np.sqrt(1 / sizes[a] + 1 / sizes[b])
        left = difference - covered @ np.linalg.lstsq(covered, difference)[0]
        if (np.minimum(np.abs(left), np.abs(difference)) > SIGNIFICANT + 1).any():
            theirs = found.z[clear := np.abs(difference) > SIGNIFICANT]
            nearest.append(
                (np.abs(difference[clear] @ theirs) / (np.linalg.norm(theirs, axis=0) + 1e-9)).argmax()
            )
            pairs.append((a, b))
            z.append(difference * np.sign((difference**3).sum()))
            covered = np.column_stack([covered, difference * clear])
    # A weak program that all types share confuses a pair inside each type, and is still one program.
    alike = [np.array(pairs)[np.equal(nearest, one)] for one in nearest]
    shared = [len(some) >= _SHARED and len(np.unique(some)) == some.size for some in alike]
    z = [one for one, repeats in zip(z, shared, strict=True) if not repeats]
    return Programs.of(np.array(z).reshape(-1, len(found.z)).T, one_sided=False)


def _confusion(scores: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Count true × nearest classes, by Mahalanobis distance."""
    scores = scores / (scores.std(axis=0) + 1e-9)
    means, sizes = means_by(scores, codes)
    residuals = scores - means[codes]
    kernel = np.linalg.solve(residuals.T @ residuals / len(codes) + 1e-3 * np.eye(scores.shape[1]), means.T)
    nearest = (scores @ kernel - (means.T * kernel).sum(axis=0) / 2).argmax(axis=1)
    return confusion(codes, nearest, len(sizes))
