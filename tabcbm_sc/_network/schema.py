"""Which arrays a network has, and what their axes run over.

Editing a network, packing it for training and checking a model file all follow from this description.
"""

from collections.abc import Collection, Mapping
from typing import NamedTuple

# The axes that parts share. A hidden layer's axis is named after its part and depth, such as "phi_1".
INPUTS = "inputs"
CONCEPTS = "concepts"
OUTPUTS = "outputs"
STRATA = "strata"
SLOTS = "slots"
EMBEDDING = "embedding"

# A logit this far from zero makes a gate exactly 0 or 1.
HARD = 1e4
# No trained weight comes near this, and the product of a few such numbers still fits single precision.
LARGEST = 1e9
_LARGEST_LOG_GAIN = 50  # its exponential fits single precision


class Spec(NamedTuple):
    """The description of one array."""

    axes: tuple[str | int, ...]
    trainable: bool = True
    unread: float = 0.0  # its value for an input that no concept reads
    low: float = -LARGEST
    high: float = LARGEST


class Stack(NamedTuple):
    """A ReLU network, of any depth: ``kernel_0``, ``bias_0``, ``kernel_1``, ..."""

    first: str  # the axis that goes in
    last: str  # the axis that comes out
    copies: tuple[str, ...] = ()  # one network for each position on these axes
    standardises: bool = False  # whether a layer may have ``centre_i`` and ``scale_i`` for its input


_ARRAYS = {
    # What each slot of a table's column stands for.
    "columns": {"values": Spec((INPUTS, SLOTS))},
    # The masks, as logits.
    "gates": {"logits": Spec((INPUTS, CONCEPTS), unread=-HARD)},
    # The coordinate of ρ that is linear in the input, and meets a constant in φ.
    "linear": {"kernel": Spec((INPUTS, CONCEPTS)), "bias": Spec((CONCEPTS,))},
    # A factor on each concept's logit.
    "gain": {"log": Spec((CONCEPTS,), high=_LARGEST_LOG_GAIN)},
    # With this part, scores are cosines, and 0 below the threshold.
    "cosine": {"threshold": Spec((1,), trainable=False)},
    # For each stratum: a shift of the concepts' logits, and a linear label predictor.
    "strata": {
        "offset": Spec((STRATA, CONCEPTS)),
        "kernel": Spec((STRATA, CONCEPTS, OUTPUTS)),
        "bias": Spec((STRATA, OUTPUTS)),
    },
}
_STACKS = {
    # The ReLU coordinates of φ, which all concepts share, and of each concept's ρ.
    "phi": Stack(INPUTS, EMBEDDING, standardises=True),
    "rho": Stack(INPUTS, EMBEDDING, copies=(CONCEPTS,)),
    # The label predictor's linear path, and its ReLU path.
    "shortcut": Stack(CONCEPTS, OUTPUTS),
    "head": Stack(CONCEPTS, OUTPUTS),
    # Serves the paper's pre-training, and has no part in a prediction.
    "decoder": Stack(EMBEDDING, "decoded"),
}
PARTS = (*_ARRAYS, *_STACKS)
# The label predictor is the sum of these parts. Each names the kernel that reads the scores, and its bias.
LABEL_PREDICTOR = {
    "head": ("kernel_0", "bias_0"),
    "shortcut": ("kernel_0", "bias_0"),
    "strata": ("kernel", "bias"),
}


def has_label_predictor(weights: Mapping[str, Collection[str]]) -> bool:
    return any(kernel in weights.get(part, ()) for part, (kernel, _) in LABEL_PREDICTOR.items())


def n_layers(stack: Collection[str]) -> int:
    return sum(key.startswith("kernel_") for key in stack)


def specs(part: str, keys: Collection[str]) -> dict[str, Spec]:
    """Describe the arrays of a part. ``keys`` are those that it has, which tell how deep a stack is."""
    if part == "strata" and "kernel" not in keys:  # of a network without a label
        return {"offset": _ARRAYS[part]["offset"]}
    if part in _ARRAYS:
        return _ARRAYS[part]
    stack = _STACKS[part]
    depth = max(n_layers(keys), 1)
    widths = [stack.first, *(f"{part}_{layer}" for layer in range(1, depth)), stack.last]
    described = {}
    for layer in range(depth):
        before, after = widths[layer : layer + 2]
        # Inputs come first in every array that has them.
        leading = (before, *stack.copies) if layer == 0 else (*stack.copies, before)
        described[f"kernel_{layer}"] = Spec((*leading, after))
        described[f"bias_{layer}"] = Spec((*stack.copies, after))
        if stack.standardises and f"scale_{layer}" in keys:
            described[f"centre_{layer}"] = Spec((before,), trainable=False)
            described[f"scale_{layer}"] = Spec((before,), trainable=False, unread=1.0, low=1 / LARGEST)
    return described
