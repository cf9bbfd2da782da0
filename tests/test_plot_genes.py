"""``pl.genes`` draws what the matrix holds, read as the fit read it."""

import anndata
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import plot_fits as fits
import pytest
from scipy import sparse
from test_plots import assert_apart, texts, ticks

from tabcbm_sc import get, pl, pp, tl


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


def drawn(ax):
    """The dots' colours and areas, as rows × groups."""
    dots = ax.collections[0]
    columns, rows = np.asarray(dots.get_offsets(), int).T
    names = ticks(ax.yaxis)
    colours, areas = np.full((2, len(names), len(ticks(ax.xaxis))), np.nan)
    colours[rows, columns] = dots.get_array()
    areas[rows, columns] = dots.get_sizes()
    return pd.DataFrame(colours, names), pd.DataFrame(areas, names)


def test_dots_are_normalised_means_and_shares_of_the_leading_genes_in_order():
    adata = fits.classes()
    adata.obs.loc[adata.obs_names[:30], "label"] = np.nan
    counts = adata.to_df()
    target = adata.uns["tabcbm"]["model"]["preprocessing"]["target"]
    logs = np.log1p(target * counts.div(counts.sum(axis=1), axis=0))
    listed = get.features_df(adata, 1).set_index("feature")["loading"]
    leading = listed[listed.abs().nlargest(4).index].sort_values(ascending=False).index
    means = logs[leading].groupby(adata.obs["label"], observed=True).mean().T
    shares = (counts[leading] > 0).groupby(adata.obs["label"], observed=True).mean().T

    colours, areas = drawn(pl.genes(adata, concepts=1, n_features=4, scale=False, show=False))
    assert list(colours.index) == list(leading)
    np.testing.assert_allclose(colours, means, rtol=1e-5)
    assert np.corrcoef(np.ravel(areas), np.ravel(shares))[0, 1] == pytest.approx(1)
    colours, _ = drawn(pl.genes(adata, concepts=1, n_features=4, show=False))
    np.testing.assert_allclose(colours, means.div(means.max(axis=1), axis=0), rtol=1e-5)


def test_a_backed_layer_gives_the_same_dots(tmp_path):
    adata = fits.classes()
    wanted, _ = drawn(pl.genes(adata, show=False))
    adata.layers["counts"] = sparse.csr_matrix(adata.X)
    adata.X = np.zeros_like(adata.X)
    adata.uns["tabcbm"]["source"]["layer"] = "counts"
    adata.write_h5ad(tmp_path / "fit.h5ad")
    backed = anndata.read_h5ad(tmp_path / "fit.h5ad", backed="r")
    pd.testing.assert_frame_equal(drawn(pl.genes(backed, show=False))[0], wanted)
    backed.file.close()


def test_lowered_genes_and_those_that_a_query_lacks_are_marked():
    query = fits.query()
    model = query.uns["tabcbm"]["model"]
    model["loadings"][4] *= -1
    colours, _ = drawn(pl.genes(query, n_features=60, show=False))
    absent = colours.index[colours.isna().all(axis=1)]
    assert {name.removeprefix("↓ ") for name in absent} == {f"G{gene} (absent)" for gene in range(20, 24)}
    assert "↓ G4" in colours.index


def test_long_titles_stay_apart_beside_single_genes():
    ax = pl.genes(fits.widened(fits.classes(), 6), n_features=1, show=False)
    texts(ax.figure)
    titles = ax.child_axes[-1].get_yticklabels()
    assert len({title.get_text() for title in titles}) == 6
    assert_apart([*titles, *(name for name in ax.get_yticklabels() if name.get_text())])


def test_a_table_has_z_scores_without_special_values_and_one_category_for_a_column():
    rng = np.random.default_rng(0)
    ill = np.arange(300) % 2 == 1
    frame = pd.DataFrame(
        {
            "level": rng.normal(20 + 2 * ill),
            "ward": np.where(rng.random(300) < 0.1 + 0.8 * ill, "acute", rng.choice(["day", "home"], 300)),
            "ill": ill,
        }
    )
    frame.loc[:19, "level"] = -9
    frame.loc[20:29, "level"] = np.nan
    adata = pp.from_dataframe(frame, obs_keys=["ill"], special_values=[-9])
    tl.tabcbm(adata, "ill", n_concepts=1, config=fits.CONFIG)
    colours, _ = drawn(pl.genes(adata, show=False))

    (category,) = (name.removeprefix("ward = ") for name in colours.index if name.startswith("ward"))
    assert (category == "acute") == (np.corrcoef(adata.obsm["X_tabcbm"][:, 0], ill)[0, 1] > 0)
    values = pd.DataFrame({"level": frame["level"].replace(-9, np.nan), "ward": frame["ward"] == category})
    z = ((values - values.mean()) / values.std(ddof=0)).groupby(ill).mean().T
    np.testing.assert_allclose(colours.sort_index(key=lambda names: names.str.lstrip("↓ ")), z, atol=1e-5)


def test_a_missing_matrix_is_named_and_leaves_no_figure():
    adata = fits.classes()
    adata.X = None
    with pytest.raises(ValueError, match="X is empty"):
        pl.genes(adata)
    assert not plt.get_fignums()
