import pickle

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from sklearn.linear_model import Ridge

import tabcbm_sc as tcb
from tabcbm_sc._data import splits as splitting
from tabcbm_sc.tl._cross_validate import fit_request, linear_baseline, linear_inputs
from tabcbm_sc.tl._cross_validate import jobs as cross_validation

QUICK = tcb.Config(steps=60, embedding_size=0)


@pytest.fixture
def adata():
    """Counts of sixteen donors, eight of them cases with twenty raised genes."""
    rng = np.random.default_rng(0)
    donor = np.arange(320) % 16
    means = np.where(np.arange(120) < 20, 1 + 3 * (donor % 2)[:, None], 1.0)
    obs = pd.DataFrame(
        {
            "donor": pd.Categorical(donor),
            "status": np.where(donor % 2, "case", "control"),
            "kind": rng.choice(["t", "b"], 320),
            "run": rng.choice(["r1", "r2"], 320),
        }
    )
    return ad.AnnData(rng.poisson(means).astype(np.float32), obs=obs.rename(index="cell_{}".format))


@pytest.fixture
def jobs(monkeypatch):
    """Collect the jobs, and run only the baseline's."""
    collected, run = [], cross_validation.run_job

    def collect(job):
        collected.append(job)
        (outcome,) = (
            run(job) if job.is_baseline else [cross_validation.Outcome({"model": "tabcbm"}, [], None)]
        )
        return [outcome._replace(samples=None)]

    monkeypatch.setattr("tabcbm_sc.tl._cross_validate.jobs.run_job", collect)
    monkeypatch.setattr("tabcbm_sc._core.parallel._n_cores", lambda: 1)  # keeps them in order
    return collected


def test_a_sweep_beside_logistic_regression(adata, caplog, monkeypatch):
    before = adata.copy()
    splits = []
    split_rows = splitting.split_rows

    def record(*arguments):
        splits.append(split_rows(*arguments))
        return splits[-1]

    monkeypatch.setattr(splitting, "split_rows", record)
    table = tcb.tl.cross_validate(adata, "status", n_folds=2, n_concepts=[1, 2], config=QUICK)
    metrics = ["accuracy", "balanced_accuracy", "macro_f1", "log_loss", "calibration_error"]
    assert list(table) == ["model", "n_concepts", "fold", *metrics, "n_test", "median_features", "sample_auc"]
    assert table["model"].tolist() == ["tabcbm"] * 4 + ["logistic_regression"] * 2
    np.testing.assert_array_equal(table["n_concepts"], [1, 1, 2, 2, np.nan, np.nan])
    assert table["fold"].tolist() == [0, 1] * 3
    assert (table["n_test"] == 160).all()
    assert (table["accuracy"] > 0.9).all()
    assert (table["sample_auc"] == 1).all()

    assert len(splits) == 6
    for split in splits:  # training, validation and the hidden fold never share a donor
        assert set(split) == {0, 1, 2}
        assert pd.Series(split).groupby(adata.obs["donor"].to_numpy()).nunique().max() == 1
    assert caplog.text.count("holds out whole levels") == caplog.text.count("Reading X as") == 1
    pd.testing.assert_frame_equal(adata.obs, before.obs)
    np.testing.assert_array_equal(adata.X, before.X)
    assert [*adata.uns, *adata.obsm, *adata.varm] == []


def test_fit_options_pass_through(adata):
    adata.layers["counts"], adata.X = adata.X.copy(), np.zeros(adata.shape, np.float32)
    known = pd.DataFrame({"raised": adata.obs["status"] == "case"}).iloc[::-2]
    known = pd.concat([known, pd.DataFrame({"raised": False}, adata.obs_names[::2])])
    table = tcb.tl.cross_validate(
        adata,
        "status",
        n_folds=2,
        layer="counts",
        mask_var=np.arange(120) < 100,
        known_concepts=known,
        batch_key="run",
        within="kind",
        config=QUICK,
    )
    assert (table["accuracy"] > 0.9).all()
    assert table["n_concepts"].iloc[:2].min() >= 1
    assert table["median_features"].iloc[2:].tolist() == [100, 100]


