"""Simulated single-cell counts with known gene programs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from .._core.args import Seed, choice, generator, number, whole_number
from ._simulate.identity import LogNormal, Population, Tissue, draw_factors, draw_identities, for_chunk
from ._truth import binary_number, numbered, with_truth

# The other parts of the simulation are imported when they run, since they load SciPy.
if TYPE_CHECKING:
    from anndata import AnnData
    from scipy import sparse

    from ._simulate.activity import Activity, ActivityOptions

# As in the paper.
_N_TYPES = 10
# Each activity program doubles the number of classes.
_MOST_ACTIVITIES = 20
# The generator of a chunk is found by spawning those of all earlier ones.
_LAST_CHUNK = 10**5
# Far beyond real cells. The time and memory of a draw grow with the largest library.
_LARGEST_LIBRARY = 10**7
_LARGEST_LIBRARY_SPREAD = 3


class _Streams(NamedTuple):
    """A generator for each part, so that the options of one do not change the draws of another."""

    identity: np.random.Generator
    activity: np.random.Generator
    counts: np.random.Generator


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
    from ._simulate.activity import ActivityOptions

    choice("backend", backend, ("numpy", "splatter"))
    if backend == "numpy" and splatter_params is not None:
        raise ValueError("`splatter_params` needs `backend='splatter'`.")
    chunk = whole_number("chunk", chunk, low=0, high=_LAST_CHUNK)
    if backend != "numpy" and chunk:
        raise ValueError("`chunk` needs `backend='numpy'`.")
    n_obs = whole_number("n_obs", n_obs)
    n_vars = whole_number("n_vars", n_vars)
    proportions = _proportions(n_types, type_proportions)
    options = ActivityOptions(
        n_programs=whole_number("n_activities", n_activities, low=0, high=_MOST_ACTIVITIES),
        n_genes=None if n_activity_genes is None else whole_number("n_activity_genes", n_activity_genes),
        cell_fraction=number("activity_fraction", activity_fraction, high=1),
    )
    streams = _Streams(*generator(rng).spawn(3))
    gene_fraction = number("identity_gene_fraction", identity_gene_fraction, high=1)
    library_size = number("library_size", library_size, low=1, high=_LARGEST_LIBRARY)
    library_spread = number("library_spread", library_spread, high=_LARGEST_LIBRARY_SPREAD)
    tissue = Tissue(
        n_obs=n_obs,
        n_vars=n_vars,
        proportions=proportions,
        gene_fraction=gene_fraction,
        library_size=LogNormal(np.log(library_size), library_spread),
    )
    if backend == "numpy":
        return _with_numpy(tissue, options, streams, chunk)
    return _with_splatter(tissue, options, streams, {} if splatter_params is None else splatter_params)


def _with_numpy(tissue: Tissue, options: ActivityOptions, streams: _Streams, chunk: int) -> AnnData:
    from ._simulate.activity import draw_activity, mixture
    from ._simulate.counts import sample_counts

    population = draw_identities(tissue, streams.identity, chunk)
    spare_factors = draw_factors(options.n_programs, tissue.n_vars, streams.activity)
    activity = draw_activity(population, spare_factors, options, streams.activity, chunk)
    weights, profiles = mixture(population, activity)
    counts = sample_counts(weights, profiles, population.bcv_factors, rng=for_chunk(streams.counts, chunk))
    adata = _annotate(counts, population, activity)
    if chunk:
        adata.obs_names = adata.obs_names + f"-{chunk}"
    return adata


def _with_splatter(tissue: Tissue, options: ActivityOptions, streams: _Streams, overrides: object) -> AnnData:
    from ._simulate.activity import draw_activity
    from ._simulate.splatter_backend import draw_splat, redraw_active

    splat = draw_splat(tissue, options.n_programs, overrides, streams.identity)
    activity = draw_activity(splat.population, splat.spare_factors, options, streams.activity)
    counts = redraw_active(splat, activity, streams.counts)
    adata = _annotate(counts, splat.population, activity)
    if splat.batches.any():
        adata.obs["batch"] = numbered(splat.batches + 1, prefix="batch_")
    return adata


def _proportions(n_types: int | None, proportions: object) -> np.ndarray:
    if n_types is not None:
        n_types = whole_number("n_types", n_types)
    if proportions is None:
        proportions = np.ones(n_types or _N_TYPES)
    try:
        sizes = np.asarray(proportions, dtype=float)
    except (TypeError, ValueError):
        sizes = np.empty(0)
    is_list = sizes.ndim == 1 and sizes.size > 0
    are_positive = (np.isfinite(sizes) & (sizes > 0)).all()
    if not (is_list and are_positive):
        raise ValueError(f"`type_proportions` must be a list of positive numbers, not {proportions!r}.")
    if n_types not in (None, len(sizes)):
        raise ValueError(f"`n_types` is {n_types}, but `type_proportions` has {len(sizes)} values.")
    return sizes / sizes.sum()


def _annotate(counts: sparse.csr_matrix, population: Population, activity: Activity) -> AnnData:
    n_types = len(population.factors)
    n_activities = len(activity.factors)
    types = population.cell_types
    is_type = types[:, None] == np.arange(n_types)
    active = activity.usage > 0
    factors = np.vstack([population.factors, activity.factors]).T
    identity_names = [f"identity_{position + 1}" for position in range(n_types)]
    activity_names = [f"activity_{position + 1}" for position in range(n_activities)]
    adata = with_truth(
        counts,
        labels=types * 2**n_activities + binary_number(active),
        is_on=np.hstack([is_type, active]),
        masks=factors != 1,
        names=identity_names + activity_names,
        obs_prefix="cell",
        var_prefix="gene",
    )
    adata.obs["cell_type"] = numbered(types + 1, prefix="type_")
    adata.obs["activity"] = active.any(axis=1)
    adata.obs["activity_usage"] = activity.usage.sum(axis=1)
    adata.varm["concept_factors"] = factors
    return adata
