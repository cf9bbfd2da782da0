"""Hamiltonian Monte Carlo (Duane et al. 1987; Neal 2011), with all chains as one batch."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from .._core.adam import Adam, Moments
from .._core.namespace import Tensor
from .backend import mcmc, sampling, tf
from .bottleneck import Bottlenecks, Task
from .posterior import Posterior, density_and_gradient, flatten, posterior, unflatten
from .starts import draw_starts

# A trajectory has diverged when its energy is off by this much, as in Stan.
_DIVERGENCE = 1000.0
# Large, since a climb has few steps in which to cross a prior that is several units wide.
_LEARNING_RATE = 0.7
# The squares are soon forgotten, or the steep first gradients would slow the whole of a short climb.
_ADAM = Adam(beta_1=0.9, beta_2=0.9, floor=1e-8)


class Schedule(NamedTuple):
    """Chains are short: each only has to describe the mode that it has climbed to."""

    n_climbing: int = 200  # steps of Adam towards each chain's mode
    n_burn_in: int = 30
    n_draws: int = 40
    n_leapfrogs: int = 5
    step_size: float = 0.02
    adapt: bool = True  # the step size, during the burn-in


class Sample(NamedTuple):
    bottlenecks: Bottlenecks
    chains: pd.DataFrame  # a row of diagnostics for each


class _Trace(NamedTuple):
    """Each is draws × chains."""

    log_density: Tensor
    log_accept_ratio: Tensor
    step_size: Tensor  # with a last axis of length 1


def explore(task: Task, n_chains: int, panel_size: int, rng: np.random.Generator) -> Sample:
    """Run short chains from scattered starts, and return each chain's mean.

    The mean keeps the noise of single draws from passing for diversity.
    """
    starts = draw_starts(task, n_chains, panel_size, rng)
    draws, chains = run_chains(task, starts.bottlenecks, starts.panels, Schedule(), rng)
    means = Bottlenecks(draws.weights.mean(axis=1), draws.heads.mean(axis=1))
    return Sample(means, chains)


def run_chains(
    task: Task, start: Bottlenecks, panels: np.ndarray, schedule: Schedule, rng: np.random.Generator
) -> Sample:
    """Return every draw, as chains × draws × ...."""
    with sampling():
        target = posterior(task, panels)
        seed = tf.constant(rng.integers(2**31, size=2), tf.int32)
        states, trace = _run(tf.constant(flatten(start)), target, seed, schedule)
        chains = _diagnostics(trace)
    draws = [unflatten(state, target) for state in states]
    weights = np.stack([draw.weights for draw in draws], axis=1)
    heads = np.stack([draw.heads for draw in draws], axis=1)
    return Sample(Bottlenecks(weights, heads), chains)


def _diagnostics(trace: _Trace) -> pd.DataFrame:
    log_ratio = np.nan_to_num(trace.log_accept_ratio.numpy(), nan=-np.inf)
    ess = mcmc.effective_sample_size(trace.log_density).numpy()
    return pd.DataFrame(
        {
            "acceptance": np.exp(log_ratio.clip(max=0)).mean(axis=0),
            "divergences": (log_ratio < -_DIVERGENCE).sum(axis=0),
            # A chain that never moved has no variance, and is worth one draw.
            "ess": np.nan_to_num(ess, nan=1.0),
            "step_size": trace.step_size.numpy()[-1, :, 0],
            "log_posterior": trace.log_density.numpy().mean(axis=0),
        }
    )


@tf.function(autograph=False)
def _run(state: Tensor, target: Posterior, seed: Tensor, schedule: Schedule) -> tuple[Tensor, _Trace]:
    """Climb, adapt the step size by dual averaging (Hoffman and Gelman 2014), and draw states."""

    @tf.custom_gradient
    def log_density(at: Tensor) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
        density, gradient = density_and_gradient(at, target)
        return density, lambda upstream: upstream[:, None] * gradient

    # Modes differ in sharpness, so each chain has a step size of its own.
    step_sizes = tf.fill([state.shape[0], 1], schedule.step_size)
    kernel = mcmc.DualAveragingStepSizeAdaptation(
        mcmc.HamiltonianMonteCarlo(log_density, step_sizes, schedule.n_leapfrogs),
        num_adaptation_steps=schedule.n_burn_in if schedule.adapt else 0,
    )
    return mcmc.sample_chain(
        schedule.n_draws,
        _climb(state, target, schedule.n_climbing),
        kernel=kernel,
        num_burnin_steps=schedule.n_burn_in,
        trace_fn=lambda _, results: _traced(results.inner_results),
        seed=seed,
    )


def _traced(step: Tensor) -> _Trace:
    """From the nested tensors with which TFP describes one step."""
    accepted = step.accepted_results
    return _Trace(accepted.target_log_prob, step.log_accept_ratio, accepted.step_size)


def _climb(state: Tensor, target: Posterior, n_steps: int) -> Tensor:
    """Adam with a falling rate. Parameters with a narrower prior take smaller steps."""
    relative_scales = target.scales / tf.reduce_max(target.scales)

    def step(n_done: Tensor, at: Tensor, moments: Moments) -> tuple[Tensor, Tensor, Moments]:
        _, gradient = density_and_gradient(at, target)
        rate = _LEARNING_RATE * (1 - (n_done + 1) / (n_steps + 1))
        move, moments = _ADAM.step(tf.math, moments, gradient, rate * relative_scales)
        return n_done + 1, at + move, moments

    zeros = tf.zeros_like(state)
    start = (0.0, state, Moments(zeros, zeros))
    _, climbed, _ = tf.while_loop(lambda n_done, *_: n_done < n_steps, step, start)
    return climbed
