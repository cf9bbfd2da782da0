import anndata as ad
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import tabcbm_sc as tcb
from tabcbm_sc._model.novelty import Novelty


def clusters(n_rows, n_classes, n_inputs, kind="table"):
    """Rows, their classes, and the novelty that has been fitted to them."""
    rng = np.random.default_rng(0)
    classes = np.arange(n_rows) % n_classes
    x = (3 * rng.normal(size=(n_classes, n_inputs))[classes] + rng.normal(size=(n_rows, n_inputs))).astype(
        "f4"
    )
    trained = n_rows * 2 // 3
    profiles = pd.DataFrame(x[:trained]).groupby(classes[:trained]).mean().to_numpy(copy=True)
    profiles[np.bincount(classes[:trained]) < 3] = np.nan
    return x, Novelty.fit(profiles, x[:trained], classes[:trained], x[trained:], is_table=kind == "table")


def test_a_type_that_the_reference_lacks(tmp_path):
    adata = tcb.datasets.synth_scrna(
        n_obs=900, n_vars=400, n_types=4, n_activities=0, identity_gene_fraction=0.08
    )
    unseen = adata.obs["cell_type"] == "type_4"
    reference = adata[:600][~unseen[:600]].copy()
    tcb.tl.tabcbm(reference, "cell_type", n_concepts=3, config=tcb.Config(steps=60, embedding_size=0))
    tcb.io.write_model(reference, tmp_path / "model")
    for genes in (slice(None), np.arange(400) % 5 > 0):
        query = ad.AnnData(adata.X[600:], var=adata.var[[]])[:, genes].copy()
        tcb.tl.predict(query, tmp_path / "model")
        values = query.obs["tabcbm_novelty"].to_numpy()
        assert roc_auc_score(unseen[600:], values) > 0.85
        assert (values[~unseen[600:]] > 0.5).mean() < 0.2


@pytest.mark.parametrize("kind", ["table", "counts"])
@pytest.mark.parametrize("n_classes", [2, 50])
def test_the_scale_is_set_by_validation_rows(kind, n_classes):
    x, novelty = clusters(1500, n_classes, 60, kind)
    present = np.ones(60, bool)
    assert np.quantile(novelty(x[1000:], present), [0.5, 0.95]) == pytest.approx([0.1, 0.5], abs=0.03)
    others = 3 * np.random.default_rng(1).normal(size=(20, 60)).astype("f4")
    assert novelty(others, present).min() > 0.9
    np.testing.assert_allclose(novelty(x[:3], present), novelty(x, present)[:3], atol=1e-3)


def test_a_missing_column_is_not_novel():
    x, novelty = clusters(600, 3, 20)
    present = np.arange(20) > 3
    assert np.median(novelty(np.where(present, x, 50), present)) < 0.2


@pytest.mark.parametrize("shape", [(30, 2, 1), (30, 2, 200), (12, 4, 5), (15, 4, 5)])
def test_few_rows_give_finite_values_and_stay_out_of_the_model(shape):
    x, novelty = clusters(*shape)
    values = novelty(x, np.ones(shape[2], bool))
    assert ((values >= 0) & (values <= 1)).all()
    assert not any(np.isin(x, array).any() for array in vars(novelty).values())
    if shape[2] > 1:  # nor can a row be rebuilt from the axes
        centred = x - novelty.profiles.mean(axis=0)
        assert np.linalg.norm(centred - centred @ novelty.axes @ novelty.axes.T, axis=1).min() > 0.1
