"""Other lists for one concept of a fit."""

from pathlib import Path

import anndata
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from helpers import QUICK, fit
from scipy import sparse

import tabcbm_sc as tcb

FORMAT_1 = Path(__file__).parent / "fixtures" / "format_1"


def lists_of(adata):
    return tcb.get.proposal_features_df(adata).groupby("proposal")["feature"].agg(list).tolist()


def study():
    """Cases run a program of 120 genes, 60 each follow the donor, the batch and the type, and 300 nothing.

    Cases are commoner in one batch and in one type, so those genes follow the status too.
    """
    rng = np.random.default_rng(0)
    donor = np.arange(800) // 100
    is_case = donor < 4
    batch = np.isin(donor, [0, 1, 2, 4])
    kind = rng.random(800) < np.where(is_case, 0.75, 0.25)
    folds = {
        "program": (1 + is_case * rng.uniform(0, 3, 800))[:, None] ** np.tile([1, 1, -1], 40),
        "donor": rng.lognormal(0, 0.7, (8, 60))[donor],
        "batch": np.outer(1 + 3 * batch, np.ones(60)),
        "type": np.outer(1 + 3 * kind, np.ones(60)),
        "idle": np.ones((800, 300)),
    }
    counts = rng.poisson(2 * np.hstack(list(folds.values())))
    obs = pd.DataFrame(
        {"status": np.where(is_case, "case", "control"), "donor": donor, "run": batch, "kind": kind}
    )
    adata = AnnData(np.log1p(counts, dtype=np.float32), obs.astype(str).rename(index=str))
    adata.var_names = [f"{name}_{number}" for name, one in folds.items() for number in range(one.shape[1])]
    return adata


@pytest.fixture(scope="module")
def _study_fit():
    options = {"within": "kind", "batch_key": "run", "group_key": "donor", "preprocess": "log"}
    return fit(study(), "status", n_concepts=1, **options)


@pytest.fixture
def by_donor(_study_fit):
    return _study_fit.copy()


def test_lists_are_short_apart_and_of_the_concepts_true_program(fitted):
    truth = pd.DataFrame(fitted.obsm["concepts"])
    scores = fitted.obsm["X_tabcbm"].copy()
    for concept in (0, 3):
        tcb.tl.propose_concepts(fitted, instead_of=concept, n_genes=4)
        lists = lists_of(fitted)
        genes = [gene for one in lists for gene in one]
        program = np.argmax([np.corrcoef(scores[:, concept], truth[name])[0, 1] for name in truth])
        assert len(lists) >= 2
        assert max(map(len, lists)) == 4
        assert len(genes) == len(set(genes))
        assert np.asarray(fitted[:, genes].varm["concept_masks"])[:, program].all()
    np.testing.assert_array_equal(fitted.obsm["X_tabcbm"], scores)


def test_figures_are_of_held_out_cells_beside_the_own_list_and_none(by_donor):
    tcb.tl.propose_concepts(by_donor, instead_of=0, n_proposals=10)
    stored = by_donor.uns["proposals"]
    table, baselines = stored["table"], stored["baselines"].set_index("name")
    held = by_donor[by_donor.obs["tabcbm_split"] == "validation"]
    scores = pd.DataFrame(np.hstack([held.obsm["X_tabcbm"], held.obsm["X_proposals"]]))
    inside_strata = scores - scores.groupby(held.obs["kind"].to_numpy()).transform("mean")
    np.testing.assert_allclose(table["correlation"], inside_strata.corr().iloc[0, 1:], atol=1e-4)

    # Without its only concept, the model is left with the commoner status of each stratum.
    by_stratum = ((held.obs["kind"] == "True") == (held.obs["status"] == "case")).mean()
    assert baselines.loc["dropped", "accuracy"] == pytest.approx(by_stratum)
    assert baselines.loc["own list", "accuracy"] > table["accuracy"].max() > by_stratum + 0.1
    assert (table["gain"] > 5 * table["gain_error"]).all()
    assert (table["gain"] < baselines.loc["own list", "gain"]).all()
    own = set(tcb.get.features_df(by_donor)["feature"])
    assert table["n_shared"].tolist() == [len(own & set(genes)) for genes in lists_of(by_donor)]
    assert table["n_shared"].min() < 10


