from itertools import permutations, product

import numpy as np
import pytest

from tabcbm_sc._proposals.bottleneck import Bottlenecks, Task
from tabcbm_sc._proposals.diversity import DISTANCES, SELECTIONS, pair_up, select, without_copies
from tabcbm_sc._proposals.hardening import harden

FORMULAS = {
    "disagreement": lambda a, b: np.mean((a > 0.5) != (b > 0.5)),
    "euclidean": lambda a, b: np.linalg.norm(a - b),
    "absolute": lambda a, b: np.abs(a - b).sum(),
    "cosine": lambda a, b: 1 - np.vdot(a - 0.5, b - 0.5) / np.linalg.norm(a - 0.5) / np.linalg.norm(b - 0.5),
}


def disguises(concepts):
    """The same concepts in every order, and with every choice of negations."""
    for order, negated in product(permutations(concepts), product((0, 1), repeat=len(concepts))):
        yield np.abs(np.array(negated)[:, None] - order)


@pytest.mark.parametrize("distance", DISTANCES)
def test_a_distance_is_the_least_over_orders_and_negations(distance):
    *sets, reference = np.random.default_rng(0).random((6, 3, 40))
    least = [min(FORMULAS[distance](one, reference) for one in disguises(concepts)) for concepts in sets]
    np.testing.assert_allclose(pair_up(np.array(sets), reference, distance)[0], least)
    np.testing.assert_allclose(
        pair_up(np.array(list(disguises(reference))), reference, distance)[0], 0, atol=1e-6
    )


@pytest.mark.parametrize(("selection", "distance"), list(product(SELECTIONS, DISTANCES)))
def test_selection_takes_one_of_each_family(selection, distance):
    rng = np.random.default_rng(0)
    families = [list(disguises(one)) for one in (rng.random((3, 2, 200)) > 0.5) * 1.0]
    sets = np.abs(np.concatenate(families) - 0.1 * rng.random((24, 2, 200)))
    assert sorted(select(sets, 3, selection, distance) // 8) == [0, 1, 2]


def test_greedy_takes_extremes_and_kmeans_takes_centres():
    sets = np.array([0.0, 0.04, 0.08, 0.32, 0.36, 0.4])[:, None, None] * np.ones((1, 10))
    assert select(sets, 2, "greedy", "euclidean").tolist() == [0, 5]
    assert select(sets, 2, "kmeans", "euclidean").tolist() == [1, 4]


def test_the_same_cells_by_other_genes_are_not_a_copy():
    on = np.arange(100) < 30
    sets = np.array([on, ~on, on, np.roll(on, 20)])[:, None] * 1.0
    weights = np.array([[1, 0], [-2, 0], [0, 1], [1, 0]])[:, None] * 1.0
    assert without_copies(sets, weights).tolist() == [0, 2, 3]


def test_hardening_drops_noise_and_repeats_and_sees_only_bits():
    x = np.random.default_rng(0).standard_normal((800, 3))
    codes = ((x[:, 0] > 0) & (x[:, 1] > 0)).astype(int)
    training, held = (
        Task(x=x[rows], codes=codes[rows], n_classes=2, given=x[rows, :0], n_free=3)
        for rows in np.split(np.arange(800), 2)
    )
    first, second, noise = np.eye(3, 4)
    # The last one's probabilities hold the whole label, but its bits are always on.
    weights = np.array(
        [[first, noise, second], [first, second, -first], np.eye(3, 4) + np.array([0, 0, 0, 9])]
    )
    judged = harden(Bottlenecks(weights, np.zeros((3, 2, 4))), training, held)
    assert judged.needed[0].tolist() == [True, False, True]
    assert judged.needed.sum(axis=1).tolist() == [2, 2, 0]
    np.testing.assert_allclose(judged.accuracy, [1, 1, 1 - held.codes.mean()])
    assert judged.p_value < 1e-20
