"""Find genes whose zeros mean "not measured", as padding and outer joins leave them.

Such a gene is 0 in every cell of a group where many should have it. Biology silences genes too, but for each
one that it silences wholly it leaves others with a few counts, which padding never does.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from .._core.codes import indicator
from .._core.rows import scattered
from .conventions import is_named, names_cells
from .families import SEX, in_families
from .labels import CONVENTIONAL
from .logs import detections
from .matrix import Matrix

# In numbers of cells that should have a gene. None having it is then no chance, or in a padded group suspect.
_SURE = 15
_SUSPECT = 3
_BURSTS = 1.5  # genes come in bursts, so chance leaves more of them silent than Poisson would
_NEARLY_SILENT = 0.2  # of the expected number
# Wholly silent genes for each nearly silent one. Sorted populations give about 1, and cells of one type none.
_PADDED_RATIO = 4
_PADDED_RATIO_IN_TYPES = 1
_LEAST_GENES = 5  # a donor may lack a few, by a deletion
# Genes above this quantile of detection that are wholly on or off are markers, such as those of a virus.
_MARKER_RANK = 0.75
_MOSTLY = 0.8  # the share of a group's cells that must have peers, of their class in other groups
_LEAST_PEERS = 10  # fewer give no usable rate
# A class that is this many times rarer in a group says little of what the group should have.
_RARE_IN_GROUP = 10
_STUDIES = ("study", "dataset", "batch", "source", "cohort", "assay", "tech", "platform")
_MOST_LEVELS = 100  # with more, a glimpse has too few cells of each
_LEAST_RUN = 25  # the mean number of consecutive rows with one level
_BLOCKS = 5  # of consecutive rows, which stand in for a join that left no column
_MOST_ROWS = 10_000  # show any gene that could matter, in bounded memory


class _Grouping(NamedTuple):
    """A way in which cells may have been joined."""

    place: str  # for messages
    codes: np.ndarray
    is_study: bool = False  # by its name; donors and samples differ by biology too
    is_in_runs: bool = False  # as a join leaves its parts


class _Detected(NamedTuple):
    rows: np.ndarray
    genes: sparse.csr_array  # 1 where a row has a gene

    @classmethod
    def glimpsed(cls, matrix: Matrix, columns: np.ndarray) -> "_Detected":
        return cls(matrix.glimpsed_rows, detections(matrix.glimpse[:, columns]))

    @classmethod
    def in_many(cls, matrix: Matrix, columns: np.ndarray) -> "_Detected":
        rows = scattered(np.arange(len(matrix.obs_names)), _MOST_ROWS)
        return cls(rows, detections(matrix.load(rows).values[:, columns]))


def unmeasured_in_query(
    obs: pd.DataFrame, matrix: Matrix, columns: np.ndarray, everywhere: np.ndarray, pooled: np.ndarray
) -> np.ndarray:
    """Mark which of a query's ``columns`` are padding, in all of its cells or in a group.

    For each, ``everywhere`` and ``pooled`` are the shares of the reference's cells that have the gene: in
    the class with the fewest, and in all. Only the first tells of padding, whatever types a group holds.
    """
    glimpsed = _Detected.glimpsed(matrix, columns)
    padded = []
    for codes in (np.zeros(len(obs), np.intp), *(grouping.codes for grouping in _groupings(obs))):
        sizes = np.bincount(codes[glimpsed.rows])
        found = (indicator(codes[glimpsed.rows]) @ glimpsed.genes).toarray()
        for code in _with_silent_genes(found, sizes[:, None] * everywhere):
            if _is_padded(found[code], _at_depth(sizes[code] * everywhere, found[code]), _PADDED_RATIO):
                padded.append(codes == code)
    unmeasured = np.zeros(len(columns), bool)
    many = _Detected.in_many(matrix, columns) if padded else glimpsed
    for group in padded:
        inside = group[many.rows]
        found = inside @ many.genes
        unmeasured |= _suspects(found, _at_depth(inside.sum() * pooled, found))
    return unmeasured


def unmeasured_in_reference(
    obs: pd.DataFrame, matrix: Matrix, symbols: np.ndarray, classes: np.ndarray
) -> tuple[np.ndarray, str]:
    """Mark the genes that some cells lack by padding, and say which cells.

    Cells are compared inside their types if ``obs`` has any, and else inside the label's ``classes``.
    """
    types = next((one for name, one in obs.items() if names_cells(name) and one.dtype.kind != "f"), None)
    classes, _ = pd.factorize(classes)
    kinds = classes if types is None else pd.factorize(types, use_na_sentinel=False)[0]
    genes = np.flatnonzero(~in_families(symbols, SEX))
    glimpsed = _Detected.glimpsed(matrix, genes)
    padded = [
        (grouping, code)
        for grouping in _groupings(obs)
        for code in _padded_groups(glimpsed, grouping, classes, None if types is None else kinds)
    ]
    unmeasured = np.zeros(len(symbols), bool)
    if not padded:
        return unmeasured, ""
    many = _Detected.in_many(matrix, np.arange(len(symbols)))
    for grouping, code in padded:
        found, expected = _beside_others(many.genes, grouping.codes[many.rows] == code, kinds[many.rows])
        unmeasured |= _suspects(found, expected)
    return unmeasured, padded[0][0].place


def _groupings(obs: pd.DataFrame) -> Iterator[_Grouping]:
    some = scattered(np.arange(len(obs)), _MOST_ROWS)
    for name, column in obs.items():
        if column.dtype.kind == "f" or names_cells(name) or name in CONVENTIONAL:
            continue
        try:
            if not 1 < column.iloc[some].nunique(dropna=False) <= _MOST_LEVELS:
                continue
        except TypeError:  # lists and the like
            continue
        codes, levels = pd.factorize(column, use_na_sentinel=False)
        is_in_runs = int(np.count_nonzero(np.diff(codes))) < len(codes) / _LEAST_RUN
        if len(levels) <= 2 * _MOST_LEVELS:
            yield _Grouping(f"every level of obs[{name!r}]", codes, is_named(name, _STUDIES), is_in_runs)
    yield _Grouping("all rows", np.arange(len(obs)) * _BLOCKS // len(obs))


def _with_silent_genes(found: np.ndarray, expected: np.ndarray) -> list[int]:
    """The groups that are worth a closer look."""
    return np.flatnonzero(((found == 0) & (expected >= _SURE)).sum(axis=1) >= _LEAST_GENES).tolist()


def _padded_groups(
    cells: _Detected, grouping: _Grouping, classes: np.ndarray, types: np.ndarray | None
) -> Iterator[int]:
    codes = grouping.codes[cells.rows]
    classes = classes[cells.rows]
    kinds = classes if types is None else types[cells.rows]
    sizes = np.bincount(codes)[:, None]
    by_group = (indicator(codes) @ cells.genes).toarray()
    for code in _with_silent_genes(by_group, by_group.sum(axis=0) * sizes / (len(codes) - sizes).clip(1)):
        inside = codes == code
        found, expected = _beside_others(cells.genes, inside, kinds)
        is_of_same_types = grouping.is_study and types is not None and _mostly_has_peers(inside, kinds)
        if not _is_padded(found, expected, _PADDED_RATIO_IN_TYPES if is_of_same_types else _PADDED_RATIO):
            continue
        # If the label follows the group, what the group lacks may be the very effect that is sought.
        may_be_joined = grouping.is_in_runs
        if _mostly_has_peers(inside, classes):
            may_be_joined = _is_padded(*_beside_others(cells.genes, inside, classes), _PADDED_RATIO)
        if grouping.is_study or (may_be_joined and not _are_markers(found, expected)):
            yield code


def _mostly_has_peers(inside: np.ndarray, classes: np.ndarray) -> bool:
    return bool(_have_peers(inside, classes)[classes[inside]].mean() > _MOSTLY)


def _have_peers(inside: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """For each class, whether it has enough cells outside a group."""
    return np.bincount(classes, ~inside) >= _LEAST_PEERS


def _beside_others(
    genes: sparse.csr_array, inside: np.ndarray, classes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """How many cells ``inside`` have each gene, and how many would, going by other cells of their classes."""
    n_inside = np.bincount(classes, inside)
    n_outside = np.bincount(classes, ~inside)
    have_peers = _have_peers(inside, classes)
    n_others = max(n_outside.sum(), 1)
    by_class = _RARE_IN_GROUP * n_inside * have_peers / n_outside.clip(1)
    weights = by_class.clip(max=n_inside[have_peers].sum() / n_others)[classes]
    weights += n_inside[~have_peers].sum() / n_others  # these go by all other cells
    found = inside @ genes
    return found, _at_depth((weights * ~inside) @ genes, found)


def _at_depth(expected: np.ndarray, found: np.ndarray) -> np.ndarray:
    """Shallower cells have fewer of every gene."""
    telling = (expected >= _SURE) & (found > 0)
    return expected * min(np.median(found[telling] / expected[telling]), 1) if telling.any() else expected


def _is_padded(found: np.ndarray, expected: np.ndarray, ratio: float) -> bool:
    is_sure = expected >= _SURE
    n_silent = (is_sure & (found == 0)).sum()
    n_nearly = (is_sure & (found > 0) & (found < _NEARLY_SILENT * expected)).sum()
    return bool(n_silent >= _LEAST_GENES and n_silent > ratio * n_nearly)


def _suspects(found: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """The silent genes of a padded group for which padding is likelier than chance, about exp(−expected)."""
    padded_share = (found[expected >= _SURE] == 0).sum() / max((expected >= _SURE).sum(), 1)
    return (found == 0) & (expected >= _SUSPECT) & (np.exp(-expected / _BURSTS) < padded_share)


def _are_markers(found: np.ndarray, expected: np.ndarray) -> bool:
    """Whether the silent genes are among the highest, where padding takes genes of any level."""
    telling = expected >= _SURE / 2
    return bool(np.median(expected[telling & (found == 0)]) >= np.quantile(expected[telling], _MARKER_RANK))
