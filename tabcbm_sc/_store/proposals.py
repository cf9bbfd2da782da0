"""Store concept proposals, and read them back."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData

from .._core.args import listing, whole_number
from .._data.identity import FeatureNames
from .slots import Slots, Uns, check_key
from .write import check_slots_free, editing, is_marked

PROPOSALS_KEY = "proposals"
_ID_PREFIX = "proposals-"
_ID_DIGITS = 16  # 64 bits of the digest, so that two runs do not share an identifier by chance
# A chain reads no more genes than this, so the stored list of an expression concept is complete.
MOST_LISTED = 64
# A sampled concept weighs all that its chain read. A feature leads from this share of the largest weight up.
_LEADING = 0.2


class Replaced(NamedTuple):
    """The concept of a fit that proposals are to stand in for."""

    key: str
    fit: str  # the model's identifier
    position: int
    name: str
    title: str


class Proposed(NamedTuple):
    """New proposals. A *column* is one concept of one proposal."""

    scores: np.ndarray  # cells × columns
    weights: np.ndarray  # features × columns
    table: pd.DataFrame  # a row for each column
    features: pd.DataFrame  # the leading features of each column
    params: Mapping[str, object]
    diagnostics: Mapping[str, object]
    instead_of: Replaced | None = None
    baselines: pd.DataFrame | None = None  # with ``instead_of``: the figures of its own list, and of none


@dataclass(frozen=True)
class Proposals:
    """A checked view of stored proposals. ``table`` has a row for each column of ``scores``."""

    scores: np.ndarray
    table: pd.DataFrame
    features: pd.DataFrame
    params: Uns
    instead_of: Replaced | None
    baselines: pd.DataFrame | None

    def columns(self, proposal: object, name: str = "proposal") -> np.ndarray:
        """The positions of one proposal's concepts. ``name`` is the argument to blame."""
        numbers = self.table["proposal"].to_numpy()
        asked = whole_number(name, proposal, low=0, high=numbers.max())
        return np.flatnonzero(numbers == asked)

    def n_listed(self, asked: object, usual: int) -> int:
        """Check ``n_features``. By default a sampled concept is cut to the ``usual``, and a list is whole."""
        if asked is None:
            return usual if self.instead_of is None else MOST_LISTED
        return whole_number("n_features", asked)

    def leading(self, column: int, most: int) -> pd.DataFrame:
        """The rows of ``features`` that make a concept what it is."""
        listed = self.features[self.features["column"] == column].head(most)
        if self.instead_of is not None:
            return listed
        strength = listed["weight"].abs()
        return listed[strength >= _LEADING * strength.max()]


def leading_features(weights: np.ndarray, names: FeatureNames) -> pd.DataFrame:
    """From features × columns. Kept beside ``varm``, so that the lists survive the removal of genes."""
    leading = (-np.abs(weights.T)).argsort(axis=1, kind="stable")[:, :MOST_LISTED]
    n_columns, n_listed = leading.shape
    columns = np.repeat(np.arange(n_columns), n_listed)
    features = leading.ravel()
    # A symbol that two features share would bring both into a model.
    spelled = np.where(pd.Index(names.symbols).duplicated(keep=False), names.names, names.symbols)
    table = pd.DataFrame(
        {"column": columns, "feature": spelled[features], "weight": weights[features, columns]}
    )
    return table[table["weight"] != 0].reset_index(drop=True)


def column_names(
    proposals: Iterable[int], concepts: Iterable[int], given: Sequence[str], *, first: int = 0
) -> np.ndarray:
    """Given concepts lead each proposal and keep their names. The others are numbered from ``first``."""
    names = []
    for proposal, concept in zip(proposals, concepts, strict=True):
        name = f"proposal_{proposal + first}_{concept + first}"
        while name in given:  # a concept kept from an earlier round
            name += "_new"
        names.append(given[concept] if concept < len(given) else name)
    return np.array(names, object)


def is_proposals(value: object) -> bool:
    return isinstance(value, Mapping) and {"table", "diagnostics", "id"} <= value.keys()


def check_proposals_key(adata: AnnData, key_added: object) -> str:
    key = check_key("key_added", key_added)
    if key in adata.uns and not is_proposals(adata.uns[key]):
        raise ValueError(f"`key_added`: uns[{key!r}] holds another kind of result. Choose another name.")
    slots = Slots(key)
    if key not in adata.uns and not is_marked(adata, slots, _ID_PREFIX):
        check_slots_free(adata, "key_added", slots, obs=["fit"], varm=["weights"])
    return key


def write_proposals(adata: AnnData, key: str, proposed: Proposed) -> None:
    slots = Slots(key)
    digest = hashlib.sha256(proposed.weights.tobytes()).hexdigest()
    identifier = _ID_PREFIX + digest[:_ID_DIGITS]
    of_a_fit = {}
    if proposed.instead_of is not None:
        of_a_fit = {"instead_of": proposed.instead_of._asdict(), "baselines": proposed.baselines}
    with editing(adata):
        adata.obs[slots("fit")] = pd.Categorical.from_codes(np.zeros(adata.n_obs, np.int8), [identifier])
        adata.obsm[slots.scores] = proposed.scores
        adata.varm[slots("weights")] = proposed.weights
        adata.uns[key] = {
            "params": dict(proposed.params),
            "table": proposed.table,
            "features": proposed.features,
            "diagnostics": dict(proposed.diagnostics),
            "id": identifier,
            **of_a_fit,
        }


def read_proposals(adata: AnnData, key: str) -> Proposals:
    uns = adata.uns.get(key)
    if not is_proposals(uns):
        stored = [name for name, value in adata.uns.items() if is_proposals(value)]
        raise ValueError(
            f"There are no proposals under key={key!r} (stored: {listing(stored)}). "
            "Run `tl.propose_concepts` first."
        )
    slots = Slots(key)
    run = adata.obs.get(slots("fit"))
    if run is None or slots.scores not in adata.obsm or (run.astype(object) != uns["id"]).any():
        raise ValueError(
            f"Not all cells were scored by the proposals in uns[{key!r}]: they come from different runs, or "
            "their results were removed. Run `tl.propose_concepts` on all of them."
        )
    return Proposals(
        scores=np.asarray(adata.obsm[slots.scores]),
        table=uns["table"],
        features=uns["features"],
        params=uns["params"],
        instead_of=Replaced(**uns["instead_of"]) if "instead_of" in uns else None,
        baselines=uns.get("baselines"),
    )
