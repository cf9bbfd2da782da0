"""Choose the rows to train and to validate on."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._core.rows import evenly_spaced

SPLITS = ("train", "validation", "unlabelled")
TRAIN, VALIDATION, UNLABELLED = range(3)


class DrawnRows(NamedTuple):
    """The rows that a model is trained and validated on."""

    split: np.ndarray  # one of SPLITS for every row of the matrix, drawn or not
    rows: np.ndarray  # sorted
    training: np.ndarray  # positions in ``rows``, as are the validation rows
    validation: np.ndarray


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
    held = evenly_spaced(np.flatnonzero(split == VALIDATION), most_validation)
    rows = np.sort(np.concatenate([trained, held]))
    return DrawnRows(split, rows, np.searchsorted(rows, trained), np.searchsorted(rows, held))


def _rank_in_class(codes: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Order rows by class and at random within it; return the order and each row's rank in its class."""
    order = rng.permutation(len(codes))
    order = order[np.argsort(codes[order], kind="stable")]
    return order, np.arange(len(codes)) - np.searchsorted(codes[order], codes[order])


def split_rows(
    codes: np.ndarray, fraction: float | None, rng: np.random.Generator, groups: np.ndarray | None = None
) -> np.ndarray:
    """Assign each row to one of ``SPLITS``, class by class or by whole groups.

    Every class keeps a row in training.
    """
    split = np.where(codes < 0, UNLABELLED, TRAIN).astype(np.int8)
    labelled = np.flatnonzero(codes >= 0)
    if fraction is None:
        fraction = 0.1 if len(labelled) >= 200 and groups is None else 0.2
    if groups is not None:
        split[labelled[_held_groups(codes[labelled], groups[labelled], fraction, rng)]] = VALIDATION
        return split
    order, rank = _rank_in_class(codes[labelled], rng)
    spare = order[rank > 0]
    n_held = int(np.clip(round(fraction * len(labelled)), 2, len(spare)))
    split[labelled[spare[((np.arange(n_held) + 0.5) * len(spare) / n_held).astype(int)]]] = VALIDATION
    return split


def _held_groups(
    codes: np.ndarray, groups: np.ndarray, fraction: float, rng: np.random.Generator
) -> np.ndarray:
    """Mark the rows of random groups, until each class has about its share held out."""
    counts = sparse.csr_array((np.ones(len(codes)), (groups, codes)))
    totals, held = counts.sum(axis=0), np.zeros(counts.shape[1])
    order, chosen = rng.permutation(np.unique(groups)), np.zeros(counts.shape[0], bool)
    for group in order:
        part = slice(*counts.indptr[group : group + 2])
        classes, sizes = counts.indices[part], counts.data[part]
        wanted = (held[classes] == 0) | (held[classes] + sizes / 2 <= fraction * totals[classes])
        if (held[classes] + sizes < totals[classes]).all() and sizes[wanted].sum() >= sizes.sum() / 2:
            chosen[group] = True
            held[classes] += sizes
    if not chosen.any():
        raise ValueError(
            f"`group_key`: none of the {len(order)} groups can be held out, since each holds all cells of "
            "some class. Every class needs at least two groups. Pass `group_key=None` to split by cell, "
            "which cannot tell the label's effect from the groups'."
        )
    return chosen[groups]


def bounded_sample(rows: np.ndarray, codes: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    """At most ``most`` of the sorted rows. The largest classes give way first, so rare ones stay whole."""
    if len(rows) <= most:
        return rows
    order, rank = _rank_in_class(codes[rows], rng)
    return np.sort(rows[order[np.argsort(rank, kind="stable")[: max(most, (rank == 0).sum())]]])
