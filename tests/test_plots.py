import io
import subprocess
import sys
from itertools import combinations
from pathlib import Path
from types import SimpleNamespace

import anndata
import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import plot_fits as fits
import pytest
from matplotlib.text import Text
from plot_fits import CLASSES, MARKED

from tabcbm_sc import pl, tl

OF_ANY_FIT = ["embedding", "masks", "top_features", "genes", "scores", "alignment", "confusion", "history"]
OF_A_FIT = [*OF_ANY_FIT, "enrichment", "stability", "interventions"]
ALL = [*OF_A_FIT, "explanation", "cross_validation"]


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def fit():
    return fits.classes()


@pytest.fixture(scope="module")
def explained(fit):
    return tl.explain(fit)


@pytest.fixture(scope="module")
def folds():
    options = {"n_folds": 2, "n_concepts": 3, "preprocess": "counts", "config": fits.CONFIG}
    return tl.cross_validate(fits.cells(300, 0), "label", **options)


@pytest.fixture
def one_panel(fit, explained, folds):
    """Call a plot by name, so that it has one panel."""

    def call(name, **options):
        data = {"explanation": explained, "cross_validation": folds}.get(name, fit)
        chosen = {"concepts": 0} if name in ("embedding", "top_features") else {}
        return getattr(pl, name)(data, **chosen, **options)

    return call


def texts(figure):
    """Draw a figure, check that it holds its texts, and return them."""
    figure.draw_without_rendering()
    width, height = figure.get_size_inches()
    box = figure.get_tightbbox()
    assert min(box.x0, box.y0, width - box.x1, height - box.y1) > -0.02
    return [one.get_text() for one in figure.findobj(Text) if one.get_text() and one.get_visible()]


def ticks(axis):
    return [one.get_text() for one in axis.get_ticklabels()]


def mesh(ax):
    return np.asarray(ax.collections[0].get_array())


def assert_apart(labels):
    boxes = [one.get_window_extent() for one in labels]
    assert not any(a.padded(-1).overlaps(b.padded(-1)) for a, b in combinations(boxes, 2))


@pytest.mark.parametrize("name", ALL)
def test_showing_and_returning_follow_scanpy(name, one_panel, monkeypatch):
    shown, before = [], dict(mpl.rcParams)
    monkeypatch.setattr(plt, "show", lambda: shown.append(True))
    figure = one_panel(name, return_fig=True)
    assert texts(figure)
    _, (ours, other) = plt.subplots(2)
    assert one_panel(name, ax=ours, show=False) is ours
    assert ours.has_data()
    assert not other.has_data()
    assert len(plt.get_fignums()) == 2
    assert not shown
    assert one_panel(name, show=True) is None
    assert shown == [True]
    assert dict(mpl.rcParams) == before


@pytest.mark.parametrize("name", OF_A_FIT)
def test_a_concept_without_genes_may_stand_among_others(name):
    shown = texts(getattr(pl, name)(fits.thinned(), return_fig=True))
    assert not any("nan" in text for text in shown)


@pytest.mark.parametrize("sweep", [False, True])
def test_the_pooled_auc_is_not_shown_as_folds(folds, sweep):
    table = folds.assign(sample_auc=np.where(folds["model"] == "tabcbm", 0.91, 0.75))
    if sweep:
        table = pd.concat([table, table[table["model"] == "tabcbm"].assign(n_concepts=5)])
    shown = texts(pl.cross_validation(table, metric="sample_auc", return_fig=True))
    assert "Sample AUC" in shown
    assert any("folds pooled" in text for text in shown)
    assert sweep or {"0.91", "0.75"} <= set(shown)


@pytest.mark.parametrize("autoshow", [True, False])
def test_scanpys_autoshow_is_the_default(fit, monkeypatch, autoshow):
    monkeypatch.setitem(sys.modules, "scanpy", SimpleNamespace(settings=SimpleNamespace(autoshow=autoshow)))
    monkeypatch.setattr(plt, "show", lambda: None)
    assert (pl.history(fit) is None) == autoshow


def test_several_panels_give_a_list_and_refuse_ax(fit):
    assert len(pl.top_features(fit, show=False)) == 3
    with pytest.raises(ValueError, match="one panel, but this plot has 4"):
        pl.embedding(fit, ax=plt.subplots()[1])


