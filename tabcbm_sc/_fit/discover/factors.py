"""Factorise class contrasts as usage × loadings, with sparse loadings."""

import numpy as np

from ..._core.linear import leading_directions, varimax
from ..._evidence.sparse import sparse_z, usage_weights
from .contrasts import Contrasts
from .programs import SIGNIFICANT, towards_heavier_tail

# With such a cosine between two programs' usages, the data hardly say which gene is whose.
_USED_ALIKE = 0.85


def factorise(contrasts: Contrasts, k: int) -> np.ndarray:
    """Return the z-scores of at most k programs, strongest first, each pointing to its heavier tail."""
    return sparsified(contrasts, varimax(leading_directions(contrasts.shrunk_effects, k)))


def sparsified(contrasts: Contrasts, loadings: np.ndarray) -> np.ndarray:
    """The z-scores of sparse loadings near these, strongest first, each pointing to its heavier tail."""
    z = sparse_z(contrasts.z, loadings, SIGNIFICANT)
    strength = (z**2 - SIGNIFICANT**2).clip(0).sum(axis=0)
    return towards_heavier_tail(z)[:, np.argsort(-strength, kind="stable")]


def are_used_alike(contrasts: Contrasts, z: np.ndarray) -> bool:
    """Whether two programs go together in nearly all contrasts, so that their split is arbitrary."""
    usage = usage_of(contrasts, z * (np.abs(z) > SIGNIFICANT))
    usage /= np.linalg.norm(usage, axis=0) + 1e-9
    cosines = np.triu(usage.T @ usage, 1)
    return bool(cosines.max() > _USED_ALIKE)


def usage_of(contrasts: Contrasts, loadings: np.ndarray) -> np.ndarray:
    """Contrasts × programs, by least squares."""
    return contrasts.z @ usage_weights(loadings)
