"""The fitted model. No other module knows the keys under which it is stored (see docs/format.md)."""

import json
import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from .._data.expression import RARER_IN_A_CLASS, GeneSummaries, Scaling
from .._data.identity import FeatureNames
from .._data.kinds import KINDS, UNCLEAR
from .._data.preprocessing import ExpressionPreprocessing, Preprocessing, TablePreprocessing
from .._data.table import Column
from .._network import inference
from .._network.schema import CONCEPTS, INPUTS, LARGEST, OUTPUTS, SLOTS, STRATA, has_label_predictor
from .._network.weights import Weights
from .entries import Entries
from .markers import POWERS, Markers
from .novelty import MAX_AXES, Novelty
from .parts import Batches, Calibration, Params

# Every fit of format 1 is a valid one of format 2, so there is nothing to migrate.
FORMAT_VERSION = 2
ID_PREFIX = "fit-"
# A feature belongs to a concept from this mask value up.
MEMBER = 0.5
# A concept is on in a row whose score is above this.
ON = 0.5
# A bound on values in the data's own units, which leaves room below the limit of single precision.
_HUGE = 1e30
_FEATURES = "features"
_MARKERS = "markers"


@dataclass(frozen=True, kw_only=True, eq=False)
class Model:
    """All that prediction needs. The *inputs* are those *features* of the matrix that the network reads."""

    id: str
    params: Params
    device: str
    classes: np.ndarray  # empty in a regression, and without a label
    strata: np.ndarray | None  # their names; the network has one more, for rows in none of them
    batches: Batches | None

    features: FeatureNames
    counted: np.ndarray  # the features that were measured, and entered the totals
    usable: np.ndarray  # those that the fit could choose from
    masks: np.ndarray  # features × concepts, as are the next three
    loadings: np.ndarray
    frequency: np.ndarray | None  # the share of runs that list the feature
    qvals: np.ndarray | None  # NaN in a concept that explains no part of the label

    inputs: np.ndarray  # positions among the features
    preprocessing: Preprocessing
    weights: Weights
    calibration: Calibration | None  # None without a label

    profiles: np.ndarray  # (strata · classes) × inputs: mean rows, NaN where too few rows would show through
    input_means: np.ndarray  # strata × inputs
    score_means: np.ndarray  # strata × concepts
    score_levels: np.ndarray  # 2 × concepts: off and on
    bin_values: np.ndarray | None  # in a regression, the mean standardised label of each class-like bin
    novelty: Novelty
    markers: Markers | None  # None for a table, a fit without classes, and a fit of version 1

    @property
    def has_label(self) -> bool:
        return bool(self.params.label_key)

    @property
    def is_regression(self) -> bool:
        return self.has_label and not len(self.classes)

    @property
    def is_table(self) -> bool:
        return isinstance(self.preprocessing, TablePreprocessing)

    @cached_property
    def members(self) -> np.ndarray:
        """Features × concepts: the lists."""
        return self.masks >= MEMBER

    @property
    def extras(self) -> np.ndarray:
        """Marks the free concepts beside a label."""
        k = self.masks.shape[1]
        return np.arange(k) >= k - self.params.extra_concepts

    @property
    def listed(self) -> np.ndarray:
        """Marks the features that are in any list."""
        return np.asarray(self.members.any(axis=1))

    @property
    def totalled(self) -> np.ndarray | None:
        """Marks the genes of a panel, if they alone make a cell's total."""
        return (
            self.preprocessing.totalled if isinstance(self.preprocessing, ExpressionPreprocessing) else None
        )

    @property
    def included(self) -> np.ndarray:
        """Marks the features that the user put in the panel."""
        return np.asarray(pd.Index(self.features.names).isin(self.params.include_genes))

    @property
    def panel(self) -> np.ndarray | None:
        """Marks all the features that a fit with ``n_genes`` needs."""
        if self.params.n_genes is None:
            return None
        if self.totalled is not None:
            return self.totalled
        # A network that lists nothing still has an input, behind a closed gate.
        is_read = np.isin(np.arange(len(self.usable)), self.inputs) & self.listed.any()
        return is_read | self.included

    def scores(self, x: np.ndarray, strata: np.ndarray | None) -> np.ndarray:
        """Score rows × inputs, which :meth:`BoundModel.inputs` gives."""
        return inference.scores(self.weights, x, strata)

    def outputs(self, scores: np.ndarray, strata: np.ndarray | None) -> np.ndarray:
        """What the label predictor says before it is calibrated."""
        return inference.outputs(self.weights, scores, strata)

    def predictions(self, scores: np.ndarray, strata: np.ndarray | None) -> np.ndarray:
        """Probabilities, or one column with a regression's values, or none without a label."""
        if self.calibration is None:
            return scores[:, :0]
        predictions = self.calibration.predictions(self.outputs(scores, strata))
        return predictions if self.is_regression else predictions.astype(np.float32)

    def without_names_of_batches(self) -> "Model":
        return replace(self, batches=self.batches and self.batches._replace(names=None))

    @staticmethod
    def is_in(uns: Mapping[str, object]) -> bool:
        """Concatenation keeps only those entries in which two fits agree, and so drops the identifier."""
        stored = uns.get("model")
        return isinstance(stored, Mapping) and "id" in stored

    def to_uns(self) -> dict[str, object]:
        """The model's share of ``uns[key]``."""
        features = pd.DataFrame(
            {
                "name": self.features.names,
                "symbol": self.features.symbols,
                "id": self.features.ids,
                "other": self.features.is_other,
                "counted": self.counted,
                "usable": self.usable,
            },
            index=np.arange(len(self.usable)).astype(str),
        )
        stored = {
            "id": self.id,
            "features": features,
            "masks": self.masks,
            "loadings": self.loadings,
            "frequency": self.frequency,
            "qvals": self.qvals,
            "inputs": self.inputs,
            "preprocessing": _stored_preprocessing(self.preprocessing),
            "weights": self.weights,
            "output": self.calibration and self.calibration._asdict(),
            "profiles": self.profiles,
            "input_means": self.input_means,
            "score_means": self.score_means,
            "score_levels": self.score_levels,
            "bin_values": self.bin_values,
            "strata": self.strata,
            "batches": self.batches and {"names": self.batches.names, "offsets": self.batches.offsets},
            "novelty": _stored_novelty(self.novelty),
            "markers": self.markers and _stored_markers(self.markers),
        }
        params = asdict(self.params) | {"n_concepts": self.masks.shape[1], "device": self.device}
        return {
            "format_version": FORMAT_VERSION,
            "params": _storable(params),
            "classes": self.classes,
            "model": _storable(stored),
        }

    @classmethod
    def from_uns(cls, content: object, *, checked: bool = False) -> "Model":
        """Read a fit of any format version. If ``checked``, refuse one that could make a prediction fail."""
        uns = Entries(content, checked=checked)
        uns.require(1 <= uns.scalar("format_version", int) <= FORMAT_VERSION, "format_version")
        classes = uns.names("classes", "classes")
        uns.require(len(classes) != 1, "classes")
        uns.sizes[OUTPUTS] = len(classes) or 1
        if checked:  # the table is the report's, but a prediction takes its concepts' names from it
            uns.require(isinstance(uns.values.get("concepts"), pd.DataFrame), "concepts", "is not a table")
            uns.part("concepts").names("name", CONCEPTS)

        params = _read_params(uns.part("params"))
        model = uns.part("model")
        features = model.part("features")
        usable = features.array("usable", "b", _FEATURES)
        model.require(usable.any(), "features")
        inputs = model.array("inputs", "i", INPUTS)
        model.require(len(inputs) == len(np.unique(inputs)) > 0, "inputs")
        model.require(inputs.min() >= 0 and inputs.max() < len(usable), "inputs")
        weights = model.part("weights").weights()
        has_label = bool(params.label_key)
        model.require(has_label_predictor(weights) == has_label, "weights", "do not suit the label")
        uns.require(has_label or not len(classes), "classes")
        preprocessing = _read_preprocessing(model.part("preprocessing"), weights)

        strata = model.names("strata", "levels") if "strata" in model else None
        model.require((strata is not None) == bool(params.within), "strata")
        n_strata = 1 if strata is None else len(strata) + 1
        model.require(("strata" in weights) == (strata is not None), "strata")
        model.require(uns.sizes.get(STRATA, 1) == n_strata, "strata")
        bin_values = model.numbers("bin_values", "bins") if has_label and not len(classes) else None
        n_codes = len(classes if bin_values is None else bin_values)
        profiles = model.array("profiles", "f", n_strata * n_codes if has_label else "states", INPUTS)
        model.require(len(profiles) and len(profiles) % n_strata == 0, "profiles")
        model.require(not (np.abs(profiles) > LARGEST).any(), "profiles")
        is_table = isinstance(preprocessing, TablePreprocessing)

        def shares(name: str) -> np.ndarray:
            return model.numbers(name, _FEATURES, CONCEPTS, low=0, high=1)

        return cls(
            id=model.scalar("id", str),
            params=params,
            device=uns.part("params").scalar("device", str),
            classes=classes,
            strata=strata,
            batches=_read_batches(model.part("batches")) if params.batch_key else None,
            features=_read_features(features),
            counted=features.array("counted", "b", _FEATURES)
            if "counted" in features
            else np.ones_like(usable),
            usable=usable,
            masks=shares("masks"),
            loadings=model.numbers("loadings", _FEATURES, CONCEPTS),
            frequency=shares("frequency") if "frequency" in model else None,
            qvals=model.array("qvals", "f", _FEATURES, CONCEPTS) if "qvals" in model else None,
            inputs=inputs,
            preprocessing=preprocessing,
            weights=weights,
            calibration=_read_calibration(model.part("output")) if has_label else None,
            profiles=profiles,
            input_means=model.numbers("input_means", n_strata, INPUTS),
            score_means=model.numbers("score_means", n_strata, CONCEPTS),
            score_levels=model.numbers("score_levels", 2, CONCEPTS),
            bin_values=bin_values,
            novelty=_read_novelty(model.part("novelty"), profiles, is_table=is_table),
            markers=_read_markers(model.part("markers")) if "markers" in model else None,
        )


