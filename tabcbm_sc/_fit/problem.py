"""The arrays that a recipe learns from."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._config import Config
from .._core.codes import compact, means_by
from .._core.design import Design
from .._core.features import Features
from .._core.rows import scattered
from .._data.labels import SEPARATOR
from .._data.logs import has_dropouts
from .._data.preprocessing import ExpressionPreprocessing, Preprocessing
from .._data.training import PlacedTable
from .._evidence.coherence import HeldOut, depth_terms
from .._evidence.evidence import Evidence, PartEvidence
from .._network.weights import Arrays
from .discover.programs import LEAST_FEATURES

# Class means stop improving long before the network does.
_DISCOVERY_ROWS = 40_000
# Rare cell types matter to analysts: a cell weighs its class's size to this power. -1 would be balanced.
_CLASS_SIZE_POWER = -0.3
# A batch's classes are shrunk as if it had this many more average rows, so that none is impossible in it.
_BATCH_PRIOR_ROWS = 20
# Of a free program. A gene that has much of the counts makes a few others move together.
_LEAST_GENES = 5
_TINY = 1e-9


@dataclass(frozen=True, kw_only=True)
class Problem:
    """The drawn rows of the usable features. ``training`` and ``validation`` are positions among them."""

    features: Features
    design: Design
    evidence: Evidence
    rows: np.ndarray  # of the matrix
    training: np.ndarray
    validation: np.ndarray
    samples: np.ndarray  # a code for each donor in each stratum, whose own levels are no free program
    table: PlacedTable | None
    priors: np.ndarray | None  # features × gene sets
    fixed_signs: np.ndarray | None  # likewise, if their concepts list exactly those features
    class_sizes: np.ndarray  # in the training split, before large classes were thinned

    config: Config
    n_concepts: int | None
    sparsity: float
    explained_by: np.ndarray | None = None  # rows × concepts: the logits that free concepts are to add to

    # How the arrays were made, which the model has to repeat.
    preprocessing: Preprocessing
    spread: np.ndarray  # each feature's standard deviation
    batch_offsets: np.ndarray | None  # batches × features
    label_mean: float  # of a regression's label, as is the deviation
    label_deviation: float

    def some_training(self, most: int) -> np.ndarray:
        return scattered(self.training, most)

    @cached_property
    def sample(self) -> tuple[Features, Design]:
        """The training rows that programs are found in."""
        rows = self.some_training(_DISCOVERY_ROWS)
        return self.features.take(rows), self.design.take(rows)

    @cached_property
    def held_out(self) -> HeldOut:
        """The validation rows, to judge lists in. A donor's own levels would make any genes agree."""
        features = self.features.take(self.validation)
        least = _LEAST_GENES if self.table is None else LEAST_FEATURES
        return HeldOut(features, self.depth_of(features), compact(self.samples[self.validation]), least)

    @property
    def held_across_samples(self) -> HeldOut:
        return self.held_out._replace(groups=self.design.stratum_codes[self.validation])

    @property
    def has_samples(self) -> bool:
        return len(np.unique(self.samples)) > len(np.unique(self.design.stratum_codes))

    def with_known_levels(self) -> "Problem":
        """Rows that lack a stratum or a batch are a mixture of all, whose differences would be programs."""
        is_known = np.ones(len(self.rows), bool)
        if self.design.strata is not None:
            is_known &= self.design.strata < self.design.n_strata - 1
        if self.batch_offsets is not None:
            is_known &= self.features.batches < len(self.batch_offsets) - 1
        training, validation = (rows[is_known[rows]] for rows in (self.training, self.validation))
        if not (len(training) and len(validation)):
            raise ValueError("Too few cells have a value in every column of `within` and `batch_key`.")
        return replace(self, training=training, validation=validation)

    def depth_of(self, features: Features) -> np.ndarray:
        """Rows × terms. Normalised values without dropouts show no depth, and their sum is a program."""
        fitted = self.preprocessing
        shows_depth = isinstance(fitted, ExpressionPreprocessing) and (
            fitted.kind == "scaled" or has_dropouts(features)
        )
        return depth_terms(features) if shows_depth else np.zeros((len(features.batches), 0))

    @property
    def has_label(self) -> bool:
        return bool(self.evidence.parts)

    @property
    def n_supervised(self) -> int:
        return 0 if self.design.known is None else self.design.known.shape[1]

    @property
    def n_asked(self) -> int:
        """The number of concepts that annotations and gene sets stand for. They come first."""
        return self.n_supervised + (0 if self.priors is None else self.priors.shape[1])

    def are_fixed(self, k: int) -> np.ndarray:
        """Marks, among k concepts, those whose lists the user has fixed."""
        is_of_a_set = (np.arange(k) >= self.n_supervised) & (np.arange(k) < self.n_asked)
        return is_of_a_set & (self.fixed_signs is not None)

    def with_fixed_lists(self, members: np.ndarray) -> np.ndarray:
        """Features × concepts: these lists, but the user's own where those are fixed."""
        members = members.copy()
        if self.fixed_signs is not None:
            members[:, self.n_supervised : self.n_asked] = self.priors
        return members

    @property
    def trained_sizes(self) -> np.ndarray:
        """The number of training rows in each class."""
        return np.bincount(self.design.codes[self.training], minlength=self.design.n_codes)

    @property
    def origin(self) -> str:
        """That of a concept which explains all that has evidence, or else the whole label."""
        return SEPARATOR.join(one.part.key for one in self.evidence.found or self.evidence.parts)

    @property
    def conditions(self) -> list[str]:
        return [one.part.key for one in self.evidence.found if one.part.is_condition]

    @property
    def lists_need_evidence(self) -> bool:
        """The paper's recipe has soft masks over all features, which no test can bind."""
        return self.evidence.binds_lists and self.config.recipe == "default"

    def allowed(self, origins: np.ndarray) -> np.ndarray:
        """Features × concepts: what concepts of these origins may list."""
        fails = self.evidence.q(origins) > self.evidence.fdr
        return ~(fails & self.lists_need_evidence)

    def of_parts(self, parts: list[PartEvidence]) -> "Problem":
        """With only some parts of the label, whose combinations are then the classes."""
        if not parts or len(parts) == len(self.evidence.parts):
            return self
        codes = compact(*(one.part.variable.codes[self.rows] for one in parts))
        design = replace(self.design, codes=codes, n_codes=int(codes.max()) + 1)
        sizes = np.bincount(self.classes_in(design), self.class_sizes, design.n_codes)
        return replace(self, design=design, class_sizes=sizes)

    def classes_in(self, coarser: Design) -> np.ndarray:
        """For each class, the one that it is part of in a coarser design of the same rows."""
        classes = np.zeros(self.design.n_codes, np.intp)
        classes[self.design.codes] = coarser.codes
        return classes

    def labels_of(self, rows: np.ndarray, k: int) -> Arrays:
        """What the objective needs of some rows, apart from their inputs."""
        design = self.design.take(rows)
        labels = {}
        if design.values is not None:
            labels["values"] = design.values.astype(np.float32)
        else:
            labels["codes"] = design.codes.astype(np.int32)
            labels["row_weights"] = self.class_weights[design.codes]
        if self.batch_offsets is not None:
            labels["offsets"] = self._batch_outputs[self.features.batches[rows]]
        if design.strata is not None:
            labels["strata"] = design.strata.astype(np.int32)
        if design.known is not None:
            labels |= _supervision(design.known, k, balance=self.config.recipe == "default")
        return labels

    def taught(self, rows: np.ndarray, scores: np.ndarray) -> Arrays:
        """The same without a label: the ``scores`` that these rows are to have, or else their annotations."""
        design = self.design.take(rows)
        if design.known is not None:
            scores = np.hstack([design.known, scores[:, self.n_supervised :]])
        labels = _supervision(scores, scores.shape[1], balance=True)
        return labels if design.strata is None else labels | {"strata": design.strata.astype(np.int32)}

    @cached_property
    def class_weights(self) -> np.ndarray:
        """They average 1 over the training rows. A table's classes are taken as they come."""
        sizes = self.trained_sizes.clip(1)
        favours_rare = self.table is None and self.config.recipe == "default"
        weights = sizes ** (_CLASS_SIZE_POWER if favours_rare else 0.0)
        return (weights / np.average(weights, weights=sizes)).astype(np.float32)

    @property
    def log_masses(self) -> np.ndarray:
        """What each class weighs in the loss, which a trained network takes for its prior."""
        return np.log(self.trained_sizes.clip(1) * self.class_weights)

    @cached_property
    def _batch_outputs(self) -> np.ndarray:
        """Batches × outputs: what the batch alone says of the label.

        Training adds it to the network's outputs, so that reading the batch from the features earns nothing.
        """
        targets = self.design.take(self.training).targets
        overall = targets.mean(axis=0)
        means, sizes = means_by(targets, self.features.batches[self.training], len(self.features.centres))
        means = (means * sizes[:, None] + overall * _BATCH_PRIOR_ROWS) / (sizes[:, None] + _BATCH_PRIOR_ROWS)
        outputs = (
            means - overall if self.design.is_regression else np.log((means + _TINY) / (overall + _TINY))
        )
        return outputs.astype(np.float32)


def _supervision(known: np.ndarray, k: int, *, balance: bool) -> Arrays:
    """Targets and weights for the first concepts. Balancing lets a rare concept reach high scores."""
    targets = np.full((len(known), k), np.nan, np.float32)
    targets[:, : known.shape[1]] = known
    weights = (~np.isnan(targets)).astype(np.float32)
    targets = np.nan_to_num(targets)
    if balance:
        n_annotated = weights.sum(axis=0)
        share_on = (targets.sum(axis=0) + 1) / (n_annotated + 2)  # Laplace's rule
        share_of_state = np.where(targets > 0.5, share_on, 1 - share_on)
        # By square roots: halfway between equal rows, and equal states and concepts.
        weights *= share_of_state**-0.5 / np.sqrt(n_annotated.clip(1))
    return {"known": targets, "known_weights": weights}
