from itertools import product

import numpy as np
import pytest
from scipy.special import expit, softmax

from tabcbm_sc._proposals.backend import sampling, tf
from tabcbm_sc._proposals.bottleneck import PRIOR_SCALE, Bottlenecks, Task
from tabcbm_sc._proposals.posterior import density_and_gradient, flatten, posterior
from tabcbm_sc._proposals.sampler import Schedule, run_chains

X = np.linspace(-1.5, 1.5, 10)
Y = np.array([0, 0, 0, 1, 0, 0, 1, 1, 1, 1])
TASK = Task(x=X[:, None], codes=Y, n_classes=2, given=np.empty((10, 0)), n_free=1)


def log_posterior(task, weights, heads):
    """Row by row and pattern by pattern."""
    total = -(weights[:, :-1] ** 2).sum() / 2 / task.weight_scale**2
    total -= ((weights[:, -1] ** 2).sum() + (heads**2).sum()) / 2 / PRIOR_SCALE**2
    for x, code, given, weight in zip(task.x, task.codes, task.given, task.row_weights, strict=True):
        on = np.r_[given, expit(weights @ np.r_[x, 1])]
        terms = [
            np.where(bits, on, 1 - on).prod() * softmax(heads @ np.r_[np.subtract(bits, 0.5), 1])[code]
            for bits in product((0, 1), repeat=len(on))
        ]
        total += weight * np.log(sum(terms))
    return total


def test_the_density_sums_over_all_patterns():
    rng = np.random.default_rng(0)
    x, given = rng.standard_normal((37, 2)), rng.choice([0, 0.3, 1], (37, 1))
    codes = rng.integers(3, size=37)
    row_weights = 1 + rng.random(37)
    task = Task(
        x=x, codes=codes, n_classes=3, given=given, n_free=2, weight_scale=2.0, row_weights=row_weights
    )
    models = Bottlenecks(rng.standard_normal((4, 2, 3)), rng.standard_normal((4, 3, 4)))
    with sampling():
        density, _ = density_and_gradient(tf.constant(flatten(models)), posterior(task, np.ones((4, 2))))
    np.testing.assert_allclose(
        density, [log_posterior(task, *one) for one in zip(*models, strict=True)], 1e-5
    )


def predicted(x, weight, bias, slope, offset):
    on = expit(weight * x + bias)
    return on * expit(offset + slope / 2) + (1 - on) * expit(offset - slope / 2)


def summaries(weight, bias, slope, offset):
    """Quantities that do not change when the concept is negated."""
    curve = [predicted(x, weight, bias, slope, offset) for x in (-1.5, 0, 1.5)]
    return [*curve, *(np.abs(one) / 10 for one in (weight, bias, slope, offset)), weight * slope / 100]


def chains(n_chains, schedule):
    rng = np.random.default_rng(0)
    start = Bottlenecks(rng.standard_normal((n_chains, 1, 2)), rng.standard_normal((n_chains, 2, 2)))
    return run_chains(TASK, start, np.ones((n_chains, 1)), schedule, rng)


def test_draws_agree_with_quadrature():
    # The likelihood sees only the difference of the two classes' heads, whose prior is wider by √2.
    z = np.meshgrid(*[np.linspace(-4.2, 4.2, 44)] * 4, indexing="ij", sparse=True)
    grid = [one * PRIOR_SCALE * wider for one, wider in zip(z, np.sqrt([1, 1, 2, 2]), strict=True)]
    mass = np.exp(-sum(one**2 for one in z) / 2)
    for x, y in zip(X, Y, strict=True):
        mass *= np.abs(1 - y - predicted(x, *grid))
    expected = [(one * mass).sum() / mass.sum() for one in summaries(*grid)]

    (weights, heads), diagnostics = chains(128, Schedule(0, 200, 300, n_leapfrogs=12))
    drawn = summaries(*weights[:, :, 0].T, *(heads[:, :, 1] - heads[:, :, 0]).T)
    np.testing.assert_allclose([one.mean() for one in drawn], expected, atol=0.015)
    assert 0.65 < diagnostics["acceptance"].mean() < 0.95
    assert diagnostics["step_size"].min() > 5 * Schedule().step_size
    assert diagnostics["divergences"].sum() == 0
    assert 20 < diagnostics["ess"].median() < 600


def test_diagnostics_expose_a_step_size_that_is_too_large():
    diagnostics = chains(128, Schedule(0, 5, 10, step_size=200.0, adapt=False)).chains
    assert diagnostics["step_size"].tolist() == pytest.approx([200] * 128)
    assert (diagnostics["divergences"] == 10).all()
    assert (diagnostics["acceptance"] == 0).all()
    assert diagnostics["ess"].tolist() == pytest.approx([1] * 128, abs=0.01)
