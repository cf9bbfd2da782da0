"""Decide what a fit learns from: which matrix, which of its features, and what its values are."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData

from .._core.args import choice, listing
from .._core.log import announce
from . import table
from .expression import check_values
from .identity import FeatureNames, filtered
from .kinds import KINDS, check_one_kind, detect_kind, expression_kind
from .matrix import Matrix, select_matrix, var_positions
from .table_codes import check_codes
from .training import Source
from .unmeasured import unmeasured_in_reference

_ASK_FOR_ALL = "a `mask_var` that is True for every feature"


class Chosen(NamedTuple):
    """The arguments of a fit that choose its values."""

    mask_var: object
    gene_symbols: str | None
    preprocess: object


def read_source(
    adata: AnnData, matrix: Matrix, chosen: Chosen, classes: np.ndarray, *, may_use_raw: bool
) -> tuple[Source, FeatureNames]:
    """``classes`` has a code for each row's label."""
    check_codes(adata, matrix.var)
    stated = choice("preprocess", chosen.preprocess, ("auto", *KINDS))
    usable = _masked(adata, matrix, chosen.mask_var)
    wants_all = chosen.mask_var is not None and bool(usable.all())
    features = FeatureNames.of(matrix.var, chosen.gene_symbols)
    matrix = _without_declared(matrix, features, usable, wants_all)
    if may_use_raw and stated == "auto" and (raw := _unscaled(adata, matrix)):
        usable, features = _among_raw_genes(adata, raw, usable & matrix.counted, features, chosen)
        matrix = _without_declared(raw, features, usable, wants_all)

    kind = _kind(matrix, stated)
    if kind in {"counts", "log"} and not wants_all:
        unmeasured, where = unmeasured_in_reference(adata.obs, matrix, features.symbols, classes)
        if unmeasured.any():
            announce(
                f"Leaving out {unmeasured.sum()} genes that were not measured in {where}, as after an outer "
                f"join: {listing(features.symbols[unmeasured], most=3)}. To keep them, pass {_ASK_FOR_ALL}."
            )
            matrix = matrix.ignoring(unmeasured)
    if not (usable & matrix.counted).any():
        raise ValueError(f"No usable feature of {matrix.source} was measured in all cells.")
    return Source(matrix, kind, usable & matrix.counted), features


def _without_declared(matrix: Matrix, features: FeatureNames, usable: np.ndarray, wants_all: bool) -> Matrix:
    """Leave out filtered genes, and either the genes or the other features.

    A mask such as that of variable or of non-mitochondrial features keeps antibodies by accident.
    """
    matrix = matrix.ignoring(filtered(matrix.var))
    is_other = features.is_other
    if wants_all or not is_other.any():
        return matrix
    if is_other[usable].all():
        return matrix.ignoring(~usable)
    announce(
        f"Leaving out {is_other.sum()} features that are not genes: "
        f"{listing(features.symbols[is_other], most=3)}. To fit them, pass a `mask_var` of them alone, or "
        f"{_ASK_FOR_ALL}."
    )
    return matrix.ignoring(is_other)


def _kind(matrix: Matrix, stated: str) -> str:
    kind = detect_kind(matrix) if stated == "auto" else stated
    if kind != "table":
        if any(table.listed(matrix.var, table.CATEGORIES)):
            raise ValueError(f"`preprocess={kind!r}` cannot apply to a table with categories. Use 'table'.")
        check_values(matrix, kind)
    if stated == "auto":
        check_one_kind(matrix, kind)
        announce(f"Reading {matrix.source} as {KINDS[kind]}. Pass `preprocess` if that is wrong.")
    return kind


def _unscaled(adata: AnnData, matrix: Matrix) -> Matrix | None:
    """``raw``, if it holds what a scaled ``X`` was made from. Only a model of that can read other data."""
    if matrix.source != "X" or adata.raw is None or detect_kind(matrix) != "scaled":
        return None
    raw = select_matrix(adata, layer=None, use_raw=True)
    columns = var_positions(adata, raw)
    has_every_gene = columns.min() >= 0 and len(np.unique(columns)) == len(columns)
    if not has_every_gene or expression_kind(raw) == "scaled":
        return None
    announce("X is scaled, so its genes are taken from `raw`. Pass `preprocess='scaled'` to fit X itself.")
    return raw


def _among_raw_genes(
    adata: AnnData, raw: Matrix, usable: np.ndarray, features: FeatureNames, chosen: Chosen
) -> tuple[np.ndarray, FeatureNames]:
    """Carry the choice of genes and their symbols from ``var`` over to ``raw``, which may have more genes."""
    columns = var_positions(adata, raw)
    raw_usable = np.zeros(len(raw.var), bool)
    raw_usable[columns] = usable
    raw_features = FeatureNames.of(raw.var, chosen.gene_symbols if chosen.gene_symbols in raw.var else None)
    symbols = raw_features.symbols.copy()
    has_symbol = features.symbols != features.names
    symbols[columns[has_symbol]] = features.symbols[has_symbol]
    return raw_usable, replace(raw_features, symbols=symbols)


def _masked(adata: AnnData, matrix: Matrix, mask_var: object) -> np.ndarray:
    """Resolve ``mask_var`` to one boolean for each column of the matrix."""
    if mask_var is None:
        return np.ones(len(matrix.var), bool)
    mask = np.asarray(_mask_values(adata, matrix, mask_var))
    if mask.dtype == object and pd.api.types.infer_dtype(mask.ravel(), skipna=False) == "boolean":
        mask = mask.astype(bool)  # as R and `concat` leave such columns
    if mask.dtype != bool or mask.shape not in {(len(matrix.var),), (adata.n_vars,)}:
        raise ValueError(
            f"`mask_var` must hold one True or False for each of the {len(matrix.var)} features, "
            f"not {mask.dtype} values of shape {mask.shape}."
        )
    if len(mask) != len(matrix.var):  # a mask of `var`, for the wider `raw`
        mask = np.isin(np.arange(len(matrix.var)), var_positions(adata, matrix)[mask])
    if not mask.any():
        raise ValueError("`mask_var` excludes every feature.")
    return mask


def _mask_values(adata: AnnData, matrix: Matrix, mask_var: object) -> object:
    """Look up the name of a column, and bring a Series that names every feature into their order."""
    if isinstance(mask_var, str):
        var = matrix.var if mask_var in matrix.var else adata.var
        if mask_var not in var:
            raise ValueError(f"`mask_var`: var has no column {mask_var!r}; it has {listing(var)}.")
        return var[mask_var]
    if isinstance(mask_var, pd.Series) and not mask_var.index.equals(matrix.var.index):
        names = mask_var.index
        if names.is_unique and adata.var_names.isin(names).all():
            return mask_var[adata.var_names]
    return mask_var
