"""Notice tables that were joined after their categories had become codes.

Each table numbers its own categories, and ``anndata.concat`` keeps the names of one table at most.
So every row carries a digest of the names that its codes stand for.
"""

import json
from zlib import crc32

import numpy as np
import pandas as pd
from anndata import AnnData

from .storage import loaded
from .table import CATEGORIES, SPECIAL_VALUES, is_marked_table, listed

# In `obsm` and in `var`.
DIGEST = "table_codes"


def mark_codes(adata: AnnData) -> None:
    coded = _coded_columns(adata.var)
    if coded:
        digest = crc32(json.dumps(coded, sort_keys=True).encode())
        adata.obsm[DIGEST] = np.full((adata.n_obs, 1), digest, np.int64)
        adata.var[DIGEST] = digest


def check_codes(adata: AnnData, var: pd.DataFrame) -> None:
    """Refuse rows whose codes are not those that ``var`` describes."""
    if DIGEST not in adata.obsm or (is_marked_table(var) and not _coded_columns(var)):
        return
    digests = np.asarray(loaded(adata.obsm[DIGEST]))
    if not np.isin(digests, var.get(DIGEST, [])).all():
        raise ValueError(
            "These rows come from `pp.from_dataframe`, but `var` no longer says what their codes stand for, "
            "as happens in `anndata.concat`. Join the DataFrames with `pandas.concat` instead, and pass the "
            "whole to `pp.from_dataframe`."
        )


def _coded_columns(var: pd.DataFrame) -> dict[str, object]:
    described = zip(var.index, listed(var, CATEGORIES), listed(var, SPECIAL_VALUES), strict=True)
    return {name: [categories, special] for name, categories, special in described if categories or special}
