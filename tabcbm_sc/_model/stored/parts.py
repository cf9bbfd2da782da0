"""The stored forms of a model's smaller parts."""

import math

import numpy as np
import pandas as pd

from ..._data.identity import FeatureNames
from ..._network.schema import INPUTS, LARGEST, OUTPUTS
from ..markers import POWERS, Markers
from ..novelty import MAX_AXES, Novelty
from ..parts import Batches, Calibration, Params
from .entries import FEATURES, HUGE, Entries
from .preprocessing import read_scaling

_MARKERS = "markers"


def read_params(params: Entries) -> Params:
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


def read_features(features: Entries) -> FeatureNames:
    names = features.array("name", "O", FEATURES)
    symbols = features.array("symbol", "O", FEATURES)
    if "id" not in features:  # version 1
        return FeatureNames.of(pd.DataFrame({"symbol": symbols}, names), "symbol")
    return FeatureNames(
        names, symbols, features.array("id", "O", FEATURES), features.array("other", "b", FEATURES)
    )


def read_calibration(output: Entries) -> Calibration:
    def by_output(name: str) -> np.ndarray:
        values = output.numbers(name, name, low=-HUGE, high=HUGE)
        output.require(len(values) in {1, output.sizes[OUTPUTS]}, name, "does not suit the classes")
        return values

    return Calibration(by_output("scale"), by_output("shift"))


def read_batches(batches: Entries) -> Batches:
    offsets = batches.array("offsets", "f", "batches", INPUTS)  # there may be none
    batches.require((np.abs(offsets) <= LARGEST).all(), "offsets")
    return Batches(batches.names("names", "batches") if "names" in batches else None, offsets)


def stored_markers(markers: Markers) -> dict[str, np.ndarray]:
    return {
        "genes": markers.genes,
        **vars(markers.scaling),
        "means": markers.means,
        "thresholds": markers.thresholds,
    }


def read_markers(stored: Entries) -> Markers:
    genes = stored.array("genes", "i", _MARKERS)
    is_feature = len(genes) and genes.min() >= 0 and genes.max() < stored.sizes.get(FEATURES, math.inf)
    stored.require(is_feature and (np.diff(genes) > 0).all(), "genes")
    means = stored.array("means", "f", len(POWERS), OUTPUTS, _MARKERS)
    stored.require(not ((means < 0) | (means > HUGE)).any(), "means")
    stored.require((np.isnan(means) == np.isnan(means[..., :1])).all(), "means")
    return Markers(genes, read_scaling(stored, _MARKERS), means, stored.array("thresholds", "f", OUTPUTS))


def stored_novelty(novelty: Novelty) -> dict[str, np.ndarray]:
    return {
        "axes": novelty.axes,
        "pooled": novelty.pooled_whitener,
        "noise": novelty.noise,
        "centres": novelty.centres,
        "whiteners": novelty.whiteners,
        "curve": novelty.curve,
    }


def read_novelty(stored: Entries, profiles: np.ndarray, *, is_table: bool) -> Novelty:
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
