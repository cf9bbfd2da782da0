"""A program that only some cells of a type run is found with their share, and nothing else passes for one."""

import warnings

import numpy as np
import pytest
from anndata import read_h5ad
from helpers import QUICK
from scipy import sparse, stats
from simulated import donors
from sklearn.metrics import roc_auc_score

import tabcbm_sc as tcb

PROGRAM = range(100, 130)
OTHERS = range(200, 220)


def names(genes):
    return {f"g{gene}" for gene in genes}


def raise_genes(adata, cells, genes, fold):
    x = adata.X.toarray()
    usual = x[:, genes].mean(axis=0) * x[cells].sum(axis=1, keepdims=True) / x.sum(axis=1).mean()
    x[np.ix_(cells, genes)] += np.random.default_rng(1).poisson((fold - 1) * usual)
    adata.X = sparse.csr_matrix(x)


def thin_genes(adata, cells, genes, kept):
    x = adata.X.toarray()
    block = np.ix_(cells, genes)
    x[block] = np.random.default_rng(3).binomial(x[block].astype(int), kept)
    adata.X = sparse.csr_matrix(x)


def t_cells(adata, status):
    return ((adata.obs["cell_type"] == "T") & (adata.obs["status"] == status)).to_numpy()


def study(in_cases, in_controls=0.0, fold=6, **design):
    """The PROGRAM runs in these shares of the T cells, which ``uns["on"]`` marks."""
    adata = donors(n_cells=120, **design)
    chances = in_cases * t_cells(adata, "case") + in_controls * t_cells(adata, "control")
    adata.uns["on"] = np.random.default_rng(2).random(adata.n_obs) < chances
    raise_genes(adata, adata.uns["on"], PROGRAM, fold)
    return adata


def fit(adata, label="status", **options):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The label is not predictable")
        tcb.tl.tabcbm(adata, label, within="cell_type", config=QUICK, **options)
    return adata.uns["tabcbm"]


def assert_lists(adata, genes, concept=0):
    listed = set(adata.var_names[np.asarray(adata.varm["tabcbm_masks"])[:, concept] >= 0.5])
    assert len(listed & names(genes)) >= 0.85 * max(len(genes), len(listed))


@pytest.fixture(scope="module")
def fitted():
    adata = study(0.1)
    fit(adata)
    return adata


def test_a_program_that_the_sums_miss_is_listed(fitted):
    evidence = fitted.uns["tabcbm"]["evidence"]
    (passed,) = evidence[evidence["significant"]].to_dict("records")
    assert (passed["stratum"], passed["cells"], passed["n_units"]) == ("T", "some", 12)
    assert_lists(fitted, PROGRAM)
    assert tcb.get.features_df(fitted)["qval"].between(0.999 * passed["padj"], 0.05).all()


def test_the_share_and_the_scores_are_those_of_its_cells(fitted):
    on = fitted.uns["on"]
    (concept,) = fitted.uns["tabcbm"]["concepts"].to_dict("records")
    assert concept["share"] == pytest.approx(on[t_cells(fitted, "case")].mean(), abs=0.02)
    assert concept["share_of"] == "case in T"
    is_t = (fitted.obs["cell_type"] == "T").to_numpy()
    assert roc_auc_score(on[is_t], np.asarray(fitted.obsm["X_tabcbm"])[is_t, 0]) > 0.98


def test_groups_differ_in_its_concept_only_where_it_runs(fitted):
    table = tcb.tl.compare_groups(fitted, "status", sample_key="donor", within="cell_type")
    assert (table.set_index("stratum")["padj"] < 0.05).to_dict() == {"B": False, "T": True}


def test_shares_survive_a_file(fitted, tmp_path):
    fitted.write_h5ad(tmp_path / "fit.h5ad")
    concepts = read_h5ad(tmp_path / "fit.h5ad").uns["tabcbm"]["concepts"]
    assert concepts[["share", "share_of"]].equals(fitted.uns["tabcbm"]["concepts"][["share", "share_of"]])


