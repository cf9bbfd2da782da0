"""Name Kang's condition with the Hallmark sets, and match concepts with the spectra of cNMF."""

from collections.abc import Iterator
from typing import Any

import anndata as ad
import numpy as np

import tabcbm_sc as tcb

from .cnmf_peer import cnmf
from .common import SEEDS, data_file, paper_filters, report


def condition_names() -> Iterator[dict[str, Any]]:
    adata = ad.read_h5ad(data_file("kang2018_ifnb.h5ad"))
    fits = {
        "type and condition": {"label_key": ["cell_type", "condition"]},
        "condition": {"label_key": "condition"},
        "condition within type": {"label_key": "condition", "within": "cell_type"},
    }
    for fit, options in fits.items():
        for seed in SEEDS:
            tcb.tl.tabcbm(adata, rng=seed, **options)
            tcb.tl.enrich(adata, data_file("gene_sets/h.all.v7.0.symbols.gmt"))
            uns = adata.uns["tabcbm"]
            best = uns["alignment"].query("program == 'stim'").nlargest(1, "r").iloc[0]
            padj = uns["enrichment"].groupby("concept")["padj"].min()[best["concept"]]
            name = uns["concepts"]["name"].iloc[best["concept"]]
            yield {"fit": fit, "seed": seed, "name": name, "r": best["r"], "log10_padj": np.log10(padj)}


def cnmf_matches() -> Iterator[dict[str, Any]]:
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
    report("naming", list(condition_names()), ["fit", "name"])
    report("cnmf_matches", list(cnmf_matches()), "spectra")


if __name__ == "__main__":
    main()
