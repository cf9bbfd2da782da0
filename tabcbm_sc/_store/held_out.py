"""Choose the rows to judge a stored fit on."""

import numpy as np

from .._core.log import announce
from .read import Result

_ENOUGH = 50


def held_out_rows(result: Result, usable: np.ndarray) -> np.ndarray:
    """The numbers of the ``usable`` rows that were not trained on, or of all if those are too few."""
    split = result.adata.obs.get(result.slots("split"))
    held = usable if split is None else usable & (split != "train").to_numpy(bool)
    if held.sum() >= min(_ENOUGH, usable.sum()):
        return np.flatnonzero(held)
    announce(
        f"Only {held.sum()} annotated cells were not trained on, so training cells count too and flatter the "
        "result. Score other cells with `tl.predict` for a fair one."
    )
    return np.flatnonzero(usable)
