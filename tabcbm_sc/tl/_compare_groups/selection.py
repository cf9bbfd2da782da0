"""Test a concept's genes in a way that holds even if the tested groups chose them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..._core.design import Design
from ..._core.log import announce
from ..._core.rows import scattered
from ..._data.training import read_training
from ..._evidence.comparisons import Comparison, Setting, comparisons_of
from ..._evidence.effects import effects_of
from ..._evidence.measured import Measured
from ..._evidence.moderation import Moderated
from ..._evidence.rotation import chosen_p
from ..._evidence.some_cells import are_one_program, programs_of_some_cells
from ..._store.read import Result
from ..._store.scored import ScoredMatrix
from ..._study.study import Part, Replicates
from ..._study.variables import Variable, mixing
from .study import GroupStudy

_ROTATIONS = 5000  # show p = 0.0002, which survives the adjustment for a few hundred tests
# With fewer of the features that the fit chose from, they may be just the ones that it chose.
_LEAST_SHARE_OF_FEATURES = 0.5
_MEMBER_FDR = 0.05  # of the genes by which a concept's program is known again
_LARGEST_SEARCHED_P = 0.25  # adjusted; a program beyond it could not pass, and takes time to examine
_MIXED = 0.25  # a column with more mixing than this varies inside the samples


@dataclass(frozen=True)
class Selection:
    """The matrix is read only when a test needs it."""

    matrix: ScoredMatrix
    study: GroupStudy

    @property
    def result(self) -> Result:
        return self.matrix.result

    def p(self, rows: np.ndarray, *, paired: bool) -> np.ndarray:
        """For each concept, from the sorted ``rows`` of two groups or of a quantity.

        An effect may lie in one of the fit's strata, so each is tested, with Bonferroni's correction.
        """
        p = [np.ones(len(self.result.names))]
        if self._measured is None:
            return p[0]
        measured = self._measured
        if not measured.are_counts:
            rows = np.intersect1d(rows, measured.rows)
        replicates = Replicates(self.study.samples, paired, len(self.study.samples.levels))
        part = Part(self.study.groups, replicates, are_kinds=False)
        setting = Setting(self._strata(rows), [], [*self.study.covariates, *measured.depth])
        rng = np.random.default_rng(0)  # so that a test has one answer
        comparisons = list(comparisons_of(part, setting, measured, rows))
        for comparison in comparisons:
            effects = effects_of(comparison.sums, comparison.layout, are_counts=measured.are_counts)
            if len(effects.features):
                lists = self._lists[measured.owners[effects.features]]
                p.append(chosen_p(Moderated.of(effects), lists, _ROTATIONS, rng))
        of_sums = (np.min(p, axis=0) * max(len(p) - 1, 1)).clip(max=1)
        concepts = self.result.uns["concepts"]
        if "share" not in concepts or concepts["share"].isna().all():
            return of_sums
        # Sums dilute a program of some cells, so its concept has two tests, which share the error rate.
        of_either = 2 * np.minimum(of_sums, self._searched_p(comparisons, measured))
        return np.where(concepts["share"].isna(), of_sums, of_either.clip(max=1))

    def _searched_p(self, comparisons: list[Comparison], measured: Measured) -> np.ndarray:
        """For each concept, from a new search that does not see the groups, with Bonferroni's correction."""
        found = programs_of_some_cells(comparisons, measured, _MEMBER_FDR, _LARGEST_SEARCHED_P)
        p = np.ones(len(self.result.names))
        for program in found.programs:
            lists_it = [are_one_program(members, program.q <= _MEMBER_FDR) for members in self._lists.T]
            p[lists_it] = p[lists_it].clip(max=program.p * found.n_tested.sum())
        return p

    @cached_property
    def _measured(self) -> Measured | None:
        try:
            source = self.matrix.source
        except ValueError as error:
            raise ValueError(
                f"{self.study.groups.key!r} goes with the label that the fit was trained on. A valid test of "
                f"it needs the matrix that was scored, to allow for the fit's choice of features. {error}"
            ) from error
        if source.usable.sum() < _LEAST_SHARE_OF_FEATURES * self.result.model.usable.sum():
            announce(
                "Most features that the fit chose from are gone, so its choice cannot be allowed for, and a "
                "test of its label has little power. Test before removing features."
            )
            return None
        rows = scattered(np.flatnonzero(self.study.complete), source.most_rows)
        design = Design(np.arange(len(rows)) % 2, 2)  # the tests use nothing that is learnt from a label
        return Measured.of(source, rows, read_training(source, rows, np.arange(len(rows)), design))

    @cached_property
    def _lists(self) -> np.ndarray:
        """The matrix's usable features × concepts."""
        columns = self.matrix.bound.columns
        present = np.flatnonzero(self.result.model.usable & (columns >= 0))
        return self.result.model.members[present[np.argsort(columns[present])]]

    def _strata(self, rows: np.ndarray) -> list[Variable]:
        """The columns of the fit's `within` and label that vary inside these units."""
        params = self.result.model.params
        obs = self.result.adata.obs
        keys = [*params.within, *([] if params.regression or len(params.label_key) < 2 else params.label_key)]
        units = self.study.samples.codes[rows] * 2 + (self.study.groups.codes[rows] > 0)
        variables = [Variable.classes(obs[key]) for key in keys if key in obs]
        return [
            one
            for one in variables
            if np.ptp(one.codes[rows]) and mixing(units, one.codes[rows] + 1) > _MIXED
        ]
