"""Put results into an AnnData. Everything is computed first, so a failure leaves it as it was."""

import warnings
from collections.abc import Iterable, Iterator, Mapping, MutableMapping
from contextlib import contextmanager

import numpy as np
import pandas as pd
from anndata import AnnData, ImplicitModificationWarning

from .._model.bound import Scored
from .._model.model import ID_PREFIX, Model
from .._model.query import QueryOptions
from .slots import DEFAULT_KEY, Slots, Uns

UNASSIGNED = "Unassigned"
# Every slot that a fit, or a tool that works on one, may have written.
_OBS = ("pred", "confidence", "novelty", "split", "fit", "intervened", "intervened_confidence")
_OBSM = ("activity", "proba", "intervened_proba")
_VARM = ("masks", "loadings", "frequency")


def check_writable(adata: AnnData, copy: bool) -> None:
    if adata.isbacked and (copy or adata.is_view):
        raise ValueError(
            "A backed AnnData can take results only in place and as a whole. Use `copy=False` on the whole "
            "object, or load a part with `.to_memory()`."
        )


def check_free(adata: AnnData, name: str, key: str) -> None:
    """A result may replace only an earlier one, or what concatenation left of one."""
    earlier = adata.uns.get(key)
    slots = Slots(key)
    entries = earlier if isinstance(earlier, Mapping) else {}
    # Proposals mark their cells with a `fit` column too.
    if "format_version" in entries or (is_marked(adata, slots, ID_PREFIX) and "diagnostics" not in entries):
        return
    if earlier is not None:
        raise ValueError(f"`{name}`: uns[{key!r}] holds something that is not a fit. Choose another name.")
    if key != DEFAULT_KEY:
        check_slots_free(adata, name, slots, obs=_OBS, obsm=_OBSM, varm=_VARM)


def is_marked(adata: AnnData, slots: Slots, prefix: str) -> bool:
    """Whether some cells have the identifier of a result, which starts with the prefix."""
    marks = adata.obs.get(slots("fit"))
    return marks is not None and any(str(mark).startswith(prefix) for mark in marks.unique())


def check_slots_free(adata: AnnData, name: str, slots: Slots, **wanted: Iterable[str]) -> None:
    """Refuse a key whose scores or other slots, given by their part of the AnnData, are there already."""
    places = [("obsm", slots.scores), *((part, slots(one)) for part in wanted for one in wanted[part])]
    for part, slot in places:
        if slot in getattr(adata, part):
            raise ValueError(f"`{name}`: {part}[{slot!r}] holds another tool's result. Choose another name.")


@contextmanager
def editing(adata: AnnData) -> Iterator[None]:
    """Let a view become an object of its own, as it does in scanpy's tools, without changing its parent."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ImplicitModificationWarning)
        if adata.is_view:
            adata.uns = dict(adata.uns)
        yield


def update(adata: AnnData, key: str, **entries: object) -> None:
    """Change entries of ``uns[key]``. The old dict may be shared with another AnnData."""
    with editing(adata):
        adata.uns[key] = {**adata.uns[key], **entries}


def labelled(
    model: Model,
    predictions: np.ndarray,
    min_confidence: float | None = None,
    rejected: np.ndarray | None = None,
) -> tuple[pd.Categorical | np.ndarray, np.ndarray | None]:
    """The predicted label of each row and its confidence, which a regression does not have."""
    if model.is_regression:
        return predictions[:, 0], None
    codes = predictions.argmax(axis=1)
    confidence = predictions.max(axis=1)
    names = [str(name) for name in model.classes]
    unassigned = confidence < (min_confidence or 0)
    if rejected is not None:
        unassigned |= rejected
    if min_confidence is not None or unassigned.any():
        if UNASSIGNED not in names:
            names.append(UNASSIGNED)
        codes[unassigned] = names.index(UNASSIGNED)
    return pd.Categorical.from_codes(codes, names), confidence


def write(
    adata: AnnData,
    key: str,
    model: Model,
    scored: Scored,
    *,
    uns: Uns,
    features: np.ndarray,
    options: QueryOptions,
    split: pd.Categorical | None,
    unmeasured: np.ndarray | None = None,
    min_confidence: float | None = None,
) -> None:
    """Replace the result under ``key``.

    ``features`` has each ``var`` row's feature in the model, or -1. ``options`` say how the matrix was read.
    """
    slots = Slots(key)
    predicted = confidence = None
    if model.has_label:
        predicted, confidence = labelled(model, scored.predictions, min_confidence, scored.rejected)
    fit = pd.Categorical.from_codes(np.zeros(adata.n_obs, np.int8), [model.id])
    obs = {"pred": predicted, "confidence": confidence, "novelty": scored.novelty, "split": split, "fit": fit}
    obsm = {"activity": scored.activity, "proba": scored.predictions if len(model.classes) else None}
    by_feature = {"masks": model.masks, "loadings": model.loadings, "frequency": model.frequency}
    is_known = (features >= 0)[:, None]
    varm = {name: values[features] * is_known for name, values in by_feature.items() if values is not None}
    source = {
        name: np.array(value, object) if pd.api.types.is_list_like(value) else value
        for name, value in options._asdict().items()
        if value is not None
    }
    if unmeasured is not None and len(unmeasured):
        source["unmeasured"] = unmeasured

    earlier = adata.uns.get(key)
    copied_scores = earlier.get("obs_scores", ()) if isinstance(earlier, Mapping) else ()
    with editing(adata):
        for name in copied_scores:
            if name in adata.obs:
                del adata.obs[name]
        _replace_slots(adata.obs, slots, _OBS, obs)
        _replace_slots(adata.obsm, slots, _OBSM, obsm)
        _replace_slots(adata.varm, slots, _VARM, varm)
        for name in _OBS:  # scanpy keeps colours by position, and the classes may have changed
            adata.uns.pop(f"{slots(name)}_colors", None)
        adata.obsm[slots.scores] = scored.scores
        adata.uns[key] = {**uns, "source": source}


def _replace_slots(
    store: MutableMapping[str, object], slots: Slots, names: Iterable[str], values: Mapping[str, object]
) -> None:
    """Write the named slots that have a value, and remove the others."""
    for name in names:
        if values.get(name) is not None:
            store[slots(name)] = values[name]
        elif slots(name) in store:
            del store[slots(name)]
