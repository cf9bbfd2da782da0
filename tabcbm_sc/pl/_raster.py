"""Small pictures of cells for the report, made without a figure each."""

import base64
import io

import numpy as np

from ._layout import square_offsets

SIDE = 240  # pixels
# The share of the side that the points span, which leaves room for the largest dots.
_FILL = 0.92
_LARGEST_RADIUS = 4  # pixels
# A dot's radius as a share of the distance between evenly spread points.
_RADIUS_SHARE = 0.3
# A pixel this far beyond the radius still belongs to a dot, which makes small ones round.
_RIM = 0.4


class Canvas:
    """Knows which pixels each point covers. ``places`` are fractions of the picture, from its top left."""

    def __init__(self, points: np.ndarray, side: int = SIDE) -> None:
        self._side = side
        self._rows = np.flatnonzero(np.isfinite(points).all(axis=1))
        self.places = _places(points, points[self._rows])
        strides = [1, side]  # of x and y in the flat image
        centres = (self.places[self._rows] * side).astype(int) @ strides
        self._pixels = centres[:, None] + _disc(side, len(points)) @ strides

    def picture(self, colours: np.ndarray, heights: np.ndarray) -> str:
        """Paint each point in its RGBA bytes, higher ones on top, and return the PNG as a data address."""
        from matplotlib.image import imsave

        order = np.argsort(heights[self._rows], kind="stable")
        image = np.zeros((self._side**2, 4), np.uint8)
        image[self._pixels[order]] = colours[self._rows[order], None]
        file = io.BytesIO()
        imsave(file, image.reshape(self._side, self._side, 4), origin="upper", format="png")
        return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"


def _places(points: np.ndarray, finite: np.ndarray) -> np.ndarray:
    if not len(finite):
        return points
    low = finite.min(axis=0)
    high = finite.max(axis=0)
    centred = (points - (low + high) / 2) / np.where(high > low, high - low, 1)
    return 0.5 + centred * [_FILL, -_FILL]  # a picture's y points down


def _disc(side: int, n_points: int) -> np.ndarray:
    """The offsets of a dot's pixels from its centre."""
    radius = round(_RADIUS_SHARE * side / np.sqrt(n_points))
    radius = min(max(radius, 1), _LARGEST_RADIUS)
    offsets = square_offsets(radius)
    return offsets[np.hypot(*offsets.T) <= radius + _RIM]
