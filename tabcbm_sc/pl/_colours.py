"""A colour for each group: those that scanpy has stored, or else ones that never repeat."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import pandas as pd
from anndata import AnnData

from .._data.table import category_name
from ._figure import PALE, PALETTE

# Shades of each of red, green and blue. They leave more colours than a column may have groups.
_SHADES = 20
# In Oklab's lightness. Darker dots all look black, and paler ones are lost on white.
_DARKEST = 0.42
_PALEST = 0.88
# More saturated colours glare, and do not print.
_MOST_CHROMA = 0.2
# The hues of small dots are harder to tell apart than Oklab, which is made for patches, would have it.
_LIGHTNESS_WEIGHT = 0.7
# Oklab (Ottosson 2020): from linear RGB to the cones' responses, and from their cube roots to L, a and b.
_TO_CONES = np.array([[0.4122, 0.5363, 0.0514], [0.2119, 0.6807, 0.1074], [0.0883, 0.2817, 0.6300]])
_TO_OKLAB = np.array([[0.2105, 0.7936, -0.0041], [1.9780, -2.4286, 0.4506], [0.0259, 0.7828, -0.8087]])
_GAMMA = 2.2  # of sRGB, nearly


def colours_of(adata: AnnData, key: str, names: Sequence[str]) -> list[str]:
    """For the named groups of ``obs[key]``, as ``#rrggbb``. A ``key`` that joins columns has none stored."""
    stored = _stored(adata, key)
    if set(names) <= set(stored):
        return [stored[name] for name in names]
    return list(distinct_colours(len(names)))


def _stored(adata: AnnData, key: str) -> dict[str, str]:
    """scanpy keeps them by the position of the category, and replaces a list that is short or invalid."""
    from matplotlib.colors import is_color_like, to_hex

    column = adata.obs.get(key)
    colours = adata.uns.get(f"{key}_colors")
    if not (
        isinstance(getattr(column, "dtype", None), pd.CategoricalDtype) and pd.api.types.is_list_like(colours)
    ):
        return {}
    if not all(map(is_color_like, colours)):
        return {}
    named = zip(column.cat.categories, colours, strict=False)
    return {category_name(category): to_hex(colour) for category, colour in named}


@cache
def distinct_colours(count: int) -> tuple[str, ...]:
    """Okabe and Ito's, and then each time the farthest from all earlier ones (Glasbey et al. 2007)."""
    from matplotlib.colors import to_hex, to_rgba_array

    colours = [to_hex(colour) for colour in PALETTE[:count]]
    options = np.argwhere(np.ones((_SHADES,) * 3)) / (_SHADES - 1)
    lightness, *hue = _oklab(options).T
    options = options[(lightness > _DARKEST) & (lightness < _PALEST) & (np.hypot(*hue) < _MOST_CHROMA)]
    weights = np.array([_LIGHTNESS_WEIGHT, 1, 1])
    places = weights * _oklab(options)
    # The last two are the colours of cells without a group, and of the page.
    taken = weights * _oklab(to_rgba_array([*PALETTE, PALE, "white"])[:, :3])
    gaps = np.linalg.norm(places[:, None] - taken, axis=2).min(axis=1)
    while len(colours) < count:
        farthest = gaps.argmax()
        colours.append(to_hex(options[farthest]))
        gaps = np.minimum(gaps, np.linalg.norm(places - places[farthest], axis=1))
    return tuple(colours)


def _oklab(rgb: np.ndarray) -> np.ndarray:
    return np.cbrt(rgb**_GAMMA @ _TO_CONES.T) @ _TO_OKLAB.T
