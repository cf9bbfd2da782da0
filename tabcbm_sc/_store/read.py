"""Read a stored result, and refuse one that cannot be trusted."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._core.args import listing, whole_number
from .._data import storage
from .slots import Slots, check_key

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Result:
    """A checked view of ``adata.uns[key]`` and the slots beside it."""

    adata: AnnData
    slots: Slots
    uns: Mapping[str, Any]

    @property
    def names(self) -> list[str]:
        return self.uns["concepts"]["name"].astype(str).tolist()

    @property
    def scores(self) -> np.ndarray:
        return np.asarray(self.adata.obsm[self.slots.scores])

    @property
    def features(self) -> np.ndarray:
        """What to call each of the model's features: its symbol if it has one, else its name."""
        return np.asarray(self.uns["model"]["features"]["symbol"], dtype=object)

    @property
    def masks(self) -> np.ndarray:
        """The model's features × concepts, whatever genes the AnnData has kept."""
        return np.asarray(self.uns["model"]["masks"])

    @property
    def loadings(self) -> np.ndarray:
        return np.asarray(self.uns["model"]["loadings"])

    @property
    def feature_noun(self) -> str:
        return "feature" if self.uns["params"]["preprocess"] == "table" else "gene"

    @property
    def row_noun(self) -> str:
        return "cell" if self.feature_noun == "gene" else "row"

    @property
    def is_published(self) -> bool:
        """Whether the fit followed the paper's recipe."""
        return self.uns["params"]["config"]["recipe"] == "paper"

    @property
    def training_rows(self) -> np.ndarray:
        """The rows that the model was trained on, or all rows if it was trained on none of them."""
        rows = np.flatnonzero(self.adata.obs.get(self.slots("split"), pd.Series()) == "train")
        return rows if len(rows) else np.arange(self.adata.n_obs)

    def positions(self, concepts: Any = None) -> list[int]:
        """Resolve one or several concept names or positions; ``None`` is all of them."""
        if concepts is None:
            return list(range(len(self.names)))
        return [
            self._position(one) for one in (concepts if pd.api.types.is_list_like(concepts) else [concepts])
        ]

    def _position(self, concept: Any) -> int:
        if not isinstance(concept, str):
            return whole_number("concept", concept, low=0, high=len(self.names) - 1)
        if concept not in self.names:
            raise ValueError(f"There is no concept {concept!r}. The concepts are {listing(self.names)}.")
        return self.names.index(concept)


def read_uns(adata: AnnData, key: str) -> Mapping[str, Any]:
    """Return ``uns[key]``, for callers that need the model and not the cells."""
    if not isinstance(adata, AnnData):
        raise TypeError(f"Expected a fitted AnnData, not {type(adata).__name__}.")
    uns = adata.uns.get(check_key("key", key))
    if not _is_fit(uns):
        if Slots(key).scores in adata.obsm:
            raise ValueError(
                f"The scores in obsm[{Slots(key).scores!r}] have no model in uns[{key!r}], as happens when "
                f"fitted objects are concatenated. {_PREDICT_ANEW}"
            )
        stored = [name for name, value in adata.uns.items() if _is_fit(value)]
        raise ValueError(
            f"There is no fit under key={key!r} (stored fits: {listing(stored)}). Run `tl.tabcbm` first."
        )
    if uns["format_version"] > FORMAT_VERSION:
        raise ValueError(
            f"uns[{key!r}] has format version {uns['format_version']}, and this release of tabcbm_sc reads "
            f"up to {FORMAT_VERSION}. Upgrade tabcbm_sc."
        )
    if not isinstance(uns["concepts"], pd.DataFrame):  # opened by `read_lazy`
        storage.load_annotations(adata)
        uns = adata.uns[key] = storage.loaded(uns)
    return uns


def read(adata: AnnData, key: str) -> Result:
    uns, slots = read_uns(adata, key), Slots(key)
    fit = adata.obs.get(slots("fit"))
    if fit is None or slots.scores not in adata.obsm or (fit.astype(object) != uns["model"]["id"]).any():
        raise ValueError(
            f"Not all cells were scored by the model in uns[{key!r}]: they come from different fits, or "
            f"their results were removed. {_PREDICT_ANEW}"
        )
    return Result(adata, slots, uns)


def _is_fit(value: Any) -> bool:
    """Concatenation may keep only those entries in which two fits agree."""
    if not (isinstance(value, Mapping) and "format_version" in value):
        return False
    return value["format_version"] > FORMAT_VERSION or (
        "concepts" in value and "id" in value.get("model", ())
    )


_PREDICT_ANEW = "Score all cells with one model: `tl.predict(adata, reference)`."
