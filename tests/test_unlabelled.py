"""Free concepts: those of a fit without a label, and those beside a label."""

from functools import cache

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from helpers import QUICK, small_counts
from scipy import sparse
from scipy.special import expit

import tabcbm_sc as tcb
from tabcbm_sc._core.features import Features
from tabcbm_sc._evidence.coherence import Halves, HeldOut
from tabcbm_sc._fit.free.usage import levelled
from tabcbm_sc._stats.correlation import correlations

N_GENES = 400
MARKERS = 25


def cells_of(usage, seed=0, depth=3000, fold=8.0, gene_levels=1.0):
    """Each column of the usage raises its own block of genes."""
    rng = np.random.default_rng(seed)
    base = np.random.default_rng(0).gamma(2, size=N_GENES)
    folds = np.ones((len(usage), N_GENES))
    folds[:, : usage.shape[1] * MARKERS] += np.repeat(usage, MARKERS, axis=1) * (fold - 1)
    rates = base * folds * gene_levels
    totals = rng.lognormal(np.log(depth), 0.4, (len(usage), 1))
    counts = rng.poisson(totals * rates / rates.sum(axis=1, keepdims=True))
    return ad.AnnData(sparse.csr_matrix(counts, dtype=np.float32))


def types_of(shares, n=900, seed=0):
    return np.eye(len(shares))[np.random.default_rng([seed, 1]).choice(len(shares), n, p=shares)]


def free_fit(adata, **options):
    tcb.tl.tabcbm(adata, False, **{"config": QUICK} | options)
    return adata


def best_r(adata, truth, slot="X_tabcbm"):
    return correlations(adata.obsm[slot], np.asarray(truth, float)).max(axis=0)


@cache
def _fitted():
    return free_fit(small_counts())


def test_programs_are_found_and_counted_without_a_label():
    adata = _fitted()
    concepts = adata.uns["tabcbm"]["concepts"]
    assert concepts["origin"].tolist() == ["free"] * 4
    assert (concepts["coherence"] > 0.15).all()
    assert best_r(adata, adata.obsm["concepts"]).min() > 0.8
    true = correlations(adata.obsm["X_tabcbm"], adata.obsm["concepts"].to_numpy()).argmax(axis=1)
    assert adata.varm["concept_masks"][:, true][adata.varm["tabcbm_masks"] >= 0.5].mean() > 0.9


def test_nothing_is_predicted_and_earlier_predictions_go():
    adata = small_counts()
    tcb.tl.tabcbm(adata, "label", n_concepts=4, config=QUICK)
    free_fit(adata)
    assert not {"tabcbm_pred", "tabcbm_confidence"} & set(adata.obs)
    assert "tabcbm_proba" not in adata.obsm
    np.testing.assert_array_equal(adata.obsm["X_tabcbm"], _fitted().obsm["X_tabcbm"])


def test_cells_without_a_conventional_label_are_fitted_without_one(caplog):
    adata = small_counts()
    adata.obs = adata.obs[["cell_type"]].rename(columns={"cell_type": "kind"})
    tcb.tl.tabcbm(adata, config=QUICK)
    assert "without a label" in caplog.text
    assert "'kind'" in caplog.text
    np.testing.assert_array_equal(adata.obsm["X_tabcbm"], _fitted().obsm["X_tabcbm"])


def test_activity_is_the_score_before_it_saturates():
    adata = _fitted()
    activity = adata.obsm["tabcbm_activity"]
    np.testing.assert_allclose(expit(activity), adata.obsm["X_tabcbm"], atol=1e-5)
    on = adata.obs["activity"].to_numpy()
    usage = adata.obs[["activity_usage"]]
    r_activity, r_score = (best_r(adata[on], usage[on], slot)[0] for slot in ("tabcbm_activity", "X_tabcbm"))
    assert r_activity > max(r_score, 0.75)


@pytest.mark.parametrize("seed", range(3))
def test_noise_gets_no_gene(seed):
    adata = cells_of(np.zeros((600, 0)), seed, depth=500)
    with pytest.warns(UserWarning, match="No program is coherent"):
        free_fit(adata, rng=seed)
    assert not (adata.varm["tabcbm_masks"] >= 0.5).any()
    assert np.ptp(adata.obsm["X_tabcbm"]) == 0


