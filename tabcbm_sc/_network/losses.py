"""The terms of the objective. Embeddings are concepts × rows × coordinates.

Coherence, diversity and specificity are the regularisers of Espinosa Zarlenga et al. (2023).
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
    transposed = ops.transpose(kernel)
    cross = ops.matmul(embeddings, ops.matmul(kernel, transposed)) - 2 * ops.matmul(x, transposed)
    n_inputs = ops.cast(ops.shape(x)[1], "float32")
    return ops.mean(ops.sum(embeddings * cross, axis=-1)) / n_inputs + ops.mean(ops.square(x))


def supervision(logits: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    """The weighted mean binary cross-entropy. A missing annotation has weight 0."""
    entropies = ops.softplus(logits) - targets * logits
    return ops.sum(weights * entropies) / (ops.sum(weights) + _NO_WEIGHT)


def coherence(unit_rho: Tensor, unit_phi: Tensor, n_closest: int) -> Tensor:
    """Minus the cosine of ρ and φ in each concept's closest rows, divided by k."""
    k = unit_rho.shape[0]
    cosines = ops.sum(unit_rho * unit_phi, axis=-1)
    # Choosing rows by a threshold spares the gradient a scatter.
    closest, _ = ops.top_k(ops.stop_gradient(cosines), n_closest, sorted=False)
    chosen = ops.cast(cosines >= ops.min(closest, axis=1, keepdims=True), "float32")
    by_concept = ops.sum(cosines * chosen, axis=1) / ops.sum(chosen, axis=1)
    return -ops.mean(by_concept) / k


def diversity(unit_rho: Tensor) -> Tensor:
    """The mean absolute cosine between two concepts' embeddings of one row."""
    k = unit_rho.shape[0]
    cosines = ops.matmul(ops.transpose(unit_rho, (1, 0, 2)), ops.transpose(unit_rho, (1, 2, 0)))
    off_diagonal = cosines * (1 - ops.eye(k))
    return ops.mean(ops.abs(off_diagonal)) * (k / max(k - 1, 1))


def specificity(mask_logits: Tensor) -> Tensor:
    """The mean mask value."""
    return ops.mean(ops.sigmoid(mask_logits))


def roughness(values: Tensor, links: Tensor) -> Tensor:
    """The pseudo-Huber loss (Charbonnier et al. 1994) of the steps between slots that ``links`` joins.

    It is squared for small steps, so that a curve stays smooth, and absolute for large, so that it can jump.
    """
    steps = values[:, 1:] - values[:, :-1]
    return ops.sum(links * (ops.sqrt(ops.square(steps) + _SMALL_STEP**2) - _SMALL_STEP))
