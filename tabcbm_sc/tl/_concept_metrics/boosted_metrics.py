"""R⁴ and DCI, which predict true concepts from scores with boosted trees.

Their arguments are those of :mod:`.score_metrics`. They use a seeded sample of at most ``MAX_ROWS`` rows.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..._core.args import Seed, generator
from ..._core.codes import means_by
from .inputs import mean_or_nan, prepared, varies

# These are part of the metrics' definitions: with others, figures do not compare with earlier ones.
_R4_SPLITS = 5
_R4_TEST_SHARE = 0.25
_DCI_TEST_SHARE = 0.1
# scikit-learn takes seeds below this.
_SEED_LIMIT = 2**32


class DCI(NamedTuple):
    disentanglement: float
    completeness: float
    informativeness: float


class _Split(NamedTuple):
    train: np.ndarray
    test: np.ndarray


def r4(scores: ArrayLike, truth: ArrayLike, *, rng: Seed) -> float:
    """R⁴ (Ross and Doshi-Velez 2021): how nearly each true concept and its best score determine each other.

    A pair gets √(a·r): a is a boosted classifier's accuracy from score to concept, and r the R² from
    concept to score, each the mean of five 75/25 splits, floored at 0. On a binary input a boosted
    regressor converges to the two group means, so they stand in for it. All pairs share the splits.
    The result is the mean over true concepts.
    """
    rng = generator(rng)
    scores, truth = prepared(scores, truth, sample=rng)
    splits = [_split(len(scores), _R4_TEST_SHARE, rng) for _ in range(_R4_SPLITS)]
    return mean_or_nan([_best_r4(scores, state, splits) for state in truth.T])


def dci(scores: ArrayLike, truth: ArrayLike, *, rng: Seed) -> DCI:
    """Disentanglement, completeness and informativeness (Eastwood and Williams 2018).

    A default boosted regressor predicts each true concept from all scores, on a 90/10 split.
    Disentanglement is high if each score matters to one true concept, and completeness if each true
    concept needs one score; with only one to choose from, they are 1. Informativeness is the mean held-out
    R², which can be negative. It leaves out concepts that are constant on the held-out rows.
    """
    from sklearn.ensemble import GradientBoostingRegressor

    rng = generator(rng)
    scores, truth = prepared(scores, truth, sample=rng)
    if not truth.size:
        return DCI(np.nan, np.nan, np.nan)
    train, test = _split(len(scores), _DCI_TEST_SHARE, rng)
    importance = np.zeros((scores.shape[1], truth.shape[1]))
    r2 = []
    for position, state in enumerate(truth.T.astype(np.float64)):
        regressor = GradientBoostingRegressor(random_state=rng.integers(_SEED_LIMIT))
        regressor.fit(scores[train], state[train])
        with np.errstate(invalid="ignore"):  # 0/0 where no split gains anything
            importance[:, position] = np.fmax(regressor.feature_importances_, 0)
        if np.ptp(state[test]):
            r2.append(regressor.score(scores[test], state[test]))
    return DCI(
        disentanglement=_concentration(importance),
        completeness=_concentration(importance.T),
        informativeness=mean_or_nan(r2),
    )


def _split(n_rows: int, test_share: float, rng: np.random.Generator) -> _Split:
    rows = rng.permutation(n_rows)
    n_test = max(2, round(test_share * n_rows))
    return _Split(train=rows[n_test:], test=rows[:n_test])


def _best_r4(scores: np.ndarray, state: np.ndarray, splits: list[_Split]) -> float:
    """The largest √(accuracy · R²) that any score has with one true concept."""
    r2 = np.mean([_group_mean_r2(scores, state, split) for split in splits], axis=0)
    best = 0.0
    for position in np.argsort(-r2):
        if r2[position] <= best:
            break  # accuracy is at most 1, so no further classifier can win
        score = scores[:, [position]]
        accuracy = np.mean([_boosted_accuracy(score, state, split) for split in splits])
        best = max(best, accuracy * r2[position])
    return np.sqrt(best)


def _group_mean_r2(scores: np.ndarray, state: np.ndarray, split: _Split) -> np.ndarray:
    """Each score's held-out R² when predicted by its mean in the true concept's on or off rows."""
    train, test = split
    means, sizes = means_by(scores[train], state[train].astype(np.intp), 2)
    means[sizes == 0] = scores[train].mean(axis=0)
    held = scores[test]
    predicted = means[state[test].astype(np.intp)]
    error = np.square(held - predicted).mean(axis=0)
    variance = held.var(axis=0)
    # A constant score gets 0, where scikit-learn would give it 1.
    is_varying = (np.ptp(held, axis=0) > 0) & (variance > 0)
    return 1 - np.divide(error, variance, out=np.ones_like(error), where=is_varying)


def _boosted_accuracy(score: np.ndarray, state: np.ndarray, split: _Split) -> float:
    from sklearn.ensemble import GradientBoostingClassifier

    train, test = split
    if not varies(state[train]):
        return float(np.mean(state[test] == state[train[0]]))
    # With one feature the seed changes nothing, but without one the global state would be drawn on.
    classifier = GradientBoostingClassifier(random_state=0).fit(score[train], state[train])
    return float(classifier.score(score[test], state[test]))


def _concentration(importance: np.ndarray) -> float:
    """One less the normalised entropy of each row, weighted by the row's share of importance."""
    from scipy.stats import entropy

    rows = importance[importance.any(axis=1)]
    n_rows, n_columns = rows.shape
    if not n_rows:
        return 0.0
    if n_columns == 1:
        return 1.0
    evenness = entropy(rows, base=n_columns, axis=1)
    return float(np.average(1 - evenness, weights=rows.sum(axis=1)))