def test_both_sides_get_their_share():
    evidence = fit(study(0.05, 0.35))["evidence"]
    (row,) = evidence[evidence["cells"] == "some"].to_dict("records")
    shares = {row["group"]: row["share"], row["reference"]: row["reference_share"]}
    assert shares == pytest.approx({"case": 0.05, "control": 0.35}, abs=0.05)


def test_what_the_sums_find_too_is_one_concept_beside_a_change_in_all_cells():
    adata = study(0.4)
    thin_genes(adata, t_cells(adata, "control"), OTHERS, 0.25)
    shares = fit(adata)["concepts"]["share"]
    assert shares.tolist() == pytest.approx([np.nan, 0.4], abs=0.05, nan_ok=True)
    assert_lists(adata, OTHERS, 0)
    assert_lists(adata, PROGRAM, 1)


@pytest.mark.parametrize("genes", [PROGRAM, PROGRAM[:10]])
def test_a_change_in_all_cells_is_no_subpopulation_even_in_the_genes_of_one(genes):
    adata = study(0.2, 0.2)
    thin_genes(adata, t_cells(adata, "control"), genes, 0.2)
    result = fit(adata)
    assert (result["evidence"]["cells"] == "all").all()
    assert result["concepts"]["share"].isna().all()
    assert set(tcb.get.features_df(adata)["feature"]) & names(PROGRAM) <= names(genes)


@pytest.mark.parametrize("depth", [1, 0.3])
def test_a_program_that_both_sides_run_alike_is_tested_and_not_listed(depth):
    evidence = fit(study(0.2, 0.2, depth=depth))["evidence"].set_index("stratum")
    assert evidence.loc["T", "n_programs"] >= 1
    assert not evidence["significant"].any()


@pytest.mark.parametrize("n_cells", [2, 4])
def test_donors_with_a_cell_or_two_of_a_type_have_no_spread_to_test(n_cells):
    result = fit(donors(n_donors=120, n_cells=n_cells))
    assert not result["evidence"]["n_programs"].any()
    assert "share" not in result["concepts"]


def test_one_donors_program_is_not_the_labels():
    adata = donors(n_cells=120)
    cells = (adata.obs["donor"] == "d1").to_numpy() & (np.arange(adata.n_obs) % 6 == 1)
    raise_genes(adata, cells, PROGRAM, 6)
    assert not fit(adata)["evidence"]["significant"].any()


@pytest.mark.parametrize("scaled", [False, True])
def test_logged_and_scaled_values_show_it_too(scaled):
    adata = study(0.2)
    counts = adata.X.toarray()
    logs = np.log1p(1000 * counts / counts.sum(axis=1, keepdims=True))
    adata.X = stats.zscore(logs) if scaled else sparse.csr_matrix(logs)
    assert fit(adata)["concepts"]["share"].tolist() == pytest.approx([0.2], abs=0.05)
    assert_lists(adata, PROGRAM)


def test_runs_agree_on_it_in_a_paired_study():
    adata = study(0.15, paired=True)
    concepts = fit(adata, n_runs=2)["concepts"]
    assert concepts["share"].tolist() == pytest.approx([0.15], abs=0.05)
    assert concepts["stability"].iloc[0] > 0.8


@pytest.mark.parametrize("seed", range(3))
def test_cases_whose_genes_are_each_noisier_run_no_program(seed):
    adata = study(0.0)
    x = adata.X.toarray()
    cases = (adata.obs["status"] == "case").to_numpy()
    rng = np.random.default_rng(seed)
    x[cases] = rng.poisson(x[cases] * rng.gamma(2, 0.5, x[cases].shape))
    adata.X = sparse.csr_matrix(x)
    evidence = fit(adata)["evidence"]
    assert not (evidence["cells"] == "some").any()
