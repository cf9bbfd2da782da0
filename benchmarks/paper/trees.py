"""Train and score XGBoost and LightGBM, each to an early stop on the validation rows."""

from typing import NamedTuple

import lightgbm
import numpy as np
import xgboost

from .jobs import Job, Result
from .tasks import Split

MAX_ROUNDS = 5000


class Setting(NamedTuple):
    depth: int
    learning_rate: float
    column_share: float
    bins: int
    patience: int


class Boosted(NamedTuple):
    loss: float
    rounds: int
    predicted: np.ndarray
    gain: np.ndarray


# Validation picks a depth, except on the wide synthetic tasks: a round there grows 20 or 32 trees.
REAL = [Setting(depth, 0.05, 0.7, 255, 50) for depth in (3, 7)]
NARROW = [Setting(1, 0.6, 1.0, 63, 20), Setting(3, 0.3, 1.0, 63, 20)]
WIDE = [Setting(2, 0.3, 0.3, 31, 10)]


def run(job: Job, split: Split) -> Result:
    settings = REAL if not split.task.supervised else NARROW if split.train.n_vars <= 100 else WIDE
    boost = _xgboost if job.method == "xgboost" else _lightgbm
    best = min((boost(split, setting) for setting in settings), key=lambda one: one.loss)
    result = {"accuracy": split.accuracy(best.predicted), "rounds": best.rounds}
    if split.task.supervised:
        result["g_auc"] = split.g_auc(best.gain, np.arange(len(best.gain)))
    return result


def _xgboost(split: Split, setting: Setting) -> Boosted:
    x, y = split.values, split.y
    model = xgboost.XGBClassifier(
        n_estimators=MAX_ROUNDS,
        early_stopping_rounds=setting.patience,
        max_depth=setting.depth,
        learning_rate=setting.learning_rate,
        colsample_bytree=setting.column_share,
        max_bin=setting.bins,
        missing=0 if split.task.counts else np.nan,  # zeros are then skipped, and still split on
        importance_type="total_gain",
        random_state=split.seed,
    )
    model.fit(
        x[split.fit], y[split.fit], eval_set=[(x[split.validation], y[split.validation])], verbose=False
    )
    predicted = model.predict(x[split.test])
    return Boosted(model.best_score, model.best_iteration + 1, predicted, model.feature_importances_)


def _lightgbm(split: Split, setting: Setting) -> Boosted:
    x, y = split.values, split.y
    objective = {"objective": "multiclass", "num_class": split.n_classes}
    parameters = (objective if split.n_classes > 2 else {"objective": "binary"}) | {
        "max_depth": setting.depth,
        "num_leaves": 2**setting.depth,
        "learning_rate": setting.learning_rate,
        "feature_fraction": setting.column_share,
        "max_bin": setting.bins,
        "lambda_l2": 1.0,  # XGBoost's default; without it rare classes diverge
        "is_enable_sparse": False,
        "force_col_wise": True,
        "early_stopping_round": setting.patience,
        "seed": split.seed,
        "verbose": -1,
    }
    fit = lightgbm.Dataset(x[split.fit], y[split.fit])
    validation = fit.create_valid(x[split.validation], y[split.validation])
    model = lightgbm.train(parameters, fit, MAX_ROUNDS, valid_sets=[validation])
    proba = model.predict(x[split.test])
    (loss,) = model.best_score["valid_0"].values()
    predicted = proba.argmax(axis=1) if proba.ndim > 1 else proba > 0.5
    return Boosted(loss, model.best_iteration, predicted, model.feature_importance("gain"))
