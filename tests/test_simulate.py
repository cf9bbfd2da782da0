import json

import numpy as np
import pandas as pd
import pytest
from anndata import read_h5ad
from scipy import sparse, stats

from tabcbm_sc import datasets
from tabcbm_sc.datasets._simulate import counts


def small(**options):
    return datasets.synth_scrna(**{"n_obs": 600, "n_vars": 400, **options})


def same_counts(a, b):
    return (a.X != b.X).nnz == 0


@pytest.fixture(scope="module")
def default():
    return datasets.synth_scrna()


@pytest.fixture(scope="module")
def splatter(data_file):
    return json.loads(data_file("../r/splatter_reference_stats.json").read_text())


@pytest.mark.parametrize("part", ["splatter_counts", "with_activity"])
def test_counts_resemble_splatter(splatter, default, part):
    x = (default if part == "with_activity" else datasets.synth_scrna(n_activities=0)).X.astype(float)
    runs = [run[part] for run in splatter["runs"]]
    totals = x.sum(axis=1).A1
    detected = x.getnnz(axis=1)
    kept = (totals >= 200) & (detected >= 200)
    quantiles = splatter["quantile_levels"]

    # The tolerances are what the seed alone changes.
    for name, value, tolerance in [
        ("zero_fraction", 1 - x.nnz / np.prod(x.shape), 0.025),
        ("total_counts_per_cell_quantiles", np.quantile(totals, quantiles), 0.1),
        ("detected_genes_per_cell_quantiles", np.quantile(detected, quantiles), 0.15),
        ("cells_after_filter", kept.sum(), 0.02),
        ("genes_after_filter", (x[kept].getnnz(axis=0) >= 50).sum(), 0.04),
    ]:
        expected = np.mean([run[name] for run in runs], axis=0)
        np.testing.assert_allclose(value, expected, rtol=tolerance, err_msg=name)

    mean = x.mean(axis=0).A1
    variance = x.power(2).mean(axis=0).A1 - mean**2
    # The two top bins hold too few genes.
    for bins in list(zip(*(run["mean_variance_trend"] for run in runs), strict=True))[:-2]:
        genes = (bins[0]["mean_from"] <= mean) & (mean < bins[0]["mean_to"])
        expected = np.mean([row["median_variance_over_mean"] for row in bins])
        assert np.median(variance[genes] / mean[genes]) == pytest.approx(expected, rel=0.08)


def test_programs_resemble_splatter(splatter, default):
    factors = default.varm["concept_factors"][:, :10]
    truths = [run["truth"] for run in splatter["runs"]]
    expected = np.mean([truth["de_factor_quantiles"] for truth in truths], axis=0)
    found = np.quantile(factors[factors != 1], splatter["quantile_levels"])
    np.testing.assert_allclose(found[:-1], expected[:-1], rtol=0.15)
    expected = np.mean([truth["genes_de_in_no_group"] for truth in truths])
    assert (factors == 1).all(axis=1).sum() == pytest.approx(expected, rel=0.03)


@pytest.mark.parametrize(("mean", "factor"), [(0.01, 1.0), (0.5, 0.7), (4.0, 1.4), (500.0, 1.0)])
def test_counts_are_negative_binomial(mean, factor):
    weights = sparse.csr_array(np.full((1000, 1), mean))
    drawn = counts.sample_counts(
        weights, np.ones((1, 100)), np.full(100, factor), rng=np.random.default_rng(0)
    )
    drawn = np.sort(drawn.toarray().ravel())
    shape = ((0.448 + mean**-0.5) * factor) ** -2
    values = np.unique(drawn)
    observed = np.searchsorted(drawn, values, side="right") / len(drawn)
    assert np.abs(observed - stats.nbinom.cdf(values, shape, shape / (shape + mean))).max() < 0.006
    assert drawn.mean() == pytest.approx(mean, abs=4 * mean / np.sqrt(shape * len(drawn)))


def test_default_truth(default):
    assert default.shape == (7500, 5000)
    assert (default.X.format, default.X.dtype) == ("csr", np.float32)
    assert default.X.has_canonical_format
    assert default.X.data.min() == 1

    obs = default.obs
    concepts = default.obsm["concepts"]
    masks = default.varm["concept_masks"]
    assert list(concepts) == [*(f"identity_{i}" for i in range(1, 11)), "activity_1"]
    assert list(obs["label"].cat.categories) == [str(i) for i in range(20)]
    types = obs["cell_type"].cat.codes.to_numpy()
    np.testing.assert_array_equal(concepts.iloc[:, :10], np.eye(10)[types])
    np.testing.assert_array_equal(concepts["activity_1"], obs["activity"])
    np.testing.assert_array_equal(obs["label"].astype(int), 2 * types + obs["activity"])
    assert obs["activity"].mean() == pytest.approx(0.3, abs=0.02)
    assert obs["activity_usage"][obs["activity"]].between(0.1, 0.7).all()
    assert masks[:, 10].sum() == 250
    assert not masks[masks[:, 10], :10].any()


def test_masks_mark_the_raised_genes(default):
    for on, mask in zip(
        default.obsm["concepts"].to_numpy(bool).T, default.varm["concept_masks"].T, strict=True
    ):
        inside = default.X.T @ (on / on.sum())
        outside = default.X.T @ (~on / (~on).sum())
        seen = outside > 0.1
        # Relative to the other genes, which a strong program crowds out.
        ratio = inside[seen] / outside[seen]
        assert np.median(ratio[mask[seen]]) > 1.3 * np.median(ratio[~mask[seen]])


