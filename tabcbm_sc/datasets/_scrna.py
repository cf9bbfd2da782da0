"""Simulated single-cell counts with known gene programs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from .._core.args import Seed, choice, generator, number, whole_number
from ._truth import binary_number, numbered, with_truth

if TYPE_CHECKING:
    from anndata import AnnData

    from ._simulate.activity import Activity
    from ._simulate.identity import Population


def synth_scrna(
    *,
    backend: Literal["numpy", "splatter"] = "numpy",
    n_obs: int = 7500,
    n_vars: int = 5000,
    n_types: int | None = None,
    type_proportions: Sequence[float] | np.ndarray | None = None,
    identity_gene_fraction: float = 0.025,
    n_activities: int = 1,
    n_activity_genes: int | None = None,
    activity_fraction: float = 0.3,
    library_size: float = 2080.0,
    library_spread: float = 0.78,
    splatter_params: Mapping[str, Any] | None = None,
    chunk: int = 0,
    rng: Seed = 0,
) -> AnnData:
    """Simulate Synth-scRNA: counts of cell types that share activity programs.

    The model is Splatter's (Zappia et al. 2017) with the activity programs of Kotliar et al. (2019).
    The defaults are those of the TabCBM paper. A program multiplies the means of its genes by a random
    factor, typically 3. Identity programs may share genes; an activity program shares none.

    Parameters
    ----------
    backend
        ``"numpy"`` draws from Splatter's model without R. ``"splatter"`` calls Bioconductor's Splatter
        through rpy2, in a child process. The two agree in distribution, not draw for draw.
    n_obs
        Number of cells. With NumPy and one seed, the genes and programs do not depend on it.
    n_vars
        Number of genes.
    n_types
        Number of cell types. The default is the length of `type_proportions`, or else 10.
    type_proportions
        Expected relative size of each type. The default is equal sizes.
    identity_gene_fraction
        Chance that a gene is in a given type's program. With NumPy, every type gets at least one.
    n_activities
        Number of activity programs, from 0 to 20.
    n_activity_genes
        Genes in each activity program. The default is 5% of `n_vars`.
    activity_fraction
        Chance that a cell uses a given activity program. The program then makes 10% to 70% of the
        cell's counts; several are scaled down to 70% together.
    library_size
        Median of the expected total counts of a cell.
    library_spread
        Standard deviation of the logarithm of that total.
    splatter_params
        Arguments of ``splatter::newSplatParams`` under their R names, such as ``{"de.facLoc": 0.5}``.
        They take precedence over the arguments above. Give ``de.*`` one value, which the activity
        programs then share, or one for each type. Dropout needs ``n_activities=0``.
    chunk
        Another number gives other cells of the same tissue, with the same genes and programs, so that a
        large file can be written in parts. NumPy only.
    rng
        Seed or generator.

    Returns
    -------
    Raw, unfiltered counts, as float32 CSR in ``X``, and:

    ``obs["label"]``
        Each combination of type and activities; categorical. With one activity program it is
        2 × (type, from 0) + activity, and each further program adds a binary digit.
    ``obs["cell_type"]``
        ``type_1``, ``type_2``, …; categorical.
    ``obs["activity"]``, ``obs["activity_usage"]``
        Whether any activity program is on, and their share of the cell's expected counts.
    ``obs["batch"]``
        Only if ``batchCells`` in `splatter_params` asks for several batches.
    ``obsm["concepts"]``
        DataFrame of 0 and 1, with columns ``identity_1``, …, then ``activity_1``, ….
    ``varm["concept_masks"]``, ``varm["concept_factors"]``
        Arrays, genes × concepts: whether a gene is in the program, however weakly, and its fold change.
    """
    from ._simulate.activity import add_activity, mixture
    from ._simulate.counts import sample_counts
    from ._simulate.identity import draw_factors, draw_identities, for_chunk
    from ._simulate.splatter_backend import draw_splat, redraw_active

    if choice("backend", backend, ("numpy", "splatter")) == "numpy" and splatter_params is not None:
        raise ValueError("`splatter_params` needs `backend='splatter'`.")
    if (chunk := whole_number("chunk", chunk, low=0, high=10**5)) and backend != "numpy":
        raise ValueError("`chunk` needs `backend='numpy'`.")
    n_obs, n_vars = whole_number("n_obs", n_obs), whole_number("n_vars", n_vars)
    proportions = _proportions(n_types, type_proportions)
    n_activities = whole_number("n_activities", n_activities, low=0, high=20)
    if n_activity_genes is not None:
        n_activity_genes = whole_number("n_activity_genes", n_activity_genes)
    activity_fraction = number("activity_fraction", activity_fraction, high=1)
    identity_rng, activity_rng, count_rng = generator(rng).spawn(3)
    tissue: dict[str, Any] = {
        "gene_fraction": number("identity_gene_fraction", identity_gene_fraction, high=1),
        "library_size": number("library_size", library_size, low=1, high=10**7),
        "library_spread": number("library_spread", library_spread, high=3),
        "rng": identity_rng,
    }

    def activity_of(population: Population, factors: np.ndarray) -> Activity:
        n_genes = n_activity_genes or max(1, factors.shape[1] // 20)
        return add_activity(
            population,
            factors,
            n_genes=n_genes,
            cell_fraction=activity_fraction,
            rng=activity_rng,
            chunk=chunk,
        )

    if backend == "numpy":
        population = draw_identities(n_obs, n_vars, proportions, chunk=chunk, **tissue)
        activity = activity_of(population, draw_factors(n_activities, n_vars, activity_rng))
        counts = sample_counts(
            *mixture(population, activity), population.bcv_factors, rng=for_chunk(count_rng, chunk)
        )
        adata = _annotate(counts, population, activity)
        if chunk:
            adata.obs_names = adata.obs_names + f"-{chunk}"
        return adata

    overrides = {} if splatter_params is None else splatter_params
    splat = draw_splat(n_obs, n_vars, proportions, n_activities=n_activities, overrides=overrides, **tissue)
    activity = activity_of(splat.population, splat.spare_factors)
    adata = _annotate(redraw_active(splat, activity, count_rng), splat.population, activity)
    if splat.batches.any():
        adata.obs["batch"] = numbered(splat.batches + 1, prefix="batch_")
    return adata


def _proportions(n_types: int | None, proportions: Any) -> np.ndarray:
    if n_types is not None:
        n_types = whole_number("n_types", n_types)
    if proportions is None:
        proportions = np.ones(n_types or 10)
    try:
        sizes = np.asarray(proportions, dtype=float)
    except (TypeError, ValueError):
        sizes = np.empty(0)
    if sizes.ndim != 1 or not sizes.size or not (np.isfinite(sizes) & (sizes > 0)).all():
        raise ValueError(f"`type_proportions` must be a list of positive numbers, not {proportions!r}.")
    if n_types not in (None, len(sizes)):
        raise ValueError(f"`n_types` is {n_types}, but `type_proportions` has {len(sizes)} values.")
    return sizes / sizes.sum()


def _annotate(counts: Any, population: Population, activity: Activity) -> AnnData:
    n_types, n_activities = len(population.factors), len(activity.factors)
    types, active = population.cell_types, activity.usage > 0
    factors = np.vstack([population.factors, activity.factors]).T
    adata = with_truth(
        counts,
        labels=types * 2**n_activities + binary_number(active),
        concepts=np.hstack([types[:, None] == np.arange(n_types), active]),
        masks=factors != 1,
        names=[f"identity_{i + 1}" for i in range(n_types)]
        + [f"activity_{i + 1}" for i in range(n_activities)],
        obs_prefix="cell",
        var_prefix="gene",
    )
    adata.obs["cell_type"] = numbered(types + 1, prefix="type_")
    adata.obs["activity"] = active.any(axis=1)
    adata.obs["activity_usage"] = activity.usage.sum(axis=1)
    adata.varm["concept_factors"] = factors
    return adata
