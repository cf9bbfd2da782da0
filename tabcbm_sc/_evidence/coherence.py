"""Whether a list of genes is a program at all: two halves of it must rise and fall together."""

from typing import NamedTuple

import numpy as np

from .._core.codes import centred_within
from .._core.features import Features
from .._core.linear import inverse_gram
from .._core.rows import are_largest, ranks_from_top
from .._data.logs import has_dropouts

_MOST_GENES = 120  # the weaker genes of a longer list add more noise than agreement
# Clustering picks the genes that agree by chance, which gives their halves a Fisher z of up to about 6
# however many cells there are. Genes that passed no test reach 9, or in a few hundred cells an r of 0.5.
_TESTED_Z = 7
_UNTESTED_Z = 10
_BEYOND_CHANCE_R = 0.55
# In other cells than it was chosen in, noise reaches this z once in 30,000 lists. In many cells slight
# artefacts do too, such as those of the logarithm at low depth, so the correlation has a floor as well.
_HELD_Z = 4
_LEAST_HELD_R = 0.1
_STRONG_R = 0.5  # a list of diluted genes stays far below this
_TINY = 1e-9


class Halves(NamedTuple):
    """Rows × lists: the signed sums of every other gene of each list."""

    first: np.ndarray
    second: np.ndarray

    @classmethod
    def of(cls, features: Features, signs: np.ndarray, strength: np.ndarray) -> "Halves":
        """Both arrays are features × lists. A list has the features whose strength is above 0."""
        return cls.weighted(features, np.sign(signs), strength)

    @classmethod
    def weighted(cls, features: Features, weights: np.ndarray, strength: np.ndarray) -> "Halves":
        ranks = ranks_from_top(strength)
        weights = weights * ((strength > 0) & (ranks < _MOST_GENES))
        is_first = ranks % 2 == 0
        return cls(*np.hsplit(features.project(np.hstack([weights * is_first, weights * ~is_first])), 2))

    @property
    def wholes(self) -> np.ndarray:
        return self.first + self.second

    def take(self, lists: np.ndarray) -> "Halves":
        return Halves(self.first[:, lists], self.second[:, lists])

    def correlation(self, position: int, nuisance: np.ndarray, groups: np.ndarray, n_odd: int = 0) -> float:
        """Of one list's halves inside the ``groups``, net of the ``nuisance`` columns.

        It leaves out the ``n_odd`` cells that add most to it.
        """
        halves = centred_within(np.column_stack([self.first[:, position], self.second[:, position]]), groups)
        nuisance = centred_within(nuisance.astype(float), groups)
        left = halves - nuisance @ np.linalg.lstsq(nuisance, halves)[0]
        first, second = left.T
        is_usual = ~are_largest(first * second, n_odd)
        return float(_correlations(first[is_usual], second[is_usual]))


class HeldOut(NamedTuple):
    """Rows that lists were not chosen on. Arrays of lists are features × lists, as in :class:`Halves`."""

    features: Features
    nuisance: np.ndarray  # rows × columns that halves are compared net of, such as depth
    groups: np.ndarray  # that halves are compared inside of
    least_members: int

    def coherence(self, weights: np.ndarray, strength: np.ndarray) -> np.ndarray:
        """The correlation of each list's halves, net of the nuisance and the other lists."""
        return _net_of_each_other(self._halves(weights, strength))

    def coherent(self, weights: np.ndarray, strength: np.ndarray) -> np.ndarray:
        """Mark the lists that pass. The worst goes first, since near copies hide each other."""
        halves = self._halves(weights, strength)
        # Taking out a list that it overlaps can make halves agree that by themselves do not.
        kept = (_correlations(*halves) > 0) & (np.count_nonzero(strength, axis=0) >= self.least_members)
        freedom = len(self.groups) - len(np.unique(self.groups)) - self.nuisance.shape[1]
        unlisted = self._net(self.features.project(~strength.any(axis=1, keepdims=True)))
        while kept.any():
            bar = max(_LEAST_HELD_R, np.tanh(_HELD_Z / np.sqrt(max(freedom - kept.sum(), 1))))
            worst = _worst_below(bar, halves.take(kept), unlisted)
            if worst is None:
                break
            kept[np.flatnonzero(kept)[worst]] = False
        return kept

    def _halves(self, weights: np.ndarray, strength: np.ndarray) -> Halves:
        return Halves(*map(self._net, Halves.weighted(self.features, weights, strength)))

    def _net(self, columns: np.ndarray) -> np.ndarray:
        nuisance = centred_within(self.nuisance.astype(float), self.groups)
        columns = centred_within(columns.astype(float), self.groups)
        return columns - nuisance @ np.linalg.lstsq(nuisance, columns)[0]


def _worst_below(bar: float, halves: Halves, unlisted: np.ndarray) -> int | None:
    """The least coherent list that fails, if any does.

    Of two types, each is the other's absence. So a list is tested net of only those lists that it rises with.
    Genes that a program merely dilutes would pass that, so it is net of the ``unlisted`` features' sum too.
    Net of all other lists, a strong one needs no such test, and one whose halves disagree has failed.
    """
    r = _net_of_each_other(halves)
    wholes = halves.wholes
    inverse = inverse_gram(wholes, _TINY)
    one_group = np.zeros(len(wholes), np.intp)
    for position in np.argsort(r)[: np.count_nonzero(r < max(bar, _STRONG_R))].tolist():
        nuisance = np.hstack([wholes[:, inverse[position] < 0], unlisted])
        if r[position] < 0 or halves.correlation(position, nuisance, one_group) < bar:
            return position
    return None


def _net_of_each_other(halves: Halves) -> np.ndarray:
    """For all lists at once, the correlation of the halves net of the other lists' wholes.

    What those leave of a half is what all wholes leave of it, plus its share of what is its whole's alone.
    """
    wholes = halves.wholes
    inverse = inverse_gram(wholes, _TINY)
    own = wholes @ inverse / np.diag(inverse)
    shares = (own * halves.first).sum(axis=0) / ((own * own).sum(axis=0) + _TINY)
    first = halves.first - wholes @ (inverse @ (wholes.T @ halves.first)) + own * shares
    return _correlations(first, own - first)


def _correlations(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Of centred columns, pair by pair."""
    lengths = np.linalg.norm(first, axis=0) * np.linalg.norm(second, axis=0)
    return (first * second).sum(axis=0) / (lengths + _TINY)


def depth_terms(features: Features) -> np.ndarray:
    """Rows × 2: a parabola in the log of the genes detected, or for scaled values in their sum."""
    if has_dropouts(features):
        depth = np.log1p(features.n_stored)
    else:
        depth = features.project(np.ones((features.n_features, 1)))[:, 0]
    depth = (depth - depth.mean()) / (depth.std() + _TINY)
    return np.column_stack([depth, depth**2])


def is_beyond_chance(r: float, n_cells: int, *, were_tested: bool = True) -> bool:
    """For genes that were chosen in the very cells in which their halves correlate this well."""
    z = np.arctanh(np.clip(r, 0, _BEYOND_CHANCE_R)) * np.sqrt(n_cells)
    return bool(r >= _BEYOND_CHANCE_R or z >= (_TESTED_Z if were_tested else _UNTESTED_Z))
