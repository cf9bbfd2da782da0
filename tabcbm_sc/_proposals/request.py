"""Check the arguments of a search for proposals, before any sampling."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._core.args import choice, listing, number, whole_number
from .._data.annotations import read_annotations
from .._data.groups import Factor, read_groups
from .._data.labels import CONVENTIONAL, Labels, is_continuous, obs_columns, read_labels
from .._data.matrix import Matrix, select_matrix, usable_features
from .._data.training import Source, resolve_kind
from .bottleneck import MAX_CONCEPTS
from .diversity import DISTANCES, SELECTIONS

MAX_PROPOSALS = 200


@dataclass(frozen=True)
class ProposalRequest:
    features: Source
    representation: Source | None
    symbols: np.ndarray
    labels: Labels
    groups: Factor | None
    given: pd.DataFrame  # cells × given concepts, perhaps none
    n_concepts: int
    n_proposals: int
    unit: str
    selection: str
    distance: str
    min_accuracy: float | None
    params: dict[str, Any]


def read_proposal_request(
    adata: AnnData,
    label_key: Any = None,
    *,
    n_concepts: Any = 3,
    n_proposals: Any = 20,
    unit: Any = "set",
    given: Any = None,
    selection: Any = "greedy",
    distance: Any = "disagreement",
    min_accuracy: Any = None,
    use_rep: Any = None,
    layer: Any = None,
    mask_var: Any = None,
    gene_symbols: Any = None,
    preprocess: Any = "auto",
    group_key: Any = "auto",
) -> ProposalRequest:
    options: dict[str, Any] = {
        "n_concepts": _read_n_concepts(n_concepts),
        "n_proposals": whole_number("n_proposals", n_proposals, high=MAX_PROPOSALS),
        "unit": choice("unit", unit, ("set", "concept")),
        "selection": choice("selection", selection, SELECTIONS),
        "distance": choice("distance", distance, DISTANCES),
        "min_accuracy": None if min_accuracy is None else number("min_accuracy", min_accuracy, high=1),
    }
    matrix = select_matrix(adata, layer=layer, use_raw=False)
    usable, symbols = usable_features(adata, matrix, mask_var), matrix.symbols(gene_symbols)
    labels = _read_classes(adata.obs, label_key)
    known = _read_given(adata, given, labels, options["n_concepts"])
    representation = None if use_rep is None else _read_representation(adata, use_rep)
    groups = read_groups(adata.obs, group_key, labels)
    features = Source(matrix, resolve_kind(matrix, preprocess), usable)
    params = options | {
        "label_key": np.array(labels.keys, object),
        "group_key": None if groups is None else np.array(groups.keys, object),
        "use_rep": use_rep,
        "layer": layer,
        "preprocess": features.kind,
    }
    params = {name: value for name, value in params.items() if value is not None}
    return ProposalRequest(features, representation, symbols, labels, groups, known, **options, params=params)


def _read_n_concepts(value: Any) -> int:
    if (n_concepts := whole_number("n_concepts", value)) > MAX_CONCEPTS:
        raise ValueError(
            f"`n_concepts` is {value!r}, but the limit is {MAX_CONCEPTS}, given concepts included: the "
            "likelihood sums over all 2**n_concepts patterns. For more concepts, use `tl.tabcbm`."
        )
    return n_concepts


def _read_classes(obs: pd.DataFrame, label_key: Any) -> Labels:
    usual = [key for key in CONVENTIONAL if key in obs][:1]
    for key in usual if label_key is None else obs_columns(obs, "label_key", label_key):
        if is_continuous(obs[key]):
            raise ValueError(
                f"`label_key`: {key!r} is continuous, but proposals explain classes. "
                "Bin it, for example with `pd.qcut`."
            )
    return read_labels(obs, label_key, regression=False)


def _read_given(adata: AnnData, given: Any, labels: Labels, n_concepts: int) -> pd.DataFrame:
    if given is None:
        return pd.DataFrame(np.empty((adata.n_obs, 0), np.float32))
    known = read_annotations(adata, "given", given, binary=True)
    if known.shape[1] >= n_concepts:
        raise ValueError(
            f"`given` holds {known.shape[1]} concepts ({listing(known)}), and `n_concepts={n_concepts}` "
            "counts them too, so none is left to propose. Raise `n_concepts` or give fewer."
        )
    if one_sided := [name for name in known if known[name][labels.codes >= 0].nunique() < 2]:
        raise ValueError(f"`given`: {listing(one_sided)} must be 1 in some labelled cells and 0 in others.")
    return known


def _read_representation(adata: AnnData, use_rep: Any) -> Source | None:
    if choice("use_rep", use_rep, ("X", *adata.obsm)) == "X":
        return None
    values = adata.obsm[use_rep]
    values = values.to_numpy() if isinstance(values, pd.DataFrame) else values
    if values.ndim != 2 or np.dtype(values.dtype).kind not in "biuf":
        raise ValueError(
            f"`use_rep`: obsm[{use_rep!r}] must be a matrix of numbers, not {values.dtype} values of shape "
            f"{values.shape}."
        )
    var = pd.DataFrame(index=np.arange(values.shape[1]).astype(str))
    return Source(
        Matrix(values, var, adata.obs_names, f"obsm[{use_rep!r}]"), "table", np.ones(len(var), bool)
    )
