"""The log posterior of many chains at once, with the concepts summed out exactly."""

from typing import Any, NamedTuple

import numpy as np

from .backend import tf
from .bottleneck import PRIOR_SCALE, Models, Task, head_inputs, with_intercept

_LARGEST_BLOCK = 128


class Posterior(NamedTuple):
    """Rows come in blocks of one class, so that a block shares its table of p(label | pattern)."""

    x: Any  # (features + 1) × blocks × rows
    given: Any  # given concepts × blocks × rows
    row_weights: Any  # blocks × rows: 0 where a block is padded
    classes: Any  # blocks × classes, one-hot
    patterns: Any
    panels: Any  # chains × 1 × (features + 1): 1 for what a chain may read
    scales: Any  # of each parameter's prior


def posterior(task: Task, panels: np.ndarray) -> Posterior:
    sizes = np.bincount(task.codes, minlength=task.n_classes)
    width = int(np.clip(2 ** np.floor(np.log2(len(task.codes) / task.n_classes / 4)), 8, _LARGEST_BLOCK))
    n_blocks = -(-sizes // width)
    by_class = [
        np.pad(np.flatnonzero(task.codes == code), (0, n_blocks[code] * width - size), constant_values=-1)
        for code, size in enumerate(sizes)
    ]
    rows = np.concatenate(by_class).reshape(-1, width)
    scales = Models(
        np.tile(np.r_[np.full(task.x.shape[1], task.weight_scale), PRIOR_SCALE], (1, task.n_free, 1)),
        np.full((1, task.n_classes, task.n_concepts + 1), PRIOR_SCALE),
    )
    parts = (
        with_intercept(task.x).T[:, rows],
        task.given.T[:, rows],
        (rows >= 0) * (1 if task.row_weights is None else task.row_weights[rows]),
        np.repeat(np.eye(task.n_classes), n_blocks, axis=0),
        head_inputs(task.n_concepts),
        with_intercept(panels)[:, None],
        flatten(scales)[0],
    )
    return Posterior(*(tf.constant(np.asarray(part, np.float32)) for part in parts))


def flatten(models: Models) -> np.ndarray:
    return np.concatenate([part.reshape(len(part), -1) for part in models], axis=1, dtype=np.float32)


def unflatten(state: Any, target: Posterior) -> tuple[Any, Any]:
    n_chains, n_inputs = state.shape[0], target.x.shape[0]
    n_free = target.patterns.shape[1] - 1 - target.given.shape[0]
    weights, heads = tf.split(state, [n_free * n_inputs, -1], axis=1)
    return (
        tf.reshape(weights, [n_chains, n_free, n_inputs]) * target.panels,
        tf.reshape(heads, [n_chains, target.classes.shape[1], -1]),
    )


def _joint(concepts: list[Any]) -> Any:
    """The probability of each pattern of some concepts: chains × blocks × patterns × rows."""
    joint = tf.concat([1 - concepts[0], concepts[0]], axis=2)
    for concept in concepts[1:]:
        joint = tf.concat([joint * (1 - concept), joint * concept], axis=2)
    return joint


def _log_density(state: Any, target: Posterior) -> Any:
    weights, heads = unflatten(state, target)
    free = tf.unstack(tf.sigmoid(tf.einsum("ckf,fbr->kcbr", weights, target.x)))
    given = [tf.broadcast_to(concept, free[0].shape) for concept in tf.unstack(target.given)]
    concepts = [concept[:, :, None] for concept in given + free]
    by_class = tf.nn.softmax(tf.einsum("cyk,pk->cpy", heads, target.patterns))
    tables = tf.einsum("cpy,by->cbp", by_class, target.classes)
    # Summing out the low bits by a matrix product, and then the high ones, never holds all patterns of a row.
    n_low = (len(concepts) + 1) // 2
    summed = tf.reshape(tables, [*tables.shape[:2], -1, 2**n_low]) @ _joint(concepts[:n_low])
    if concepts[n_low:]:
        summed *= _joint(concepts[n_low:])
    by_row = tf.math.log(tf.reduce_sum(summed, axis=2) + 1e-20) * target.row_weights
    return tf.reduce_sum(by_row, axis=[1, 2]) - tf.reduce_sum((state / target.scales) ** 2, axis=1) / 2


@tf.function(jit_compile=True, autograph=False)
def density_and_gradient(state: Any, target: Posterior) -> tuple[Any, Any]:
    """Each chain's log posterior, up to a constant. It is compiled once, wherever a sampler calls it."""
    with tf.GradientTape() as tape:
        tape.watch(state)
        density = _log_density(state, target)
    return density, tape.gradient(density, state)
