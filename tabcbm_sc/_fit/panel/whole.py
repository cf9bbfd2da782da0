"""What the fit of a panel keeps of all the genes that the panel was chosen from."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._data.matrix import Matrix
from ..._data.splits import DrawnRows
from ..._data.training import Source
from ..._evidence.evidence import Evidence


class Tested(NamedTuple):
    """The tests of a source's usable features."""

    drawn: DrawnRows
    cells: Matrix | None  # the drawn rows of expression as they came
    evidence: Evidence
    evidence_without: Callable[[np.ndarray], Evidence]  # tests again, without some of the drawn rows

    def only(self, features: np.ndarray) -> "Tested":
        """The marked features, with the q-values that they have among all."""
        return self._replace(
            evidence=_only(self.evidence, features),
            evidence_without=lambda rows: _only(self.evidence_without(rows), features),
        )


class Whole(NamedTuple):
    """Genes that were chosen for following a label would pass any test among themselves."""

    source: Source
    tested: Tested | None  # on the rows that chose the panel, if that was just done


def _only(evidence: Evidence, features: np.ndarray) -> Evidence:
    parts = []
    for part in evidence.parts:
        findings = [
            one._replace(z=one.z[features], q=one.q[features], size=one.size[features])
            for one in part.findings
        ]
        parts.append(replace(part, findings=findings))
    return replace(evidence, parts=parts, n_features=int(features.sum()))
