"""The slots that every simulated data set fills."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import pandas as pd
    from anndata import AnnData
    from scipy import sparse


def with_truth(
    x: np.ndarray | sparse.csr_matrix,
    *,
    labels: np.ndarray,
    is_on: np.ndarray,
    masks: np.ndarray,
    names: list[str],
    obs_prefix: str,
    var_prefix: str,
) -> AnnData:
    """``is_on`` is rows × true programs, ``masks`` features × programs, and ``names`` names the programs."""
    import pandas as pd
    from anndata import AnnData

    n_obs, n_vars = x.shape
    obs_names = pd.Index([f"{obs_prefix}_{row}" for row in range(n_obs)])
    var_names = pd.Index([f"{var_prefix}_{column}" for column in range(n_vars)])
    return AnnData(
        x,
        obs=pd.DataFrame({"label": numbered(labels)}, index=obs_names),
        var=pd.DataFrame(index=var_names),
        obsm={"concepts": pd.DataFrame(is_on.astype(np.int32), index=obs_names, columns=names)},
        varm={"concept_masks": masks.astype(bool)},
    )


def numbered(values: np.ndarray, *, prefix: str = "") -> pd.Categorical:
    """Name the integers that occur, in numeric order: as text, 10 would come before 2."""
    import pandas as pd

    present, codes = np.unique(values, return_inverse=True)
    return pd.Categorical.from_codes(codes, [f"{prefix}{value}" for value in present])


def binary_number(bits: np.ndarray) -> np.ndarray:
    """Read each row as an integer, with the first column most significant."""
    place_values = 2 ** np.arange(bits.shape[1])[::-1]
    return bits @ place_values
