"""How a query is ordered, typed, chunked or stored has no say in its predictions."""

from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from helpers import fit, small_counts
from hypothesis import given, settings
from hypothesis import strategies as st
from inputs import assert_same_predictions, bare, dense, logged, predicted, through_file, with_values
from scipy import sparse

import tabcbm_sc as tcb
from tabcbm_sc._data import matrix, storage

quick = settings(max_examples=10, deadline=None, derandomize=True, database=None)
seeds = st.integers(0, 2**32 - 1).map(np.random.default_rng)


def _table():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"size": rng.poisson(3, 600), "kind": rng.choice(list("abc"), 600)})
    label = (frame["size"] > 2) * 3 + frame["kind"].map(ord)
    noise = np.where(rng.random(600) < 0.2, np.nan, rng.integers(-9, 9, 600) / 4)
    return tcb.pp.from_dataframe(frame.assign(noise=noise, label=label), obs_keys="label")


@pytest.fixture(scope="module", params=["counts", "logs", "logs without totals", "table"])
def case(request, _one_fit):
    """A reference, and a query with its predictions."""
    reference, query = _one_fit, small_counts()
    if request.param == "table":
        reference, query = fit(_table()), _table()
    elif request.param == "logs":
        query = logged(query, 1e6, 2)
    elif request.param == "logs without totals":
        reference, query = fit(logged(query)[:, :250].copy()), logged(query, 1000)[:, :250]
    return reference, predicted(bare(query), reference)


@quick
@given(seeds)
def test_order_of_genes_and_cells(case, rng):
    reference, expected = case
    query = bare(expected[rng.permutation(expected.n_obs), :][:, rng.permutation(expected.n_vars)])
    with patch.object(matrix, "_GLIMPSE_ROWS", 10):  # so that the order decides which cells are looked at
        tcb.tl.predict(query, reference, reject=False)
    assert_same_predictions(query, expected)
    np.testing.assert_array_equal(
        query.varm["tabcbm_masks"], expected[:, query.var_names].varm["tabcbm_masks"]
    )


@quick
@given(
    st.sampled_from([np.array, np.asfortranarray, sparse.csr_matrix, sparse.csr_array, sparse.csc_matrix]),
    st.sampled_from(["float32", "float64"]),
    st.integers(60, 700),
)
def test_matrix_type_and_chunk_size(case, form, dtype, chunk_rows):
    reference, expected = case
    with patch.object(storage, "_CHUNK_ROWS", chunk_rows):
        query = predicted(with_values(expected, form(dense(expected.X).astype(dtype))), reference)
    assert_same_predictions(query, expected)
    np.testing.assert_allclose(query.obs["tabcbm_novelty"], expected.obs["tabcbm_novelty"], atol=1e-3)


@pytest.mark.parametrize(  # a zarr store of a fit has many files, which take seconds
    ("case", "suffix"),
    [("counts", "h5ad"), ("logs without totals", "h5ad"), ("table", "h5ad"), ("table", "zarr")],
    indirect=["case"],
)
@settings(quick, max_examples=2)
@given(st.integers(1, 600))
def test_round_trip(case, suffix, tmp_path_factory, n_kept):
    reference, expected = case
    folder = tmp_path_factory.mktemp("round_trip")
    loaded = through_file(reference[:n_kept], folder / f"reference.{suffix}")
    query = through_file(bare(expected), folder / f"query.{suffix}")
    assert_same_predictions(predicted(query, loaded), expected, atol=0)
