"""What a default fit promises."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from anndata import read_h5ad
from helpers import QUICK, fit, small_counts

import tabcbm_sc as tcb
from benchmarks.common import accuracy, hold_out, matched
from tabcbm_sc._model.stored.form import from_uns, to_uns
from tabcbm_sc._store.read import read


def test_default_fit_finds_the_true_programs():
    train, test = hold_out(small_counts(1500), 0)
    tcb.tl.tabcbm(train)
    tcb.tl.predict(test, train)
    ours, theirs, r = matched(test.obsm["X_tabcbm"], test.obsm["concepts"])
    listed = train.varm["tabcbm_masks"][:, ours] >= 0.5
    assert test.obsm["X_tabcbm"].shape[1] == 4
    assert r.min() > 0.7
    assert train.varm["concept_masks"][:, theirs][listed].mean() > 0.75
    assert accuracy(test) > 88
    assert test.obs["tabcbm_confidence"].mean() == pytest.approx(accuracy(test) / 100, abs=0.05)


def test_every_slot_is_written(fitted):
    uns, scores = fitted.uns["tabcbm"], fitted.obsm["X_tabcbm"]
    for array, shape in ((scores, (600, 4)), (fitted.varm["tabcbm_masks"], (400, 4))):
        assert (array.shape, array.dtype) == (shape, np.float32)
        assert 0 <= array.min() < array.max() <= 1
    assert fitted.varm["tabcbm_loadings"].shape == (400, 4)
    proba = fitted.obsm["tabcbm_proba"]
    assert list(uns["classes"][proba.argmax(axis=1)]) == list(fitted.obs["tabcbm_pred"])
    np.testing.assert_allclose(proba.max(axis=1), fitted.obs["tabcbm_confidence"])
    assert list(uns["concepts"]["n_features"]) == list((fitted.varm["tabcbm_masks"] >= 0.5).sum(axis=0))
    assert list(uns["alignment"]) == ["concept", "program", "r", "aligned"]
    held = fitted[fitted.obs["tabcbm_split"] == "validation"]
    assert uns["metrics"]["accuracy"] == pytest.approx(accuracy(held) / 100)
    assert uns["params"]["device"].startswith(("CPU", "GPU"))


@pytest.mark.parametrize("embedding_size", [0, 4])
def test_values_outside_a_mask_never_move_its_score(embedding_size):
    adata = small_counts()
    sc.pp.normalize_total(adata)
    sc.pp.log1p(adata)
    fit(adata, config=tcb.Config(steps=QUICK.steps, embedding_size=embedding_size))
    assert ("rho" in adata.uns["tabcbm"]["model"]["weights"]) == bool(embedding_size)
    for concept, mask in enumerate(adata.varm["tabcbm_masks"].T):
        query = adata.copy()
        query.X = np.where(mask >= 0.5, adata.X.toarray(), np.random.default_rng(0).random(adata.shape) * 3)
        tcb.tl.predict(query, adata)
        moved = (query.obsm["X_tabcbm"] != adata.obsm["X_tabcbm"]).any(axis=0)
        assert list(np.flatnonzero(~moved)) == [concept]


@pytest.mark.parametrize("n_concepts", [4, "auto"])
def test_shuffled_labels_give_chance_a_warning_and_no_lists(n_concepts):
    adata = small_counts(1500)
    adata.obs["label"] = np.random.default_rng(0).permutation(adata.obs["label"])
    with pytest.warns(UserWarning, match="not predictable"):
        fit(adata, n_concepts=n_concepts)
    assert adata.uns["tabcbm"]["metrics"]["balanced_accuracy"] == pytest.approx(1 / 6, abs=0.06)
    assert tcb.get.features_df(adata).empty
    assert (adata.varm["tabcbm_masks"] < 0.5).all()


def test_one_seed_gives_one_result(fitted):
    np.testing.assert_array_equal(fit(small_counts()).obsm["X_tabcbm"], fitted.obsm["X_tabcbm"])
    assert not np.array_equal(fit(small_counts(), rng=1).obsm["X_tabcbm"], fitted.obsm["X_tabcbm"])


def test_validation_cells_do_not_shape_the_network(fitted):
    adata = small_counts()
    held, x = (fitted.obs["tabcbm_split"] == "validation").to_numpy(), adata.X.toarray()
    x[held] = x[held][::-1, ::-1]
    adata.X = x
    np.testing.assert_allclose(fit(adata).obsm["X_tabcbm"][~held], fitted.obsm["X_tabcbm"][~held], atol=1e-6)


@pytest.mark.parametrize(
    ("settings", "has_relu"),
    [({}, False), ({"embedding_size": 2}, True), ({"scoring": "cosine"}, True)],
)
def test_expression_gets_relu_coordinates_only_on_request(settings, has_relu):
    uns = fit(small_counts(), config=tcb.Config(steps=QUICK.steps, **settings)).uns["tabcbm"]
    parts = {"gates", "linear", "gain", "shortcut"} | ({"rho", "phi", "head"} if has_relu else set())
    assert uns["model"]["weights"].keys() - {"cosine"} == parts
    assert ("ReLU coordinates" in set(uns["history"]["stage"])) == has_relu


def test_a_model_reads_back_what_it_stores(fitted):
    stored = to_uns(read(fitted, "tabcbm").model)
    np.testing.assert_equal(to_uns(from_uns(stored))["model"]["weights"], stored["model"]["weights"])
    assert stored["model"].keys() == fitted.uns["tabcbm"]["model"].keys()


def test_larger_sparsity_gives_shorter_lists(fitted):
    sizes = [
        one.uns["tabcbm"]["concepts"]["n_features"].sum() for one in (fit(small_counts(), sparsity=8), fitted)
    ]
    assert sizes[0] < 0.6 * sizes[1]


def test_fit_survives_h5ad_and_predicts_the_same_in_a_new_process(fitted, tmp_path):
    fitted.write_h5ad(tmp_path / "fit.h5ad")
    script = """if True:
        import anndata as ad, numpy as np, tabcbm_sc as tcb
        reference = ad.read_h5ad("fit.h5ad")
        query = ad.AnnData(reference.X, var=reference.var[[]])
        tcb.tl.predict(query, reference, reject=False)
        np.save("proba.npy", query.obsm["tabcbm_proba"])
    """
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")  # no start-up noise either
    np.testing.assert_allclose(np.load(tmp_path / "proba.npy"), fitted.obsm["tabcbm_proba"], atol=1e-6)


def test_regression_on_a_continuous_label():
    adata = small_counts(1500)
    adata.obs["dose"] = 100 + 50 * adata.obs["activity_usage"]
    fit(adata, "dose", n_concepts="auto", config=None)
    assert adata.uns["tabcbm"]["metrics"]["r2"] > 0.7
    assert np.abs(adata.obs["tabcbm_pred"] - adata.obs["dose"]).mean() < 5
    assert adata.varm["concept_masks"][adata.varm["tabcbm_loadings"][:, 0].argmax(), -1]


def test_kang_interferon_program(data_file):
    adata = read_h5ad(data_file("kang2018_ifnb.h5ad"))
    tcb.tl.tabcbm(adata, ["cell_type", "condition"])
    best = adata.uns["tabcbm"]["alignment"].query("program == 'stim'").nlargest(1, "r").iloc[0]
    assert best["r"] > 0.9
    assert best["aligned"]
    assert (
        pd.Index(["ISG15", "IFI6", "MX1", "IFIT3"])
        .isin(tcb.get.features_df(adata, best["concept"])["feature"])
        .all()
    )


def test_a_shared_program_that_confuses_many_pairs_is_not_repeated():
    adata = tcb.datasets.synth_scrna()
    tcb.tl.tabcbm(adata, config=QUICK)
    assert 11 <= adata.obsm["X_tabcbm"].shape[1] <= 13
