"""Does `tl.compare_groups` hold its 5% error rate when donors get their labels at random?

Each figure is the share of p-values below 0.05, over concepts and dealings of the labels. The label that
a fit was trained on is in ``benchmarks.evidence groups``.
"""

from collections.abc import Iterator
from typing import Any

import anndata as ad
import numpy as np
import pandas as pd

import tabcbm_sc as tcb

from .common import SEEDS, data_file, report

N_DEALINGS = 100
N_DONORS = 40


def simulated_donors(seed: int) -> ad.AnnData:
    """Four cell types, in donors who each have their own level of every gene."""
    rng = np.random.default_rng(seed)
    adata = tcb.datasets.synth_scrna(n_obs=100 * N_DONORS, n_vars=1000, n_types=4, n_activities=0, rng=seed)
    donor = np.arange(adata.n_obs) % N_DONORS
    kept = rng.uniform(0.3, 1, (N_DONORS, adata.n_vars))[donor]
    adata.X = rng.binomial(adata.X.toarray().astype(int), kept).astype(np.float32)
    adata.obs["donor"] = pd.Categorical([f"donor_{one}" for one in donor])
    return adata


def dealt(donors: Any, sizes: tuple[int, int], rng: np.random.Generator) -> dict[str, str]:
    return dict(zip(rng.permutation(donors), np.repeat(["a", "b"], sizes), strict=False))


def labelled(adata: ad.AnnData, groups: dict[str, str]) -> pd.Series:
    return adata.obs["donor"].astype(object).map(groups).astype("category")


def error_rate(adata: ad.AnnData, dealings: Iterator[dict[str, str]], **options: Any) -> dict[str, float]:
    tables = []
    for groups in dealings:
        adata.obs["group"] = labelled(adata, groups)
        tables.append(tcb.tl.compare_groups(adata, "group", sample_key="donor", **options))
    return {
        "error_rate": (pd.concat(tables)["pval"] < 0.05).mean(),
        "any_padj": np.mean([(table["padj"] < 0.05).any() for table in tables]),
    }


def untrained_label(adata: ad.AnnData, designs: list[tuple[int, int]], seed: int) -> Iterator[dict[str, Any]]:
    rng, donors = np.random.default_rng(seed), adata.obs["donor"].cat.categories
    tcb.tl.tabcbm(adata, "cell_type", rng=seed)
    for sizes in designs:
        dealings = (dealt(donors, sizes, rng) for _ in range(N_DEALINGS))
        yield {"test": "another label, {} v {}".format(*sizes), **error_rate(adata, dealings)}


def main() -> None:
    import scanpy as sc

    sc.settings.verbosity = 0  # every call would list the donors that it leaves out
    kang = ad.read_h5ad(data_file("kang2018_ifnb.h5ad"))
    rows = []
    for seed in SEEDS:
        simulated, controls = simulated_donors(seed), kang[kang.obs["condition"] == "ctrl"].copy()
        runs = (
            ("simulated", untrained_label(simulated, [(3, 3), (4, 16), (20, 20)], seed)),
            ("kang controls", untrained_label(controls, [(4, 4)], seed)),
        )
        rows += [{"data": name, "seed": seed, **row} for name, run in runs for row in run]
    report("group_tests", rows, ["data", "test"])


if __name__ == "__main__":
    main()
