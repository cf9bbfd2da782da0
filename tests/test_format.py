"""Files of format version 1 must load and predict the same in every later release."""

import shutil
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest

import tabcbm_sc as tcb

FOLDER = Path(__file__).parent / "fixtures" / "format_1"
NAMES = ["expression", "table", "regression", "paper"]


def reference(name, suffix, folder):
    if suffix == ".tabcbm":
        return FOLDER / f"{name}.tabcbm"
    if suffix == ".h5ad":
        return anndata.read_h5ad(FOLDER / f"{name}.h5ad")
    shutil.unpack_archive(FOLDER / f"{name}.zarr.zip", folder / "fit.zarr")
    return anndata.read_zarr(folder / "fit.zarr")


@pytest.mark.parametrize("suffix", [".tabcbm", ".h5ad", ".zarr"])
@pytest.mark.parametrize("name", NAMES)
def test_version_1_predicts_as_it_did(name, suffix, tmp_path):
    stored = anndata.read_h5ad(FOLDER / f"{name}.h5ad")
    expected = pd.read_csv(FOLDER / f"{name}.csv")
    query = anndata.AnnData(stored.X, stored.obs.filter(regex="^(?!tabcbm_)"), stored.var)
    tcb.tl.predict(query, reference(name, suffix, tmp_path))

    assert query.uns["tabcbm"]["format_version"] == 1
    np.testing.assert_allclose(query.obsm["X_tabcbm"], expected.filter(regex="^concept_"), atol=1e-5)
    np.testing.assert_allclose(query.obs["tabcbm_novelty"], expected["tabcbm_novelty"], atol=1e-3)
    if name == "regression":
        np.testing.assert_allclose(query.obs["tabcbm_pred"], expected["tabcbm_pred"], atol=1e-4)
    else:
        assert list(query.obs["tabcbm_pred"]) == list(expected["tabcbm_pred"].astype(str))
        np.testing.assert_allclose(query.obsm["tabcbm_proba"], expected.filter(regex="^proba_"), atol=1e-5)
    features = tcb.get.features_df(query)
    assert len(features)
    pd.testing.assert_frame_equal(features, tcb.get.features_df(stored))


@pytest.mark.parametrize("name", NAMES)
def test_version_1_explains_as_it_did(name):
    found = tcb.tl.explain(anndata.read_h5ad(FOLDER / f"{name}.h5ad"), range(5), level="feature", n_top=4)
    expected = pd.read_csv(FOLDER / f"{name}.explained.csv")
    assert list(found["feature"]) == list(expected["feature"])
    numbers = ["contribution", "baseline", "log_odds"]
    np.testing.assert_allclose(found[numbers], expected[numbers], atol=1e-3)