@pytest.mark.parametrize("shares", [(0.5, 0.5), (0.7, 0.2, 0.1)])
def test_the_type_that_is_the_others_absence_has_its_program(shares):
    truth = types_of(shares)
    adata = free_fit(cells_of(truth, depth=20_000))
    assert adata.obsm["X_tabcbm"].shape[1] == len(shares)
    assert best_r(adata, truth).min() > 0.95


def test_genes_that_a_program_only_dilutes_are_no_program():
    usage = types_of((0.7, 0.3))[:, 1:]
    adata = free_fit(cells_of(usage, depth=20_000, fold=20))
    assert adata.obsm["X_tabcbm"].shape[1] == 1
    assert not (adata.varm["tabcbm_masks"][MARKERS:] >= 0.5).any()


def test_a_type_of_one_cell_in_a_hundred_is_found():
    truth = types_of((0.5, 0.3, 0.19, 0.01), n=3000)
    adata = free_fit(cells_of(truth, depth=600, fold=4))
    assert best_r(adata, truth).min() > 0.7


def test_a_given_number_keeps_the_strongest_or_adds_empty_concepts():
    adata = free_fit(small_counts(), n_concepts=2)
    assert (adata.uns["tabcbm"]["concepts"]["n_features"] > 0).tolist() == [True] * 2
    with pytest.warns(UserWarning, match="list no features: 'concept_4', 'concept_5'"):
        free_fit(adata, n_concepts=6)
    assert (adata.uns["tabcbm"]["concepts"]["n_features"] > 0).tolist() == [True] * 4 + [False] * 2


def test_within_finds_what_varies_inside_the_strata():
    adata = free_fit(small_counts(), within="cell_type")
    assert adata.obsm["X_tabcbm"].shape[1] == 1
    assert best_r(adata, adata.obs[["activity"]])[0] > 0.8


def test_a_batch_is_no_program_though_the_batches_hold_other_shares_of_the_types():
    truth = np.vstack([types_of((0.7, 0.2, 0.1), 450), types_of((0.1, 0.2, 0.7), 450, seed=1)])
    batch = np.repeat([0, 1], 450)
    levels = np.random.default_rng(2).lognormal(0, 0.4, (2, N_GENES))[batch]
    adata = cells_of(truth, gene_levels=levels)
    adata.obs["run"] = pd.Categorical(batch)
    assert free_fit(adata).obsm["X_tabcbm"].shape[1] > 3
    free_fit(adata, batch_key="run")
    assert adata.obsm["X_tabcbm"].shape[1] == 3
    assert best_r(adata, truth).min() > 0.95


def test_a_donors_own_levels_are_no_program():
    donors = np.arange(800) % 8
    levels = np.random.default_rng(3).lognormal(0, 0.3, (8, N_GENES))[donors]
    usage = types_of((0.7, 0.3), 800)[:, 1:]
    adata = cells_of(usage, gene_levels=levels)
    adata.obs["donor"] = pd.Categorical(donors)
    assert free_fit(adata, group_key=None).obsm["X_tabcbm"].shape[1] > 3
    for group_key in ("auto", "donor"):
        free_fit(adata, group_key=group_key)
        assert adata.obsm["X_tabcbm"].shape[1] == 1
        assert best_r(adata, usage)[0] > 0.9
    assert (adata.obs.groupby("donor")["tabcbm_split"].nunique() == 1).all()


