"""Choose genes with NS-Forest's defaults, by the steps of its tutorial.

It needs pandas < 3, so it has an environment of its own.
"""

import sys
import time
from pathlib import Path

import anndata as ad
import nsforest
import pandas as pd
import scanpy as sc


def main(source: Path, target: Path) -> None:
    cells = ad.read_h5ad(source)
    ready = time.perf_counter()
    sc.pp.normalize_total(cells)
    sc.pp.log1p(cells)
    cells.X = cells.X.toarray()  # it reads `to_df`, whose sparse columns are slow
    cells = nsforest.pp.prep_binary_scores(nsforest.pp.prep_medians(cells, "label"), "label")
    found = nsforest.nsforesting.NSForest(cells, "label", output_folder=f"{target.parent}/")
    genes = sorted({gene for genes in found["NSForest_markers"] for gene in genes})
    pd.DataFrame({"gene": genes, "seconds": time.perf_counter() - ready}).to_csv(target)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
