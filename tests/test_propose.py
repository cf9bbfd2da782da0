from unittest import mock

import anndata
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy import sparse

import tabcbm_sc as tcb
from benchmarks.proposals import (
    CUTS,
    EXPLANATIONS,
    METHODS,
    every_proposal,
    n_explained,
    n_matched,
    request_for,
    searched,
)
from tabcbm_sc._proposals import search as propose
from tabcbm_sc._proposals.bottleneck import Bottlenecks
from tabcbm_sc._proposals.inputs import read_inputs
from tabcbm_sc._proposals.sampler import Sample

ODD = "=a/$b_$ <é>"


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


def cells():
    """Four classes, from two programs of 30 genes each."""
    rng = np.random.default_rng(0)
    programs = np.arange(320)[:, None] >> np.arange(2) & 1
    means = np.hstack([0.3 + 5 * programs.repeat(30, axis=1), np.full((320, 190), 2)])
    obs = pd.DataFrame({"label": programs @ [1, 2], "donor": np.arange(320) // 40})
    adata = AnnData(sparse.csr_matrix(rng.poisson(means)), obs.rename(index="cell{}".format))
    adata.var_names = [f"{kind}{gene}" for gene, kind in enumerate("a" * 30 + "b" * 30 + "x" * 190)]
    adata.obsm["concepts"] = pd.DataFrame(programs, adata.obs_names, ["a", "b"])
    return adata


def inputs_of(adata, **options):
    return read_inputs(request_for(adata, **options), np.random.default_rng(0))


def propose_with_few_chains(adata, *label, **options):
    """Programs this clear need no more than two chains for each proposal."""
    with mock.patch.object(propose, "_MOST_CHAINS", 16):
        return tcb.tl.propose_concepts(adata, *label, **options)


@pytest.fixture(scope="module")
def proposed():
    adata = cells()
    assert propose_with_few_chains(adata, n_concepts=2) is None
    return adata


def test_every_selection_finds_all_of_the_hexagon():
    adata = tcb.datasets.hexagon(n_obs=600)
    truth, search = adata.obsm["concepts"], searched(adata, 0)
    for method in METHODS:
        assert n_explained(truth, EXPLANATIONS, search(*method)) == 6
        singles = search(*method, "concept")
        assert {one.shape[1] for one in singles} == {1}
        assert n_matched(truth[CUTS], np.hstack(singles)) == 9
    assert len(search("kmeans", "cosine", most=4)) == 4


def test_a_given_cut_is_completed_in_both_ways():
    adata = tcb.datasets.hexagon(n_obs=600)
    truth = adata.obsm["concepts"]
    tcb.tl.propose_concepts(adata, given=truth[["cut_0"]])
    assert n_explained(truth, [one for one in EXPLANATIONS if "cut_0" in one], every_proposal(adata)) == 2
    assert all(np.array_equal(one[:, 0], truth["cut_0"]) for one in every_proposal(adata))


def test_slots(proposed):
    uns, scores = proposed.uns["proposals"], proposed.obsm["X_proposals"]
    table, diagnostics = uns["table"], uns["diagnostics"]
    assert table[["proposal", "concept"]].to_numpy().tolist() == [[p, c] for p in range(20) for c in (0, 1)]
    assert (scores.shape, scores.dtype) == ((320, 40), np.float32)
    assert proposed.varm["proposals_weights"].shape == (250, 40)
    assert 0 <= scores.min() < scores.max() <= 1
    assert table["accuracy"].min() >= diagnostics["min_accuracy"] > 0.95
    assert 0.5 < diagnostics["acceptance"] < 1
    assert diagnostics["divergences"] == 0
    assert 1 < diagnostics["ess"] < 100
    assert "need not mix" in diagnostics["note"]
    assert (cells().X != proposed.X).nnz == 0


def test_the_experts_loop(proposed):
    adata, truth = proposed.copy(), proposed.obsm["concepts"]
    ax = tcb.pl.proposals(adata, proposals=0, show=False)
    genes = tcb.get.proposal_features_df(adata, 0, n_features=3).groupby("concept")["feature"].agg(list)
    assert [tick.get_text() for tick in ax.get_yticklabels()] == genes.index.tolist()
    (liked,) = [name for name, top in genes.items() if all(gene.startswith("a") for gene in top)]

    kept = tcb.get.proposal_df(adata, 0)[[liked]]
    propose_with_few_chains(adata, n_concepts=2, given=kept)
    choice = tcb.get.proposal_df(adata, 0)
    pd.testing.assert_frame_equal(choice.iloc[:, :1], kept)
    assert n_matched(truth, choice.to_numpy()) == 2

    tcb.tl.tabcbm(adata, n_concepts=2, known_concepts=choice, config=tcb.Config(steps=60))
    scores = tcb.get.scores_df(adata)
    assert scores.columns.tolist() == choice.columns.tolist()
    assert scores.corrwith(choice).min() > 0.9
    assert adata.uns["tabcbm"]["metrics"]["accuracy"] > 0.9

    gene_sets = tcb.get.proposal_gene_sets(proposed, 1, n_features=8)
    renamed = {f"chosen {name}": genes for name, genes in gene_sets.items()}
    tcb.tl.edit_concepts(adata, drop=choice.columns, genes=renamed)
    listed = tcb.get.features_df(adata).groupby("concept", observed=True)["feature"].agg(set)
    shown = tcb.get.proposal_features_df(proposed, 1, n_features=8).groupby("concept")["feature"].agg(set)
    assert listed.to_dict() == shown.add_prefix("chosen ").to_dict()
    assert adata.uns["tabcbm"]["metrics"]["accuracy"] > 0.9


def test_gaps_in_a_given_concept_are_filled_and_odd_input_is_survived(tmp_path):
    parent = cells()
    parent.X = sparse.csr_matrix(parent.X.multiply(np.arange(320)[:, None] > 0))
    parent.obs[ODD.replace("/", "")] = parent.obsm["concepts"]["a"].where(np.arange(320) % 3 == 0)
    parent.var["symbol"], parent.var["use"] = ODD + parent.var_names, np.arange(250) >= 5
    parent.uns["nested"] = {}
    adata = parent[:, :]
    with pytest.warns(UserWarning, match="1 cells have no counts.*cell0"):
        propose_with_few_chains(
            adata,
            n_concepts=2.0,
            given=ODD.replace("/", ""),
            mask_var="use",
            gene_symbols="symbol",
            key_added="k",
        )
    assert list(parent.uns) == ["nested"]
    adata.write_h5ad(tmp_path / "saved.h5ad")
    saved = anndata.read_h5ad(tmp_path / "saved.h5ad")
    assert (tcb.get.proposal_df(saved, 0, key="k").iloc[:, 0] == parent.obsm["concepts"]["a"]).mean() > 0.98
    assert not saved.varm["k_weights"][:5].any()
    assert tcb.get.proposal_features_df(saved, key="k")["feature"].str.startswith(ODD).all()
    figure = tcb.pl.proposals(saved, proposals=[0], key="k", return_fig=True)
    figure.canvas.draw()
    assert all(ODD in tick.get_text() for tick in figure.axes[0].child_axes[0].get_yticklabels())


def test_a_backed_matrix_and_the_same_seed_give_the_same_result(proposed, tmp_path):
    cells().write_h5ad(tmp_path / "cells.h5ad")
    backed = anndata.read_h5ad(tmp_path / "cells.h5ad", backed="r")
    propose_with_few_chains(backed, n_concepts=2)
    backed.file.close()
    np.testing.assert_array_equal(backed.obsm["X_proposals"], proposed.obsm["X_proposals"])


@pytest.mark.parametrize("convert", [sparse.csc_array, lambda x: x.toarray().astype(float)])
def test_the_type_of_matrix_does_not_matter(convert):
    adata = cells()
    adata.X = convert(adata.X)
    np.testing.assert_array_equal(inputs_of(adata).x, inputs_of(cells()).x)


def test_a_representation_reports_genes_and_spare_concepts_are_dropped():
    adata = cells()
    adata.obsm["X_rep"] = adata.obsm["concepts"].to_numpy() + np.random.default_rng(0).normal(
        0, 0.1, (320, 2)
    )
    adata.obs["first"] = adata.obsm["concepts"]["a"]
    made = propose_with_few_chains(adata, "first", n_concepts=2, use_rep="X_rep", copy=True)
    assert "proposals" not in adata.uns
    assert (made.uns["proposals"]["table"]["concept"] == 0).all()
    assert tcb.get.proposal_features_df(made, 0)["feature"].str.startswith("a").all()


def test_whole_donors_are_held_out():
    adata = cells()
    drawn = inputs_of(adata, group_key="donor").drawn
    donors = adata.obs["donor"].to_numpy()[drawn.rows]
    assert not set(donors[drawn.training]) & set(donors[drawn.validation])


def test_held_out_cells_reach_neither_the_screen_nor_the_sampler():
    adata = cells()
    before = inputs_of(adata, group_key=None)
    adata.X = adata.X.toarray()
    held = before.drawn.rows[before.drawn.validation]
    adata.X[held] = adata.X[held, ::-1]
    after = inputs_of(adata, group_key=None)
    assert len(after.screened) < adata.n_vars
    np.testing.assert_array_equal(after.screened, before.screened)
    np.testing.assert_array_equal(after.task(after.drawn.training).x, before.task(before.drawn.training).x)


def test_a_label_that_is_noise_gives_no_proposals():
    adata = cells()
    adata.obs["label"] = np.random.default_rng(0).permutation(adata.obs["label"])
    with pytest.raises(ValueError, match="for want of evidence"):
        tcb.tl.propose_concepts(adata, n_concepts=2)
    assert "proposals" not in adata.uns


def pool_of(n_obs, cutoff, cuts, **options):
    """Judge one-concept bottlenecks on a table whose label is 1 above a cutoff."""
    x = np.linspace(-1, 1, n_obs)
    adata = AnnData(x[:, None], pd.DataFrame({"label": x > cutoff}).rename(index=str))
    inputs = inputs_of(adata, n_concepts=1, group_key=None, **options)
    weights = np.array([[[1, -np.interp(cut, x[inputs.drawn.rows], inputs.x[:, 0])]] for cut in cuts])
    chains = pd.DataFrame(1, range(len(cuts)), ["acceptance", "divergences", "ess"])
    return propose.accurate_pool(inputs, Sample(Bottlenecks(weights, np.zeros((len(cuts), 2, 2))), chains))


def test_the_filter():
    assert len(pool_of(2000, 0, [0.3, 0, 0.005]).weights) == 2
    assert len(pool_of(2000, 0, [0.3, 0, 0.005], min_accuracy=0.8).weights) == 3
    with pytest.raises(ValueError, match=r"min_accuracy=0.9`: the best reached 8\d\.\d%"):
        pool_of(2000, 0, [0.3], min_accuracy=0.9)


def test_a_rare_class_must_be_predicted():
    assert pool_of(8000, 0.98, [0.98, 0.99, 0]).accuracy.tolist() == [1]


def test_too_few_cells_for_a_test_need_a_bar_of_their_own():
    with pytest.raises(ValueError, match=r"better than chance.*`min_accuracy`"):
        pool_of(16, 0, [0])
    assert len(pool_of(16, 0, [0], min_accuracy=0.9).weights) == 1


def test_thinning_a_large_class_keeps_its_weight(monkeypatch):
    adata = tcb.datasets.vitals(n_obs=6000)
    monkeypatch.setattr(propose, "explore", lambda task, *_: task)
    task = propose.sample_chains(inputs_of(adata), np.random.default_rng(0))
    assert task.codes.mean() > 0.45
    share = adata.obs["label"].astype(int).mean()
    assert np.average(task.codes, weights=task.row_weights) == pytest.approx(share, abs=0.005)


def test_many_rows_are_thinned_without_changing_the_shares_of_the_classes():
    adata = tcb.datasets.vitals(n_obs=40_000)
    labels = adata.obs["label"].astype(int).to_numpy()
    drawn = inputs_of(adata).drawn
    for positions, most in ((drawn.training, 10_000), (drawn.validation, 5000)):
        assert most / 2 < len(positions) <= most
        assert labels[drawn.rows[positions]].mean() == pytest.approx(labels.mean(), abs=0.02)


def test_a_table_with_categories_and_gaps_is_scored_as_it_was_sampled():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"size": rng.lognormal(size=200), "kind": rng.choice(["p", "q", "r"], 200)})
    table = table.mask(rng.random((200, 2)) < 0.1).assign(label=rng.integers(2, size=200))
    inputs = inputs_of(tcb.pp.from_dataframe(table, obs_keys="label"))
    assert np.isfinite(inputs.x).all()
    np.testing.assert_allclose(np.vstack([x for _, x in inputs.chunks()]), inputs.x, atol=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_concepts": 9}, "is 9, but the limit is 8"),
        ({"n_concepts": 2.5}, "n_concepts.*2.5"),
        ({"n_proposals": 0}, "n_proposals"),
        ({"unit": "sets"}, "unit.*'concept'"),
        ({"selection": "best"}, "selection"),
        ({"distance": "hamming"}, "distance"),
        ({"min_accuracy": 95}, "min_accuracy.*from 0.0 to 1"),
        ({"use_rep": "X_pca"}, "use_rep.*'concepts'"),
        ({"given": "concepts", "n_concepts": 2}, "none is left to propose"),
        ({"given": "donor"}, "must be 0, 1 or missing"),
        ({"given": "constant"}, "'constant' must be 1 in some"),
        ({"label_key": "quantity"}, "continuous"),
        ({"label_key": "constant"}, "two classes"),
        ({"key_added": "taken"}, "another kind of result"),
        ({"layer": "broken"}, "cell7.*a3"),
    ],
)
def test_bad_input_is_refused_before_sampling(options, message, monkeypatch):
    adata = cells()
    adata.obs["constant"], adata.obs["quantity"], adata.uns["taken"] = 1, np.linspace(0, 1, 320), {}
    adata.layers["broken"] = adata.X.toarray().astype(float)
    adata.layers["broken"][7, 3] = np.nan
    monkeypatch.delattr(propose, "explore")
    with pytest.raises(ValueError, match=message):
        tcb.tl.propose_concepts(adata, **options)
    assert list(adata.uns) == ["taken"]


