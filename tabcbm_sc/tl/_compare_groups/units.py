"""Average cells into the units of a test: one for each sample, in each group."""

from typing import NamedTuple

import numpy as np

from ..._core.codes import compact, means_by
from ..._evidence.comparisons import covariate_means
from .study import GroupStudy
from .taught import Taught


class Units(NamedTuple):
    """Every array but the first two has a row for each unit."""

    rows: np.ndarray  # the cells of all units
    codes: np.ndarray  # each of those cells' unit
    samples: np.ndarray
    groups: np.ndarray  # codes, or a quantity
    scores: np.ndarray
    covariates: np.ndarray  # a column for each quantity and for each category
    taught: np.ndarray  # a column for each way in which the fit's labels told the units apart


def average(
    study: GroupStudy, scores: np.ndarray, taught: Taught, rows: np.ndarray, min_cells: int
) -> Units | None:
    """The units that have at least ``min_cells`` among the ``rows``. ``None`` without any."""
    if len(rows):
        codes = compact(study.samples.codes[rows], study.groups.codes[rows])
        if study.groups.values is not None and codes.max() > compact(study.samples.codes[rows]).max():
            raise ValueError(
                "`groupby` is read as a quantity, so it needs one value for each sample. Cut it into "
                "categories, or give each cell its sample's mean."
            )
        rows = rows[np.bincount(codes)[codes] >= min_cells]
    if not len(rows):
        return None
    codes = compact(study.samples.codes[rows], study.groups.codes[rows])
    examples = rows[np.unique_all(codes).indices]
    groups = study.groups.codes if study.groups.values is None else study.groups.values
    return Units(
        rows=rows,
        codes=codes,
        samples=study.samples.codes[examples],
        groups=groups[examples],
        scores=means_by(scores[rows].astype(float), codes).means,  # a unit may have very many cells
        covariates=covariate_means(study.covariates, rows, codes),
        taught=taught.by_unit(rows, codes),
    )