def _storable(entries: Mapping[str, object]) -> dict[str, object]:
    """Files keep arrays, but not lists, tuples or, in every version of anndata, ``None``."""
    stored: dict[str, object] = {}
    for name, value in entries.items():
        if isinstance(value, list | tuple):
            value = np.array(value, object if isinstance(value[0], str) else int) if value else None
        if value is not None:
            stored[name] = _storable(value) if isinstance(value, Mapping) else value
    return stored


def _read_params(params: Entries) -> Params:
    def columns(name: str) -> list[str]:
        return params.names(name, name).tolist() if name in params else []

    config = params.part("config")
    config.scalar("recipe", str)
    return Params(
        label_key=columns("label_key"),
        regression=params.scalar("regression", bool),
        sparsity=params.scalar("sparsity", float),
        layer=params.optional("layer", str),
        use_raw=params.scalar("use_raw", bool),
        gene_symbols=params.optional("gene_symbols", str),
        preprocess=params.scalar("preprocess", str),
        n_supervised=params.scalar("n_supervised", int),
        n_runs=params.scalar("n_runs", int),
        group_key=columns("group_key"),
        batch_key=columns("batch_key"),
        within=columns("within"),
        covariates=columns("covariates"),
        control=params.optional("control", str),
        fdr=params.optional("fdr", float),
        config=config.values,
        extra_concepts=params.optional("extra_concepts", int) or 0,
        gene_set_mode=params.optional("gene_set_mode", str) or "prior",
        n_genes=params.optional("n_genes", int),
        include_genes=columns("include_genes"),
        exclude_genes=columns("exclude_genes"),
        id_columns=columns("id_columns"),
    )


