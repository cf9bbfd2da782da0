"""Six clusters on a circle, whose alternating label has several explanations."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from .._core.args import Seed, generator, whole_number
from ._truth import numbered, with_truth

if TYPE_CHECKING:
    from anndata import AnnData

_N_CLUSTERS = 6
# Of a cluster on the unit circle: tight enough for a straight line to cut off any one of them.
_SPREAD = 0.07


def hexagon(*, n_obs: int = 1200, rng: Seed = 0) -> AnnData:
    """Simulate six clusters on a circle, with a label that alternates around it.

    Straight lines cut the clusters in 15 ways. No two cuts explain the label by a logistic regression,
    and six different triples do, which makes this a test of :func:`~tabcbm_sc.tl.propose_concepts`.

    Parameters
    ----------
    n_obs
        Number of rows, shared equally among the clusters.
    rng
        Seed or generator.

    Returns
    -------
    A table of two features with float32 ``X`` and:

    ``obs["label"]``, ``obs["cluster"]``
        The cluster's number modulo 2, and the number; categorical.
    ``obsm["concepts"]``
        DataFrame of 0 and 1 for the 15 cuts, named by the clusters that they enclose: ``cut_0``,
        ``cut_01``, ``cut_012`` and so on.
    ``varm["concept_masks"]``
        Boolean array, features × concepts; all true.
    """
    n_obs = whole_number("n_obs", n_obs)
    rng = generator(rng)
    clusters = rng.permutation(n_obs) % _N_CLUSTERS
    angles = 2 * np.pi * clusters / _N_CLUSTERS
    centres = np.column_stack([np.cos(angles), np.sin(angles)])
    points = centres + _SPREAD * rng.standard_normal((n_obs, 2))
    cuts = _cuts()
    adata = with_truth(
        points.astype(np.float32),
        labels=clusters % 2,
        is_on=np.column_stack([np.isin(clusters, cut) for cut in cuts]),
        masks=np.ones((2, len(cuts))),
        names=["cut_" + "".join(map(str, cut)) for cut in cuts],
        obs_prefix="row",
        var_prefix="feature",
    )
    adata.obs["cluster"] = numbered(clusters)
    return adata


def _cuts() -> list[np.ndarray]:
    """The clusters on one side of each straight cut."""
    firsts = range(_N_CLUSTERS)
    half = _N_CLUSTERS // 2
    singles = [_neighbours(first, 1) for first in firsts]
    pairs = [_neighbours(first, 2) for first in firsts]
    halves = [_neighbours(first, half) for first in firsts[:half]]  # the others are their other sides
    return singles + pairs + halves


def _neighbours(first: int, size: int) -> np.ndarray:
    return (first + np.arange(size)) % _N_CLUSTERS
