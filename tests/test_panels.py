import anndata as ad
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from helpers import QUICK, fit, small_counts
from simulated import CHANGED, donors

import tabcbm_sc as tcb
from tabcbm_sc._fit.panel.restriction import restricted
from tabcbm_sc._fit.posing import draw, pose
from tabcbm_sc._store.read import read
from tabcbm_sc.pl._panel import panel_sizes
from tabcbm_sc.tl._cross_validate import fit_request

pytestmark = pytest.mark.filterwarnings("ignore:.*no counts in the panel")

SIZE = 24


def panel_of(adata):
    return tcb.get.panel_df(adata).index


def listed(adata):
    return set(tcb.get.features_df(adata)["feature"])


def alone(adata, genes):
    return ad.AnnData(adata[:, genes].X.copy(), adata.obs.iloc[:, :0], adata[:, genes].var[[]])


def logged(adata):
    adata = adata.copy()
    counts = adata.to_df().to_numpy(np.float32)
    adata.X = np.log1p(1e4 * counts / counts.sum(axis=1, keepdims=True))
    return adata


def accuracy(adata, label):
    return (adata.obs["tabcbm_pred"].astype(str) == adata.obs[label].astype(str)).mean()


@pytest.fixture(scope="module")
def idle_gene(_one_fit):
    qvals = read(_one_fit, "tabcbm").model.qvals.min(axis=1)
    return _one_fit.var_names[(qvals > 0.5) & (np.ravel(_one_fit.X.mean(axis=0)) > 0.5)][0]


@pytest.fixture(scope="module")
def reference(idle_gene):
    return fit(small_counts(), n_genes=SIZE, include_genes=idle_gene)


def test_the_budget_holds_the_listed_and_the_included(reference, idle_gene):
    table = tcb.get.panel_df(reference)
    assert len(table) == SIZE
    assert table.index[table["included"]].tolist() == [idle_gene]
    assert set(table.index[table["n_concepts"] > 0]) == listed(reference) == set(table.index) - {idle_gene}
    assert accuracy(reference, "label") > 0.85
    assert read(reference, "tabcbm").model.usable.all()  # the background of enrichment


def test_one_answer_from_the_panel_and_from_all_genes(reference, tmp_path):
    tcb.io.write_model(reference, tmp_path / "panel.tabcbm")
    reference.write_h5ad(tmp_path / "panel.h5ad")
    whole = small_counts()
    genes = panel_of(reference)[::-1]
    expected = tcb.tl.predict(alone(whole, genes), tmp_path / "panel.tabcbm", copy=True)
    np.testing.assert_allclose(expected.obsm["X_tabcbm"], reference.obsm["X_tabcbm"], atol=1e-5)
    assert (expected.obs["tabcbm_pred"] == "Unassigned").mean() < 0.1
    stored = ad.read_h5ad(tmp_path / "panel.h5ad")
    for query in (whole, logged(whole), alone(logged(whole), genes)):
        tcb.tl.predict(query, stored)
        np.testing.assert_allclose(query.obsm["tabcbm_proba"], expected.obsm["tabcbm_proba"], atol=1e-4)
        assert query.obs["tabcbm_pred"].equals(expected.obs["tabcbm_pred"])
        assert panel_of(query).equals(panel_of(reference))


def test_an_edit_keeps_the_panel(reference):
    edited = tcb.tl.edit_concepts(reference, drop=["concept_0"], copy=True)
    assert panel_of(edited).equals(panel_of(reference))
    query = tcb.tl.predict(alone(edited, panel_of(edited)), edited, copy=True)
    np.testing.assert_allclose(query.obsm["X_tabcbm"], edited.obsm["X_tabcbm"], atol=1e-5)


def test_a_fit_on_logs_on_disk_scores_the_counts_of_its_panel(tmp_path):
    logged(small_counts()).write_h5ad(tmp_path / "logs.h5ad")
    backed = fit(ad.read_h5ad(tmp_path / "logs.h5ad", backed="r"), n_genes=SIZE)
    query = tcb.tl.predict(alone(small_counts(), panel_of(backed)), backed, copy=True)
    np.testing.assert_allclose(query.obsm["X_tabcbm"], backed.obsm["X_tabcbm"], atol=1e-4)


def test_a_cell_without_the_panels_genes_is_unassigned(reference):
    query = small_counts()
    query.X = query.to_df().to_numpy(copy=True)
    query.X[0, query.var_names.isin(panel_of(reference))] = 0
    with pytest.warns(UserWarning, match="no counts in the panel's genes"):
        tcb.tl.predict(query, reference)
    assert query.obs["tabcbm_pred"].iloc[0] == "Unassigned"
    assert np.isfinite(query.obsm["tabcbm_proba"]).all()


def test_validation_cells_choose_nothing(reference, idle_gene):
    changed = small_counts()
    held = np.flatnonzero(reference.obs["tabcbm_split"] == "validation")
    order = np.arange(changed.n_obs)
    order[held] = np.roll(held, 7)
    changed.X = changed.X[order]
    assert panel_of(fit(changed, n_genes=SIZE, include_genes=idle_gene)).equals(panel_of(reference))


def test_genes_that_all_rise_get_steady_ones_for_their_total():
    adata = donors(fold=3)
    tcb.tl.tabcbm(adata, "status", within="cell_type", n_genes=10, config=QUICK)
    features = tcb.get.features_df(adata)
    assert set(features["feature"]) <= CHANGED
    assert (features["loading"] > 0).all()
    assert set(panel_of(adata)) - CHANGED
    assert accuracy(adata, "status") > 0.85
    with pytest.raises(ValueError, match="of a cell's total"):
        tcb.tl.predict(adata[:, sorted(listed(adata))].copy(), adata)


