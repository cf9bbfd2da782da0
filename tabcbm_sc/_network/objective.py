"""The loss terms of one batch.

A batch has ``x``, and with a label either ``values`` or ``codes`` with ``row_weights``. Its other entries
switch things on: ``strata``; ``offsets`` of the outputs; ``known`` and ``known_weights``; ``links`` and
``plain_values``; ``coherence_rows``; and the loop's noise, which is ``gate_noise``, ``dropout`` and
``jitter``. With ``sources``, the weights are those of ``Shortlists``. ``n_inputs`` and
``n_concepts`` leave out what padding has added.
"""

from collections.abc import Callable, Mapping

from .._core.namespace import Tensor
from . import forward, losses
from .backend import ops
from .forward import Tensors
from .schema import has_label_predictor

type Minibatch = Mapping[str, Tensor]
type Terms = dict[str, Tensor]
# It must be hashable, since equal objectives share their compiled steps.
type Objective = Callable[[Tensors, Minibatch], Terms]


def concept_objective(weights: Tensors, batch: Minibatch) -> Terms:
    """The losses of the whole network."""
    x = forward.transform(ops, weights, batch["x"])
    if "dropout" in batch:
        x = x * batch["dropout"]
    strata = forward.one_hot_strata(ops, weights, batch.get("strata"))
    noise = batch["gate_noise"]
    if "sources" in batch:
        by_concept = ops.transpose(batch["sources"])
        x = ops.take(ops.transpose(x), by_concept, axis=0)
        noise = ops.take_along_axis(noise, by_concept, axis=1)
    encoding = forward.encode(ops, weights, x, strata, noise, batch.get("jitter", 0.0))
    k = batch["n_concepts"]
    terms = {"specificity": losses.specificity(weights["gates"]["logits"], batch["n_inputs"] * k)}
    if has_label_predictor(weights):
        terms["task"] = label_loss(forward.decide(ops, weights, encoding.scores, strata), batch)
    if "coherence_rows" in batch:
        rho = forward.unit(ops, encoding.rho)
        phi = forward.unit(ops, encoding.phi)
        terms["coherence"] = losses.coherence(rho, phi, batch["coherence_rows"], k)
        terms["diversity"] = losses.diversity(rho, k)
    if "known" in batch:
        terms["supervision"] = losses.supervision(encoding.logits, batch["known"], batch["known_weights"])
    if "links" in batch:
        moved = weights["columns"]["values"] - batch["plain_values"]
        terms["roughness"] = losses.roughness(moved, batch["links"])
    return terms


def label_loss(outputs: Tensor, batch: Minibatch) -> Tensor:
    if "offsets" in batch:
        outputs = outputs + batch["offsets"]
    if "values" in batch:
        return losses.squared_error(outputs, batch["values"][:, None])
    targets = ops.one_hot(batch["codes"], ops.shape(outputs)[1]) * batch["row_weights"][:, None]
    return losses.task(outputs, targets)
