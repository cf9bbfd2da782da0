"""Simulated files in the layouts of the real ones. They exercise the vignettes' code and show nothing."""

from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

import tabcbm_sc as tcb

_INTERFERON_GENES = ["ISG15", "ISG20", "IFI6", "IFIT1", "IFIT3", "MX1", "OAS1", "RSAD2"]


def kang(path: Path) -> None:
    """With the column names of the full download."""
    cells = tcb.datasets.synth_scrna(n_obs=1600, n_vars=1000, n_types=4, activity_fraction=0.5)
    # Some gene set of the vignette must occur in the data.
    rise = cells.varm["concept_factors"][:, -1]
    strongest = np.argsort(-(rise - 1) * np.asarray(cells.X.mean(axis=0)).ravel())
    genes = cells.var_names.to_numpy(copy=True)
    genes[strongest[: len(_INTERFERON_GENES)]] = _INTERFERON_GENES
    obs = cells.obs[["cell_type"]].assign(
        label=np.where(cells.obs["activity"], "stim", "ctrl"),
        replicate=[f"patient_{row % 8}" for row in range(cells.n_obs)],
    )
    AnnData(cells.X, obs=obs, var=pd.DataFrame(index=genes)).write_h5ad(path)


def higgs(path: Path) -> None:
    features, label = _table(n_obs=20_000, n_features=28)
    features.insert(0, "label", label.astype(int))
    features.to_csv(path, header=False, index=False)


def fico(path: Path) -> None:
    features, label = _table(n_obs=2000, n_features=23)
    features = (50 + 10 * features).round().astype(int)
    features.iloc[::20, :3] = [-9, -8, -7]
    features.assign(RiskPerformance=np.where(label, "Good", "Bad")).to_csv(path, index=False)


def _table(n_obs: int, n_features: int) -> tuple[pd.DataFrame, pd.Series]:
    rows = tcb.datasets.synth_linear(n_obs=n_obs)
    return rows[:, :n_features].to_df().round(3), rows.obsm["concepts"].any(axis=1)


WRITERS = {"kang2018_ifnb.h5ad": kang, "higgs_sample.csv.gz": higgs, "heloc_dataset_v1.csv": fico}
