"""A network on its way to becoming a model."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from .._core.rows import ranks_from_top
from .._network import inference
from .._network.journal import Record
from .._network.schema import CONCEPTS, HARD, INPUTS
from .._network.weights import (
    Arrays,
    Weights,
    gate_logits,
    is_hard,
    take,
    with_arrays,
    with_fewer_concepts,
    with_masks,
    with_more_inputs,
)
from .problem import Problem


class Agreement(NamedTuple):
    """How well several runs agree with their consensus."""

    stability: np.ndarray  # of each concept: the mean Jaccard index of a run's list with the consensus
    frequency: np.ndarray  # features × concepts: the share of runs that list the feature


@dataclass(frozen=True)
class Draft:
    weights: Weights
    inputs: np.ndarray  # the problem's features that the network reads, sorted
    strength: np.ndarray  # all features × concepts, from 0 to 1: the case for each feature
    origins: np.ndarray  # for each concept, the joined keys of the label's parts that it explains, or ""
    records: list[Record] = field(default_factory=list)
    agreement: Agreement | None = None
    predictable: bool = True  # without a label: whether there is any program
    n_extra: int = 0  # of the last concepts, which the label predictor does not read
    targets: np.ndarray | None = None  # the problem's rows × concepts: the logits that free concepts learn

    @property
    def k(self) -> int:
        return self.strength.shape[1]

    @property
    def members(self) -> np.ndarray:
        """All features × concepts."""
        members = np.zeros(self.strength.shape, bool)
        members[self.inputs] = gate_logits(self.weights) >= 0
        return members

    @property
    def kernel(self) -> np.ndarray:
        """All features × concepts: the linear weights, before the gates."""
        kernel = np.zeros(self.strength.shape)
        kernel[self.inputs] = self.weights["linear"]["kernel"]
        return kernel

    @property
    def is_found(self) -> np.ndarray:
        """Marks the concepts that stand for anything."""
        return self.members.any(axis=0) | (self.predictable and not self.is_hard)

    @property
    def is_hard(self) -> bool:
        return is_hard(self.weights)

    def with_arrays(self, part: str, **arrays: np.ndarray) -> "Draft":
        return replace(self, weights=with_arrays(self.weights, part, **arrays))

    def with_members(self, members: np.ndarray) -> "Draft":
        """Fix the masks, and drop the inputs that no concept reads."""
        members = members[self.inputs]
        read = np.flatnonzero(members.any(axis=1))
        if not len(read):
            read = np.arange(1)  # a network needs an input, if only behind closed gates
        weights = take(with_masks(self.weights, members), INPUTS, read)
        return replace(self, weights=weights, inputs=self.inputs[read])

    def hardened(self, least: int, most: int | None = None) -> "Draft":
        """Round the masks, keeping from ``least`` to ``most`` of each concept's candidates."""
        logits = gate_logits(self.weights)
        ranks = ranks_from_top(logits)
        is_candidate = logits > -HARD
        is_wanted = (logits >= 0) | (ranks < least)
        members = np.zeros(self.strength.shape, bool)
        is_in_room = (ranks < (most or len(ranks))) | (logits >= HARD)  # a fixed list has no cap
        members[self.inputs] = is_candidate & is_wanted & is_in_room
        return self.with_members(members)

    def widened(self, inputs: np.ndarray, problem: Problem) -> "Draft":
        """Read these sorted features, which include the present inputs. New ones are in no mask."""
        positions = np.searchsorted(inputs, self.inputs)
        weights = with_more_inputs(self.weights, positions, len(inputs))
        if problem.table is not None and "columns" in weights:
            values = problem.table.plain[inputs]
            values[positions] = self.weights["columns"]["values"]
            weights = with_arrays(weights, "columns", values=values)
        return replace(self, weights=weights, inputs=inputs)

    def only(self, concepts: np.ndarray, mean_scores: np.ndarray | None = None) -> "Draft":
        """Keep some concepts. With ``mean_scores``, the label predictor takes those for the others."""
        if mean_scores is None:
            weights = take(self.weights, CONCEPTS, concepts)
        else:
            weights = with_fewer_concepts(self.weights, concepts, mean_scores)
        agreement = self.agreement and Agreement(*(values[..., concepts] for values in self.agreement))
        return replace(
            self,
            weights=weights,
            strength=self.strength[:, concepts],
            origins=self.origins[concepts],
            agreement=agreement,
            targets=None if self.targets is None else self.targets[:, concepts],
        )

    def rows_of(self, problem: Problem, rows: np.ndarray) -> Arrays:
        """Some of a problem's rows, as the loop takes them."""
        if self.targets is None:
            labels = problem.labels_of(rows, self.k)
        else:
            labels = problem.taught(rows, expit(self.targets[rows]))
        return {"x": self._untransformed(problem, rows), **labels}

    def inputs_of(self, problem: Problem, rows: np.ndarray) -> np.ndarray:
        """Rows × inputs, as the gates see them."""
        return inference.transform(self.weights, self._untransformed(problem, rows))

    def scores_of(self, problem: Problem, rows: np.ndarray) -> np.ndarray:
        return self.activity_and_scores(problem, rows)[1]

    def activity_and_scores(self, problem: Problem, rows: np.ndarray) -> list[np.ndarray]:
        strata = problem.design.take(rows).strata
        return inference.activity_and_scores(self.weights, self.inputs_of(problem, rows), strata)

    def _untransformed(self, problem: Problem, rows: np.ndarray) -> np.ndarray:
        if problem.table is not None and "columns" in self.weights:
            return problem.table.places[np.ix_(rows, self.inputs)]
        return problem.features.dense(self.inputs, rows)
