"""``pl.groups`` draws the samples and the numbers of ``tl.compare_groups``."""

import matplotlib.pyplot as plt
import numpy as np
import plot_fits as fits
import pytest
from test_plots import assert_apart, texts, ticks

from tabcbm_sc import get, pl, tl


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def reference():
    """Of other donors, so that the stored scores are the ones that are tested."""
    cells = fits.cells(300, 0)
    cells.obs["donor"] = [f"other{row // 75}" for row in range(300)]
    tl.tabcbm(cells, "label", n_concepts=3, n_runs=2, preprocess="counts", config=fits.CONFIG)
    tl.enrich(cells, fits.SETS)
    return cells


@pytest.fixture
def adata(reference):
    study = fits.study()
    tl.predict(study, reference)
    return study


def drawn(adata, groupby, **options):
    """The first concept's panel, and its rows of the test."""
    options = {"sample_key": "donor"} | options
    table = tl.compare_groups(adata, groupby, **options)
    ax = pl.groups(adata, groupby, concepts=0, show=False, **options)
    return ax, table[table["concept"] == table["concept"].iloc[0]]


def dots(ax):
    """The places of the filled ones, and of the open ones."""
    places = np.asarray(ax.collections[0].get_offsets())
    is_open = (ax.collections[0].get_facecolors() == 1).all(axis=1)
    return places[~is_open], places[is_open]


def pairs(ax):
    return ax.collections[1].get_segments()


def p_values(ax):
    numbers = (one.get_text().removeprefix("padj").replace("−", "-") for one in ax.texts)
    return [float(number) for number in numbers if number]


def test_a_dot_is_a_donors_mean_and_the_reference_comes_first(adata):
    ax, table = drawn(adata, "status", reference="ill")
    means = get.scores_df(adata).iloc[:, 0].groupby(adata.obs["donor"]).mean()
    filled, _ = dots(ax)
    assert ticks(ax.xaxis) == ["ill", "healthy"]
    np.testing.assert_allclose(filled[:, 1], [*means[6:], *means[:6]], atol=1e-6)
    assert filled[:, 0].round().tolist() == [0] * 6 + [1] * 6
    assert p_values(ax) == pytest.approx(table["padj"].tolist(), rel=0.5, abs=0)
    assert not pairs(ax)


def test_pairs_are_joined_and_a_sample_without_its_partner_is_open(adata):
    ax, table = drawn(adata[55:].copy(), "arm")  # leaves the first donor five cells before
    filled, untested = dots(ax)
    assert (len(filled), len(untested)) == (22, 1)
    assert len(pairs(ax)) == table["n_samples"].item() == 11
    assert np.mean([pair[1, 1] - pair[0, 1] for pair in pairs(ax)]) == pytest.approx(table["effect"].item())
    assert "Not tested" in texts(ax.figure)


def test_an_unpaired_test_has_each_donor_on_one_side(adata):
    adata.obs["mixed"] = np.where(np.arange(adata.n_obs) < 540, "a", "b")  # the fifth donor has both
    ax, table = drawn(adata, "mixed")
    filled, untested = dots(ax)
    sides = [filled[filled[:, 0].round() == side, 1].mean() for side in (0, 1)]
    assert (len(filled), len(untested)) == (table["n_samples"].item(), 1)
    assert sides[1] - sides[0] == pytest.approx(table["effect"].item())


def test_samples_that_repeat_donors_are_drawn_as_the_donors(adata):
    adata.obs["tube"] = adata.obs["donor"].astype(str) + adata.obs["arm"].astype(str)
    ax, table = drawn(adata, "status", sample_key="tube")
    assert len(dots(ax)[0]) == table["n_samples"].item() == 12
    assert ax.get_ylabel().endswith("donor")


def test_regression_says_whether_numbers_are_groups(adata):
    adata.obs["dose"] = np.arange(adata.n_obs) // 120 % 3
    assert len(p_values(drawn(adata, "dose", regression=False)[0])) == 2
    assert len(p_values(drawn(adata, "dose", regression=True)[0])) == 1


def test_cells_that_lack_a_covariate_have_no_dot(adata):
    adata.obs.loc[adata.obs["donor"] == "d03", "age"] = np.nan
    ax, table = drawn(adata, "status", covariates="age")
    assert len(dots(ax)[0]) == table["n_samples"].item() == 11


def test_a_quantity_has_the_slope_that_was_tested(adata):
    ax, table = drawn(adata, "age")
    (left, low), (right, high) = ax.lines[0].get_xydata()
    assert dots(ax)[0][:, 0].tolist() == sorted(adata.obs["age"].unique())
    assert (high - low) / (right - left) == pytest.approx(table["effect"].item())


@pytest.mark.parametrize("groupby", ["arm", "age"])
def test_strata_lie_along_x_and_names_stay_text(adata, groupby):
    ax, table = drawn(adata, groupby, within="label")
    shown = texts(ax.figure)
    assert ticks(ax.xaxis)[:2] == fits.CLASSES[:2]
    assert p_values(ax) == pytest.approx(table["padj"].tolist(), rel=0.5, abs=0)
    assert groupby == "age" or {"_before", "after $^$"} <= set(shown)


@pytest.mark.parametrize("n_groups", [2, 3, 4])
@pytest.mark.parametrize(("within", "n_panels"), [(None, 12), ("kind", 4)])
def test_many_concepts_and_strata_stay_legible(adata, n_groups, within, n_panels):
    adata = fits.widened(adata, 19)
    adata.obs["kind"] = [f"Cell type {row % 13}" for row in range(adata.n_obs)]
    adata.obs["stage"] = [f"Stage {row // 120 % n_groups}" for row in range(adata.n_obs)]
    axes = pl.groups(adata, "stage", sample_key="donor", within=within, min_cells=5, show=False)
    texts(axes[0].figure)
    assert len(axes) == n_panels
    assert_apart([*axes[-1].texts, axes[-1].title, *axes[-1].get_xticklabels()])


def test_the_most_significant_concept_leads(adata):
    adata = fits.widened(adata, 19)
    adata.X = None  # the network cannot give these scores again
    adata.obsm["X_tabcbm"][:, 17] = np.where(adata.obs["status"] == "ill", 0.9, 0.1)
    axes = pl.groups(adata, "status", sample_key="donor", show=False)
    assert set(dots(axes[0])[0][:, 1].round(3)) == {0.1, 0.9}


def test_it_draws_into_given_axes_and_copes_with_a_constant_score(adata):
    adata.obsm["X_tabcbm"][:, 0] = 0.5
    _, ax = plt.subplots()
    assert pl.groups(adata, "arm", sample_key="donor", concepts=0, ax=ax, show=False) is ax
    assert p_values(ax) == [1]
    with pytest.raises(ValueError, match="one panel, but this plot has 3"):
        pl.groups(adata, "arm", sample_key="donor", ax=ax)
