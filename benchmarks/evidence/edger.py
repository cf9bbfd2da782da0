"""edgeR's genes for pseudobulk studies, kept in ``results/edger`` under a digest of the input."""

import hashlib
import json
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from ..common import RESULTS
from .study import Pseudobulk

FDR = 0.05  # over all cell types together, and the default of `tl.tabcbm`
_SCRIPT = Path(__file__).with_suffix(".R")
_CACHE = RESULTS / "edger"


class Sums(NamedTuple):
    counts: bytes  # samples × genes, as 32-bit integers
    samples: str  # the CSV table that the script describes
    genes: pd.Index


class Finding(NamedTuple):
    genes: set[str]  # significant in any cell type
    seconds: float  # without summing cells and starting R


def summed(cells: AnnData, design: Pseudobulk) -> Sums:
    obs = cells.obs
    strata = obs["cell_type"].astype(str) if design.by_type else pd.Series("all", obs.index)
    keys = [strata, *(obs[column].astype(str) for column in design.sample)]
    sample_of_cell = obs.groupby(keys).ngroup().to_numpy()
    membership = sparse.csr_matrix((np.ones(cells.n_obs), (sample_of_cell, np.arange(cells.n_obs))))
    counts = (membership @ cells.X).toarray().astype(np.int32)

    columns = pd.DataFrame({"stratum": strata, "tested": obs[design.tested]})
    for position, column in enumerate(design.adjusted_for):
        # The prefix keeps R from reading numbered donors as a quantity.
        columns[f"factor_{position}"] = "level_" + obs[column].astype(str)
    _, first_cells = np.unique(sample_of_cell, return_index=True)
    return Sums(counts.tobytes(), columns.iloc[first_cells].to_csv(index=False), cells.var_names)


def findings(studies: Sequence[Sums]) -> list[Finding]:
    """One R process tests all the studies that are not in the cache."""
    paths = [_CACHE / f"{_digest(sums)}.json" for sums in studies]
    missing = {path: sums for path, sums in zip(paths, studies, strict=True) if not path.exists()}
    if missing:
        _fill_cache(missing)
    entries = [json.loads(path.read_text()) for path in paths]
    return [Finding(set(entry["genes"]), entry["seconds"]) for entry in entries]


def _digest(sums: Sums) -> str:
    text = json.dumps([_SCRIPT.read_text(), FDR, sums.samples, list(sums.genes)])
    return hashlib.sha256(text.encode() + sums.counts).hexdigest()


def _fill_cache(missing: dict[Path, Sums]) -> None:
    if shutil.which("Rscript") is None:
        raise SystemExit("R is missing. Install r-bioc-edger and r-cran-statmod, or pass --no-edger.")
    _CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        folders = {path: Path(scratch) / path.stem for path in missing}
        for path, folder in folders.items():
            folder.mkdir()
            (folder / "counts.bin").write_bytes(missing[path].counts)
            (folder / "samples.csv").write_text(missing[path].samples)
        subprocess.run(["Rscript", _SCRIPT, *folders.values()], check=True)
        for path, folder in folders.items():
            path.write_text(json.dumps(_read_entry(folder, missing[path].genes)))


def _read_entry(folder: Path, genes: pd.Index) -> dict[str, object]:
    table = pd.read_csv(folder / "pvalues.csv", dtype={"gene": int, "padj": float})
    significant = table.loc[table["padj"] <= FDR, "gene"].unique()
    return {"genes": sorted(genes[significant]), "seconds": float((folder / "seconds.txt").read_text())}
