"""Choose sets of concepts that differ, whatever the order and the negation of their concepts.

A set is an array of concepts × rows, holding probabilities. Where it has fewer concepts than the
others, it is filled up with concepts that are always off.
"""

from typing import NamedTuple

import numpy as np

from .._model.model import ON

DISTANCES = ("disagreement", "euclidean", "cosine", "absolute")
SELECTIONS = ("greedy", "kmeans")
# Two concepts are copies when they agree this well both on the rows and in their weights.
# Higher values let more near repeats through, and lower ones merge explanations that differ.
_COPY_F1 = 0.9
_COPY_COSINE = 0.9
_KMEANS_ROUNDS = 10  # bounds the time, since each round aligns every set with every centre
_LEAST_NORM = 1e-12  # a set that is ½ everywhere has no direction


class Pairing(NamedTuple):
    """How each set comes closest to a reference."""

    distances: np.ndarray
    order: np.ndarray  # sets × the reference's concepts: the set's concept that is paired with each
    negated: np.ndarray  # likewise: whether that concept is negated


def pair_up(sets: np.ndarray, reference: np.ndarray, distance: str) -> Pairing:
    """Every distance is a sum over pairs of concepts, so the best pairing is an assignment problem."""
    from scipy.optimize import linear_sum_assignment

    n_sets, n_concepts, n_rows = sets.shape
    both_signs = np.concatenate([reference, 1 - reference])
    costs = _costs(sets.reshape(-1, n_rows), both_signs, distance)
    costs = costs.reshape(n_sets, n_concepts, 2, n_concepts)
    # Each is sets × the reference's concepts × the set's concepts.
    plain_costs, negated_costs = costs.transpose(2, 0, 3, 1)
    cheaper = np.minimum(plain_costs, negated_costs)
    order = np.array([linear_sum_assignment(one)[1] for one in cheaper])
    pairs = (np.arange(n_sets)[:, None], np.arange(n_concepts), order)
    distances = _distances(cheaper[pairs].sum(axis=1), sets, reference, distance)
    return Pairing(distances, order, negated=negated_costs[pairs] < plain_costs[pairs])


def _costs(a: np.ndarray, b: np.ndarray, distance: str) -> np.ndarray:
    """What each pair of concepts adds to the distance of their sets."""
    from scipy.spatial.distance import cdist

    if distance == "cosine":  # about ½, or a pair and its negations would differ in distance
        return -(a - 0.5) @ (b - 0.5).T
    if distance == "disagreement":
        return cdist(a > ON, b > ON, "cityblock")
    return cdist(a, b, "sqeuclidean" if distance == "euclidean" else "cityblock")


def _distances(costs: np.ndarray, sets: np.ndarray, reference: np.ndarray, distance: str) -> np.ndarray:
    """Turn each set's summed costs into its distance.

    disagreement: mean([a > ½] ≠ [b > ½]); euclidean: √Σ(a − b)²; absolute: Σ|a − b|;
    cosine: 1 − cos(a − ½, b − ½).
    """
    if distance == "cosine":
        norms = np.linalg.norm(sets - 0.5, axis=(1, 2)) * np.linalg.norm(reference - 0.5)
        return (1 + costs / norms.clip(_LEAST_NORM)).clip(0)
    if distance == "disagreement":
        return costs / reference.size
    return np.sqrt(costs) if distance == "euclidean" else costs


def select(sets: np.ndarray, most: int, selection: str, distance: str) -> np.ndarray:
    """Choose among sets that are ranked from the best down."""
    chosen = _greedy(sets, min(most, len(sets)), distance)
    return chosen if selection == "greedy" else _kmeans(sets, sets[chosen], distance)


def _greedy(sets: np.ndarray, n_chosen: int, distance: str) -> np.ndarray:
    """Start from the best set, and keep adding the one that is farthest from all chosen (Gonzalez 1985)."""
    chosen = [0]
    to_nearest = np.full(len(sets), np.inf)
    while len(chosen) < n_chosen:
        latest = chosen[-1]
        to_nearest = np.minimum(to_nearest, pair_up(sets, sets[latest], distance).distances)
        to_nearest[latest] = -1  # never again, even if all others are at 0
        chosen.append(int(to_nearest.argmax()))
    return np.array(chosen)


def _kmeans(sets: np.ndarray, centres: np.ndarray, distance: str) -> np.ndarray:
    """k-means (Lloyd 1982), with each member aligned to its centre. Return the member nearest to each."""
    clusters = np.full(len(sets), -1)
    for _ in range(_KMEANS_ROUNDS):
        pairings = [pair_up(sets, centre, distance) for centre in centres]
        distances = np.stack([pairing.distances for pairing in pairings])
        earlier = clusters
        clusters = distances.argmin(axis=0)
        if np.array_equal(clusters, earlier):
            break
        for cluster in np.unique(clusters):
            members = np.flatnonzero(clusters == cluster)
            centres[cluster] = _paired_mean(sets, members, pairings[cluster])
    nearest = [np.where(clusters == one, distances[one], np.inf).argmin() for one in np.unique(clusters)]
    return np.sort(nearest)


def _paired_mean(sets: np.ndarray, members: np.ndarray, pairing: Pairing) -> np.ndarray:
    ordered = sets[members[:, None], pairing.order[members]]
    aligned = np.where(pairing.negated[members, :, None], 1 - ordered, ordered)
    return aligned.mean(axis=0)


def without_copies(sets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The positions of the sets that do not repeat an earlier one.

    ``weights`` is sets × concepts × features, and 0 for the concepts that fill a set up. Concepts that
    mark the same cells by different genes are not copies.
    """
    n_sets, n_concepts, n_rows = sets.shape
    same = _same_rows(sets.reshape(-1, n_rows)) & _same_weights(weights.reshape(n_sets * n_concepts, -1))
    same = same.reshape(n_sets, n_concepts, n_sets, n_concepts)
    # Sets × sets: every concept of the first has a copy in the second, and the other way round.
    first_in_second = same.any(axis=3).all(axis=1)
    second_in_first = same.any(axis=1).all(axis=2)
    copies = first_in_second & second_in_first
    kept: list[int] = []
    for position in range(n_sets):
        if not copies[position, kept].any():
            kept.append(position)
    return np.array(kept)


def _same_rows(concepts: np.ndarray) -> np.ndarray:
    """Concepts × concepts: whether F1 = 1 − differing rows / (sum of the rarer sides) is high enough."""
    n_rows = concepts.shape[1]
    bits = (concepts > ON).astype(np.float32)
    n_on = bits.sum(axis=1)
    n_rarer = np.minimum(n_on, n_rows - n_on)
    n_differing = n_on[:, None] + n_on - 2 * bits @ bits.T
    n_differing = np.minimum(n_differing, n_rows - n_differing)  # with one of the two negated
    return n_differing <= (1 - _COPY_F1) * (n_rarer[:, None] + n_rarer)


def _same_weights(weights: np.ndarray) -> np.ndarray:
    norms = np.linalg.norm(weights, axis=1)
    return np.abs(weights @ weights.T) >= _COPY_COSINE * np.outer(norms, norms)
