"""Zeros that mean "not measured" are told from those that biology leaves."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from helpers import fit, small_counts
from inputs import agreement, assert_same_predictions, bare, dense, predicted, refused, with_values

import tabcbm_sc as tcb
from tabcbm_sc._data.matrix import select_matrix
from tabcbm_sc._data.unmeasured import unmeasured_in_reference

LACKING = np.arange(400) % 3 == 0
low_coverage = pytest.mark.filterwarnings("ignore:The query did not measure")


def padded(adata, rows=slice(None), genes=LACKING):
    values = dense(adata.X)
    values[np.ix_(np.arange(len(values))[rows], genes)] = 0
    return with_values(adata, values)


@low_coverage
@pytest.mark.parametrize("how", ["zeros", "declared", "one of two studies"])
def test_padded_genes_count_as_absent(how, fitted):
    expected = predicted(bare(fitted[:, ~LACKING]), fitted)
    query = padded(fitted, slice(300 if how == "one of two studies" else None))
    if how == "declared":
        query = query[:3].copy()
        query.var["feature_is_filtered"] = LACKING
    query = predicted(query, fitted)
    assert_same_predictions(query, expected, atol=0.05)
    assert query.uns["tabcbm"]["concepts"]["coverage"].mean() < 0.8
    assert len(tcb.tl.explain(query[:2].copy(), level="feature"))  # which could not learn the padding again


@low_coverage
def test_absent_genes_do_not_dilute_scores(fitted):
    query = predicted(bare(fitted[:, ~LACKING]), fitted)
    assert agreement(query, fitted) > 0.95
    np.testing.assert_allclose(
        query.obsm["X_tabcbm"].std(axis=0), fitted.obsm["X_tabcbm"].std(axis=0), rtol=0.07
    )


def test_a_query_of_mostly_padding_is_refused(fitted):
    with refused(query := padded(fitted, genes=~LACKING), "0 in all cells"):
        tcb.tl.predict(query, fitted)


def left_out(adata, label="status"):
    matrix = select_matrix(adata, layer=None, use_raw=False)
    return unmeasured_in_reference(adata.obs, matrix, matrix.names, pd.factorize(adata.obs[label])[0])[0]


def noise(status, **obs):
    rng = np.random.default_rng(0)
    counts = rng.poisson(rng.gamma(2, 0.5, 400) + 0.1, (600, 400))
    return ad.AnnData(counts, pd.DataFrame({"status": status, **obs}, np.arange(600).astype(str)))


FIRST = np.arange(600) < 300
ALTERNATE = np.arange(600) % 2 == 0


@pytest.mark.parametrize(
    ("adata", "rows"),
    [(noise(FIRST), FIRST), (noise(ALTERNATE), FIRST), (noise(ALTERNATE, study=ALTERNATE), ALTERNATE)],
    ids=["the label is the study", "no column", "shuffled"],
)
def test_an_outer_join_is_found(adata, rows):
    assert not left_out(adata).any()
    np.testing.assert_array_equal(left_out(padded(adata, rows)), LACKING)


def test_genes_that_a_label_switches_off_are_kept():
    assert not left_out(padded(noise(ALTERNATE), ALTERNATE)).any()
    infected = noise(FIRST, sample=np.arange(600) // 50)
    infected.X[:, :10] = np.random.default_rng(0).poisson(20, (600, 10)) * FIRST[:, None]
    assert not left_out(infected).any()
    by_sex = padded(noise(FIRST, batch=FIRST), FIRST, np.arange(400) < 6)
    by_sex.var_names = ["RPS4Y1", "DDX3Y", "EIF1AY", "KDM5D", "UTY", "USP9Y", *by_sex.var_names[6:]]
    assert not left_out(by_sex).any()


def test_a_fit_leaves_unmeasured_genes_out_of_lists_and_totals():
    adata = small_counts()
    adata.obs["study"] = FIRST
    joined = fit(padded(adata, FIRST))
    assert (joined.varm["tabcbm_masks"][LACKING] < 0.5).all()
    assert_same_predictions(predicted(bare(adata), joined), joined, atol=0.05)
