"""Draw a population and its counts with Splatter, and redraw the cells that use an activity program."""

import json
import os
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy import sparse

from ..._core.args import number
from ..._core.log import warn
from . import identity
from .activity import Activity, mixture
from .counts import BCV_COMMON, sample_counts
from .identity import Population, Tissue

# Arguments of `splatter::newSplatParams` under their R names, each as an R vector.
type _Params = dict[str, list[object]]

# The Synth-scRNA values that `synth_scrna` has no argument for.
_DEFAULTS = {
    "mean.shape": identity.MEAN_SHAPE,
    "mean.rate": identity.MEAN_RATE,
    "out.prob": identity.OUTLIER_PROB,
    "out.facLoc": identity.OUTLIER_FACTOR.location,
    "out.facScale": identity.OUTLIER_FACTOR.scale,
    "de.downProb": 0.0,
    "de.facLoc": identity.PROGRAM_FACTOR.location,
    "de.facScale": identity.PROGRAM_FACTOR.scale,
    "bcv.common": BCV_COMMON,
    "bcv.df": identity.BCV_DF,
}
# R's integers have 32 bits and a sign.
_N_SEEDS = 2**31
# Of the output of an R that crashed, in characters. The cause is at its end.
_SHOWN_OUTPUT = 2000


@dataclass(frozen=True)
class Splat:
    """What Splatter drew."""

    population: Population
    spare_factors: np.ndarray  # activity programs × genes
    counts: sparse.csr_matrix
    batches: np.ndarray  # cells; rows of `batch_factors`
    batch_factors: np.ndarray  # batches × genes
    bcv_common: float


def draw_splat(tissue: Tissue, n_activities: int, overrides: object, rng: np.random.Generator) -> Splat:
    """``overrides`` are the user's own parameters, which may change any size that ``tissue`` asks for."""
    params = _params(tissue, overrides, rng)
    if n_activities and params.get("dropout.type", ["none"]) != ["none"]:
        raise ValueError(
            "`splatter_params`: cells with an activity program are redrawn without Splatter's dropout, which "
            "would give them away. Leave 'dropout.type' out, or pass `n_activities=0`."
        )
    n_types = len(params["group.prob"])
    bcv_common = number("splatter_params['bcv.common']", params["bcv.common"][0])
    # With a single group Splatter would draw no factors at all.
    n_spare = max(n_activities, 1) if n_types == 1 else n_activities
    drawn = _run(_with_spare_groups(params, n_spare))

    n_obs = len(drawn["groups"])
    n_vars = len(drawn["gene_means"])
    factors = drawn["factors"].reshape(-1, n_vars)
    # Splatter keeps only BCV = (common + 1 / √mean) × factor, so the first cell's gives the factors.
    bcv_trend = bcv_common + drawn["first_mean"] ** -0.5
    population = Population(
        gene_means=drawn["gene_means"],
        bcv_factors=drawn["first_bcv"] / bcv_trend,
        factors=factors[:n_types],
        cell_types=drawn["groups"],
        library_sizes=drawn["library_sizes"],
    )
    entries = (drawn["data"], drawn["indices"], drawn["indptr"])
    return Splat(
        population=population,
        spare_factors=factors[n_types : n_types + n_activities],
        counts=sparse.csr_matrix(entries, shape=(n_obs, n_vars), dtype=np.float32),
        batches=drawn["batches"],
        batch_factors=drawn["batch_factors"].reshape(-1, n_vars),
        bcv_common=bcv_common,
    )


def redraw_active(splat: Splat, activity: Activity, rng: np.random.Generator) -> sparse.csr_matrix:
    """Counts with the activity programs. Cells that use none keep Splatter's own."""
    population = splat.population
    active = activity.usage.any(axis=1)
    kept = np.flatnonzero(~active)
    rows_of_parts = [kept]
    parts = [splat.counts[kept]]
    for batch in np.unique(splat.batches[active]):
        rows = np.flatnonzero(active & (splat.batches == batch))
        in_batch = replace(population, gene_means=population.gene_means * splat.batch_factors[batch])
        weights, profiles = mixture(in_batch, activity)
        counts = sample_counts(
            weights[rows], profiles, population.bcv_factors, bcv_common=splat.bcv_common, rng=rng
        )
        rows_of_parts.append(rows)
        parts.append(counts)
    original_order = np.argsort(np.concatenate(rows_of_parts))
    return sparse.vstack(parts, format="csr")[original_order]


