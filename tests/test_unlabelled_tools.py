"""Tools, plots and the report on a fit without a label, on one with extra concepts, and on an empty one."""

import re
from pathlib import Path

import anndata
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from helpers import fit, small_counts
from scipy.special import expit

import tabcbm_sc as tcb

FORMAT_1 = Path(__file__).parent / "fixtures" / "format_1" / "expression.h5ad"
NO_PREDICTIONS = "a fit without a label makes none"


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def _free():
    adata = small_counts()
    adata.obs["batch"] = np.where(np.arange(adata.n_obs) % 2, "a", "b")
    return fit(adata, False, n_concepts="auto", batch_key="batch")


@pytest.fixture
def free(_free):
    return _free.copy()


@pytest.fixture(scope="module")
def _with_extras():
    return fit(small_counts(), "activity", n_concepts=1, extra_concepts=2)


@pytest.fixture
def with_extras(_with_extras):
    return _with_extras.copy()


def bare(adata):
    return anndata.AnnData(adata.X.copy(), adata.obs[[]], adata.var[[]])


def names(adata):
    return adata.uns["tabcbm"]["concepts"]["name"].tolist()


def report_text(adata, folder):
    tcb.pl.report(adata, folder / "report.html", overwrite=True)
    page = (folder / "report.html").read_text("utf-8")
    return " ".join(re.sub(r"(?s)<(style|script)>.*?</\1>|<[^>]*>", " ", page).split())


def columns_of(ax):
    return [text.get_text() for text in ax.get_xticklabels()]


@pytest.mark.parametrize("form", ["model", "h5ad", "zarr"])
def test_a_stored_fit_scores_other_cells_and_predicts_nothing(free, form, tmp_path):
    path = tmp_path / f"fit.{form}"
    if form == "model":
        tcb.io.write_model(free, path)
        reference = path
    else:
        getattr(free, f"write_{form}")(path)
        reference = getattr(anndata, f"read_{form}")(path)
    query = bare(free)
    query.obs["batch"] = free.obs["batch"]
    tcb.tl.predict(query, reference)
    np.testing.assert_allclose(query.obsm["X_tabcbm"], free.obsm["X_tabcbm"], atol=0.05)
    np.testing.assert_allclose(expit(query.obsm["tabcbm_activity"]), query.obsm["X_tabcbm"], atol=1e-5)
    assert set(query.obs) == {"batch", "tabcbm_novelty", "tabcbm_fit"}
    assert set(query.obsm) == {"X_tabcbm", "tabcbm_activity"}


def test_a_new_batch_that_lacks_genes_is_scored(free, tmp_path):
    query = bare(free)[:, np.arange(free.n_vars) % 12 > 0].copy()
    tcb.tl.predict(query, free)
    agreement = tcb.get.scores_df(query).corrwith(tcb.get.scores_df(free))
    assert agreement.min() > 0.9
    assert query.uns["tabcbm"]["concepts"]["coverage"].min() < 1
    assert "Validation of the reference" in report_text(query, tmp_path)


def test_free_concepts_are_aligned_measured_matched_and_named(free, with_extras, tmp_path):
    tcb.tl.align(free, "cell_type")
    alignment = free.uns["tabcbm"]["alignment"]
    assert alignment.loc[alignment["aligned"], "program"].nunique() >= 2
    assert tcb.tl.concept_metrics(free)["concept_auc"] > 0.9
    assert tcb.tl.match_concepts(with_extras, free)["score_r"].abs().min() > 0.7

    genes = tcb.get.features_df(free, 0)["feature"].tolist()
    tcb.tl.enrich(free, {"Planted": genes})
    tcb.io.write_gmt(free, tmp_path / "lists.gmt")
    assert names(free)[0] == "Planted"
    assert (tmp_path / "lists.gmt").read_text().startswith("Planted\t")


@pytest.mark.parametrize(
    "call",
    [
        tcb.tl.explain,
        tcb.pl.confusion,
        tcb.pl.interventions,
        lambda adata: tcb.pl.confusion(adata, "cell_type"),
        lambda adata: tcb.tl.intervene(adata, "concepts"),
        lambda adata: tcb.tl.intervention_curve(adata, "concepts", "label"),
        lambda adata: tcb.tl.predict(adata, adata, min_confidence=0.5),
    ],
)
def test_what_needs_predictions_refuses(free, call):
    with pytest.raises(ValueError, match=NO_PREDICTIONS):
        call(free)


def test_proposals_need_a_label():
    with pytest.raises(ValueError, match="Proposals explain a label"):
        tcb.tl.propose_concepts(small_counts(), False)


