"""Does novelty single out a cell type that the reference lacks, and better than low confidence does?

The reference is 80% of the cells, without one type. The query is the other 20%, of all types: as it
is, with a fifth of its genes removed, and with half of its counts.
"""

import anndata as ad
import numpy as np
from sklearn.metrics import roc_auc_score

import tabcbm_sc as tcb

from .common import SEEDS, data_file, hold_out, report

LEFT_OUT = {
    "kang2018_ifnb": ("B", "NK", "CD16 Mono"),
    "zheng2017_sorted_pbmc": ("CD19+ B", "CD56+ NK", "CD14+ Monocyte"),
}


def queries(query: ad.AnnData, seed: int) -> dict[str, ad.AnnData]:
    rng, shallow = np.random.default_rng(seed), query.copy()
    shallow.X.data = rng.binomial(shallow.X.data.astype(int), 0.5).astype(np.float32)
    shallow.X.eliminate_zeros()
    fewer = query[:, rng.random(query.n_vars) >= 0.2].copy()
    return {"whole": query, "80% of genes": fewer, "half depth": shallow}


def main() -> None:
    rows = []
    for name, types in LEFT_OUT.items():
        adata = ad.read_h5ad(data_file(f"{name}.h5ad"))
        for seed in SEEDS:
            training, held = hold_out(adata, seed)
            for left_out in types:
                reference = training[training.obs["cell_type"] != left_out].copy()
                tcb.tl.tabcbm(reference, "cell_type", rng=seed)
                for variant, query in queries(held, seed).items():
                    obs = tcb.tl.predict(query, reference, copy=True).obs
                    unseen, novelty = obs["cell_type"] == left_out, obs["tabcbm_novelty"]
                    rows.append(
                        {
                            "data": name,
                            "query": variant,
                            "left_out": left_out,
                            "seed": seed,
                            "novelty_auc": roc_auc_score(unseen, novelty),
                            "confidence_auc": roc_auc_score(unseen, -obs["tabcbm_confidence"]),
                            "unseen_flagged": (novelty[unseen] > 0.5).mean(),
                            "others_flagged": (novelty[~unseen] > 0.5).mean(),
                        }
                    )
    means = report("novelty", rows, ["data", "query", "left_out"])
    print(f"\n{means.groupby(['data', 'query'], sort=False).mean().round(3).to_string()}")


if __name__ == "__main__":
    main()
