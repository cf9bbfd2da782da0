import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from helpers import QUICK, fit, small_counts
from simulated import donors

import tabcbm_sc as tcb


def concepts(adata):
    return adata.uns["tabcbm"]["concepts"].set_index("name")


def lists(adata):
    return tcb.get.features_df(adata).groupby("concept")["feature"].agg(set).to_dict()


def leading(adata, concept, n=6):
    return tcb.get.features_df(adata, concept)["feature"].head(n).tolist()


def test_a_drop_costs_accuracy_and_leaves_the_others_alone(fitted):
    best = concepts(fitted)["relevance"].idxmax()
    others = concepts(fitted).index.drop(best)
    edited = tcb.tl.edit_concepts(fitted, drop=[best, others[0]], copy=True)
    assert lists(edited) == {name: lists(fitted)[name] for name in others[1:]}
    expected = tcb.get.scores_df(fitted)[others[1:]]
    pd.testing.assert_frame_equal(tcb.get.scores_df(edited), expected, atol=1e-5)
    assert edited.obs["tabcbm_split"].equals(fitted.obs["tabcbm_split"])
    edits = edited.uns["tabcbm"]["edits"]
    assert edits[["step", "edit", "concept"]].to_numpy().tolist() == [
        [1, "drop", best],
        [1, "drop", others[0]],
    ]
    assert edits["before"][0] == fitted.uns["tabcbm"]["metrics"]["accuracy"]
    assert edits["after"][0] == edited.uns["tabcbm"]["metrics"]["accuracy"] < edits["before"][0] - 0.1
    assert len(concepts(fitted)) == 4


def test_edited_lists_are_exact_and_survive_files_and_prediction(fitted, tmp_path):
    before = lists(fitted)
    short = leading(fitted, 0)
    gone = leading(fitted, 3, 2)
    tcb.tl.scores_to_obs(fitted)
    tcb.tl.edit_concepts(fitted, merge=[["concept_1", "concept_2"]], genes={"concept_0": short})
    tcb.tl.edit_concepts(fitted, remove_genes=gone, rename={"concept_1": "Both"})
    expected = {"concept_0": set(short), "Both": before["concept_1"] | before["concept_2"]}
    expected = {
        name: genes - set(gone) for name, genes in (expected | {"concept_3": before["concept_3"]}).items()
    }
    assert lists(fitted) == expected
    assert (concepts(fitted)["origin"] == "edited").all()
    assert "concept_2" not in fitted.obs
    assert np.array_equal(fitted.obs["Both"], fitted.obsm["X_tabcbm"][:, 1])

    fitted.write_h5ad(tmp_path / "fit.h5ad")
    tcb.io.write_model(ad.read_h5ad(tmp_path / "fit.h5ad"), tmp_path / "fit.tabcbm")
    query = tcb.tl.predict(small_counts(), tmp_path / "fit.tabcbm", copy=True)
    pd.testing.assert_frame_equal(tcb.get.scores_df(query), tcb.get.scores_df(fitted), atol=1e-5)
    assert lists(query) == expected
    assert query.uns["tabcbm"]["edits"]["step"].unique().tolist() == [1, 2]


def test_a_new_list_takes_over_the_job_of_a_dropped_concept(fitted):
    old = tcb.get.scores_df(fitted)["concept_0"]
    tcb.tl.edit_concepts(fitted, drop="concept_0", genes={"Mine": leading(fitted, 0, 20)})
    assert tcb.get.scores_df(fitted)["Mine"].corr(old) > 0.9
    assert concepts(fitted).loc["Mine", "relevance"] > 0.02
    assert (tcb.get.features_df(fitted, "Mine")["weight"] > 0).all()


def test_a_merged_concept_is_on_wherever_its_parts_were():
    cells = small_counts()
    tcb.tl.tabcbm(cells, "cell_type", n_concepts=3, config=QUICK)
    parts = tcb.get.scores_df(cells).groupby(cells.obs["cell_type"]).mean()
    tcb.tl.edit_concepts(cells, merge=[[0, 1]])
    merged = tcb.get.scores_df(cells)["concept_0"].groupby(cells.obs["cell_type"]).mean()
    first, second, other = merged[parts.idxmax()]
    assert min(first, second) > other + 0.25


