import dataclasses

import anndata as ad
import numpy as np
import pandas as pd
import pytest

import tabcbm_sc as tcb
from tabcbm_sc._network.weights import random_stack
from tabcbm_sc.tl._explain import attribution

QUICK = tcb.Config(steps=60, embedding_size=0)
LEVELS = ("concept", "feature")


@pytest.fixture(scope="module")
def fitted():
    adata = tcb.datasets.synth_scrna(n_obs=500, n_vars=400, n_types=3, identity_gene_fraction=0.08)
    tcb.tl.tabcbm(adata, "label", n_concepts=4, config=QUICK)
    return adata


def table_data():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(500, 6)), columns=list("abcdef")).rename(index=str)
    frame["site"] = rng.choice(["x", "y"], 500)
    frame["dose"] = 10 + 3 * frame["a"] + (frame["site"] == "x")
    frame["label"] = np.where(frame["a"] > 0, "up", "down")
    frame.loc[frame.index[::7], "b"] = np.nan
    return tcb.pp.from_dataframe(frame, obs_keys=["site", "dose", "label"])


def by_cell(table):
    """One row for each cell, after checking that its contributions add up."""
    cells = table.groupby("cell", sort=False)
    first = cells.first()
    np.testing.assert_allclose(cells["contribution"].sum() + first["baseline"], first["log_odds"], atol=1e-9)
    return first


def stored_log_odds(adata, first):
    classes = pd.Index(adata.uns["tabcbm"]["classes"])
    logs, rows = np.log(adata[first.index].obsm["tabcbm_proba"]), np.arange(len(first))
    return (
        logs[rows, classes.get_indexer(first["predicted"])] - logs[rows, classes.get_indexer(first["versus"])]
    )


@pytest.mark.parametrize("level", LEVELS)
def test_contributions_add_up_to_the_stored_log_odds(fitted, level):
    table = tcb.tl.explain(fitted, level=level)
    assert list(table) == ["cell", "predicted", "versus", level, "contribution", "baseline", "log_odds"]
    first = by_cell(table)
    assert first.index.tolist() == fitted.obs_names.tolist()
    assert first["predicted"].tolist() == fitted.obs["tabcbm_pred"].tolist()
    top = np.log(np.sort(fitted.obsm["tabcbm_proba"], axis=1)[:, -2:])
    np.testing.assert_allclose(first["log_odds"], top[:, 1] - top[:, 0], atol=1e-3)
    np.testing.assert_allclose(first["log_odds"], stored_log_odds(fitted, first), atol=1e-3)
    assert set(table[level]) == set(tcb.get.features_df(fitted)[level])


@pytest.mark.parametrize("level", LEVELS)
def test_versus(fitted, level):
    table = tcb.tl.explain(fitted, versus=2, level=level)
    first = by_cell(table)
    assert set(first["versus"]) == {"2"}
    np.testing.assert_allclose(first["log_odds"], stored_log_odds(fitted, first), atol=1e-3)
    assert table.loc[table["predicted"] == "2", "contribution"].abs().max() == 0


@pytest.mark.parametrize("level", LEVELS)
def test_n_top_keeps_the_largest_and_sums_the_rest(fitted, level):
    whole, top = (tcb.tl.explain(fitted, range(20), level=level, n_top=n) for n in (None, 2))
    by_cell(top)
    assert top[level].iloc[2::3].tolist() == ["(other)"] * 20
    sizes = whole["contribution"].abs().to_numpy().reshape(20, -1)
    np.testing.assert_allclose(
        top["contribution"].abs().to_numpy().reshape(20, 3)[:, :2], -np.sort(-sizes)[:, :2]
    )
    pd.testing.assert_frame_equal(tcb.tl.explain(fitted, range(20), level=level, n_top=10_000), whole)


def test_ways_to_choose_cells(fitted):
    names, mask = fitted.obs_names[[3, 7]], np.isin(np.arange(fitted.n_obs), [3, 7])
    expected = tcb.tl.explain(fitted, names)
    for cells in ([3, 7], [3.0, 7.0], list(names), mask, pd.Series(mask, fitted.obs_names), slice(3, 8, 4)):
        pd.testing.assert_frame_equal(tcb.tl.explain(fitted, cells), expected)
    backwards = tcb.tl.explain(fitted, [7, 3], level="feature")
    assert backwards["cell"].unique().tolist() == names[::-1].tolist()
    first = by_cell(backwards)
    np.testing.assert_allclose(first["log_odds"], stored_log_odds(fitted, first), atol=1e-3)
    assert (
        set(tcb.tl.explain(fitted, names[0])["cell"]) == set(tcb.tl.explain(fitted, 3)["cell"]) == {names[0]}
    )


