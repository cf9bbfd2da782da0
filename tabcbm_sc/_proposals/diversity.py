"""Choose sets of concepts that differ, whatever the order and the negation of their concepts.

A set is an array of concepts × rows, holding probabilities. Where it has fewer concepts than the
others, it is filled up with concepts that are always off.
"""

import numpy as np

DISTANCES = ("disagreement", "euclidean", "cosine", "absolute")
SELECTIONS = ("greedy", "kmeans")
# Two concepts are copies when they agree this well both on the rows and in their weights.
_COPY_F1, _COPY_COSINE = 0.9, 0.9
_KMEANS_ROUNDS = 10


def align(
    sets: np.ndarray, reference: np.ndarray, distance: str
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each set's distance from the reference, and the order and the negations that attain it."""
    from scipy.optimize import linear_sum_assignment

    n_sets, k, n_rows = sets.shape
    costs = _costs(sets.reshape(-1, n_rows), np.concatenate([reference, 1 - reference]), distance)
    costs = costs.reshape(n_sets, k, 2, k).transpose(2, 0, 3, 1)  # negated × set × reference's × set's
    cheaper = costs.min(axis=0)
    order = np.array([linear_sum_assignment(one)[1] for one in cheaper])
    matched = np.arange(n_sets)[:, None], np.arange(k), order
    total = cheaper[matched].sum(axis=1)
    if distance == "cosine":
        norms = np.linalg.norm(sets - 0.5, axis=(1, 2)) * np.linalg.norm(reference - 0.5)
        total = 1 + total / norms.clip(1e-12)
    total = total.clip(0) / (k * n_rows if distance == "disagreement" else 1)
    return np.sqrt(total) if distance == "euclidean" else total, order, (costs[1] < costs[0])[matched]


def _costs(a: np.ndarray, b: np.ndarray, distance: str) -> np.ndarray:
    """What each pair of concepts adds to the distance of their sets."""
    from scipy.spatial.distance import cdist

    if distance == "cosine":  # about ½, or a pair and its negations would differ in distance
        return -(a - 0.5) @ (b - 0.5).T
    if distance == "disagreement":
        return cdist(a > 0.5, b > 0.5, "cityblock")
    return cdist(a, b, "sqeuclidean" if distance == "euclidean" else "cityblock")


def select(sets: np.ndarray, most: int, selection: str, distance: str) -> np.ndarray:
    """Choose among sets that are ranked from the best down."""
    chosen = _greedy(sets, min(most, len(sets)), distance)
    return chosen if selection == "greedy" else _kmeans(sets, sets[chosen], distance)


def _greedy(sets: np.ndarray, n_chosen: int, distance: str) -> np.ndarray:
    """Start from the best set, and keep adding the one that is farthest from all chosen."""
    chosen, nearest = [0], np.full(len(sets), np.inf)
    while len(chosen) < n_chosen:
        nearest = np.minimum(nearest, align(sets, sets[chosen[-1]], distance)[0])
        nearest[chosen[-1]] = -1
        chosen.append(int(nearest.argmax()))
    return np.array(chosen)


def _kmeans(sets: np.ndarray, centres: np.ndarray, distance: str) -> np.ndarray:
    """Lloyd's algorithm, with each member aligned to its centre. Return the member nearest to each."""
    clusters = np.full(len(sets), -1)
    for _ in range(_KMEANS_ROUNDS):
        aligned = [align(sets, centre, distance) for centre in centres]
        distances = np.stack([one[0] for one in aligned])
        clusters, earlier = distances.argmin(axis=0), clusters
        if np.array_equal(clusters, earlier):
            break
        for cluster in np.unique(clusters):
            members, (_, order, negated) = np.flatnonzero(clusters == cluster), aligned[cluster]
            ordered = sets[members[:, None], order[members]]
            centres[cluster] = np.where(negated[members, :, None], 1 - ordered, ordered).mean(axis=0)
    nearest = [np.where(clusters == one, distances[one], np.inf).argmin() for one in np.unique(clusters)]
    return np.sort(nearest)


def without_copies(sets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The positions of the sets that do not repeat an earlier one.

    ``weights`` is sets × concepts × features, and 0 for the concepts that fill a set up. Concepts that
    mark the same cells by different genes are not copies.
    """
    n_sets, k, n_rows = sets.shape
    bits, weights = (sets > 0.5).reshape(-1, n_rows).astype(np.float32), weights.reshape(n_sets * k, -1)
    on, norms = bits.sum(axis=1), np.linalg.norm(weights, axis=1)
    differing = on[:, None] + on - 2 * bits @ bits.T
    rarer = np.minimum(on, n_rows - on)
    same = np.minimum(differing, n_rows - differing) <= (1 - _COPY_F1) * (rarer[:, None] + rarer)
    same &= np.abs(weights @ weights.T) >= _COPY_COSINE * np.outer(norms, norms)
    same = same.reshape(n_sets, k, n_sets, k)
    copies = same.any(axis=3).all(axis=1) & same.any(axis=1).all(axis=2)
    kept: list[int] = []
    for position in range(n_sets):
        if not copies[position, kept].any():
            kept.append(position)
    return np.array(kept)