def test_cells_are_grouped_by_a_conventional_column_or_else_by_their_leading_concept(free):
    assert tcb.pl.scores(free, show=False).get_xlabel() == "label"
    free.obs["label"] = np.nan
    assert tcb.pl.scores(free, show=False).get_xlabel() == "cell_type"

    del free.obs["cell_type"]
    free.obsm["X_tabcbm"] = np.full_like(free.obsm["X_tabcbm"], 0.1)
    free.obsm["X_tabcbm"][:200, 1] = 0.9
    ax = tcb.pl.scores(free, show=False)
    assert ax.get_xlabel() == "leading concept"
    assert columns_of(ax) == [free.uns["tabcbm"]["concepts"]["title"][1], "None above 0.5"]
    assert tcb.pl.embedding(free, concepts=[], show=False).get_title() == "leading concept"


def test_the_history_names_no_task(free):
    legend = tcb.pl.history(free, show=False).get_legend()
    assert [text.get_text() for text in legend.get_texts()] == ["Usage, training", "Usage, validation"]


def test_the_report_speaks_of_no_predictions(free, tmp_path):
    free.obs = free.obs[["tabcbm_fit"]]
    stored = free.uns["tabcbm"]
    stored["concepts"]["relevance"] = 0.0  # which would make a label's concept idle
    text = report_text(free, tmp_path)
    assert f"Variance explained {stored['metrics']['variance_explained']:.1%}" in text
    assert f"Origin free Relevance 0.000 Coherence {stored['concepts']['coherence'].iloc[0]:.2f}" in text
    assert not re.findall(r"(?i)accuracy|class|the label|idle|q-value|baseline|regression|predict", text)


def test_a_fit_that_found_nothing_says_so_everywhere(tmp_path):
    noise = anndata.AnnData(np.random.default_rng(0).poisson(1, (300, 200)).astype(np.float32))
    with pytest.warns(UserWarning, match="No program is coherent"):
        fit(noise, False, n_concepts="auto")
    assert tcb.get.features_df(noise).empty
    assert "No program is coherent" in report_text(noise, tmp_path)
    assert columns_of(tcb.pl.scores(noise, show=False)) == ["None above 0.5"]
    for plot in (tcb.pl.masks, tcb.pl.top_features, tcb.pl.history):
        assert plot(noise, show=False).texts[0].get_text().startswith("No")

    tcb.io.write_model(noise, tmp_path / "noise.tabcbm")
    query = tcb.tl.predict(bare(noise), tmp_path / "noise.tabcbm", copy=True)
    assert query.obsm["X_tabcbm"].max() < 0.5


def test_extras_are_reported_and_are_not_idle(with_extras, tmp_path):
    text = report_text(with_extras, tmp_path)
    assert text.count("Origin free Coherence") == 2
    assert text.count("Origin label Relevance") == 1
    assert "idle" not in text


def test_extras_explain_nothing(with_extras):
    table = tcb.tl.explain(with_extras)
    largest = table["contribution"].abs().groupby(table["concept"]).max()
    assert (largest > 0).tolist() == [True, False, False]


def test_extras_are_not_corrected(with_extras):
    values = (tcb.get.scores_df(with_extras) > 0.5).astype(int)
    tcb.tl.intervene(with_extras, values)
    tcb.tl.intervention_curve(with_extras, values)
    assert with_extras.uns["tabcbm"]["intervention"]["concept"].tolist() == [0]
    assert with_extras.uns["tabcbm"]["intervention_curve"]["n_corrected"].max() == 1
    with pytest.raises(ValueError, match=r"only extra concepts.*'concept_2'"):
        tcb.tl.intervene(with_extras, values[["concept_2"]])


def test_activity_is_reached_as_scores_are(free):
    activity = tcb.get.scores_df(free, activity=True)
    pd.testing.assert_frame_equal(expit(activity), tcb.get.scores_df(free), atol=1e-5)

    own = list(free.obs)
    tcb.tl.scores_to_obs(free, activity=True)
    assert list(free.obs) == own + [f"{name}_activity" for name in names(free)]
    tcb.tl.scores_to_obs(free)
    tcb.tl.enrich(free, {"Planted": tcb.get.features_df(free, 0)["feature"].tolist()})
    assert list(free.obs) == own + names(free) + [f"{name}_activity" for name in names(free)]
    np.testing.assert_array_equal(free.obs["Planted_activity"], activity["concept_0"])
    np.testing.assert_array_equal(free.obs["Planted"], free.obsm["X_tabcbm"][:, 0])

    tcb.tl.predict(free, free)
    assert list(free.obs) == own
    assert "obs_activity" not in free.uns["tabcbm"]


def test_an_old_fit_is_told_how_to_get_activity():
    adata = anndata.read_h5ad(FORMAT_1)
    with pytest.raises(ValueError, match=r"tl\.predict\(adata, adata"):
        tcb.get.scores_df(adata, activity=True)
    tcb.tl.predict(adata, adata)
    activity = tcb.get.scores_df(adata, activity=True)
    np.testing.assert_allclose(expit(activity), adata.obsm["X_tabcbm"], atol=1e-5)
