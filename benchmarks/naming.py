"""How often false and true gene sets name concepts, and matches with the spectra of cNMF."""

import argparse
import warnings
from collections.abc import Callable, Iterator
from itertools import product
from typing import Any, Literal

import anndata as ad
import numpy as np
import pandas as pd
import scanpy as sc

import tabcbm_sc as tcb
from tabcbm_sc._data.gene_sets import signed_sets
from tabcbm_sc._data.identity import FeatureNames
from tabcbm_sc._stats.correlation import correlations
from tabcbm_sc._store.enrichment import arrows_of, enrichment_of, is_enriched
from tabcbm_sc._store.read import read

from .cnmf_peer import cnmf
from .common import SEEDS, data_file, paper_filters, report

type Row = dict[str, Any]
type Sets = dict[str, list[str]]
type Label = list[str] | Literal[False]

HALLMARK = "gene_sets/h.all.v7.0.symbols.gmt"
STUDIES = {
    "Kang": ("kang2018_ifnb.h5ad", ["cell_type", "condition"]),
    "Zheng": ("zheng2017_sorted_pbmc.h5ad", ["cell_type"]),
    "mouse": ("mouse_endocrinogenesis.h5ad", ["cell_type"]),
}
# Of processes that neither blood nor the embryo's endocrine pancreas runs (model-labelled).
FOREIGN = ("SPERMATOGENESIS", "MYOGENESIS", "BILE_ACID_METABOLISM", "EPITHELIAL_MESENCHYMAL_TRANSITION")
N_SHUFFLES = 40
N_SHUFFLED_PRIORS = 8
N_LEVELS = 100  # of expression, inside which genes are shuffled
N_MARKERS = 50
N_VARIABLE = 3000
FOLLOWS = 0.5  # the r from which a concept stands for a cell type


def hallmark(adata: ad.AnnData) -> Sets:
    """In the data's own spelling."""
    sets = signed_sets(data_file(HALLMARK), FeatureNames.of(adata.var), np.ones(adata.n_vars, bool))
    members = sets.signs.toarray().T > 0
    return {name: adata.var_names[genes].tolist() for name, genes in zip(sets.names, members, strict=True)}


def shuffled(sets: Sets, means: pd.Series, rng: np.random.Generator) -> Sets:
    genes = means.sort_values().index.to_numpy()
    others = np.concatenate([rng.permutation(level) for level in np.array_split(genes, N_LEVELS)])
    swap = dict(zip(genes, others, strict=True))
    return {f"shuffled {name}": [swap[gene] for gene in members] for name, members in sets.items()}


def mean_counts(adata: ad.AnnData) -> pd.Series:
    return pd.Series(np.asarray(adata.X.mean(axis=0)).ravel(), adata.var_names)


def logged(adata: ad.AnnData) -> ad.AnnData:
    return sc.pp.log1p(sc.pp.normalize_total(adata, copy=True), copy=True)


def by_fisher(adata: ad.AnnData, sets: Sets) -> pd.Series:
    """The rival: by concept, the best set that passes Fisher's test against all usable genes."""
    model = read(adata, "tabcbm").model
    names, signs = signed_sets(sets, model.features, model.usable)
    table = enrichment_of(model, arrows_of(model), signs, np.zeros(len(model.usable)))
    best = table[is_enriched(table)].sort_values("pval").drop_duplicates("concept")
    return pd.Series(np.array(names)[best["gene_set"]], best["concept"])


def by_enrich(adata: ad.AnnData, sets: Sets) -> pd.Series:
    """By concept, the set that names it."""
    tcb.tl.enrich(adata, sets)
    names = adata.uns["tabcbm"]["concepts"]["name"].reset_index(drop=True)
    return names[~names.str.startswith("concept_")].str.replace(r" \(.*\)$", "", regex=True)


def naming_anything(adata: ad.AnnData, means: pd.Series, seed: int) -> Iterator[Row]:
    real = hallmark(adata)
    rng = np.random.default_rng([seed, 1])
    for _ in range(N_SHUFFLES):
        sets = shuffled(real, means, rng)
        yield {
            "named": len(by_enrich(adata, sets)) > 0,
            "enriched": is_enriched(adata.uns["tabcbm"]["enrichment"]).any(),
            "fisher": len(by_fisher(adata, sets)) > 0,
        }


def shuffled_tables(adata: ad.AnnData, label: Label, seed: int) -> Iterator[Row]:
    tcb.tl.tabcbm(adata, label, rng=seed)
    yield from naming_anything(adata, mean_counts(adata), seed)


def scaled_tables(adata: ad.AnnData, label: Label, seed: int) -> Iterator[Row]:
    """The same on scaled values of the variable genes, which no longer show a gene's mean."""
    scaled = logged(adata)
    sc.pp.highly_variable_genes(scaled, n_top_genes=min(N_VARIABLE, adata.n_vars), subset=True)
    sc.pp.scale(scaled, max_value=10)
    tcb.tl.tabcbm(scaled, label, rng=seed)
    yield from naming_anything(scaled, mean_counts(adata)[scaled.var_names], seed)


def priors_of(adata: ad.AnnData) -> pd.DataFrame:
    concepts = adata.uns["tabcbm"]["concepts"].reset_index(drop=True).query("origin == 'gene_set'")
    return concepts.assign(kept=concepts["name"] == concepts["gene_set"])


