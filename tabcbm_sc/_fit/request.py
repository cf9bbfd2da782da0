"""Check the arguments of a fit, before any training."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._config import Config
from .._core.args import flag, listing, number, whole_number
from .._core.log import announce
from .._data.annotations import default_annotations, read_annotations
from .._data.gene_sets import read_gene_sets
from .._data.groups import Factor, read_batches, read_groups, read_strata
from .._data.kinds import detect_kind, expression_kind
from .._data.labels import Labels, read_labels
from .._data.matrix import Matrix, select_matrix, usable_features, var_positions
from .._data.training import resolve_kind

MAX_CONCEPTS = 1000
MAX_RUNS = 100


@dataclass(frozen=True)
class Request:
    matrix: Matrix
    kind: str
    symbols: np.ndarray
    usable: np.ndarray
    labels: Labels
    groups: Factor | None
    batches: Factor | None
    strata: Factor | None
    known: pd.DataFrame | None  # cells × concepts
    priors: pd.DataFrame | None  # features × gene sets
    programs: pd.DataFrame
    config: Config
    n_concepts: int | None
    sparsity: float
    n_runs: int
    params: dict[str, Any]

    @property
    def asked(self) -> list[str]:
        """The names of the concepts that come from annotations and gene sets."""
        return [name for table in (self.known, self.priors) if table is not None for name in table]


def read_request(
    adata: AnnData,
    label_key: Any,
    *,
    n_concepts: Any,
    sparsity: Any,
    layer: Any,
    use_raw: Any,
    mask_var: Any,
    gene_symbols: Any,
    preprocess: Any,
    regression: Any,
    known_concepts: Any,
    gene_sets: Any,
    align_to: Any,
    group_key: Any,
    batch_key: Any,
    within: Any,
    n_runs: Any,
    config: Any,
) -> Request:
    matrix = select_matrix(adata, layer=layer, use_raw=flag("use_raw", use_raw))
    if not isinstance(config := Config() if config is None else config, Config):
        raise TypeError(f"`config` must be a `tabcbm_sc.Config`, not {type(config).__name__}.")
    n_concepts = config.n_concepts if isinstance(n_concepts, str) and n_concepts == "auto" else n_concepts
    k = None if n_concepts is None else whole_number("n_concepts", n_concepts, high=MAX_CONCEPTS)
    sparsity = number("sparsity", sparsity, low=0.01, high=100)
    n_runs = whole_number("n_runs", n_runs, high=MAX_RUNS)
    usable, symbols = usable_features(adata, matrix, mask_var), matrix.symbols(gene_symbols)
    if isinstance(preprocess, str) and preprocess == "auto" and (raw := _unscaled(adata, matrix)):
        columns, wanted, use_raw = var_positions(adata, raw), usable, True
        matrix, usable, named = raw, np.zeros(len(raw.var), bool), symbols
        symbols = raw.symbols(gene_symbols if gene_symbols in raw.var else None)
        usable[columns], symbols[columns] = wanted, named
    labels = read_labels(adata.obs, label_key, None if regression is None else flag("regression", regression))
    known = None if known_concepts is None else _read_known(adata, known_concepts, labels)
    priors = None if gene_sets is None else read_gene_sets(gene_sets, matrix.names, symbols, usable)
    if config.recipe == "paper" and not (gene_sets is None and within is None):
        raise ValueError("The paper's recipe has neither `gene_sets` nor `within`. Use the default `config`.")
    if align_to is None:
        programs = default_annotations(adata, labels.keys, regression=labels.values is not None)
    else:
        programs = read_annotations(adata, "align_to", align_to)
    factors = {
        "group_key": read_groups(adata.obs, group_key, labels),
        "batch_key": read_batches(adata.obs, batch_key, labels),
        "within": read_strata(adata.obs, within, labels),
    }
    kind = resolve_kind(matrix, preprocess)
    params = {
        "label_key": labels.keys,
        "regression": labels.values is not None,
        "sparsity": sparsity,
        "layer": layer,
        "use_raw": bool(use_raw),
        "gene_symbols": gene_symbols,
        "preprocess": kind,
        "n_supervised": 0 if known is None else known.shape[1],
        "n_runs": n_runs,
        **{name: factor.keys for name, factor in factors.items() if factor is not None},
        "config": _storable(asdict(config)),
    }
    request = Request(
        matrix, kind, symbols, usable, labels, factors["group_key"], factors["batch_key"], factors["within"],
        known, priors, programs, config, k, sparsity, n_runs, _storable(params),
    )  # fmt: skip
    _check_asked(request)
    return request


def _unscaled(adata: AnnData, matrix: Matrix) -> Matrix | None:
    """``raw``, if it holds what a scaled ``X`` was made from. Only a model of that can read other data."""
    if matrix.source != "X" or adata.raw is None or detect_kind(matrix) != "scaled":
        return None
    raw = select_matrix(adata, layer=None, use_raw=True)
    columns = var_positions(adata, raw)
    if columns.min() < 0 or len(np.unique(columns)) < len(columns) or expression_kind(raw) == "scaled":
        return None
    announce("X is scaled, so its genes are taken from `raw`. Pass `preprocess='scaled'` to fit X itself.")
    return raw


def _read_known(adata: AnnData, known_concepts: Any, labels: Labels) -> pd.DataFrame:
    known = read_annotations(adata, "known_concepts", known_concepts, binary=True)
    annotated = known[labels.codes >= 0]
    one_sided = [name for name in known if annotated[name].nunique() == 1]
    if one_sided:
        raise ValueError(
            f"`known_concepts`: {listing(one_sided)} must be 1 in some labelled cells and 0 in others. "
            "Use a missing value only where a cell is not annotated."
        )
    if annotated.isna().all(axis=None):
        raise ValueError("`known_concepts` annotates none of the labelled cells.")
    return known


def _check_asked(request: Request) -> None:
    names = pd.Index(request.asked)
    if names.has_duplicates:
        raise ValueError(
            f"`known_concepts` and `gene_sets` share the names {listing(names[names.duplicated()])}."
        )
    if len(names) > (request.n_concepts or MAX_CONCEPTS):
        raise ValueError(
            f"`known_concepts` and `gene_sets` ask for {len(names)} concepts, but `n_concepts` allows "
            f"{request.n_concepts or MAX_CONCEPTS}."
        )


def _storable(settings: dict[str, Any]) -> dict[str, Any]:
    """Files keep arrays, but not lists, tuples or, in every version, ``None``."""
    return {
        name: np.array(value, object if isinstance(value[0], str) else int)
        if isinstance(value, list | tuple)
        else value
        for name, value in settings.items()
        if value is not None
    }
