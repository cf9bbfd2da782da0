"""The report's table of concepts by group."""

from typing import NamedTuple

import numpy as np

from ._grouping import MOST_NAMED, Grouping
from ._matrix import DARK, diagonal

_COLOUR_MAP = "Blues"


class Tile(NamedTuple):
    mean_score: float
    colour: str
    is_dark: bool


class Overview(NamedTuple):
    title: str
    groups: list[str]
    n_groups: int  # of which the largest are shown
    rows: dict[int, list[Tile]]  # by each concept's position, in the order of a diagonal


def overview_of(scores: np.ndarray, grouping: Grouping) -> Overview:
    from matplotlib import colormaps
    from matplotlib.colors import to_hex

    sizes = np.bincount(grouping.codes[grouping.codes >= 0])
    shown = np.sort(np.argsort(-sizes, kind="stable")[:MOST_NAMED])
    means = grouping.means(scores)[shown].T
    shades = colormaps[_COLOUR_MAP]
    rows = {
        position: [Tile(mean, to_hex(shades(mean)), mean > DARK) for mean in means[position].tolist()]
        for position in diagonal(means).tolist()
    }
    return Overview(grouping.title, [grouping.names[code] for code in shown], len(sizes), rows)
