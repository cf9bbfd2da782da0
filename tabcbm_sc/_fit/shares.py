"""Tell which concepts only some cells of a stratum run, and what share of them."""

import numpy as np

from .._evidence.evidence import Evidence, is_among
from .._evidence.some_cells import are_one_program
from .draft import Draft


def share_columns(evidence: Evidence, draft: Draft) -> dict[str, np.ndarray]:
    """For the table of concepts: a ``share``, and the cells that it is a ``share_of``.

    A concept gets those of the surest such program that it lists. Without a search there are no columns.
    """
    if not evidence.table["n_programs"].any():
        return {}
    shares = np.full(draft.k, np.nan)
    wholes = np.full(draft.k, "", object)
    for concept, (origin, members) in enumerate(zip(draft.origins, draft.members.T, strict=True)):
        listed = (
            finding.share
            for part in evidence.parts
            if is_among(part.part.key, origin)
            for finding in part.findings
            if finding.share is not None and are_one_program(members, finding.q <= evidence.fdr)
        )
        shares[concept], wholes[concept] = next(listed, (np.nan, ""))
    return {"share": shares, "share_of": wholes}