@pytest.mark.parametrize("is_treated", [True, False])
def test_a_program_of_whole_samples_is_told_from_their_own_levels(is_treated):
    samples = np.arange(800) % 8
    levels = np.random.default_rng(3).lognormal(0, 0.15, (8, N_GENES))[samples]
    usage = np.column_stack([types_of((0.7, 0.3), 800)[:, 1], (samples < 4) * is_treated])
    adata = cells_of(usage, fold=4, gene_levels=levels)
    adata.obs["sample"] = pd.Categorical(samples)
    adata.obs["donor"] = pd.Categorical(samples // 2)
    free_fit(adata)
    assert adata.obsm["X_tabcbm"].shape[1] == 1 + is_treated
    assert best_r(adata, usage[:, : 1 + is_treated]).min() > 0.9


def test_cells_without_a_stratum_make_no_program():
    adata = small_counts()
    adata.obs.loc[adata.obs_names[:150], "cell_type"] = np.nan
    assert free_fit(adata, within="cell_type").obsm["X_tabcbm"].shape[1] == 1


@pytest.mark.parametrize("is_logged", [False, True])
def test_groups_that_differ_only_in_depth_do_not_differ(is_logged):
    donors = np.arange(2400) % 8
    usage = types_of((0.5, 0.5), 2400)[:, :1] * np.random.default_rng(4).random((2400, 1))
    adata = cells_of(usage, depth=600, fold=4)
    counts = adata.X.toarray()
    counts[donors < 4] = np.random.default_rng(5).binomial(counts[donors < 4].astype(int), 0.3)
    adata.X = sparse.csr_matrix(counts)
    adata.obs["donor"] = pd.Categorical(donors)
    adata.obs["status"] = pd.Categorical(np.where(donors < 4, "case", "control"))
    if is_logged:
        sc.pp.normalize_total(adata)
        sc.pp.log1p(adata)
    free_fit(adata)
    assert tcb.tl.compare_groups(adata, "status", sample_key="donor")["pval"].min() > 0.02
    adata.X = sc.pp.scale(adata.X.toarray())
    assert tcb.tl.compare_groups(adata, "status", sample_key="donor")["pval"].min() > 0.02
    adata.X = None  # without the matrix, depth cannot be evened
    assert tcb.tl.compare_groups(adata, "status", sample_key="donor")["pval"].min() < 0.001


def test_runs_agree_and_what_was_asked_for_comes_first():
    adata = small_counts()
    genes = adata.var_names[adata.varm["concept_masks"][:, 3] > 0].tolist()
    known = adata.obsm["concepts"][["identity_1"]]
    free_fit(adata, n_runs=3, gene_sets={"stress": genes}, known_concepts=known)
    concepts = adata.uns["tabcbm"]["concepts"]
    assert concepts["origin"].tolist() == ["known", "gene_set", "free", "free"]
    assert (concepts["stability"] > 0.6).all()
    truth = adata.obsm["concepts"].to_numpy()[:, [0, 3]]
    assert np.diag(correlations(adata.obsm["X_tabcbm"][:, :2], truth)).min() > 0.8


def test_a_gene_set_that_is_not_active_lists_nothing():
    adata = small_counts()
    idle = adata.var_names[~np.asarray(adata.varm["concept_masks"], bool).any(axis=1)][:30].tolist()
    with pytest.warns(UserWarning, match="list no features: 'concept_0'|plain names: 'idle'"):
        free_fit(adata, gene_sets={"idle": idle})
    assert (adata.uns["tabcbm"]["concepts"]["n_features"] > 0).tolist() == [False] + [True] * 4


def test_a_gene_set_does_not_take_a_program_by_a_few_genes():
    truth = types_of((0.4, 0.3, 0.3))
    adata = cells_of(truth)
    with pytest.warns(UserWarning, match="list no features: 'concept_0'|plain names: 'mixed'"):
        free_fit(adata, gene_sets={"mixed": [str(gene) for gene in (0, 1, 2, *range(200, 260))]})
    assert adata.obsm["X_tabcbm"].shape[1] == 4
    assert best_r(adata, truth).min() > 0.95


def test_two_types_are_found_in_a_hundred_cells():
    truth = types_of((0.5, 0.5), n=100)
    adata = free_fit(cells_of(truth))
    assert np.abs(correlations(adata.obsm["X_tabcbm"], truth)).min() > 0.9


def test_logs_on_disk_give_the_programs_of_counts(tmp_path):
    adata = small_counts()
    sc.pp.normalize_total(adata)
    sc.pp.log1p(adata)
    adata.write_h5ad(tmp_path / "logs.h5ad")
    backed = free_fit(ad.read_h5ad(tmp_path / "logs.h5ad", backed="r"))
    assert best_r(backed, _fitted().obsm["X_tabcbm"]).min() > 0.98
    backed.file.close()


def test_a_table_gets_a_concept_for_each_factor():
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(600, 2))
    columns = np.repeat(factors, 5, axis=1) * ([1, 1, -1, 1, 1] * 2)
    values = np.hstack([columns, np.zeros((600, 3))]) + rng.normal(0, 0.7, (600, 13))
    adata = free_fit(tcb.pp.from_dataframe(pd.DataFrame(values).add_prefix("c")))
    lists = {tuple(np.flatnonzero(mask >= 0.5)) for mask in adata.varm["tabcbm_masks"].T}
    assert lists == {(0, 1, 2, 3, 4), (5, 6, 7, 8, 9)}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"control": "a"}, "no use for `control`"),
        ({"covariates": "activity"}, "no use for `covariates`"),
        ({"regression": True}, "no use for `regression`"),
        ({"extra_concepts": 2}, "no use for `extra_concepts`"),
        ({"config": tcb.Config.paper("synth_scrna")}, "needs the default `recipe`"),
    ],
)
def test_options_of_a_label_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        free_fit(small_counts(), **options)


