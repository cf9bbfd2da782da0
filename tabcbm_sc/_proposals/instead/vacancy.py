"""Read a fit with one concept left open: its cells, its other concepts, and the genes that may step in."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ..._core.codes import compact
from ..._core.design import Design
from ..._core.rows import scattered
from ..._data.groups import read_factor
from ..._data.labels import Labels
from ..._data.source import Chosen, read_source
from ..._data.splits import bounded_sample, labelled_rows
from ..._data.training import Source, TrainingData, read_training
from ..._model.model import ON, Model
from ..._store.read import Result
from ..._store.scored import ScoredMatrix
from ..._study.read import StudyOptions, columns_of, named_donors

# Each list gets a label predictor of its own on these rows, so they trade time against precision.
_MOST_TRAINING_ROWS = 10_000
_MOST_HELD_ROWS = 5000
_LEAST_ROWS = 10  # of either kind; a correlation in fewer says nothing


@dataclass(frozen=True, kw_only=True)
class Vacancy:
    result: Result
    concept: int
    source: Source
    features: np.ndarray  # for each usable one, its position in the model
    allowed: np.ndarray  # marks those among them that a list may have
    is_tested: bool  # whether the fit's tests vouch for those, net of donors and depth
    data: TrainingData
    rows: np.ndarray  # of the matrix
    training: np.ndarray  # positions in ``rows``, as are the validation rows
    validation: np.ndarray
    row_weights: np.ndarray  # of the training rows: how many each stands for
    labels: Labels | None  # None if no prediction reads the concept
    # A code for each row of the matrix, which is 0 throughout if the fit has no such column.
    strata: np.ndarray
    batches: np.ndarray
    samples: np.ndarray  # inside which a gene must follow the concept

    @cached_property
    def scores(self) -> np.ndarray:
        """Rows × the fit's concepts."""
        return self.result.scores[self.rows].astype(float)

    @property
    def target(self) -> np.ndarray:
        return self.scores[:, self.concept]

    @property
    def others(self) -> np.ndarray:
        return np.delete(self.scores, self.concept, axis=1)


def read_vacancy(
    fit: ScoredMatrix, concept: object, n_genes: int, mask_var: object, rng: np.random.Generator
) -> Vacancy:
    result = fit.result
    bound = fit.bound
    model = result.model
    position = _position(result, concept)
    labels = _labels(result) if model.has_label and not model.extras[position] else None
    training, validation, row_weights = _draw(result, position, labels, rng)
    rows = np.union1d(training, validation)

    source = _within_panel(fit)
    feature_of_column = np.full(len(source.usable), -1)
    feature_of_column[bound.columns[bound.columns >= 0]] = np.flatnonzero(bound.columns >= 0)
    features = feature_of_column[source.usable]
    sure = _sure(model, position, n_genes)
    allowed = _allowed(result, source, None if sure is None else sure[features], mask_var)
    one_level = np.zeros(result.adata.n_obs, np.intp)
    trained = np.searchsorted(rows, training)
    design = Design(one_level[rows], 1) if labels is None else _design(labels, rows)
    data = read_training(source, rows, trained, design)
    samples = _samples(result, source, rows) if sure is None else None
    return Vacancy(
        result=result,
        concept=position,
        source=source,
        features=features,
        allowed=allowed,
        is_tested=sure is not None,
        data=data,
        rows=rows,
        training=trained,
        validation=np.searchsorted(rows, validation),
        row_weights=row_weights,
        labels=labels,
        strata=one_level if bound.strata is None else bound.strata,
        batches=one_level if bound.batches is None else bound.batches,
        samples=one_level if samples is None else samples,
    )


def _position(result: Result, concept: object) -> int:
    if pd.api.types.is_list_like(concept):
        raise ValueError("`instead_of` takes one concept: its name, its title or its position.")
    (position,) = result.positions(concept)
    if not result.model.members[:, position].any():
        raise ValueError(
            f"`instead_of`: {result.titles[position]!r} lists no {result.feature_noun}s, so it has no job "
            "that others could do."
        )
    return position