def _read_features(features: Entries) -> FeatureNames:
    names = features.array("name", "O", _FEATURES)
    symbols = features.array("symbol", "O", _FEATURES)
    if "id" not in features:  # version 1
        return FeatureNames.of(pd.DataFrame({"symbol": symbols}, names), "symbol")
    return FeatureNames(
        names, symbols, features.array("id", "O", _FEATURES), features.array("other", "b", _FEATURES)
    )


def _stored_preprocessing(preprocessing: Preprocessing) -> dict[str, object]:
    if isinstance(preprocessing, TablePreprocessing):
        return {"kind": "table", **_stored_columns(preprocessing.columns)}
    stored: dict[str, object] = {
        "kind": preprocessing.kind,
        "looked_like": preprocessing.looked_like,
        "target": preprocessing.target,
        "unit": preprocessing.unit,
        "total": preprocessing.total,
        "mean": preprocessing.scaling.mean,
        "scale": preprocessing.scaling.scale,
        "floors": preprocessing.floors,
        "totalled": preprocessing.totalled,
    }
    if (genes := preprocessing.genes) is not None:
        stored |= vars(genes)
    return stored


def _read_preprocessing(stored: Entries, weights: Weights) -> Preprocessing:
    kind = stored.scalar("kind", str)
    stored.require(kind in KINDS, "kind")
    stored.require((kind == "table") == ("columns" in weights), "kind", "does not suit the weights")
    if kind == "table":
        return TablePreprocessing(_read_columns(stored))
    looked_like = stored.scalar("looked_like", str)
    stored.require(looked_like in {*KINDS, UNCLEAR}, "looked_like")
    target = stored.scalar("target", float)
    stored.require(kind == "scaled" or 0 < target < _HUGE, "target")
    unit = stored.optional("unit", float)
    stored.require(unit is None or 0.5 < unit < 3, "unit")  # from log 2 to log 10
    total = stored.optional("total", float)
    stored.require(total is None or 0 < total < _HUGE, "total")
    genes = None
    if kind != "scaled":
        detected = stored.numbers("detected", _FEATURES, low=0, high=1)
        everywhere = detected**RARER_IN_A_CLASS  # version 1
        if "everywhere" in stored:
            everywhere = stored.numbers("everywhere", _FEATURES, low=0, high=1)
        genes = GeneSummaries(
            whole=stored.scalar("whole", bool),
            linear_mean=stored.numbers("linear_mean", _FEATURES, low=-1, high=_HUGE),
            detected=detected,
            everywhere=everywhere,
        )
        stored.require(genes.linear_mean.sum() > 0, "linear_mean")
    totalled = stored.array("totalled", "b", _FEATURES) if "totalled" in stored else None
    if totalled is not None:
        stored.require(genes is not None and genes.linear_mean[totalled].sum() > 0, "totalled")
    return ExpressionPreprocessing(
        kind=kind,
        looked_like=looked_like,
        target=target,
        unit=unit,
        total=total,
        scaling=_read_scaling(stored, INPUTS),
        genes=genes,
        floors=stored.array("floors", "f", INPUTS) if "floors" in stored else None,
        totalled=totalled,
    )


