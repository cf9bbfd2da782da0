"""Genes are known by any conventional identifier, and other features stay out."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from helpers import fit, small_counts
from inputs import assert_same_predictions, bare, dense, logged, predicted, refused

import tabcbm_sc as tcb

SYMBOLS = np.array([f"gene_{number}" for number in range(400)], object)
IDS = np.array([f"ENSG{number:011}" for number in range(400)], object)
NUMBERS = np.arange(400).astype(str)


def named(adata, index, **columns):
    return ad.AnnData(adata.X.copy(), bare(adata).obs, pd.DataFrame(columns, index))


@pytest.fixture(scope="module")
def reference():
    return fit(named(small_counts(), IDS + ".3", feature_name=SYMBOLS))


def test_lists_and_gene_sets_use_symbols_unasked(reference, fitted):
    listed = tcb.get.features_df(reference)
    pd.testing.assert_frame_equal(listed, tcb.get.features_df(fitted))
    first = np.isin(SYMBOLS, listed.query("concept == 'concept_0'")["feature"])
    for genes in (SYMBOLS[first], IDS[first], IDS[first] + ".9"):
        enriched = tcb.tl.enrich(reference, {"mine": genes}, direction="both", copy=True)
        assert tcb.get.scores_df(enriched).columns[0].lower() == "mine"


CONVENTIONS = {
    "symbols": (SYMBOLS, {}),
    "another release": (IDS + ".7", {}),
    "10x with other symbols": (SYMBOLS + "N", {"gene_ids": IDS}),
    "Census": (NUMBERS[::-1], {"feature_id": IDS, "feature_name": SYMBOLS}),
    "SeuratDisk": (NUMBERS[::-1], {"_index": SYMBOLS}),
    "concatenated": (SYMBOLS + "N", {"gene_ids-0": IDS}),
    "orthologs": (SYMBOLS, {"gene_ids": [f"ENSMUSG{number:011}" for number in range(400)]}),
}


@pytest.mark.parametrize("convention", CONVENTIONS)
def test_conventions_match(convention, reference):
    index, columns = CONVENTIONS[convention]
    assert_same_predictions(predicted(named(reference, index, **columns)[:, ::-1], reference), reference)


def test_identifiers_that_contradict_each_other_are_refused(reference):
    with refused(query := named(reference, SYMBOLS, gene_ids=np.roll(IDS, 1)), "contradict"):
        tcb.tl.predict(query, reference)
    del query.var["gene_ids"]
    assert_same_predictions(predicted(query, reference), reference)


def test_row_numbers_match_only_the_same_genes(fitted):
    reference = fit(named(fitted, NUMBERS))
    assert_same_predictions(predicted(bare(reference), reference), fitted)
    for query in (named(fitted[:, 1:], NUMBERS[:-1]), named(fitted[:, ::-1], NUMBERS)):
        with refused(query, "Row numbers do not say"):
            tcb.tl.predict(query, reference)


def test_a_transposed_query_is_called_so(fitted):
    with refused(query := bare(fitted).T.copy(), "transpose"):
        tcb.tl.predict(query, fitted)


def with_antibodies(adata):
    """They follow the label, outweigh the genes, and share their names."""
    rng = np.random.default_rng(0)
    counts = rng.poisson(rng.lognormal(4, 1.5, (6, 30))[adata.obs["label"].cat.codes])
    types = ["Gene Expression"] * 400 + ["Antibody Capture"] * 30
    var = pd.DataFrame(
        {"feature_types": types, "symbol": [*SYMBOLS, *SYMBOLS[:30]]}, np.arange(430).astype(str)
    )
    return ad.AnnData(
        np.hstack([dense(adata.X), counts]).astype(np.float32), adata.obs[["label"]].copy(), var
    )


@pytest.mark.parametrize("form", [bare, logged])
def test_antibodies_stay_out_of_the_model_and_the_totals(form, fitted):
    adata = form(with_antibodies(fitted))
    assert_same_predictions(predicted(adata, fitted), fitted, atol=1e-3)
    fit(adata, mask_var=np.arange(430) != 399)
    assert not adata.varm["tabcbm_masks"][400:].any()
    assert_same_predictions(predicted(bare(fitted), adata), adata, atol=1e-3)


def test_antibodies_are_known_by_their_names(fitted):
    adata = with_antibodies(fitted)
    adata.var = pd.DataFrame(index=[*SYMBOLS, *(f"CD{number}_TotalSeqB" for number in range(30))])
    assert not fit(adata).varm["tabcbm_masks"][400:].any()


def test_antibodies_are_fitted_on_request(fitted):
    adata = with_antibodies(fitted)
    fit(adata, mask_var=np.arange(430) >= 400, preprocess="counts")
    assert adata.uns["tabcbm"]["metrics"]["accuracy"] > 0.95
    assert_same_predictions(predicted(bare(adata)[:, ::-1], adata), adata)