def test_an_unrelated_list_does_not_imitate_the_concept_it_replaces(fitted):
    scores = tcb.get.scores_df(fitted)
    signed = dict.fromkeys(leading(fitted, 1), 1.0) | {leading(fitted, 2)[0]: -1.0}
    tcb.tl.edit_concepts(fitted, genes={"concept_0": signed})
    assert tcb.get.scores_df(fitted)["concept_0"].corr(scores["concept_1"]) > 0.7
    assert np.sign(tcb.get.features_df(fitted, 0).set_index("feature")["weight"]).to_dict() == signed


def test_a_small_edit_keeps_what_is_said_of_a_list():
    cells = fit(donors(fold=4, paired=True), "status", within="cell_type", n_concepts="auto", sparsity=8)
    before = concepts(cells).iloc[0]
    assert before["capped"]
    assert before["title"].startswith("case (")
    tcb.tl.edit_concepts(cells, remove_genes=leading(cells, 0, 80)[-1])
    assert concepts(cells)["capped"].iloc[0]
    assert concepts(cells)["title"].iloc[0].startswith("case (")
    tcb.tl.edit_concepts(cells, genes={0: ["g300", "g301", "g302"]})
    assert not concepts(cells)["capped"].iloc[0]
    assert concepts(cells)["title"].iloc[0].startswith("g30")


@pytest.mark.parametrize("by_prior", [False, True])
def test_an_earned_name_goes_with_its_genes(fitted, by_prior):
    genes, others = leading(fitted, 0, 20), leading(fitted, 1)
    if by_prior:
        fit(fitted, gene_sets={"Stress": genes})
    else:
        tcb.tl.enrich(fitted, {"Stress": genes})
    tcb.tl.edit_concepts(fitted, remove_genes=genes[0])
    assert concepts(fitted).index[0] == "Stress"
    if by_prior:
        assert concepts(fitted)["overlap"].iloc[0] == len(lists(fitted)["Stress"] & set(genes))
    tcb.tl.edit_concepts(fitted, genes={"Stress": others})
    assert concepts(fitted).index[0] == "concept_0"
    assert fitted.uns["tabcbm"]["edits"][["edit", "detail"]].iloc[-1].tolist() == ["rename", "concept_0"]


def test_values_that_were_logged_after_the_fit_can_be_edited(fitted):
    expected = tcb.tl.edit_concepts(fitted, genes={"concept_0": leading(fitted, 0)}, copy=True)
    sc.pp.normalize_total(fitted, target_sum=1e4)
    sc.pp.log1p(fitted)
    tcb.tl.edit_concepts(fitted, genes={"concept_0": leading(fitted, 0)})
    assert np.allclose(fitted.obsm["X_tabcbm"], expected.obsm["X_tabcbm"], atol=0.01)


def test_renaming_refits_nothing_and_works_on_a_query(fitted):
    query = tcb.tl.predict(small_counts(), fitted, copy=True)
    scores = query.obsm["X_tabcbm"].copy()
    tcb.tl.edit_concepts(query, rename={"concept_0": "concept_1", "concept_1": "T/NK"})
    assert concepts(query).index[:2].tolist() == ["concept_1", "T/NK"]
    assert concepts(query)["title"].iloc[1].startswith("T/NK (")
    assert np.array_equal(query.obsm["X_tabcbm"], scores)
    assert concepts(fitted).index[0] == "concept_0"
    with pytest.raises(ValueError, match="only scored by the model"):
        tcb.tl.edit_concepts(query, drop="T/NK")


@pytest.mark.parametrize(
    ("edits", "message"),
    [
        ({"drop": "nothing"}, "no concept 'nothing'"),
        ({"drop": [0, 1, 2, 3]}, "leave 0 concepts"),
        ({"drop": 0, "merge": [[0, 1]]}, "Another of these edits"),
        ({"merge": [["concept_0"]]}, "two concepts or more"),
        ({"genes": {"concept_0": []}}, "is empty"),
        ({"genes": {"new": ["no gene"]}}, "no gene is called 'no gene'"),
        ({"remove_genes": "no gene"}, "no gene is called"),
        ({"rename": {"concept_0": "concept_1"}}, "several concepts the name"),
        ({"rename": {"concept_0": " "}}, "must be some text"),
    ],
)
def test_a_bad_edit_changes_nothing(fitted, edits, message):
    before = fitted.uns["tabcbm"]
    with pytest.raises(ValueError, match=message):
        tcb.tl.edit_concepts(fitted, **edits)
    assert fitted.uns["tabcbm"] is before


