"""The compiled passes, against NumPy on the dense matrix."""

import anndata as ad
import numpy as np
import pytest
from scipy import sparse

from tabcbm_sc._core import sparse_rows
from tabcbm_sc._core.rows import are_largest, ranks_from_top
from tabcbm_sc._data.matrix import select_matrix

RNG = np.random.default_rng(0)
DENSE = RNG.poisson(0.4, (9000, 30)).astype(np.float32)  # more rows than one thread takes
DENSE[5] = 0
ROWS = RNG.permutation(9000)[:8500]
COLUMNS = np.array([7, 0, 29, 12])


@pytest.fixture(params=["plain", "long indices", "integers", "repeated entries"])
def values(request):
    values = sparse.csr_array(DENSE)
    if request.param == "long indices":
        values.indices, values.indptr = values.indices.astype(np.int64), values.indptr.astype(np.int64)
    if request.param == "repeated entries":
        halves = (np.repeat(values.data / 2, 2), np.repeat(values.indices, 2), 2 * values.indptr)
        values = sparse.csr_array(halves, values.shape)
    return values.astype(np.int16) if request.param == "integers" else values


def test_rows_and_columns_are_picked(values):
    expected = DENSE[np.ix_(ROWS, COLUMNS)]
    np.testing.assert_array_equal(sparse_rows.select(values, COLUMNS, ROWS).toarray(), expected)
    np.testing.assert_array_equal(sparse_rows.select(values, np.array([3, 3])).toarray(), DENSE[:, [3, 3]])
    np.testing.assert_array_equal(sparse_rows.densify(values, COLUMNS, COLUMNS, ROWS), expected - COLUMNS)


def test_products(values):
    right = np.zeros((30, 3))
    right[COLUMNS] = RNG.normal(size=(4, 3))
    np.testing.assert_allclose(sparse_rows.product(values, right, ROWS), DENSE[ROWS] @ right, atol=1e-5)
    assert not sparse_rows.product(values, 0 * right).any()
    weights = RNG.random((2, len(ROWS)), np.float32)
    sums = sparse_rows.weighted_sums(values, weights, ROWS)
    np.testing.assert_allclose(sums, weights @ DENSE[ROWS], rtol=1e-4)


def test_totals(values):
    counted = np.arange(30) % 3 > 0
    np.testing.assert_array_equal(sparse_rows.row_totals(values), DENSE.sum(axis=1))
    np.testing.assert_array_equal(sparse_rows.row_totals(values, counted), DENSE[:, counted].sum(axis=1))


@pytest.mark.parametrize("power", [0, 1, 2])
def test_sums_by_code(power):
    values = sparse.csr_array(DENSE)
    codes = ROWS % 3
    terms = (DENSE**power * (DENSE > 0))[ROWS]
    expected = [(terms * ROWS[:, None])[codes == code].sum(axis=0) for code in range(4)]
    np.testing.assert_allclose(
        sparse_rows.sums_by(values, codes, 4, ROWS, weights=ROWS, power=power), expected
    )
    np.testing.assert_allclose(sparse_rows.column_sums(values, ROWS, power=power), terms.sum(axis=0))


def test_a_view_cannot_change_its_matrix(values):
    before = values.copy()
    view = sparse_rows.row_view(values, slice(100, 200))
    np.testing.assert_array_equal(view.astype(float).toarray(), DENSE[100:200])  # which sums repeats in place
    assert not (view.data.flags.writeable and np.shares_memory(view.data, values.data))
    np.testing.assert_array_equal(values.data, before.data)


@pytest.mark.parametrize("step", [1, 7, 400])
def test_a_file_gives_the_rows_that_memory_does(step, tmp_path):
    ad.AnnData(sparse.csr_matrix(DENSE)).write_h5ad(path := tmp_path / "cells.h5ad")
    backed = ad.read_h5ad(path, backed="r")
    loaded = select_matrix(backed, layer=None, use_raw=False).load(np.arange(3, 9000, step))
    backed.file.close()
    np.testing.assert_array_equal(loaded.values.toarray(), DENSE[3::step])


@pytest.mark.parametrize("n", [0, 1, 20, 50, 60])
def test_the_largest_are_those_of_the_first_ranks(n):
    np.testing.assert_array_equal(are_largest(DENSE[:50], n), ranks_from_top(DENSE[:50]) < n)
