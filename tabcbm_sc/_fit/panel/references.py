"""Give a panel steady genes for its total, where it needs them.

If all of a panel's genes rise together, so does their total, and dividing by it removes the rise.
"""

import numpy as np

from ..._core.codes import centred_within, means_by
from ..._data.expression import Scaling
from ..._data.logs import unlogged
from ..._data.preprocessing import ExpressionPreprocessing
from ..._data.training import SCALE_FLOOR
from .separation import Separation
from .teacher import Teacher

_NUMBERS_TRIED = (1, 2, 4, 8)
_ABUNDANT_GENES = 100  # a total is steadied only by genes with many counts
_LEAST_GAIN = 0.01  # of the error, for which a gene that is in no list is worth its place


def with_references(
    teacher: Teacher, separation: Separation, required: np.ndarray, ranked: np.ndarray, size: int
) -> np.ndarray:
    """The required genes and the best ranked, of which the last give way to steady genes if that pays."""
    fitted = teacher.problem.preprocessing
    assert isinstance(fitted, ExpressionPreprocessing)
    assert teacher.tested.cells is not None
    room = size - len(required)
    plain = np.concatenate([required, ranked[:room]])
    steady = _steady_genes(teacher, separation, fitted.scaling)
    steady = steady[~np.isin(steady, plain)]
    numbers = [n for n in _NUMBERS_TRIED if n <= min(room, len(steady))]
    others = [np.concatenate([required, ranked[: room - n], steady[:n]]) for n in numbers]

    columns = np.flatnonzero(teacher.model.usable)
    cells = teacher.tested.cells.load(teacher.rows).values
    is_listed = teacher.members.any(axis=1)
    best, least = plain, np.inf
    for panel in (plain, *others):
        linear = unlogged(cells[:, columns[panel]], fitted.unit or 0).toarray()
        error = separation.error(_over_own_total(linear)[:, is_listed[panel]])
        if error < least - _LEAST_GAIN:
            best, least = panel, error
    return best


def _steady_genes(teacher: Teacher, separation: Separation, scaling: Scaling) -> np.ndarray:
    """The half of the most abundant genes that differs less between the classes, most abundant first."""
    by_level = np.argsort(-scaling.mean, kind="stable")
    abundant = by_level[teacher.problem.spread[by_level] > 0][:_ABUNDANT_GENES]
    logs = teacher.problem.features.dense(abundant, teacher.rows) * scaling.scale[abundant]
    logs = centred_within(logs, teacher.problem.design.stratum_codes[teacher.rows])
    means, sizes = means_by(logs, separation.classes)
    between = sizes @ np.square(means)
    return abundant[between <= np.median(between)]


def _over_own_total(linear: np.ndarray) -> np.ndarray:
    """Rows × genes, about as a model of these genes alone would read them."""
    totals = linear.sum(axis=1, keepdims=True)
    logs = np.log1p(linear * totals.mean() / np.where(totals > 0, totals, np.inf))
    return logs / (logs.std(axis=0) + SCALE_FLOOR)
