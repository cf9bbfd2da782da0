"""Check the arguments of a fit, before any training."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

import numpy as np
import pandas as pd
from anndata import AnnData

from .._config import Config
from .._core.args import choice, flag, listing, number, whole_number
from .._data.annotations import check_both_states, default_annotations, read_annotations
from .._data.gene_sets import GeneSets, read_fixed_sets, read_gene_sets
from .._data.groups import Factor
from .._data.identity import FeatureNames
from .._data.labels import Labels, read_optional_labels
from .._data.matrix import RAW, select_matrix
from .._data.named_genes import read_names, without_excluded
from .._data.source import Chosen, read_source
from .._data.table import category_name
from .._data.training import Source
from .._evidence.evidence import LEAST_FDR
from .._model.parts import Params
from .._study.read import StudyOptions, read_study
from .._study.study import Study
from .panel.budget import Budget, read_budget
from .panel.whole import Whole

# Limits that turn a slip, such as a seed in the wrong argument, into an error and not into hours of work.
MAX_CONCEPTS = 1000
MAX_RUNS = 100
_LEAST_SPARSITY = 0.01
_MOST_SPARSITY = 100


@dataclass(frozen=True, kw_only=True)
class Request:
    source: Source
    features: FeatureNames
    labels: Labels
    study: Study
    known: pd.DataFrame | None  # cells × supervised concepts
    priors: pd.DataFrame | None  # features × gene sets
    fixed_signs: np.ndarray | None  # likewise, if their lists are fixed
    align_to: pd.DataFrame  # cells × annotations
    config: Config
    n_concepts: int | None  # None is "auto"
    extra_concepts: int | None  # likewise
    fdr: float
    params: Params
    budget: Budget | None = None
    whole: Whole | None = None  # once `source` is narrowed to a panel

    @property
    def groups(self) -> Factor | None:
        return self.study.groups

    @property
    def batches(self) -> Factor | None:
        return self.study.batches

    @property
    def strata(self) -> Factor | None:
        return self.study.strata

    @property
    def split_codes(self) -> np.ndarray:
        """The classes that a split spreads evenly. A bin of a quantity may well be one donor's alone."""
        is_donors_quantity = self.labels.values is not None and self.groups is not None
        return self.labels.codes.clip(max=0) if is_donors_quantity else self.labels.codes

    @property
    def asked(self) -> list[str]:
        """The names of the concepts that come from annotations and gene sets."""
        return [name for table in (self.known, self.priors) if table is not None for name in table]


def read_request(
    adata: AnnData,
    label_key: str | Sequence[str] | bool | None,
    *,
    n_concepts: int | str | None,
    extra_concepts: int | str,
    sparsity: float,
    layer: str | None,
    use_raw: bool,
    mask_var: str | np.ndarray | None,
    n_genes: int | None = None,
    include_genes: str | Sequence[str] | None = None,
    exclude_genes: str | Sequence[str] | None = None,
    gene_symbols: str | None,
    preprocess: str,
    regression: bool | None,
    known_concepts: str | Sequence[str] | pd.DataFrame | None,
    gene_sets: GeneSets | None,
    gene_set_mode: str,
    align_to: str | Sequence[str] | pd.DataFrame | None,
    group_key: str | Sequence[str] | None,
    batch_key: str | Sequence[str] | None,
    within: str | Sequence[str] | None,
    covariates: str | Sequence[str] | None,
    control: object,
    fdr: float,
    n_runs: int,
    config: Config | None,
) -> Request:
    matrix = select_matrix(adata, layer=layer, use_raw=flag("use_raw", use_raw))
    config = _read_config(config)
    if isinstance(n_concepts, str) and n_concepts == "auto":
        n_concepts = config.n_concepts
    k = None if n_concepts is None else whole_number("n_concepts", n_concepts, high=MAX_CONCEPTS)
    n_extra = None
    if not (isinstance(extra_concepts, str) and extra_concepts == "auto"):
        n_extra = whole_number("extra_concepts", extra_concepts, low=0, high=MAX_CONCEPTS)
    sparsity = number("sparsity", sparsity, low=_LEAST_SPARSITY, high=_MOST_SPARSITY)
    n_runs = whole_number("n_runs", n_runs, high=MAX_RUNS)
    fdr = number("fdr", fdr, low=LEAST_FDR, high=1)

    regression = None if regression is None else flag("regression", regression)
    labels = read_optional_labels(adata.obs, label_key, regression)
    if not labels.keys:
        given = {"regression": regression or None, "covariates": covariates, "control": control}
        _refuse_without_label(given | {"extra_concepts": None if n_extra == 0 else extra_concepts})
    known = None if known_concepts is None else _read_known(adata, known_concepts, labels)
    chosen = Chosen(mask_var, gene_symbols, preprocess)
    source, features = read_source(adata, matrix, chosen, labels.codes, may_use_raw=True)
    excluded = read_names("exclude_genes", exclude_genes)
    source = without_excluded(source, features, excluded)
    priors, fixed_signs = _read_sets(gene_sets, gene_set_mode, features, source.usable)
    if config.recipe == "paper" and not (gene_sets is None and within is None):
        raise ValueError("The paper's recipe has neither `gene_sets` nor `within`. Use the default `config`.")
    fixed = None if fixed_signs is None else fixed_signs.any(axis=1)
    budget = read_budget(n_genes, include_genes, source, features, fixed)
    options = StudyOptions(group_key, batch_key, within, covariates, control)
    study, labels = read_study(adata.obs, source, labels, options, may_be_quantity=regression is None)
    is_regression = labels.values is not None
    if align_to is None:
        annotations = default_annotations(adata, labels.keys, regression=is_regression)
    else:
        annotations = read_annotations(adata, "align_to", align_to)

    params = Params(
        label_key=labels.keys,
        regression=is_regression,
        sparsity=sparsity,
        layer=layer,
        use_raw=source.matrix.source == RAW,
        gene_symbols=gene_symbols,
        preprocess=source.kind,
        n_supervised=0 if known is None else known.shape[1],
        n_runs=n_runs,
        group_key=study.groups.keys if study.groups else [],
        batch_key=study.batches.keys if study.batches else [],
        within=study.strata.keys if study.strata else [],
        covariates=[covariate.key for covariate in study.covariates],
        control=None if control is None else category_name(control),
        fdr=fdr,
        config=asdict(config),
        gene_set_mode=gene_set_mode,
        n_genes=None if budget is None else budget.n_genes,
        include_genes=[] if budget is None else features.names[budget.included].tolist(),
        exclude_genes=excluded,
    )
    request = Request(
        source=source,
        features=features,
        labels=labels,
        study=study,
        known=known,
        priors=priors,
        fixed_signs=fixed_signs,
        align_to=annotations,
        config=config,
        n_concepts=k,
        extra_concepts=n_extra,
        fdr=fdr,
        params=params,
        budget=budget,
    )
    _check_asked(request)
    _check_free_concepts(request)
    _check_panel(request)
    return request


