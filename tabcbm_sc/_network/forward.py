"""The Tabular Concept Bottleneck Model, as functions of its weights (see ``weights``)."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from .backend import ops
from .gates import relaxed_gates
from .losses import unit

Tensors = Mapping[str, Mapping[str, Any]]


class Encoding(NamedTuple):
    logits: Any  # rows × concepts
    scores: Any
    rho: Any  # concepts × rows × ReLU coordinates, or None without any
    phi: Any


def transform(weights: Tensors, x: Any) -> Any:
    """Give each place in a table column its learnt value. Expression passes through."""
    if "columns" not in weights:
        return x
    values = weights["columns"]["values"]
    n_inputs, n_slots = ops.shape(values)
    below = ops.floor(x)
    slots = ops.cast(below, "int32") + ops.arange(n_inputs, dtype="int32") * n_slots
    rises = ops.pad(values[:, 1:] - values[:, :-1], ((0, 0), (0, 1)))
    return ops.take(ops.ravel(values), slots, axis=0) + (x - below) * ops.take(
        ops.ravel(rises), slots, axis=0
    )


def layer(stack: Mapping[str, Any], depth: int) -> tuple[Any, Any]:
    """A layer's kernel and bias, with any standardisation of its input folded in."""
    kernel, bias = stack[f"kernel_{depth}"], stack[f"bias_{depth}"]
    if f"scale_{depth}" in stack:
        kernel = kernel / stack[f"scale_{depth}"][:, None]
        bias = bias - ops.sum(stack[f"centre_{depth}"][:, None] * kernel, axis=0)
    return kernel, ops.expand_dims(bias, -2)


def finish(stack: Mapping[str, Any], first_product: Any) -> Any:
    """Run a ReLU network from its first kernel's product on. Leading axes may run over concepts."""
    hidden, depth = first_product + layer(stack, 0)[1], 1
    while f"kernel_{depth}" in stack:
        kernel, bias = layer(stack, depth)
        hidden, depth = ops.matmul(ops.relu(hidden), kernel) + bias, depth + 1
    return hidden


def forward(stack: Mapping[str, Any], x: Any) -> Any:
    return finish(stack, ops.matmul(x, layer(stack, 0)[0]))


def encode(weights: Tensors, x: Any, strata: Any = None, noise: Any = None, jitter: Any = 0.0) -> Encoding:
    """Score each concept from its own gated features, as σ(φ·ρ).

    ``strata`` is one-hot. The gates' ``noise`` is concepts × inputs for one draw that all rows share,
    or concepts × rows × inputs for a draw each. ``jitter`` is added to the logits.
    """
    mask_logits = weights["gates"]["logits"]
    if noise is not None and len(noise.shape) == 3:
        gated = x * relaxed_gates(ops.transpose(mask_logits)[:, None], noise)
        logits, rho, phi = _from_gated_rows(weights, gated)
    else:
        gates = relaxed_gates(mask_logits, 0.0 if noise is None else ops.transpose(noise))
        logits, rho, phi = _from_gated_kernels(weights, x, gates)
    if "linear" in weights:
        logits = logits + weights["linear"]["bias"]
    if "strata" in weights:
        logits = logits + ops.matmul(strata, weights["strata"]["offset"])
    if "cosine" in weights:
        return _thresholded_cosine(weights, logits, rho, phi)
    if rho is not None:
        logits = logits + ops.transpose(ops.sum(rho * phi, axis=-1))
    if "gain" in weights:
        logits = logits * ops.exp(weights["gain"]["log"])
    return Encoding(logits, ops.sigmoid(logits + jitter), rho, phi)


def _from_gated_kernels(weights: Tensors, x: Any, gates: Any) -> tuple[Any, Any, Any]:
    """Gating a kernel equals gating its input, and needs no gate for each row."""
    linear = ops.matmul(x, weights["linear"]["kernel"] * gates) if "linear" in weights else 0.0
    if "rho" not in weights:
        return linear, None, None

    def embed(stack: Mapping[str, Any], kernel: Any) -> Any:
        k, width = weights["gates"]["logits"].shape[1], kernel.shape[-1]
        product = ops.matmul(x, ops.reshape(kernel * gates[..., None], (-1, k * width)))
        return finish(stack, ops.transpose(ops.reshape(product, (-1, k, width)), (1, 0, 2)))

    rho, phi = weights["rho"], weights["phi"]
    return linear, embed(rho, rho["kernel_0"]), embed(phi, layer(phi, 0)[0][:, None])


def _from_gated_rows(weights: Tensors, gated: Any) -> tuple[Any, Any, Any]:
    """The paper's network has no linear path."""
    rho, phi, k = weights["rho"], weights["phi"], weights["gates"]["logits"].shape[1]
    own = ops.transpose(rho["kernel_0"], (1, 0, 2))
    shared = ops.repeat(layer(phi, 0)[0][None], k, axis=0)
    # One product reads the gated rows, the largest tensor by far, for both networks.
    products = ops.matmul(gated, ops.concatenate([own, shared], axis=-1))
    products = ops.reshape(products, (k, -1, products.shape[-1]))  # broadcasting hides a k of 1
    return 0.0, finish(rho, products[..., : own.shape[-1]]), finish(phi, products[..., own.shape[-1] :])


def _thresholded_cosine(weights: Tensors, linear: Any, rho: Any, phi: Any) -> Encoding:
    left, right = [rho], [phi]
    if "linear" in weights:
        coordinate = ops.transpose(linear)[..., None]
        left, right = [coordinate, rho], [ops.ones_like(coordinate), phi]
    whole = [
        unit(ops.concatenate([one for one in side if one is not None], axis=-1)) for side in (left, right)
    ]
    cosines = ops.transpose(ops.sum(whole[0] * whole[1], axis=-1))
    scores = ops.where(cosines > weights["cosine"]["threshold"], ops.minimum(cosines, 1.0), 0.0)
    # Supervision acts on the cosine itself, since no gradient passes the threshold.
    return Encoding(8 * (cosines - 0.5), scores, rho, phi)


def decide(weights: Tensors, scores: Any, strata: Any = None) -> Any:
    """Predict the label from the scores, and from the stratum if the model has strata."""
    outputs = forward(weights["head"], scores)
    if "shortcut" in weights:
        outputs = outputs + forward(weights["shortcut"], scores)
    if "strata" in weights:
        n_strata, k, _ = weights["strata"]["kernel"].shape
        crossed = ops.reshape(strata[..., None] * scores[:, None], (-1, n_strata * k))
        outputs = outputs + ops.matmul(crossed, ops.reshape(weights["strata"]["kernel"], (n_strata * k, -1)))
        outputs = outputs + ops.matmul(strata, weights["strata"]["bias"])
    return outputs


def one_hot_strata(weights: Tensors, strata: Any) -> Any:
    return ops.one_hot(strata, weights["strata"]["bias"].shape[0]) if "strata" in weights else None
