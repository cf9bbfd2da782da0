"""The history is that of the model that was kept."""

import numpy as np
import pandas as pd
import pytest
from helpers import fit, small_counts
from matplotlib.figure import Figure

import tabcbm_sc as tcb
from tabcbm_sc._network.journal import Journal
from tabcbm_sc._store.read import read


def noisy_sum(n_rows=800):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(n_rows, 6))).add_prefix("x")
    table["label"] = table["x0"] + table["x1"] + rng.normal(size=n_rows) > 0
    return tcb.pp.from_dataframe(table, obs_keys="label")


def validation_loss(adata):
    """Of the stored network, before calibration. A table's classes weigh the same."""
    held = (adata.obs["tabcbm_split"] == "validation").to_numpy()
    model = read(adata, "tabcbm").model
    outputs = model.outputs(adata.obsm["X_tabcbm"][held], None)
    truth = pd.Index(model.classes).get_indexer(adata.obs["label"][held].astype(str))
    return np.mean(np.logaddexp.reduce(outputs, axis=1) - outputs[np.arange(len(truth)), truth])


def test_a_table_lists_the_trials_that_were_kept_and_has_their_parts():
    adata = fit(noisy_sum(), n_concepts="auto", config=None)
    uns = adata.uns["tabcbm"]
    trials = {stage.split(",")[0] for stage in uns["history"]["stage"]}
    assert "combinations" not in trials  # a sum has no use for them
    assert "head" not in uns["model"]["weights"]
    assert ("rho" in uns["model"]["weights"]) == ("interactions" in trials)
    assert uns["history"]["validation_loss"].iloc[-1] == pytest.approx(validation_loss(adata), rel=1e-4)


def test_a_table_skips_the_trials_that_have_nothing_to_add(monkeypatch):
    begun = []
    monkeypatch.setattr(Journal, "begin", lambda _, stage, steps: begun.append(stage.split(",")[0]))
    adata = noisy_sum()
    adata.obs["site"] = (np.arange(adata.n_obs) % 3).astype(str)
    fit(adata, n_concepts=1, batch_key="site", config=tcb.Config(steps=20, embedding_size=0))
    assert set(begun) == {"sums", "combinations"}


def test_early_stopping_ends_the_history_at_the_best_epoch():
    config = tcb.Config(
        recipe="paper", epochs=200, patience=3, pretraining_epochs=1, learning_rate=0.05, hard_fraction=0
    )
    adata = fit(noisy_sum(), n_concepts=2, config=config)
    losses = adata.uns["tabcbm"]["history"]["validation_loss"].dropna()
    assert len(losses) < 200
    assert losses.iloc[-1] == losses.min() == pytest.approx(validation_loss(adata), rel=1e-4)


def test_an_emptied_model_ends_at_the_loss_of_guessing():
    adata = small_counts()
    adata.obs["label"] = pd.Categorical(np.random.default_rng(0).permutation(np.arange(600) % 2))
    with pytest.warns(UserWarning, match="not predictable"):
        fit(adata)
    last = adata.uns["tabcbm"]["history"].iloc[-1]
    assert last["stage"] == "pruned"
    assert last["validation_loss"] == pytest.approx(np.log(2), abs=1e-3)
    assert tcb.pl.history(adata, ax=Figure().subplots(), show=False).lines
