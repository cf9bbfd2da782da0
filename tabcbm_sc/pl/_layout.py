"""Place cells in two dimensions."""

from typing import NamedTuple

import numpy as np

from .._core.args import listing
from .._core.forks import avoid_inherited_openmp
from .._store.read import Result
from ._grouping import choose_grouping, shown_rows
from ._text import wrap

# In order of preference, each with the name of its axes.
_BASES = {"umap": "UMAP", "tsne": "t-SNE", "draw_graph_fa": "FA", "draw_graph_fr": "FR", "pca": "PC"}

# Only this many cells enter the t-SNE. More would show finer structure, and take longer.
_LANDMARKS = 1200
# Scores that agree to this many decimals are one landmark, as those of saturated cells do.
_DECIMALS = 4
# The other cells lie among this many landmarks. Fewer would pile them up, and more would blur the islands.
_NEIGHBOURS = 6
# Landmarks farther apart than this share of the picture are taken to lie on different islands.
_ISLAND = 0.08
_TINY = 1e-6

# The least distance between the numbers of two groups, as a share of the picture.
_NUMBER_GAP = 0.055
# A number may give way by this many half gaps in each direction.
_MOST_STEPS = 4
# A group's density takes all pairs of this many of its cells.
_DENSITY_CELLS = 300


class Layout(NamedTuple):
    points: np.ndarray  # rows × 2
    x_name: str
    y_name: str


def lay_out(result: Result, rows: np.ndarray, basis: str | None = None) -> Layout:
    """Take ``basis``, or the first usual one in ``obsm``, or else lay out the scores."""
    obsm = result.adata.obsm
    usable = [name for name in obsm if obsm[name].ndim == 2 and obsm[name].shape[1] >= 2]
    if basis is None:
        basis = next((name for name in _BASES if f"X_{name}" in usable), "scores")
    for stored in (f"X_{basis}", basis):
        if stored in usable:
            points = np.asarray(obsm[stored])[rows, :2].astype(float)
            name = stored.removeprefix("X_")
            name = _BASES.get(name, name)
            return Layout(points, f"{name} 1", f"{name} 2")
    if basis != "scores":
        raise ValueError(
            f"`basis` must be 'scores' or an obsm entry of two or more columns ({listing(usable)}), "
            f"not {basis!r}."
        )
    return _lay_out_scores(result, rows)


def _lay_out_scores(result: Result, rows: np.ndarray) -> Layout:
    scores = result.scores[rows].astype(float)
    names = wrap(result.titles[:2], width=30)
    if len(names) == 1:
        spread = np.random.default_rng(0).random(len(rows))
        return Layout(np.column_stack([scores, spread]), names[0], "Random spread")
    # The landmarks do not depend on ``rows``, so that all plots of one object share a layout.
    landmark_rows = shown_rows(choose_grouping(result).codes, _LANDMARKS)
    landmarks = np.unique(result.scores[landmark_rows].round(_DECIMALS), axis=0)
    if scores.shape[1] == 2 or len(landmarks) <= _NEIGHBOURS:
        return Layout(scores[:, :2], names[0], names[1])
    points = _among_landmarks(scores, landmarks, _tsne(landmarks))
    return Layout(points, "t-SNE 1 of scores", "t-SNE 2 of scores")


def _tsne(landmarks: np.ndarray) -> np.ndarray:
    """t-SNE (van der Maaten and Hinton 2008). Principal components would pile up all but a few cell types."""
    from sklearn.manifold import TSNE
    from threadpoolctl import threadpool_limits

    # Fewer iterations and a wider angle than the defaults trade detail for speed.
    embedder = TSNE(perplexity=min(30, len(landmarks) / 3), max_iter=400, angle=0.8, random_state=0)
    with threadpool_limits(1):  # threads add up in any order, and t-SNE magnifies the rounding
        return embedder.fit_transform(landmarks)


def _among_landmarks(scores: np.ndarray, landmarks: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Put each row at a weighted mean of its nearest landmarks' places, so that any size takes seconds.

    The weight is exp(−a²) / d², with d the distance in scores (Shepard 1968) and a the distance in the
    picture from the nearest landmark. So neighbours on another island do not pull a row into the gap.
    """
    from sklearn.neighbors import NearestNeighbors

    avoid_inherited_openmp()
    distances, nearest = NearestNeighbors(n_neighbors=_NEIGHBOURS).fit(landmarks).kneighbors(scores)
    around = places[nearest]  # rows × neighbours × 2
    apart = np.linalg.norm(around - around[:, :1], axis=2) / (_ISLAND * np.ptp(places))
    weights = np.exp(-(apart**2)) / (distances + _TINY) ** 2
    return (weights[..., None] * around).sum(axis=1) / weights.sum(axis=1, keepdims=True)


def number_places(points: np.ndarray, codes: np.ndarray) -> dict[int, np.ndarray]:
    """For each group that is shown, a place for its number: where it is densest, clear of the others."""
    is_shown = np.isfinite(points).all(axis=1) & (codes >= 0)
    if not is_shown.any():
        return {}
    points = points[is_shown]
    codes = codes[is_shown]
    low = points.min(axis=0)
    span = np.ptp(points, axis=0).clip(1e-9)
    in_unit_square = (points - low) / span

    places: dict[int, np.ndarray] = {}
    present, sizes = np.unique(codes, return_counts=True)
    for code in present[np.argsort(sizes, kind="stable")]:  # large groups have room to give way
        own = in_unit_square[codes == code][:_DENSITY_CELLS]  # the rows come in random order
        options = _places_near(own)
        taken = np.reshape(list(places.values()), (-1, 1, 2))
        gaps = np.abs(options - taken).max(axis=2)  # taken × options
        is_clear = (gaps >= _NUMBER_GAP).all(axis=0)
        places[int(code)] = options[is_clear.argmax()]
    return {code: low + place * span for code, place in sorted(places.items())}


def _places_near(points: np.ndarray) -> np.ndarray:
    """A grid around the densest of the points, from its middle outward."""
    squared_distances = (((points[:, None] - points) / _NUMBER_GAP) ** 2).sum(axis=2)
    density = np.exp(-squared_distances).sum(axis=1)
    steps = _NUMBER_GAP * square_offsets(_MOST_STEPS) / 2
    steps = steps[np.argsort(np.hypot(*steps.T), kind="stable")]
    would_be_covered = points.std(axis=0).max() < _NUMBER_GAP / 4
    if would_be_covered:
        steps = steps[steps[:, 1] != 0]
    return (points[density.argmax()] + steps).clip(0, 1)


def square_offsets(reach: int) -> np.ndarray:
    """All pairs of whole numbers from ``-reach`` to ``reach``."""
    side = 2 * reach + 1
    return np.argwhere(np.ones((side, side))) - reach
