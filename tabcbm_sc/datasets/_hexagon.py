from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from .._core.args import Seed, generator, whole_number
from ._simulate.hexagon import CUTS, draw_hexagon
from ._truth import numbered, with_truth

if TYPE_CHECKING:
    from anndata import AnnData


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
    x, clusters = draw_hexagon(whole_number("n_obs", n_obs), generator(rng))
    adata = with_truth(
        x,
        labels=clusters % 2,
        concepts=np.column_stack([np.isin(clusters, cut) for cut in CUTS]),
        masks=np.ones((2, len(CUTS))),
        names=["cut_" + "".join(map(str, cut)) for cut in CUTS],
        obs_prefix="row",
        var_prefix="feature",
    )
    adata.obs["cluster"] = numbered(clusters)
    return adata
