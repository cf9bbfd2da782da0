"""Ordinary input fits, and gives the result that it should."""

import warnings

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from helpers import QUICK, fit, small_counts
from inputs import (
    agreement,
    assert_same_predictions,
    bare,
    blurred,
    dense,
    logged,
    normalised,
    predicted,
    refused,
    scaled,
    through_file,
    unchanged,
    with_values,
)
from scipy import sparse

import tabcbm_sc as tcb
from tabcbm_sc._data.kinds import detect_kind
from tabcbm_sc._data.matrix import select_matrix

# Too few cells may not show that a label is predictable, which is not what such tests are about.
few_cells = pytest.mark.filterwarnings(
    "ignore:The label is not predictable", "ignore:These classes have one cell"
)


def wide_indices(values):
    values = sparse.csr_array(values)
    values.indices = values.indices.astype(np.int64)
    values.indptr = values.indptr.astype(np.int64)
    return values


def untidy(values):
    """Each row's entries backwards and split in two, some of them zeros."""
    values = sparse.csr_matrix(values[:, ::-1])
    halves = np.column_stack([values.data // 2, values.data - values.data // 2]).ravel()
    return sparse.csr_matrix(
        (halves, (values.shape[1] - 1 - values.indices).repeat(2), 2 * values.indptr), values.shape
    )


@pytest.mark.parametrize(
    ("form", "dtype"),
    [(np.asfortranarray, "u2"), (np.array, "f8"), (sparse.csc_matrix, "i8"), (sparse.csc_array, "f4"),
     (wide_indices, "f8"), (untidy, "f4")],
)  # fmt: skip
def test_matrix_types_give_one_fit_and_stay_untouched(form, dtype, fitted):
    values = form(dense(fitted.X).astype(dtype))
    adata = with_values(fitted, values)
    parts = (values.data, values.indices, values.indptr) if sparse.issparse(values) else (values,)
    before = [part.copy() for part in parts]
    fit(adata)
    assert adata.uns["tabcbm"]["model"]["id"] == fitted.uns["tabcbm"]["model"]["id"]
    assert_same_predictions(adata, fitted)
    assert adata.X is values
    np.testing.assert_equal(list(parts), before)


@pytest.mark.parametrize(
    "tool",
    [fit, lambda one: tcb.tl.predict(one, one), lambda one: tcb.tl.align(one, "label"), tcb.tl.scores_to_obs],
    ids=["tabcbm", "predict", "align", "scores_to_obs"],
)
def test_a_view_becomes_its_own_and_spares_its_parent(tool, fitted):
    fitted.uns["notes"] = {"nested": {"depth": 2}}
    with unchanged(fitted):
        view = fitted[:500]
        tool(view)
    assert not view.is_view
    assert view.uns["notes"] == {"nested": {"depth": 2}}
    assert tcb.get.scores_df(view).shape == (500, 4)


def test_copy_leaves_the_original(fitted):
    adata = small_counts()
    with unchanged(adata):
        result = tcb.tl.tabcbm(adata, n_concepts=4.0, config=QUICK, rng=0.0, align_to="label", copy=True)
    assert_same_predictions(result, fitted)
    with unchanged(fitted):
        assert "concept_0" in tcb.tl.scores_to_obs(fitted, copy=True).obs
        assert tcb.tl.align(fitted, ["label"], copy=True).uns["tabcbm"]["alignment"]["program"].nunique() == 6


def uncentred(adata):
    adata = logged(adata)
    sc.pp.scale(adata, zero_center=False)
    return adata


def table(draw, width):
    return lambda _: ad.AnnData(draw(np.random.default_rng(0), (300, width)).astype(np.float32))


def census(rng, shape):
    """Flags, ages and a few counts."""
    parts = [rng.random(shape) < 0.4, rng.integers(18, 90, shape), rng.poisson(0.5, shape)]
    return np.choose(np.minimum(np.arange(shape[1]) % 4, 2) * (np.arange(shape[1]) % 8 < 4), parts)


def antibodies(rng, shape):
    levels = rng.lognormal(4, 1, shape[1]) * rng.gamma(3, 1 / 3, shape)
    return rng.poisson(levels * rng.lognormal(0, 0.5, (shape[0], 1)))


def shallow(adata):
    return with_values(adata, np.random.default_rng(0).binomial(dense(adata.X).astype(int), 0.1))


KINDS = {
    "counts": (bare, "counts"),
    "shallow counts": (shallow, "counts"),
    "fractional counts": (blurred, "counts"),
    "small fractional counts": (lambda one: blurred(shallow(one), 19), "counts"),
    "normalised to 1, not logged": (lambda one: normalised(one, 1), "counts"),
    "normalised, not logged": (normalised, "counts"),
    "logs": (logged, "log"),
    "logs of a small total": (lambda one: logged(one, 100), "log"),
    "log2 of counts per million": (lambda one: logged(one, 1e6, 2), "log"),
    "logs of some genes": (lambda one: logged(one, 1e6)[:, :120], "log"),
    "logs of counts": (lambda one: with_values(one, np.log1p(dense(one.X))), "log"),
    "scaled": (scaled, "scaled"),
    "scaled, not centred": (uncentred, "scaled"),
    "whole numbers": (table(lambda rng, shape: rng.integers(0, 100, shape), 20), "table"),
    "ratings": (table(lambda rng, shape: rng.integers(0, 5, shape), 150), "table"),
    "genotypes": (table(lambda rng, shape: rng.binomial(2, 0.3, shape), 1500), "table"),
    "pixels": (table(lambda rng, shape: rng.normal(0, 200, shape).clip(0, 255).round(), 784), "table"),
    "census": (table(census, 120), "table"),
    "measurements": (table(lambda rng, shape: rng.normal(size=shape), 200), "table"),
    "antibodies": (table(antibodies, 40), "counts"),
    "counts by volume": (
        lambda one: with_values(one, dense(one.X) / np.linspace(300, 900, 600)[:, None]),
        "counts",
    ),
    "logs of a total of 1": (lambda one: logged(one, 1), "counts"),
    "rounded logs": (lambda one: with_values(one, dense(logged(one).X).round(2)), "log"),
    "arrays": (table(lambda rng, shape: rng.normal(np.linspace(4, 21, shape[1]), 0.5, shape), 2000), "log"),
    "log-CPM": (table(lambda rng, shape: rng.normal(np.linspace(-3, 12, shape[1]), 0.5, shape), 2000), "log"),
    "from 0 to 1": (
        lambda one: with_values(one, dense(logged(one).X) / dense(logged(one).X).max(axis=0).clip(1e-9)),
        "scaled",
    ),
    "open peaks": (table(lambda rng, shape: rng.random(shape) < 0.03, 2000), "counts"),
}


@pytest.mark.parametrize("name", KINDS)
def test_kind_is_detected(name):
    make, kind = KINDS[name]
    assert detect_kind(select_matrix(make(small_counts()), layer=None, use_raw=False)) == kind


def test_doubtful_values_are_refused():
    measurements = table(lambda rng, shape: rng.lognormal(np.linspace(-5, 9, shape[1]), 1, shape), 1200)(None)
    with pytest.raises(ValueError, match="`preprocess='table'`"):
        detect_kind(select_matrix(measurements, layer=None, use_raw=False))


@pytest.mark.parametrize("n_logged", [10, 590])
def test_counts_beside_logs_are_refused(n_logged, fitted):
    mixed = ad.concat([logged(fitted[:n_logged]), bare(fitted[n_logged:])])
    for tool in (fit, lambda query: tcb.tl.predict(query, fitted)):
        with refused(mixed, "counts in some cells and logs in others"):
            tool(mixed)


def test_a_total_of_one_gives_the_fit_of_counts(fitted):
    assert_same_predictions(fit(normalised(fitted, 1)), fitted, atol=0.05)


@pytest.mark.parametrize("base", [np.e, 2])
def test_logs_are_not_logged_again(base, fitted, caplog):
    adata = fit(logged(fitted, fitted.uns["tabcbm"]["model"]["preprocessing"]["target"], base))
    assert "Reading X as log-normalised" in caplog.text
    assert_same_predictions(adata, fitted, atol=0.02)
    assert_same_predictions(predicted(bare(fitted), adata), adata)


def test_scaled_genes_are_read_from_raw(fitted, caplog):
    adata = scaled(fitted)
    adata.raw = logged(fitted)
    adata = adata[:, :49:-1].copy()
    adata.var["symbol"] = "s" + adata.var_names
    fit(adata, gene_symbols="symbol", mask_var=np.arange(350) >= 10)
    assert "taken from `raw`" in caplog.text
    listed = adata.var["symbol"][(adata.varm["tabcbm_masks"] >= 0.5).any(axis=1)]
    assert set(tcb.get.features_df(adata)["feature"]) == set(listed) <= set(adata.var["symbol"][10:])
    for query in (adata, bare(fitted)):
        again = predicted(query, adata)
        assert_same_predictions(again, adata)
        np.testing.assert_array_equal(
            again[:, adata.var_names].varm["tabcbm_masks"], adata.varm["tabcbm_masks"]
        )
    assert fit(adata, preprocess="scaled").uns["tabcbm"]["params"]["preprocess"] == "scaled"
    assert agreement(adata, fitted) > 0.85
    assert_same_predictions(predicted(bare(adata)[:1], adata), adata)
    query = bare(fitted)
    with refused(query, "scaling cannot be undone"):
        tcb.tl.predict(query, adata)


def test_a_fit_and_raw_are_read_from_a_lazy_file(fitted, tmp_path):
    fitted.raw = bare(fitted)
    fitted.write_h5ad(tmp_path / "cells.h5ad")
    lazy = ad.experimental.read_lazy(tmp_path / "cells.h5ad")
    np.testing.assert_array_equal(tcb.get.scores_df(lazy), fitted.obsm["X_tabcbm"])
    assert tcb.get.features_df(lazy).equals(tcb.get.features_df(fitted))
    tcb.tl.predict(lazy, lazy, use_raw=True, reject=False)
    assert_same_predictions(lazy, fitted)


def test_a_series_of_usable_genes_is_matched_by_name():
    adata = small_counts()
    fit(adata, mask_var=pd.Series(np.arange(400) < 300, adata.var_names, object)[::-1])
    assert not adata.varm["tabcbm_masks"][300:].any()


@pytest.mark.parametrize("is_logged", [False, True])
def test_constant_genes_and_empty_cells(is_logged):
    adata = logged(small_counts()) if is_logged else small_counts()
    values = dense(adata.X)
    values[:, :20] = 0
    values[[3, 7]] = 0
    with pytest.warns(UserWarning, match=f"2 cells have no counts.*{adata.obs_names[3]}"):
        adata = fit(with_values(adata, values))
    assert all(np.isfinite(one).all() for one in (*adata.obsm.values(), *adata.varm.values()))
    assert np.isfinite(adata.obs["tabcbm_novelty"]).all()
    assert adata.varm["tabcbm_masks"][:20].max() < 0.5


def test_a_gene_with_one_count_in_every_cell_is_in_no_mask():
    adata = small_counts()
    values = dense(adata.X)
    # Normalising makes such a gene follow the total, and here the total follows the label.
    values[adata.obs["label"].cat.codes < 2] *= 4
    values[:, :5] = 5
    assert fit(with_values(adata, values)).varm["tabcbm_masks"][:5].max() < 0.5


def test_duplicate_names_fit_by_position(fitted):
    adata = bare(fitted)
    gene = fitted.varm["tabcbm_masks"].max(axis=1).argmax()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*names are not unique")
        adata.var_names = adata.var_names.where(~np.isin(np.arange(400), [gene, gene - 1]), "twin")
        adata.obs_names = ["cell"] * adata.n_obs
        tcb.tl.scores_to_obs(fit(adata))
        for result in (adata, predicted(bare(adata), adata)):
            np.testing.assert_allclose(tcb.get.scores_df(result), fitted.obsm["X_tabcbm"], atol=1e-5)
        query = bare(adata)[:, ::-1].copy()
        with refused(query, "several features.*'twin'"):
            tcb.tl.predict(query, adata)


@few_cells
@pytest.mark.filterwarnings("ignore:The label's part 'activity' gets no concept")
@pytest.mark.parametrize(("n_obs", "n_vars"), [(30, 400), (286, 400), (200, 3), (200, 1)])
def test_small_shapes_train(n_obs, n_vars, fitted):
    genes = np.argsort(-fitted.varm["tabcbm_loadings"].max(axis=1))[:n_vars]
    adata = fit(bare(fitted[:n_obs, genes]))
    scores = tcb.get.scores_df(adata)
    assert scores.shape == (n_obs, 4)
    assert ((scores >= 0) & (scores <= 1)).all(axis=None)
    np.testing.assert_allclose(adata.obsm["tabcbm_proba"].sum(axis=1), 1, atol=1e-5)


@pytest.mark.parametrize("dtype", [str, "int64", "float64", "Int64"])
def test_codes_of_any_type_are_classes(dtype, fitted):
    adata = bare(fitted)
    adata.obs["code"] = (adata.obs["label"].cat.codes + 1).astype(dtype)
    assert list(fit(adata, "code").uns["tabcbm"]["classes"]) == list("123456")
    np.testing.assert_array_equal(adata.obsm["tabcbm_proba"], fitted.obsm["tabcbm_proba"])


def test_missing_labels_and_unused_categories(fitted):
    adata = bare(fitted)
    labels = [None, np.nan, "", "nan", *adata.obs["label"][4:]]
    adata.obs["label"] = pd.Categorical(labels).add_categories("unused")
    assert set(fit(adata).uns["tabcbm"]["classes"]) == set(fitted.uns["tabcbm"]["classes"])
    assert list(np.flatnonzero(adata.obs["tabcbm_split"] == "unlabelled")) == [0, 1, 2, 3]
    assert adata.obs["tabcbm_pred"].notna().all()


def test_a_class_of_one_cell_is_trained_on():
    adata = small_counts()
    first = adata.obs["label"].iloc[0]
    adata = adata[(adata.obs["label"] != first) | (np.arange(adata.n_obs) == 0)].copy()
    with pytest.warns(UserWarning, match="one cell each"):
        fit(adata)
    assert adata.obs["tabcbm_split"].iloc[0] == "train"
    assert first in adata.uns["tabcbm"]["classes"]


def test_a_second_fit_leaves_no_stale_slot(fitted):
    fitted.obs["two"] = fitted.obs["label"].cat.codes < 2
    fresh = fit(bare(fitted), "two")
    assert fresh.obsm["tabcbm_proba"].shape == (600, 2)
    tcb.tl.intervene(fitted, fitted.obsm.pop("concepts"))
    tcb.tl.enrich(fitted, {"found": tcb.get.features_df(fitted, 0)["feature"]})
    tcb.tl.scores_to_obs(fitted)
    fitted.varm = dict.fromkeys(("tabcbm_masks", "tabcbm_frequency"), fitted.varm["tabcbm_masks"])
    fitted.uns["tabcbm_pred_colors"] = ["red"] * 6
    fit(fitted, "two")
    for part in ("obs", "obsm", "varm"):
        assert set(getattr(fitted, part)) == set(getattr(fresh, part))
    assert set(fitted.uns["tabcbm"]) == set(fresh.uns["tabcbm"])
    assert "tabcbm_pred_colors" not in fitted.uns
    assert_same_predictions(fitted, fresh)


def test_two_keys_stand_side_by_side(fitted):
    scores = tcb.get.scores_df(fitted)
    fitted.obs["concept_1"] = "mine"
    fit(fitted, key_added="other", rng=1)
    for key in ("tabcbm", "other", "other"):
        tcb.tl.scores_to_obs(fitted, key=key)
    pd.testing.assert_frame_equal(tcb.get.scores_df(fitted), scores)
    assert (fitted.obs["concept_1"] == "mine").all()
    np.testing.assert_array_equal(fitted.obs[["concept_0", "tabcbm_concept_1"]], scores.iloc[:, :2])
    np.testing.assert_array_equal(fitted.obs.filter(like="other_concept"), fitted.obsm["X_other"])


@pytest.mark.parametrize("suffix", ["h5ad", "zarr"])
def test_awkward_names_survive_files(suffix, tmp_path):
    names = ["CD4+/CD25 T", "a.b", "é ü", "<script>", "=1+1", "_index"]
    adata = small_counts()
    adata.obs["cell type.1"] = adata.obs["label"].cat.rename_categories(names)
    adata.var_names = [f"{names[position % 6]}{position}" for position in range(400)]
    known = adata.obsm["concepts"].iloc[:, :2].set_axis(["on/off", "_index"], axis=1)
    fit(adata, "cell type.1", known_concepts=known, align_to="cell type.1", key_added="my fit.é")
    tcb.tl.scores_to_obs(adata, key="my fit.é")
    loaded = through_file(adata, tmp_path / f"cells.{suffix}")
    uns = loaded.uns["my fit.é"]
    assert list(uns["classes"]) == names == list(uns["alignment"]["program"].unique())
    assert list(tcb.get.scores_df(loaded, key="my fit.é"))[:2] == list(known)
    scores = predicted(bare(adata), loaded, key="my fit.é").obsm["X_my fit.é"]
    np.testing.assert_array_equal(scores, adata.obsm["X_my fit.é"])
    assert tcb.get.features_df(loaded, key="my fit.é").equals(tcb.get.features_df(adata, key="my fit.é"))


def test_subsets_keep_their_results(fitted):
    part = fitted[::-7, 100:150]
    pd.testing.assert_frame_equal(tcb.get.scores_df(part), tcb.get.scores_df(fitted)[::-7])
    pd.testing.assert_frame_equal(tcb.get.features_df(part), tcb.get.features_df(fitted))
    assert_same_predictions(predicted(bare(fitted), part), fitted)
    assert tcb.tl.align(part, "concepts", copy=True).uns["tabcbm"]["alignment"]["aligned"].sum() >= 3


@pytest.mark.parametrize("uns_merge", [None, "same", "first", "unique", "only"])
def test_concatenated_fits_are_refused_until_predicted_anew(uns_merge, fitted):
    other = fit(small_counts(), rng=1)
    joined = ad.concat([fitted[:300], other[300:]], uns_merge=uns_merge, merge="same")
    for call in (tcb.get.scores_df, tcb.get.features_df, tcb.tl.scores_to_obs, tcb.pl.scores):
        with pytest.raises(ValueError, match=r"tl\.predict\(adata, reference\)"):
            call(joined, *["label"] * (call is tcb.pl.scores))
    tcb.tl.predict(joined, fitted)
    np.testing.assert_allclose(tcb.get.scores_df(joined), fitted.obsm["X_tabcbm"], atol=1e-5)
    assert list(joined.obs["tabcbm_split"].notna()) == [True] * 300 + [False] * 300


def test_gene_sets_are_intersected(fitted, caplog):
    genes = list(tcb.get.features_df(fitted, 0)["feature"])
    with pytest.warns(UserWarning, match="foreign"):
        adata = fit(bare(fitted), gene_sets={"partly": [*genes, "absent"], "foreign": ["x", "y"]})
    assert list(tcb.get.scores_df(adata)) == ["partly", "concept_1", "concept_2", "concept_3"]
    assert len(set(tcb.get.features_df(adata, "partly")["feature"]) & set(genes)) > len(genes) / 2


@pytest.mark.parametrize("option", ["batch_key", "group_key", "within"])
def test_a_level_of_one_cell_or_none(option, fitted):
    adata = bare(fitted)
    adata.obs["donor"] = ["alone", None, *(f"d{row % 4}" for row in range(598))]
    fit(adata, **{option: "donor"})
    assert np.isfinite(adata.obsm["X_tabcbm"]).all()
    concepts = adata.uns["tabcbm"]["concepts"]
    assert np.isfinite(concepts[concepts["n_features"] > 1].select_dtypes("number")).all(axis=None)
    assert agreement(adata, fitted) > 0.85
    assert_same_predictions(predicted(bare(adata), adata), adata)


@pytest.mark.parametrize("failure", [KeyboardInterrupt, MemoryError])
@pytest.mark.parametrize(
    "place", ["_fit.run._train", "_model.bound.BoundModel.score_chunk", "_store.write.labelled"]
)
def test_an_interrupted_fit_changes_nothing(place, failure, fitted, monkeypatch):
    def fail(*args, **options):
        raise failure

    tcb.tl.scores_to_obs(fitted)
    monkeypatch.setattr(f"tabcbm_sc.{place}", fail)
    with unchanged(fitted), pytest.raises(failure):
        fit(fitted, rng=1)
