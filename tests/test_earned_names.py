"""A gene set names a concept only if the concept is that set."""

from itertools import combinations, product

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from helpers import QUICK
from scipy import sparse, stats

import tabcbm_sc as tcb
from tabcbm_sc._data.gene_sets import read_gene_sets, signed_sets
from tabcbm_sc._data.identity import FeatureNames
from tabcbm_sc._stats.enrichment import over_representation, strata_by_level

GENES = np.array([f"GENE{one}" for one in range(600)])
FIRST, SECOND, THIRD = (GENES[start : start + 20].tolist() for start in (0, 20, 40))
LOWERED = GENES[60:70].tolist()
# Half of the highly expressed genes, and so half of every program.
ABUNDANT = GENES[:150:2].tolist()


def cells():
    """Three types raise twenty of the 150 highly expressed genes each. The first lowers ten as well."""
    kind = np.arange(300) % 3
    means = np.tile(np.where(np.arange(600) < 150, 4.0, 0.2), (300, 1))
    means[np.arange(600) // 20 == kind[:, None]] *= 3
    means[kind == 0, 60:70] /= 8
    adata = ad.AnnData(np.random.default_rng(0).poisson(means).astype("f4"))
    adata.var_names = GENES
    adata.obs["label"] = pd.Categorical(kind)
    return adata


def fit(adata, label="label", **options):
    return tcb.tl.tabcbm(adata, label, **{"n_concepts": 3, "config": QUICK, "copy": True} | options)


@pytest.fixture(scope="module")
def fitted():
    return fit(cells())


def names(adata, sets, **options):
    """In the order of the types, and None for a plain name."""
    named = tcb.tl.enrich(adata, sets, copy=True, **options)
    order = named.obsm["X_tabcbm"][:3].argmax(axis=1)
    found = named.uns["tabcbm"]["concepts"]["name"].iloc[order]
    return [None if name.startswith("concept_") else name for name in found]


def weighted(weights):
    return pd.DataFrame({"source": "path", "target": list(weights), "weight": list(weights.values())})


def signs(sets, symbols, usable=None):
    usable = np.ones(len(symbols), bool) if usable is None else np.array(usable)
    found = signed_sets(sets, FeatureNames.plain(pd.Index(symbols)), usable)
    return dict(zip(found.names, found.signs.toarray().T.tolist(), strict=True))


def test_the_p_value_counts_every_list_of_like_genes():
    strata = np.repeat([0, 1, 2], [6, 5, 4])
    listed = np.isin(np.arange(15), [0, 1, 2, 6, 7, 11])
    sets = np.random.default_rng(0).random((15, 40)) < np.linspace(0, 1, 40)
    table = over_representation(sparse.csr_array(listed[:, None]), sparse.csr_array(sets), strata)
    draws = product(combinations(range(6), 3), combinations(range(6, 11), 2), combinations(range(11, 15), 1))
    overlaps = np.array([sets[list(sum(draw, ()))].sum(axis=0) for draw in draws])
    np.testing.assert_allclose(table["pval"], (overlaps >= sets[listed].sum(axis=0)).mean(axis=0))
    np.testing.assert_allclose(table["expected"], overlaps.mean(axis=0))


def test_tiny_p_values_are_exact_and_equal_levels_share_a_stratum():
    genes = np.arange(20_000)[:, None]
    one = strata_by_level(np.zeros(len(genes)))
    table = over_representation(sparse.csr_array(genes < 80), sparse.csr_array(abs(genes - 120) < 100), one)
    np.testing.assert_allclose(table["pval"], stats.hypergeom.sf(58, 20_000, 199, 80), rtol=1e-6)


def test_a_set_of_highly_expressed_genes_names_nothing(fitted):
    assert names(fitted, {"abundant": ABUNDANT}) == [None] * 3
    assert names(fitted, {"abundant": ABUNDANT, "second": SECOND}) == [None, "second", None]


def test_scaled_values_still_tell_which_genes_are_alike():
    adata = cells()
    sc.pp.log1p(adata)
    sc.pp.scale(adata)
    adata = fit(adata, preprocess="scaled", gene_sets={"third": THIRD})
    assert names(adata[:, ::-1], {"abundant": ABUNDANT, "second": SECOND}) == [None, "second", "third"]
    adata.X = None
    with pytest.warns(UserWarning, match="like expression"):
        assert names(adata, {"second": SECOND})[1] == "second"


def test_a_significant_sliver_of_a_list_is_no_name(fitted):
    sets = {"sliver": [*FIRST[:5], *GENES[200:300]]}
    adata = tcb.tl.enrich(fitted, sets, direction="both", copy=True)
    assert adata.uns["tabcbm"]["enrichment"]["padj"].min() < 0.01
    assert names(fitted, sets, direction="both") == [None] * 3
    assert names(fitted, {"markers": SECOND[:4]}, direction="both") == [None, "markers", None]


def test_negative_weights_name_the_opposite_direction(fitted):
    repressed = weighted(dict.fromkeys(SECOND, -0.3))
    assert names(fitted, repressed) == [None] * 3
    assert names(fitted, repressed, direction="down") == [None, "path down", None]
    assert names(fitted, repressed, direction="both") == [None, "path down", None]


def test_mixed_weights_count_each_gene_by_its_sign(fitted):
    weights = dict.fromkeys(FIRST[:6], 2.0) | dict.fromkeys(LOWERED, -1.0)
    assert names(fitted, weighted(weights)) == ["path", None, None]
    best = (
        tcb.tl.enrich(fitted, {"path": weights}, copy=True).uns["tabcbm"]["enrichment"].nsmallest(1, "pval")
    )
    assert best["overlap"].item() > 10
    torn = dict.fromkeys(SECOND[:10], 1) | dict.fromkeys(SECOND[10:], -1)
    assert names(fitted, weighted(torn)) == [None] * 3


def test_weights_are_read_or_refused():
    table = weighted({"A": 0.1, "B": -5, "C": 0}).set_axis([7, 7, 7])
    for sets in (table, table.rename(columns={"weight": "mor"}), {"path": {"A": 0.1, "B": -5, "C": 0}}):
        assert signs(sets, ["A", "B", "C"]) == {"path": [1, -1, 0]}
    for bad in (np.nan, "up"):
        with pytest.raises(ValueError, match="weights in the column 'weight' must be numbers"):
            signs(weighted({"A": 1, "B": bad}), ["A", "B"])
    with pytest.raises(TypeError, match="'path' must be a list of genes"):
        signs({"path": None}, ["A"])


def test_a_prior_starts_from_its_positive_weights():
    features, usable = FeatureNames.plain(pd.Index(["A", "B"])), np.ones(2, bool)
    with pytest.warns(UserWarning, match="negative weights: 'off'"):
        priors = read_gene_sets({"mixed": {"A": 1, "B": -1}, "off": {"A": -1}}, features, usable)
    assert priors.to_dict("list") == {"mixed": [True, False]}
    with pytest.raises(ValueError, match="positive weight"):
        read_gene_sets({"off": {"A": -1}}, features, usable)


def test_nested_sets_keep_their_keys_unless_two_are_alike(fitted):
    sets = {"global": {"stress": FIRST}, "B": {"own": SECOND}, "T": {"own": THIRD}, "NK": {}}
    assert names(fitted, sets) == ["stress", "B: own", "T: own"]


def test_another_species_case_names_concepts(fitted, caplog):
    assert names(fitted, {"mouse": [gene.capitalize() for gene in THIRD]}) == [None, None, "mouse"]
    assert "20 genes of `gene_sets` in another letter case" in caplog.text


def test_case_still_tells_genes_apart():
    fly = ["dl", "Dl", "h", "wg", "en", "Ser"]
    assert signs({"own": ["Dl", "H", "wg"]}, fly) == {"own": [0, 1, 0, 1, 0, 0]}
    assert signs({"own": ["Dl", "wg"]}, fly, [True, False, *[True] * 4]) == {"own": [0, 0, 0, 1, 0, 0]}
    mixed = {"upper": ["DL", "WG", "EN", "SER"], "own": ["dl", "h", "H"], "other": ["Dl", "WG"]}
    assert signs(mixed, fly) == {
        "upper": [0, 0, 0, 1, 1, 1],
        "own": [1, 0, 1, 0, 0, 0],
        "other": [0, 1, 0, 0, 0, 0],
    }


def test_an_idle_prior_has_no_name_though_it_lists_its_genes(tmp_path):
    sets = {"idle": GENES[300:400].tolist(), "second": SECOND[:12]}
    with pytest.warns(UserWarning, match="plain names: 'idle'\\."):
        adata = fit(cells(), gene_sets=sets, n_concepts=4)
    adata.write_h5ad(tmp_path / "fit.h5ad")
    adata = ad.read_h5ad(tmp_path / "fit.h5ad")
    concepts = adata.uns["tabcbm"]["concepts"]
    assert concepts["name"].tolist() == ["concept_0", "second", "concept_2", "concept_3"]
    assert concepts["gene_set"].tolist() == ["idle", "second", "", ""]
    assert concepts["overlap"].tolist()[1:] == [12, 0, 0]
    assert concepts["overlap"].iloc[0] == len(concepts["shared_genes"].iloc[0].split("; ")) >= 3
    assert "'idle'" in adata.uns["tabcbm"]["warnings"][0]
    tcb.tl.enrich(adata, {"the same genes": sets["idle"]})
    assert adata.uns["tabcbm"]["concepts"]["name"].tolist()[:2] == ["concept_0", "second"]


def test_a_prior_that_takes_a_program_by_a_few_genes_leaves_it_to_a_better_set():
    sets = {"concept_0": FIRST, "wide": [*SECOND[:5], *GENES[200:230]]}
    with pytest.warns(UserWarning, match="plain names: 'wide'"):
        adata = fit(cells(), False, gene_sets=dict(reversed(sets.items())))
    assert adata.uns["tabcbm"]["concepts"]["name"].tolist() == ["concept_3", "concept_0", "concept_2"]
    assert adata.uns["tabcbm"]["concepts"]["overlap"].iloc[0] == 5
    tcb.tl.enrich(adata, {"wide": sets["wide"], "second": SECOND})
    assert adata.uns["tabcbm"]["concepts"]["name"].iloc[0] == "second"


def test_a_group_of_columns_must_be_most_of_its_concept():
    values = np.random.default_rng(0).normal(size=(300, 12))
    table = pd.DataFrame(values, columns=list("abcdefghijkl")).assign(label=values[:, :4].sum(axis=1) > 0)
    adata = tcb.pp.from_dataframe(table, obs_keys="label")
    with pytest.warns(UserWarning, match="plain names: 'idle'"):
        adata = fit(adata, gene_sets={"used": list("abcd"), "idle": list("kl")}, n_concepts=2)
    assert adata.uns["tabcbm"]["concepts"]["name"].tolist() == ["used", "concept_1"]
