from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from .._core.args import Seed, generator, whole_number
from ._simulate.vitals import BREACHES, VITALS, breaches, draw_vitals
from ._truth import with_truth

if TYPE_CHECKING:
    from anndata import AnnData


def vitals(*, n_obs: int = 2252, rng: Seed = 0) -> AnnData:
    """Simulate an early-warning task: five vital signs, and whether at least two breach their limits.

    The limits are a heart rate above 110, a respiratory rate above 20, a temperature of 38.5 °C or more,
    a mean arterial pressure below 65 and an oxygen saturation below 92. The signs are correlated
    Gaussians; no row is a patient's.

    Parameters
    ----------
    n_obs
        Number of rows.
    rng
        Seed or generator.

    Returns
    -------
    A table with the float32 features ``hr``, ``resp``, ``temp``, ``map`` and ``o2sat``, and:

    ``obs["label"]``
        1 where two or more limits are breached, else 0; categorical.
    ``obsm["concepts"]``
        DataFrame of 0 and 1: ``high_hr``, ``high_resp``, ``high_temp``, ``low_map`` and ``low_o2sat``.
    ``varm["concept_masks"]``
        Boolean array, features × concepts.
    """
    return early_warning(draw_vitals(whole_number("n_obs", n_obs), generator(rng)))


def early_warning(values: np.ndarray) -> AnnData:
    """Pose the task on any rows of the five signs."""
    concepts = breaches(values)
    adata = with_truth(
        values.astype(np.float32),
        labels=(concepts.sum(axis=1) >= 2).astype(int),
        concepts=concepts,
        masks=np.eye(len(VITALS)),
        names=list(BREACHES),
        obs_prefix="row",
        var_prefix="feature",
    )
    adata.var_names = list(VITALS)
    return adata