def test_too_few_cells_and_cross_validation_are_refused():
    with pytest.raises(ValueError, match="at least 50 cells"):
        free_fit(small_counts()[:30].copy())
    with pytest.raises(ValueError, match="needs a label"):
        tcb.tl.cross_validate(small_counts(), False)


@cache
def _with_and_without_extras():
    options = {"config": QUICK, "copy": True}
    return [tcb.tl.tabcbm(small_counts(), "cell_type", extra_concepts=n, **options) for n in ("auto", 0)]


def test_extra_concepts_find_what_the_label_leaves():
    adata, plain = _with_and_without_extras()
    assert adata.uns["tabcbm"]["concepts"]["origin"].tolist() == ["label"] * 3 + ["free"]
    assert best_r(adata, adata.obs[["activity"]])[0] > 0.8
    assert best_r(plain, adata.obs[["activity"]])[0] < 0.3


def test_extra_concepts_change_nothing_of_the_labels():
    adata, plain = _with_and_without_extras()
    np.testing.assert_allclose(adata.obsm["tabcbm_proba"], plain.obsm["tabcbm_proba"], atol=1e-5)
    for slot in ("tabcbm_masks", "tabcbm_loadings"):
        np.testing.assert_allclose(adata.varm[slot][:, :3], plain.varm[slot], atol=1e-4)


def test_a_query_needs_only_the_labels_genes():
    adata, plain = _with_and_without_extras()
    is_listed, is_needed = ((one.varm["tabcbm_masks"] >= 0.5).any(axis=1) for one in (adata, plain))
    query = small_counts()[:, is_needed | ~is_listed].copy()
    tcb.tl.predict(query, adata, reject=False)
    coverage = query.uns["tabcbm"]["concepts"]["coverage"]
    assert (coverage[:3] == 1).all()
    assert coverage[3] < 1


def test_a_rare_program_is_not_cut_in_the_middle_of_its_noise():
    rng = np.random.default_rng(0)
    is_on = rng.random(5000) < 0.015
    usage = levelled((5 * is_on + rng.normal(size=5000))[:, None], np.zeros(5000, int))
    assert usage[is_on].mean() == pytest.approx(1, abs=0.15)
    assert usage[~is_on].mean() == pytest.approx(0, abs=0.02)


def test_all_lists_at_once_cohere_as_each_does_by_itself():
    rng = np.random.default_rng(0)
    values = np.repeat(rng.normal(size=(200, 3)), 6, axis=1) + rng.normal(size=(200, 18))
    lists = np.repeat(np.eye(3), 6, axis=0) + np.eye(18, 3, -7)
    nuisance = rng.normal(size=(200, 2))
    groups = np.arange(200) % 4
    halves = Halves.weighted(Features.plain(values), lists, lists)
    each = [
        halves.correlation(one, np.hstack([nuisance, np.delete(halves.wholes, one, axis=1)]), groups)
        for one in range(3)
    ]
    at_once = HeldOut(Features.plain(values), nuisance, groups, 3).coherence(lists, lists)
    np.testing.assert_allclose(at_once, each, atol=1e-5)


def test_of_two_copies_of_a_list_one_stays():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(300, 24))
    values[:, :12] += rng.normal(size=(300, 1))
    lists = np.zeros((24, 3))
    lists[:11, 0] = lists[1:12, 1] = lists[12:, 2] = 1
    held = HeldOut(Features.plain(values), np.zeros((300, 0)), np.zeros(300, int), 3)
    assert sorted(held.coherent(lists, lists)[:2]) == [False, True]
    assert not held.coherent(lists, lists)[2]
