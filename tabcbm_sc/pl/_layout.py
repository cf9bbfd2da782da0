"""Place cells in two dimensions."""

from typing import NamedTuple

import numpy as np

from .._args import listing
from .._results.read import Result
from ._cells import Groups

_BASES = {"umap": "UMAP", "tsne": "t-SNE", "draw_graph_fa": "FA", "draw_graph_fr": "FR", "pca": "PC"}
_LANDMARKS = 200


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
    scores = result.scores[rows]
    if scores.shape[1] == 1:
        spread = np.random.default_rng(0).random(len(rows))
        return Layout(np.column_stack([scores, spread]), ("Score", "Random spread"))
    if scores.shape[1] == 2:
        return Layout(scores, ("First score", "Second score"))
    return Layout(_scaled(scores), ("MDS 1 of scores", "MDS 2 of scores"))


def _scaled(scores: np.ndarray) -> np.ndarray:
    """Sammon's multidimensional scaling against landmarks, in time linear in the rows.

    Two principal components would pile up all but three or four cell types.
    """
    from scipy.spatial.distance import cdist

    scores, rng = scores - scores.mean(axis=0), np.random.default_rng(0)
    # Each landmark is drawn far from the earlier ones, so that rare states get some.
    landmarks, gaps = [0], np.full(len(scores), np.inf)
    for _ in range(min(_LANDMARKS, len(scores)) - 1):
        gaps = np.minimum(gaps, cdist(scores[landmarks[-1:]], scores)[0])
        landmarks.append(int((gaps * rng.random(len(gaps))).argmax()))
    wanted = cdist(scores, scores[landmarks]).astype(np.float32)
    # Points are complex numbers, which halves the arithmetic.
    axes = np.linalg.eigh(scores[landmarks].T @ scores[landmarks])[1]
    anchors = (scores[landmarks] @ (axes[:, -1] + 1j * axes[:, -2])).astype(np.complex64)
    for _ in range(200):
        anchors = _relaxed(anchors, anchors, wanted[landmarks], 1)
    points = _relaxed(anchors[wanted.argmin(axis=1)], anchors, wanted, 8)
    return np.column_stack([points.real, points.imag])


def _relaxed(points: np.ndarray, anchors: np.ndarray, wanted: np.ndarray, steps: int) -> np.ndarray:
    """Move points towards their ``wanted`` distances from the anchors, by stress majorisation."""
    weights = (wanted + 0.1) ** -2
    weights /= weights.sum(axis=1, keepdims=True)
    centres, pushes = weights @ anchors, weights * wanted
    for _ in range(steps):
        offsets = points[:, None] - anchors
        points = centres + np.einsum("ij,ij->i", offsets, pushes / (np.abs(offsets) + 1e-6))
    return points


def group_centres(points: np.ndarray, codes: np.ndarray, groups: Groups) -> dict[int, np.ndarray]:
    """For each group that is shown, its point nearest to its median."""
    centres, placed = {}, np.isfinite(points).all(axis=1)
    for code in range(len(groups.names)):
        if len(own := points[placed & (codes == code)]):
            centres[code] = own[np.abs(own - np.median(own, axis=0)).sum(axis=1).argmin()]
    return centres