def test_other_cells_genes_or_labels_are_refused(fitted):
    with pytest.raises(ValueError, match="cells of the fit are gone"):
        tcb.tl.edit_concepts(fitted[:400].copy(), drop=0)
    with pytest.raises(ValueError, match="genes are not those of the fit"):
        tcb.tl.edit_concepts(fitted[:, ::-1].copy(), drop=0)
    shuffled = fitted.copy()
    shuffled.X = shuffled.X[::-1]
    with pytest.raises(ValueError, match="not those that the model was fitted on"):
        tcb.tl.edit_concepts(shuffled, drop=0)
    fitted.obs["label"] = fitted.obs["label"].cat.rename_categories(lambda name: f"my {name}")
    with pytest.raises(ValueError, match="classes or strata"):
        tcb.tl.edit_concepts(fitted, drop=0)


def test_a_part_without_evidence_is_not_learnt_by_an_edit():
    with pytest.warns(UserWarning, match="'status' gets no concept"):
        cells = fit(donors(), ["cell_type", "status"], n_concepts=2)
    tcb.tl.edit_concepts(cells, genes={"Noise": [f"g{gene}" for gene in range(100, 200)]})
    proba = pd.DataFrame(cells.obsm["tabcbm_proba"], columns=cells.uns["tabcbm"]["classes"])
    assert np.ptp(proba["T | case"] / (proba["T | case"] + proba["T | control"])) < 1e-3


def test_extra_concepts_stay_unread_and_last():
    cells = small_counts()
    tcb.tl.tabcbm(cells, "cell_type", n_concepts=3, extra_concepts=1, config=QUICK)
    tcb.tl.edit_concepts(cells, drop=0, genes={"concept_3": leading(cells, 3, 10), "Mine": leading(cells, 0)})
    assert concepts(cells).index.tolist() == ["concept_1", "concept_2", "Mine", "concept_3"]
    assert concepts(cells).loc["concept_3", "relevance"] == 0


def test_a_fit_without_a_label_is_edited_net_of_its_batches():
    cells = small_counts()
    cells.obs["batch"] = np.tile(["a", "b"], 300)
    tcb.tl.tabcbm(cells, False, batch_key="batch", config=QUICK)
    before = tcb.get.scores_df(cells)
    tcb.tl.edit_concepts(cells, drop=1, genes={"concept_0": leading(cells, 0, 15)})
    after = tcb.get.scores_df(cells)
    assert 0.9 < after["concept_0"].corr(before["concept_0"]) < 1
    assert np.allclose(after["concept_2"], before["concept_2"], atol=1e-4)
    assert cells.uns["tabcbm"]["edits"]["metric"][0] == "variance_explained"


def test_a_panel_can_be_edited_within_itself():
    cells = fit(small_counts(), n_genes=20)
    panel = tcb.get.panel_df(cells).index
    with pytest.raises(ValueError, match="outside its panel"):
        tcb.tl.edit_concepts(cells, genes={"concept_0": cells.var_names.difference(panel)[:3]})
    tcb.tl.edit_concepts(cells, genes={"concept_0": leading(cells, 0, 2)})
    assert tcb.get.panel_df(cells).index.equals(panel)
    query = tcb.tl.predict(small_counts()[:, panel].copy(), cells, copy=True)
    assert np.allclose(query.obsm["X_tabcbm"], cells.obsm["X_tabcbm"], atol=1e-4)


def test_a_table_can_be_edited():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(600, 5)), columns=list("abcde"))
    frame["y"] = frame["a"] + frame["b"] + 0.1 * frame["e"] ** 2
    table = fit(
        tcb.pp.from_dataframe(frame, obs_keys="y"),
        "y",
        n_concepts=1,
        config=tcb.Config(steps=100, embedding_size=0),
    )
    tcb.tl.edit_concepts(table, genes={"concept_0": ["a", "c"]})
    assert lists(table) == {"concept_0": {"a", "c"}}
    before, after = table.uns["tabcbm"]["edits"].loc[0, ["before", "after"]]
    assert before > 0.85
    assert 0.3 < after < 0.7
