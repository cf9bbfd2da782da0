"""Put results into an AnnData. Everything is computed first, so a failure leaves it as it was."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData, ImplicitModificationWarning

from .slots import Slots

UNASSIGNED = "Unassigned"
# Every slot that a fit, or a tool that works on one, may have written.
_OBS = ("pred", "confidence", "novelty", "split", "fit", "intervened", "intervened_confidence")
_OBSM = ("proba", "intervened_proba")
_VARM = ("masks", "loadings", "frequency")


class Scored(NamedTuple):
    scores: np.ndarray
    predictions: np.ndarray  # probabilities, or one column of values
    novelty: np.ndarray
    empty: np.ndarray


def check_writable(adata: AnnData, copy: bool) -> None:
    if adata.isbacked and (copy or adata.is_view):
        raise ValueError(
            "A backed AnnData can take results only in place and as a whole. Use `copy=False` on the whole "
            "object, or load a part with `.to_memory()`."
        )


def check_free(adata: AnnData, name: str, key: str) -> None:
    """A result may replace an earlier one, or what concatenation left of one, but nothing else."""
    earlier, slots = adata.uns.get(key), Slots(key)
    entries = earlier if isinstance(earlier, Mapping) else {}
    # Proposals mark their cells with a `fit` column too.
    is_ours = "format_version" in entries or (slots("fit") in adata.obs and "diagnostics" not in entries)
    if earlier is not None and not is_ours:
        raise ValueError(f"`{name}`: uns[{key!r}] holds something that is not a fit. Choose another name.")


@contextmanager
def editing(adata: AnnData) -> Iterator[None]:
    """Let a view become an object of its own, as it does in scanpy's tools, without changing its parent."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ImplicitModificationWarning)
        if adata.is_view:
            adata.uns = dict(adata.uns)
        yield


def update(adata: AnnData, key: str, **entries: Any) -> None:
    """Change entries of ``uns[key]``. The old dict may be shared with another AnnData."""
    with editing(adata):
        adata.uns[key] = {**adata.uns[key], **entries}


def labelled(classes: Any, predictions: np.ndarray, min_confidence: float | None = None) -> tuple[Any, Any]:
    """The predicted label of each row and its confidence, which a regression does not have."""
    if not len(classes):
        return predictions[:, 0], None
    codes, confidence, names = (
        predictions.argmax(axis=1),
        predictions.max(axis=1),
        [str(one) for one in classes],
    )
    if min_confidence is not None:
        names += [UNASSIGNED] * (UNASSIGNED not in names)
        codes[confidence < min_confidence] = names.index(UNASSIGNED)
    return pd.Categorical.from_codes(codes, names), confidence


def write(
    adata: AnnData,
    key: str,
    uns: Mapping[str, Any],
    scored: Scored,
    features: np.ndarray,
    *,
    split: Any = None,
    min_confidence: float | None = None,
) -> None:
    """Replace the result under ``key``. ``features`` has each ``var`` row's feature in the model, or -1."""
    slots, model = Slots(key), uns["model"]
    predicted, confidence = labelled(uns["classes"], scored.predictions, min_confidence)
    fit = pd.Categorical.from_codes(np.zeros(adata.n_obs, np.int8), [model["id"]])
    obs = {"pred": predicted, "confidence": confidence, "novelty": scored.novelty, "split": split, "fit": fit}
    obsm = {"proba": None if confidence is None else scored.predictions}
    varm = {name: model[name][features] * (features >= 0)[:, None] for name in _VARM if name in model}
    earlier = adata.uns.get(key)
    copied = earlier.get("obs_scores", ()) if isinstance(earlier, Mapping) else ()
    with editing(adata):
        for name in copied:
            if name in adata.obs:
                del adata.obs[name]
        for store, names, values in (
            (adata.obs, _OBS, obs),
            (adata.obsm, _OBSM, obsm),
            (adata.varm, _VARM, varm),
        ):
            for name in names:
                if values.get(name) is not None:
                    store[slots(name)] = values[name]
                elif slots(name) in store:
                    del store[slots(name)]
        for name in _OBS:  # scanpy keeps colours by position, and the classes may have changed
            adata.uns.pop(f"{slots(name)}_colors", None)
        adata.obsm[slots.scores] = scored.scores
        adata.uns[key] = dict(uns)