def _params(tissue: Tissue, overrides: object, rng: np.random.Generator) -> _Params:
    if not isinstance(overrides, Mapping):
        raise TypeError(f"`splatter_params` must be a dict, such as {{'de.facLoc': 0.5}}, not {overrides!r}.")
    asked = {
        "nGenes": tissue.n_vars,
        "batchCells": tissue.n_obs,
        "group.prob": tissue.proportions,
        "de.prob": tissue.gene_fraction,
        "lib.loc": tissue.library_size.location,
        "lib.scale": tissue.library_size.scale,
        "seed": rng.integers(_N_SEEDS),
    }
    merged = {**_DEFAULTS, **asked, **overrides}
    return {str(name): _vector(name, value) for name, value in merged.items()}


def _vector(name: str, value: object) -> list[object]:
    values = np.atleast_1d(np.asarray(value, object)).tolist()
    kinds = {np.asarray(one).dtype.kind if np.isscalar(one) else "O" for one in values}
    are_numbers = bool(kinds) and kinds <= set("iuf")
    are_text = kinds == {"U"}
    are_booleans = kinds == {"b"}
    if not (are_numbers or are_text or are_booleans):
        raise ValueError(f"`splatter_params`: {name!r} must be numbers, text or booleans, not {value!r}.")
    return np.array(values).tolist()


def _with_spare_groups(params: _Params, n_spare: int) -> _Params:
    """Add groups without cells in which every gene is changed: Splatter then draws the programs' factors."""
    n_types = len(params["group.prob"])
    padded = dict(params)
    padded["group.prob"] = params["group.prob"] + [0.0] * n_spare
    for name in ("de.prob", "de.downProb", "de.facLoc", "de.facScale"):
        values = params[name]
        if len(values) not in (1, n_types):
            raise ValueError(
                f"`splatter_params`: {name!r} needs one value, or one for each of the {n_types} types, "
                f"not {len(values)}."
            )
        by_type = values * n_types if len(values) == 1 else values
        padded[name] = by_type + [_spare_value(name, values)] * n_spare
    return padded


def _spare_value(name: str, values: list[object]) -> object:
    """A spare group shares a parameter that all types share, except that each of its genes is changed."""
    if name == "de.prob":
        return 1.0
    return values[0] if len(values) == 1 else _DEFAULTS[name]


def _run(params: _Params) -> dict[str, np.ndarray]:
    # In a process of its own, because rpy2 works only in the main thread, changes `os.environ`, and
    # aborts an R session that embeds this Python.
    environment = {name: value for name, value in os.environ.items() if name != "R_SESSION_INITIALIZED"}
    with TemporaryDirectory() as temporary:
        folder = Path(temporary)
        (folder / "params.json").write_text(json.dumps(params))
        script = Path(__file__).with_name("splatter.py")
        command = [sys.executable, "-P", str(script), str(folder)]  # -P keeps its folder off `sys.path`
        child = subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, capture_output=True)
        _check_outcome(folder, child)
        with np.load(folder / "result.npz") as stored:
            drawn = dict(stored)
    for message in drawn["warnings"]:
        warn(f"Splatter: {message}")
    return drawn


def _check_outcome(folder: Path, child: subprocess.CompletedProcess[bytes]) -> None:
    report = folder / "failure.json"
    if report.exists():
        failure = json.loads(report.read_text())
        if failure["missing"]:
            raise ImportError(f"`backend='splatter'` cannot run: {failure['message']}")
        raise ValueError(failure["message"])
    if child.returncode:
        output = child.stderr.decode(errors="replace")
        raise RuntimeError(
            f"The R process that runs Splatter ended with status {child.returncode}. If it ran out of "
            f"memory, lower `n_obs` or `n_vars`.\n{output[-_SHOWN_OUTPUT:]}"
        )
