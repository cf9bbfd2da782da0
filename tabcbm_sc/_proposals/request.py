"""Check the arguments of a search for proposals, before any sampling."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from anndata import AnnData

from .._core.args import choice, listing, number, whole_number
from .._data.annotations import check_both_states, read_annotations
from .._data.identity import FeatureNames
from .._data.labels import CONVENTIONAL, Labels, is_continuous, obs_columns, read_labels
from .._data.matrix import Matrix, select_matrix
from .._data.source import Chosen, read_source
from .._data.training import Source
from .._evidence.evidence import LEAST_FDR
from .._study.read import StudyOptions, read_study
from .._study.study import Study
from .bottleneck import MAX_CONCEPTS
from .diversity import DISTANCES, SELECTIONS

# Each proposal adds chains to the sampler, and columns to the scores of every cell.
MAX_PROPOSALS = 200


@dataclass(frozen=True, kw_only=True)
class ProposalRequest:
    features: Source
    representation: Source | None
    names: FeatureNames
    labels: Labels
    study: Study
    fdr: float
    given: pd.DataFrame  # cells × given concepts, perhaps none
    n_concepts: int
    n_proposals: int
    unit: str
    selection: str
    distance: str
    min_accuracy: float | None
    use_rep: str | None
    layer: str | None

    @property
    def params(self) -> Mapping[str, object]:
        """The arguments as they are stored: with arrays for lists, and without ``None``."""
        groups = self.study.groups
        params = {
            "n_concepts": self.n_concepts,
            "n_proposals": self.n_proposals,
            "unit": self.unit,
            "selection": self.selection,
            "distance": self.distance,
            "min_accuracy": self.min_accuracy,
            "label_key": np.array(self.labels.keys, object),
            "group_key": None if groups is None else np.array(groups.keys, object),
            "fdr": self.fdr,
            "use_rep": self.use_rep,
            "layer": self.layer,
            "preprocess": self.features.kind,
        }
        return {name: value for name, value in params.items() if value is not None}


def read_proposal_request(
    adata: AnnData,
    *,
    label_key: object,
    n_concepts: object,
    n_proposals: int,
    unit: object,
    given: object,
    selection: object,
    distance: object,
    min_accuracy: object,
    use_rep: str | None,
    layer: str | None,
    mask_var: object,
    gene_symbols: str | None,
    preprocess: object,
    group_key: object,
    covariates: object,
    control: object,
    fdr: object,
) -> ProposalRequest:
    """The arguments are those of ``tl.propose_concepts``. Plain values are checked before the data."""
    n_concepts = _read_n_concepts(n_concepts)
    unit = choice("unit", unit, ("set", "concept"))
    selection = choice("selection", selection, SELECTIONS)
    distance = choice("distance", distance, DISTANCES)
    least_accuracy = None if min_accuracy is None else number("min_accuracy", min_accuracy, high=1)
    rate = number("fdr", fdr, low=LEAST_FDR, high=1)

    matrix = select_matrix(adata, layer=layer, use_raw=False)
    labels = _read_classes(adata.obs, label_key)
    known = _read_given(adata, given, labels, n_concepts)
    representation = _read_representation(adata, use_rep)
    chosen = Chosen(mask_var, gene_symbols, preprocess)
    features, names = read_source(adata, matrix, chosen, labels.codes, may_use_raw=False)
    study_options = StudyOptions(group_key, covariates=covariates, control=control)
    study, _ = read_study(adata.obs, features, labels, study_options)
    return ProposalRequest(
        features=features,
        representation=representation,
        names=names,
        labels=labels,
        study=study,
        fdr=rate,
        given=known,
        n_concepts=n_concepts,
        n_proposals=n_proposals,
        unit=unit,
        selection=selection,
        distance=distance,
        min_accuracy=least_accuracy,
        use_rep=use_rep,
        layer=layer,
    )


def _read_n_concepts(value: object) -> int:
    n_concepts = whole_number("n_concepts", value)
    if n_concepts > MAX_CONCEPTS:
        raise ValueError(
            f"`n_concepts` is {value!r}, but the limit is {MAX_CONCEPTS}, given concepts included: the "
            "likelihood sums over all 2**n_concepts patterns. For more concepts, use `tl.tabcbm`."
        )
    return n_concepts


def _read_classes(obs: pd.DataFrame, label_key: object) -> Labels:
    if label_key is False:
        raise ValueError("Proposals explain a label. For programs without one, use `tl.tabcbm`.")
    if label_key is None:
        keys = [key for key in CONVENTIONAL if key in obs][:1]
    else:
        keys = obs_columns(obs, "label_key", label_key)
    for key in keys:
        if is_continuous(obs[key]):
            raise ValueError(
                f"`label_key`: {key!r} is continuous, but proposals explain classes. "
                "Bin it, for example with `pd.qcut`."
            )
    return read_labels(obs, label_key, regression=False)


def _read_given(adata: AnnData, given: object, labels: Labels, n_concepts: int) -> pd.DataFrame:
    if given is None:
        return pd.DataFrame(np.empty((adata.n_obs, 0), np.float32))
    known = read_annotations(adata, "given", given, binary=True)
    if known.shape[1] >= n_concepts:
        raise ValueError(
            f"`given` holds {known.shape[1]} concepts ({listing(known)}), and `n_concepts={n_concepts}` "
            "counts them too, so none is left to propose. Raise `n_concepts` or give fewer."
        )
    check_both_states("given", known[labels.codes >= 0], "labelled cells")
    return known


def _read_representation(adata: AnnData, use_rep: object) -> Source | None:
    if use_rep is None or choice("use_rep", use_rep, ("X", *adata.obsm)) == "X":
        return None
    values = adata.obsm[use_rep]
    if isinstance(values, pd.DataFrame):
        values = values.to_numpy()
    if values.ndim != 2 or np.dtype(values.dtype).kind not in "biuf":
        raise ValueError(
            f"`use_rep`: obsm[{use_rep!r}] must be a matrix of numbers, not {values.dtype} values of shape "
            f"{values.shape}."
        )
    var = pd.DataFrame(index=np.arange(values.shape[1]).astype(str))
    matrix = Matrix(values, var, adata.obs_names, f"obsm[{use_rep!r}]")
    return Source(matrix, "table", usable=np.ones(len(var), bool))
