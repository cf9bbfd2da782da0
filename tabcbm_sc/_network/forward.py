"""The Tabular Concept Bottleneck Model (Espinosa Zarlenga et al. 2023), as functions of its weights.

``xp`` is the array namespace: NumPy predicts and Keras trains from these same lines. Inside the
network, rows are the last axis: TensorFlow is several times faster when that axis is long.
"""

from collections.abc import Mapping
from typing import NamedTuple

from .._core.interpolation import interpolate
from .._core.namespace import Namespace, Tensor
from .schema import n_layers

type Part = Mapping[str, Tensor]
type Tensors = Mapping[str, Part]

# Makes a cosine the logit that supervision acts on: -4 at 0, and 4 at 1.
_COSINE_SLOPE = 8
_COSINE_MIDDLE = 0.5
_LEAST_SQUARED_LENGTH = 1e-6


class Encoding(NamedTuple):
    logits: Tensor  # rows × concepts
    scores: Tensor
    rho: Tensor | None  # concepts × ReLU coordinates × rows, or None without any
    phi: Tensor | None


class _Coordinates(NamedTuple):
    linear: Tensor  # rows × concepts, or 0 without a linear path
    rho: Tensor | None
    phi: Tensor | None


def transform(xp: Namespace, weights: Tensors, x: Tensor) -> Tensor:
    """Give each place in a table column its learnt value. Expression passes through."""
    if "columns" not in weights:
        return x
    return interpolate(xp, weights["columns"]["values"], x)


def encode(
    xp: Namespace,
    weights: Tensors,
    x: Tensor,
    strata: Tensor | None = None,
    noise: Tensor | None = None,
    jitter: Tensor = 0.0,
) -> Encoding:
    """Score each concept from its own gated features: σ(gain · (linear + φ·ρ)).

    ``x`` is rows × inputs, or concepts × inputs × rows if each concept has inputs of its own. ``strata`` is
    one-hot. The gates' ``noise`` is concepts × inputs for one draw that all rows share, or concepts × rows ×
    inputs for a draw each. ``jitter`` is added to the logits.
    """
    mask_logits = weights["gates"]["logits"]
    if noise is not None and len(noise.shape) == 3:
        gates = relaxed_gates(xp, xp.transpose(mask_logits)[:, None], noise)
        logits, rho, phi = _from_gated_rows(xp, weights, x * gates)
    else:
        gates = relaxed_gates(xp, mask_logits, 0.0 if noise is None else xp.transpose(noise))
        logits, rho, phi = _from_gated_kernels(xp, weights, x, gates)
    if "linear" in weights:
        logits = logits + weights["linear"]["bias"]
    if "strata" in weights:
        logits = logits + xp.matmul(strata, weights["strata"]["offset"])
    if "cosine" in weights:
        return _thresholded_cosine(xp, weights, _Coordinates(logits, rho, phi))
    if rho is not None:
        logits = logits + xp.transpose(xp.sum(rho * phi, axis=1))
    if "gain" in weights:
        logits = logits * xp.exp(weights["gain"]["log"])
    return Encoding(logits, xp.sigmoid(logits + jitter), rho, phi)


def decide(xp: Namespace, weights: Tensors, scores: Tensor, strata: Tensor | None = None) -> Tensor:
    """Predict the label from the scores, and from the one-hot ``strata`` if the model has any."""
    terms = [run_stack(xp, weights[part], scores) for part in ("head", "shortcut") if part in weights]
    if strata is not None:
        kernel = weights["strata"]["kernel"]
        n_strata, k, _ = xp.shape(kernel)
        crossed = xp.reshape(strata[..., None] * scores[:, None], (-1, n_strata * k))
        terms.append(xp.matmul(crossed, xp.reshape(kernel, (n_strata * k, -1))))
        terms.append(xp.matmul(strata, weights["strata"]["bias"]))
    return sum(terms[1:], start=terms[0])


def one_hot_strata(xp: Namespace, weights: Tensors, codes: Tensor | None) -> Tensor | None:
    if "strata" not in weights:
        return None
    return xp.one_hot(codes, xp.shape(weights["strata"]["offset"])[0])


def relaxed_gates(xp: Namespace, logits: Tensor, noise: Tensor) -> Tensor:
    """θ = σ(logit π + logit u), a relaxed Bernoulli draw (Wang and Yin 2020).

    With u uniform, θ exceeds one half with probability π.
    """
    return xp.sigmoid(logits + noise)


def unit(xp: Namespace, embeddings: Tensor) -> Tensor:
    """Normalise within each embedding, so that no concept depends on another's features."""
    squared_lengths = xp.sum(xp.square(embeddings), axis=1, keepdims=True)
    return embeddings * xp.rsqrt(squared_lengths + _LEAST_SQUARED_LENGTH)


