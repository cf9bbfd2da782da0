"""A query is matched to the reference and brought to its scale, or refused."""

import warnings

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from helpers import fit, small_counts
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
    unchanged,
    with_values,
)

import tabcbm_sc as tcb


@pytest.fixture(scope="module")
def references(_one_fit):
    """Fits of counts, of logs, and of logs that lost genes after they were normalised."""
    counts = small_counts()
    variable = counts.varm["concept_masks"].any(axis=1) | (np.arange(400) < 40)
    return {
        "counts": _one_fit,
        "logs": fit(logged(counts)),
        "subset": fit(logged(counts)[:, variable].copy()),
    }


FORMS = {
    "counts": bare,
    "normalised": normalised,
    "logs": logged,
    "logs of another total": lambda one: logged(one, 3000),
    "log2 of counts per million": lambda one: logged(one, 1e6, 2),
    "log10": lambda one: logged(one, base=10),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", ["counts", "logs", "subset"])
def test_any_normalisation_gives_the_same(name, form, references):
    query = FORMS[form](small_counts())
    with unchanged(references[name]):
        assert_same_predictions(predicted(query, references[name]), references[name], atol=1e-3)


def test_logs_of_plain_counts_are_normalised(fitted):
    assert_same_predictions(predicted(with_values(fitted, np.log1p(dense(fitted.X))), fitted), fitted)


@pytest.mark.parametrize("form", ["counts", "logs", "log2 of counts per million"])
@pytest.mark.parametrize("name", ["counts", "logs"])
def test_extra_genes_that_change_the_totals(name, form, references):
    counts = small_counts()
    depth = 1 + 3 * counts.obs["label"].cat.codes.to_numpy()[:, None]
    extra = ad.AnnData(np.random.default_rng(0).poisson(depth, (600, 150)), obs=counts.obs[[]])
    query = predicted(FORMS[form](ad.concat([extra, bare(counts)], axis=1)), references[name])
    assert_same_predictions(query, references[name], atol=1e-3)
    assert not query.varm["tabcbm_masks"][:150].any()
    np.testing.assert_array_equal(query.varm["tabcbm_masks"][150:], references[name].varm["tabcbm_masks"])


@pytest.mark.parametrize("name", ["counts", "logs", "subset"])
def test_a_cell_does_not_depend_on_its_company(name, references):
    reference = references[name]
    for rows in (*reference.obs.groupby("label", observed=True).indices.values(), [0], [1], [2, 3]):
        assert_same_predictions(predicted(bare(reference[rows]), reference), reference)


@pytest.mark.parametrize("total", [1234.5, 1000 / 3, 2e4, 2e5, 1e6])
def test_logs_of_molecules_give_their_total_away(total, references):
    reference = references["subset"]
    query = logged(small_counts(), total)[:, reference.var_names]
    for rows in (slice(None), query.obs["label"] == query.obs["label"].iloc[0]):
        assert_same_predictions(predicted(query[rows], reference), reference)


def test_fractional_counts_without_a_known_total_go_by_the_shared_genes(references):
    counts = blurred(small_counts())
    reference = fit(logged(counts, 3000)[:, references["subset"].var_names].copy())
    for query in (counts, logged(counts)):
        assert agreement(predicted(query, reference), reference) >= 0.98


@pytest.mark.parametrize("total", [1000, 1e6])
def test_other_logs_without_their_totals_must_be_named(total, references):
    reference, counts = references["subset"], blurred(small_counts())
    query = logged(counts, total)[:, reference.var_names]
    reference = predicted(logged(counts)[:, reference.var_names], reference)
    with refused(query := query.copy(), "another scale.*`preprocess='log'`"):
        tcb.tl.predict(query, reference)
    assert agreement(predicted(query, reference, preprocess="log"), reference) >= 0.95


def test_counts_without_their_totals_go_by_the_shared_genes(references):
    reference = references["subset"]
    assert agreement(predicted(bare(small_counts()[:, reference.var_names]), reference), reference) >= 0.95


CHANGES = {
    "halved": lambda values: values / 2,
    "constant": lambda values: 9,
    "doubled": lambda values: 2 * values,
    "raised": lambda values: values + 3,
    "shuffled": lambda values: values[::-1],
    "random": lambda values: np.random.default_rng(0).uniform(0, 6, values.shape),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("name", ["logs", "subset"])
def test_values_outside_a_mask_cannot_move_its_score(name, change, references):
    reference = references[name]
    expected = predicted(bare(reference), reference).obsm["X_tabcbm"]
    for concept, outside in enumerate(reference.varm["tabcbm_masks"].T < 0.5):
        values = dense(reference.X)
        values[:, outside] = CHANGES[change](values[:, outside])
        scores = predicted(with_values(reference, values), reference).obsm["X_tabcbm"]
        np.testing.assert_array_equal(scores[:, concept], expected[:, concept])


def test_missing_genes_are_reported_for_each_concept(fitted):
    members, kept = fitted.varm["tabcbm_masks"] >= 0.5, np.arange(400) % 3 > 0
    with pytest.warns(UserWarning, match="estimated from the others"):
        query = predicted(bare(fitted[:, kept]), fitted)
    coverage = query.uns["tabcbm"]["concepts"]["coverage"]
    np.testing.assert_allclose(coverage, members[kept].sum(axis=0) / members.sum(axis=0))
    assert agreement(query, fitted) > 0.85
    assert "coverage" not in fitted.uns["tabcbm"]["concepts"]


ENSEMBL = [f"ENSG{number:011}" for number in range(400)]


@pytest.mark.parametrize(
    ("rename", "cause"),
    [
        (lambda names: ENSEMBL, r"0 of.*\(0%\).*Ensembl"),
        (lambda names: [*names[:20], *names[20:].str.swapcase()], "too few.*letter case"),
        (lambda names: [f"x{number}" for number in range(400)], "too few.*'x0'"),
    ],
)
def test_other_names_are_refused_with_their_cause(rename, cause, fitted):
    query = bare(fitted)
    query.var_names = rename(query.var_names)
    with refused(query, cause):
        tcb.tl.predict(query, fitted)
    query.var["mine"] = fitted.var_names
    with refused(query, r"var\['mine'\] has them"):
        tcb.tl.predict(query, fitted)
    assert_same_predictions(predicted(query, fitted, gene_symbols="mine"), fitted)


def test_a_query_may_match_names_or_symbols(fitted):
    reference = bare(fitted)
    reference.var = pd.DataFrame({"symbol": fitted.var_names}, ENSEMBL)
    fit(reference, gene_symbols="symbol")
    assert tcb.get.features_df(reference).equals(tcb.get.features_df(fitted))
    for query in (bare(fitted), ad.AnnData(reference.X, reference.obs[[]], reference.var[[]])):
        assert_same_predictions(predicted(query[:, ::-1], reference), fitted)


def test_a_query_with_few_genes_is_told_where_the_others_are(fitted):
    query = logged(fitted)
    query.raw = query.copy()
    with refused(short := bare(query[:, :100]), "names match.*only 100"):
        tcb.tl.predict(short, fitted)
    with refused(query := query[:, :100].copy(), "`use_raw=True`"):
        tcb.tl.predict(query, fitted)
    assert_same_predictions(query := predicted(query, fitted, use_raw=True), fitted)
    np.testing.assert_array_equal(query.varm["tabcbm_masks"], fitted.varm["tabcbm_masks"][:100])


def test_a_scaled_query_needs_its_unscaled_values(fitted):
    with refused(query := scaled(fitted), "scaling cannot be undone"):
        tcb.tl.predict(query, fitted)
    query.layers["counts"] = fitted.X
    assert_same_predictions(predicted(query, fit(query.copy(), layer="counts")), fitted)
    query.raw = logged(fitted)
    assert_same_predictions(query := predicted(query, fitted), fitted)
    assert len(tcb.tl.explain(query, [0], level="feature"))


@pytest.mark.parametrize("has_floors", [True, False])
def test_a_scaled_query_must_share_the_scaling_of_its_reference(has_floors, fitted):
    def rescaled(adata, noise=0.0):
        values = dense(adata.X) + np.random.default_rng(0).normal(0, noise, adata.shape)
        return with_values(adata, (values - values.mean(axis=0)) / values.std(axis=0).clip(1e-9))

    together = rescaled(logged(fitted), noise=0 if has_floors else 0.01)
    reference = fit(together[:400].copy(), preprocess="scaled")
    one_type = together[400:][together.obs["cell_type"][400:] == together.obs["cell_type"].iloc[0]]
    assert agreement(predicted(bare(one_type), reference), fitted) > 0.8
    with refused(query := rescaled(one_type), "scaled by other means.*`preprocess='scaled'`"):
        tcb.tl.predict(query, reference)
    assert predicted(query, reference, preprocess="scaled").obs["tabcbm_pred"].notna().all()


def test_bulk_samples_on_another_scale_are_refused(fitted):
    rng = np.random.default_rng(0)
    rates = rng.lognormal(3, 2, 400) * np.exp(
        np.outer(fitted.obs["label"].cat.codes, np.arange(400) < 30) / 2
    )
    counts = with_values(fitted, rng.poisson(rates))
    stabilised = with_values(fitted, np.log2(counts.X + 30.0))
    reference = fit(stabilised.copy(), preprocess="log")
    assert_same_predictions(predicted(stabilised[:3], reference), reference)
    for query, stated in ((counts, "auto"), (logged(counts), "auto"), (logged(counts), "log")):
        with refused(query, "Prepare"):
            tcb.tl.predict(query, reference, preprocess=stated)


def test_no_result_replaces_another(fitted):
    fitted.obsm["X_scvi"] = np.ones((600, 2))
    for tool in (fit, tcb.tl.propose_concepts, lambda one, **key: tcb.tl.predict(one, one, **key)):
        with refused(fitted, r"obsm\['X_scvi'\] holds another tool's"):
            tool(fitted, key_added="scvi")
    other = fit(bare(fitted), rng=1)
    with refused(fitted, "a fit of its own.*`key_added`"):
        tcb.tl.predict(fitted, other)
    tcb.tl.predict(fitted[:100].copy(), other)  # only a part of the fit, which stays whole elsewhere
    own = tcb.get.scores_df(fitted)
    tcb.tl.predict(fitted, other, key_added="other")
    pd.testing.assert_frame_equal(tcb.get.scores_df(fitted), own)
    np.testing.assert_allclose(fitted.obsm["X_other"], other.obsm["X_tabcbm"], atol=1e-5)


def test_unsure_cells_are_unassigned(fitted):
    least = float(fitted.obs["tabcbm_confidence"].quantile(0.2))
    obs = predicted(bare(fitted), fitted, min_confidence=least).obs
    assert ((obs["tabcbm_pred"] == "Unassigned") == (obs["tabcbm_confidence"] < least)).all()
    assert 100 < (obs["tabcbm_pred"] == "Unassigned").sum() < 140


def test_a_table_is_matched_by_column_and_category():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"age": rng.integers(18, 90, 600).astype(float), "job": rng.choice(list("abc"), 600)}
    )
    table["label"] = (table["age"] > 50) * 3 + table["job"].map(ord) - ord("a")
    table.loc[:20, "age"] = np.nan
    reference = fit(tcb.pp.from_dataframe(table, obs_keys="label"))
    assert reference.uns["tabcbm"]["metrics"]["accuracy"] > 0.8

    def scored(frame):
        return predicted(tcb.pp.from_dataframe(frame), reference)

    assert_same_predictions(
        scored(table[table["job"] != "a"].assign(extra=1.5)[["extra", "job", "age"]]), reference
    )
    new, missing = (table[["job", "age"]].replace({"b": value}) for value in ("astronaut", None))
    assert_same_predictions(scored(new), scored(missing))
    with pytest.raises(ValueError, match="'job' is absent"):
        scored(table[["age"]])
    idle = fit(tcb.pp.from_dataframe(table.assign(noise=rng.normal(size=600)), obs_keys="label"))
    without = tcb.pp.from_dataframe(table[["age", "job"]])
    with warnings.catch_warnings(action="ignore"):  # if a list has it
        assert agreement(predicted(without, idle), idle) > 0.97
    with pytest.raises(ValueError, match=r"'age' held numbers.*'old'"):
        scored(table.assign(age="old"))
    with pytest.raises(ValueError, match="'job' held categories"):  # concatenation drops their names
        predicted(ad.concat([bare(reference)[:300], bare(reference)[300:]]), reference)
    with pytest.raises(ValueError, match="column 'age': inf"):
        scored(table.assign(age=np.inf))


def test_programs_are_matched_by_cell_name(fitted):
    truth, expected = fitted.obsm["concepts"], fitted.uns["tabcbm"]["alignment"]
    for programs in ("concepts", truth[::-1], truth.astype(bool).astype(object)):
        tcb.tl.align(fitted, programs)
        pd.testing.assert_frame_equal(fitted.uns["tabcbm"]["alignment"], expected)
    tcb.tl.align(fitted, truth.iloc[:200, 0])
    r = [np.corrcoef(scores, truth.iloc[:200, 0])[0, 1] for scores in fitted.obsm["X_tabcbm"][:200].T]
    np.testing.assert_allclose(fitted.uns["tabcbm"]["alignment"]["r"], r, atol=1e-5)


def test_a_concept_is_chosen_by_name_or_position(fitted):
    expected = tcb.get.features_df(fitted).query("concept == 'concept_2'").reset_index(drop=True)
    for concept in (2, 2.0, "concept_2", ["concept_2"]):
        pd.testing.assert_frame_equal(tcb.get.features_df(fitted, concept), expected)
    assert set(expected["feature"]) == set(fitted.var_names[fitted.varm["tabcbm_masks"][:, 2] >= 0.5])
    assert expected["loading"].is_monotonic_decreasing