def false_priors(adata: ad.AnnData, label: Label, seed: int) -> Iterator[Row]:
    real = hallmark(adata)
    rng = np.random.default_rng([seed, 2])
    chosen = {name: real[name] for name in rng.choice(list(real), N_SHUFFLED_PRIORS, replace=False)}
    sets = shuffled(chosen, mean_counts(adata), rng) | {name: real[f"HALLMARK_{name}"] for name in FOREIGN}
    tcb.tl.tabcbm(adata, label, gene_sets=sets, rng=seed)
    priors = priors_of(adata)
    fisher = by_fisher(adata, sets)
    regained = by_enrich(adata, sets)
    for concept, name in priors["gene_set"].items():
        yield {
            "kind": "foreign" if name in FOREIGN else "shuffled",
            "gene_set": name,
            "kept": priors["kept"][concept],
            "after_enrich": regained.get(concept) == name,
            "fisher": fisher.get(concept) == name,
        }


def true_sets(adata: ad.AnnData, label: Label, seed: int) -> Iterator[Row]:
    """Each cell type's markers in half of the cells, for fits of the other half."""
    is_fitted = np.random.default_rng([seed, 3]).permutation(adata.n_obs) % 2 == 0
    others = logged(adata[~is_fitted].copy())
    sc.tl.rank_genes_groups(others, "cell_type", method="t-test_overestim_var", n_genes=N_MARKERS)
    sets = pd.DataFrame(others.uns["rank_genes_groups"]["names"]).to_dict("list")
    adata = adata[is_fitted].copy()
    types = pd.get_dummies(adata.obs["cell_type"]).reindex(columns=list(sets), fill_value=0).to_numpy(float)

    tcb.tl.tabcbm(adata, label, rng=seed)
    r = correlations(adata.obsm["X_tabcbm"], types)
    named, fisher = by_enrich(adata, sets), by_fisher(adata, sets)
    tcb.tl.tabcbm(adata, label, gene_sets=sets, rng=seed)
    priors = priors_of(adata)
    prior_r = np.diag(correlations(adata.obsm["X_tabcbm"], types))
    for position, name in enumerate(sets):
        concept = r[:, position].argmax()
        if r[concept, position] >= FOLLOWS:
            hit = {"named": named.get(concept) == name, "fisher": float(fisher.get(concept) == name)}
            yield {"kind": "enrich", "gene_set": name, **hit}
        kind = "prior that follows its type" if prior_r[position] >= FOLLOWS else "other prior"
        yield {"kind": kind, "gene_set": name, "named": priors["kept"][position]}


def on_studies(measure: Callable[[ad.AnnData, Label, int], Iterator[Row]]) -> list[Row]:
    rows = []
    for (study, (file, label)), has_label, seed in product(STUDIES.items(), (True, False), SEEDS):
        with warnings.catch_warnings(action="ignore"):  # of lost names and empty sets
            found = list(measure(ad.read_h5ad(data_file(file)), label if has_label else False, seed))
        rows += [{"study": study, "label": has_label, "seed": seed, **row} for row in found]
    return rows


def condition_names() -> Iterator[Row]:
    adata = ad.read_h5ad(data_file("kang2018_ifnb.h5ad"))
    fits: dict[str, dict[str, Any]] = {
        "type and condition": {"label_key": ["cell_type", "condition"]},
        "condition": {"label_key": "condition"},
        "condition within type": {"label_key": "condition", "within": "cell_type"},
    }
    for fit, options in fits.items():
        for seed in SEEDS:
            tcb.tl.tabcbm(adata, rng=seed, **options)
            tcb.tl.enrich(adata, data_file(HALLMARK))
            uns = adata.uns["tabcbm"]
            best = uns["alignment"].query("program == 'stim'").nlargest(1, "r").iloc[0]
            padj = uns["enrichment"].groupby("concept")["padj"].min()[best["concept"]]
            name = uns["concepts"]["name"].iloc[best["concept"]]
            yield {"fit": fit, "seed": seed, "name": name, "r": best["r"], "log10_padj": np.log10(padj)}


def cnmf_matches() -> Iterator[Row]:
    """A pair is right if the same program's usage follows the concept's score best."""
    adata = paper_filters(tcb.datasets.synth_scrna(n_obs=2500, n_vars=3000, n_types=5))
    tcb.tl.tabcbm(adata, "label", n_concepts=6)
    usage, z_scores, tpm = cnmf(adata, 6, restarts=10, n_genes=1000)
    scores = tcb.get.scores_df(adata)
    follows = scores.apply(lambda score: str(usage.corrwith(score).idxmax()))
    for name, table in {"z-scores": z_scores, "TPM": tpm}.items():
        pairs = tcb.tl.match_concepts(adata, table)
        right = (pairs["concept_b"] == pairs["concept_a"].map(follows)).sum()
        yield {"spectra": name, "right": right, "of": len(pairs), **pairs[["loading_r", "jaccard"]].median()}


def main() -> None:
    by_fit = ["study", "label"]
    parts = {
        "shuffled": lambda: report("names_shuffled", on_studies(shuffled_tables), by_fit),
        "scaled": lambda: report("names_scaled", on_studies(scaled_tables), by_fit),
        "priors": lambda: report("names_false_priors", on_studies(false_priors), ["kind", *by_fit]),
        "true": lambda: report("names_true", on_studies(true_sets), ["kind", *by_fit]),
        "condition": lambda: report("naming", list(condition_names()), ["fit", "name"]),
        "cnmf": lambda: report("cnmf_matches", list(cnmf_matches()), "spectra"),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=list(parts), help="by default, all")
    for part in parser.parse_args().parts or parts:
        parts[part]()


if __name__ == "__main__":
    main()
