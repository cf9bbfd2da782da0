"""Place cells in two dimensions."""

from typing import NamedTuple

import numpy as np

from .._core.args import listing
from .._store.read import Result
from ._cells import read_groups, sample
from ._text import shorten

_BASES = {"umap": "UMAP", "tsne": "t-SNE", "draw_graph_fa": "FA", "draw_graph_fr": "FR", "pca": "PC"}
_LANDMARKS, _NEIGHBOURS = 1200, 6
# The least distance between the numbers of two groups, as a share of the picture.
_NUMBER_GAP = 0.055


class Layout(NamedTuple):
    points: np.ndarray
    axes: tuple[str, str]


def layout(result: Result, rows: np.ndarray, basis: str | None = None) -> Layout:
    """Take ``basis``, or the first usual one in ``obsm``, or else lay out the scores."""
    obsm = result.adata.obsm
    usable = [name for name in obsm if obsm[name].ndim == 2 and obsm[name].shape[1] >= 2]
    basis = next((name for name in _BASES if f"X_{name}" in usable), "scores") if basis is None else basis
    stored = next((name for name in (f"X_{basis}", basis) if name in usable), None)
    if stored is not None:
        name = _BASES.get(stored.removeprefix("X_"), stored.removeprefix("X_"))
        return Layout(np.asarray(obsm[stored])[rows, :2].astype(float), (f"{name} 1", f"{name} 2"))
    if basis != "scores":
        raise ValueError(
            f"`basis` must be 'scores' or an obsm entry of two or more columns ({listing(usable)}), "
            f"not {basis!r}."
        )
    scores, names = result.scores[rows].astype(float), shorten(result.names[:2], 26)
    if len(names) == 1:
        spread = np.random.default_rng(0).random(len(rows))
        return Layout(np.column_stack([scores, spread]), (names[0], "Random spread"))
    # The landmarks do not depend on ``rows``, so that all plots of one object share a layout.
    landmarks = np.unique(result.scores[sample(read_groups(result).codes, _LANDMARKS)].round(4), axis=0)
    if scores.shape[1] == 2 or len(landmarks) <= _NEIGHBOURS:
        return Layout(scores[:, :2], (names[0], names[1]))
    return Layout(_tsne(scores, landmarks), ("t-SNE 1 of scores", "t-SNE 2 of scores"))


def _tsne(scores: np.ndarray, landmarks: np.ndarray) -> np.ndarray:
    """Embed the landmarks, and put each row among its nearest ones, so that any size takes seconds.

    Principal components would pile up all but three or four cell types.
    """
    from sklearn.manifold import TSNE
    from sklearn.neighbors import NearestNeighbors
    from threadpoolctl import threadpool_limits

    embedder = TSNE(perplexity=min(30, len(landmarks) / 3), max_iter=400, angle=0.8, random_state=0)
    distances, nearest = NearestNeighbors(n_neighbors=_NEIGHBOURS).fit(landmarks).kneighbors(scores)
    with threadpool_limits(1):  # threads add up in any order, and t-SNE magnifies the rounding
        anchors = embedder.fit_transform(landmarks)
    around = anchors[nearest]
    # Neighbours on another island must not pull a row into the gap between the two.
    apart = np.linalg.norm(around - around[:, :1], axis=2) / (0.08 * np.ptp(anchors))
    weights = np.exp(-(apart**2)) / (distances + 1e-6) ** 2
    return (weights[..., None] * around).sum(axis=1) / weights.sum(axis=1, keepdims=True)


def group_centres(points: np.ndarray, codes: np.ndarray) -> dict[int, np.ndarray]:
    """For each group that is shown, a place for its number: where it is densest, clear of the others."""
    placed = np.isfinite(points).all(axis=1) & (codes >= 0)
    if not placed.any():
        return {}
    points, codes = points[placed], codes[placed]
    low, span = points.min(axis=0), np.ptp(points, axis=0).clip(1e-9)
    steps = _NUMBER_GAP * (np.argwhere(np.ones((9, 9))) - 4) / 2
    steps = steps[np.argsort(np.hypot(*steps.T), kind="stable")]
    centres: dict[int, np.ndarray] = {}
    present, sizes = np.unique(codes, return_counts=True)
    for code in present[np.argsort(sizes, kind="stable")]:  # large groups have room to give way
        own = (points[codes == code][:300] - low) / span  # the rows come in random order
        density = np.exp(-(((own[:, None] - own) / _NUMBER_GAP) ** 2).sum(axis=2)).sum(axis=1)
        tight = own.std(axis=0).max() < _NUMBER_GAP / 4  # its number must not cover it
        options = (own[density.argmax()] + steps[(steps[:, 1] != 0) | ~tight]).clip(0, 1)
        taken = np.reshape(list(centres.values()), (-1, 1, 2))
        centres[int(code)] = options[
            (np.abs(options - taken).max(axis=2) >= _NUMBER_GAP).all(axis=0).argmax()
        ]
    return {code: low + place * span for code, place in sorted(centres.items())}
