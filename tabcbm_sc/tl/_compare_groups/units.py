"""Average cells into the units of a test: one for each sample, in each group and stratum."""

from typing import NamedTuple

import numpy as np

from ..._core.codes import compact, indicator, means_by
from .association import is_quantity
from .study import Study


class Units(NamedTuple):
    """Every array has a row for each unit."""

    samples: np.ndarray
    groups: np.ndarray
    strata: np.ndarray
    scores: np.ndarray
    covariates: np.ndarray  # a column for each quantity and for each category

    def take(self, rows: np.ndarray) -> "Units":
        return Units(*(values[rows] for values in self))


def average(study: Study, scores: np.ndarray, rows: np.ndarray, min_cells: int) -> Units:
    """The units that have at least ``min_cells`` among the ``rows``."""
    samples = study.samples.codes[rows]
    groups = study.groups[rows]
    strata = study.strata.codes[rows]
    codes = compact(samples, strata) if is_quantity(groups) else compact(samples, groups, strata)
    # In double precision, since a unit may have very many cells.
    mean_scores, sizes = means_by(scores[rows].astype(float), codes)

    examples = np.zeros(len(sizes), np.intp)  # one cell of each unit
    examples[codes] = np.arange(len(codes))
    if (groups[examples][codes] != groups).any():
        raise ValueError(
            "`groupby` is continuous, so it needs one value for each sample. Cut it into categories, or "
            "give each cell its sample's mean."
        )
    covariates = np.zeros((len(sizes), 0))
    for values in study.covariates.values():
        covariates = np.hstack([covariates, _covariate_means(values[rows], codes, sizes)])
    units = Units(samples[examples], groups[examples], strata[examples], mean_scores, covariates)
    return units.take(sizes >= min_cells)


def _covariate_means(values: np.ndarray, codes: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Each unit's mean of a quantity, or its share of each category."""
    if is_quantity(values):
        means = means_by(values[:, None], codes).means
    else:
        counts = indicator(codes) @ indicator(values).T
        means = counts.toarray() / sizes[:, None]
    # In single precision a constant's means are equal, whatever the order of the sum.
    return means.astype(np.float32)