@pytest.mark.parametrize("name", ["embedding", "scores", "alignment", "confusion", "top_features", "masks"])
def test_names_stay_text(fit, name):
    figure, svg = getattr(pl, name)(fit, return_fig=True), io.StringIO()
    shown = " ".join(texts(figure))
    wanted = MARKED if name in ("top_features", "masks") else CLASSES[:2]
    assert all(one in shown for one in wanted)
    with mpl.rc_context({"svg.fonttype": "none"}):
        figure.savefig(svg, format="svg")
    assert "<script" not in svg.getvalue()
    assert "<img" not in svg.getvalue()


@pytest.mark.parametrize("name", OF_ANY_FIT)
def test_a_table_has_features_and_rows(name):
    shown = " ".join(texts(getattr(pl, name)(fits.regression(), return_fig=True))).lower()
    assert "gene" not in shown
    assert "cell" not in shown
    assert {"masks": "feature", "top_features": "feature", "scores": "rows"}.get(name, " ") in shown


@pytest.mark.parametrize("name", OF_ANY_FIT)
def test_a_fit_that_found_nothing_can_be_drawn(name):
    shown = texts(getattr(pl, name)(fits.noise(), return_fig=True))
    assert ("No genes are listed" in shown) == (name in ("masks", "top_features", "genes"))


@pytest.mark.parametrize("name", ["masks", "scores", "alignment", "enrichment", "stability"])
def test_forty_long_names_stay_distinct_and_apart(name):
    ax = getattr(pl, name)(fits.widened(fits.classes(), 40), show=False)
    texts(ax.figure)
    labels = (ax.xaxis if name == "enrichment" else ax.yaxis).get_ticklabels()
    assert len({one.get_text() for one in labels}) == 40
    assert_apart(labels)


@pytest.mark.parametrize("name", ["embedding", "top_features"])
def test_long_titles_stay_distinct_and_apart(name):
    axes = getattr(pl, name)(fits.widened(fits.classes(), 9), show=False)
    texts(axes[0].figure)
    assert len({one.get_title() for one in axes}) == len(axes)
    assert_apart([one.title for one in axes])


def test_embedding_colours_each_cell_by_its_score(fit):
    (dots,) = pl.embedding(fit, concepts=1, show=False).collections
    drawn = np.column_stack([dots.get_offsets(), dots.get_array()])
    wanted = np.column_stack([fit.obsm["X_umap"], fit.obsm["X_tabcbm"][:, 1]])
    np.testing.assert_allclose(np.unique(np.asarray(drawn), axis=0), np.unique(wanted, axis=0))


def test_embedding_leaves_the_object_as_it_was():
    adata = fits.classes()
    adata.obs["batch"] = ["a", "b"] * 150  # scanpy would make this categorical, and store its colours
    before = adata.copy()
    pl.embedding(adata, groupby="batch", show=False)
    pd.testing.assert_frame_equal(adata.obs, before.obs)
    assert (list(adata.uns), list(adata.obsm)) == (list(before.uns), list(before.obsm))


def test_embedding_puts_high_scores_on_top_and_unlabelled_cells_underneath():
    adata = fits.classes()
    adata.obs.loc[adata.obs_names[:30], "label"] = np.nan
    groups, scores = pl.embedding(adata, concepts=0, groupby="label", show=False)
    colours = [mpl.colors.to_hex(colour) for colour in groups.collections[0].get_facecolors()]
    assert set(colours[:30]) == {"#d9d9d9"}
    assert set(colours[30:]) == {
        mpl.colors.to_hex(one.get_color()) for one in groups.figure.legends[0].get_lines()
    }
    assert (np.diff(mesh(scores)) >= 0).all()


