"""The log posterior of many chains at once, with the concepts summed out exactly.

log p = Σₙ log Σ_c p(yₙ | c) Πⱼ p(cⱼ | xₙ) − ½ Σ (parameter / its prior's scale)², over rows n and patterns c.

A *state* is chains × parameters. In the sums, c is a chain, k a concept, f a feature, b a block, r a row
of a block, p a pattern and y a class.
"""

from typing import NamedTuple

import numpy as np

from .._core.namespace import Tensor
from .backend import tf
from .bottleneck import PRIOR_SCALE, Bottlenecks, Task, head_inputs, with_ones_last

# Larger blocks share more work, but each class pads its last one.
_SMALLEST_BLOCK = 8
_LARGEST_BLOCK = 128
_BLOCKS_A_CLASS = 4
_PADDING = -1  # in place of a row's position
_LEAST_LIKELIHOOD = 1e-20  # keeps the log of a row finite in single precision


class Posterior(NamedTuple):
    """Rows come in blocks of one class, so that a block shares its table of p(label | pattern)."""

    x: Tensor  # (features + 1) × blocks × rows
    given: Tensor  # given concepts × blocks × rows
    row_weights: Tensor  # blocks × rows: 0 where a block is padded
    classes: Tensor  # blocks × classes, one-hot
    patterns: Tensor  # patterns × (concepts + 1)
    panels: Tensor  # chains × 1 × (features + 1): 1 for what a chain may read
    scales: Tensor  # of each parameter's prior


def posterior(task: Task, panels: np.ndarray) -> Posterior:
    rows = _blocks_by_class(task)
    row_weights = np.ones(len(task.codes)) if task.row_weights is None else task.row_weights
    block_codes = task.codes[rows[:, 0]]
    arrays = Posterior(
        x=with_ones_last(task.x).T[:, rows],
        given=task.given.T[:, rows],
        row_weights=np.where(rows == _PADDING, 0, row_weights[rows]),
        classes=np.eye(task.n_classes)[block_codes],
        patterns=head_inputs(task.n_concepts),
        panels=with_ones_last(panels)[:, None],
        scales=_prior_scales(task),
    )
    return Posterior(*(tf.constant(np.asarray(array, np.float32)) for array in arrays))


def _blocks_by_class(task: Task) -> np.ndarray:
    """Blocks × rows: positions in the task. A block's size is a power of two."""
    mean_class_size = len(task.codes) / task.n_classes
    size = 2 ** np.floor(np.log2(mean_class_size / _BLOCKS_A_CLASS))
    size = int(np.clip(size, _SMALLEST_BLOCK, _LARGEST_BLOCK))
    by_class = []
    for code in range(task.n_classes):
        rows = np.flatnonzero(task.codes == code)
        n_lacking = -len(rows) % size
        by_class.append(np.pad(rows, (0, n_lacking), constant_values=_PADDING))
    return np.concatenate(by_class).reshape(-1, size)


def _prior_scales(task: Task) -> np.ndarray:
    weights = np.full((1, task.n_free, task.n_features + 1), task.weight_scale)
    weights[..., -1] = PRIOR_SCALE
    heads = np.full((1, task.n_classes, task.n_concepts + 1), PRIOR_SCALE)
    return flatten(Bottlenecks(weights, heads))[0]


def flatten(bottlenecks: Bottlenecks) -> np.ndarray:
    """Return a state."""
    parts = [part.reshape(len(part), -1) for part in bottlenecks]
    return np.concatenate(parts, axis=1, dtype=np.float32)


def unflatten(state: Tensor, target: Posterior) -> Bottlenecks:
    """As tensors, with 0 for the weights outside a chain's panel."""
    n_chains = state.shape[0]
    n_inputs = target.x.shape[0]
    n_classes = target.classes.shape[1]
    n_concepts = target.patterns.shape[1] - 1
    n_free = n_concepts - target.given.shape[0]
    weights, heads = tf.split(state, [n_free * n_inputs, -1], axis=1)
    return Bottlenecks(
        weights=tf.reshape(weights, [n_chains, n_free, n_inputs]) * target.panels,
        heads=tf.reshape(heads, [n_chains, n_classes, -1]),
    )


def _joint(concepts: list[Tensor]) -> Tensor:
    """The probability of each pattern of some concepts: chains × blocks × patterns × rows."""
    joint = tf.concat([1 - concepts[0], concepts[0]], axis=2)
    for concept in concepts[1:]:
        joint = tf.concat([joint * (1 - concept), joint * concept], axis=2)
    return joint


def _concepts(weights: Tensor, target: Posterior) -> list[Tensor]:
    """p(on | x) for each concept, given ones first: chains × blocks × 1 × rows."""
    logits = tf.einsum("ckf,fbr->kcbr", weights, target.x)
    free = tf.unstack(tf.sigmoid(logits))
    given = [tf.broadcast_to(concept, free[0].shape) for concept in tf.unstack(target.given)]
    return [concept[:, :, None] for concept in given + free]


def _likelihoods(bottlenecks: Bottlenecks, target: Posterior) -> Tensor:
    """Chains × blocks × rows: Σ over patterns of p(label | pattern) p(pattern | x)."""
    concepts = _concepts(bottlenecks.weights, target)
    by_class = tf.nn.softmax(tf.einsum("cyk,pk->cpy", bottlenecks.heads, target.patterns))
    tables = tf.einsum("cpy,by->cbp", by_class, target.classes)
    # Summing out the low bits by a matrix product, and then the high ones, never holds all patterns of a row.
    n_low = (len(concepts) + 1) // 2
    high_by_low = tf.reshape(tables, [*tables.shape[:2], -1, 2**n_low])
    by_high = high_by_low @ _joint(concepts[:n_low])
    if concepts[n_low:]:
        by_high *= _joint(concepts[n_low:])
    return tf.reduce_sum(by_high, axis=2)


def _log_density(state: Tensor, target: Posterior) -> Tensor:
    likelihoods = _likelihoods(unflatten(state, target), target)
    by_row = tf.math.log(likelihoods + _LEAST_LIKELIHOOD) * target.row_weights
    log_likelihood = tf.reduce_sum(by_row, axis=[1, 2])
    penalty = tf.reduce_sum((state / target.scales) ** 2, axis=1) / 2
    return log_likelihood - penalty


@tf.function(jit_compile=True, autograph=False)
def density_and_gradient(state: Tensor, target: Posterior) -> tuple[Tensor, Tensor]:
    """Each chain's log posterior, up to a constant. It is compiled once, wherever a sampler calls it."""
    with tf.GradientTape() as tape:
        tape.watch(state)
        density = _log_density(state, target)
    return density, tape.gradient(density, state)
