"""Build an AnnData from the parts that R sends, and find what a call changed in it."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

import tabcbm_sc as tcb
from tabcbm_sc._model.model import Model

# Whole numbers in columns of these names are positions, which R counts from 1.
_POSITIONS = ("concept", "proposal", "fold", "trial")


def as_anndata(parts: Mapping[str, Any]) -> AnnData:
    if "table" in parts:
        adata = tcb.pp.from_dataframe(parts["table"], **parts["table_options"])
    else:
        adata = AnnData(parts.get("X"), obs=parts["obs"], var=parts["var"])
    for slot in ("obsm", "varm", "uns"):
        getattr(adata, slot).update(parts[slot])
    return adata


def parts_of(adata: AnnData) -> dict[str, Any]:
    return {
        "X": adata.X,
        "obs": adata.obs,
        "var": adata.var,
        "obsm": dict(adata.obsm),
        "varm": dict(adata.varm),
    }


def changes(adata: AnnData, before: Mapping[str, Mapping[str, Any]], key: str) -> dict[str, Any]:
    """The slots that were written, with ``None`` for those that were removed."""
    obs = {
        name: column.array
        for name, column in adata.obs.items()
        if name not in before["obs"] or not column.equals(before["obs"][name])
    }
    obsm = {name: one for name, one in adata.obsm.items() if one is not before["obsm"].get(name)}
    # Scores and gene weights always go back, since their columns may have new names.
    found = {"obs": obs, "obsm": obsm | {f"X_{key}": adata.obsm[f"X_{key}"]}, "varm": dict(adata.varm)}
    return {
        slot: {name: None for name in before[slot] if name not in getattr(adata, slot)} | written
        for slot, written in found.items()
    }


def snapshot(adata: AnnData) -> dict[str, dict[str, Any]]:
    return {"obs": dict(adata.obs.copy().items()), "obsm": dict(adata.obsm), "varm": dict(adata.varm)}


def readable(adata: AnnData, key: str) -> dict[str, Any]:
    """What R users see of ``uns[key]``. With the gene lists in it, R needs no Python to show a fit."""
    uns = adata.uns[key]
    shown = {name: from_one(value) for name, value in uns.items() if name not in {"model", "source"}}
    if "concepts" in uns:
        shown["genes"] = tcb.get.features_df(adata, key=key)
        model = Model.from_uns(uns)
        shown["features"] = model.features.names
        shown["id"] = model.id
    return shown


def named_genes(adata: AnnData, genes: list[str]) -> np.ndarray:
    """R users choose genes by name, as `VariableFeatures()` gives them."""
    if len(absent := pd.Index(genes).difference(adata.var_names)):
        raise ValueError(
            f"`mask_var`: {len(absent)} of its genes are not in the data, such as {absent[0]!r}."
        )
    return adata.var_names.isin(genes)


def from_one(value: Any) -> Any:
    if isinstance(value, pd.Series):
        return value.to_dict()
    if not isinstance(value, pd.DataFrame):
        return value
    counted = [name for name in _POSITIONS if name in value and value[name].dtype.kind in "iu"]
    return value.assign(**{name: value[name].astype(np.int32) + 1 for name in counted})


def renumber(adata: AnnData, key: str, *, first: int) -> None:
    """Make the default names count from ``first``: ``concept_0`` in Python is ``concept_1`` in R."""
    uns = dict(adata.uns[key])
    if "concepts" not in uns:
        uns["table"] = uns["table"].assign(name=_proposal_names(uns["table"]))
    else:
        counted = partial(_concept_names, n_supervised=uns["params"]["n_supervised"], first=first)
        uns["concepts"] = uns["concepts"].assign(name=counted(uns["concepts"]["name"]))
        if "naming" in uns:
            uns["naming"] = uns["naming"].apply(counted)
    adata.uns[key] = uns


def _concept_names(names: pd.Series, n_supervised: int, first: int) -> np.ndarray:
    counted = [
        f"concept_{at + first}" if name == f"concept_{at + 1 - first}" and at >= n_supervised else name
        for at, name in enumerate(names)
    ]
    return np.array(counted if len(set(counted)) == len(counted) else names, object)


def _proposal_names(table: pd.DataFrame) -> np.ndarray:
    given, names = set(table["name"][table["given"]]), []
    for row in table.itertuples():
        name = f"proposal_{row.proposal + 1}_{row.concept + 1}"
        while name in given:  # a concept kept from an earlier round
            name += "_new"
        names.append(row.name if row.given else name)
    return np.array(names, object)
