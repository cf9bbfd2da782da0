"""Programs: features with signed weights, from which concepts start."""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import expit

from ..._core.features import Features
from ..._core.rows import are_largest

# The z-score from which a feature counts as part of a program. Noise passes in 1 of 370 features.
SIGNIFICANT = 3.0
# Where a decision rests on any one of thousands of features, noise must pass more rarely: 1 in 16,000.
CLEAR = SIGNIFICANT + 1
# The fewest features that can be called a program, and the most that stand for it before training.
LEAST_FEATURES = 3
LEADING_FEATURES = 100
# A solid program's z-scores exceed the clear bar by this much in all, as five genes at z = 8 do.
SOLID = 20


@dataclass(frozen=True)
class Programs:
    """Features × programs: the signed z-score of each loading, and the case for listing the feature."""

    z: np.ndarray
    evidence: np.ndarray
    # For each program, as is the rest: the joined keys of the label's parts that it explains, or "".
    origins: np.ndarray = field(default_factory=lambda: np.array("", object))
    settled: np.ndarray = field(default_factory=lambda: np.array(False))  # whether tests have fixed its list
    surplus: np.ndarray = field(
        default_factory=lambda: np.array(False)
    )  # whether it only makes up the number

    def __post_init__(self) -> None:
        for name in ("origins", "settled", "surplus"):
            object.__setattr__(self, name, np.broadcast_to(getattr(self, name), len(self)))

    @classmethod
    def of(cls, z: np.ndarray, *, one_sided: bool) -> "Programs":
        """In a one-sided program, a feature that goes down needs twice the evidence."""
        return cls(z, np.maximum(z, -z / 2) if one_sided else np.abs(z))

    @classmethod
    def blank(cls, n_features: int, k: int) -> "Programs":
        return cls(np.zeros((n_features, k)), np.zeros((n_features, k)))

    def __len__(self) -> int:
        return self.z.shape[1]

    def __add__(self, other: "Programs") -> "Programs":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Programs(*(np.hstack(pair) for pair in pairs))

    def take(self, which: np.ndarray | slice) -> "Programs":
        return Programs(*(values[..., which] for values in vars(self).values()))

    def explaining(self, origin: str, *, settled: bool = False) -> "Programs":
        return replace(self, origins=np.array(origin, object), settled=np.array(settled))

    def as_surplus(self, which: np.ndarray | bool = True) -> "Programs":
        return replace(self, surplus=np.asarray(which))

    def top(self, n: int) -> np.ndarray:
        """Mark each program's best features."""
        return are_largest(self.evidence, n) & (self.evidence > 0)

    def leading(self, bar: float = SIGNIFICANT) -> np.ndarray:
        """Mark those of each program's best features whose evidence is above the bar."""
        return self.top(LEADING_FEATURES) & (self.evidence > bar)

    def project(self, features: Features) -> np.ndarray:
        """A first score of each row."""
        return features.project(self.z * (self.top(LEAST_FEATURES) | self.leading()))


def strength_of(evidence: np.ndarray | float) -> np.ndarray:
    """Evidence on a scale from 0 to 1, where one half is significant."""
    return expit(evidence / SIGNIFICANT - 1) * (evidence > 0)


def towards_heavier_tail(z: np.ndarray) -> np.ndarray:
    """Turn each column so that its skew is positive: a program raises genes more than it lowers them."""
    return z * heavier_side(z)


def heavier_side(z: np.ndarray) -> np.ndarray:
    return np.where((z * z * z).sum(axis=0) < 0, -1, 1)
