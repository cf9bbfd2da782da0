"""No program where there is none, and the true genes where there is one."""

import warnings

import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from anndata import AnnData, read_h5ad
from helpers import QUICK, small_counts
from scipy import sparse, stats
from simulated import CHANGED, N_GENES, donors
from sklearn.cluster import KMeans

import tabcbm_sc as tcb
from tabcbm_sc._evidence.fdr import adjusted, q_values


def listed(adata, label="status", **options):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The label is not predictable")
        tcb.tl.tabcbm(adata, label, **{"config": QUICK} | options)
    return set(tcb.get.features_df(adata)["feature"])


def assert_found(genes, planted=CHANGED):
    assert len(genes & planted) >= 0.9 * len(planted)
    assert len(genes & planted) >= 0.85 * len(genes)


def raised(adata, cells, genes, fold):
    """Multiply some genes in some cells, by adding Poisson counts."""
    x = adata.X.toarray()
    block = np.ix_(np.asarray(cells), genes)
    x[block] += np.random.default_rng(0).poisson((fold - 1) * x[:, genes].mean(axis=0), x[block].shape)
    adata.X = sparse.csr_matrix(x)


def number_of(adata):
    return adata.obs["donor"].str[1:].astype(int).to_numpy()


@pytest.mark.parametrize(
    ("design", "options"),
    [({}, {}), ({}, {"within": "cell_type"}), ({"paired": True}, {}), ({"depth": 0.4}, {})],
)
def test_a_label_without_an_effect_seldom_gets_genes(design, options):
    assert sum(bool(listed(donors(seed=seed, **design), **options)) for seed in range(10)) <= 1


def test_the_same_label_gets_genes_by_cell():
    assert len(listed(donors(), group_key=None)) > 20


@pytest.mark.parametrize("paired", [False, True])
def test_a_change_in_one_type_is_found_there(paired):
    adata = donors(fold=3, only_in="B", paired=paired)
    assert_found(listed(adata, within="cell_type"))
    evidence = adata.uns["tabcbm"]["evidence"].set_index("stratum")
    assert evidence["significant"].to_dict() == {"B": True, "T": False}
    assert evidence[["unit", "paired", "n_units"]].iloc[0].tolist() == ["donor", paired, 12]
    assert adata.uns["tabcbm"]["relevance_by_stratum"].set_index("stratum")["relevance"].idxmax() == "B"


def test_one_outlying_donor_is_no_program():
    adata = donors(n_donors=24, n_cells=40)
    adata.obs["status"] = np.where(number_of(adata) < 8, "case", "control")
    raised(adata, adata.obs["donor"] == "d0", range(30), 20)
    assert not listed(adata)


def test_a_panel_marker_that_only_spreads_wider_is_found():
    rng = np.random.default_rng(0)
    sample = np.repeat(np.arange(16), 100)
    values = rng.normal(size=(1600, 8)) + rng.normal(0, 0.2, (16, 8))[sample]
    values[:, 3] *= 1 + sample % 2
    table = pd.DataFrame(values).add_prefix("m").assign(sample=sample, status=sample % 2)
    assert listed(tcb.pp.from_dataframe(table, obs_keys=["sample", "status"])) == {"m3"}


def test_a_fall_is_found_too():
    assert_found(listed(donors(fold=1 / 3)))


def test_a_part_without_evidence_gets_no_concept_and_is_named():
    adata = donors()
    with pytest.warns(UserWarning, match="part 'status' gets no concept"):
        listed(adata, ["cell_type", "status"])
    assert set(adata.uns["tabcbm"]["concepts"]["label"]) == {"cell_type"}
    assert (adata.obs["tabcbm_pred"].str[0] == adata.obs["cell_type"]).mean() > 0.95


def test_a_part_with_evidence_gets_a_concept_of_its_own():
    adata = donors(fold=3, only_in="T")
    listed(adata, ["cell_type", "status"])
    (name,) = adata.uns["tabcbm"]["concepts"].query("label == 'status'")["name"]
    assert_found(set(tcb.get.features_df(adata, name)["feature"]))


def test_one_program_of_all_types_stays_one_in_many_cells():
    adata = tcb.datasets.synth_scrna(n_obs=15_000, n_vars=3000, n_types=3)
    adata.obs = adata.obs[["cell_type", "activity"]].assign(donor=np.arange(adata.n_obs) % 20)
    listed(adata, "activity", within="cell_type")
    assert len(adata.uns["tabcbm"]["concepts"]) == 1


def test_every_listed_gene_passes_the_rate():
    lengths = []
    for fdr in (0.01, 0.3):
        adata = donors(fold=1.8)
        lengths.append(len(listed(adata, fdr=fdr)))
        assert tcb.get.features_df(adata)["qval"].max() <= fdr
    assert 0 < lengths[0] < lengths[1]


@pytest.mark.parametrize("scaled", [False, True])
def test_depth_is_no_effect_in_normalised_values(scaled):
    adata = donors(depth=0.4)
    sc.pp.normalize_total(adata)
    sc.pp.log1p(adata)
    if scaled:
        adata.X = sc.pp.scale(adata.X.toarray())
    assert not listed(adata)


def test_logs_have_the_evidence_of_their_counts():
    counts, logs = donors(fold=2), donors(fold=2)
    sc.pp.normalize_total(logs, target_sum=1e4)
    sc.pp.log1p(logs)
    assert listed(logs) == listed(counts)
    q = [one.uns["tabcbm"]["model"]["qvals"] for one in (logs, counts)]
    np.testing.assert_allclose(*q, atol=0.01)


