"""The three synthetic tables of the TabCBM paper (Espinosa Zarlenga et al. 2023)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from .._core.args import Seed, generator, whole_number
from ._truth import binary_number, with_truth

if TYPE_CHECKING:
    from anndata import AnnData

# The features of each true program.
_DISJOINT = (slice(0, 5), slice(5, 10))
_OVERLAPPING = (slice(0, 25), slice(15, 45), slice(35, 65), slice(55, 85), slice(75, 105))


def synth_linear(*, n_obs: int = 15_000, rng: Seed = 0) -> AnnData:
    """Simulate Synth-Linear: 100 standard normal features, 2 concepts and 4 classes.

    A concept is on where its features, ``0:5`` or ``5:10``, sum to more than zero.

    Parameters
    ----------
    n_obs
        Number of rows.
    rng
        Seed or generator.

    Returns
    -------
    A table with float32 ``X`` and:

    ``obs["label"]``
        The concepts read as a binary number, the first most significant; categorical.
    ``obsm["concepts"]``
        DataFrame of 0 and 1, with columns ``true_0``, ``true_1``, ….
    ``varm["concept_masks"]``
        Boolean array, features × concepts.
    """
    return _table(n_obs, n_vars=100, programs=_DISJOINT, nonlinear=False, rng=rng)


def synth_nonlin(*, n_obs: int = 15_000, rng: Seed = 0) -> AnnData:
    """Simulate Synth-Nonlin: as :func:`synth_linear`, but each value h is seen as h + sin(h).

    Parameters
    ----------
    n_obs
        Number of rows.
    rng
        Seed or generator.

    Returns
    -------
    A table with ``obs["label"]``, ``obsm["concepts"]`` and ``varm["concept_masks"]``, as
    :func:`synth_linear` describes them.
    """
    return _table(n_obs, n_vars=100, programs=_DISJOINT, nonlinear=True, rng=rng)


def synth_nonlin_large(*, n_obs: int = 15_000, rng: Seed = 0) -> AnnData:
    """Simulate Synth-Nonlin-Large: as :func:`synth_nonlin`, with 500 features, 5 concepts and 32 classes.

    The concepts overlap, which makes the classes unequal in size. Their features are ``0:25``,
    ``15:45``, ``35:65``, ``55:85`` and ``75:105``.

    Parameters
    ----------
    n_obs
        Number of rows.
    rng
        Seed or generator.

    Returns
    -------
    A table with ``obs["label"]``, ``obsm["concepts"]`` and ``varm["concept_masks"]``, as
    :func:`synth_linear` describes them.
    """
    return _table(n_obs, n_vars=500, programs=_OVERLAPPING, nonlinear=True, rng=rng)


def _table(n_obs: int, *, n_vars: int, programs: Sequence[slice], nonlinear: bool, rng: Seed) -> AnnData:
    n_obs = whole_number("n_obs", n_obs)
    x = generator(rng).standard_normal((n_obs, n_vars), dtype=np.float32)
    is_on = np.empty((n_obs, len(programs)), bool)
    masks = np.zeros((n_vars, len(programs)), bool)
    for program, features in enumerate(programs):
        is_on[:, program] = x[:, features].sum(axis=1) > 0
        masks[features, program] = True
    if nonlinear:
        x += np.sin(x)
    return with_truth(
        x,
        labels=binary_number(is_on),
        is_on=is_on,
        masks=masks,
        names=[f"true_{program}" for program in range(len(programs))],
        obs_prefix="row",
        var_prefix="feature",
    )
