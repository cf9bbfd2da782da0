"""The network's parts, against values worked out by hand."""

import numpy as np
import pytest
from scipy.special import expit, logit, ndtri

from tabcbm_sc._network import copula, forward, losses
from tabcbm_sc._network.backend import ops
from tabcbm_sc._network.weights import random_stack


def tensor(values):
    return ops.convert_to_tensor(np.asarray(values, np.float32))


def embeddings(by_row):
    return tensor(np.swapaxes(by_row, 1, 2))


def test_task_loss():
    outputs = tensor(np.log([[0.5, 0.25, 0.25], [0.1, 0.1, 0.8]]))
    loss = losses.task(outputs, tensor([[0, 1, 0], [0, 0, 1]]))
    assert float(loss) == pytest.approx((1.3863 + 0.2231) / 2, abs=1e-4)


def test_supervision_skips_missing_annotations():
    loss = losses.supervision(
        tensor(logit([[0.8, 0.9], [0.4, 0.1]])), tensor([[1, 0], [0, 1]]), tensor([[1, 0], [1, 0]])
    )
    assert float(loss) == pytest.approx((0.2231 + 0.5108) / 2, abs=1e-4)


def test_reconstruction_is_the_squared_error():
    # The two concepts rebuild (1, 2, 0) and (0, 2, 6).
    loss = losses.reconstruction(
        embeddings([[[1, 0]], [[0, 2]]]), tensor([[1, 2, 0], [0, 1, 3]]), tensor([[1, 1, 1]])
    )
    assert float(loss) == pytest.approx((2 + 27) / 6)


def test_specificity_is_the_mean_mask():
    assert float(losses.specificity(tensor(logit([[0.1, 0.9], [0.2, 0.4]])), 4)) == pytest.approx(0.4)


def test_coherence_takes_each_concepts_closest_rows():
    phi = forward.unit(ops, embeddings([[[2, 0]] * 3] * 2))
    rho = forward.unit(ops, embeddings([[[1, 0], [3, 4], [0, 1]], [[-1, 0], [4, 3], [0, 5]]]))
    # The cosines are 1, 0.6, 0 and -1, 0.8, 0: the best two average 0.8 and 0.4.
    assert float(losses.coherence(rho, phi, 2, k=2)) == pytest.approx(-(0.8 + 0.4) / 2 / 2, abs=1e-5)


def test_diversity_is_the_mean_absolute_cosine_between_concepts():
    rho = forward.unit(ops, embeddings([[[1, 0]], [[-3, 4]], [[0, 2]]]))
    assert float(losses.diversity(rho, k=3)) == pytest.approx((0.6 + 0 + 0.8) / 3, abs=1e-5)


def test_roughness_counts_linked_steps_only():
    loss = losses.roughness(tensor([[0, 0, 2.4, 50]]), tensor([[1, 1, 1, 0]]))
    assert float(loss) == pytest.approx(np.hypot(2.4, 0.1) - 0.1, abs=1e-5)


@pytest.mark.parametrize("n_rows", [2000, 3], ids=["many rows", "more features than rows"])
def test_gates_have_the_stated_marginals_and_correlations(n_rows):
    rng, pi = np.random.default_rng(0), np.array([0.1, 0.5, 0.8, 0.3, 0.6])
    x = rng.normal(size=(n_rows, 5)) @ rng.normal(size=(5, 5))
    noise = copula.copula_noise(x.astype(np.float32), 20_000, rng)
    theta = np.asarray(forward.relaxed_gates(ops, tensor(logit(pi)), tensor(noise)))
    np.testing.assert_allclose((theta > 0.5).mean(axis=0), pi, atol=0.012)
    np.testing.assert_allclose(np.corrcoef(ndtri(expit(noise.astype(float))).T), np.corrcoef(x.T), atol=0.04)


@pytest.fixture
def weights():
    rng = np.random.default_rng(1)
    arrays = {
        "gates": {"logits": rng.normal(size=(6, 3))},
        "phi": random_stack((6, 5, 4), rng),
        "rho": random_stack((6, 7, 4), rng, copies=3),
    }
    return {part: {key: tensor(one) for key, one in some.items()} for part, some in arrays.items()}


def test_score_is_the_sigmoid_of_phi_dot_rho(weights):
    x = np.random.default_rng(2).normal(size=(8, 6))
    phi, rho = ({key: np.asarray(one) for key, one in weights[part].items()} for part in ("phi", "rho"))
    masked = x * expit(np.asarray(weights["gates"]["logits"])[:, 1])
    shared = (masked @ phi["kernel_0"]).clip(0) @ phi["kernel_1"]
    own = (masked @ rho["kernel_0"][:, 1]).clip(0) @ rho["kernel_1"][1]
    scores = np.asarray(forward.encode(ops, weights, tensor(x)).scores)
    np.testing.assert_allclose(scores[:, 1], expit((shared * own).sum(axis=1)), atol=1e-5)


def test_gating_kernels_equals_gating_rows(weights):
    rng = np.random.default_rng(3)
    x, noise = tensor(rng.normal(size=(8, 6))), rng.normal(size=(3, 6))
    shared = forward.encode(ops, weights, x, noise=tensor(noise)).scores
    by_row = forward.encode(ops, weights, x, noise=tensor(np.repeat(noise[:, None], 8, axis=1))).scores
    np.testing.assert_allclose(shared, by_row, atol=1e-5)
