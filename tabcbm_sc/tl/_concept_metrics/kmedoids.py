"""k-medoids on a line, where clusters are runs of the sorted values."""

import heapq
from collections.abc import Iterable
from typing import Any

import numpy as np

_MAX_ITERATIONS = 300


def kmedoids(values: np.ndarray, counts: Iterable[int]) -> list[np.ndarray]:
    """Cluster a vector once for each count, and return the labels, ascending with the values.

    Equal values share a cluster, so there are never more clusters than distinct values. Two
    clusters are optimal. More are a local optimum, as is usual for k-medoids: neighbours are merged
    cheapest first, in one pass for all counts, and the alternating algorithm starts from there.
    """
    line = np.sort(np.asarray(values, dtype=np.float64))
    sums = np.r_[0, np.cumsum(line - line[len(line) // 2])]
    cuts = np.flatnonzero(np.diff(line)) + 1
    lasting = _merge_order(sums.tolist(), cuts.tolist())[::-1]
    labels = []
    for count in counts:
        if count == 2 and len(cuts):
            kept = cuts[[np.argmin(_cost(sums, 0, cuts) + _cost(sums, cuts, len(line)))]]
        else:
            kept = _alternate(line, np.array(sorted(lasting[: count - 1]), dtype=int))
        labels.append(np.searchsorted(line[kept], values, side="right"))
    return labels


def _cost(sums: Any, start: Any, stop: Any) -> Any:
    """Total distance of a run from its median: the sum of its upper half less that of its lower."""
    half = (stop - start) // 2
    return (sums[stop] - sums[stop - half]) - (sums[start + half] - sums[start])


def _merge_order(sums: list[float], cuts: list[int]) -> list[int]:
    """The order in which cuts go when the cheapest is always removed next."""
    edges = [0, *cuts, len(sums) - 1]
    left = dict(zip(cuts, edges, strict=False))
    right = dict(zip(cuts, edges[2:], strict=True))

    def entry(cut: int) -> tuple[float, int, int, int]:
        start, stop = left[cut], right[cut]
        return _cost(sums, start, stop) - _cost(sums, start, cut) - _cost(sums, cut, stop), cut, start, stop

    heap = sorted(map(entry, cuts))
    order = []
    while heap:
        _, cut, start, stop = heapq.heappop(heap)
        if (left.get(cut), right.get(cut)) != (start, stop):
            continue  # priced before a neighbour grew
        order.append(cut)
        del left[cut], right[cut]
        if start in right:
            right[start] = stop
            heapq.heappush(heap, entry(start))
        if stop in left:
            left[stop] = start
            heapq.heappush(heap, entry(stop))
    return order


def _alternate(line: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    """Give each value to its nearest medoid and move the medoids, until nothing changes."""
    for _ in range(_MAX_ITERATIONS):
        edges = np.r_[0, cuts, len(line)]
        medoids = line[(edges[:-1] + edges[1:] - 1) // 2]
        # Between adjacent floats the midpoint can round up to the next medoid and empty its cluster.
        middles = np.minimum((medoids[:-1] + medoids[1:]) / 2, np.nextafter(medoids[1:], -np.inf))
        moved = np.searchsorted(line, middles, side="right")
        if np.array_equal(moved, cuts):
            break
        cuts = moved
    return cuts
