"""The default recipe for tables, and the published recipe."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import fit, small_counts

import tabcbm_sc as tcb
from benchmarks.common import accuracy, hold_out, matched
from benchmarks.tables import interactions
from tabcbm_sc._fit.tables import growth, recipe


def fitted_and_tested(adata, **options):
    train, test = hold_out(adata, 0)
    tcb.tl.tabcbm(train, "label", **options)
    tcb.tl.predict(test, train)
    return train, test


def test_sums_of_transformed_columns():
    train, test = fitted_and_tested(tcb.datasets.synth_nonlin(n_obs=4000))
    assert accuracy(test) > 97
    assert tcb.tl.concept_metrics(test)["m_auc"] == 1
    assert list(train.uns["tabcbm"]["concepts"]["n_features"]) == [5, 5]


def test_a_long_table_sorted_by_label_may_have_a_flag_that_only_its_last_rows_set():
    rng, label = np.random.default_rng(0), np.arange(30_000) >= 24_000
    columns = {"a": rng.normal(label), "b": rng.normal(label), "flag": label & (rng.random(30_000) < 0.5)}
    adata = tcb.pp.from_dataframe(pd.DataFrame(columns | {"label": label}), obs_keys="label")
    tcb.tl.tabcbm(adata, "label", config=tcb.Config(steps=10, embedding_size=0))
    assert "flag" in set(tcb.get.features_df(adata)["feature"])


def test_interactions_are_found_with_no_setting_changed():
    train, test = fitted_and_tested(interactions(0, n_obs=5000))
    assert accuracy(test) > 94
    assert matched(test.obsm["X_tabcbm"], test.obsm["concepts"])[2].min() > 0.85
    assert {tuple(np.flatnonzero(mask >= 0.5)) for mask in train.varm["tabcbm_masks"].T} == {
        (0, 1),
        (2, 3, 4),
    }


@pytest.mark.slow
@pytest.mark.parametrize(("n_rows", "n_opinions"), [(500, 1), (3500, 0)])
def test_only_a_small_table_asks_other_rows_whether_many_concepts_are_better(n_rows, n_opinions, monkeypatch):
    """The validation rows see no difference, and the other rows favour many concepts."""
    asked = []

    def on_other_rows(trainer):
        asked.append(ask(trainer))
        return asked[-1] + [[1], [0]]

    ask = recipe._errors_on_other_rows
    monkeypatch.setattr(recipe, "_errors_on_other_rows", on_other_rows)
    monkeypatch.setattr(growth, "is_promising", lambda *_: True)
    monkeypatch.setattr(growth, "errors_of", lambda _, problem: np.ones(len(problem.validation)))
    adata = fit(tcb.datasets.synth_nonlin(n_obs=n_rows)[:, :12].copy(), n_concepts="auto")
    assert [errors.shape for errors in asked] == [(2, 150)] * n_opinions
    assert adata.uns["tabcbm"]["history"]["stage"].str.startswith("more concepts").any() == bool(n_opinions)


def many_small_effects(n_rows, seed, signal=1):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(n_rows, 30))).add_prefix("x")
    table["label"] = signal * table.to_numpy() @ rng.choice([-1, 1], 30) + rng.normal(size=n_rows)
    return table


def test_many_columns_that_each_say_little_are_added_up():
    adata = tcb.pp.from_dataframe(many_small_effects(1150, 0), obs_keys="label")
    train, test = adata[:150].copy(), adata[150:].copy()
    tcb.tl.tabcbm(train, "label")
    tcb.tl.predict(test, train)
    assert np.corrcoef(test.obs["tabcbm_pred"], test.obs["label"])[0, 1] ** 2 > 0.85
    assert len(train.uns["tabcbm"]["concepts"]) == 1


@pytest.mark.parametrize("seed", range(3))
def test_noise_with_blanks_has_no_joint_evidence_and_leaves_one_empty_concept(seed):
    table = many_small_effects(150, seed, signal=0)
    table.iloc[:, :30] = table.iloc[:, :30].mask(np.random.default_rng(9).random((150, 30)) < 0.3)
    adata = tcb.pp.from_dataframe(table, obs_keys="label")
    with pytest.warns(UserWarning, match="not predictable"):
        fit(adata, n_concepts="auto")
    assert adata.uns["tabcbm"]["concepts"]["n_features"].tolist() == [0]


def test_categories_spikes_codes_and_missing_values_carry_signal():
    rng, n = np.random.default_rng(0), 4000
    table = pd.DataFrame(
        {
            "town": rng.choice(list("abcdef"), n),
            "gain": np.where(rng.random(n) < 0.85, 0, rng.choice([10, 20, 30, 1e6], n)),
            "months": np.where(rng.random(n) < 0.1, -7, rng.integers(100, size=n)),
            "weight": np.where(rng.random(n) < 0.1, np.nan, rng.normal(size=n)),
        }
    )
    reasons = [table["town"] == "c", table["gain"] == 20, table["months"] == -7, table["weight"].isna()]
    table["label"] = np.any(reasons, axis=0)
    _, test = fitted_and_tested(tcb.pp.from_dataframe(table, obs_keys="label", special_values=[-7]))
    assert accuracy(test) > 99


def test_published_recipe_learns_synth_linear():
    config = replace(
        tcb.Config.paper("synth_linear"),
        epochs=160,
        specificity=1,
        pretraining_epochs=5,
        learning_rate=0.01,
        batch_size=256,
    )
    adata = tcb.datasets.synth_linear(n_obs=3000)[:, :20].copy()
    train, test = fitted_and_tested(adata, config=config, rng=1)  # at this rate, some random starts stall
    masks = train.varm["tabcbm_masks"]
    assert accuracy(test) > 90
    assert masks[:10].max(axis=1).min() > masks[10:].max() > 0  # soft, and on the true features
    assert list(train.uns["tabcbm"]["history"]["stage"].unique()) == [
        "pre-training φ",
        "pre-training ρ",
        "soft masks",
    ]


def test_published_recipe_with_more_genes_than_cells_and_cosine_scores():
    config = replace(
        tcb.Config.paper("pbmc"), epochs=2, pretraining_epochs=1, scoring="cosine", cosine_threshold=0.1
    )
    scores = fit(small_counts()[:300].copy(), config=config).obsm["X_tabcbm"]
    assert ((scores == 0) | ((scores > 0.1) & (scores <= 1))).all()
    assert 0 < (scores == 0).mean() < 1


@pytest.mark.parametrize(
    "settings", [{"steps": 2.5}, {"learning_rate": 0}, {"recipe": "other"}, {"rho_hidden": ()}]
)
def test_bad_settings_are_named(settings):
    with pytest.raises((ValueError, TypeError), match=next(iter(settings))):
        tcb.Config(**settings)
