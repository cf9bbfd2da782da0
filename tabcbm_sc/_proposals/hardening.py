"""Judge bottlenecks by their hardened concepts, and drop the concepts that they do not need.

Soft scores carry more than a bit each: two of them can solve a task that takes three concepts.
Once concepts are bits, all rows of a pattern get one class, so counts stand in for the rows.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax
from scipy.stats import chi2_contingency

from .._core.adam import Adam, Moments
from .._core.namespace import NUMPY
from .._model.model import ON
from .bottleneck import Bottlenecks, Task, head_inputs, with_ones_last

# Trades time against how well a head converges. Each concept that might be dropped costs a refit.
_REFIT_STEPS = 120
# Short memories suit so few steps. Gradients count rows, and the floor damps those far below one row.
_ADAM = Adam(beta_1=0.7, beta_2=0.9, floor=1e-2)
# A concept is needed if it gains this many standard errors: about the 5% level.
_NEEDED_Z = 2.0


class Hardened(NamedTuple):
    needed: np.ndarray  # bottlenecks × concepts; given concepts always are
    accuracy: np.ndarray  # on the held-out rows
    training_accuracy: np.ndarray
    p_value: float  # of the hypothesis that predictions say nothing of the held-out labels


class _Refit(NamedTuple):
    used: np.ndarray  # bottlenecks × concepts
    heads: np.ndarray
    called: np.ndarray  # bottlenecks × patterns: the class that is predicted


def harden(bottlenecks: Bottlenecks, training: Task, held: Task) -> Hardened:
    """Refit each head on the training rows' bits, leaving out one concept after another if it can."""
    counts = _counts(bottlenecks, training)
    held_counts = _counts(bottlenecks, held)
    every_concept = np.ones((len(counts), training.n_concepts), bool)
    refit = _refit(bottlenecks.heads, every_concept, counts)
    strengths = np.ptp(refit.heads[:, :, training.n_given : -1], axis=1)
    weakest_first = training.n_given + strengths.argsort(axis=1)
    for concepts in weakest_first.T:
        _drop_if_spare(refit, concepts, counts, held_counts)

    training_accuracy = _hits(counts, refit.called) / len(training.x)
    accuracy = _hits(held_counts, refit.called) / len(held.x)
    # The best on the held-out rows was lucky there, so the best on the training rows takes the test.
    best = training_accuracy.argmax()
    one_hot_calls = np.eye(held.n_classes)[refit.called[best]]
    confusion = one_hot_calls.T @ held_counts[best]
    return Hardened(refit.used, accuracy, training_accuracy, _p_value(confusion))


def _drop_if_spare(refit: _Refit, concepts: np.ndarray, counts: np.ndarray, held_counts: np.ndarray) -> None:
    """Try each bottleneck without its entry of ``concepts``, and change ``refit`` where that does as well.

    A sign test (McNemar 1947) on the rows that only one of the two heads gets right: z = gain / √disputed.
    """
    fewer = refit.used.copy()
    fewer[np.arange(len(fewer)), concepts] = False
    without = _refit(refit.heads, fewer, counts)
    gain = _hits(counts, refit.called) - _hits(counts, without.called)
    held_gain = _hits(held_counts, refit.called) - _hits(held_counts, without.called)
    differs = refit.called != without.called
    disputed_counts = (counts + held_counts) * differs[..., None]
    disputed = _hits(disputed_counts, refit.called) + _hits(disputed_counts, without.called)
    is_significant = gain + held_gain > _NEEDED_Z * np.sqrt(disputed)
    spare = ~(is_significant & (held_gain > 0))
    refit.used[spare] = without.used[spare]
    refit.heads[spare] = without.heads[spare]
    refit.called[spare] = without.called[spare]


def _p_value(confusion: np.ndarray) -> float:
    """A G-test. Unlike a margin over the largest class, it can see that a rare class is predicted."""
    seen = confusion[confusion.any(axis=1)][:, confusion.any(axis=0)]
    return float(chi2_contingency(seen, correction=False, lambda_="log-likelihood").pvalue)


def _counts(bottlenecks: Bottlenecks, task: Task) -> np.ndarray:
    """Bottlenecks × patterns × classes: the number of rows."""
    x = with_ones_last(task.x)
    n_patterns = 2**task.n_concepts
    bit_values = 2 ** np.arange(task.n_concepts)
    given_part = (task.given > ON) @ bit_values[: task.n_given]
    counts = []
    for weights in bottlenecks.weights:
        free_bits = weights @ x.T > 0
        patterns = given_part + bit_values[task.n_given :] @ free_bits
        pairs = patterns * task.n_classes + task.codes
        counts.append(np.bincount(pairs, minlength=n_patterns * task.n_classes))
    return np.reshape(counts, (len(counts), n_patterns, task.n_classes))


def _hits(counts: np.ndarray, called: np.ndarray) -> np.ndarray:
    """Each bottleneck's number of rows that have the class called for their pattern."""
    return np.take_along_axis(counts, called[..., None], axis=2).sum(axis=(1, 2))


def _refit(heads: np.ndarray, used: np.ndarray, counts: np.ndarray) -> _Refit:
    """Logistic regressions on the used bits, by Adam with a falling rate.

    The log likelihood's gradient is Σ over patterns of (observed − expected rows of a class) · inputs.
    """
    inputs = head_inputs(used.shape[1])
    mask = with_ones_last(used)[:, None]
    observed = np.ascontiguousarray(counts.transpose(0, 2, 1), np.float32)  # classes before patterns
    totals = observed.sum(axis=1, keepdims=True)
    heads = heads.astype(np.float32) * mask
    moments = Moments(np.zeros_like(heads), np.zeros_like(heads))
    for rate in np.linspace(1, 0, _REFIT_STEPS, endpoint=False, dtype=np.float32):
        expected = totals * softmax(heads @ inputs.T, axis=1)
        gradient = (observed - expected) @ inputs * mask
        move, moments = _ADAM.step(NUMPY, moments, gradient, rate)
        heads += move
    return _Refit(used, heads, called=(heads @ inputs.T).argmax(axis=1))
