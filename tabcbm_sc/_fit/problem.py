"""What a recipe is given, and what it returns."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from .._config import Config
from .._core.design import Design
from .._core.features import Features
from .._core.rows import evenly_spaced
from .._network.inference import Predictor
from .._network.loop import Records
from .._network.weights import BY_INPUT, HARD, Arrays, Weights, mapped, take_concepts, take_inputs, with_masks

# Class means stop improving long before the network does.
_DISCOVERY_ROWS = 40_000


@dataclass(frozen=True)
class TableInputs:
    """A table before its columns' transforms."""

    places: np.ndarray | None  # rows × columns, or None if the transforms must stay as they are
    plain: np.ndarray  # columns × slots: the values that gave the problem's features
    n_knots: np.ndarray  # of each column; its other slots are categories
    discrete: np.ndarray  # the columns that have a slot for every value


@dataclass(frozen=True)
class Problem:
    features: Features
    design: Design
    training: np.ndarray  # row numbers
    validation: np.ndarray
    class_sizes: np.ndarray  # before large classes were thinned
    config: Config
    n_concepts: int | None
    sparsity: float
    priors: np.ndarray | None = None  # features × gene sets
    table: TableInputs | None = None

    def some_training(self, most: int) -> np.ndarray:
        return evenly_spaced(self.training, most)

    @cached_property
    def sample(self) -> tuple[Features, Design]:
        """The training rows that programs are found in."""
        rows = self.some_training(_DISCOVERY_ROWS)
        return self.features.take(rows), self.design.take(rows)

    @property
    def n_asked(self) -> int:
        """The number of concepts that annotations and gene sets stand for."""
        return sum(one.shape[1] for one in (self.design.known, self.priors) if one is not None)

    @property
    def places(self) -> np.ndarray:
        if self.table is None or self.table.places is None:
            raise TypeError("This problem has no column transforms to learn.")
        return self.table.places

    def arrays(self, rows: np.ndarray, inputs: np.ndarray, k: int, *, places: bool = False) -> Arrays:
        """Some rows, as the loop takes them."""
        x = self.places[np.ix_(rows, inputs)] if places else self.features.dense(inputs, rows)
        design, arrays = self.design.take(rows), {"x": x}
        if design.values is not None:
            arrays["values"] = design.values.astype(np.float32)
        else:
            sizes = np.bincount(self.design.codes[self.training], minlength=design.n_codes).clip(1)
            # Rare cell types matter to analysts; a table's classes are taken as they come.
            weights = sizes ** (-0.3 if self.table is None and self.config.recipe == "default" else 0.0)
            weights = (weights / np.average(weights, weights=sizes)).astype(np.float32)
            arrays |= {"codes": design.codes.astype(np.int32), "row_weights": weights[design.codes]}
        if design.strata is not None:
            arrays["strata"] = design.strata.astype(np.int32)
        if design.known is not None:
            arrays |= annotations(design.known, k, balance=self.config.recipe == "default")
        return arrays


def annotations(known: np.ndarray, k: int, *, balance: bool) -> Arrays:
    """Targets and weights for the first concepts. Balancing lets a rare concept reach high scores."""
    targets = np.full((len(known), k), np.nan, np.float32)
    targets[:, : known.shape[1]] = known
    weights = (~np.isnan(targets)).astype(np.float32)
    targets = np.nan_to_num(targets)
    if balance:
        on = (targets.sum(axis=0) + 1) / (weights.sum(axis=0) + 2)
        weights *= np.where(targets > 0.5, on, 1 - on) ** -0.5 / np.sqrt(weights.sum(axis=0).clip(1))
    return {"known": targets, "known_weights": weights}


@dataclass(frozen=True)
class Draft:
    """A trained network. ``inputs`` are the features that it reads."""

    weights: Weights
    inputs: np.ndarray
    strength: np.ndarray  # all features × concepts, from 0 to 1: the case for each feature
    records: Records = field(default_factory=list)

    @property
    def k(self) -> int:
        return self.strength.shape[1]

    @property
    def members(self) -> np.ndarray:
        """All features × concepts."""
        members = np.zeros(self.strength.shape, bool)
        members[self.inputs] = self.weights["gates"]["logits"] >= 0
        return members

    @property
    def is_hard(self) -> bool:
        return bool((np.abs(self.weights["gates"]["logits"]) >= HARD).all())

    def hardened(self, members: np.ndarray) -> "Draft":
        """Fix the masks, and drop the inputs that no concept reads."""
        used = np.flatnonzero(members[self.inputs].any(axis=1))
        used = used if len(used) else np.arange(1)
        weights = take_inputs(with_masks(self.weights, members[self.inputs]), used)
        return replace(self, weights=weights, inputs=self.inputs[used])

    def widened(self, inputs: np.ndarray, problem: Problem) -> "Draft":
        """Read these sorted features, which include the present inputs. New ones are in no mask."""

        def widen(part: str, key: str, array: np.ndarray) -> np.ndarray:
            if (part, key) not in BY_INPUT:
                return array
            whole = np.full((len(inputs), *array.shape[1:]), -HARD if part == "gates" else key == "scale_0")
            if part == "columns" and problem.table:
                whole = problem.table.plain[inputs]
            whole = whole.astype(np.float32)
            whole[np.searchsorted(inputs, self.inputs)] = array
            return whole

        return replace(self, weights=mapped(widen, self.weights), inputs=inputs)

    def only(self, concepts: np.ndarray) -> "Draft":
        return replace(
            self, weights=take_concepts(self.weights, concepts), strength=self.strength[:, concepts]
        )

    def after(self, weights: Weights, records: Records) -> "Draft":
        return replace(self, weights=weights, records=self.records + records)

    def inputs_of(self, problem: Problem, rows: np.ndarray) -> np.ndarray:
        """The transformed inputs of some of a problem's rows."""
        if "columns" in self.weights:
            return Predictor(self.weights).transform(problem.places[np.ix_(rows, self.inputs)])
        return problem.features.dense(self.inputs, rows)

    def scores_of(self, problem: Problem, rows: np.ndarray) -> np.ndarray:
        return Predictor(self.weights).scores(self.inputs_of(problem, rows), problem.design.take(rows).strata)
