"""What is known about the rows that a fit learns from."""

from dataclasses import dataclass, fields, replace

import numpy as np


@dataclass(frozen=True)
class Design:
    """Every array has one entry for each row. In a regression, ``codes`` are quantile bins of ``values``."""

    codes: np.ndarray
    n_codes: int
    values: np.ndarray | None = None
    groups: np.ndarray | None = None
    strata: np.ndarray | None = None
    n_strata: int = 1
    known: np.ndarray | None = None  # rows × supervised concepts, NaN where not annotated

    def take(self, rows: np.ndarray) -> "Design":
        entries = {field.name: getattr(self, field.name) for field in fields(self)}
        taken = {name: value[rows] for name, value in entries.items() if isinstance(value, np.ndarray)}
        return replace(self, **taken)

    def standardised(self, training: np.ndarray) -> tuple["Design", float, float]:
        """Give a regression's values mean 0 and variance 1 in the training rows; also return the old ones."""
        if self.values is None:
            return self, 0.0, 1.0
        mean = self.values[training].mean()
        deviation = self.values[training].std() or 1.0
        values = (self.values - mean) / deviation
        return replace(self, values=values.astype(np.float32)), mean, deviation

    @property
    def is_regression(self) -> bool:
        return self.values is not None

    @property
    def n_outputs(self) -> int:
        return 1 if self.is_regression else self.n_codes

    @property
    def stratum_codes(self) -> np.ndarray:
        """The strata, with all rows in one if the study has none."""
        return np.zeros(len(self.codes), np.intp) if self.strata is None else self.strata

    @property
    def stratum_classes(self) -> np.ndarray:
        """A code for each combination of stratum and class."""
        return self.stratum_codes * self.n_codes + self.codes

    @property
    def n_stratum_classes(self) -> int:
        return self.n_strata * self.n_codes

    @property
    def targets(self) -> np.ndarray:
        """Rows × outputs: one-hot classes, or the value."""
        if self.values is not None:
            return self.values[:, None]
        return np.eye(self.n_codes, dtype=np.float32)[self.codes]
