"""Which features the label's tests let a proposal read."""

import numpy as np

from .._core.features import Features
from .._core.log import warn
from .._data.splits import DrawnRows
from .._data.training import TrainingData
from .._evidence.coherence import Halves, depth_terms, is_beyond_chance
from .._evidence.evidence import PartEvidence, Rows, gather
from .._evidence.measured import Measured
from .request import ProposalRequest


def supported_features(
    request: ProposalRequest, data: TrainingData, drawn: DrawnRows, rng: np.random.Generator
) -> np.ndarray:
    """Mark them among the usable features, or raise an error if the label has no evidence."""
    measured = Measured.of(request.features, drawn.rows, data)
    rows = Rows(np.flatnonzero(request.labels.labelled), drawn.rows[drawn.training])
    evidence = gather(request.study, measured, rows, request.fdr, rng)
    if not evidence.binds_lists:
        return np.ones(evidence.n_features, bool)
    features = data.features.take(drawn.training)
    lacking = [
        one
        for one in evidence.parts
        if not one.findings or not (measured.is_table or _is_coherent(one, features, request.fdr))
    ]
    reasons = "; ".join(one.why_not for one in lacking)
    if len(lacking) == len(evidence.parts):
        raise ValueError(
            f"No proposal could be better than chance on new data, for want of evidence ({reasons})."
        )
    if lacking:
        warn(f"The proposals can explain only a part of the label ({reasons}).")
    return evidence.passing


def _is_coherent(evidence: PartEvidence, features: Features, fdr: float) -> bool:
    """Only clusters must be: some comparison's genes have to vary together."""
    if not evidence.part.may_be_clusters:
        return True
    z = np.column_stack([finding.z * (finding.q <= fdr) for finding in evidence.findings])
    halves = Halves.of(features, z, np.abs(z))
    depth = depth_terms(features)
    together = np.zeros(len(depth), np.intp)
    correlations = (halves.correlation(position, depth, together) for position in range(z.shape[1]))
    return any(is_beyond_chance(r, len(depth)) for r in correlations)
