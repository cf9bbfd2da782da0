"""The terms of the objective. Embeddings are concepts × rows × coordinates."""

from typing import Any

from .backend import ops

_SMALL_STEP = 0.1


def task(outputs: Any, targets: Any) -> Any:
    """Cross-entropy against one-hot targets, which may carry row weights."""
    return -ops.mean(ops.sum(targets * ops.log_softmax(outputs, axis=1), axis=1))


def squared_error(outputs: Any, targets: Any) -> Any:
    return ops.mean(ops.square(outputs - targets))


def reconstruction(embeddings: Any, kernel: Any, x: Any) -> Any:
    """The squared error of ``embeddings @ kernel``, expanded so that no concept needs a copy of ``x``."""
    transposed = ops.transpose(kernel)
    cross = ops.matmul(embeddings, ops.matmul(kernel, transposed)) - 2 * ops.matmul(x, transposed)
    n_inputs = ops.cast(ops.shape(x)[1], "float32")
    return ops.mean(ops.sum(embeddings * cross, axis=-1)) / n_inputs + ops.mean(ops.square(x))


def supervision(logits: Any, targets: Any, weights: Any) -> Any:
    """The weighted mean binary cross-entropy. A missing annotation has weight 0."""
    return ops.sum(weights * (ops.softplus(logits) - targets * logits)) / (ops.sum(weights) + 1e-6)


def unit(embeddings: Any) -> Any:
    """Normalise within each embedding, so that no concept depends on another's features."""
    return embeddings * ops.rsqrt(ops.sum(ops.square(embeddings), axis=-1, keepdims=True) + 1e-6)


def coherence(unit_rho: Any, unit_phi: Any, top: int) -> Any:
    """Minus the cosine of ρ and φ in each concept's ``top`` closest rows, divided by k."""
    cosines = ops.sum(unit_rho * unit_phi, axis=-1)
    # Choosing rows by a threshold spares the gradient a scatter.
    lowest = ops.min(ops.top_k(ops.stop_gradient(cosines), top, sorted=False)[0], axis=1, keepdims=True)
    chosen = ops.cast(cosines >= lowest, "float32")
    return -ops.mean(ops.sum(cosines * chosen, axis=1) / ops.sum(chosen, axis=1)) / unit_rho.shape[0]


def diversity(unit_rho: Any) -> Any:
    """The mean absolute cosine between two concepts' embeddings of one row."""
    k = unit_rho.shape[0]
    cosines = ops.matmul(ops.transpose(unit_rho, (1, 0, 2)), ops.transpose(unit_rho, (1, 2, 0)))
    return ops.mean(ops.abs(cosines * (1 - ops.eye(k)))) * (k / max(k - 1, 1))


def specificity(mask_logits: Any) -> Any:
    """The mean mask value."""
    return ops.mean(ops.sigmoid(mask_logits))


def roughness(values: Any, links: Any) -> Any:
    """The steps between the neighbouring slots that ``links`` joins: squared if small, so that a curve
    stays smooth, and absolute if large, so that it can jump."""
    return ops.sum(
        links * (ops.sqrt(ops.square(values[:, 1:] - values[:, :-1]) + _SMALL_STEP**2) - _SMALL_STEP)
    )
