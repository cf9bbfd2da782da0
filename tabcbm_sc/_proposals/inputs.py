"""Turn a request for proposals into a small dense task: split, standardise, screen."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from .._core.codes import compact
from .._core.design import Design
from .._core.features import Features
from .._core.rows import ranks_from_top
from .._data.annotations import check_both_states
from .._data.splits import DrawnRows, draw_rows
from .._data.training import Source, TrainingData, read_training
from .bottleneck import PRIOR_SCALE, Task, with_ones_last
from .request import ProposalRequest
from .scoring import standardised_chunks
from .support import supported_features

# More than a fit holds out, since these rows must rank many bottlenecks that are nearly as good.
_HELD_FRACTION = 0.25
# Every chain's bottleneck is judged on all of these rows, so they trade time against precision.
_MOST_TRAINING_ROWS = 10_000
_MOST_HELD_ROWS = 5000
# More features give the chains more to choose from, and make each gradient dearer.
_MOST_SCREENED = 192
# Genes are redundant, so chains that read all of them would agree. Each reads a random panel.
_PANEL_SIZE = 64
# Narrow, so that a concept spreads its weight over many genes.
_GENE_PRIOR_SCALE = 0.3
# Beyond this many features, the prior of a weight narrows so that the prior of a logit does not widen.
_FEW_FEATURES = 8
_LEAST_NORM = 1e-6  # a constant feature or concept has a correlation of 0


@dataclass(frozen=True, kw_only=True)
class Inputs:
    request: ProposalRequest
    source: Source  # what the concepts are built from: the features, or a representation
    data: TrainingData
    drawn: DrawnRows
    screened: np.ndarray  # positions among the usable features
    x: np.ndarray  # drawn rows × screened
    given_weights: np.ndarray  # given concepts × (screened + 1)

    @property
    def is_table(self) -> bool:
        return self.source.kind == "table"

    @property
    def columns(self) -> np.ndarray:
        """The screened features' positions in the matrix."""
        return np.flatnonzero(self.source.usable)[self.screened]

    @property
    def panel_size(self) -> int:
        n_screened = len(self.screened)
        return n_screened if self.is_table else min(n_screened, _PANEL_SIZE)

    @property
    def _weight_scale(self) -> float:
        if not self.is_table:
            return _GENE_PRIOR_SCALE
        return PRIOR_SCALE * min(1.0, (_FEW_FEATURES / self.panel_size) ** 0.5)

    def task(self, positions: np.ndarray) -> Task:
        """The task on some of the drawn rows."""
        rows = self.drawn.rows[positions]
        x = self.x[positions]
        return Task(
            x=x,
            codes=self.request.labels.codes[rows],
            n_classes=len(self.request.labels.classes),
            given=self.given(rows, x),
            n_free=self.request.n_concepts - len(self.given_weights),
            weight_scale=self._weight_scale,
        )

    def given(self, rows: np.ndarray, x: np.ndarray) -> np.ndarray:
        """The given concepts, predicted from the features where they are missing."""
        known = self.request.given.iloc[rows].to_numpy(np.float32)
        predicted = expit(with_ones_last(x) @ self.given_weights.T)
        return np.where(np.isnan(known), predicted, known)

    def chunks(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Every row of the data: its position, and its values on the scale of ``x``."""
        return standardised_chunks(self.source, self.data, self.screened)

    def correlations(self, scores: np.ndarray) -> np.ndarray:
        """Usable features × concepts: Pearson's r over the training rows, from the scores of every row."""
        data = _read(self.request, self.request.features, self.drawn)
        features = data.features.take(self.drawn.training)
        training_scores = scores[self.drawn.rows[self.drawn.training]]
        centred = training_scores - training_scores.mean(axis=0)
        norms = np.outer(np.sqrt(features.squares), np.linalg.norm(centred, axis=0))
        return features.sums(centred.T).T / norms.clip(_LEAST_NORM)


def read_inputs(request: ProposalRequest, rng: np.random.Generator) -> Inputs:
    source = request.representation or request.features
    drawn = _draw(request, rng)
    data = _read(request, source, drawn)
    trained = drawn.rows[drawn.training]
    check_both_states("given", request.given.iloc[trained], "training cells")
    known = request.given.to_numpy(np.float32)[trained]
    may_read = data.spread > 0
    if request.representation is None:
        may_read &= supported_features(request, data, drawn, rng)
    else:
        supported_features(request, _read(request, request.features, drawn), drawn, rng)
    screened = _screen(data.features.take(drawn.training), may_read, request.labels.codes[trained], known)
    x = data.features.dense(screened).astype(np.float32)
    return Inputs(
        request=request,
        source=source,
        data=data,
        drawn=drawn,
        screened=screened,
        x=x,
        given_weights=_regress(x[drawn.training], known),
    )


def _draw(request: ProposalRequest, rng: np.random.Generator) -> DrawnRows:
    most_training = min(_MOST_TRAINING_ROWS, request.features.most_rows)
    return draw_rows(
        request.labels.codes,
        rng,
        fraction=_HELD_FRACTION,
        groups=None if request.study.groups is None else request.study.groups.codes,
        most_training=most_training,
        most_validation=min(most_training, _MOST_HELD_ROWS),
        thin_by=None,  # heads are refitted on these rows, so the classes must keep their shares
    )


def _read(request: ProposalRequest, source: Source, drawn: DrawnRows) -> TrainingData:
    design = Design(request.labels.codes[drawn.rows], len(request.labels.classes))
    return read_training(
        source,
        drawn.rows,
        drawn.training,
        design,
        scale_only=source.kind == "table",  # normal scores would bend straight boundaries
    )


def _screen(features: Features, may_read: np.ndarray, codes: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Let each class and each given concept take turns in picking its most telling feature."""
    varying = np.flatnonzero(may_read)
    if len(varying) <= _MOST_SCREENED:
        return varying
    contrasts = np.nan_to_num(known - np.nanmean(known, axis=0))
    means, sizes = features.means(compact(codes))
    effects = np.abs(np.vstack([means * sizes[:, None], features.sums(contrasts.T)]))[:, varying]
    first_turn = ranks_from_top(effects.T).min(axis=1)
    picked = first_turn.argsort(kind="stable")[:_MOST_SCREENED]
    return np.sort(varying[picked])


def _regress(x: np.ndarray, known: np.ndarray) -> np.ndarray:
    """A logistic regression for each given concept, to fill its gaps and to name its features."""
    from sklearn.linear_model import LogisticRegression

    n_features = x.shape[1]
    prior_variance = 1.0 if n_features <= _FEW_FEATURES else _GENE_PRIOR_SCALE**2
    weights = np.empty((known.shape[1], n_features + 1), np.float32)
    for concept, values in enumerate(known.T):
        annotated = ~np.isnan(values)
        # Row weights set the penalty, whose own argument differs between releases of scikit-learn.
        row_weights = np.full(annotated.sum(), prior_variance)
        regression = LogisticRegression(max_iter=1000)
        regression.fit(x[annotated].astype(float), values[annotated], row_weights)
        weights[concept] = np.append(regression.coef_[0], regression.intercept_)
    return weights
