"""k-medoids on a line, where clusters are runs of the sorted values.

A *cut* is the position at which a run starts, other than the first.
"""

import heapq
from collections.abc import Iterable

import numpy as np

from ..._core.namespace import Tensor

# Only a guard against cycling: the loop ends when nothing moves.
_MAX_ITERATIONS = 300


def kmedoids(values: np.ndarray, counts: Iterable[int]) -> list[np.ndarray]:
    """Cluster a vector once for each count, and return the labels, ascending with the values.

    Equal values share a cluster, so there are never more clusters than distinct values. Two
    clusters are optimal. More are a local optimum, as is usual for k-medoids: neighbours are merged
    cheapest first, in one pass for all counts, and the alternating algorithm starts from there.
    """
    line = np.sort(np.asarray(values, dtype=np.float64))
    median = line[len(line) // 2]
    sums = np.r_[0, np.cumsum(line - median)]  # centred, so that an offset costs no precision
    cuts = np.flatnonzero(np.diff(line)) + 1
    longest_lasting = _merge_order(sums.tolist(), cuts.tolist())[::-1]
    labels = []
    for count in counts:
        if count == 2 and len(cuts):
            costs = _cost(sums, 0, cuts) + _cost(sums, cuts, len(line))
            kept = cuts[[costs.argmin()]]
        else:
            start = np.array(sorted(longest_lasting[: count - 1]), int)
            kept = _alternate(line, start)
        labels.append(np.searchsorted(line[kept], values, side="right"))
    return labels


def _cost(sums: Tensor, start: Tensor, stop: Tensor) -> Tensor:
    """Total distance of a run from its median: the sum of its upper half less that of its lower.

    ``sums`` are cumulative. This takes a list and integers, which are quicker one by one, or arrays.
    """
    half = (stop - start) // 2
    upper = sums[stop] - sums[stop - half]
    lower = sums[start + half] - sums[start]
    return upper - lower


def _merge_order(sums: list[float], cuts: list[int]) -> list[int]:
    """The order in which cuts go when the cheapest is always removed next."""
    edges = [0, *cuts, len(sums) - 1]
    # Each remaining cut parts the runs from left[cut] and up to right[cut].
    left = dict(zip(cuts, edges[:-2], strict=True))
    right = dict(zip(cuts, edges[2:], strict=True))

    def priced(cut: int) -> tuple[float, int, int, int]:
        """A plain tuple, which the heap orders by its first entry."""
        start = left[cut]
        stop = right[cut]
        added_cost = _cost(sums, start, stop) - _cost(sums, start, cut) - _cost(sums, cut, stop)
        return added_cost, cut, start, stop

    heap = sorted(map(priced, cuts))
    order = []
    while heap:
        _, cut, start, stop = heapq.heappop(heap)
        if left.get(cut) != start or right.get(cut) != stop:
            continue  # priced before a neighbour grew
        order.append(cut)
        del left[cut], right[cut]
        if start in right:
            right[start] = stop
            heapq.heappush(heap, priced(start))
        if stop in left:
            left[stop] = start
            heapq.heappush(heap, priced(stop))
    return order


def _alternate(line: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    """Give each value to its nearest medoid and move the medoids, until nothing changes."""
    for _ in range(_MAX_ITERATIONS):
        edges = np.r_[0, cuts, len(line)]
        firsts = edges[:-1]
        lasts = edges[1:] - 1
        medoids = line[(firsts + lasts) // 2]
        midpoints = (medoids[:-1] + medoids[1:]) / 2
        # Between adjacent floats the midpoint can round up to the next medoid and empty its cluster.
        midpoints = np.minimum(midpoints, np.nextafter(medoids[1:], -np.inf))
        moved = np.searchsorted(line, midpoints, side="right")
        if np.array_equal(moved, cuts):
            break
        cuts = moved
    return cuts
