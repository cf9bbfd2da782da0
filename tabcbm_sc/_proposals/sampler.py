"""Hamiltonian Monte Carlo, with all chains as one batch."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .backend import mcmc, sampling, tf
from .bottleneck import Models, Task
from .posterior import Posterior, density_and_gradient, flatten, posterior, unflatten
from .starts import draw_starts

# A trajectory has diverged when its energy is off by this much, as in Stan.
_DIVERGENCE = 1000.0
_LEARNING_RATE = 0.7


class Schedule(NamedTuple):
    n_climbing: int = 200  # steps of Adam towards each chain's mode
    n_burn_in: int = 30
    n_draws: int = 40
    n_leapfrogs: int = 5
    step_size: float = 0.02
    adapt: bool = True


class Sample(NamedTuple):
    models: Models
    chains: pd.DataFrame


def explore(task: Task, n_chains: int, panel_size: int, rng: np.random.Generator) -> Sample:
    """Run short chains from scattered starts, and return each chain's mean.

    The mean keeps the noise of single draws from passing for diversity.
    """
    start, panels = draw_starts(task, n_chains, panel_size, rng)
    draws, chains = run_chains(task, start, panels, Schedule(), rng)
    return Sample(Models(*(part.mean(axis=1) for part in draws)), chains)


def run_chains(
    task: Task, start: Models, panels: np.ndarray, schedule: Schedule, rng: np.random.Generator
) -> Sample:
    """Return every draw, as chains × draws × ..., and a row of diagnostics for each chain."""
    with sampling():
        target, seed = posterior(task, panels), tf.constant(rng.integers(2**31, size=2), tf.int32)
        draws, (density, log_ratio, step_size) = _run(tf.constant(flatten(start)), target, seed, schedule)
        ess = mcmc.effective_sample_size(density).numpy()
    by_draw = [unflatten(draw, target) for draw in draws]
    log_ratio = np.nan_to_num(log_ratio.numpy(), nan=-np.inf)
    chains = {
        "acceptance": np.exp(log_ratio.clip(max=0)).mean(axis=0),
        "divergences": (log_ratio < -_DIVERGENCE).sum(axis=0),
        # A chain that never moved has no variance, and is worth one draw.
        "ess": np.nan_to_num(ess, nan=1.0),
        "step_size": step_size.numpy()[-1, :, 0],
        "log_posterior": density.numpy().mean(axis=0),
    }
    return Sample(
        Models(*(np.stack(part, axis=1) for part in zip(*by_draw, strict=True))), pd.DataFrame(chains)
    )


@tf.function(autograph=False)
def _run(state: Any, target: Posterior, seed: Any, schedule: Schedule) -> Any:
    @tf.custom_gradient
    def log_density(at: Any) -> tuple[Any, Any]:
        density, gradient = density_and_gradient(at, target)
        return density, lambda upstream: upstream[:, None] * gradient

    def trace(_: Any, results: Any) -> tuple[Any, Any, Any]:
        accepted = results.inner_results.accepted_results
        return accepted.target_log_prob, results.inner_results.log_accept_ratio, accepted.step_size

    # Modes differ in sharpness, so each chain has a step size of its own.
    step_sizes = tf.fill([state.shape[0], 1], schedule.step_size)
    kernel = mcmc.DualAveragingStepSizeAdaptation(
        mcmc.HamiltonianMonteCarlo(log_density, step_sizes, schedule.n_leapfrogs),
        num_adaptation_steps=schedule.n_burn_in * schedule.adapt,
    )
    return mcmc.sample_chain(
        schedule.n_draws,
        _climb(state, target, schedule.n_climbing),
        kernel=kernel,
        num_burnin_steps=schedule.n_burn_in,
        trace_fn=trace,
        seed=seed,
    )


def _climb(state: Any, target: Posterior, n_steps: int) -> Any:
    """Adam with a falling rate. Keras's optimisers hold variables, which would tie a trace to one call."""

    def step(done: Any, at: Any, mean: Any, square: Any) -> tuple[Any, ...]:
        gradient, done = density_and_gradient(at, target)[1], done + 1
        mean, square = 0.9 * mean + 0.1 * gradient, 0.9 * square + 0.1 * gradient**2
        rate = _LEARNING_RATE * (1 - done / (n_steps + 1)) * target.scales / tf.reduce_max(target.scales)
        return done, at + rate * mean * tf.math.rsqrt(square + 1e-8), mean, square

    zeros = tf.zeros_like(state)
    return tf.while_loop(lambda done, *_: done < n_steps, step, (0.0, state, zeros, zeros))[1]
