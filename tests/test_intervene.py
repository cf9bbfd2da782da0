import anndata as ad
import numpy as np
import pandas as pd
import pytest

import tabcbm_sc as tcb
from tabcbm_sc.tl._align.known_programs import program_levels

QUICK = tcb.Config(steps=150, embedding_size=0)


def simulate(n_obs, seed):
    """Two programs of six noisy columns each. The label is their combination."""
    rng = np.random.default_rng(seed)
    truth = rng.integers(2, size=(n_obs, 2))
    x = np.repeat(truth, 6, axis=1) * 1.2 + rng.normal(size=(n_obs, 12))
    adata = ad.AnnData(x.astype(np.float32), obs=pd.DataFrame(index=[f"c{seed}_{i}" for i in range(n_obs)]))
    adata.obsm["concepts"] = pd.DataFrame(truth, adata.obs_names, ["a", "b"])
    adata.obs["label"] = pd.Categorical(truth @ [2, 1])
    adata.obs["dose"] = truth @ [2.0, 1.0] + rng.normal(0, 0.05, n_obs)
    adata.obs["site"] = pd.Categorical(rng.choice(["x", "y"], n_obs))
    return adata


@pytest.fixture(scope="module")
def reference():
    """``a`` is supervised on half of the rows, and ``b`` is discovered."""
    adata = simulate(1000, 0)
    known = adata.obsm["concepts"][["a"]].iloc[::2]
    tcb.tl.tabcbm(adata, "label", n_concepts=2, known_concepts=known, config=QUICK)
    return adata


@pytest.fixture
def query(reference):
    return tcb.tl.predict(simulate(300, 1), reference, copy=True)


def accuracy(adata, column="tabcbm_intervened"):
    return (adata.obs[column].astype(str) == adata.obs["label"].astype(str)).mean()


def matches(adata):
    return adata.uns["tabcbm"]["intervention"]


def test_corrections_fix_predictions_and_leave_the_fit(query, tmp_path):
    before = query.copy()
    assert tcb.tl.intervene(query, "concepts") is None
    assert accuracy(query, "tabcbm_pred") < 0.95
    assert accuracy(query) == 1
    assert matches(query)["matched_on"].tolist() == ["name", "reference"]
    pd.testing.assert_frame_equal(query.obs[before.obs.columns], before.obs)
    np.testing.assert_array_equal(query.obsm["X_tabcbm"], before.obsm["X_tabcbm"])
    proba = query.obsm["tabcbm_intervened_proba"]
    np.testing.assert_array_equal(proba.max(axis=1), query.obs["tabcbm_intervened_confidence"])

    tcb.tl.intervention_curve(query, "concepts")
    query.write_h5ad(tmp_path / "query.h5ad")
    again = ad.read_h5ad(tmp_path / "query.h5ad")
    tcb.tl.intervene(again, "concepts")
    np.testing.assert_array_equal(again.obsm["tabcbm_intervened_proba"], proba)


@pytest.mark.parametrize("flip", [False, True])
def test_new_programs_match_on_the_rows_at_hand_in_either_sign(query, flip):
    truth = query.obsm["concepts"].add_prefix("new_")
    tcb.tl.intervene(query, 1 - truth if flip else truth)
    assert accuracy(query) == 1
    assert set(matches(query)["matched_on"]) == {"all rows"}
    assert (matches(query)["r"].iloc[0] < 0) == flip


def test_one_cell_is_corrected_with_the_levels_of_the_reference(query, reference):
    cell = query[query.obs["tabcbm_pred"].astype(str) != query.obs["label"].astype(str)][:1].copy()
    tcb.tl.intervene(cell, "concepts")
    assert accuracy(cell) == 1
    trained = reference[reference.obs["tabcbm_split"] == "train"]
    on = np.median(trained.obsm["X_tabcbm"][trained.obsm["concepts"]["b"] == 1, 1])
    assert matches(cell)["on"].iloc[1] == pytest.approx(on)
    with pytest.raises(ValueError, match="Matching takes 20 annotated cells"):
        tcb.tl.intervene(cell, cell.obsm["concepts"].add_prefix("new_"))


def test_new_programs_match_on_training_rows_if_they_are_annotated(reference):
    truth = reference.obsm["concepts"].add_prefix("new_")
    assert set(matches(tcb.tl.intervene(reference, truth, copy=True))["matched_on"]) == {"training rows"}
    held = truth[reference.obs["tabcbm_split"] != "train"]
    assert set(matches(tcb.tl.intervene(reference, held, copy=True))["matched_on"]) == {"all rows"}
    assert "tabcbm_intervened" not in reference.obs
    assert "intervention" not in reference.uns["tabcbm"]


def test_missing_values_leave_scores_and_calls_do_not_accumulate(query):
    tcb.tl.intervene(query, "concepts")
    tcb.tl.intervene(query, query.obsm["concepts"].iloc[:100])
    after, before = query.obsm["tabcbm_intervened_proba"], query.obsm["tabcbm_proba"]
    np.testing.assert_allclose(after[100:], before[100:], atol=1e-6)
    assert accuracy(query[:100]) == 1


def test_a_concept_name_sets_that_concept_alone(query):
    name = query.uns["tabcbm"]["concepts"]["name"].iloc[1]
    odd = []
    for state in (0, 1):
        tcb.tl.intervene(query, pd.DataFrame({name: state}, query.obs_names))
        assert matches(query)["concept"].tolist() == [1]
        odd.append((query.obs["tabcbm_intervened"].astype(int) % 2).mean())
    assert abs(odd[1] - odd[0]) > 0.95


