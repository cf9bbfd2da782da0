"""Small pictures of cells for the report, made without a figure each."""

import base64
import io

import numpy as np

SIDE = 240


class Canvas:
    """Knows which pixels each point covers. ``places`` are fractions of the picture, from its top left."""

    def __init__(self, points: np.ndarray, side: int = SIDE) -> None:
        finite = np.isfinite(points).all(axis=1)
        low, high = np.percentile(points[finite], [0, 100], axis=0) if finite.any() else np.zeros((2, 2))
        self.places = 0.5 + (points - (low + high) / 2) / np.where(high > low, high - low, 1) * [0.92, -0.92]
        radius = np.clip(round(0.3 * side / np.sqrt(len(points))), 1, 4)
        steps = np.argwhere(np.ones((2 * radius + 1,) * 2)) - radius
        disc = steps[np.hypot(*steps.T) <= radius + 0.4] @ [1, side]
        self._side = side
        self._pixels = ((self.places[finite] * side).astype(int) @ [1, side])[:, None] + disc
        self._rows = np.flatnonzero(finite)

    def picture(self, colours: np.ndarray, heights: np.ndarray) -> str:
        """Paint each point in its RGBA bytes, higher ones on top, and return the PNG as a data address."""
        from matplotlib.image import imsave

        image, file = np.zeros((self._side**2, 4), np.uint8), io.BytesIO()
        order = np.argsort(heights[self._rows], kind="stable")
        image[self._pixels[order]] = colours[self._rows[order], None]
        imsave(file, image.reshape(self._side, self._side, 4), origin="upper", format="png")
        return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"
