"""A model file gives away nothing of obs but the classes and strata."""

import zipfile
from pathlib import Path

import anndata as ad
import numpy as np
import pytest
from helpers import fit, small_counts
from inputs import assert_same_predictions, bare, dense, predicted

import tabcbm_sc as tcb
from tabcbm_sc._store.model_file import read_model

VERSION_1 = Path(__file__).parent / "fixtures" / "format_1"


def test_no_donor_is_named_and_each_keeps_its_offset(tmp_path):
    adata, rng = small_counts(), np.random.default_rng(0)
    donor = rng.integers(3, size=600)
    adata.X = rng.binomial(dense(adata.X).astype(int), rng.uniform(0.4, 1, (3, 400))[donor])
    adata.obs["donor"] = [f"Person{one}" for one in donor]
    fit(adata, batch_key="donor", group_key=None, align_to=["donor", "label"])
    tcb.io.write_model(adata, path := tmp_path / "model")
    with zipfile.ZipFile(path) as archive:
        assert not any(b"Person" in archive.read(name) for name in archive.namelist())
    assert set(read_model(path)["alignment"]["program"]) == set(adata.uns["tabcbm"]["classes"])
    assert_same_predictions(predicted(bare(adata), path), adata)

    # Other values in obs give the same bytes, so the file has no digest of them either.
    renamed = bare(adata)
    renamed.obs["donor"] = renamed.obs["donor"].str.replace("Person", "Subject")
    fit(renamed, batch_key="donor", group_key=None, align_to=["donor", "label"])
    tcb.io.write_model(renamed, tmp_path / "other")
    assert path.read_bytes() == (tmp_path / "other").read_bytes()


def test_a_fit_of_version_1_is_written_without_its_digests(tmp_path):
    adata = ad.read_h5ad(VERSION_1 / "expression.h5ad")
    assert "seen" in adata.uns["tabcbm"]["model"]
    tcb.io.write_model(adata, tmp_path / "model")
    assert "seen" not in read_model(tmp_path / "model")["model"]
    assert_same_predictions(predicted(bare(adata), tmp_path / "model"), adata, atol=0.02)


def test_a_table_of_version_1_must_be_fitted_again_to_be_shared(tmp_path):
    with pytest.raises(ValueError, match=r"exact values.*Fit again"):
        tcb.io.write_model(ad.read_h5ad(VERSION_1 / "table.h5ad"), tmp_path / "model")
    assert not list(tmp_path.iterdir())