def test_genes_are_tested_among_all():
    request = fit_request(donors(fold=1.5), "status")
    drawn = draw(request, np.random.default_rng(0))
    panel = np.arange(600) < 30
    whole, narrow = (
        pose(one, drawn, np.random.default_rng(0)).problem.evidence.q(np.array(["status"]))
        for one in (request, restricted(request, panel))
    )
    assert (narrow < 0.05).any()
    np.testing.assert_array_equal(narrow, whole[panel])


def test_a_panel_full_of_idle_genes_says_so():
    adata = donors(fold=3)
    with pytest.warns(UserWarning, match="No gene of the panel follows a concept"):
        tcb.tl.tabcbm(adata, "status", n_genes=2, include_genes=["g300", "g301"], config=QUICK)
    assert not listed(adata)


def test_a_null_label_gets_no_genes():
    adata = donors()
    with pytest.warns(UserWarning, match="not predictable"):
        tcb.tl.tabcbm(adata, "status", n_genes=10, include_genes="g3", config=QUICK)
    assert not listed(adata)
    assert panel_of(adata).tolist() == ["g3"]


def test_a_fixed_set_is_read_whole_and_runs_still_vote(reference):
    genes = sorted(listed(reference))[:6]
    options = {"gene_sets": {"mine": genes}, "gene_set_mode": "fixed", "n_runs": 2}
    adata = fit(small_counts(), n_genes=SIZE, **options)
    assert sorted(tcb.get.features_df(adata, "mine")["feature"]) == genes
    assert len(panel_of(adata)) <= SIZE
    assert adata.uns["tabcbm"]["params"]["n_runs"] == 2
    assert adata.uns["tabcbm"]["concepts"]["stability"].min() > 0.3


def test_a_panel_without_a_label_keeps_the_programs():
    adata = fit(small_counts(), False, n_genes=SIZE)
    query = tcb.tl.predict(alone(adata, panel_of(adata)), adata, copy=True)
    assert query.n_vars <= SIZE
    r = np.corrcoef(query.obsm["X_tabcbm"].T, np.asarray(adata.obsm["concepts"], float).T)[:4, 4:]
    assert r.max(axis=0).min() > 0.7


def test_a_table_keeps_the_columns_that_matter():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 8)), columns=list("abcdefgh"))
    frame["dose"] = 4 * frame["c"] + 3 * frame["f"] + frame["a"]
    adata = tcb.pp.from_dataframe(frame, obs_keys=["dose"])
    config = tcb.Config(steps=60, embedding_size=0)
    tcb.tl.tabcbm(adata, "dose", n_concepts=2, n_genes=3, include_genes="h", config=config)
    assert panel_of(adata).tolist() == ["c", "f", "h"]
    query = tcb.tl.predict(tcb.pp.from_dataframe(frame[["f", "c", "h"]]), adata, copy=True)
    np.testing.assert_allclose(query.obs["tabcbm_pred"], adata.obs["tabcbm_pred"], atol=1e-4)


def test_a_sweep_shares_its_selection_and_is_drawn(monkeypatch):
    from tabcbm_sc._fit.panel import run

    calls, ranked = [], run.ranked_features
    monkeypatch.setattr(run, "ranked_features", lambda *given: calls.append(1) or ranked(*given))
    table = tcb.tl.cross_validate(small_counts(), n_folds=2, n_concepts=4, n_genes=[4, SIZE], config=QUICK)
    assert len(calls) == 2
    np.testing.assert_array_equal(table["n_genes"], [4, 4, SIZE, SIZE, np.nan, np.nan])
    assert table["fold"].tolist() == [0, 1] * 3
    assert not (table["panel_size"] > table["n_genes"]).any()
    means = table.groupby("n_genes")["accuracy"].mean()
    assert means[SIZE] > means[4] + 0.1

    ax = panel_sizes(table, show=False)
    np.testing.assert_allclose(ax.lines[0].get_xydata(), means.reset_index())
    assert ax.get_xlabel().startswith("Genes")
    ax.figure.canvas.draw()
    assert ax.get_legend().get_window_extent().x1 <= ax.figure.bbox.x1
    plt.close(ax.figure)
    with pytest.raises(ValueError, match="no sweep of panels"):
        panel_sizes(table.drop(columns="n_genes"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_genes": 1}, "`n_genes` must be a whole number of at least 2"),
        ({"include_genes": "g1"}, "needs `n_genes`"),
        ({"n_genes": 5, "include_genes": ["g1", "G2"]}, "no feature is called 'G2'"),
        ({"n_genes": 2, "include_genes": ["g1", "g2", "g3"]}, "names 3 features, but `n_genes` allows 2"),
        ({"n_genes": 5, "include_genes": "g1", "exclude_genes": "g1"}, "may not use"),
        ({"n_genes": 2, "gene_sets": {"a": ["g1", "g2", "g3"]}, "gene_set_mode": "fixed"}, "allows 2"),
        ({"n_genes": 5, "preprocess": "scaled"}, "needs counts or logs"),
        ({"n_genes": 5, "extra_concepts": 1}, "none for `extra_concepts`"),
        ({"n_genes": 5, "config": tcb.Config(recipe="paper")}, "needs the default `recipe`"),
    ],
)
def test_bad_budgets(options, message):
    with pytest.raises(ValueError, match=message):
        tcb.tl.tabcbm(donors(n_donors=4, n_cells=20), "cell_type", **options)


def test_other_refusals(fitted):
    with pytest.raises(ValueError, match="has no panel"):
        tcb.get.panel_df(fitted)
    with pytest.raises(ValueError, match="Sweep either"):
        tcb.tl.cross_validate(fitted, n_concepts=[2, 3], n_genes=[5, 10])
