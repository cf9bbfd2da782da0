"""The fitted model."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from .._data.identity import FeatureNames
from .._data.preprocessing import ExpressionPreprocessing, Preprocessing, TablePreprocessing
from .._network import inference
from .._network.weights import Weights
from .markers import Markers
from .novelty import Novelty
from .parts import Batches, Calibration, Params

ID_PREFIX = "fit-"
# A feature belongs to a concept from this mask value up.
MEMBER = 0.5
# A concept is on in a row whose score is above this.
ON = 0.5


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
