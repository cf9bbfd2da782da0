"""Build an AnnData from the parts that R sends, and find what a call changed in it."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData

import tabcbm_sc as tcb
from tabcbm_sc._model.model import Model
from tabcbm_sc._store.proposals import is_proposals
from tabcbm_sc._store.read import model_in
from tabcbm_sc._store.slots import DEFAULT_KEY, Slots, Uns

from .numbering import counted_from_one

# Entries of a stored fit that only Python can use.
_NOT_SHOWN = {"model", "source"}


class Snapshot(NamedTuple):
    """The slots that a call may write."""

    obs: dict[str, pd.Series]
    obsm: dict[str, object]
    varm: dict[str, object]


def as_anndata(
    *,
    obsm: Mapping[str, object],
    varm: Mapping[str, object],
    uns: Mapping[str, object],
    X: object = None,
    obs: pd.DataFrame | None = None,
    var: pd.DataFrame | None = None,
    table: pd.DataFrame | None = None,
    table_options: Mapping[str, object] | None = None,
) -> AnnData:
    """R sends either a ``table`` or ``obs`` and ``var``, and ``X`` only to a function that reads it."""
    if table is None:
        adata = AnnData(X, obs=obs, var=var)
    else:
        adata = tcb.pp.from_dataframe(table, **table_options or {})
    adata.obsm.update(obsm)
    adata.varm.update(varm)
    adata.uns.update(uns)
    return adata


def parts_of(adata: AnnData) -> dict[str, object]:
    return {
        "X": adata.X,
        "obs": adata.obs,
        "var": adata.var,
        "obsm": dict(adata.obsm),
        "varm": dict(adata.varm),
    }


def snapshot(adata: AnnData) -> Snapshot:
    return Snapshot(dict(adata.obs.copy().items()), dict(adata.obsm), dict(adata.varm))


def changes(adata: AnnData, before: Snapshot, key: str) -> dict[str, dict[str, object]]:
    """For each slot the entries that were written, with ``None`` for those that were removed."""
    obs = {
        name: column.array
        for name, column in adata.obs.items()
        if name not in before.obs or not column.equals(before.obs[name])
    }
    obsm = {name: matrix for name, matrix in adata.obsm.items() if matrix is not before.obsm.get(name)}
    # Scores, activity and gene weights always go back, since their columns may have new names.
    slots = Slots(key)
    obsm |= {name: adata.obsm[name] for name in (slots.scores, slots("activity")) if name in adata.obsm}
    return {
        "obs": _removed(before.obs, adata.obs) | obs,
        "obsm": _removed(before.obsm, adata.obsm) | obsm,
        "varm": _removed(before.varm, adata.varm) | dict(adata.varm),
    }


def _removed(before: Mapping[str, object], after: Mapping[str, object] | pd.DataFrame) -> dict[str, object]:
    return {name: None for name in before if name not in after}


def readable(adata: AnnData, key: str) -> dict[str, object]:
    """What R users see of ``uns[key]``. With the gene lists in it, R needs no Python to show a fit."""
    uns = adata.uns[key]
    shown = {name: counted_from_one(value) for name, value in uns.items() if name not in _NOT_SHOWN}
    if not is_proposals(uns):
        model = model_in(uns, key)
        shown["genes"] = tcb.get.features_df(adata, key=key)
        shown |= _feature_names(model)
        shown["id"] = model.id
    return shown


def outline(uns: Uns) -> dict[str, object]:
    """The entries of :func:`readable` that R needs to prepare a query for a model file."""
    model = model_in(uns, DEFAULT_KEY)
    return {**_feature_names(model), "params": {"label_key": np.array(model.params.label_key, object)}}


def _feature_names(model: Model) -> dict[str, object]:
    """By their other names too, R tells which side of a matrix the features are on."""
    features = model.features
    aliases = {*features.symbols, *features.ids} - {*features.names, ""}
    return {"features": features.names, "aliases": np.array(sorted(aliases), object)}


def named_genes(adata: AnnData, genes: list[str]) -> np.ndarray:
    """R users choose genes by name, as `VariableFeatures()` gives them."""
    absent = pd.Index(genes).difference(adata.var_names)
    if len(absent):
        raise ValueError(
            f"`mask_var`: {len(absent)} of its genes are not in the data, such as {absent[0]!r}."
        )
    return adata.var_names.isin(genes)