def test_regression_on_a_table():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 4)), columns=list("abcd"))
    frame["colour"] = np.where(frame.pop("d") > 0, "red", "blue")
    frame["dose"] = (50 + 4 * frame["a"] + 3 * (frame["colour"] == "red")).mask(frame.index < 20)
    adata = tcb.pp.from_dataframe(frame, obs_keys=["dose"])
    table = tcb.tl.cross_validate(adata, "dose", n_folds=2, n_concepts=2, config=QUICK)
    assert list(table) == ["model", "n_concepts", "fold", "r2", "rmse", "mae", "n_test", "median_features"]
    assert table["model"].tolist() == ["tabcbm", "tabcbm", "ridge", "ridge"]
    assert (table["n_test"] == 190).all()
    assert (table["r2"] > 0.7).all()


def test_noise_scores_at_chance_with_one_warning(adata):
    with pytest.warns(UserWarning, match="In 2 of 2 fits: The label is not predictable") as caught:
        table = tcb.tl.cross_validate(adata, "kind", n_folds=2, n_concepts=1, config=QUICK)
    assert len(caught) == 1
    assert table["accuracy"].between(0.35, 0.65).all()


def test_a_class_in_one_group_counts_as_errors(adata):
    adata.obs.loc[adata.obs_names[[0, 16, 32, 48]], "status"] = "a_rare_one"
    with pytest.warns(UserWarning, match="count as errors: 'a_rare_one'"):
        table = tcb.tl.cross_validate(
            adata, "status", n_folds=2, n_concepts=1, group_key="donor", config=QUICK
        )
    assert (table["accuracy"] > 0.9).all()
    assert (table["balanced_accuracy"] <= 2 / 3).sum() == 2


def test_folds_by_cell_spread_rare_classes(adata, jobs):
    adata.obs.loc[adata.obs_names[:5], "status"] = ["single", "pair", "pair", None, None]
    with pytest.warns(UserWarning, match="one cell each") as caught:
        table = tcb.tl.cross_validate(adata, "status", group_key=None)
    assert len(caught) == 1
    folds = jobs[0].folds
    assert all(job.folds is folds for job in jobs)
    assert np.flatnonzero(folds < 0).tolist() == [0, 3, 4]
    assert folds[1] != folds[2]
    assert np.ptp(pd.crosstab(folds[5:], adata.obs["status"][5:].to_numpy()).to_numpy(), axis=0).max() <= 1
    assert table["n_test"].sum() == 317


def test_jobs_are_independent_and_can_be_pickled(adata, jobs):
    table = tcb.tl.cross_validate(adata, "status", n_folds=4, n_concepts=[1, "auto"])
    assert len({job.rng.bit_generator.seed_seq.spawn_key for job in jobs}) == 12
    assert [job.request.n_concepts for job in jobs[:8]] == [1] * 4 + [None] * 4
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(jobs[0])).folds, jobs[0].folds)
    again = tcb.tl.cross_validate(adata, "status", n_folds=4)
    np.testing.assert_array_equal(again["log_loss"].dropna(), table["log_loss"].dropna())


def test_extra_concepts_are_not_fitted(adata, jobs):
    tcb.tl.cross_validate(adata, "status", n_folds=2, extra_concepts=3)
    assert [job.request.extra_concepts for job in jobs] == [0] * 4


def test_a_pickled_job_gives_the_same_result(adata, monkeypatch):
    run = cross_validation.run_job

    def twice(job):
        sent, outcomes = pickle.dumps(job), run(job)
        np.testing.assert_equal(run(pickle.loads(sent))[0].row, outcomes[0].row)
        return outcomes

    monkeypatch.setattr("tabcbm_sc.tl._cross_validate.jobs.run_job", twice)
    assert len(tcb.tl.cross_validate(adata, "status", n_folds=2, n_concepts=1, config=QUICK)) == 4


@pytest.mark.usefixtures("jobs")
def test_the_baseline_on_sparse_products_and_in_blocks(adata, monkeypatch):
    monkeypatch.setattr(linear_inputs, "_MOST_DENSE_VALUES", 0)
    table = tcb.tl.cross_validate(adata, "status", n_folds=2, within="kind", config=tcb.Config(max_rows=60))
    assert table["accuracy"].iloc[2:].gt(0.9).tolist() == [True, True]


def baseline(adata, n_labelled, **options):
    """Train on ``obs["y"]`` of the first rows, and predict the others."""
    adata.obs["y"] = adata.obs["y"].where(np.arange(adata.n_obs) < n_labelled)
    request = fit_request(adata, "y", **options)
    rows = np.arange(n_labelled, adata.n_obs)
    return linear_baseline.linear_predictions(request, rows, np.random.default_rng(0)).predictions


