"""What a fit decides by itself, with no setting changed."""

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData

import tabcbm_sc as tcb
from benchmarks.common import matched

N_GENES = 500
PROGRAM_SIZE = 25


def cells(usage, label, fold=5):
    """Poisson counts, in which program i raises the i-th 25 genes."""
    rng = np.random.default_rng(0)
    rates = np.tile(rng.gamma(4, 0.25, N_GENES), (len(usage), 1))
    rates[:, : usage.shape[1] * PROGRAM_SIZE] *= fold ** np.repeat(usage * 1.0, PROGRAM_SIZE, axis=1)
    adata = AnnData(rng.poisson(rates).astype(np.float32))
    adata.obs["label"] = pd.Categorical(np.asarray(label).astype(str))
    return adata


def fitted(adata, **options):
    tcb.tl.tabcbm(adata, "label", **options)
    return adata.obsm["X_tabcbm"]


@pytest.mark.parametrize("n_types", [3, 7])
def test_each_type_gets_one_concept_with_its_own_genes(n_types):
    types = np.arange(1400) % n_types
    adata = cells(np.eye(n_types)[types], types)
    scores = fitted(adata)
    concepts, programs, r = matched(scores, np.eye(n_types)[types])
    assert scores.shape[1] == n_types
    assert r.min() > 0.9
    for concept, program in zip(concepts, programs, strict=True):
        leading = np.argsort(-adata.varm["tabcbm_masks"][:, concept])[:PROGRAM_SIZE]
        assert set(leading // PROGRAM_SIZE) == {program}


def test_classes_that_do_not_differ_get_no_concepts_of_their_own():
    classes = np.arange(1800) % 9
    assert fitted(cells(np.eye(3)[classes // 3], classes)).shape[1] == 3


def test_a_rare_type_has_a_concept_that_is_off_elsewhere():
    types = np.minimum(np.arange(3000) // 985, 3)  # the last has 45 cells
    is_rare = types == 3
    scores = fitted(cells(np.eye(4)[types], types))
    own = scores[:, scores[is_rare].mean(axis=0).argmax()]
    assert np.median(own[is_rare]) > 0.9
    assert np.median(own[~is_rare]) < 0.03


def test_close_types_are_told_apart_beside_distant_ones():
    types = np.arange(2000) % 4
    usage = np.array([[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 1, 0.3]])[types]
    adata = cells(usage, types)
    fitted(adata)
    is_listed = (adata.varm["tabcbm_masks"] >= 0.5).any(axis=1)
    assert is_listed[3 * PROGRAM_SIZE : 4 * PROGRAM_SIZE].mean() > 0.8
    assert adata.uns["tabcbm"]["metrics"]["accuracy"] > 0.9


def test_a_consensus_keeps_the_concepts_that_its_runs_share():
    types = np.arange(1200) % 4
    adata = cells(np.eye(4)[types], types)
    assert fitted(adata, n_runs=3).shape[1] == 4
    assert adata.uns["tabcbm"]["concepts"]["stability"].min() > 0.4


def table(label_of, n_rows=3000):
    rng = np.random.default_rng(0)
    columns = pd.DataFrame(rng.normal(size=(n_rows, 10))).add_prefix("x")
    return tcb.pp.from_dataframe(columns.assign(label=label_of(columns)), obs_keys="label")


def test_a_plain_threshold_ends_the_search_at_one_sum():
    adata = table(lambda x: x["x3"] > 0, n_rows=10_000)
    assert fitted(adata).shape[1] == 1
    assert adata.uns["tabcbm"]["model"]["weights"].keys().isdisjoint({"rho", "head"})
    assert tcb.get.features_df(adata)["feature"].iloc[0] == "x3"


def test_a_band_of_values_gets_a_transform():
    adata = table(lambda x: x["x3"].abs() < 0.7)
    fitted(adata, rng=1)  # about one start in thirty stalls at one edge of the band
    assert adata.uns["tabcbm"]["metrics"]["accuracy"] > 0.97
    assert not adata.uns["tabcbm"]["history"]["stage"].str.startswith("combinations").any()


def test_many_classes_get_more_concepts_that_stay_short():
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(24, 14))
    clusters = rng.integers(24, size=1500)
    columns = pd.DataFrame(centres[clusters] + rng.normal(0, 0.6, (1500, 14))).add_prefix("x")
    # Each class is three distant clusters, which no few sums can gather.
    adata = tcb.pp.from_dataframe(columns.assign(label=[f"c{one % 8}" for one in clusters]), obs_keys="label")
    fitted(adata)
    lengths = adata.uns["tabcbm"]["concepts"]["n_features"]
    assert adata.uns["tabcbm"]["metrics"]["accuracy"] > 0.93
    assert len(lengths) > 8
    assert lengths.max() <= 8


def test_a_product_is_found_among_many_idle_columns():
    x = np.random.default_rng(0).standard_normal((1500, 700), np.float32)
    adata = AnnData(x)
    adata.obs["label"] = pd.Categorical((x[:, 17] * x[:, 640] + x[:, 300] > 0).astype(str))
    fitted(adata, preprocess="table")
    listed = np.flatnonzero((adata.varm["tabcbm_masks"] >= 0.5).any(axis=1))
    assert {17, 300, 640} <= set(listed)
    assert adata.uns["tabcbm"]["metrics"]["accuracy"] > 0.93


def test_a_product_gets_relu_coordinates():
    adata = table(lambda x: x["x1"] * x["x2"] > 0)
    fitted(adata)
    assert "rho" in adata.uns["tabcbm"]["model"]["weights"]
    assert adata.uns["tabcbm"]["metrics"]["accuracy"] > 0.95


def test_classes_that_take_turns_survive_the_sampling_of_a_long_table():
    rng = np.random.default_rng(0)
    patient, after = np.divmod(np.arange(70_000), 2)
    columns = pd.DataFrame(rng.normal(size=(70_000, 4))).add_prefix("x")
    columns["x2"] += 4 * after
    rows = columns.assign(label=after.astype(bool), patient=(patient // 50).astype(str))
    adata = tcb.pp.from_dataframe(rows, obs_keys=["label", "patient"])
    fitted(adata, group_key="patient", config=tcb.Config(steps=20, max_rows=52_000))
    assert adata.uns["tabcbm"]["metrics"]["n_train"] == 52_000
    assert adata.uns["tabcbm"]["class_metrics"]["recall"].min(skipna=False) > 0.9
    assert tcb.get.features_df(adata)["feature"].iloc[0] == "x2"
