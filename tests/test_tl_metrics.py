import numpy as np
import pandas as pd
import pytest

import tabcbm_sc as tcb
from tabcbm_sc._store.read import read

NAMES = "cas mig r4 dci_disentanglement dci_completeness dci_informativeness concept_auc m_auc g_auc".split()  # noqa: SIM905


@pytest.fixture(scope="module")
def fitted():
    adata = tcb.datasets.synth_scrna(
        n_obs=400, n_vars=300, n_types=2, n_activities=0, identity_gene_fraction=0.1
    )
    config = tcb.Config(steps=40, embedding_size=0, validation_fraction=0.2)
    tcb.tl.tabcbm(adata, "label", n_concepts=2, config=config)
    return adata


@pytest.fixture
def perfect(fitted):
    """The truth in place of the masks, and of the scores of the cells that were not trained on."""
    adata, rng = fitted.copy(), np.random.default_rng(0)
    truth = rng.integers(2, size=(adata.n_obs, 2))
    adata.obsm["concepts"] = pd.DataFrame(truth, adata.obs_names, ["a", "b"])
    trained = (adata.obs["tabcbm_split"] == "train").to_numpy()[:, None]
    adata.obsm["X_tabcbm"] = np.where(trained, rng.random(truth.shape), truth).astype(np.float32)
    adata.uns["tabcbm"]["model"]["masks"] = adata.varm["concept_masks"].astype(np.float32)
    return adata


def test_a_fit_gets_all_nine_metrics(fitted):
    metrics = tcb.tl.concept_metrics(fitted)
    assert metrics.index.tolist() == NAMES
    assert metrics.notna().all()
    assert metrics["concept_auc"] > 0.9


def test_only_held_out_cells_count(perfect):
    metrics = tcb.tl.concept_metrics(perfect)
    np.testing.assert_allclose(metrics[["concept_auc", "r4", "m_auc", "g_auc"]], 1)


def test_too_few_held_out_cells_bring_in_the_others(fitted, caplog):
    few = fitted[:100]
    assert len(read(few, "tabcbm").judged_rows(np.ones(100, bool))) == 100
    assert "training cells count too" in caplog.text


def test_masks_match_by_name_after_reordering_and_subsetting(perfect):
    genes = np.random.default_rng(0).permutation(perfect.n_vars)[:200]
    assert tcb.tl.concept_metrics(perfect[:, genes])["m_auc"] == 1
    table = pd.DataFrame(perfect.varm["concept_masks"], perfect.var_names, ["a", "b"])
    assert tcb.tl.concept_metrics(perfect, truth_masks=table.iloc[::-1, ::-1])["m_auc"] == 1


def test_reordered_truth_keeps_its_masks(perfect):
    assert tcb.tl.concept_metrics(perfect, truth=perfect.obsm["concepts"][["b", "a"]])["m_auc"] == 1


def test_truth_as_an_array_and_without_masks(perfect):
    perfect.obsm["concepts"] = perfect.obsm["concepts"].to_numpy()
    del perfect.varm["concept_masks"]
    metrics = tcb.tl.concept_metrics(perfect)
    assert metrics["concept_auc"] == 1
    assert metrics.index[metrics.isna()].tolist() == ["m_auc", "g_auc"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"truth": "absent"}, "`truth`: 'absent'"),
        ({"truth": "X_tabcbm"}, "must be 0, 1 or missing"),
        ({"truth_masks": "absent"}, "`truth_masks` must be a varm key"),
        ({"truth_masks": pd.DataFrame(np.eye(2), ["x", "y"])}, "none of the model's features"),
        ({"truth_masks": pd.DataFrame(np.eye(3))}, "3 columns for the 2 concepts"),
    ],
)
def test_bad_input(fitted, options, message):
    with pytest.raises(ValueError, match=message):
        tcb.tl.concept_metrics(fitted, **options)