def _labels(result: Result) -> Labels:
    labels = result.true_labels()
    if labels is None:
        raise ValueError(
            f"Lists are judged by the fit's label, but obs no longer has {result.model.params.label_key}."
        )
    return labels


def _design(labels: Labels, rows: np.ndarray) -> Design:
    values = None if labels.values is None else labels.values[rows]
    return Design(labels.codes[rows], int(labels.codes.max()) + 1, values)


def _draw(
    result: Result, concept: int, labels: Labels | None, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Some of the fit's training rows and of its validation rows, and the weights that undo the thinning."""
    codes = np.zeros(result.adata.n_obs, np.intp) if labels is None else labels.codes
    trained, held = labelled_rows(result.split, codes)
    if min(len(trained), len(held)) < _LEAST_ROWS:
        raise ValueError(
            f"`instead_of` needs the {result.row_noun}s that the fit was made from, at least {_LEAST_ROWS} "
            f"of each part of its split. These data have {len(trained)} that it trained on and {len(held)} "
            "that it held out."
        )
    # Rare classes stay whole, and so do the few cells that have a rare concept on.
    kinds = compact(codes + 1, (result.scores[:, concept] > ON).astype(np.intp))
    drawn = bounded_sample(trained, kinds, _MOST_TRAINING_ROWS, rng)
    thinning = np.bincount(kinds[trained])[kinds[drawn]] / np.bincount(kinds[drawn])[kinds[drawn]]
    return drawn, scattered(held, _MOST_HELD_ROWS), thinning / thinning.mean()


def _sure(model: Model, concept: int, n_genes: int) -> np.ndarray | None:
    """Mark the features with enough evidence for the concept's part of the label. None if it had no test.

    A false gene differs much between donors, so a short list would pick it first. The n surest genes hold
    about n·q false ones, and as many are admitted as keep that within the fit's rate for one list.
    """
    fdr = model.params.fdr
    if model.qvals is None or fdr is None or np.isnan(model.qvals[model.usable, concept]).any():
        return None
    q = model.qvals[:, concept]
    ranked = np.sort(q[q <= fdr])
    n_false = ranked * np.arange(1, len(ranked) + 1)
    return q <= ranked[n_false <= fdr * n_genes].max(initial=0)


def _within_panel(fit: ScoredMatrix) -> Source:
    model = fit.result.model
    if model.panel is None:
        return fit.source
    in_panel = np.isin(np.arange(len(fit.source.usable)), fit.bound.columns[model.panel])
    return fit.source._replace(usable=in_panel, is_panel=model.totalled is not None)


def _allowed(result: Result, source: Source, is_sure: np.ndarray | None, mask_var: object) -> np.ndarray:
    """Mark, among the usable features, those that a list may have."""
    allowed = np.ones(source.usable.sum(), bool) if is_sure is None else is_sure
    if mask_var is not None:
        one_class = np.zeros(len(source.matrix.obs_names), np.intp)
        chosen = Chosen(mask_var, None, source.kind)
        masked, _ = read_source(result.adata, source.matrix, chosen, one_class, may_use_raw=False)
        allowed = allowed & masked.usable[source.usable]
    if not allowed.any():
        among = "" if mask_var is None else " in `mask_var`"
        raise ValueError(
            f"No {result.feature_noun}{among} is usable by the fit and has enough evidence in its tests."
        )
    return allowed


def _samples(result: Result, source: Source, rows: np.ndarray) -> np.ndarray | None:
    """No test vouches for the genes, and between a few donors many follow any score by chance."""
    obs = result.adata.obs
    params = result.model.params
    if params.group_key:
        return read_factor(obs, "group_key", params.group_key).codes
    columns = columns_of(obs, lambda: source, rows, params.label_key, None)
    donors = named_donors(columns, StudyOptions())
    return None if donors is None else donors.codes
