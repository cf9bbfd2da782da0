"""cNMF (Kotliar et al. 2019), run as its tutorial does."""

import contextlib
import sys
import tempfile
from typing import NamedTuple

import pandas as pd
from anndata import AnnData


class Factorisation(NamedTuple):
    usage: pd.DataFrame  # cells × programs
    scores: pd.DataFrame  # genes × programs, as z-scores
    tpm: pd.DataFrame


def cnmf(adata: AnnData, k: int, seed: int = 0, restarts: int = 20, n_genes: int = 2000) -> Factorisation:
    """On two workers, with no restart filtered out."""
    from cnmf import cNMF

    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(sys.stderr):
        counts = f"{folder}/counts.h5ad"
        AnnData(adata.X.astype(float), adata.obs[[]], adata.var[[]]).write_h5ad(counts)
        run = cNMF(folder, "run")
        run.prepare(counts, components=[k], n_iter=restarts, seed=seed, num_highvar_genes=n_genes)
        run.factorize_multi_process(2)
        run.combine()
        run.consensus(k, density_threshold=2.0, show_clustering=False)
        return Factorisation(*run.load_results(k, density_threshold=2.0)[:3])
