"""Small studies whose truth is known."""

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

N_GENES = 600
CHANGED = {f"g{gene}" for gene in range(20)}
_MARKERS = slice(20, 80)  # half for each type
_DONOR_SPREAD = 0.25  # of a gene's log level, which a test by cell mistakes for an effect


def donors(*, n_donors=12, n_cells=60, fold=1.0, only_in=None, paired=False, depth=1.0, seed=0):
    """Donors with levels of their own, two cell types, and a ``status`` that multiplies the CHANGED genes.

    ``depth`` is that of the cases. Odd donors are cases, or if ``paired`` half of each donor's cells.
    """
    rng = np.random.default_rng(seed)
    donor = np.repeat(np.arange(n_donors), n_cells)
    turn = np.tile(np.arange(n_cells), n_donors)
    is_case = (turn // 2 if paired else donor) % 2 == 1
    kind = np.where(turn % 2, "T", "B")
    sample = 2 * donor + is_case

    levels = rng.normal(0, _DONOR_SPREAD, (n_donors, N_GENES))[donor]
    if paired:
        levels += rng.normal(0, _DONOR_SPREAD / 2, (2 * n_donors, N_GENES))[sample]
    means = np.exp(rng.normal(-0.5, 0.7, N_GENES) + levels)
    means[:, _MARKERS] *= np.where((turn % 2)[:, None] == np.arange(60) % 2, 4, 0.2)
    responds = is_case if only_in is None else is_case & (kind == only_in)
    means[:, : len(CHANGED)] *= 2 * np.where(responds, fold, 1)[:, None]
    means *= (np.where(is_case, depth, 1) * rng.lognormal(0, 0.2, len(donor)))[:, None]

    obs = pd.DataFrame({"donor": [f"d{one}" for one in donor], "cell_type": kind})
    obs["status"] = np.where(is_case, "case", "control")
    adata = AnnData(sparse.csr_matrix(rng.poisson(means), dtype=np.float32), obs.rename(index="c{}".format))
    adata.var_names = [f"g{gene}" for gene in range(N_GENES)]
    return adata
