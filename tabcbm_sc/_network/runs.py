"""One network in one stage: what it trains on, and its progress from check to check."""

from dataclasses import dataclass, field

import numpy as np
from scipy.special import log_softmax

from .._core.parallel import stop_if_abandoned
from . import inference
from .journal import Journal, Record
from .schema import has_label_predictor
from .stage import Plan, Stage, gate_noise, plans
from .weights import Arrays, Weights


@dataclass
class Run:
    """The arrays of ``rows`` and ``held`` have one entry for each row."""

    weights: Weights  # those to return: the latest, or with patience the best
    rows: Arrays
    held: Arrays
    stage: Stage
    rng: np.random.Generator
    journal: Journal
    records: list[Record] = field(default_factory=list)
    n_kept: int = 0  # of the records, which led to the weights

    def __post_init__(self) -> None:
        self.gate_noise = gate_noise(self.stage, self.weights, self.rows["x"], self.rng)
        self._plans = plans(self.stage, self.weights, len(self.rows["x"]), len(self.gate_noise), self.rng)
        self.journal.begin(self.stage.name, self.stage.n_steps)

    def next_plan(self) -> Plan | None:
        stop_if_abandoned()
        patience = self.stage.patience
        has_stalled = patience is not None and len(self.records) - self.n_kept >= patience
        return None if has_stalled else next(self._plans, None)

    def check(self, current: Weights, sums: dict[str, float], n_steps: int) -> None:
        """``sums`` has each loss term over the steps since the last check."""
        if not np.isfinite(sums["loss"]):
            raise FloatingPointError(
                "Training diverged. Lower `learning_rate` or the loss weights in `config`."
            )
        loss = float(row_losses(current, self.held).mean()) if self.stage.validate else np.nan
        is_best = not self.n_kept or loss < self.records[self.n_kept - 1].validation_loss
        means = {name: total / n_steps for name, total in sums.items()}
        self.records.append(Record(self.stage.name, n_steps, means, loss))
        self.journal.advance(n_steps)
        if self.stage.patience is None or is_best:
            self.weights = current
            self.n_kept = len(self.records)


def row_losses(weights: Weights, rows: Arrays) -> np.ndarray:
    """Each row's task loss, or without a label that of its concepts. No noise is added."""
    strata = rows.get("strata")
    logits, scores = inference.activity_and_scores(weights, inference.transform(weights, rows["x"]), strata)
    if not has_label_predictor(weights):
        entropies = np.logaddexp(0, logits) - rows["known"] * logits
        return (rows["known_weights"] * entropies).mean(axis=1) / rows["known_weights"].mean()
    return output_losses(inference.outputs(weights, scores, strata), rows)


def output_losses(outputs: np.ndarray, rows: Arrays) -> np.ndarray:
    outputs = outputs + rows.get("offsets", 0)
    if "values" in rows:
        return (outputs[:, 0] - rows["values"]) ** 2
    log_proba = log_softmax(outputs, axis=1)
    return -log_proba[np.arange(len(outputs)), rows["codes"]] * rows["row_weights"]
