from itertools import combinations

import numpy as np
import pytest
from sklearn.ensemble import GradientBoostingClassifier, GradientBoostingRegressor
from sklearn.metrics import homogeneity_score

from tabcbm_sc.tl._concept_metrics import inputs
from tabcbm_sc.tl._concept_metrics.boosted_metrics import dci, r4
from tabcbm_sc.tl._concept_metrics.kmedoids import kmedoids
from tabcbm_sc.tl._concept_metrics.mask_metrics import g_auc, m_auc
from tabcbm_sc.tl._concept_metrics.score_metrics import cas, concept_auc, concept_metrics, mig

# Two balanced, exactly independent concepts.
TRUTH = np.tile([[0, 0], [0, 1], [1, 0], [1, 1]], (50, 1))
A, B = TRUTH.T
TRUE_MASKS = np.array([[1, 0], [1, 0], [0, 1], [0, 0]])
NOISE = np.random.default_rng(0).normal(size=TRUTH.shape)


def test_permuted_negated_rescaled_and_spare_scores_are_perfect():
    scores = np.c_[5 - 40 * B, 1e-9 * A]
    result = concept_metrics(scores, TRUTH, TRUE_MASKS[:, ::-1], TRUE_MASKS, rng=0)
    assert " ".join(result.index) == (
        "cas mig r4 dci_disentanglement dci_completeness dci_informativeness concept_auc m_auc g_auc"
    )
    np.testing.assert_allclose(result, 1, atol=1e-6)
    spare = np.c_[NOISE, scores]
    assert (cas(spare, TRUTH, rng=0), concept_auc(spare, TRUTH)) == pytest.approx((1, 1))


def test_constant_scores_tell_nothing():
    result = concept_metrics(np.full((200, 2), 0.1), TRUTH, np.ones((4, 2)), TRUE_MASKS, rng=0)
    np.testing.assert_allclose(result.iloc[:5], 0, atol=1e-12)
    assert result["dci_informativeness"] <= 0
    np.testing.assert_allclose(result.iloc[6:], 0.5)


def test_noise_scores_at_chance():
    result = concept_metrics(NOISE, TRUTH, rng=0)
    assert 0.4 < result["cas"] < 0.6
    assert result["concept_auc"] < 0.6
    assert (result.iloc[1:6] < 0.2).all()
    assert result[["m_auc", "g_auc"]].isna().all()


def test_one_score_for_two_concepts():
    result = concept_metrics(A, TRUTH, rng=0)
    np.testing.assert_allclose(result[["cas", "concept_auc", "dci_completeness"]], 1)
    np.testing.assert_allclose(result[["mig", "r4"]], 0.5)
    assert result["dci_informativeness"] == pytest.approx(0.5, abs=0.05)


def test_duplicates_close_the_gap_and_lower_completeness():
    scores = np.c_[A, A, B]
    assert mig(scores, TRUTH) == pytest.approx(0.5)
    assert dci(scores, TRUTH, rng=0) == pytest.approx((1, 1 - np.log(2) / np.log(3) / 2, 1), abs=0.06)
    # The copy cannot take A as well, and is left with B.
    assert cas(np.c_[A, A], TRUTH, rng=0) == pytest.approx(0.5)
    assert concept_auc(np.c_[A, A], TRUTH) == 0.75


def test_dci_predicts_true_from_learnt():
    assert dci(np.c_[2 * A + B, np.zeros(200)], TRUTH, rng=0) == pytest.approx((0, 1, 1), abs=1e-6)


def test_constant_true_concepts_and_unannotated_rows_are_left_out():
    truth = np.c_[np.ones(200), A]
    truth[:20, 0] = np.nan
    scores = np.r_[1 - A[:20], A[20:]]
    result = concept_metrics(scores, truth, TRUE_MASKS[:, 1], TRUE_MASKS, rng=0)
    np.testing.assert_allclose(result.drop("g_auc"), 1, atol=1e-6)


def test_without_a_varying_true_concept_only_g_auc_is_defined():
    result = concept_metrics(TRUTH, np.zeros((200, 2)), TRUE_MASKS, TRUE_MASKS, rng=0)
    assert result.dropna().to_dict() == {"g_auc": 1}


def test_a_concept_on_in_one_row_is_missing_from_some_splits():
    result = concept_metrics([0.1, 0.2, 0.3, 0.9], [0, 0, 0, 1], rng=0)
    np.testing.assert_allclose(result[["cas", "mig", "concept_auc"]], 1)


def test_cas_by_hand():
    # Two clusters are {0, 1} and {10, 12}, three split the second, and four are pure.
    assert cas([0, 1, 10, 12], [0, 1, 0, 1], rng=0) == pytest.approx((0 / 2 + 0.5 + 1 / 2) / 2)


def test_cas_has_a_shuffled_baseline():
    scores = TRUTH + 0.05 * NOISE
    assert cas(scores, TRUTH, rng=0) == pytest.approx(1)
    assert cas(np.random.default_rng(0).permutation(scores), TRUTH, rng=0) == pytest.approx(0.5, abs=0.07)