def _read_scaling(stored: Entries, axis: str) -> Scaling:
    return Scaling(
        mean=stored.numbers("mean", axis, low=-_HUGE, high=_HUGE),
        scale=stored.numbers("scale", axis, low=1 / _HUGE, high=math.inf),
    )


def _stored_columns(columns: list[Column]) -> dict[str, np.ndarray]:
    most_knots = max(1, *(len(column.knots) for column in columns))
    knots = np.full((len(columns), most_knots), np.nan)
    for row, column in zip(knots, columns, strict=True):
        row[: len(column.knots)] = column.knots
    stored = {
        "knots": knots,
        "special_values": np.array([json.dumps(column.special) for column in columns], object),
        "categories": np.array([json.dumps(column.categories) for column in columns], object),
    }
    shares = [column.known_share for column in columns]
    return stored if None in shares else stored | {"known_shares": np.array(shares)}


def _read_columns(stored: Entries) -> list[Column]:
    described = zip(
        stored.array("knots", "f", INPUTS, "knots"),
        map(json.loads, stored.array("special_values", "O", INPUTS)),
        map(json.loads, stored.array("categories", "O", INPUTS)),
        strict=True,
    )
    columns = [Column(padded[~np.isnan(padded)], special, names) for padded, special, names in described]
    if "known_shares" in stored:
        shares = stored.numbers("known_shares", INPUTS, low=0, high=1).tolist()
        columns = [replace(column, known_share=share) for column, share in zip(columns, shares, strict=True)]
    for column in columns if stored.checked else ():
        knots = column.knots
        names = [] if column.categories is None else column.categories
        stored.require(np.isfinite(knots).all() and (knots[1:] > knots[:-1]).all(), "knots")
        stored.require(_is_list_of(column.special, float), "special_values")
        stored.require(_is_list_of(names, str) and len(set(names)) == len(names), "categories")
        stored.require(
            column.n_slots <= stored.sizes[SLOTS], "knots", "need more slots than the weights have"
        )
    return columns