def layer(xp: Namespace, stack: Part, depth: int) -> tuple[Tensor, Tensor]:
    """A layer's kernel and bias, with any standardisation of its input folded in."""
    kernel = stack[f"kernel_{depth}"]
    bias = stack[f"bias_{depth}"]
    if f"scale_{depth}" in stack:
        kernel = kernel / stack[f"scale_{depth}"][:, None]
        bias = bias - xp.sum(stack[f"centre_{depth}"][:, None] * kernel, axis=0)
    return kernel, bias


def run_stack(xp: Namespace, stack: Part, x: Tensor) -> Tensor:
    """Run a ReLU network on rows × inputs."""
    first_kernel, _ = layer(xp, stack, 0)
    return xp.transpose(finish_stack(xp, stack, _by_column(xp, x, first_kernel)))


def finish_stack(xp: Namespace, stack: Part, first_product: Tensor) -> Tensor:
    """Run a ReLU network from its first kernel's product on, which is (concepts ×) units × rows."""
    _, first_bias = layer(xp, stack, 0)
    hidden = first_product + xp.expand_dims(first_bias, -1)
    for depth in range(1, n_layers(stack)):
        kernel, bias = layer(xp, stack, depth)
        hidden = xp.matmul(xp.swapaxes(kernel, -1, -2), xp.relu(hidden)) + xp.expand_dims(bias, -1)
    return hidden


def _by_column(xp: Namespace, x: Tensor, kernel: Tensor) -> Tensor:
    """The transpose of x · kernel."""
    if len(x.shape) == 3:  # each column of the kernel has its own x, already transposed
        return xp.squeeze(xp.matmul(xp.expand_dims(xp.transpose(kernel), 1), x), 1)
    return xp.matmul(xp.transpose(kernel), xp.transpose(x))


def _from_gated_kernels(xp: Namespace, weights: Tensors, x: Tensor, gates: Tensor) -> _Coordinates:
    """Gating a kernel equals gating its input, and needs no gate for each row."""
    linear = 0.0
    if "linear" in weights:
        linear = xp.transpose(_by_column(xp, x, weights["linear"]["kernel"] * gates))
    if "rho" not in weights:
        return _Coordinates(linear, None, None)

    def embed(stack: Part, first_kernel: Tensor) -> Tensor:
        gated_kernel = first_kernel * xp.expand_dims(gates, -1)
        n_inputs, k, width = xp.shape(gated_kernel)
        product = _by_column(xp, x, xp.reshape(gated_kernel, (n_inputs, -1)))
        return finish_stack(xp, stack, xp.reshape(product, (k, width, -1)))

    rho = embed(weights["rho"], weights["rho"]["kernel_0"])
    shared_kernel, _ = layer(xp, weights["phi"], 0)
    phi = embed(weights["phi"], xp.expand_dims(shared_kernel, 1))
    return _Coordinates(linear, rho, phi)


def _from_gated_rows(xp: Namespace, weights: Tensors, gated: Tensor) -> _Coordinates:
    """From concepts × rows × inputs, as in the paper, whose network has no linear path."""
    own_kernels = xp.transpose(weights["rho"]["kernel_0"], (1, 0, 2))
    k, _, own_width = xp.shape(own_kernels)
    shared_kernel, _ = layer(xp, weights["phi"], 0)
    # One product reads the gated rows, the largest tensor by far, for both networks.
    kernels = xp.concatenate([own_kernels, xp.repeat(shared_kernel[None], k, axis=0)], axis=-1)
    products = xp.transpose(xp.matmul(gated, kernels), (0, 2, 1))
    rho = finish_stack(xp, weights["rho"], products[:, :own_width])
    phi = finish_stack(xp, weights["phi"], products[:, own_width:])
    return _Coordinates(0.0, rho, phi)


def _thresholded_cosine(xp: Namespace, weights: Tensors, coordinates: _Coordinates) -> Encoding:
    """The cosine of (linear, ρ) and (1, φ), or 0 where that is below the threshold."""
    linear, rho, phi = coordinates
    own = []
    shared = []
    if "linear" in weights:
        own.append(xp.transpose(linear)[:, None])
        shared.append(xp.ones_like(own[0]))
    if rho is not None:
        own.append(rho)
        shared.append(phi)
    own_direction = unit(xp, xp.concatenate(own, axis=1))
    shared_direction = unit(xp, xp.concatenate(shared, axis=1))
    cosines = xp.transpose(xp.sum(own_direction * shared_direction, axis=1))
    scores = xp.where(cosines > weights["cosine"]["threshold"], xp.minimum(cosines, 1.0), 0.0)
    # Supervision acts on the cosine itself, since no gradient passes the threshold.
    return Encoding(_COSINE_SLOPE * (cosines - _COSINE_MIDDLE), scores, rho, phi)
