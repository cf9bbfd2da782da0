"""Store concept proposals, and read them back."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData

from .._core.args import listing, whole_number
from .slots import Slots, check_key
from .write import editing

PROPOSALS_KEY = "proposals"


class Proposed(NamedTuple):
    scores: np.ndarray
    weights: np.ndarray
    uns: dict[str, Any]


@dataclass(frozen=True)
class Proposals:
    """A checked view of stored proposals. ``table`` has a row for each column of ``scores``."""

    scores: np.ndarray
    table: pd.DataFrame
    features: pd.DataFrame
    params: Mapping[str, Any]

    def columns(self, proposal: Any, name: str = "proposal") -> np.ndarray:
        numbers = self.table["proposal"].to_numpy()
        return np.flatnonzero(numbers == whole_number(name, proposal, low=0, high=numbers.max()))


def check_proposals_key(adata: AnnData, key: Any) -> str:
    if check_key("key_added", key) in adata.uns and not _is_proposals(adata.uns[key]):
        raise ValueError(f"`key_added`: uns[{key!r}] holds another kind of result. Choose another name.")
    return key


def write_proposals(adata: AnnData, key: str, proposed: Proposed) -> None:
    slots, identifier = Slots(key), f"proposals-{hashlib.sha256(proposed.weights.tobytes()).hexdigest()[:16]}"
    with editing(adata):
        adata.obs[slots("fit")] = pd.Categorical.from_codes(np.zeros(adata.n_obs, np.int8), [identifier])
        adata.obsm[slots.scores] = proposed.scores
        adata.varm[slots("weights")] = proposed.weights
        adata.uns[key] = proposed.uns | {"id": identifier}


def read_proposals(adata: AnnData, key: str) -> Proposals:
    uns, slots = adata.uns.get(key), Slots(key)
    if not _is_proposals(uns):
        stored = [name for name, value in adata.uns.items() if _is_proposals(value)]
        raise ValueError(
            f"There are no proposals under key={key!r} (stored: {listing(stored)}). "
            "Run `tl.propose_concepts` first."
        )
    run = adata.obs.get(slots("fit"))
    if run is None or slots.scores not in adata.obsm or (run.astype(object) != uns["id"]).any():
        raise ValueError(
            f"Not all cells were scored by the proposals in uns[{key!r}]: they come from different runs, or "
            "their results were removed. Run `tl.propose_concepts` on all of them."
        )
    return Proposals(np.asarray(adata.obsm[slots.scores]), uns["table"], uns["features"], uns["params"])


def _is_proposals(value: Any) -> bool:
    return isinstance(value, Mapping) and {"table", "diagnostics", "id"} <= value.keys()
