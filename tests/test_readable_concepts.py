"""Titles, flags, arrows, relevance and fixed lists."""

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData, read_h5ad
from helpers import QUICK, fit, small_counts
from simulated import CHANGED, donors

import tabcbm_sc as tcb
from tabcbm_sc._network import inference
from tabcbm_sc._network.weights import with_turned_concepts


def concepts(adata):
    return adata.uns["tabcbm"]["concepts"]


def lists(adata):
    return tcb.get.features_df(adata).groupby("concept")["feature"].agg(set).to_dict()


@pytest.fixture(scope="module")
def typed():
    """Four types with 20 markers each, one of them rare, and one whose markers are ribosomal."""
    rng = np.random.default_rng(0)
    kinds = np.repeat(np.arange(4), [250, 250, 250, 6])
    means = np.ones((len(kinds), 400))
    means[:, :80] = np.where(kinds[:, None] == np.arange(80) // 20, 8, 0.3)
    cells = AnnData(rng.poisson(means).astype(np.float32))
    cells.var_names = [f"RPL{gene}" if gene < 20 else f"g{gene}" for gene in range(400)]
    cells.obs["kind"] = np.array(["Naive", "B", "NK (dim)", "pDC"])[kinds]
    return fit(cells, "kind")


def test_a_title_has_the_class_and_the_leading_genes(typed):
    genes = tcb.get.features_df(typed)
    for name, title, flag in concepts(typed)[["name", "title", "flag"]].to_numpy():
        kind = typed.obs["kind"].iloc[tcb.get.scores_df(typed)[name].argmax()]
        first, second = genes["feature"][genes["concept"] == name].head(2)
        assert flag == ("ribosomal" if kind == "Naive" else "")
        assert title == f"{kind} ({first}, {second})" + (f" [{flag}]" if flag else "")
        assert tcb.get.features_df(typed, title)["concept"].unique().tolist() == [name]


def test_titles_follow_a_name_that_was_set_by_hand_and_keep_a_title_that_was(fitted):
    fitted.uns["tabcbm"]["concepts"] = table = concepts(fitted).copy()
    table.loc[0, "name"] = "Stress"
    table.loc[1, "title"] = "My title"
    titles = tcb.get.features_df(fitted)["title"].unique()
    assert titles[0].startswith("Stress (")
    assert titles[1] == "My title"


def test_a_title_names_only_the_parts_of_the_label_that_matter():
    cells = fit(donors(fold=4, only_in="T", paired=True), ["cell_type", "status"], n_concepts="auto")
    heads = concepts(cells)["title"].str.split(" (", regex=False).str[0]
    assert {"B", "T | case"} <= set(heads) <= {"B", "T", "T | case"}


def test_the_only_concept_of_a_rare_type_is_relevant(typed):
    assert concepts(typed)["relevance"][concepts(typed)["title"].str.startswith("pDC")].item() > 0.1


def test_a_concept_that_follows_depth_is_flagged():
    cells = donors()
    kept = np.linspace(0.1, 1, cells.n_obs)[:, None]
    cells.X = np.random.default_rng(0).binomial(cells.X.toarray().astype(int), kept).astype(np.float32)
    sets = {
        "Many": [f"g{gene}" for gene in range(100, 500)],
        "Markers": [f"g{gene}" for gene in range(20, 80, 2)],
    }
    fit(cells, "cell_type", n_concepts="auto", gene_sets=sets, gene_set_mode="fixed", group_key=None)
    assert concepts(cells)["flag"].tolist() == ["depth", ""]


def test_every_gene_moves_its_score_the_way_it_points(fitted):
    genes = tcb.get.features_df(fitted)
    values = np.repeat(fitted.X[:1].toarray(), len(genes) + 1, axis=0)
    # Counts move from an unlisted gene, so that the total stays.
    idle = np.flatnonzero(~fitted.var_names.isin(genes["feature"]))[0]
    values[:, idle] += 5
    values[np.arange(len(genes)), idle] -= 5
    values[np.arange(len(genes)), fitted.var_names.get_indexer(genes["feature"])] += 5
    activity = tcb.get.scores_df(
        tcb.tl.predict(AnnData(values, var=fitted.var), fitted, copy=True), activity=True
    )
    moved = (activity - activity.iloc[-1]).to_numpy()[
        np.arange(len(genes)), activity.columns.get_indexer(genes["concept"])
    ]
    assert np.array_equal(np.sign(moved), np.sign(genes["loading"]))
    assert np.array_equal(np.sign(moved), np.sign(genes["weight"]))


def test_a_concept_that_training_turned_to_another_job_lists_the_genes_of_that(data_file):
    cells = read_h5ad(data_file("mouse_endocrinogenesis.h5ad"))
    tcb.tl.tabcbm(cells, "G2M.score")
    leading = tcb.get.features_df(cells).groupby("concept").head(2)
    assert {"Birc5", "Cks2"} <= set(leading["feature"])
    assert leading["weight"].abs().min() > 0.002  # a silenced gene has a quarter of that


def test_a_table_is_titled_by_its_strongest_columns():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(1500, 4)), columns=["falls", "weak", "weaker", "idle"])
    frame["kind"] = rng.choice(list("abcd"), len(frame))
    signal = 4 * frame["kind"].isin(["a", "c"]) - 2 * frame["falls"] + frame["weak"] + 0.7 * frame["weaker"]
    table = tcb.pp.from_dataframe(frame.assign(y=signal > 2), obs_keys="y")
    fit(table, "y", n_concepts=1, config=tcb.Config(steps=200, embedding_size=0))
    assert concepts(table)["title"][0].endswith(("(kind, falls)", "(falls, kind)"))
    loadings = tcb.get.features_df(table).set_index("feature")["loading"]
    assert loadings["kind"] > 0 > loadings["falls"] * loadings["weak"]


