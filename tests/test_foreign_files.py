"""Files from old releases and other tools fit with only a label named."""

import warnings

import anndata as ad
import pytest
import scanpy as sc
from inputs import assert_same_predictions, predicted, refused, through_file

import tabcbm_sc as tcb


@pytest.fixture
def read(data_file):
    def quietly(name):
        with warnings.catch_warnings(action="ignore"):  # anndata's remarks on old files
            if name == "pbmc68k_reduced":
                return sc.datasets.pbmc68k_reduced()
            return ad.read_h5ad(data_file(f"formats/{name}.h5ad"))

    return quietly


@pytest.mark.filterwarnings("ignore:.*names are not unique")
@pytest.mark.parametrize(
    ("name", "label", "reading", "accuracy"),
    [
        ("pbmc68k_reduced", "bulk_labels", "raw.X as log-normalised", 0.7),
        ("anndata_v0.5.0", "bulk_labels", "raw.X as log-normalised", 0.7),
        ("zellkonverter_krumsiek11", "cell_type", "X as a plain table", 0.9),
        ("zellkonverter_krumsiek11_augmented_v0-8", "cell_type", "X as a plain table", 0.9),
    ],
)
def test_a_usable_label_is_learnt(name, label, reading, accuracy, read, caplog, tmp_path):
    adata = read(name)
    tcb.tl.tabcbm(adata, label)
    assert f"Reading {reading}" in caplog.text
    assert adata.uns["tabcbm"]["metrics"]["accuracy"] >= accuracy
    assert 0 < len(genes := set(tcb.get.features_df(adata)["feature"])) == len(genes & set(adata.var_names))
    again = predicted(read(name), through_file(adata, tmp_path / "fitted.h5ad"))
    for one in (adata, again):  # the simulated cells share names
        one.obs_names_make_unique()
    assert_same_predictions(again, adata)


@pytest.mark.parametrize(("name", "label"), [("anndataR_example", "leiden"), ("anndata_v0.7.8", "float64")])
def test_a_label_of_noise_is_called_so(name, label, read):
    with pytest.warns(UserWarning, match="not predictable"):
        tcb.tl.tabcbm(adata := read(name), label)
    assert tcb.get.features_df(adata).empty


@pytest.mark.parametrize("name", ["anndata_v0.7.0", "anndata_v0.7.8"])
def test_random_letters_are_no_label(name, read):
    with refused(adata := read(name), "unique to most cells"):
        tcb.tl.tabcbm(adata, "obs_cat")
