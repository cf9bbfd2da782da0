"""The loss terms of one batch."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from . import forward as network
from . import losses
from .backend import ops


@dataclass(frozen=True)
class Objective:
    """The paper's losses. ``top`` is the number of rows that count towards a concept's coherence."""

    top: int

    def __call__(self, weights: network.Tensors, batch: Mapping[str, Any]) -> dict[str, Any]:
        x = network.transform(weights, batch["x"])
        if "dropout" in batch:
            x = x * batch["dropout"]
        strata = network.one_hot_strata(weights, batch.get("strata"))
        encoding = network.encode(weights, x, strata, batch["gate_noise"], batch.get("jitter", 0.0))
        terms = {
            "task": label_loss(network.decide(weights, encoding.scores, strata), batch),
            "specificity": losses.specificity(weights["gates"]["logits"]),
        }
        if encoding.rho is not None:
            rho = losses.unit(encoding.rho)
            terms["coherence"] = losses.coherence(rho, losses.unit(encoding.phi), self.top)
            terms["diversity"] = losses.diversity(rho)
        if "known" in batch:
            terms["supervision"] = losses.supervision(encoding.logits, batch["known"], batch["known_weights"])
        if "links" in batch:
            moved = weights["columns"]["values"] - batch["plain_values"]
            terms["roughness"] = losses.roughness(moved, batch["links"])
        return terms


def label_loss(outputs: Any, batch: Mapping[str, Any]) -> Any:
    if "values" in batch:
        return losses.squared_error(outputs, batch["values"][:, None])
    targets = ops.one_hot(batch["codes"], outputs.shape[1]) * batch["row_weights"][:, None]
    return losses.task(outputs, targets)
