import numpy as np
import pandas as pd
import pytest

from tabcbm_sc._stats.correlation import alignment_table, correlations, match


@pytest.mark.parametrize("missing", [0, 0.3])
def test_correlations_agree_with_pandas_over_several_chunks(missing):
    rng = np.random.default_rng(0)
    scores = rng.random((20_000, 3), dtype=np.float32)
    programs = scores @ rng.normal(size=(3, 4)) + rng.normal(size=(20_000, 4))
    programs[:, 1:][rng.random((20_000, 3)) < missing] = np.nan
    expected = pd.DataFrame(np.c_[scores, programs]).corr().to_numpy()[:3, 3:]
    np.testing.assert_allclose(correlations(scores, programs), expected, atol=1e-10)


def test_a_large_offset_costs_no_precision():
    assert correlations(1e9 + np.array([1, 2, 3]), [1, 3, 2]).item() == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("score", "program"),
    [
        ([0.1, 0.1, 0.1], [0, 1, 1]),
        ([1, 2, 3], [0.7, 0.7, 0.7]),
        ([9, 0.1, 0.1, 0.1], [np.nan, 0, 1, 1]),
        ([1, 2, 3], [np.nan, 1, np.nan]),
        ([1, 2], [np.nan, np.nan]),
        ([], []),
    ],
)
def test_undefined_correlations_are_zero(score, program):
    assert correlations(score, program).tolist() == [[0]]


def test_nullable_columns_are_missing_values():
    programs = pd.DataFrame({"a": pd.array([True, None, False], dtype="boolean"), "b": [1, 2, 3]})
    np.testing.assert_allclose(correlations([1, 2, 3], programs), [[-1, 1]])


@pytest.mark.parametrize(
    ("scores", "programs", "message"),
    [
        ([1, 2], [1, 2, 3], "2 rows"),
        ([1, np.nan], [1, 2], "`scores` must be finite"),
        ([1, 2], [1, np.inf], "`programs` must be finite"),
        (np.zeros((2, 2, 2)), [1, 2], "shape"),
    ],
)
def test_bad_input_is_refused(scores, programs, message):
    with pytest.raises(ValueError, match=message):
        correlations(scores, programs)


def test_only_a_concepts_best_program_is_aligned():
    programs = pd.DataFrame({"near": [0, 0, 1, 1, 1, 1], 7: [0, 0, 0, 1, 1, 1]})
    scores = np.c_[1 - programs[7], [0, 1, 0, 1, 0, 1]]
    table = alignment_table(scores, programs, 0.7)
    assert table.to_dict("list") == {
        "concept": [0, 0, 1, 1],
        "program": ["near", "7", "near", "7"],
        "r": pytest.approx([-(0.5**0.5), -1, 0, 1 / 3]),
        "aligned": [False, True, False, False],
    }
    assert alignment_table(scores, programs, 0.3)["aligned"].tolist() == [False, True, False, True]


def test_a_constant_concept_is_never_aligned():
    assert not alignment_table([1, 1], pd.DataFrame({"a": [0, 1]}), 0)["aligned"].any()


def test_no_programs_give_an_empty_table():
    assert alignment_table(np.eye(3), pd.DataFrame(index=range(3)), 0.7).shape == (0, 4)


def test_match_beats_greedy_and_ignores_sign():
    r = np.array([[0.9, -0.8], [0.1, 0.2], [0.7, 0.1]])
    np.testing.assert_array_equal(match(r), [[0, 2], [1, 0]])
    np.testing.assert_array_equal(match(r.T), [[0, 1], [2, 0]])