def test_a_program_that_a_disease_lowers_is_on_in_the_controls():
    cells = fit(
        donors(fold=0.25, paired=True), "status", within="cell_type", n_concepts="auto", control="control"
    )
    genes = tcb.get.features_df(cells)
    assert (genes["loading"][genes["feature"].isin(CHANGED)] > 0).all()
    assert concepts(cells)["title"][0].startswith("control (")


def test_turning_a_concept_over_changes_no_prediction(fitted):
    rng = np.random.default_rng(0)
    weights = fitted.uns["tabcbm"]["model"]["weights"]
    which = np.array([True, False, True, False])
    turned = with_turned_concepts(weights, which)
    x = rng.normal(size=(5, len(weights["linear"]["kernel"])))
    scores, turned_scores = (inference.scores(one, x, None) for one in (weights, turned))
    assert np.allclose(turned_scores, np.where(which, 1 - scores, scores), atol=1e-5)
    assert np.allclose(
        inference.outputs(turned, turned_scores, None), inference.outputs(weights, scores, None), atol=1e-4
    )


def test_a_list_says_when_it_was_cut(typed):
    assert not concepts(typed)["capped"].any()
    short = fit(typed.copy(), "kind", sparsity=16)
    assert concepts(short)["capped"].all()
    assert concepts(short)["n_features"].max() == 5


@pytest.mark.parametrize("options", [{}, {"n_runs": 2}, {"label_key": False}, {"n_concepts": 4}])
def test_fixed_sets_read_exactly_their_genes(options, fitted):
    cells = small_counts()
    sets = {
        "Long": set(cells.var_names[:150]),
        "Type": set(tcb.get.features_df(fitted, 0)["feature"].head(4)),
    }
    tcb.tl.tabcbm(cells, gene_sets=sets, gene_set_mode="fixed", config=QUICK, **options)
    assert len(concepts(cells)) == options.get("n_concepts", 2)
    assert {name: lists(cells)[name] for name in sets} == sets
    assert (tcb.get.features_df(cells, list(sets))["weight"] >= 0).all()
    assert tcb.get.scores_df(cells)["Type"].corr(tcb.get.scores_df(fitted)["concept_0"]) > 0.7


@pytest.mark.parametrize("options", [{}, {"n_genes": 30}])
def test_fixed_sets_keep_their_falling_genes(options, fitted):
    rising, falling = (tcb.get.features_df(fitted, concept)["feature"].head(3) for concept in (0, 1))
    sets = {"Mixed": dict.fromkeys(rising, 1) | dict.fromkeys(falling, -1), "Down": dict.fromkeys(rising, -1)}
    cells = fit(small_counts(), gene_sets=sets, gene_set_mode="fixed", **options)
    for name, signs in sets.items():
        assert np.sign(tcb.get.features_df(cells, name).set_index("feature")["weight"]).to_dict() == signs


def test_fixed_sets_stay_when_the_label_has_no_evidence():
    with pytest.warns(UserWarning, match="not predictable"):
        cells = fit(donors(), "status", n_concepts="auto", gene_sets={"Set": CHANGED}, gene_set_mode="fixed")
    assert lists(cells) == {"Set": CHANGED}
    assert np.ptp(cells.obsm["tabcbm_proba"], axis=0).max() < 1e-6


def test_fixed_sets_of_columns():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(600, 5)), columns=list("abcde"))
    frame["y"] = frame["a"] - frame["b"] + frame["c"] > 0
    options = {"gene_sets": {"Two": ["a", "b", "e"]}, "gene_set_mode": "fixed", "n_concepts": "auto"}
    table = fit(
        tcb.pp.from_dataframe(frame, obs_keys="y"),
        "y",
        config=tcb.Config(steps=200, embedding_size=0),
        **options,
    )
    assert lists(table) == {"Two": {"a", "b", "e"}}
    assert table.uns["tabcbm"]["metrics"]["accuracy"] > 0.7


def test_fixed_mode_needs_sets():
    with pytest.raises(ValueError, match="needs `gene_sets`"):
        fit(small_counts(), gene_set_mode="fixed")
