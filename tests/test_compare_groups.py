import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from simulated import donors

import tabcbm_sc as tcb
from tabcbm_sc.tl._compare_groups.group_test import compare_two

QUICK = tcb.Config(steps=60, embedding_size=0)


def study():
    """Sixteen donors of 48 cells. Type and status each raise twenty genes; the other columns mean nothing."""
    rng = np.random.default_rng(0)
    donor, turn = np.arange(768) % 16, np.arange(768) // 16
    obs = pd.DataFrame(
        {
            "donor": [f"P10{one:02}" for one in donor],
            "status": np.where(donor % 2, "case", "a_control"),
            "sex": np.where(donor // 2 % 2, "m", "f"),
            "age": 30.5 + rng.permutation(16)[donor],
            "cell_type": np.where(turn % 2, "t", "b"),
            "visit": np.where(turn // 2 % 2, "late", "early"),
        }
    )
    raised = np.repeat(np.column_stack([donor % 2, turn % 2, 0 * donor]), [20, 20, 80], axis=1)
    return ad.AnnData(rng.poisson(1 + 3 * raised).astype("f4"), obs=obs.rename(index="cell_{}".format))


@pytest.fixture(scope="module")
def half_seen():
    """Trained on type × status in the first eight donors."""
    adata = study()
    adata.obs["shown"] = adata.obs["status"].where(adata.obs["donor"] < "P1008")
    tcb.tl.tabcbm(adata, ["cell_type", "shown"], n_concepts=2, config=QUICK)
    return adata


@pytest.fixture
def adata(half_seen):
    return half_seen.copy()


def means(adata, *keys):
    scores = tcb.get.scores_df(adata).astype(float)
    return scores.groupby([adata.obs[key].astype(object) for key in (*keys, "donor")]).mean()


def compare(adata, groupby, **options):
    return tcb.tl.compare_groups(adata, groupby, **{"sample_key": "donor"} | options)


def test_equal_groups_get_students_test(adata):
    table, by_sex = compare(adata, "sex"), means(adata, "sex")
    expected = stats.ttest_ind(by_sex.loc["m"], by_sex.loc["f"])
    np.testing.assert_allclose(table["pval"], expected.pvalue, rtol=1e-4)
    np.testing.assert_allclose(table[["ci_low", "ci_high"]].T, expected.confidence_interval(), atol=1e-6)
    np.testing.assert_allclose(table["padj"], stats.false_discovery_control(expected.pvalue), rtol=1e-4)
    assert table[["group", "reference", "n_samples", "paired"]].iloc[0].tolist() == ["m", "f", 16, False]
    np.testing.assert_allclose(compare(adata, "sex", reference="m")["effect"], -table["effect"])


def test_samples_in_both_groups_are_paired(adata):
    by_visit = means(adata, "visit")
    for sample_key in ("donor", ["donor", "visit"]):
        table = compare(adata, "visit", sample_key=sample_key)
        expected = stats.ttest_rel(by_visit.loc["late"], by_visit.loc["early"]).pvalue
        np.testing.assert_allclose(table["pval"], expected, rtol=1e-3)
        assert table[["n_samples", "paired"]].iloc[0].tolist() == [16, True]


def test_strata_and_min_cells(adata):
    table = compare(adata, "sex", within="cell_type")
    assert table["stratum"].tolist() == ["b", "b", "t", "t"]
    alone = compare(adata[adata.obs["cell_type"] == "t"], "sex")
    np.testing.assert_allclose(table["pval"].iloc[2:], alone["pval"])
    np.testing.assert_allclose(table["padj"], stats.false_discovery_control(table["pval"]))
    thinned = adata[(adata.obs["donor"] != "P1015") | (np.arange(768) < 16)]
    assert compare(thinned, "sex")["n_samples"].tolist() == [15, 15]
    assert compare(thinned, "sex", min_cells=1)["n_samples"].tolist() == [16, 16]


def test_a_covariate_takes_its_effect_away(adata):
    adata.obs["age"] += 20 * (adata.obs["sex"] == "m")
    noise = np.random.default_rng(0).normal(0, 0.01, (768, 2))
    adata.obsm["X_tabcbm"] = (adata.obs[["age"]].to_numpy() / 100 + noise).astype("f4")
    assert compare(adata, "sex")["effect"].min() > 0.1
    assert compare(adata, "sex", covariates=["age", "status"])["effect"].abs().max() < 0.01
    np.testing.assert_allclose(compare(adata, "age")["effect"], 0.01, atol=5e-4)


@pytest.mark.parametrize("groupby", ["status", "recoded", "nearly"])
def test_the_trained_label_is_found_with_all_donors(adata, groupby):
    adata.obs["recoded"] = adata.obs["status"].map({"case": 1, "a_control": 0})
    adata.obs["nearly"] = adata.obs["status"].mask(adata.obs["donor"] == "P1000", "case")
    table = compare(adata, groupby)
    assert table["n_samples"].tolist() == [16, 16]
    assert table["padj"].min() < 0.01


@pytest.fixture(scope="module")
def overfitted():
    """A fit by cell, which has learnt its donors' quirks as a status that means nothing."""
    adata = donors(n_donors=16)
    tcb.tl.tabcbm(adata, "status", group_key=None, config=QUICK)
    by_status = means(adata, "status")
    assert stats.ttest_ind(by_status.loc["case"], by_status.loc["control"]).pvalue.min() < 1e-4
    return adata


def test_what_a_fit_learnt_by_heart_is_no_finding(overfitted):
    adata = overfitted.copy()
    # Three quarters of the donors keep their status, so the two correlate at 0.5.
    is_swapped = adata.obs["donor"].isin(["d0", "d1", "d2", "d3"])
    adata.obs["outcome"] = (adata.obs["status"] == "case") != is_swapped
    for groupby in ("status", "outcome"):
        assert compare(adata, groupby)["pval"].min() > 0.05


def test_a_model_file_may_have_seen_any_donor(overfitted, tmp_path):
    tcb.io.write_model(overfitted, tmp_path / "model")
    query = tcb.tl.predict(donors(n_donors=16), tmp_path / "model", copy=True)
    query.obs = query.obs.rename(columns={"donor": "who", "status": "arm"})
    assert compare(query, "arm", sample_key="who")["pval"].min() > 0.05


def test_a_new_sample_of_a_seen_donor_counts_as_seen(overfitted):
    query = tcb.tl.predict(donors(n_donors=16), overfitted, copy=True)
    query.obs["tube"] = "tube of " + query.obs["donor"].astype(str)
    assert compare(query, "status", sample_key="tube")["pval"].min() > 0.05


def test_samples_that_are_said_to_be_new_get_the_plain_test(overfitted):
    query = tcb.tl.predict(donors(n_donors=16), overfitted, copy=True)
    plain = compare(query, "status", new_samples=True)["pval"]
    assert plain.min() < 0.05 < compare(query, "status")["pval"].min()
    with pytest.raises(ValueError, match="were in the fit"):
        compare(overfitted, "status", new_samples=True)


def test_a_query_of_a_fit_by_donor_gets_the_plain_test(half_seen):
    query = tcb.tl.predict(study(), half_seen, copy=True)
    query.obs["shown"] = query.obs["status"]
    pd.testing.assert_frame_equal(compare(query, "status"), compare(query, "status", new_samples=True))


def test_without_the_matrix_only_the_trained_label_is_refused(adata):
    expected = compare(adata, "visit")
    adata.X = None
    pd.testing.assert_frame_equal(compare(adata, "visit"), expected)
    with pytest.raises(ValueError, match="needs the matrix"):
        compare(adata, "status")


def test_samples_that_repeat_donors_are_joined(adata):
    adata.obs["tube"] = adata.obs["donor"].astype(str) + adata.obs["visit"].astype(str)
    table = compare(adata, "sex", sample_key="tube")
    assert table.attrs["sample_key"] == ["donor"]
    pd.testing.assert_frame_equal(table, compare(adata, "sex"))


def test_age_in_whole_years_gets_a_slope(adata):
    adata.obs["age"] = (3 * adata.obs["age"]).astype(int)
    assert compare(adata, "age")[["group", "n_samples"]].iloc[0].tolist() == ["age", 16]


def test_constant_scores_show_nothing(adata):
    adata.obsm["X_tabcbm"][:] = 0.3
    assert compare(adata, "sex")["pval"].tolist() == [1, 1]


@pytest.mark.parametrize(("sizes", "spreads"), [((3, 3), (1, 1)), ((4, 16), (3, 1)), ((4, 16), (1, 3))])
def test_the_error_rate_holds_for_small_and_unequal_groups(sizes, spreads):
    treated = np.repeat([True, False], sizes)
    noise = np.random.default_rng(0).normal(size=(len(treated), 1000)) * np.repeat(spreads, sizes)[:, None]
    table = compare_two(noise, np.arange(len(treated)), treated, np.zeros((len(treated), 0)))
    # A few samples that vary most are the hard case: about 7% here, and 28% for Student's test.
    assert 0.01 < (table["pval"] < 0.05).mean() < (0.085 if spreads[0] > 1 else 0.07)


@pytest.mark.parametrize(
    ("groupby", "options", "message"),
    [
        ("absent", {}, "`groupby`: obs has no column"),
        ("sex", {"sample_key": "absent"}, "`sample_key`: obs has no column"),
        ("sex", {"sample_key": "sex"}, "`groupby` itself"),
        ("sex", {"covariates": "sex"}, "`groupby` itself"),
        ("sex", {"covariates": "donor"}, "may fix the group"),
        ("sex", {"reference": "x"}, "`reference`"),
        ("sex", {"min_cells": 49}, "Too few samples"),
        ("sex", {"min_cells": 2.5}, "`min_cells`"),
        ("tabcbm_fit", {}, "needs 2 to"),
        ("tabcbm_novelty", {}, "one value for each sample"),
    ],
)
def test_bad_input(adata, groupby, options, message):
    with pytest.raises(ValueError, match=message):
        compare(adata, groupby, **options)
