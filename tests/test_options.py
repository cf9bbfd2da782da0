"""Supervision, priors, strata, batches, groups and consensus."""

import numpy as np
import pandas as pd
import pytest
from helpers import fit, small_counts
from sklearn.metrics import roc_auc_score

import tabcbm_sc as tcb
from benchmarks.common import matched
from benchmarks.options import expressed, members, scaled_counts


def test_known_concepts_come_first_even_if_few_rows_have_them():
    adata = small_counts()
    truth = adata.obsm["concepts"]
    known = pd.DataFrame({"resting": 1.0 - truth["activity_1"], "second": truth["identity_2"] * 1.0})
    known.iloc[200:, 0] = np.nan
    scores = tcb.get.scores_df(fit(adata, known_concepts=known))
    assert list(scores)[:2] == ["resting", "second"]
    assert roc_auc_score(1 - truth["activity_1"][200:], scores["resting"][200:]) > 0.9
    assert matched(scores, truth)[2].min() > 0.6


def test_wrong_genes_leave_a_prior_and_true_ones_join():
    adata = small_counts(1500)
    true, wrong = np.flatnonzero(adata.varm["concept_masks"][:, 3]), expressed(adata, 0)[:15]
    fit(adata, gene_sets={"prior": adata.var_names[np.r_[true[:15], wrong]]})
    assert adata.uns["tabcbm"]["concepts"]["name"].iloc[0] == "prior"
    assert members(adata)[wrong, 0].mean() <= 0.2
    assert members(adata)[true[15:], 0].sum() >= 8


def test_within_finds_the_program_of_one_stratum_and_not_the_composition():
    adata, rng = small_counts(1500), np.random.default_rng(0)
    types = adata.obs["cell_type"].cat.codes.to_numpy()
    case, genes = rng.random(1500) < np.array([0.5, 0.8, 0.2])[types], expressed(adata, 2)[:12]
    adata.X, adata.obs["case"] = scaled_counts(adata.X, case & (types == 0), genes, 3, rng), case
    fit(adata, "case", within="cell_type", n_concepts="auto")
    assert members(adata)[genes, 0].sum() >= max(10, 0.7 * members(adata)[:, 0].sum())
    relevance = adata.uns["tabcbm"]["relevance_by_stratum"].query("concept == 0")["relevance"].to_numpy()
    assert relevance[0] > 5 * np.abs(relevance[1:]).max()
    assert adata.uns["tabcbm"]["metrics"]["accuracy"] > adata.uns["tabcbm"]["metrics"]["baseline_accuracy"]


def test_batch_genes_stay_out_and_a_new_batch_is_predicted():
    adata, rng = small_counts(1500), np.random.default_rng(0)
    batch, genes = rng.random(1500) < np.where(adata.obs["activity"], 0.8, 0.2), expressed(adata, 2)[:12]
    adata.X, adata.obs["batch"] = scaled_counts(adata.X, batch, genes, 4, rng), batch.astype(str)
    assert members(fit(adata))[genes].any(axis=1).sum() >= 6
    assert members(fit(adata, batch_key="batch"))[genes].any(axis=1).sum() <= 1
    assert adata.uns["tabcbm"]["concepts"]["batch_r2"].max() < 0.05
    query = adata[batch].copy()
    query.obs["batch"] = "new"
    tcb.tl.predict(query, adata, reject=False)
    assert (query.obs["tabcbm_pred"] == adata.obs["tabcbm_pred"][batch]).mean() > 0.9


def test_donor_effects_do_not_pass_for_a_donor_level_label():
    adata, rng = small_counts(1500), np.random.default_rng(0)
    donor = rng.integers(10, size=1500)
    adata.X = rng.binomial(adata.X.toarray().astype(int), rng.uniform(0.3, 1, (10, 400))[donor])
    adata.obs["donor"], adata.obs["case"] = donor.astype(str), donor < 5
    with pytest.warns(UserWarning, match="not predictable.*donor"):
        fit(adata, "case", n_concepts=1)
    assert not members(adata).any()
    assert adata.obs.groupby("donor", observed=True)["tabcbm_split"].nunique().max() == 1
    assert members(fit(adata, "case", n_concepts=1, group_key=None)).any()  # the trap is real


def test_consensus_tells_stable_concepts_from_filler():
    adata = fit(small_counts(), n_concepts=6, n_runs=5)
    stability, frequency = (
        adata.uns["tabcbm"]["concepts"]["stability"].to_numpy(),
        adata.varm["tabcbm_frequency"],
    )
    real = matched(adata.obsm["X_tabcbm"], adata.obsm["concepts"])[0]
    assert stability[real].min() > np.delete(stability, real).max()
    assert (frequency[members(adata)] > 0).all()
    assert set(np.unique(frequency * 5).round(4)) <= set(range(6))
