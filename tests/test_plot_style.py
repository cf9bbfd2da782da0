"""Titles, order and colours, which all plots share."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import plot_fits as fits
import pytest
from matplotlib.colors import to_hex, to_rgba_array
from matplotlib.text import Text
from scipy.spatial.distance import pdist
from test_plots import mesh, ticks

from tabcbm_sc import pl, tl
from tabcbm_sc._data.labels import MAX_CLASSES
from tabcbm_sc._store.read import read
from tabcbm_sc.pl._colours import distinct_colours
from tabcbm_sc.pl._matrix import diagonal

LONG = "CD8+/CD45RA+ Naive Cytotoxic, CD4+/CD45RO+ Memory +3 (HLA-DRA, RPS27) [ribosomal]"


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


def words(figure):
    return [" ".join(one.get_text().split()) for one in figure.findobj(Text)]


def legend_colours(ax):
    return [to_hex(line.get_color()) for line in ax.figure.legends[0].get_lines()]


@pytest.mark.parametrize(
    "name", ["embedding", "masks", "top_features", "genes", "scores", "alignment", "enrichment", "stability"]
)
def test_a_whole_title_is_shown_and_chooses_its_concept(name):
    adata = fits.classes()
    adata.uns["tabcbm"]["concepts"]["name"] = ["concept_0", "concept_1", "concept_2"]
    adata.uns["tabcbm"]["concepts"]["title"] = [LONG + " #0", LONG + " #1", LONG]
    shown = words(getattr(pl, name)(adata, concepts=[LONG, "concept_0", 1], return_fig=True))
    assert {LONG, LONG + " #0"} <= set(shown)
    assert not any("concept_" in text for text in shown)


def test_an_explanation_shows_the_titles_of_its_table():
    table = tl.explain(fits.classes(), [0])
    table.attrs["titles"] = {table["concept"].iloc[0]: LONG}
    assert LONG in words(pl.explanation(table, return_fig=True))


def test_a_few_genes_are_the_strongest_with_the_lowered_ones_last():
    adata = fits.classes()
    model = adata.uns["tabcbm"]["model"]
    model["masks"][:, 0] = np.isin(np.arange(60), range(10, 15))
    model["loadings"][10:15, 0] = [-5, 0.1, 2, 0.2, 3]
    options = {"concepts": 0, "n_features": 3, "show": False}
    assert ticks(pl.masks(adata, **options).xaxis) == ["G14", "G12", "G10"]
    assert ticks(pl.top_features(adata, **options).yaxis) == ["G14", "G12", "G10"]
    assert ticks(pl.genes(adata, **options).yaxis) == ["G14", "G12", "↓ G10"]


def test_a_list_that_was_cut_says_so():
    adata = fits.classes()
    adata.uns["tabcbm"]["concepts"]["capped"] = [False, True, False]
    assert ["cap" in ax.get_xlabel() for ax in pl.top_features(adata, show=False)] == [False, True, False]
    assert pl.masks(adata, show=False).get_xlabel().endswith("cap: 1 of 3")


def test_concepts_form_a_diagonal_unless_they_are_chosen():
    adata = fits.classes()
    adata.obsm["X_tabcbm"] = np.eye(3)[adata.obs["label"].cat.codes][:, [2, 0, 1]]
    titles = read(adata, "tabcbm").titles
    ax = pl.scores(adata, show=False)
    np.testing.assert_array_equal(mesh(ax).reshape(3, 3), np.eye(3))
    assert [" ".join(one.split()) for one in ticks(ax.yaxis)] == [titles[1], titles[2], titles[0]]
    chosen = mesh(pl.scores(adata, concepts=[0, 1, 2], show=False)).reshape(3, 3)
    assert chosen.argmax(axis=1).tolist() == [2, 0, 1]
    assert mesh(pl.alignment(adata, show=False)).argmax(axis=1).tolist() == [0, 1, 2]


def test_broad_and_empty_rows_come_after_the_diagonal():
    rows = np.vstack([np.zeros(10), np.linspace(1, 0.8, 10), np.eye(10)[[7, 2]]])
    assert diagonal(rows).tolist() == [3, 2, 1, 0]


def test_stored_colours_follow_their_categories_into_plots_and_the_report(tmp_path):
    adata = fits.classes()
    adata.obs["label"] = adata.obs["label"].cat.set_categories(["unused", *fits.CLASSES])
    adata.obs["donor"] = [f"d{row // 75}" for row in range(300)]
    adata.obs["day"] = np.arange(300) // 100
    adata.uns["label_colors"] = np.array(["black", "red", "#00ff00ff", "tab:blue"])
    wanted = ["#ff0000", "#00ff00", "#1f77b4"]
    assert legend_colours(pl.embedding(adata, concepts=[], show=False)) == wanted
    assert legend_colours(pl.trend(adata, "day", groupby="label", concepts=0, show=False))[:3] == wanted
    ax = pl.groups(adata, "label", sample_key="donor", reference=fits.CLASSES[1], concepts=0, show=False)
    colours = pd.unique(np.array([to_hex(one) for one in ax.collections[0].get_edgecolors()]))
    assert colours.tolist() == [wanted[1], wanted[0], wanted[2]]
    pl.report(adata, tmp_path / "page.html")
    assert '<i style="background: #ff0000"></i>_hidden' in (tmp_path / "page.html").read_text("utf-8")


@pytest.mark.parametrize("stored", [["red", "blue"], ["red", "blue", "x; color: red"], "red"])
def test_stored_colours_that_cannot_serve_give_way(stored):
    adata = fits.classes()
    adata.uns["label_colors"] = stored
    assert legend_colours(pl.embedding(adata, concepts=[], show=False)) == list(distinct_colours(3))


def test_no_colour_comes_twice():
    adata = fits.classes()
    adata.obs["sample"] = pd.Categorical(np.arange(300) % 26)
    colours = legend_colours(pl.embedding(adata, groupby="sample", concepts=[], show=False))
    assert len(colours) == 26
    assert pdist(to_rgba_array(colours)).min() > 0.15
    assert len(set(distinct_colours(MAX_CLASSES))) == MAX_CLASSES
