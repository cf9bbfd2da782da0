"""The slots that every simulated data set fills."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    import pandas as pd
    from anndata import AnnData


def with_truth(
    x: Any,
    *,
    labels: np.ndarray,
    concepts: np.ndarray,
    masks: np.ndarray,
    names: list[str],
    obs_prefix: str,
    var_prefix: str,
) -> AnnData:
    import pandas as pd
    from anndata import AnnData

    obs_names = [f"{obs_prefix}_{i}" for i in range(x.shape[0])]
    obs = pd.DataFrame({"label": numbered(labels)}, index=obs_names)
    return AnnData(
        x,
        obs=obs,
        var=pd.DataFrame(index=[f"{var_prefix}_{i}" for i in range(x.shape[1])]),
        obsm={"concepts": pd.DataFrame(concepts.astype(np.int32), index=obs.index, columns=names)},
        varm={"concept_masks": masks.astype(bool)},
    )


def numbered(values: np.ndarray, *, prefix: str = "") -> pd.Categorical:
    """Name the integers that occur, in numeric order: as text, 10 would come before 2."""
    import pandas as pd

    present, codes = np.unique(values, return_inverse=True)
    return pd.Categorical.from_codes(codes, [f"{prefix}{value}" for value in present])


def binary_number(bits: np.ndarray) -> np.ndarray:
    """Read each row as an integer, with the first column most significant."""
    return bits @ 2 ** np.arange(bits.shape[1])[::-1]