def test_held_out_cells_judge_the_lists_and_do_not_choose_them(by_donor):
    before = tcb.tl.propose_concepts(by_donor, instead_of=0, n_proposals=3, copy=True)
    assert "proposals" not in by_donor.uns
    held = np.flatnonzero(by_donor.obs["tabcbm_split"] == "validation")
    by_donor.X[held] = by_donor.X[np.random.default_rng(0).permutation(held)]
    tcb.tl.propose_concepts(by_donor, instead_of=0, n_proposals=3)
    np.testing.assert_array_equal(by_donor.varm["proposals_weights"], before.varm["proposals_weights"])
    assert before.uns["proposals"]["table"]["correlation"].min() > 0.8
    assert by_donor.uns["proposals"]["table"]["correlation"].max() < 0.3


def test_a_donors_noise_is_kept_out_by_the_tests_or_else_by_comparing_inside_donors(by_donor):
    def n_false():
        tcb.tl.propose_concepts(by_donor, instead_of=0)
        genes = tcb.get.proposal_features_df(by_donor)["feature"]
        assert len(genes) > 50
        return (~genes.str.startswith("program")).sum()

    qvals = by_donor.uns["tabcbm"]["model"]["qvals"]
    assert (qvals[120:] <= 0.05).sum() >= 3  # of which only one is as sure as true genes are
    assert n_false() <= 1
    qvals[:] = 0
    assert n_false() > 10
    qvals[:] = np.nan  # as for a concept without a label
    assert n_false() == 0


def test_a_batch_does_not_shift_a_lists_score(by_donor):
    five = np.isin(np.arange(600), [0, 1, 3, 4, 6])
    before = tcb.tl.propose_concepts(by_donor, instead_of=0, mask_var=five, copy=True)
    by_donor.X[np.ix_(by_donor.obs["run"] == "True", five)] += 0.5
    tcb.tl.propose_concepts(by_donor, instead_of=0, mask_var=five)
    assert np.abs(by_donor.obsm["X_proposals"] - before.obsm["X_proposals"]).max() < 0.02


def test_lists_keep_to_the_fits_genes_and_to_a_mask(by_donor):
    by_donor.uns["tabcbm"]["model"]["features"].loc[["0", "1", "2", "3"], "usable"] = False
    by_donor.var["stainable"] = np.isin(np.arange(600), [0, 1, 3, 4, 6, 7, 9, 10])
    tcb.tl.propose_concepts(by_donor, instead_of=0, mask_var="stainable")
    assert sorted(*lists_of(by_donor)) == sorted(by_donor.var_names[[4, 6, 7, 9, 10]])
    with pytest.raises(ValueError, match="No gene in `mask_var`"):
        tcb.tl.propose_concepts(by_donor, instead_of=0, mask_var=by_donor.var_names.str.startswith("idle"))


def test_the_order_of_genes_a_file_and_logs_since_the_fit_change_nothing(fitted, tmp_path):
    plain = tcb.tl.propose_concepts(fitted, instead_of=0, n_proposals=2, copy=True)
    changed = fitted[:, ::-1].copy()
    counts = changed.X.toarray()
    target = fitted.uns["tabcbm"]["model"]["preprocessing"]["target"]
    changed.X = sparse.csr_matrix(np.log1p(counts * target / counts.sum(axis=1, keepdims=True)))
    changed.write_h5ad(tmp_path / "changed.h5ad")
    backed = anndata.read_h5ad(tmp_path / "changed.h5ad", backed="r")
    tcb.tl.propose_concepts(backed, instead_of=0, n_proposals=2)
    backed.file.close()
    np.testing.assert_allclose(
        backed.varm["proposals_weights"][::-1], plain.varm["proposals_weights"], atol=0.01
    )
    np.testing.assert_allclose(backed.obsm["X_proposals"], plain.obsm["X_proposals"], atol=0.01)


def test_saved_lists_are_shown_by_title_and_go_to_the_concepts_present_name(fitted, tmp_path):
    title = fitted.uns["tabcbm"]["concepts"]["title"][1]
    tcb.tl.propose_concepts(fitted, instead_of=title, n_genes=25, n_proposals=1, key_added="other")
    fitted.write_h5ad(tmp_path / "saved.h5ad")
    saved = anndata.read_h5ad(tmp_path / "saved.h5ad")
    genes = tcb.get.proposal_features_df(saved, 0, key="other")["feature"].tolist()
    assert set(genes) == set(saved.var_names[saved.varm["other_weights"][:, 0] != 0])
    weights = pd.Series(saved.varm["other_weights"][:, 0], saved.var_names)
    assert tcb.get.proposal_gene_sets(saved, 0, key="other") == {"concept_1": weights[genes].to_dict()}

    ax = tcb.pl.proposals(saved, key="other", show=False)
    plt.close("all")
    assert f"Instead of {title}" in ax.get_title().replace("\n", " ")
    assert all(gene in ax.child_axes[0].get_yticklabels()[0].get_text() for gene in genes)
    (heading,) = [text.get_text() for text in ax.texts if "Held-out" in text.get_text()]
    assert all(f"{accuracy:.1%}" in heading for accuracy in saved.uns["other"]["baselines"]["accuracy"])

    saved.uns["tabcbm"]["concepts"]["name"] = ["a", "b", "c", "d"]
    assert tcb.get.proposal_gene_sets(saved, 0, n_features=2, key="other") == {
        "b": weights[genes[:2]].to_dict()
    }


