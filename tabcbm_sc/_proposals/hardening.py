"""Judge bottlenecks by their hardened concepts, and drop the concepts that they do not need.

Soft scores carry more than a bit each: two of them can solve a task that takes three concepts.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax
from scipy.stats import chi2_contingency

from .bottleneck import Models, Task, head_inputs, with_intercept

_REFIT_STEPS = 120
_NEEDED_Z = 2.0


class Hardened(NamedTuple):
    needed: np.ndarray  # models × concepts; given concepts always are
    accuracy: np.ndarray  # on the held-out rows
    training_accuracy: np.ndarray
    p_value: float  # of the hypothesis that predictions say nothing of the held-out labels


def harden(models: Models, training: Task, held: Task) -> Hardened:
    """Refit each head on the training rows' bits, leaving out one concept after another if it can."""
    counts, held_counts = _counts(models, training), _counts(models, held)
    n_given, every = training.given.shape[1], np.arange(len(counts))
    needed = np.ones((len(counts), training.n_concepts), bool)
    heads, called = _refit(models.heads, needed, counts)
    weakest_first = n_given + np.ptp(heads[:, :, n_given:-1], axis=1).argsort(axis=1)
    for concept in weakest_first.T:
        fewer = needed.copy()
        fewer[every, concept] = False
        other_heads, other = _refit(heads, fewer, counts)
        gain, held_gain = (_hits(one, called) - _hits(one, other) for one in (counts, held_counts))
        # A sign test on the rows that only one of the two heads gets right.
        disputed = _hits((counts + held_counts) * (called != other)[..., None], called, other)
        is_needed = (gain + held_gain > _NEEDED_Z * np.sqrt(disputed)) & (held_gain > 0)
        drop = ~is_needed
        needed[drop], heads[drop], called[drop] = fewer[drop], other_heads[drop], other[drop]
    training_accuracy = _hits(counts, called) / len(training.x)
    # The best on the held-out rows was lucky there, so the best on the training rows takes the test.
    best = training_accuracy.argmax()
    p_value = _p_value(np.eye(held.n_classes)[called[best]].T @ held_counts[best])
    return Hardened(needed, _hits(held_counts, called) / len(held.x), training_accuracy, p_value)


def _p_value(confusion: np.ndarray) -> float:
    """A G-test. Unlike a margin over the largest class, it can see that a rare class is predicted."""
    seen = confusion[confusion.any(axis=1)][:, confusion.any(axis=0)]
    return float(chi2_contingency(seen, correction=False, lambda_="log-likelihood").pvalue)


def _counts(models: Models, task: Task) -> np.ndarray:
    """Models × patterns × classes: the number of rows."""
    n_given, x = task.given.shape[1], with_intercept(task.x)
    values = 2 ** np.arange(task.n_concepts) * task.n_classes
    fixed = (task.given > 0.5) @ values[:n_given] + task.codes
    size = 2**task.n_concepts * task.n_classes
    counts = [
        np.bincount(fixed + values[n_given:] @ (one @ x.T > 0), minlength=size) for one in models.weights
    ]
    return np.reshape(counts, (len(counts), -1, task.n_classes))


def _hits(counts: np.ndarray, *calls: np.ndarray) -> np.ndarray:
    """Each model's number of rows that have the class called for their pattern."""
    return np.take_along_axis(counts, np.stack(calls, axis=2), axis=2).sum(axis=(1, 2))


def _refit(heads: np.ndarray, used: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Logistic regressions on the used bits, by Adam; also the class that each calls for each pattern."""
    inputs, mask = head_inputs(used.shape[1]), with_intercept(used)[:, None]
    counts = np.ascontiguousarray(counts.transpose(0, 2, 1), np.float32)
    heads, totals = heads.astype(np.float32) * mask, counts.sum(axis=1, keepdims=True)
    mean, square = np.zeros((2, *heads.shape), np.float32)
    for rate in np.linspace(1, 0, _REFIT_STEPS, endpoint=False, dtype=np.float32):
        gradient = (counts - totals * softmax(heads @ inputs.T, axis=1)) @ inputs * mask
        mean, square = 0.7 * mean + 0.3 * gradient, 0.9 * square + 0.1 * gradient**2
        heads += rate * mean / np.sqrt(square + 1e-2)
    return heads, (heads @ inputs.T).argmax(axis=1)
