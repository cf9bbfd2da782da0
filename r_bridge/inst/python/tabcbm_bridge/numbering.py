"""R counts from 1 and Python from 0, in positions and in the default names of concepts."""

import numpy as np
import pandas as pd
from anndata import AnnData

from tabcbm_sc._store.proposals import column_names, is_proposals
from tabcbm_sc._store.read import model_in, read_uns
from tabcbm_sc._store.slots import Uns

PYTHON_FIRST = 0
R_FIRST = 1
# Whole numbers in columns of these names are positions.
_POSITIONS = ("concept", "proposal", "fold", "trial")


def counted_from_one(value: object) -> object:
    """Shift the positions in a table. A series becomes a dict, which R reads with its names."""
    if isinstance(value, pd.Series):
        return value.to_dict()
    if not isinstance(value, pd.DataFrame):
        return value
    positions = [name for name in _POSITIONS if name in value and value[name].dtype.kind in "iu"]
    shifted = {name: value[name].astype(np.int32) + R_FIRST for name in positions}
    return value.assign(**shifted)


def renumber(adata: AnnData, key: str, *, first: int) -> None:
    """Make the default names count from ``first``: ``concept_0`` in Python is ``concept_1`` in R."""
    if is_proposals(adata.uns[key]):
        adata.uns[key] = _renumbered_proposals(adata.uns[key], first)
    else:
        adata.uns[key] = _renumbered_fit(read_uns(adata, key), key, first)


def _renumbered_proposals(uns: Uns, first: int) -> Uns:
    table = uns["table"]
    given = table["name"][table["given"]].unique().tolist()
    names = column_names(table["proposal"], table["concept"], given, first=first)
    return {**uns, "table": table.assign(name=names)}


def _renumbered_fit(uns: Uns, key: str, first: int) -> Uns:
    if "edits" in uns:  # its names no longer follow the positions, and its record cites them
        return uns
    n_supervised = model_in(uns, key).params.n_supervised
    names = _concept_names(uns["concepts"]["name"], n_supervised, first)
    renumbered = {**uns, "concepts": uns["concepts"].assign(name=names)}
    if "naming" in uns:
        renumbered["naming"] = uns["naming"].apply(_concept_names, n_supervised=n_supervised, first=first)
    return renumbered


def _concept_names(names: pd.Series, n_supervised: int, first: int) -> np.ndarray:
    """Supervised concepts keep the names of their annotations. If a name would repeat, all stay."""
    other_first = PYTHON_FIRST if first == R_FIRST else R_FIRST
    renamed = list(names)
    for position in range(n_supervised, len(renamed)):
        if renamed[position] == f"concept_{position + other_first}":
            renamed[position] = f"concept_{position + first}"
    is_unique = len(set(renamed)) == len(renamed)
    return np.array(renamed if is_unique else names, object)
