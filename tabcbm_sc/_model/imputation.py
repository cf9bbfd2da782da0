"""Estimate the genes that a query did not measure from those that it did, cell by cell.

A cell is taken to be a blend of the classes' profiles B plus independent noise Ψ. Given the others,
missing genes have the mean Bₘᵀ (I + Bₚ Ψ⁻¹ Bₚᵀ)⁻¹ Bₚ Ψ⁻¹ xₚ. Their training mean would dilute every score.
"""

from typing import NamedTuple

import numpy as np

# In standardised units. It keeps a gene that hardly varies inside the classes from deciding alone.
_LEAST_NOISE = 0.05


class Imputation(NamedTuple):
    missing: np.ndarray  # positions among the inputs
    centre: np.ndarray  # of all inputs
    blend: np.ndarray  # inputs × classes, and 0 for the missing ones
    profiles: np.ndarray  # classes × missing inputs

    @classmethod
    def of(cls, profiles: np.ndarray, noise: np.ndarray, present: np.ndarray) -> "Imputation":
        centre = profiles.mean(axis=0)
        spread = (profiles - centre).astype(float) / np.sqrt(len(profiles))
        weighted = spread * present / noise.clip(_LEAST_NOISE)
        blend = np.linalg.solve(np.eye(len(spread)) + weighted @ spread.T, weighted)
        missing = np.flatnonzero(~present)
        return cls(missing, centre, blend.T.astype(np.float32), spread[:, missing].astype(np.float32))

    def filled(self, x: np.ndarray) -> np.ndarray:
        x = x.copy()
        x[:, self.missing] = self.centre[self.missing] + (x - self.centre) @ self.blend @ self.profiles
        return x
