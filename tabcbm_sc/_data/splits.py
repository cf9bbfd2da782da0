"""Choose the rows to train and to validate on."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._core.rows import scattered

SPLITS = ("train", "validation", "unlabelled")
TRAIN, VALIDATION, UNLABELLED = range(3)

# The default share of rows to validate on: as few as give a steady loss, since they are lost to training.
USUAL_FRACTION = 0.1
# Few rows, or rows that come in whole groups, need a larger share for that.
_LARGER_FRACTION = 0.2
_FEW_ROWS = 200
# Without a label these rows decide which programs are real, and a rare type must have some among them.
HELD_WITHOUT_A_LABEL = 0.25


class DrawnRows(NamedTuple):
    """The rows that a model is trained and validated on."""

    split: np.ndarray  # one of SPLITS for every row of the matrix, drawn or not
    rows: np.ndarray  # sorted
    training: np.ndarray  # positions in ``rows``, as are the validation rows
    validation: np.ndarray


class _ByClass(NamedTuple):
    order: np.ndarray  # the rows, sorted by class and at random within it
    ranks: np.ndarray  # for each of those its position in its class


def draw_rows(
    codes: np.ndarray,
    rng: np.random.Generator,
    *,
    fraction: float | None,
    groups: np.ndarray | None,
    most_training: int,
    most_validation: int,
    thin_by: np.ndarray | None,
) -> DrawnRows:
    """Split the labelled rows, and thin both parts to a bounded size.

    Training rows give way in the largest classes of ``thin_by`` first, or without it evenly.
    """
    split = split_rows(codes, fraction, rng, groups)
    if thin_by is None:
        thin_by = np.zeros(len(codes), np.intp)
    trained = bounded_sample(np.flatnonzero(split == TRAIN), thin_by, most_training, rng)
    held = scattered(np.flatnonzero(split == VALIDATION), most_validation)
    rows = np.sort(np.concatenate([trained, held]))
    return DrawnRows(split, rows, np.searchsorted(rows, trained), np.searchsorted(rows, held))


def split_rows(
    codes: np.ndarray, fraction: float | None, rng: np.random.Generator, groups: np.ndarray | None = None
) -> np.ndarray:
    """Assign each row to one of ``SPLITS``, class by class or by whole groups.

    Every class keeps a row in training.
    """
    labelled = np.flatnonzero(codes >= 0)
    if fraction is None:
        has_many_units = groups is None and len(labelled) >= _FEW_ROWS
        fraction = USUAL_FRACTION if has_many_units else _LARGER_FRACTION
    if groups is None:
        held = _held_by_class(codes[labelled], fraction, rng)
    else:
        held = _held_by_group(codes[labelled], groups[labelled], fraction, rng)
    split = np.where(codes < 0, UNLABELLED, TRAIN).astype(np.int8)
    split[labelled[held]] = VALIDATION
    return split


def labelled_rows(split: np.ndarray, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Those of a stored split's training rows, and of its validation rows, that still have a label."""
    is_labelled = codes >= 0
    return np.flatnonzero(is_labelled & (split == TRAIN)), np.flatnonzero(is_labelled & (split == VALIDATION))


def bounded_sample(rows: np.ndarray, codes: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    """At most ``most`` of the sorted rows. The largest classes give way first, so rare ones stay whole."""
    if len(rows) <= most:
        return rows
    order, ranks = _shuffled_by_class(codes[rows], rng)
    # One row of each class, then a second of each, and so on.
    in_turns = order[np.argsort(ranks, kind="stable")]
    n_classes = (ranks == 0).sum()
    kept = in_turns[: max(most, n_classes)]
    return np.sort(rows[kept])


def _shuffled_by_class(codes: np.ndarray, rng: np.random.Generator) -> _ByClass:
    shuffled = rng.permutation(len(codes))
    order = shuffled[np.argsort(codes[shuffled], kind="stable")]
    sorted_codes = codes[order]
    class_starts = np.searchsorted(sorted_codes, sorted_codes)
    return _ByClass(order, ranks=np.arange(len(codes)) - class_starts)


def _held_by_class(codes: np.ndarray, fraction: float, rng: np.random.Generator) -> np.ndarray:
    """Rows at even distances in the order of the classes, so that each class gives its share."""
    order, ranks = _shuffled_by_class(codes, rng)
    spare = order[ranks > 0]
    n_wanted = round(fraction * len(codes))
    n_held = int(np.clip(n_wanted, 2, len(spare)))
    midpoints = (np.arange(n_held) + 0.5) * len(spare) / n_held
    return spare[midpoints.astype(int)]


def _held_by_group(
    codes: np.ndarray, groups: np.ndarray, fraction: float, rng: np.random.Generator
) -> np.ndarray:
    """The rows of random groups, until each class has about its share held out."""
    counts = sparse.csr_array((np.ones(len(codes)), (groups, codes)))
    n_groups, n_classes = counts.shape
    class_sizes = counts.sum(axis=0)
    n_held = np.zeros(n_classes)
    chosen = np.zeros(n_groups, bool)
    candidates = rng.permutation(np.unique(groups))
    for group in candidates:
        entries = slice(counts.indptr[group], counts.indptr[group + 1])
        classes = counts.indices[entries]
        sizes = counts.data[entries]
        if _should_hold(sizes, n_held[classes], class_sizes[classes], fraction):
            chosen[group] = True
            n_held[classes] += sizes
    if not chosen.any():
        raise ValueError(
            f"`group_key`: none of the {len(candidates)} groups can be held out, since each holds all cells "
            "of some class. Every class needs at least two groups. Pass `group_key=None` to split by cell, "
            "which cannot tell the label's effect from the groups'."
        )
    return np.flatnonzero(chosen[groups])


def _should_hold(sizes: np.ndarray, n_held: np.ndarray, class_sizes: np.ndarray, fraction: float) -> bool:
    """Judge a group by the classes in it: its rows of each, those held out so far, and all there are."""
    leaves_training_rows = (n_held + sizes < class_sizes).all()
    comes_nearer_to_share = n_held + sizes / 2 <= fraction * class_sizes
    wanted = (n_held == 0) | comes_nearer_to_share
    return leaves_training_rows and sizes[wanted].sum() >= sizes.sum() / 2