@pytest.mark.parametrize("option", ["covariates", "batch_key"])
def test_a_confounder_of_donors_is_held_equal(option):
    adata = donors(n_donors=24, n_cells=30)
    adata.obs["site"] = (adata.obs["status"] == "case") != (number_of(adata) < 4)
    raised(adata, adata.obs["site"], range(20), 5)
    assert_found(listed(adata))
    assert not listed(adata, **{option: "site"})


def test_a_label_of_cells_that_follows_the_batch():
    adata = donors(n_donors=2, n_cells=500)
    follows = np.random.default_rng(0).random(adata.n_obs) < 0.85
    adata.obs = adata.obs.rename(columns={"donor": "run"})
    adata.obs["status"] = follows == (adata.obs["run"] == "d0")
    assert listed(adata)
    assert not listed(adata, batch_key="run")


def test_a_dose_gets_a_slope_and_a_random_age_nothing():
    adata = donors(n_donors=16)
    adata.obs["age"] = 20 + 3 * np.random.default_rng(0).permutation(16)[number_of(adata)]
    assert not listed(adata, "age")
    for step in np.unique(adata.obs["age"])[4::4]:
        raised(adata, adata.obs["age"] >= step, range(20), 2)
    assert_found(listed(adata, "age"))
    assert adata.uns["tabcbm"]["evidence"]["group"].tolist() == ["slope"]


def test_a_screen_compares_each_target_with_the_control():
    adata = donors(n_donors=1, n_cells=1600)
    targets = np.array(["none"] * 8 + [f"t{one}" for one in range(12)])
    adata.obs = pd.DataFrame({"target": np.random.default_rng(0).choice(targets, 1600)}, adata.obs_names)
    raised(adata, adata.obs["target"].isin(["t3", "t7"]), range(20), 2)
    assert_found(listed(adata, "target", control="none"))
    evidence = adata.uns["tabcbm"]["evidence"]
    assert set(evidence["reference"]) == {"none"}
    assert set(evidence.query("significant")["group"]) == {"t3", "t7"}


def one_population():
    rng = np.random.default_rng(0)
    means = np.outer(rng.lognormal(0, 0.3, 800), rng.lognormal(-0.5, 1, N_GENES))
    return AnnData(sparse.csr_matrix(rng.poisson(means), dtype=np.float32))


def test_clusters_of_noise_list_nothing():
    adata = one_population()
    logged = np.log1p(adata.X.toarray() / adata.X.sum(axis=1).A * 500)
    adata.obs["leiden"] = KMeans(3, random_state=0).fit_predict(sc.pp.pca(logged, 20)).astype(str)
    assert not listed(adata, "leiden")
    assert adata.uns["tabcbm"]["evidence"]["significant"].any()  # so it is coherence that refused them
    with pytest.raises(ValueError, match="clusters of noise"):
        tcb.tl.propose_concepts(adata, "leiden")


def test_a_surplus_concept_lists_genes_only_for_a_real_program():
    adata = small_counts(2000)
    listed(adata, "cell_type", n_concepts=7)
    concepts = adata.uns["tabcbm"]["concepts"]
    kept = concepts[concepts["n_features"] > 0]
    assert len(kept) == 4  # three types, and the activity that the label does not know
    assert kept["coherence"].min() > 0.2


def test_the_stability_of_a_condition_comes_from_testing_again():
    stability = []
    for fold in (1.6, 5):
        adata = donors(fold=fold)
        assert listed(adata, n_runs=3)
        stability.append(adata.uns["tabcbm"]["concepts"]["stability"].max())
    assert stability[0] < 0.85 < stability[1]


def test_a_rare_class_gets_its_share_of_probability():
    adata = donors(n_donors=1, n_cells=6000)
    rng = np.random.default_rng(0)
    adata.obs["status"] = np.where(rng.random(6000) < 0.04, "case", "control")
    raised(adata, adata.obs["status"] == "case", range(20), 1.4)
    assert listed(adata, config=None)
    share = (adata.obs["status"] == "case").mean()
    assert np.asarray(adata.obsm["tabcbm_proba"])[:, 0].mean() == pytest.approx(share, rel=0.15)


def test_samples_are_ranked_though_few_of_their_cells_differ():
    adata = donors(n_donors=16, n_cells=80, fold=4, only_in="B")
    table = tcb.tl.cross_validate(adata, "status", n_folds=4, config=QUICK).query("model == 'tabcbm'")
    assert table["accuracy"].mean() < 0.85
    assert (table["sample_auc"] > 0.95).all()


def test_the_adjustment_is_benjamini_and_hochbergs():
    p = np.random.default_rng(0).random(200) ** 3
    np.testing.assert_allclose(adjusted(p), stats.false_discovery_control(p))


def test_weighted_q_values_hold_their_rate():
    rng = np.random.default_rng(0)
    reach = rng.lognormal(1, 0.5, 2000)
    false_shares = []
    for _ in range(100):
        is_changed = rng.random(2000) < 0.03
        z = rng.normal(is_changed * reach)
        passes = q_values(2 * stats.norm.sf(np.abs(z)), z > 0, reach) <= 0.05
        false_shares.append((passes & ~is_changed).sum() / passes.sum())
    assert 0.02 < np.mean(false_shares) < 0.06


def test_a_real_drug_in_paired_patients(data_file):
    adata = read_h5ad(data_file("gbm_panobinostat.h5ad"))
    assert {"MT1X", "MT2A"} <= listed(adata, "condition", gene_symbols="symbol")
    assert adata.uns["tabcbm"]["evidence"]["paired"].all()
