"""Find genes whose zeros mean "not measured", as padding and outer joins leave them.

Such a gene is 0 in every cell of a group where many should have it. Biology silences genes too, but for each
one that it silences wholly it leaves several with a few counts, which padding never does.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import sparse

from .._core.codes import indicator
from .._core.rows import scattered
from .conventions import SAMPLES, is_named, names_cells
from .families import SEX, in_families
from .identity import FeatureNames
from .logs import detections, n_detected
from .matrix import Matrix, as_csr

# In numbers of cells that should have a gene. None having it is then no chance, or in a padded group suspect.
_SURE = 15
_SUSPECT = 3
_NEARLY_SILENT = 0.2  # of the expected number
# Wholly silent genes for each nearly silent one. Sorted populations give about 1, and cells of one type none.
_PADDED_RATIO = 4
_PADDED_RATIO_IN_TYPES = 1
_MOSTLY = 0.8  # of a group's cells must be of types that other groups have
_LEAST_GENES = 5  # a donor may lack a few, by a deletion
# Genes above this quantile of detection that are wholly on or off are markers, such as those of a virus.
_MARKER_RANK = 0.8
_STUDIES = (*SAMPLES, "study", "dataset", "batch", "source", "cohort", "assay", "tech", "platform")
_MOST_LEVELS = 100  # with more, a glimpse has too few cells of each
_BLOCKS = 5  # of consecutive rows, which stand in for a join that left no column
_LEAST_CLASS_ROWS = 10
_MOST_ROWS = 10_000


def unmeasured_in_all(
    matrix: Matrix, columns: np.ndarray, everywhere: np.ndarray, pooled: np.ndarray
) -> np.ndarray:
    """Mark which of a query's ``columns`` are padding.

    For each, ``everywhere`` and ``pooled`` are the shares of the reference's cells that have the gene: in
    the class with the fewest, and in all. Only the first tells of padding, whatever types the query holds.
    """
    n_cells = matrix.glimpse.shape[0]
    found = n_detected(matrix.glimpse)[columns]
    if not _is_padded(found, _at_depth(n_cells * everywhere, found), _PADDED_RATIO):
        return np.zeros(len(columns), bool)
    rows = scattered(np.arange(len(matrix.obs_names)), _MOST_ROWS)
    found = np.sum(matrix.map(lambda _, chunk: n_detected(as_csr(chunk))[columns], rows), axis=0)
    return (found == 0) & (_at_depth(len(rows) * pooled, found) >= _SUSPECT)


def unmeasured_in_part(
    obs: pd.DataFrame, matrix: Matrix, features: FeatureNames, classes: np.ndarray
) -> tuple[np.ndarray, str]:
    """Mark the genes that some cells lack by padding, and say which cells.

    Cells are compared inside their types if ``obs`` has any, and else inside the ``classes``.
    """
    unmeasured = np.zeros(len(matrix.var), bool)
    places = []
    glimpsed = matrix.glimpsed_rows
    genes = np.flatnonzero(~in_families(features.symbols, SEX))
    seen = detections(matrix.glimpse[:, genes])
    types = next((one for name, one in obs.items() if names_cells(name) and one.dtype.kind != "f"), None)
    if types is not None:
        classes, _ = pd.factorize(types, use_na_sentinel=False)
    for place, groups, is_study in _groupings(obs):
        padded = _padded_groups(
            seen, groups[glimpsed], classes[glimpsed], is_study=is_study, by_type=types is not None
        )
        if not padded:
            continue
        rows = scattered(np.arange(len(obs)), _MOST_ROWS)
        many = detections(as_csr(matrix.load(rows).values)[:, genes])
        for group in padded:
            found, expected = _beside_others(many, groups[rows] == group, classes[rows])
            lacking = genes[(found == 0) & (expected >= _SUSPECT)]
            places += [place] * (not unmeasured[lacking].all())
            unmeasured[lacking] = True
    return unmeasured, next(iter(places), "")


def _groupings(obs: pd.DataFrame) -> Iterator[tuple[str, np.ndarray, bool]]:
    """Each way in which cells may have been joined: its name, its codes, and whether it is named so."""
    for name, column in obs.items():
        if column.dtype.kind == "f" or names_cells(name):
            continue
        try:
            if column.iloc[scattered(np.arange(len(obs)), _MOST_ROWS)].nunique() > _MOST_LEVELS:
                continue
        except TypeError:  # lists and the like
            continue
        codes, _ = pd.factorize(column, use_na_sentinel=False)
        yield f"every level of obs[{name!r}]", codes, is_named(name, _STUDIES)
    yield "all rows", np.arange(len(obs)) * _BLOCKS // len(obs), False


def _padded_groups(
    seen: sparse.csr_array, groups: np.ndarray, classes: np.ndarray, *, is_study: bool, by_type: bool
) -> list[int]:
    levels, codes = np.unique_inverse(groups)
    sizes = np.bincount(codes)[:, None]
    found = (indicator(codes) @ seen).toarray()
    roughly = found.sum(axis=0) * sizes / (len(codes) - sizes).clip(1)
    padded = []
    for code in np.flatnonzero(((found == 0) & (roughly >= _SURE)).sum(axis=1) >= _LEAST_GENES):
        own, expected = _beside_others(seen, codes == code, classes)
        has_peers = by_type and np.isin(classes[codes == code], classes[codes != code]).mean() > _MOSTLY
        ratio = _PADDED_RATIO_IN_TYPES if has_peers and is_study else _PADDED_RATIO
        if _is_padded(own, expected, ratio) and (is_study or not _are_markers(own, expected)):
            padded.append(int(levels[code]))
    return padded


def _beside_others(
    seen: sparse.csr_array, inside: np.ndarray, classes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """How many cells ``inside`` have each gene, and how many would, going by other cells of their classes."""
    classes = np.unique_inverse(classes).inverse_indices
    n_inside = np.bincount(classes, inside)
    n_outside = np.bincount(classes, ~inside)
    is_shared = n_outside >= _LEAST_CLASS_ROWS
    weights = (n_inside * is_shared / n_outside.clip(1))[classes]
    weights += n_inside[~is_shared].sum() / max(n_outside.sum(), 1)  # these go by all other cells
    found = inside @ seen
    return found, _at_depth((weights * ~inside) @ seen, found)


def _at_depth(expected: np.ndarray, found: np.ndarray) -> np.ndarray:
    """Shallower cells have fewer of every gene."""
    telling = (expected >= _SURE) & (found > 0)
    return expected * min(np.median(found[telling] / expected[telling]), 1) if telling.any() else expected


def _is_padded(found: np.ndarray, expected: np.ndarray, ratio: float) -> bool:
    is_sure = expected >= _SURE
    n_silent = (is_sure & (found == 0)).sum()
    n_nearly = (is_sure & (found > 0) & (found < _NEARLY_SILENT * expected)).sum()
    return bool(n_silent >= _LEAST_GENES and n_silent > ratio * n_nearly)


def _are_markers(found: np.ndarray, expected: np.ndarray) -> bool:
    is_sure = expected >= _SURE
    return bool(np.median(expected[is_sure & (found == 0)]) >= np.quantile(expected[is_sure], _MARKER_RANK))
