"""Resolve the argument ``cells``."""

import numpy as np
import pandas as pd

from ..._core.args import listing


def cell_positions(names: pd.Index, cells: object) -> np.ndarray:
    """The rows that names, positions, a slice or a mask stand for. ``None`` is all of them."""
    chosen = _as_index(cells, len(names))
    if pd.api.types.is_bool_dtype(chosen):
        _check_mask(cells, chosen, names)
        chosen = pd.Index(np.flatnonzero(chosen.to_numpy(bool)))
    if chosen.empty:
        raise ValueError("`cells` selects no cell.")
    if pd.api.types.is_numeric_dtype(chosen):
        return _by_position(chosen, len(names))
    return _by_name(chosen, names)


def _as_index(cells: object, n_cells: int) -> pd.Index:
    if cells is None:
        cells = slice(None)
    if isinstance(cells, slice):
        return pd.Index(np.arange(n_cells)[cells])
    if not pd.api.types.is_list_like(cells):
        cells = [cells]
    return pd.Index(cells).infer_objects()


def _check_mask(given: object, mask: pd.Index, names: pd.Index) -> None:
    if len(mask) != len(names) or mask.hasnans:
        raise ValueError(f"`cells`: a mask needs True or False for each of the {len(names)} cells.")
    if isinstance(given, pd.Series) and not given.index.equals(names) and given.index.isin(names).all():
        raise ValueError("`cells`: the mask has the cells in another order. Reindex it by `obs_names`.")


def _by_position(chosen: pd.Index, n_cells: int) -> np.ndarray:
    """Negative positions count from the end."""
    positions = chosen.to_numpy(float, na_value=np.nan)
    in_range = (positions >= -n_cells) & (positions < n_cells)
    is_valid = in_range & (positions == np.round(positions))
    if not is_valid.all():
        raise ValueError(
            f"`cells`: positions must be whole numbers below {n_cells}, not "
            f"{listing(chosen[~is_valid], most=3)}. Give names as text."
        )
    return positions.astype(np.intp) % n_cells


def _by_name(chosen: pd.Index, names: pd.Index) -> np.ndarray:
    uniquely_named = np.flatnonzero(~names.duplicated(keep=False))
    found = names[uniquely_named].get_indexer(chosen)
    missing = chosen[found < 0]
    repeated = missing.intersection(names)
    if len(repeated):
        raise ValueError(f"`cells`: several cells are named {listing(repeated, most=3)}. Give positions.")
    if len(missing):
        raise ValueError(f"`cells`: there is no cell named {listing(missing, most=3)}.")
    return uniquely_named[found]