@pytest.mark.parametrize("regression", [False, True])
def test_the_baseline_follows_a_signal_and_ignores_noise(regression):
    def spread(column, seed):
        x = np.random.default_rng(seed).normal(size=(600, 41))
        frame = pd.DataFrame(x[:, :40]).add_prefix("x").assign(y=(x[:, column] > 0) * 1.0)
        table = tcb.pp.from_dataframe(frame, obs_keys=["y"])
        return baseline(table, 400, regression=regression)[:, -1].std()

    assert spread(0, seed=0) > 0.35
    # Unpenalised, this is 0.16. On one draw, the validation rows may favour that by chance.
    assert np.median([spread(40, seed) for seed in range(9)]) < 0.06


def test_the_baseline_keeps_the_shares_of_thinned_classes():
    frame = pd.DataFrame({"x": np.random.default_rng(0).normal(size=2100)})
    frame["y"] = np.where(frame.index % 10, "common", "rare")
    proba = baseline(tcb.pp.from_dataframe(frame, obs_keys=["y"]), 2000, config=tcb.Config(max_rows=200))
    assert proba[:, 1].mean() == pytest.approx(0.1, abs=0.02)


def test_unscaled_genes_are_centred_logs(adata):
    request = fit_request(adata, "status")
    _, inputs = linear_inputs.read_fold(request, np.arange(300), np.arange(300, 320), [True, False])
    totals = adata.X.sum(axis=1, keepdims=True)
    logs = np.log1p(adata.X / totals * np.median(totals[:300]))
    np.testing.assert_allclose(inputs.tested, logs[300:] - logs[:300].mean(axis=0), atol=1e-5)


def test_the_rotation_of_wide_data_keeps_the_baselines_predictions():
    x = np.random.default_rng(0).normal(size=(30, 200)).astype(np.float32)
    trained, tested = linear_inputs._in_row_space(x[:20], x[20:])
    assert tested.shape == (10, 20)
    whole = Ridge(5).fit(x[:20], x[:20, 0]).predict(x[20:])
    reduced = Ridge(5).fit(trained, x[:20, 0]).predict(tested)
    np.testing.assert_allclose(reduced, whole, atol=2e-3)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"n_folds": 1}, ValueError, "`n_folds`"),
        ({"n_folds": 17}, ValueError, "only 16 groups in 'donor'"),
        ({"n_folds": 2, "group_key": "status"}, ValueError, "too few levels to replicate"),
        ({"n_folds": 2, "group_key": ["status", "run"]}, ValueError, "more folds leave it more groups"),
        ({"n_concepts": []}, ValueError, "empty list"),
        ({"n_concepts": [2, 2.5]}, ValueError, "not 2.5"),
        ({"n_concepts": [3, 1], "known_concepts": "kind"}, ValueError, "ask for 2 concepts"),
        ({"layers": "counts"}, TypeError, "no option 'layers'"),
    ],
)
def test_bad_input_fails_before_any_fit(adata, jobs, options, error, message):
    with pytest.raises(error, match=message):
        tcb.tl.cross_validate(adata, "status", **options)
    assert not jobs


def test_the_baseline_scales_genes_if_the_markers_are_weak_ones():
    rng = np.random.default_rng(0)
    is_case = rng.random(900) < 0.5
    counts = rng.poisson(rng.gamma(2, 0.6, 300), (900, 300))
    counts[:, :20] = rng.poisson(0.15, (900, 20)) * is_case[:, None]
    adata = AnnData(counts.astype(np.float32))
    adata.obs["case"] = pd.Categorical(np.where(np.arange(900) < 500, is_case.astype(str), None))
    proba = linear_baseline.linear_predictions(
        fit_request(adata, "case"), np.arange(500, 900), rng
    ).predictions
    assert (proba.argmax(axis=1) == is_case[500:]).mean() > 0.8


def test_the_ridge_baseline_follows_a_label_far_from_zero():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(400, 5)).astype(np.float32)
    adata = AnnData(x)
    adata.obs["time"] = 1.7e9 + x[:, 0].astype(float)
    found = linear_baseline.linear_predictions(fit_request(adata, "time"), np.arange(400), rng).predictions
    assert np.abs(found[:, 0] - adata.obs["time"]).max() < 0.1
