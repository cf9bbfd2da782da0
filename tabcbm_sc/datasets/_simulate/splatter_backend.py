"""Draw a population and its counts with Splatter, and redraw the cells that use an activity program."""

import json
import os
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from scipy import sparse

from ..._core.args import number
from ..._core.log import warn
from . import identity
from .activity import Activity, mixture
from .counts import BCV_COMMON, sample_counts
from .identity import Population

# The Synth-scRNA values that `synth_scrna` has no argument for.
_DEFAULTS = {
    "mean.shape": identity.MEAN_SHAPE,
    "mean.rate": identity.MEAN_RATE,
    "out.prob": identity.OUTLIER_PROB,
    "out.facLoc": identity.OUTLIER_FACTOR[0],
    "out.facScale": identity.OUTLIER_FACTOR[1],
    "de.downProb": 0.0,
    "de.facLoc": identity.PROGRAM_FACTOR[0],
    "de.facScale": identity.PROGRAM_FACTOR[1],
    "bcv.common": BCV_COMMON,
    "bcv.df": identity.BCV_DF,
}


@dataclass(frozen=True)
class Splat:
    population: Population
    spare_factors: np.ndarray  # activity programs × genes
    counts: sparse.csr_matrix
    batches: np.ndarray  # cells; rows of `batch_factors`
    batch_factors: np.ndarray  # batches × genes
    bcv_common: float


def draw_splat(
    n_obs: int,
    n_vars: int,
    proportions: np.ndarray,
    *,
    gene_fraction: float,
    library_size: float,
    library_spread: float,
    n_activities: int,
    overrides: Any,
    rng: np.random.Generator,
) -> Splat:
    if not isinstance(overrides, Mapping):
        raise TypeError(f"`splatter_params` must be a dict, such as {{'de.facLoc': 0.5}}, not {overrides!r}.")
    asked = {
        "nGenes": n_vars,
        "batchCells": n_obs,
        "group.prob": proportions,
        "de.prob": gene_fraction,
        "lib.loc": np.log(library_size),
        "lib.scale": library_spread,
        "seed": rng.integers(2**31),
    }
    params = {str(name): _vector(name, value) for name, value in {**_DEFAULTS, **asked, **overrides}.items()}
    if n_activities and params.get("dropout.type", ["none"]) != ["none"]:
        raise ValueError(
            "`splatter_params`: cells with an activity program are redrawn without Splatter's dropout, which "
            "would give them away. Leave 'dropout.type' out, or pass `n_activities=0`."
        )
    n_types = len(params["group.prob"])
    bcv_common = number("splatter_params['bcv.common']", params["bcv.common"][0])
    # With a single group Splatter would draw no factors at all.
    drawn = _run(_with_spare_groups(params, max(n_activities, n_types == 1)))

    shape = len(drawn["groups"]), len(drawn["gene_means"])
    factors = drawn["factors"].reshape(-1, shape[1])
    population = Population(
        gene_means=drawn["gene_means"],
        bcv_factors=drawn["first_bcv"] / (bcv_common + drawn["first_mean"] ** -0.5),
        factors=factors[:n_types],
        cell_types=drawn["groups"],
        library_sizes=drawn["library_sizes"],
    )
    return Splat(
        population,
        factors[n_types : n_types + n_activities],
        sparse.csr_matrix((drawn["data"], drawn["indices"], drawn["indptr"]), shape, np.float32),
        drawn["batches"],
        drawn["batch_factors"].reshape(-1, shape[1]),
        bcv_common,
    )


def redraw_active(splat: Splat, activity: Activity, rng: np.random.Generator) -> sparse.csr_matrix:
    """Counts with the activity programs. Cells that use none keep Splatter's own."""
    active, population = activity.usage.any(axis=1), splat.population
    rows = [np.flatnonzero(~active)]
    parts = [splat.counts[rows[0]]]
    for batch in np.unique(splat.batches[active]):
        rows.append(np.flatnonzero(active & (splat.batches == batch)))
        shifted = replace(population, gene_means=population.gene_means * splat.batch_factors[batch])
        weights, profiles = mixture(shifted, activity)
        parts.append(
            sample_counts(
                weights[rows[-1]], profiles, population.bcv_factors, bcv_common=splat.bcv_common, rng=rng
            )
        )
    return sparse.vstack(parts, format="csr")[np.argsort(np.concatenate(rows))]


def _vector(name: str, value: Any) -> list[Any]:
    values = np.atleast_1d(np.asarray(value, object)).tolist()
    kinds = {np.asarray(one).dtype.kind if np.isscalar(one) else "O" for one in values}
    if not (kinds in ({"U"}, {"b"}) or (kinds and kinds <= set("iuf"))):
        raise ValueError(f"`splatter_params`: {name!r} must be numbers, text or booleans, not {value!r}.")
    return np.array(values).tolist()


def _with_spare_groups(params: dict[str, list[Any]], n_spare: int) -> dict[str, list[Any]]:
    """Add groups without cells in which every gene is changed: Splatter then draws the programs' factors."""
    n_types, padded = len(params["group.prob"]), dict(params)
    padded["group.prob"] = params["group.prob"] + [0.0] * n_spare
    for name in ("de.prob", "de.downProb", "de.facLoc", "de.facScale"):
        values = params[name]
        if len(values) not in (1, n_types):
            raise ValueError(
                f"`splatter_params`: {name!r} needs one value, or one for each of the {n_types} types, "
                f"not {len(values)}."
            )
        spare = 1.0 if name == "de.prob" else values[0] if len(values) == 1 else _DEFAULTS[name]
        padded[name] = values * (n_types // len(values)) + [spare] * n_spare
    return padded


def _run(params: dict[str, list[Any]]) -> dict[str, np.ndarray]:
    # In a process of its own, because rpy2 works only in the main thread, changes `os.environ`, and
    # aborts an R session that embeds this Python.
    environment = {name: value for name, value in os.environ.items() if name != "R_SESSION_INITIALIZED"}
    with TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "params.json").write_text(json.dumps(params))
        command = [sys.executable, "-P", str(Path(__file__).with_name("splatter.py")), name]
        child = subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, capture_output=True)
        if (folder / "failure.json").exists():
            failure = json.loads((folder / "failure.json").read_text())
            if failure["missing"]:
                raise ImportError(f"`backend='splatter'` cannot run: {failure['message']}")
            raise ValueError(failure["message"])
        if child.returncode:
            raise RuntimeError(
                f"The R process that runs Splatter ended with status {child.returncode}. If it ran out of "
                f"memory, lower `n_obs` or `n_vars`.\n{child.stderr.decode(errors='replace')[-2000:]}"
            )
        with np.load(folder / "result.npz") as stored:
            drawn = dict(stored)
    for message in drawn["warnings"]:
        warn(f"Splatter: {message}")
    return drawn