def _read_sets(
    gene_sets: GeneSets | None, mode: str, features: FeatureNames, usable: np.ndarray
) -> tuple[pd.DataFrame | None, np.ndarray | None]:
    """Their genes, and if those are fixed, their signs."""
    if choice("gene_set_mode", mode, ("prior", "fixed")) == "prior":
        return None if gene_sets is None else read_gene_sets(gene_sets, features, usable), None
    if gene_sets is None:
        raise ValueError('`gene_set_mode="fixed"` needs `gene_sets`.')
    signs = read_fixed_sets(gene_sets, features, usable)
    return signs != 0, signs.to_numpy()


def _refuse_without_label(arguments: dict[str, object]) -> None:
    given = [f"`{name}`" for name, value in arguments.items() if value is not None]
    if given:
        raise ValueError(f"A fit without a label has no use for {' or '.join(given)}. Pass `label_key`.")


def _check_free_concepts(request: Request) -> None:
    has_extras = request.extra_concepts != 0
    if request.labels.keys and not has_extras:
        return
    subject = "`extra_concepts`" if has_extras else "A fit without a label"
    if request.config.recipe == "paper" or request.config.scoring == "cosine":
        raise ValueError(f"{subject} needs the default `recipe` and `scoring` in `config`.")
    if has_extras and request.source.kind == "table":
        raise ValueError(
            "`extra_concepts` needs expression, and these values are read as a table. See `preprocess`, or "
            "fit them once more with `label_key=False`."
        )


def _check_panel(request: Request) -> None:
    if request.budget is None:
        return
    if request.config.recipe == "paper":
        raise ValueError(
            "`n_genes` needs the default `recipe`: in the paper's, masks let every feature through."
        )
    if request.extra_concepts != 0:
        raise ValueError(
            "`n_genes` spends its genes on the label, and leaves none for `extra_concepts`. Name such "
            'programs in `gene_sets` with `gene_set_mode="fixed"`, or choose a panel with `label_key=False`.'
        )


def _read_config(config: object) -> Config:
    if config is None:
        return Config()
    if not isinstance(config, Config):
        raise TypeError(f"`config` must be a `tabcbm_sc.Config`, not {type(config).__name__}.")
    return config


def _read_known(
    adata: AnnData, known_concepts: str | Sequence[str] | pd.DataFrame, labels: Labels
) -> pd.DataFrame:
    known = read_annotations(adata, "known_concepts", known_concepts, binary=True)
    # A concept without any annotation is only named.
    annotated = known[labels.codes >= 0].dropna(axis=1, how="all")
    if annotated.empty:
        raise ValueError("`known_concepts` annotates none of the labelled cells.")
    check_both_states("known_concepts", annotated, "labelled cells")
    return known


def _check_asked(request: Request) -> None:
    names = pd.Index(request.asked)
    if names.has_duplicates:
        raise ValueError(
            f"`known_concepts` and `gene_sets` share the names {listing(names[names.duplicated()])}."
        )
    most = request.n_concepts or MAX_CONCEPTS
    if len(names) > most:
        raise ValueError(
            f"`known_concepts` and `gene_sets` ask for {len(names)} concepts, but `n_concepts` allows {most}."
        )
