"""The training loop that every neural baseline shares."""

from copy import deepcopy
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

MAX_EPOCHS = 1500  # the paper's


class Output(NamedTuple):
    logits: Tensor
    penalty: Tensor | float = 0.0  # added to the task's loss
    scores: Tensor | None = None


class Rows(NamedTuple):
    x: Tensor
    y: Tensor
    concepts: Tensor  # the annotated ones, of which there may be none

    def take(self, rows: np.ndarray | Tensor) -> "Rows":
        return Rows(*(part.index_select(0, torch.as_tensor(rows)) for part in self))


class Schedule(NamedTuple):
    learning_rate: float = 0.01
    weight_decay: float = 0.1
    lasso: float = 0.0  # on each feature's weights together, so that useless features drop out
    batch_size: int = 512
    patience: int = 12


class Trained(NamedTuple):
    model: nn.Module
    accuracy: float  # on the validation rows
    epochs: int


class Encoder(nn.Sequential):
    """An MLP whose first layer reads the features."""


def mlp(*widths: int, dropout: float = 0.0) -> nn.Sequential:
    layers = [nn.Linear(*widths[:2])]
    for pair in pairwise(widths[1:]):
        layers += [nn.ReLU(), nn.Dropout(dropout), nn.Linear(*pair)]
    return nn.Sequential(*layers)


@torch.no_grad()
def evaluate(model: nn.Module, rows: Rows) -> Output:
    return model.eval()(rows.x, rows.concepts)


def train(model: nn.Module, fit: Rows, validation: Rows, schedule: Schedule) -> Trained:
    """Train to an early stop, and keep the weights that validate best.

    An epoch makes progress if it improves the validation loss or accuracy. Each third of the patience
    without progress cuts the learning rate to a third.
    """
    learnt = [one for one in model.parameters() if one.requires_grad]
    groups = [
        {"params": [one for one in learnt if one.ndim > 1], "weight_decay": schedule.weight_decay},
        {"params": [one for one in learnt if one.ndim <= 1], "weight_decay": 0.0},
    ]
    optimiser = torch.optim.AdamW(groups, lr=schedule.learning_rate, fused=True)
    inputs = [one[0].weight for one in model.modules() if isinstance(one, Encoder)]
    n_batches = max(8, len(fit.y) // schedule.batch_size)
    best, kept, lowest, idle, epochs = (-1.0, 0.0), {}, np.inf, 0, 0
    while idle < schedule.patience and epochs < MAX_EPOCHS:
        model.train()
        for rows in torch.randperm(len(fit.y)).tensor_split(n_batches):
            batch = fit.take(rows)
            optimiser.zero_grad()
            lasso = sum(weight.square().sum(dim=0).add(1e-12).sqrt().sum() for weight in inputs)
            (_loss(model(batch.x, batch.concepts), batch.y) + schedule.lasso * lasso).backward()
            optimiser.step()

        output = evaluate(model, validation)
        loss = float(_loss(output, validation.y))
        accuracy = float((output.logits.argmax(dim=1) == validation.y).float().mean())
        idle = 0 if accuracy > best[0] or loss < 0.995 * lowest else idle + 1
        epochs, lowest = epochs + 1, min(lowest, loss)
        if (accuracy, -loss) > best:
            best, kept = (accuracy, -loss), deepcopy(model.state_dict())
        if idle and idle % (schedule.patience // 3) == 0:
            for group in optimiser.param_groups:
                group["lr"] /= 3
    model.load_state_dict(kept)
    return Trained(model, best[0], epochs)


def _loss(output: Output, y: Tensor) -> Tensor:
    return cross_entropy(output.logits, y) + output.penalty