@pytest.mark.parametrize("level", LEVELS)
def test_chunks_and_files_change_nothing(fitted, level, monkeypatch, tmp_path):
    expected = by_cell(tcb.tl.explain(fitted, level=level, n_top=1))
    fitted.copy().write_h5ad(tmp_path / "fit.h5ad")
    monkeypatch.setattr("tabcbm_sc.tl._explain.contributions._CHUNK_ROWS", 150)
    monkeypatch.setattr("tabcbm_sc._data.storage._CHUNK_ROWS", 150)
    monkeypatch.setattr(attribution, "_BLOCK_VALUES", 1)
    backed = ad.read_h5ad(tmp_path / "fit.h5ad", backed="r")
    found = by_cell(tcb.tl.explain(backed, level=level, n_top=1))
    backed.file.close()
    pd.testing.assert_frame_equal(found, expected, atol=1e-3)


def test_a_query_with_other_genes(fitted):
    absent = tcb.get.features_df(fitted)["feature"].iloc[0]
    query = ad.AnnData(fitted.X[:30], obs=fitted.obs[[]][:30], var=fitted.var[[]])[:, ::-1]
    query = tcb.tl.predict(query[:, query.var_names != absent].copy(), fitted, copy=True)
    table = tcb.tl.explain(query, level="feature")
    first = by_cell(table)
    np.testing.assert_allclose(first["log_odds"], stored_log_odds(query, first), atol=1e-3)


def test_a_changed_matrix_is_refused(fitted):
    changed = fitted.copy()
    changed.X = changed.X[::-1]
    with pytest.raises(ValueError, match="no longer gives the stored scores"):
        by_cell(tcb.tl.explain(changed, level="feature", n_top=1))


def test_regression_within_strata():
    adata = table_data()
    tcb.tl.tabcbm(adata, "dose", n_concepts=2, within="site", config=QUICK)
    for level in LEVELS:
        first = by_cell(tcb.tl.explain(adata, level=level))
        np.testing.assert_allclose(first["log_odds"], adata.obs["tabcbm_pred"], atol=1e-3)
        assert first["versus"].isna().all()
        assert first["baseline"].round(3).nunique() == 2
    assert (first["feature"] == "a").mean() > 0.8
    assert np.corrcoef(first["contribution"], adata[:, "a"].X.ravel())[0, 1] > 0.9
    with pytest.raises(ValueError, match="does not apply to a regression"):
        tcb.tl.explain(adata, versus="up")


def test_soft_masks_put_unlisted_features_in_the_rest():
    adata = table_data()
    config = dataclasses.replace(tcb.Config.paper("synth_linear"), epochs=10, pretraining_epochs=2)
    tcb.tl.tabcbm(adata, "label", n_concepts=1, config=config)
    table = tcb.tl.explain(adata, level="feature")
    first = by_cell(table)
    np.testing.assert_allclose(first["log_odds"], stored_log_odds(adata, first), atol=1e-3)
    assert set(table["feature"]) - {"(other)"} == set(tcb.get.features_df(adata)["feature"])


def test_attributions_of_a_known_network():
    """One concept, σ(2·x₀ − x₁), whose mask leaves out x₂; the output is three times its score."""
    weights = {
        "gates": {"logits": np.float32([[1e4], [1e4], [-1e4]])},
        "linear": {"kernel": np.float32([[2], [-1], [5]]), "bias": np.zeros(1, np.float32)},
        "shortcut": {"kernel_0": np.float32([[3]]), "bias_0": np.zeros(1, np.float32)},
        "head": random_stack([1, 2, 1], np.random.default_rng(0), last_gain=0),
    }
    x = np.float32([[1, 1, 1], [1, 2, 1], [0, 0, 1]])
    found = attribution.by_input(weights, attribution.Path(x * 0, x, None), np.ones((3, 1))).contributions
    slopes = 3 * np.array([[1 / (1 + np.exp(-1)) - 0.5], [0.25], [0.25]])
    np.testing.assert_allclose(found, slopes * x * [2, -1, 0], atol=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cells": ["nobody"]}, "no cell named 'nobody'"),
        ({"cells": [500]}, "whole numbers below 500"),
        ({"cells": [1.5]}, "whole numbers below 500"),
        ({"cells": [True, False]}, "each of the 500 cells"),
        ({"cells": []}, "selects no cell"),
        ({"versus": "other"}, "`versus` must be one of the classes"),
        ({"level": "gene"}, "`level`"),
        ({"n_top": 0}, "`n_top`"),
    ],
)
def test_bad_input(fitted, options, message):
    with pytest.raises(ValueError, match=message):
        tcb.tl.explain(fitted, **options)


def test_a_repeated_name_needs_positions(fitted):
    adata = fitted[:3].copy()
    del adata.obsm["concepts"]
    adata.obs.index = ["a", "a", "b"]
    assert len(tcb.tl.explain(adata)) == 3 * len(tcb.tl.explain(adata, "b"))
    with pytest.raises(ValueError, match="several cells are named 'a'"):
        tcb.tl.explain(adata, "a")
