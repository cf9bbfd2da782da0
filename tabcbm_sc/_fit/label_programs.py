"""The programs of each part of a label that has evidence, in expression."""

import numpy as np

from .._data.labels import SEPARATOR
from .._evidence.evidence import PartEvidence
from .discover.conditions import condition_programs
from .discover.directions import count_directions
from .discover.expression import expression_programs
from .discover.programs import Programs
from .problem import Problem


def label_programs(problem: Problem, rng: np.random.Generator) -> Programs:
    """Those of kinds of cells first, and then those of conditions. A blank one stands in for none."""
    evidence = problem.evidence
    kinds = [one for one in evidence.found if not one.part.is_condition]
    programs = programs_of_conditions(problem)
    if kinds:
        programs = _kind_programs(problem, kinds, _room(problem, len(programs)), rng) + programs
    return programs if len(programs) else Programs.blank(evidence.n_features, 1).explaining(problem.origin)


def programs_of_conditions(problem: Problem) -> Programs:
    evidence = problem.evidence
    conditions = [one for one in evidence.found if one.part.is_condition]
    has_kinds = len(conditions) < len(evidence.found)
    in_strata = problem.design.strata is not None or len(evidence.parts) > 1
    programs = Programs.blank(evidence.n_features, 0)
    for position, condition in enumerate(conditions):
        n_waiting = len(conditions) - position - 1 + has_kinds
        most = _room(problem, len(programs) + n_waiting, n_parts=1 + has_kinds)
        programs += condition_programs(condition, evidence.fdr, most, in_strata=in_strata)
    return programs


def _room(problem: Problem, n_taken: int, n_parts: int = 1) -> int | None:
    """How many concepts one of so many parts may have."""
    return None if problem.n_concepts is None else max((problem.n_concepts - n_taken) // n_parts, 1)


def _kind_programs(
    problem: Problem, kinds: list[PartEvidence], k: int | None, rng: np.random.Generator
) -> Programs:
    features, design = problem.of_parts(kinds).sample
    n_directions = count_directions(features, design, rng)
    found = expression_programs(
        features, design, n_directions=n_directions, n_concepts=k, n_asked=problem.n_asked
    )
    return found.explaining(SEPARATOR.join(one.part.key for one in kinds))
