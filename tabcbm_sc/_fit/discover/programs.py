"""Factorise class contrasts into sparse programs."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit

from ..._core.codes import centred_within, compact, means_by
from ..._core.design import Design
from ..._core.features import Features
from .contrasts import Contrasts

# The z-score from which a feature counts as part of a program.
SIGNIFICANT = 3.0
_ALIKE = 0.85
_SOLID = 20  # as from five features with a z-score of 8


@dataclass(frozen=True)
class Programs:
    """Features × programs: the signed z-score of each loading, and the case for listing the feature."""

    z: np.ndarray
    evidence: np.ndarray

    @classmethod
    def of(cls, z: np.ndarray, *, one_sided: bool) -> "Programs":
        """In a one-sided program, a feature that goes down needs twice the evidence."""
        return cls(z, np.maximum(z, -z / 2) if one_sided else np.abs(z))

    def __len__(self) -> int:
        return self.z.shape[1]

    def __add__(self, other: "Programs") -> "Programs":
        return Programs(np.hstack([self.z, other.z]), np.hstack([self.evidence, other.evidence]))

    def take(self, which: np.ndarray | slice) -> "Programs":
        return Programs(self.z[:, which], self.evidence[:, which])

    def top(self, n: int) -> np.ndarray:
        """Mark each program's best features."""
        marked = np.zeros(self.z.shape, bool)
        np.put_along_axis(marked, np.argsort(-self.evidence, axis=0, kind="stable")[:n], True, axis=0)
        return marked & (self.evidence > 0)

    def project(self, features: Features) -> np.ndarray:
        """A first score of each row."""
        return features.project(self.z * (self.top(3) | (self.top(100) & (self.evidence > SIGNIFICANT))))


def strength_of(evidence: Any) -> Any:
    """Evidence on a scale from 0 to 1, where one half is significant."""
    return expit(evidence / SIGNIFICANT - 1) * (evidence > 0)


def leading_directions(rows: np.ndarray, k: int) -> np.ndarray:
    """The first right singular vectors, as features × at most k."""
    values, vectors = np.linalg.eigh(rows @ rows.T)
    directions = rows.T @ vectors[:, ::-1][:, : min(k, max((values > 1e-9 * values[-1]).sum(), 1))]
    return directions / (np.linalg.norm(directions, axis=0) + 1e-12)


def varimax(loadings: np.ndarray) -> np.ndarray:
    """Rotate so that each feature loads on few columns."""
    size = np.linalg.norm(loadings, axis=1)
    strong = loadings[np.argsort(-size)[: 150 * loadings.shape[1]]]  # the rest hardly moves the criterion
    rotation, reached = np.eye(loadings.shape[1]), 0.0
    for _ in range(100):
        turned = strong @ rotation
        squared = turned**2
        u, values, v = np.linalg.svd(strong.T @ (turned * (squared - squared.sum(axis=0) / len(loadings))))
        rotation = u @ v
        if values.sum() <= reached * (1 + 1e-5):
            break
        reached = values.sum()
    return loadings @ rotation


def _ridge_inverse(columns: np.ndarray) -> np.ndarray:
    gram = columns.T @ columns
    return np.linalg.inv(gram + np.diag(1e-4 * np.diag(gram) + 1e-12))


def factorise(contrasts: Contrasts, k: int) -> np.ndarray:
    """Return the z-scores of at most k programs, strongest first, each pointing to its heavier tail."""
    return sparsified(contrasts, varimax(leading_directions(contrasts.effects, k)))


def sparsified(contrasts: Contrasts, loadings: np.ndarray) -> np.ndarray:
    """Regress in turn on programs and on their usage, dropping loadings that are not significant."""
    for _ in range(10):
        usage = contrasts.z @ loadings @ _ridge_inverse(loadings)
        inverse = _ridge_inverse(usage)
        loadings = contrasts.z.T @ (usage @ inverse)
        z = loadings / np.sqrt(np.diag(inverse))
        size = np.abs(z)
        loadings = loadings * (size >= np.minimum(SIGNIFICANT, 0.7 * size.max(axis=0)))
    z = z * np.where((z * z * z).sum(axis=0) < 0, -1, 1)
    return z[:, np.argsort(-(z**2 - SIGNIFICANT**2).clip(0).sum(axis=0), kind="stable")]


def count_solid(z: np.ndarray) -> int:
    """How many programs rest on more than a few borderline features, or at least are typical."""
    excess = (np.abs(z) - SIGNIFICANT - 1).clip(0).sum(axis=0)
    return int((excess >= min(_SOLID, np.median(excess) / 2)).sum())


def used_alike(contrasts: Contrasts, z: np.ndarray) -> bool:
    """Whether two programs go together in nearly all contrasts, so that their split is arbitrary."""
    loadings = z * (np.abs(z) > SIGNIFICANT)
    usage = contrasts.z @ loadings @ _ridge_inverse(loadings)
    usage /= np.linalg.norm(usage, axis=0) + 1e-9
    return bool(np.triu(usage.T @ usage, 1).max() > _ALIKE)


def split_sides(z: np.ndarray) -> Programs:
    """Make one program of the features that go up and another of those that go down."""
    sides = np.hstack([z, -z]).clip(0)
    return Programs(sides, sides)


def subcluster_programs(features: Features, design: Design, k: int, rng: np.random.Generator) -> np.ndarray:
    """Programs that vary inside classes, for more concepts than the class means can give."""
    from sklearn.cluster import kmeans_plusplus
    from sklearn.metrics import pairwise_distances_argmin
    from sklearn.utils.extmath import randomized_svd

    cells, seed = compact(design.stratum_classes), int(rng.integers(2**31))
    residuals = centred_within(features.dense(np.sort(np.argsort(-features.squares)[:1500])), cells)
    left, values, _ = randomized_svd(residuals, min(30, *residuals.shape), n_iter=2, random_state=seed)
    points = left * values
    centres = kmeans_plusplus(points, min(k + 2, len(points)), random_state=seed)[0]
    # KMeans adds up in threads, in an order that differs between runs.
    for _ in range(15):
        clusters = compact(pairwise_distances_argmin(points, centres))
        centres = means_by(points, clusters).means
    members = np.eye(len(centres), dtype=np.float32)[clusters]
    sizes = members.sum(axis=0)
    return factorise(
        Contrasts(features.sums(centred_within(members, cells).T) / np.sqrt(sizes)[:, None], sizes), k
    )