def test_embedding_is_one_whole_figure_whatever_scanpys_settings(tmp_path):
    fixture = Path(__file__).parent / "fixtures" / "format_1" / "expression.h5ad"
    script = f"""
import anndata, matplotlib.pyplot as plt, scanpy as sc
from tabcbm_sc import pl
sc.set_figure_params(frameon=False, vector_friendly=False)
sc.settings.autosave = True
axes = pl.embedding(anndata.read_h5ad({str(fixture)!r}), basis="X_tabcbm", show=False)
print(plt.get_fignums(), all(ax.axison and ax.collections[0].get_rasterized() for ax in axes))
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.strip() == "[1] True", done.stderr
    assert not list(tmp_path.iterdir())


def test_the_layout_of_scores_separates_classes_and_is_repeatable(fit):
    first, second = (pl.embedding(fit, concepts=[], basis="scores", show=False) for _ in range(2))
    points, colours = np.asarray(first.collections[0].get_offsets()), first.collections[0].get_facecolors()
    np.testing.assert_array_equal(points, second.collections[0].get_offsets())
    distances = np.linalg.norm(points[:, None] - points, axis=2) + np.diag(np.full(len(points), np.inf))
    assert (colours[distances.argmin(axis=1)] == colours).all(axis=1).mean() > 0.95


def test_more_groups_than_colours_are_numbered():
    adata = fits.classes()
    adata.obs["sample"] = pd.Categorical(np.arange(adata.n_obs) % 12)
    axes = pl.embedding(adata, groupby="sample", show=False)
    texts(axes[0].figure)
    assert [one.get_text() for one in axes[0].texts] == [str(number) for number in range(1, 13)]
    assert_apart(axes[0].texts)


def test_a_sample_of_many_cells_keeps_a_rare_group(fit):
    rows = np.arange(100_000) % fit.n_obs
    obs = fit.obs.iloc[rows].set_axis(np.arange(len(rows)).astype(str))
    obs["kind"] = np.where(np.arange(len(rows)) < 7, "rare", "common")
    obsm = {name: fit.obsm[name][rows] for name in ("X_umap", "X_tabcbm")}
    ax = pl.embedding(
        anndata.AnnData(obs=obs, obsm=obsm, uns=fit.uns), groupby="kind", concepts=[], show=False
    )
    rare, common = sorted(np.unique(ax.collections[0].get_facecolors(), axis=0, return_counts=True)[1])
    assert rare == 7
    assert common <= 30_000


def test_masks_and_features_are_the_stored_ones_also_after_subsetting(fit):
    masks, loadings = (
        pd.DataFrame(fit.varm[f"tabcbm_{one}"], fit.var_names) for one in ("masks", "loadings")
    )
    part = fit[:50, 30:]
    ax = pl.masks(part, show=False)
    assert set(ticks(ax.xaxis)) == set(masks.index[(masks >= 0.5).any(axis=1)])
    np.testing.assert_array_equal(mesh(ax), masks.loc[ticks(ax.xaxis)].T)
    ax = pl.top_features(part, concepts=2, n_features=4, show=False)
    leading = loadings[2][loadings[2][masks[2] >= 0.5].abs().nlargest(4).index].sort_values(ascending=False)
    assert ticks(ax.yaxis) == list(leading.index)
    np.testing.assert_allclose([bar.get_width() for bar in ax.patches], leading)


def test_scores_are_group_means_without_unlabelled_cells():
    adata = fits.classes()
    adata.obs.loc[adata.obs_names[:30], "label"] = np.nan
    means = pd.DataFrame(adata.obsm["X_tabcbm"]).groupby(adata.obs["label"].array, observed=True).mean()
    np.testing.assert_allclose(
        mesh(pl.scores(adata, concepts=range(3), show=False)).reshape(3, 3), means.T, rtol=1e-5
    )


def test_scores_of_a_fit_within_strata_are_by_stratum():
    adata = fits.classes()
    adata.obs["type"] = np.where(np.arange(adata.n_obs) < 150, "B", "T")
    adata.uns["tabcbm"]["params"]["within"] = ["type"]
    shown = ticks(pl.scores(adata, show=False).xaxis)
    assert (len(shown), shown[0], shown[3]) == (6, "B | _hidden", "T | _hidden")


def test_alignment_enrichment_stability_and_curves_show_the_stored_values(fit):
    uns = fit.uns["tabcbm"]
    r = uns["alignment"].pivot(index="concept", columns="program", values="r")[CLASSES]
    np.testing.assert_allclose(mesh(pl.alignment(fit, concepts=range(3), show=False)), r)
    ax = pl.enrichment(fit, show=False)
    assert set(ticks(ax.yaxis)) == {"First program", "_<b>$^$</b>"}
    np.testing.assert_allclose(
        sorted(10 ** -mesh(ax)), sorted(uns["enrichment"].query("padj <= 0.05")["padj"])
    )
    widths = [bar.get_width() for bar in pl.stability(fit, show=False).patches]
    np.testing.assert_allclose(widths, sorted(uns["concepts"]["stability"], reverse=True))
    curve = uns["intervention_curve"].groupby("n_corrected")["accuracy"].mean()
    np.testing.assert_allclose(pl.interventions(fit, show=False).lines[0].get_xydata(), curve.reset_index())
    lines = [one for one in pl.history(fit, terms="task", show=False).lines if one.get_marker() == "o"]
    np.testing.assert_allclose(np.concatenate([one.get_ydata() for one in lines]), uns["history"]["task"])


def test_confusion_of_a_fit_counts_validation_cells_only(fit):
    held = fit.obs[fit.obs["tabcbm_split"] == "validation"]
    counts = pd.crosstab(held["label"], held["tabcbm_pred"], dropna=False)
    np.testing.assert_array_equal(mesh(pl.confusion(fit, normalize=False, show=False)), counts)
    np.testing.assert_array_equal(mesh(pl.confusion(fit, "label", normalize=False, show=False)), counts)


def test_confusion_without_validation_cells_says_that_it_counts_training_cells(fit, caplog):
    trained = fit[fit.obs["tabcbm_split"] == "train"].copy()
    assert pl.confusion(trained, "label", show=False).get_title().startswith("270 training cells")
    assert "flatter" in caplog.text
    del trained.obs["tabcbm_split"]
    with pytest.raises(ValueError, match="no labelled validation cells"):
        pl.confusion(trained, "label")


def test_confusion_of_a_query_shows_new_labels_and_unassigned_cells():
    query = fits.query()
    query.obs["label"] = query.obs["label"].cat.rename_categories({CLASSES[2]: "New"})
    query.obs["tabcbm_pred"] = pd.Categorical(["Unassigned"] * 9 + list(query.obs["tabcbm_pred"][9:]))
    ax = pl.confusion(query, normalize=False, show=False)
    assert ticks(ax.yaxis)[-1] == "New (30)"
    assert mesh(ax)[:, ticks(ax.xaxis).index("Unassigned")].tolist() == [3, 3, 3]
    assert ax.get_title() == "90 query cells\nAccuracy 60.0%"


def test_a_query_without_labels_is_grouped_by_prediction():
    query = fits.query()
    del query.obs["label"]
    assert pl.scores(query, show=False).get_xlabel() == "tabcbm_pred"
    assert pl.embedding(query, concepts=[], show=False).get_title() == "tabcbm_pred"
    with pytest.raises(ValueError, match="no true labels in 'label'"):
        pl.confusion(query)


def test_confusion_of_a_regression_is_a_scatter_plot():
    adata = fits.regression()
    ax, metrics = pl.confusion(adata, show=False), adata.uns["tabcbm"]["metrics"]
    assert len(ax.collections[0].get_offsets()) == metrics["n_validation"]
    assert float(ax.get_title().split()[-1]) == pytest.approx(metrics["r2"], abs=1e-3)


@pytest.mark.parametrize(("make", "level"), [(fits.classes, "feature"), (fits.regression, "concept")])
def test_one_cells_steps_lead_from_the_baseline_to_the_total(make, level):
    table = tl.explain(make(), [4, 4], level=level)
    ax = pl.explanation(table, n_top=1, show=False)
    texts(ax.figure)
    first = table[level].iloc[0]
    assert ticks(ax.yaxis) == [table.attrs.get("titles", {}).get(first, first), "(other)"]
    first, last = ax.patches
    assert first.get_x() == pytest.approx(table["baseline"].iloc[0])
    assert last.get_x() + last.get_width() == pytest.approx(table["log_odds"].iloc[0], abs=1e-3)


def test_many_cells_give_class_means_in_any_order_of_rows(explained):
    means = explained.pivot_table("contribution", "predicted", "concept", observed=True).astype(float)
    shuffled = pd.concat([explained, explained[:3]]).sample(frac=1, random_state=0)
    for table in (explained, shuffled):
        drawn = mesh(pl.explanation(table, show=False))
        np.testing.assert_allclose(np.sort(drawn, axis=None), np.sort(means, axis=None), rtol=1e-4)


def test_cells_that_share_a_name_stay_apart(explained):
    ax = pl.explanation(explained[:6].assign(cell="same"), show=False)
    np.testing.assert_allclose(
        mesh(ax).sum(axis=1), (explained["log_odds"] - explained["baseline"])[:6:3], 1e-3
    )


def test_cross_validation_pairs_folds_and_sweeps(folds):
    ax = pl.cross_validation(folds, metric="log_loss", show=False)
    assert ticks(ax.xaxis) == ["TabCBM", "Logistic regression"]
    np.testing.assert_allclose(ax.lines[1].get_ydata(), folds.query("fold == 1")["log_loss"])
    ours = folds[folds["model"] == "tabcbm"]
    # As "auto" may, the last setting gives each fold another number, and so no mean.
    sweep = pd.concat([folds, ours.assign(n_concepts=5, accuracy=[0.4, 0.6]), ours.assign(n_concepts=[7, 8])])
    ax = pl.cross_validation(sweep, show=False)
    np.testing.assert_allclose(ax.lines[0].get_xydata(), [[3, ours["accuracy"].mean()], [5, 0.5]])
    assert len(ax.collections[0].get_offsets()) == 6


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("masks", {"concepts": "absent"}, "no concept 'absent'"),
        ("masks", {"concepts": []}, "`concepts` is empty"),
        ("top_features", {"n_features": 2.5}, "`n_features` must be a whole number"),
        ("top_features", {"ncols": 0}, "`ncols` must be a whole number"),
        ("embedding", {"basis": "tsne"}, "`basis` must be"),
        ("scores", {"groupby": "absent"}, "obs has no column 'absent'"),
        ("history", {"terms": "absent"}, "`terms` must be one of"),
        ("history", {"key": "absent"}, "no fit under key='absent'"),
        ("enrichment", {}, "Run `tl.enrich`"),
        ("stability", {}, "n_runs=5"),
        ("interventions", {}, "Run `tl.intervention_curve`"),
    ],
)
def test_bad_input_is_named_and_leaves_no_figure(name, options, message):
    with pytest.raises(ValueError, match=message):
        getattr(pl, name)(fits.regression(), **options)
    assert not plt.get_fignums()


def test_the_wrong_kind_of_input_is_named(fit, explained):
    with pytest.raises(TypeError, match=r"DataFrame that `tl\.explain` returns"):
        pl.explanation(fit)
    with pytest.raises(ValueError, match="lacks the columns"):
        pl.cross_validation(explained)
    with pytest.raises(ValueError, match="not 'absent'"):
        pl.explanation(explained, cell="absent")


@pytest.mark.parametrize("name", ["embedding", "masks", "scores", "confusion"])
def test_joined_fits_are_refused(fit, name):
    joined = anndata.concat([fit, fits.noise()], index_unique="-", uns_merge="first")
    with pytest.raises(ValueError, match=r"tl\.predict"):
        getattr(pl, name)(joined)


def test_a_saved_fit_is_drawn_backed_and_without_tensorflow(fit, tmp_path):
    fit.copy().write_h5ad(tmp_path / "fit.h5ad")
    script = f"""
import sys, anndata, matplotlib
matplotlib.use("Agg")
from tabcbm_sc import pl
adata = anndata.read_h5ad("fit.h5ad", backed="r")
for name in set({OF_A_FIT}) - {{"embedding"}}:
    getattr(pl, name)(adata, show=False)
pl.report(adata, "page.html")
assert "scanpy" not in sys.modules
pl.embedding(adata, show=False)
print(sorted({{"tensorflow", "keras", "jax"}} & set(sys.modules)))
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.strip() == "[]", done.stderr


def test_the_layout_does_not_depend_on_the_groups_or_concepts_shown(fit, monkeypatch):
    monkeypatch.setattr("tabcbm_sc.pl._layout._LANDMARKS", 60)
    options = ({"concepts": 0}, {"concepts": [], "groupby": "tabcbm_split"})
    axes = (pl.embedding(fit, basis="scores", show=False, **one) for one in options)
    first, second = (np.sort(np.asarray(ax.collections[0].get_offsets()), axis=0) for ax in axes)
    np.testing.assert_allclose(first, second, atol=1e-3)