def _is_list_of(values: object, kind: type) -> bool:
    return isinstance(values, list) and all(isinstance(value, kind) for value in values)


def _read_calibration(output: Entries) -> Calibration:
    def by_output(name: str) -> np.ndarray:
        values = output.numbers(name, name, low=-_HUGE, high=_HUGE)
        output.require(len(values) in {1, output.sizes[OUTPUTS]}, name, "does not suit the classes")
        return values

    return Calibration(by_output("scale"), by_output("shift"))


def _read_batches(batches: Entries) -> Batches:
    offsets = batches.array("offsets", "f", "batches", INPUTS)  # there may be none
    batches.require((np.abs(offsets) <= LARGEST).all(), "offsets")
    return Batches(batches.names("names", "batches") if "names" in batches else None, offsets)


def _stored_markers(markers: Markers) -> dict[str, np.ndarray]:
    return {
        "genes": markers.genes,
        **vars(markers.scaling),
        "means": markers.means,
        "thresholds": markers.thresholds,
    }


def _read_markers(stored: Entries) -> Markers:
    genes = stored.array("genes", "i", _MARKERS)
    is_feature = len(genes) and genes.min() >= 0 and genes.max() < stored.sizes.get(_FEATURES, math.inf)
    stored.require(is_feature and (np.diff(genes) > 0).all(), "genes")
    means = stored.array("means", "f", len(POWERS), OUTPUTS, _MARKERS)
    stored.require(not ((means < 0) | (means > _HUGE)).any(), "means")
    stored.require((np.isnan(means) == np.isnan(means[..., :1])).all(), "means")
    return Markers(genes, _read_scaling(stored, _MARKERS), means, stored.array("thresholds", "f", OUTPUTS))


def _stored_novelty(novelty: Novelty) -> dict[str, np.ndarray]:
    return {
        "axes": novelty.axes,
        "pooled": novelty.pooled_whitener,
        "noise": novelty.noise,
        "centres": novelty.centres,
        "whiteners": novelty.whiteners,
        "curve": novelty.curve,
    }


def _read_novelty(stored: Entries, profiles: np.ndarray, *, is_table: bool) -> Novelty:
    known_profiles = Novelty.known(profiles)
    axes = stored.numbers("axes", INPUTS, "axes", low=-2, high=2)  # of unit length
    stored.require(axes.shape[1] <= MAX_AXES, "axes", "are too many")
    return Novelty(
        profiles=known_profiles,
        is_table=is_table,
        axes=axes,
        pooled_whitener=stored.numbers("pooled", "axes", "axes"),
        noise=stored.numbers("noise", INPUTS, low=0),
        centres=stored.numbers("centres", len(known_profiles), "axes"),
        whiteners=stored.numbers("whiteners", len(known_profiles), "axes", "axes"),
        curve=stored.numbers("curve", 2),
    )