def test_supervised_concepts_always_qualify_and_the_unmatched_are_named(query, caplog):
    tcb.tl.intervene(query, "concepts", threshold=1)
    assert matches(query)["program"].tolist() == ["a"]
    assert "(`threshold`) with: 'b'" in caplog.text


def test_several_concepts_follow_one_program(query):
    query.obsm["X_tabcbm"][:, 1] = 1 - query.obsm["X_tabcbm"][:, 0]
    tcb.tl.intervene(query, query.obsm["concepts"][["a"]].add_prefix("new_"))
    assert matches(query)["program"].tolist() == ["new_a", "new_a"]
    assert np.sign(matches(query)["on"] - matches(query)["off"]).tolist() == [1, -1]


def test_no_match_is_an_error_that_writes_nothing(query):
    with pytest.raises(ValueError, match=r"matches no concept.*'x', 'y'"):
        tcb.tl.intervene(query, "site")
    with pytest.raises(ValueError, match="must be 0, 1 or missing"):
        tcb.tl.intervene(query, "dose")
    assert "tabcbm_intervened" not in query.obs


def test_a_view_leaves_its_parent(query):
    view = query[:50]
    tcb.tl.intervene(view, "concepts")
    assert accuracy(view) == 1
    assert "tabcbm_intervened" not in query.obs
    assert "intervention" not in query.uns["tabcbm"]


@pytest.mark.parametrize("sign", [1, -1])
def test_levels_of_a_rare_program(sign):
    on = np.arange(2000) % 100 == 0
    scores = 0.5 + sign * (0.8 * on - 0.4 + np.random.default_rng(0).normal(0, 0.02, 2000))[:, None]
    arguments = scores, pd.DataFrame({"rare": on}), np.arange(2000)
    levels = program_levels(*arguments, is_published=False).iloc[0]
    assert [levels["off"], levels["on"]] == pytest.approx([0.5 - sign * 0.4, 0.5 + sign * 0.4], abs=0.02)
    paper = program_levels(*arguments, is_published=True).iloc[0]
    assert [paper["off"], paper["on"]] == pytest.approx(np.percentile(scores, [5, 95])[::sign])


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("flip", [False, True])
def test_a_rare_program_matches_a_noisy_score_but_not_the_type_that_holds_it(sign, flip):
    on, in_type = np.arange(2000) % 100 == 0, np.arange(2000) % 10 == 0
    noise = np.random.default_rng(0).normal(0, 0.12, (2000, 2))
    scores = sign * (0.8 * np.column_stack([on, in_type]) + noise)
    assert abs(np.corrcoef(scores[:, 0], on)[0, 1]) < 0.6
    r = program_levels(scores, pd.DataFrame({"rare": on ^ flip}), np.arange(2000), is_published=False)["r"]
    assert r[0] * sign * (-1 if flip else 1) > 0.9
    assert abs(r[1]) < 0.4


def test_curve_resets_between_trials(query):
    tcb.tl.intervention_curve(query, "concepts", "label", n_trials=6)
    curve = query.uns["tabcbm"]["intervention_curve"]
    assert curve.columns.tolist() == ["n_corrected", "accuracy", "trial"]
    steps = curve.pivot(index="trial", columns="n_corrected", values="accuracy")
    assert steps.shape == (6, 3)
    assert (steps[0] == accuracy(query, "tabcbm_pred")).all()
    assert steps[1].between(steps[0], 1, inclusive="neither").all()
    assert (steps[2] == 1).all()


def test_curve_counts_labelled_cells_that_were_not_trained_on(reference):
    adata = reference.copy()
    adata.obs.loc[adata.obs_names[:200], "label"] = np.nan
    tcb.tl.intervention_curve(adata, "concepts", "label")
    held = adata[(adata.obs["tabcbm_split"] != "train") & adata.obs["label"].notna()]
    right = held.obs["tabcbm_pred"].astype(int) == held.obs["label"].astype(int)
    assert adata.uns["tabcbm"]["intervention_curve"]["accuracy"].iloc[0] == right.mean()
    with pytest.raises(ValueError, match="none of the model's classes"):
        tcb.tl.intervention_curve(adata, "concepts", "site")
    with pytest.raises(ValueError, match=r"missing for all \d+ cells"):
        tcb.tl.intervention_curve(adata, adata.obsm["concepts"].iloc[:200], "label")


def test_regression_within_strata():
    adata = simulate(800, 2)
    tcb.tl.tabcbm(adata, "dose", n_concepts=2, known_concepts="concepts", within="site", config=QUICK)
    query = simulate(200, 3)
    query.obs["place"] = query.obs.pop("site")
    tcb.tl.predict(query, adata, within="place")
    tcb.tl.intervene(query, "concepts")
    before, after = ((query.obs[f"tabcbm_{one}"] - query.obs["dose"]).std() for one in ("pred", "intervened"))
    assert after < before / 2
    assert "tabcbm_intervened_proba" not in query.obsm
    tcb.tl.intervention_curve(query, "concepts")
    assert (
        query.uns["tabcbm"]["intervention_curve"].groupby("n_corrected")["r2"].mean().is_monotonic_increasing
    )
