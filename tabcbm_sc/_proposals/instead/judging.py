"""How well a score does the open concept's job in the cells that the fit held out."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from ..._core.codes import centred_within
from ..._core.linear import any_number_of_classes
from ..._stats.correlation import correlations
from ..._stats.prediction import regression_metrics
from ..bottleneck import PRIOR_SCALE
from .vacancy import Vacancy

_PENALTY = PRIOR_SCALE**-2  # the prior that a sampled label predictor has
_MOST_ITERATIONS = 1000  # far more than the tolerance takes


@dataclass(frozen=True)
class Judge:
    """Each score has a value for each of the vacancy's rows. ``None`` is the model without the concept."""

    vacancy: Vacancy

    def correlation(self, score: np.ndarray, rows: np.ndarray) -> float:
        """With the concept's own score, inside strata."""
        return self._correlation(np.column_stack([score, self.vacancy.target]), rows)

    def figures(self, score: np.ndarray | None) -> dict[str, float]:
        """All that is stored of a score, on the validation rows."""
        figures = {}
        if score is not None:
            figures = {
                "correlation": self.correlation(score, self.vacancy.validation),
                "partial_correlation": self._partial_correlation(score),
            }
        if self.vacancy.labels is None:
            return figures
        metric, merits = self._without if score is None else self._predicted(score)
        gains = merits - self._without[1]
        error = gains.std(ddof=1) / np.sqrt(len(gains))
        return metric | {"gain": float(gains.mean()), "gain_error": float(error)} | figures

    @cached_property
    def _strata(self) -> np.ndarray:
        return self.vacancy.strata[self.vacancy.rows]

    @cached_property
    def _without(self) -> tuple[dict[str, float], np.ndarray]:
        return self._predicted(None)

    def _correlation(self, pair: np.ndarray, rows: np.ndarray) -> float:
        first, second = centred_within(pair[rows], self._strata[rows]).T
        return float(correlations(first, second)[0, 0])

    def _partial_correlation(self, score: np.ndarray) -> float:
        """Of what the other concepts leave of both scores, by the slopes of the training rows."""
        vacancy = self.vacancy
        training = vacancy.training
        pair = np.column_stack([score, vacancy.target])
        others = centred_within(vacancy.others[training], self._strata[training])
        slopes = np.linalg.lstsq(others, pair[training])[0]
        return self._correlation(pair - vacancy.others @ slopes, vacancy.validation)

    def _predicted(self, score: np.ndarray | None) -> tuple[dict[str, float], np.ndarray]:
        """Refit the label predictor. A held-out row's merit is its class's probability, or its part of R²."""
        from sklearn.linear_model import LogisticRegression, Ridge

        vacancy = self.vacancy
        assert vacancy.labels is not None
        inputs = self._inputs(score)
        trained, held = inputs[vacancy.training], inputs[vacancy.validation]
        labels = vacancy.labels.codes if vacancy.labels.values is None else vacancy.labels.values
        known, truth = (labels[vacancy.rows[some]] for some in (vacancy.training, vacancy.validation))
        if vacancy.labels.values is not None:
            regression = Ridge(alpha=_PENALTY).fit(trained, known, vacancy.row_weights)
            predicted = regression.predict(held)
            merits = -np.square(predicted - truth) / (truth.var() or 1.0)
            return {"r2": regression_metrics(truth, predicted)["r2"]}, merits
        classifier = LogisticRegression(alpha=_PENALTY, max_iter=_MOST_ITERATIONS)
        with any_number_of_classes():
            classifier.fit(trained, known, vacancy.row_weights)
        proba = classifier.predict_proba(held)
        is_true = classifier.classes_ == truth[:, None]
        accuracy = (classifier.classes_[proba.argmax(axis=1)] == truth).mean()
        return {"accuracy": float(accuracy)}, (proba * is_true).sum(axis=1)

    def _inputs(self, score: np.ndarray | None) -> np.ndarray | sparse.csr_array:
        """The scores that a prediction reads, and a constant. Each stratum has its own, as in the fit."""
        vacancy = self.vacancy
        is_read = ~np.delete(vacancy.result.model.extras, vacancy.concept)
        scores = vacancy.others[:, is_read]
        if score is not None:
            scores = np.column_stack([scores, score])
        centred = scores - scores[vacancy.training].mean(axis=0)  # so that the solver needs fewer steps
        inputs = np.column_stack([centred, np.ones(len(scores))])
        if not self._strata.any():
            return inputs
        n_rows, width = inputs.shape
        columns = self._strata[:, None] * width + np.arange(width)
        rows = np.repeat(np.arange(n_rows), width)
        places = (rows.astype(np.int32), columns.ravel().astype(np.int32))  # as scikit-learn needs them
        return sparse.csr_array((inputs.ravel(), places))