def test_many_rows_are_sampled_by_seed(monkeypatch):
    assert cas(NOISE, TRUTH, rng=0) == cas(NOISE, TRUTH, rng=1)
    monkeypatch.setattr(inputs, "MAX_ROWS", 100)
    assert cas(NOISE, TRUTH, rng=0) == cas(NOISE, TRUTH, rng=0) != cas(NOISE, TRUTH, rng=1)


def test_mig_agrees_with_scikit_learn():
    scores = A[:, None] + NOISE * [0.3, 1]
    bins = [np.digitize(x, np.histogram_bin_edges(x, 10)[1:-1]) for x in scores.T]
    assert mig(scores, A) == pytest.approx(homogeneity_score(A, bins[0]) - homogeneity_score(A, bins[1]))


def test_r4_agrees_with_fitting_every_model():
    scores = A[:, None] + NOISE * [0.6, 0.5]
    rng = np.random.default_rng(3)
    splits = [np.split(rng.permutation(200), [50]) for _ in range(5)]

    def held_out(model, x, y):
        return np.mean([model.fit(x[fit, None], y[fit]).score(x[new, None], y[new]) for new, fit in splits])

    classifier, regressor = (
        GradientBoostingClassifier(random_state=0),
        GradientBoostingRegressor(random_state=0),
    )
    expected = max(held_out(classifier, x, A) * held_out(regressor, A, x) for x in scores.T) ** 0.5
    assert r4(scores, A, rng=3) == pytest.approx(expected, abs=1e-4)


def test_concept_auc_by_hand():
    assert concept_auc([1, 2, 2, 3], [0, 0, 1, 1]) == 3.5 / 4
    assert concept_auc([1, 2, 2, 3], [1, 1, 0, 0]) == 3.5 / 4


def test_supervised_concepts_are_neither_matched_nor_flipped():
    assert concept_auc(np.c_[B, A], TRUTH, supervised=True) == 0.5
    assert concept_auc(np.c_[B, -A, A], np.c_[np.zeros(200), A], supervised=True) == 0


def test_m_auc_matches_each_learnt_concept_to_its_best():
    masks = np.c_[[0.9, 0.8, 0.1, 0], [0.9, 0.2, 0.3, 0], [0, 0, 1, 0]]
    r = [[0.9, 0.1], [-0.8, 0.7], [0, 0]]
    assert m_auc(masks, TRUE_MASKS, r) == pytest.approx((1 + 0.75 + 0.5) / 3)


def test_m_auc_orients_signed_loadings():
    loadings = [-2, -1, 3, 0]
    assert m_auc(loadings, TRUE_MASKS, [[-0.9, 0.1]]) == 1
    assert m_auc(loadings, TRUE_MASKS, [[0.9, 0.1]]) == 0


def test_g_auc_by_hand():
    assert g_auc([1, 0.8, 0.1, 0.5], TRUE_MASKS) == pytest.approx((2 / 3 + 1) / 2)
    assert g_auc([[1, -1], [-1, 0], [0, 1], [0.1, 0]], TRUE_MASKS) == 1


def test_true_masks_of_every_feature_have_no_auc():
    assert np.isnan([m_auc([1, 0], [1, 1], [[1]]), g_auc([1, 0], [1, 1])]).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((A[:9], A), "9 rows"),
        ((A * np.nan, A), "finite"),
        ((A, A / 2), "not 0.5"),
        ((A[:3], A[:3]), "at least 4"),
        ((TRUTH, TRUTH, TRUE_MASKS[:3], TRUE_MASKS), "3 features"),
        ((TRUTH, TRUTH, TRUE_MASKS[:, 0], TRUE_MASKS), "1 learnt and 2 true masks"),
        ((TRUTH, TRUTH, TRUE_MASKS, TRUE_MASKS / 2), "only 0 and 1"),
    ],
)
def test_bad_input_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        concept_metrics(*arguments, rng=0)


def test_kmedoids_finds_groups_and_keeps_ties_together():
    labels = kmedoids(np.array([50, 1, 0, 10, 10, 12]), [1, 2, 3, 6])
    expected = [[0, 0, 0, 0, 0, 0], [1, 0, 0, 0, 0, 0], [2, 0, 0, 1, 1, 1], [4, 1, 0, 2, 2, 3]]
    np.testing.assert_array_equal(labels, expected)


@pytest.mark.parametrize(("count", "slack"), [(2, 1e-9), (4, 0.05), (8, 0.05)])
def test_kmedoids_is_near_the_optimum(count, slack):
    def cost(runs):
        return sum(np.abs(run - run[len(run) // 2]).sum() for run in runs)

    ratios = []
    for line in np.sort(np.random.default_rng(0).normal(size=(10, 12))):
        (labels,) = kmedoids(line, [count])
        best = min(cost(np.split(line, cuts)) for cuts in combinations(range(1, 12), count - 1))
        ratios.append(cost(line[labels == c] for c in range(count)) / best)
    assert np.mean(ratios) == pytest.approx(1, abs=slack)
