from itertools import combinations, product

import numpy as np
import pytest
from scipy.optimize import linprog

import tabcbm_sc as tcb
from benchmarks.proposals import CUTS, EXPLANATIONS, f1, n_matched


def is_separable(bits, labels):
    """Whether some linear predictor on the bits gets every label right."""
    signed = np.column_stack([bits, np.ones(len(bits))]) * (2 * labels[:, None] - 1)
    return linprog(np.zeros(signed.shape[1]), -signed, -np.ones(len(bits)), bounds=(None, None)).success


def test_the_hexagon_has_six_explanations():
    adata = tcb.datasets.hexagon(n_obs=6)
    truth, labels = adata.obsm["concepts"], adata.obs["label"].astype(int).to_numpy()
    pairs, triples = (
        [set(names) for names in combinations(truth, size) if is_separable(truth[list(names)], labels)]
        for size in (2, 3)
    )
    assert truth.shape[1] == 15
    assert not pairs
    assert sorted(map(sorted, triples)) == sorted(map(sorted, EXPLANATIONS))
    assert [sum(cut in triple for triple in triples) for cut in CUTS] == [2] * 9


def test_every_cut_of_the_hexagon_is_a_straight_line():
    adata = tcb.datasets.hexagon()
    assert adata.obs["cluster"].value_counts().tolist() == [200] * 6
    assert all(is_separable(adata.X, cut.to_numpy(int)) for _, cut in adata.obsm["concepts"].items())


def test_vitals_need_all_five_concepts():
    adata = tcb.datasets.vitals()
    truth, signs = adata.obsm["concepts"], adata.to_df()
    assert adata.shape == (2252, 5)
    np.testing.assert_array_equal(truth["high_hr"], signs["hr"] > 110)
    np.testing.assert_array_equal(truth["low_map"], signs["map"] < 65)
    np.testing.assert_array_equal(adata.obs["label"].astype(int), truth.sum(axis=1) >= 2)
    np.testing.assert_array_equal(adata.varm["concept_masks"], np.eye(5))
    for four in combinations(truth, 4):
        assert (adata.obs["label"].groupby([truth[name] for name in four]).nunique() > 1).any()


@pytest.mark.parametrize("simulate", [tcb.datasets.hexagon, tcb.datasets.vitals])
def test_simulations_follow_their_arguments(simulate):
    first, again, other = (simulate(n_obs=50.0, rng=seed).X for seed in (1, 1, 2))
    assert len(first) == 50
    np.testing.assert_array_equal(first, again)
    assert not np.array_equal(first, other)
    with pytest.raises(ValueError, match="n_obs"):
        simulate(n_obs=2.5)


def test_matching_allows_negation_but_not_a_constant_or_a_second_use():
    truth = tcb.datasets.hexagon(n_obs=60).obsm["concepts"]
    for true, proposed in product((truth, 1 - truth), repeat=2):
        assert n_matched(true, proposed.to_numpy()) == 15
    assert f1(1 - truth, np.ones((60, 1))).max() < 0.7
    assert n_matched(truth[["cut_0", "cut_0"]], truth[["cut_0"]].to_numpy()) == 1
