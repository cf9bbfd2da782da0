"""The terms of the objective. Embeddings are concepts × coordinates × rows.

Coherence, diversity and specificity are the regularisers of Espinosa Zarlenga et al. (2023). They are
told the number of concepts or gates, since those that padding adds have no part in a sum.
"""

from .._core.namespace import Tensor
from .backend import ops

# Below this size a step of a column's transform costs its square, and above it its absolute value.
_SMALL_STEP = 0.1
_NO_WEIGHT = 1e-6  # a batch may hold no annotated row


def task(outputs: Tensor, targets: Tensor) -> Tensor:
    """Cross-entropy against one-hot targets, which may carry row weights."""
    return -ops.mean(ops.sum(targets * ops.log_softmax(outputs, axis=1), axis=1))


def squared_error(outputs: Tensor, targets: Tensor) -> Tensor:
    return ops.mean(ops.square(outputs - targets))


def reconstruction(embeddings: Tensor, kernel: Tensor, x: Tensor) -> Tensor:
    """The mean of (eK − x)², as (eKKᵀ − 2xKᵀ)·e + x², so that no concept needs a copy of ``x``."""
    gram = ops.matmul(kernel, ops.transpose(kernel))
    cross = ops.matmul(gram, embeddings) - 2 * ops.matmul(kernel, ops.transpose(x))
    n_inputs = ops.cast(ops.shape(x)[1], "float32")
    return ops.mean(ops.sum(embeddings * cross, axis=1)) / n_inputs + ops.mean(ops.square(x))


def supervision(logits: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    """The weighted mean binary cross-entropy. A missing annotation has weight 0."""
    entropies = ops.softplus(logits) - targets * logits
    return ops.sum(weights * entropies) / (ops.sum(weights) + _NO_WEIGHT)


def coherence(unit_rho: Tensor, unit_phi: Tensor, n_closest: Tensor, k: Tensor) -> Tensor:
    """Minus the mean cosine of ρ and φ in each concept's closest rows, divided by k."""
    cosines = ops.sum(unit_rho * unit_phi, axis=1)
    # Choosing rows by a threshold spares the gradient a scatter.
    descending = -ops.sort(-ops.stop_gradient(cosines), axis=1)
    chosen = ops.cast(cosines >= ops.take(descending, n_closest - 1, axis=1)[:, None], "float32")
    by_concept = ops.sum(cosines * chosen, axis=1) / ops.sum(chosen, axis=1)
    return -ops.sum(by_concept) / (k * k)


def diversity(unit_rho: Tensor, k: Tensor) -> Tensor:
    """The mean absolute cosine between two concepts' embeddings of one row."""
    cosines = ops.matmul(ops.transpose(unit_rho, (2, 0, 1)), ops.transpose(unit_rho, (2, 1, 0)))
    sums_by_row = ops.sum(ops.triu(ops.abs(cosines), 1), axis=(1, 2))
    return 2 * ops.mean(sums_by_row) / ops.maximum(k * (k - 1), 1.0)


def specificity(mask_logits: Tensor, n_gates: Tensor) -> Tensor:
    """The mean mask value."""
    return ops.sum(ops.sigmoid(mask_logits)) / n_gates


def roughness(values: Tensor, links: Tensor) -> Tensor:
    """The pseudo-Huber loss (Charbonnier et al. 1994) of the steps to the slots that ``links`` marks.

    It is squared for small steps, so that a curve stays smooth, and absolute for large, so that it can jump.
    """
    steps = values[:, 1:] - values[:, :-1]
    return ops.sum(links[:, 1:] * (ops.sqrt(ops.square(steps) + _SMALL_STEP**2) - _SMALL_STEP))
