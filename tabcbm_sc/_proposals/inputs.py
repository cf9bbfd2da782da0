"""Turn a request for proposals into a small dense task: split, standardise, screen."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import expit

from .._core.args import listing
from .._core.codes import indicator
from .._core.design import Design
from .._core.features import Features
from .._core.log import warn
from .._data.columns import placed_values
from .._data.reader import training_reader
from .._data.splits import TRAIN, VALIDATION, split_rows
from .._data.training import Source, TrainingData, read_training
from .bottleneck import PRIOR_SCALE, Task, with_intercept
from .request import ProposalRequest

_HELD_FRACTION = 0.25
_MOST_TRAINED, _MOST_HELD = 10_000, 5000
_SCREENED = 192
# Genes are redundant, so chains that read all of them would agree. Each reads a random panel.
_PANEL = 64
_GENE_PRIOR_SCALE = 0.3
# Beyond this many features, the prior of a weight narrows so that the prior of a logit does not widen.
_FEW_FEATURES = 8


@dataclass(frozen=True)
class Inputs:
    request: ProposalRequest
    source: Source
    data: TrainingData
    rows: np.ndarray  # those that were read, sorted
    training: np.ndarray  # positions in ``rows``, as is ``held``
    held: np.ndarray
    screened: np.ndarray  # positions among the usable features
    x: np.ndarray
    given_weights: np.ndarray  # given concepts × (screened + 1)

    @property
    def columns(self) -> np.ndarray:
        return np.flatnonzero(self.source.usable)[self.screened]

    @property
    def panel_size(self) -> int:
        width = len(self.screened)
        return width if self.source.kind == "table" else min(width, _PANEL)

    def task(self, positions: np.ndarray) -> Task:
        rows, x, labels = self.rows[positions], self.x[positions], self.request.labels
        scale = PRIOR_SCALE * min(1.0, (_FEW_FEATURES / self.panel_size) ** 0.5)
        scale = scale if self.source.kind == "table" else _GENE_PRIOR_SCALE
        n_free = self.request.n_concepts - len(self.given_weights)
        return Task(x, labels.codes[rows], len(labels.classes), self.given(rows, x), n_free, scale)

    def given(self, rows: np.ndarray, x: np.ndarray) -> np.ndarray:
        """The given concepts, predicted from the features where they are missing."""
        known = self.request.given.iloc[rows].to_numpy(np.float32)
        return np.where(np.isnan(known), expit(with_intercept(x) @ self.given_weights.T), known)

    def chunks(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Every row of the data, on the scale of ``x``."""
        matrix, table = self.source.matrix, self.data.table
        reader = training_reader(self.data.preprocessing.take(self.screened), matrix, self.columns)
        empty = np.zeros(len(matrix.obs_names), bool)
        for rows, chunk in matrix.chunks():
            x, empty[rows] = reader.read(rows, chunk)
            yield rows, x if table is None else placed_values(table.plain[self.screened], x)
        if empty.any():
            names = listing(matrix.obs_names[empty], most=3)
            warn(f"{empty.sum()} cells have no counts, so their concepts mean nothing: {names}.")

    def associations(self, scores: np.ndarray) -> np.ndarray:
        """Usable features × concepts: the correlations with the scores of the training rows."""
        data = _read(self.request, self.request.features, self.rows, self.training)
        features, centred = data.features.take(self.training), scores - scores.mean(axis=0)
        norms = np.outer(np.sqrt(features.squares), np.linalg.norm(centred, axis=0))
        return features.sums(centred.T).T / norms.clip(1e-6)


def read_inputs(request: ProposalRequest, rng: np.random.Generator) -> Inputs:
    source, codes = request.representation or request.features, request.labels.codes
    split = split_rows(codes, _HELD_FRACTION, rng, None if request.groups is None else request.groups.codes)
    most = min(_MOST_TRAINED, request.features.most_rows)
    trained, held = (
        np.sort(rng.permutation(np.flatnonzero(split == part))[:size])
        for part, size in ((TRAIN, most), (VALIDATION, min(most, _MOST_HELD)))
    )
    rows = np.union1d(trained, held)
    training = np.searchsorted(rows, trained)
    data, known = _read(request, source, rows, training), request.given.to_numpy(np.float32)[trained]
    if one_sided := [name for name in request.given if request.given[name].iloc[trained].nunique() < 2]:
        raise ValueError(f"`given`: {listing(one_sided)} is 0 or 1 in too few cells. Annotate more of them.")
    screened = _screen(data.features.take(training), data.spread, codes[trained], known)
    x = data.features.dense(screened).astype(np.float32)
    weights = _regress(x[training], known)
    return Inputs(request, source, data, rows, training, np.searchsorted(rows, held), screened, x, weights)


def _read(request: ProposalRequest, source: Source, rows: np.ndarray, training: np.ndarray) -> TrainingData:
    design = Design(request.labels.codes[rows], len(request.labels.classes))
    return read_training(
        source,
        rows,
        training,
        design,
        as_published=source.kind == "table",  # normal scores would bend straight boundaries
    )


def _screen(features: Features, spread: np.ndarray, codes: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Let each class and each given concept take turns in picking its most telling feature."""
    varying = np.flatnonzero(spread > 0)
    if len(varying) <= _SCREENED:
        return varying
    contrasts = sparse.csr_array(np.nan_to_num(known - np.nanmean(known, axis=0)).T)
    targets = sparse.vstack([indicator(np.unique(codes, return_inverse=True)[1]), contrasts], format="csr")
    effects = np.abs(features.sums(targets))[:, varying]
    turn = (-effects).argsort(axis=1, kind="stable").argsort(axis=1).min(axis=0)
    return np.sort(varying[turn.argsort(kind="stable")[:_SCREENED]])


def _regress(x: np.ndarray, known: np.ndarray) -> np.ndarray:
    """A logistic regression for each given concept, to fill its gaps and to name its features."""
    from sklearn.linear_model import LogisticRegression

    weights = np.empty((known.shape[1], x.shape[1] + 1), np.float32)
    strength = 1.0 if x.shape[1] <= _FEW_FEATURES else _GENE_PRIOR_SCALE**2
    for row, values in zip(weights, known.T, strict=True):
        annotated = ~np.isnan(values)
        # Row weights set the penalty, whose own argument differs between releases of scikit-learn.
        fit = LogisticRegression(max_iter=1000).fit(
            x[annotated].astype(float), values[annotated], np.full(annotated.sum(), strength)
        )
        row[:] = np.r_[fit.coef_[0], fit.intercept_]
    return weights
