"""What each concept of an edited model is to be."""

from typing import NamedTuple

import numpy as np


class Wanted(NamedTuple):
    name: str
    sources: tuple[int, ...]  # the stored concepts that it comes from; none if it is new
    members: np.ndarray  # marks its list among the model's features
    is_changed: bool  # whether it is other than one stored concept with its list
    signs: np.ndarray | None = None  # of its genes' weights, if the user gave them

    def is_extra(self, extras: np.ndarray) -> bool:
        """Whether all its sources are among the marked concepts, which no prediction reads."""
        return bool(self.sources) and bool(extras[list(self.sources)].all())

    def keeps_most_of(self, genes: np.ndarray) -> bool:
        return bool((self.members & genes).sum() > genes.sum() / 2)

    def is_known(self, n_supervised: int) -> bool:
        return bool(self.sources) and self.sources[0] < n_supervised
