"""Load a model file, and try it before it meets the user's data."""

import os
from typing import Any

import numpy as np

from .._store.model_file import damaged, read_model
from .novelty import novelty


def load_model(path: str | os.PathLike[str]) -> dict[str, Any]:
    """``read_model`` checks the network. Whether the novelty arrays fit it shows by using them."""
    uns = read_model(path)
    rows = np.nan_to_num(uns["model"]["profiles"])  # one row of each class
    try:
        with np.errstate(all="ignore"):
            for present in (np.ones(rows.shape[1], bool), np.arange(rows.shape[1]) > 0):
                scores = novelty(uns["model"], rows, present)
                if scores.shape != (len(rows),) or not np.isfinite(scores).all():
                    raise ValueError("they give no score")
    except (ValueError, LookupError, TypeError) as error:
        raise damaged(path, "the arrays of model/novelty do not suit the model") from error
    return uns
