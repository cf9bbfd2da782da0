"""Files of format version 1 must load and predict the same in every later release."""

from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest

import tabcbm_sc as tcb

FOLDER = Path(__file__).parent / "fixtures" / "format_1"


@pytest.mark.parametrize("suffix", [".tabcbm", ".h5ad"])
@pytest.mark.parametrize("name", ["expression", "table"])
def test_version_1_predicts_as_it_did(name, suffix):
    stored = anndata.read_h5ad(FOLDER / f"{name}.h5ad")
    expected = pd.read_csv(FOLDER / f"{name}.csv", dtype={"tabcbm_pred": str})
    query = anndata.AnnData(stored.X, stored.obs.filter(regex="^(?!tabcbm_)"), stored.var)
    tcb.tl.predict(query, stored if suffix == ".h5ad" else FOLDER / f"{name}{suffix}")

    assert query.uns["tabcbm"]["format_version"] == 1
    assert list(query.obs["tabcbm_pred"]) == list(expected["tabcbm_pred"])
    for found, prefix in (
        (query.obsm["X_tabcbm"], "concept_"),
        (query.obsm["tabcbm_proba"], "proba_"),
        (query.obs[["tabcbm_novelty"]], "tabcbm_novelty"),
    ):
        np.testing.assert_allclose(found, expected.filter(regex=f"^{prefix}"), atol=1e-3)
    features = tcb.get.features_df(query)
    assert len(features)
    pd.testing.assert_frame_equal(features, tcb.get.features_df(stored))
