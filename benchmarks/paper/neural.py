"""Train and score PCA and the neural baselines."""

from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np
import torch
from sklearn.decomposition import PCA
from torch import nn

from tabcbm_sc.tl._concept_metrics.score_metrics import concept_auc, concept_metrics

from .jobs import Job, Result
from .networks import CBM, CCD, CEM, MLP, SENN, Shape, TabNet, TabTransformer
from .tasks import Split
from .training import Rows, Schedule, Trained, evaluate, train

TABNET_FEATURES = 256  # its attention sorts every row's features at every step, which is slow
DROPOUT_ON_COUNTS = 0.1
_SUPERVISED = {"cbm": CBM, "hybrid": partial(CBM, hybrid=True), "cem": CEM}


class Fitted:
    """A network trained with the schedule that validates best, and its output on the test rows."""

    def __init__(
        self,
        build: Callable[[Shape], nn.Module],
        split: Split,
        x: np.ndarray | torch.Tensor,
        *,
        n_supervised: int = 0,
        schedule: Schedule | None = None,
    ) -> None:
        torch.set_flush_denormal(True)  # the lasso makes such numbers, and they are slow
        concepts = split.concepts[:, split.annotated(n_supervised)] if n_supervised else x[:, :0]
        self.rows = Rows(*map(torch.as_tensor, (x, split.y)), torch.as_tensor(concepts).float())
        dropout = DROPOUT_ON_COUNTS * split.task.counts
        shape = Shape(x.shape[1], split.n_classes, split.task.n_concepts, n_supervised, dropout)

        def attempt(one: Schedule) -> Trained:
            torch.manual_seed(split.seed)
            return train(build(shape), self.rows.take(split.fit), self.rows.take(split.validation), one)

        best = max(map(attempt, [schedule] if schedule else _schedules(split)), key=lambda one: one.accuracy)
        self.model, self.output = best.model, evaluate(best.model, self.rows.take(split.test))
        predicted = self.output.logits.argmax(dim=1).numpy()
        self.result = {"accuracy": split.accuracy(predicted), "rounds": best.epochs}


def _schedules(split: Split) -> list[Schedule]:
    """The lasso matters most. These ranges come from validation rows at seed 100, which no table uses."""
    lassos = (0.005,) if split.task.counts else (0.01, 0.02) if split.task.supervised else (0.003, 0.01)
    return [Schedule(lasso=lasso) for lasso in lassos]


def run(job: Job, split: Split) -> Result:
    match job.method:
        case "pca":
            pca = PCA(split.task.n_concepts, random_state=split.seed).fit(split.scaled[split.fit])
            return _metrics(split, pca.transform(split.scaled[split.test]))
        case "mlp":
            return _mlp(split).result
        case "senn" | "ccd":
            fitted = _ccd(split) if job.method == "ccd" else Fitted(SENN, split, split.scaled)
            return fitted.result | _metrics(split, fitted.output.scores.numpy())
        case "tabnet":
            return _tabnet(split)
        case "tabtransformer":
            return _tabtransformer(split).result
    fitted = Fitted(_SUPERVISED[job.method], split, split.scaled, n_supervised=job.n_supervised)
    if not job.n_supervised:
        return fitted.result
    auc = concept_auc(fitted.output.scores.numpy(), fitted.rows.concepts[split.test].numpy(), supervised=True)
    return fitted.result | {"concept_auc": 100 * auc}


def _metrics(split: Split, scores: np.ndarray) -> Result:
    if not split.task.supervised:
        return {}
    return (100 * concept_metrics(scores, split.concepts[split.test], rng=split.seed)).dropna().to_dict()


@lru_cache(maxsize=1)  # CCD explains the MLP of Table 1
def _mlp(split: Split) -> Fitted:
    return Fitted(MLP, split, split.scaled)


def _ccd(split: Split) -> Fitted:
    explained = _mlp(split)
    with torch.no_grad():
        latent = explained.model.eval().encoder(explained.rows.x)
    return Fitted(partial(CCD, head=explained.model.head), split, latent, schedule=Schedule(weight_decay=0))


def _tabnet(split: Split) -> Result:
    width = split.scaled.shape[1]
    capped = width > TABNET_FEATURES
    columns = split.strongest(TABNET_FEATURES) if capped else np.arange(width)
    fitted = Fitted(TabNet, split, split.scaled.take(columns, axis=1), schedule=Schedule(learning_rate=0.02))
    result = fitted.result | {"capped": capped}
    if split.task.supervised:
        importance = fitted.model.importance(fitted.rows.x[split.fit]).numpy()
        result["g_auc"] = split.g_auc(importance, split.usable[columns])
    return result


def _tabtransformer(split: Split) -> Fitted:
    coded = [np.unique(split.values[:, j], return_inverse=True) for j in split.categorical]
    x = np.hstack([*(codes[:, None] for _, codes in coded), split.scaled], dtype=np.float32)
    return Fitted(partial(TabTransformer, categories=tuple(len(names) for names, _ in coded)), split, x)
