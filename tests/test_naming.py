"""Enrichment, gene lists on disk, and matching of concepts."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import tabcbm_sc as tcb
from tabcbm_sc._stats.enrichment import readable

QUICK = tcb.Config(steps=60, embedding_size=0)
SYMBOLS = np.array([f"G{one}" for one in range(150)])
SETS = {"HALLMARK_FIRST_PROGRAM": SYMBOLS[:20], "b/c": SYMBOLS[20:40], "third": SYMBOLS[40:60]}
SETS = {name: genes.tolist() for name, genes in SETS.items()}


def fit(seed):
    """Three types that each raise twenty genes. The last thirty genes are not usable."""
    kind = np.arange(300) % 3
    counts = np.random.default_rng(seed).poisson(1 + 4 * (np.arange(150) // 20 == kind[:, None]))
    adata = ad.AnnData(counts.astype("f4"))
    adata.obs_names, adata.var_names = [f"c{seed}_{i}" for i in range(300)], [f"ENSG{i}" for i in range(150)]
    adata.obs["label"], adata.var["symbol"] = pd.Categorical(kind), SYMBOLS
    options = {"gene_symbols": "symbol", "mask_var": np.arange(150) < 120, "config": QUICK}
    return tcb.tl.tabcbm(adata, "label", n_concepts=3, copy=True, rng=seed, **options)


@pytest.fixture(scope="module")
def fitted():
    return fit(0)


@pytest.fixture
def adata(fitted):
    return fitted.copy()


def names(adata):
    """In the order of the types."""
    order = adata.obsm["X_tabcbm"][:3].argmax(axis=1)
    return adata.uns["tabcbm"]["concepts"]["name"].iloc[order].tolist()


def rename(adata, new):
    concepts = adata.uns["tabcbm"]["concepts"]
    concepts["name"] = concepts["name"].replace(dict(zip(names(adata), new, strict=False)))


def test_among_few_genes_enrichment_is_fishers_test_on_the_usable_ones(adata):
    tcb.tl.enrich(adata, SETS | {"half usable": SYMBOLS[[0, 1, 2, 130, 131]]})
    assert names(adata) == ["First program", "b/c", "third"]
    table, listed = adata.uns["tabcbm"]["enrichment"], tcb.get.features_df(adata, "First program")
    assert {"concept", "gene_set", "overlap", "pval", "padj"} <= set(table)
    row = table[table["gene_set"] == "half usable"].nsmallest(1, "pval").iloc[0]
    n_up = (listed["loading"] > 0).sum()
    assert row[["overlap", "expected", "set_share"]].tolist() == pytest.approx([3, 3 * n_up / 120, 1])
    assert row["pval"] == pytest.approx(
        stats.fisher_exact([[3, n_up - 3], [0, 120 - n_up]], alternative="greater").pvalue
    )
    np.testing.assert_allclose(table["padj"], stats.false_discovery_control(table["pval"]))


def test_every_form_of_gene_sets_agrees(adata, tmp_path):
    gmt = "".join("\t".join([name, "", *genes]) + "\r\n" for name, genes in SETS.items())
    (tmp_path / "sets.gmt").write_text(gmt, "utf-8-sig")
    long = pd.Series(SETS).explode().rename_axis("source").reset_index(name="target")
    by_id = {name: [gene.replace("G", "ENSG") for gene in genes] for name, genes in SETS.items()}
    expected = tcb.tl.enrich(adata, SETS, copy=True).uns["tabcbm"]["enrichment"]
    for sets in (tmp_path / "sets.gmt", long, by_id):
        found = tcb.tl.enrich(adata[:, :10], sets, copy=True).uns["tabcbm"]["enrichment"]
        pd.testing.assert_frame_equal(
            found.sort_values(["concept", "gene_set"], ignore_index=True),
            expected.sort_values(["concept", "gene_set"], ignore_index=True),
        )
    assert "enrichment" not in adata.uns["tabcbm"]


def test_names_are_unique_and_each_call_starts_afresh(adata, tmp_path):
    plain = names(adata)
    tcb.tl.scores_to_obs(adata)
    tcb.tl.enrich(adata, SETS)
    assert {"First program", "b|c"} <= set(adata.obs)
    assert not set(plain) & set(adata.obs)
    adata.write_h5ad(tmp_path / "named.h5ad")
    adata = ad.read_h5ad(tmp_path / "named.h5ad")
    tcb.tl.enrich(adata, {"wide": SYMBOLS[:40]})
    assert sorted(name[:7] for name in names(adata)[:2]) == ["wide", "wide (G"]
    assert names(adata)[2] == plain[2]


def test_the_users_names_stay_and_weak_evidence_names_nothing(adata):
    plain = names(adata)
    rename(adata, ["mine"])
    tcb.tl.enrich(adata, SETS | {"b/c": SYMBOLS[20:22]})
    assert names(adata) == ["mine", plain[1], "third"]
    tcb.tl.enrich(adata, SETS, direction="down")
    assert "third" not in names(adata)


def test_a_view_leaves_its_parent(adata):
    view, plain = adata[:50], names(adata)
    tcb.tl.enrich(view, SETS)
    assert (names(view)[2], names(adata)) == ("third", plain)


def test_absent_genes(adata):
    with pytest.warns(UserWarning, match="Dropped 1 gene sets.*'mouse'"):
        tcb.tl.enrich(adata, SETS | {"mouse": ["g1"]})
    with pytest.raises(ValueError, match="Check the species"):
        tcb.tl.enrich(adata, {"mouse": ["g1"]})
    with pytest.raises(FileNotFoundError, match="no file"):
        tcb.tl.enrich(adata, "absent.gmt")
    with pytest.raises(ValueError, match="`direction`"):
        tcb.tl.enrich(adata, SETS, direction="left")
    assert names(adata)[2] == "third"


def test_readable_names():
    assert readable("HALLMARK_TNFA_SIGNALING_VIA_NFKB") == "TNFA signaling via NFKB"
    assert readable("my_SET") == "my_SET"


def test_the_condition_in_kang_is_named_for_interferon(data_file):
    adata = ad.read_h5ad(data_file("kang2018_ifnb.h5ad"))[::3].copy()
    tcb.tl.tabcbm(adata, "condition", n_concepts=1, config=QUICK)
    tcb.tl.enrich(adata, data_file("gene_sets/h.all.v7.0.symbols.gmt"))
    assert adata.uns["tabcbm"]["concepts"]["name"].iloc[0].startswith("Interferon")
    assert adata.uns["tabcbm"]["enrichment"]["padj"].iloc[0] < 1e-10


def read_gmt(path):
    return {line.split("\t")[0]: line.split("\t")[2:] for line in path.read_text("utf-8").splitlines()}


def test_gmt_lists_symbols_from_the_most_raised(adata, tmp_path):
    path, table = tmp_path / "lists.gmt", tcb.get.features_df(adata)
    tcb.io.write_gmt(adata[:, :5], path)
    assert read_gmt(path) == table[table["loading"] > 0].groupby("concept")["feature"].agg(list).to_dict()
    with pytest.raises(FileExistsError, match="overwrite=True"):
        tcb.io.write_gmt(adata, path)
    adata.uns["tabcbm"]["model"]["loadings"] = -np.abs(adata.uns["tabcbm"]["model"]["loadings"])
    before = read_gmt(path)
    with pytest.raises(ValueError, match="No concept lists a gene"):
        tcb.io.write_gmt(adata, path, overwrite=True)
    assert read_gmt(path) == before
    tcb.io.write_gmt(adata, path, direction="down", overwrite=True)
    assert sum(map(len, read_gmt(path).values())) == len(table)


def test_names_stay_text_in_a_gmt(adata, tmp_path):
    rename(adata, ["=1+1", "é\tb", "é\nb"])
    tcb.io.write_gmt(adata, tmp_path / "lists.gmt")
    assert sorted(name[:5] for name in read_gmt(tmp_path / "lists.gmt")) == ["'=1+1", "é b", "é b ("]


def pairs(table, adata):
    return table.set_index("concept_a").loc[names(adata)]


def test_fits_on_other_cells_match_by_their_genes(adata):
    other = fit(1)
    table = pairs(tcb.tl.match_concepts(adata, other[:, ::-1]), adata)
    assert table["concept_b"].tolist() == names(other)
    assert table["score_r"].isna().all()
    assert table[["loading_r", "jaccard"]].min(axis=None) > 0.6
    tcb.tl.predict(rescored := ad.AnnData(adata.X, adata.obs[[]], adata.var[[]])[::-1].copy(), other)
    assert tcb.tl.match_concepts(adata, rescored)["score_r"].min() > 0.9


def test_spectra_and_lists_match(adata):
    lists = pd.DataFrame({name: np.isin(SYMBOLS, genes) for name, genes in SETS.items()}, SYMBOLS)
    # As in cNMF's spectra, highly expressed genes lead every program.
    spectra = (1 + 3 * lists).mul(np.where(np.arange(150) % 60 > 54, 500, 1), axis=0)
    for programs in (lists, spectra, lists - 0.1):
        table = pairs(tcb.tl.match_concepts(adata, programs.iloc[::-1, ::-1]), adata)
        assert table["concept_b"].tolist() == list(SETS)
        assert table["jaccard"].min() > 0.6
    assert len(tcb.tl.match_concepts(adata, lists[["third"]])) == 1
    for programs, message in (
        (lists.T, "Pass `b.T`"),
        (lists.reset_index(), "must hold numbers"),
        (lists.rename(index=str.lower), "letter case"),
    ):
        with pytest.raises(ValueError, match=message):
            tcb.tl.match_concepts(adata, programs)