def test_different_choices_end_in_different_models_with_exactly_their_genes(by_donor):
    tcb.tl.propose_concepts(by_donor, instead_of=0)
    last = len(lists_of(by_donor)) - 1
    for number in (0, last):
        choice = tcb.get.proposal_gene_sets(by_donor, number)
        edited = tcb.tl.edit_concepts(by_donor, genes=choice, copy=True)
        weights = tcb.get.features_df(edited).set_index("feature")["weight"]
        assert np.sign(weights).to_dict() == np.sign(pd.Series(choice["concept_0"])).to_dict()
        foretold = by_donor.uns["proposals"]["table"]["accuracy"][number]
        assert edited.uns["tabcbm"]["metrics"]["accuracy"] == pytest.approx(foretold, abs=0.05)
    assert min(choice["concept_0"].values()) < 0
    with pytest.raises(ValueError, match="edited or replaced since"):
        tcb.get.proposal_gene_sets(edited, 1)


def test_without_a_label_the_job_is_the_score(fitted):
    tcb.tl.tabcbm(fitted, False, key_added="free", config=QUICK)
    tcb.tl.propose_concepts(fitted, instead_of=0, key="free", n_genes=5)
    table = fitted.uns["proposals"]["table"]
    assert table["correlation"][0] > 0.9
    assert not {"accuracy", "gain"} & set(table)
    assert tcb.pl.proposals(fitted, show=False).get_xlabel() == "label"
    plt.close("all")


@pytest.mark.parametrize("name", ["expression", "regression", "table", "paper"])
def test_fits_of_the_first_format(name):
    adata = anndata.read_h5ad(FORMAT_1 / f"{name}.h5ad")
    tcb.tl.propose_concepts(adata, instead_of=0)
    best = adata.uns["proposals"]["table"].iloc[0]
    assert best["correlation"] > 0.8
    assert best["gain"] > 0
    assert best["r2" if name == "regression" else "accuracy"] > 0.8


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"instead_of": "NK"}, "no concept 'NK'"),
        ({"instead_of": [0, 1]}, "one concept"),
        ({"instead_of": 0, "key": "other"}, "no fit under key='other'"),
        ({"instead_of": 0, "n_genes": 65}, "n_genes.*1 to 64"),
        ({"instead_of": 0, "label_key": ["label"]}, "`label_key` does not apply with"),
        ({"instead_of": 0, "fdr": 0.5}, "`fdr` does not apply with"),
        ({"instead_of": 0, "key_added": "tabcbm"}, "another kind of result"),
        ({"n_genes": 5}, "`n_genes` does not apply without"),
    ],
)
def test_bad_arguments_are_refused(fitted, options, message):
    with pytest.raises(ValueError, match=message):
        tcb.tl.propose_concepts(fitted, **options)
    assert "proposals" not in fitted.uns


def test_what_cannot_be_judged_or_replaced_is_refused(by_donor):
    with pytest.raises(ValueError, match=r"No list of up to 1 genes follows.*Raise `n_genes`"):
        tcb.tl.propose_concepts(by_donor, instead_of=0, n_genes=1, mask_var=np.isin(np.arange(600), [0, 1]))
    query = study()
    tcb.tl.predict(query, by_donor)
    with pytest.raises(ValueError, match="cells that the fit was made from"):
        tcb.tl.propose_concepts(query, instead_of=0)
    del by_donor.obs["status"]
    with pytest.raises(ValueError, match="obs no longer has"):
        tcb.tl.propose_concepts(by_donor, instead_of=0)
    by_donor.uns["tabcbm"]["model"]["masks"][:] = 0
    with pytest.raises(ValueError, match="lists no genes"):
        tcb.tl.propose_concepts(by_donor, instead_of=0)