def test_a_given_concept_needs_both_states_among_the_training_cells():
    adata = cells()
    drawn = inputs_of(adata).drawn
    adata.obs["rare"] = np.arange(adata.n_obs) == drawn.rows[drawn.validation[0]]
    with pytest.raises(ValueError, match="'rare' must be 1 in some training cells"):
        inputs_of(adata, given="rare")


def test_a_fit_does_not_replace_proposals(proposed):
    with pytest.raises(ValueError, match="not a fit"):
        tcb.tl.tabcbm(proposed.copy(), key_added="proposals")


def test_results_survive_subsetting_but_not_concatenation(proposed):
    part = proposed[::3, 100:]
    pd.testing.assert_frame_equal(tcb.get.proposal_df(part, 1), tcb.get.proposal_df(proposed, 1)[::3])
    pd.testing.assert_frame_equal(tcb.get.proposal_features_df(part), tcb.get.proposal_features_df(proposed))
    other = proposed[1::3].copy()
    other.obs["proposals_fit"] = "another run"
    with pytest.raises(ValueError, match="different runs"):
        tcb.get.proposal_df(anndata.concat([part, other], uns_merge="first"), 0)
    with pytest.raises(ValueError, match="from 0 to 19, not 20"):
        tcb.get.proposal_df(proposed, 20)
    with pytest.raises(ValueError, match=r"Run `tl\.propose_concepts` first"):
        tcb.pl.proposals(cells())


def test_the_plot_shows_where_each_concept_is_on(proposed):
    ax = plt.subplots()[1]
    assert (
        tcb.pl.proposals(proposed, proposals=[3, 1], groupby=["label"], n_features=2, show=False, ax=ax) is ax
    )
    shown = pd.concat([tcb.get.proposal_df(proposed, number) for number in (3, 1)], axis=1)
    np.testing.assert_allclose(
        ax.collections[0].get_array(), 100 * shown.groupby(proposed.obs["label"]).mean().T
    )
    first, second = tcb.get.proposal_features_df(proposed, 3)["feature"][:2]
    assert ax.child_axes[0].get_yticklabels()[0].get_text().split()[1:] == [f"+{first}", f"+{second}"]
    with pytest.raises(ValueError, match="`proposals` is empty"):
        tcb.pl.proposals(proposed, proposals=[])