def test_several_activities():
    adata = small(n_types=3, n_activities=2, n_activity_genes=30, activity_fraction=0.5)
    concepts = adata.obsm["concepts"]
    masks = adata.varm["concept_masks"]
    expected = 4 * adata.obs["cell_type"].cat.codes + 2 * concepts["activity_1"] + concepts["activity_2"]
    np.testing.assert_array_equal(adata.obs["label"].astype(int), expected)
    assert masks[:, 3:].sum(axis=0).tolist() == [30, 30]
    assert (masks[masks[:, 3:].any(axis=1)].sum(axis=1) == 1).all()
    assert adata.obs["activity_usage"].max() == pytest.approx(0.7)


def test_proportions_and_library_size():
    adata = small(type_proportions=[8, 1, 1], library_size=500, library_spread=0, n_activities=0)
    np.testing.assert_allclose(adata.obsm["concepts"].mean(), [0.8, 0.1, 0.1], atol=0.05)
    assert adata.X.sum() / adata.n_obs == pytest.approx(500, rel=0.05)
    assert list(adata.obs["label"].cat.categories) == ["0", "1", "2"]


def test_tiny_data_has_no_empty_mask_or_class():
    adata = small(n_obs=1, n_vars=20, library_size=1)
    assert adata.varm["concept_masks"].any(axis=0).all()
    assert len(adata.obs["label"].cat.categories) == 1


def test_seeds():
    first = small(rng=1)
    assert same_counts(first, small(rng=1))
    assert same_counts(first, small(rng=np.random.default_rng(1)))
    assert not same_counts(first, small(rng=2))
    assert not same_counts(small(rng=None), small(rng=None))
    np.testing.assert_array_equal(
        first.varm["concept_factors"], small(rng=1, n_obs=9).varm["concept_factors"]
    )


def test_threads_do_not_change_counts(monkeypatch):
    results = []
    for n_threads in (1, 4):
        monkeypatch.setattr("tabcbm_sc._core.parallel._MOST_THREADS", n_threads)
        results.append(small(n_obs=3000))
    assert same_counts(*results)


@pytest.mark.parametrize(
    "options",
    [
        {"n_obs": 0},
        {"n_vars": 2.5},
        {"n_types": 0},
        {"n_types": 3, "type_proportions": [1, 1]},
        {"type_proportions": []},
        {"type_proportions": [1, -1]},
        {"type_proportions": [1, np.nan]},
        {"type_proportions": "equal"},
        {"identity_gene_fraction": 1.0},
        {"n_activities": -1},
        {"n_activity_genes": 400},
        {"activity_fraction": 30},
        {"library_size": 0},
        {"library_spread": -1},
        {"rng": "seed"},
    ],
    ids=str,
)
def test_bad_arguments_are_named(options):
    with pytest.raises(ValueError, match=f"`{next(iter(options))}`"):
        small(**options)


@pytest.mark.parametrize(
    ("make", "n_vars", "spans"),
    [
        (datasets.synth_linear, 100, [(0, 5), (5, 10)]),
        (datasets.synth_nonlin, 100, [(0, 5), (5, 10)]),
        (datasets.synth_nonlin_large, 500, [(0, 25), (15, 45), (35, 65), (55, 85), (75, 105)]),
    ],
)
def test_table_truth(make, n_vars, spans):
    adata = make(n_obs=2000)
    assert (adata.shape, adata.X.dtype) == ((2000, n_vars), np.float32)
    masks = adata.varm["concept_masks"]
    concepts = adata.obsm["concepts"]
    assert [list(np.flatnonzero(mask)) for mask in masks.T] == [list(range(*span)) for span in spans]

    grid = np.linspace(-7, 7, 200_001)
    latent = adata.X if make is datasets.synth_linear else np.interp(adata.X, grid + np.sin(grid), grid)
    assert latent.std() == pytest.approx(1, abs=0.01)
    assert ((latent @ masks > 0) == concepts.to_numpy()).mean() > 0.999
    assert list(adata.obs["label"]) == [str(int("".join(map(str, row)), 2)) for row in concepts.to_numpy()]
    assert list(adata.obs["label"].cat.categories) == [str(i) for i in range(2 ** len(spans))]


def test_table_seeds_and_arguments():
    first = datasets.synth_linear(n_obs=50, rng=1)
    np.testing.assert_array_equal(first.X, datasets.synth_linear(n_obs=50, rng=1).X)
    assert not np.array_equal(first.X, datasets.synth_linear(n_obs=50, rng=2).X)
    with pytest.raises(ValueError, match="`n_obs`"):
        datasets.synth_linear(n_obs=-1)


@pytest.mark.parametrize("make", [small, datasets.synth_linear])
def test_h5ad_round_trip(make, tmp_path):
    adata = make(n_obs=100)
    adata.write_h5ad(tmp_path / "data.h5ad")
    back = read_h5ad(tmp_path / "data.h5ad")
    pd.testing.assert_frame_equal(back.obs, adata.obs)
    pd.testing.assert_frame_equal(back.obsm["concepts"], adata.obsm["concepts"])
    np.testing.assert_array_equal(back.varm["concept_masks"], adata.varm["concept_masks"])
