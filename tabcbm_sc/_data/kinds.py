"""Tell counts, logs, scaled expression and plain tables apart."""

import numpy as np
from scipy import sparse

from .matrix import Matrix
from .table import is_marked_table

KINDS = {
    "counts": "counts: normalising each cell to the median total and taking log1p",
    "log": "log-normalised expression",
    "scaled": "scaled expression",
    "table": "a plain table",
}
# Targeted panels start at about this many genes, and few tables are as wide as a transcriptome.
_PANEL, _TRANSCRIPTOME = 100, 1000
# log2 of a million is 19.9: no logged expression is larger.
LARGEST_LOG = 20.0


def detect_kind(matrix: Matrix) -> str:
    if is_marked_table(matrix.var) or len(matrix.var) < _PANEL:
        return "table"
    values = matrix.glimpse
    data, wide = values.data[np.isfinite(values.data)], len(matrix.var) >= _TRANSCRIPTOME
    if data.size and data.min() < 0:
        return "scaled" if _leans_right(values) else "table"
    dropouts = values.nnz < 0.9 * np.prod(values.shape)
    if not (wide or (dropouts and (data != 1).any())):
        return "table"
    return expression_kind(values)


def expression_kind(values: sparse.csr_array) -> str:
    """The kind of values that are known to be expression."""
    data = values.data[np.isfinite(values.data)]
    if data.size and data.min() < 0:
        return "scaled"
    return "counts" if (data == np.round(data)).all() or data.max() > LARGEST_LOG else "log"


def _leans_right(values: sparse.csr_array) -> bool:
    """Scaling keeps the mark of dropout: in most genes, most cells lie below the mean."""
    dense = np.nan_to_num(values[:, :: max(values.shape[1] // 2000, 1)].toarray())
    centre = dense.mean(axis=0)
    centred = np.median(np.abs(centre) - dense.std(axis=0)) <= 0
    return bool(centred and np.median((dense <= centre).mean(axis=0)) > 0.6)
