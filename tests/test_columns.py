"""The slot values of a table follow their formulas."""

import numpy as np
import pytest
from scipy import stats

from tabcbm_sc._data import columns
from tabcbm_sc._data.labels import quantile_bins
from tabcbm_sc._data.table import Column, place_rows


def placed(column, values, target):
    places = place_rows([column], values[:, None], [column.categories])
    slots = columns.slot_values([column], places, target[:, None])
    return columns.placed_values(slots.plain, places)[:, 0]


def test_placed_values_interpolate_across_blocks(monkeypatch):
    monkeypatch.setattr(columns, "_BLOCK_VALUES", 30)
    rng = np.random.default_rng(0)
    values = rng.normal(size=(3, 5)).astype(np.float32)
    places = rng.uniform(-0.5, 4.5, (47, 3)).clip(0, 4).astype(np.float32)
    expected = [np.interp(places[:, column], np.arange(5), values[column]) for column in range(3)]
    np.testing.assert_allclose(columns.placed_values(values, places).T, expected, atol=1e-6)


def test_a_skewed_quantity_takes_its_normal_scores():
    values = np.random.default_rng(0).geometric(0.2, 500).astype(float)
    normal_scores = stats.norm.ppf(stats.rankdata(values) / (len(values) + 1))
    result = placed(Column(np.unique(values), [], None), values, np.zeros(500))
    np.testing.assert_allclose(result, stats.zscore(normal_scores), atol=1e-5)


def test_categories_follow_their_effect_on_the_label():
    codes = np.tile([0, 1, 2], 100)
    target = np.array([0.0, 5.0, 1.0])[codes]
    result = placed(Column(np.empty(0), [], ["a", "b", "c"]), codes, target)
    np.testing.assert_allclose(result, stats.zscore(target), atol=1e-3)


def test_missing_values_stand_where_the_quantity_says_the_same_of_the_label():
    quantity = np.tile([-1.0, 0.0, 1.0], 3000)
    values = np.r_[quantity, np.full(900, np.nan)]
    target = np.r_[quantity, np.ones(900)]
    result = placed(Column(np.unique(quantity), [], None), values, target)
    assert result[-1] == pytest.approx(result[2], abs=0.2)


def test_only_a_common_value_on_an_edge_gets_a_bin_of_its_own():
    assert np.bincount(quantile_bins(np.arange(101.0))).tolist() == [11] + [10] * 9
    half_zeros = np.arange(-50.0, 51).clip(0)
    assert np.bincount(quantile_bins(half_zeros)).tolist() == [51] + [10] * 5
