"""Read a stored result, and refuse one that cannot be trusted."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from anndata import AnnData

from .._core.args import listing, whole_number
from .._core.log import announce
from .._data import storage
from .._data.labels import Labels, obs_columns, reread_labels
from .._data.splits import SPLITS, TRAIN
from .._model.bound import BoundModel
from .._model.model import Model
from .._model.query import QueryOptions, bind, query_strata
from .._model.stored.form import FORMAT_VERSION, from_uns, has_model
from .slots import Slots, Uns, check_key
from .titles import shown_titles

_PREDICT_ANEW = "Score all cells with one model: `tl.predict(adata, reference)`."
# A metric on fewer cells is mostly noise.
_ENOUGH_TO_JUDGE = 50


@dataclass(frozen=True)
class Result:
    """A checked view of ``adata.uns[key]`` and the slots beside it."""

    adata: AnnData
    slots: Slots
    uns: Uns
    model: Model

    @property
    def names(self) -> list[str]:
        """Of the concepts."""
        return self.uns["concepts"]["name"].astype(str).tolist()

    @cached_property
    def titles(self) -> list[str]:
        """What people are shown in place of the names."""
        return shown_titles(self.model, self.uns["concepts"])

    @property
    def scores(self) -> np.ndarray:
        return np.asarray(self.adata.obsm[self.slots.scores])

    @property
    def activity(self) -> np.ndarray:
        """The scores before they saturate. A fit of format 1 stored none."""
        slot = self.slots("activity")
        if slot not in self.adata.obsm:
            raise ValueError(
                f"There is no activity in obsm[{slot!r}]: it was removed, or the scores are from an earlier "
                f"release. `tl.predict(adata, adata, key={self.slots.key!r})` adds it."
            )
        return np.asarray(self.adata.obsm[slot])

    @property
    def feature_noun(self) -> str:
        return "feature" if self.model.is_table else "gene"

    @property
    def row_noun(self) -> str:
        return "row" if self.model.is_table else "cell"

    @property
    def options(self) -> QueryOptions:
        """How the matrix was read when these results were written."""
        source = self.uns["source"]
        return QueryOptions(**{name: source[name] for name in QueryOptions._fields if name in source})

    @cached_property
    def strata(self) -> np.ndarray | None:
        return query_strata(self.model, self.adata.obs, self.options.within)

    def strata_of(self, rows: np.ndarray) -> np.ndarray | None:
        return None if self.strata is None else self.strata[rows]

    def bound(self) -> BoundModel:
        """The model, set up for the matrix as it was when it wrote these results."""
        unmeasured = np.asarray(self.uns["source"].get("unmeasured", ()), np.int64)
        return bind(self.model, self.adata, self.options, unmeasured=unmeasured, is_own=True)

    @property
    def split(self) -> np.ndarray:
        """For each row, its position in ``SPLITS``, or -1 if the model only scored it."""
        split = self.adata.obs.get(self.slots("split"))
        return np.full(self.adata.n_obs, -1) if split is None else pd.Index(SPLITS).get_indexer(split)

    @property
    def trained(self) -> np.ndarray:
        """Marks the rows that were in the model's training split."""
        return self.split == TRAIN

    @property
    def training_rows(self) -> np.ndarray:
        """The rows that the model was trained on, or all rows if it was trained on none of them."""
        rows = np.flatnonzero(self.trained)
        return rows if len(rows) else np.arange(self.adata.n_obs)

    def judged_rows(self, annotated: np.ndarray, *, enough: int = _ENOUGH_TO_JUDGE) -> np.ndarray:
        """The ``annotated`` rows that were not trained on, or all of them if those are not ``enough``."""
        held = annotated & ~self.trained
        if held.sum() >= min(enough, annotated.sum()):
            return np.flatnonzero(held)
        announce(
            f"Only {held.sum()} annotated cells were not trained on, so training cells count too and flatter "
            "the result. Score other cells with `tl.predict` for a fair one."
        )
        return np.flatnonzero(annotated)

    def true_labels(self, label_key: object = None) -> Labels | None:
        """The label that the model predicts, from the fit's columns or the named ones, if obs has it."""
        if not self.model.has_label:
            return None
        obs = self.adata.obs
        keys = self.model.params.label_key if label_key is None else obs_columns(obs, "label_key", label_key)
        return reread_labels(obs, keys, regression=self.model.is_regression)

    def positions(self, concepts: object = None) -> list[int]:
        """Resolve one or several concept names, titles or positions; ``None`` is all of them."""
        if concepts is None:
            return list(range(len(self.names)))
        if isinstance(concepts, Iterable) and pd.api.types.is_list_like(concepts):
            return [self._position(concept) for concept in concepts]
        return [self._position(concepts)]

    def _position(self, concept: object) -> int:
        if not isinstance(concept, str):
            return whole_number("concept", concept, low=0, high=len(self.names) - 1)
        if concept not in self.names:
            if concept in self.titles:
                return self.titles.index(concept)
            raise ValueError(f"There is no concept {concept!r}. The concepts are {listing(self.names)}.")
        return self.names.index(concept)


def read_uns(adata: AnnData, key: str) -> Uns:
    """Return ``uns[key]``, for callers that need the fit and not the cells."""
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


def model_in(uns: Uns, key: str) -> Model:
    try:
        return from_uns(uns)
    except ValueError as error:
        raise ValueError(f"The fit in uns[{key!r}] is damaged: {error}. Run `tl.tabcbm` again.") from error


def read(adata: AnnData, key: str) -> Result:
    uns = read_uns(adata, key)
    model = model_in(uns, key)
    slots = Slots(key)
    fit = adata.obs.get(slots("fit"))
    if fit is None or slots.scores not in adata.obsm or (fit.astype(object) != model.id).any():
        raise ValueError(
            f"Not all cells were scored by the model in uns[{key!r}]: they come from different fits, or "
            f"their results were removed. {_PREDICT_ANEW}"
        )
    return Result(adata, slots, uns, model)


def require_label(model: Model, subject: str) -> None:
    """Refuse ``subject``, a function or an option that works on predictions, if the model makes none."""
    if not model.has_label:
        raise ValueError(
            f"{subject} needs predictions, and a fit without a label makes none. Fit with `label_key`."
        )


def _is_fit(value: object) -> bool:
    if not (isinstance(value, Mapping) and "format_version" in value):
        return False
    # A later format may look like anything.
    return value["format_version"] > FORMAT_VERSION or ("concepts" in value and has_model(value))
