"""``pl.trend`` draws running means, of cells or of samples."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import plot_fits as fits
import pytest
from anndata import AnnData
from test_plots import assert_apart, texts, ticks

from tabcbm_sc import pl


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


@pytest.fixture
def adata():
    """Cells crowd at the start. The concepts peak late, in the middle, and at the start."""
    fit, rng = fits.classes(), np.random.default_rng(0)
    time = rng.random(3000) ** 3
    scores = np.column_stack([time, np.exp(-(((time - 0.5) / 0.2) ** 2)), 1 - time])
    obs = fit.obs.iloc[np.arange(3000) % 300].set_axis(np.arange(3000).astype(str))
    obs = obs.assign(
        time=time, dose=10 ** np.floor(3 * time), donor=np.where(np.arange(3000) < 2700, "a", "b")
    )
    return AnnData(obs=obs, obsm={"X_tabcbm": scores, "tabcbm_activity": 10 * scores}, uns=fit.uns)


def curve(adata, along="time", concept=0, **options):
    return pl.trend(adata, along, concepts=concept, show=False, **options).lines[0].get_xydata().T


def test_a_curve_follows_the_scores_to_its_ends_and_where_cells_are_few(adata):
    adata.obs.loc[adata.obs_names[:20], "time"] = [np.inf, np.nan] * 10
    x, y = curve(adata)
    assert (x[0], x[-1]) == pytest.approx((0, 1), abs=0.05)
    np.testing.assert_allclose(y, x, atol=1e-6)
    x, y = curve(adata, concept=1)
    np.testing.assert_allclose(y, np.exp(-(((x - 0.5) / 0.2) ** 2)), atol=0.05)
    x, y = curve(adata, activity=True)
    np.testing.assert_allclose(y, 10 * x, atol=1e-5)


def test_panels_come_in_the_order_of_their_peaks_and_have_no_band(adata):
    axes = pl.trend(adata, "time", show=False)
    assert [ax.lines[0].get_ydata().argmax() for ax in axes] == sorted(
        ax.lines[0].get_ydata().argmax() for ax in axes
    )
    assert axes[0].lines[0].get_ydata()[0] > 0.9
    assert {type(one).__name__ for one in axes[0].collections} == {"PathCollection", "LineCollection"}


def test_each_dose_has_its_mean_and_categories_lie_in_the_order_of_their_numbers(adata):
    means = adata.obs.groupby("dose")["time"].mean()
    np.testing.assert_allclose(curve(adata, "dose"), [means.index, means])
    adata.obs["dose"] = adata.obs["dose"].map({1: "5", 10: "20", 100: "100"})
    ax = pl.trend(adata, "dose", concepts=0, show=False)
    assert ticks(ax.xaxis) == ["5", "20", "100"]
    np.testing.assert_allclose(ax.lines[0].get_ydata(), means)


@pytest.mark.parametrize("along", ["dose", "time"])
def test_with_samples_a_large_one_counts_no_more_than_a_small_one(adata, along):
    adata.obs.loc[adata.obs_names[:5], "donor"] = "too few"
    adata.obsm["X_tabcbm"][:, 0] = adata.obs["donor"] != "a"
    assert np.median(curve(adata, along)[1]) < 0.15
    ax = pl.trend(adata, along, sample_key="donor", concepts=0, show=False)
    assert np.median(ax.lines[0].get_ydata()) == pytest.approx(0.5, abs=0.03)
    assert [set(line[:, 1].round(6)) for line in ax.collections[0].get_segments()] == [{0}, {1}]


def test_groups_have_their_own_curves_and_names_stay_text(adata):
    adata.obsm["X_tabcbm"][:, 0] = adata.obs["label"].cat.codes / 2
    ax = pl.trend(adata, "time", groupby="label", concepts=0, show=False)
    assert [line.get_ydata().mean() for line in ax.lines] == pytest.approx([0, 0.5, 1])
    assert set(fits.CLASSES[:2]) <= set(texts(ax.figure))


def test_long_titles_stay_apart():
    adata = fits.widened(fits.classes(), 4)
    adata.obs["stage"] = pd.Categorical(np.arange(300) % 5, ordered=True).rename_categories("Stage {}".format)
    axes = pl.trend(adata, "stage", show=False)
    texts(axes[0].figure)
    assert_apart([*(ax.title for ax in axes), *axes[0].get_xticklabels(), axes[0].figure.legends[0]])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"along": "absent"}, "obs has no column 'absent'"),
        ({"along": "label"}, "have no order"),
        ({"along": "constant"}, "fewer than two finite values"),
        ({"along": "time", "sample_key": "cell"}, "needs 10 cells"),
        ({"along": "time", "groupby": "cell"}, "holds 60 curves"),
    ],
)
def test_bad_input_is_named_and_leaves_no_figure(adata, options, message):
    adata = adata[:100].copy()
    adata.obs = adata.obs.assign(constant=1.0, cell=adata.obs_names)
    with pytest.raises(ValueError, match=message):
        pl.trend(adata, **options)
    assert not plt.get_fignums()
