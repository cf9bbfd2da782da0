"""What there is to run, and the record of what has been run."""

import json
from typing import Any, NamedTuple

import pandas as pd

from tabcbm_sc._core.files import replacing

from ..common import RECORDED, SEEDS
from .tasks import TASKS

_RECORD = RECORDED / "paper.jsonl"  # a line for each job
METHODS = {
    "tabcbm": "TabCBM",
    "mlp": "MLP",
    "ccd": "CCD",
    "senn": "SENN",
    "pca": "PCA",
    "cbm": "CBM",
    "hybrid": "Hybrid-CBM",
    "cem": "CEM",
    "tabnet": "TabNet",
    "tabtransformer": "TabTransformer",
    "xgboost": "XGBoost",
    "lightgbm": "LightGBM",
}
MEASURES = {
    "accuracy": "Accuracy",
    "cas": "CAS",
    "mig": "MIG",
    "r4": "R⁴",
    "dci_disentanglement": "Dis",
    "dci_completeness": "Compl",
    "dci_informativeness": "Info",
    "concept_auc": "Concept AUC",
    "m_auc": "M-AUC",
    "g_auc": "G-AUC",
    "n_correctable": "Concepts that can be corrected",
    "corrected": "Accuracy, all corrected",
}
Result = dict[str, Any]


class Job(NamedTuple):
    method: str
    task: str
    n_supervised: int
    seed: int

    @property
    def name(self) -> str:
        return "-".join(map(str, self))

    def save(self, result: Result) -> None:
        results = recorded() | {self: self._asdict() | result}
        lines = [json.dumps(results[job]) + "\n" for job in every_job() if job in results]
        with replacing(_RECORD) as draft:
            draft.write_text("".join(lines))


def recorded() -> dict[Job, Result]:
    results = map(json.loads, _RECORD.read_text().splitlines())
    return {Job(*(result[field] for field in Job._fields)): result for result in results}


def every_job() -> list[Job]:
    """Seed by seed, so that a run cut short still has every method on every task."""
    return [
        Job(method, task, n, seed)
        for seed in SEEDS
        for task in TASKS
        for method in METHODS
        for n in _supervision_levels(method, task)
    ]


def _supervision_levels(method: str, task: str) -> tuple[int, ...]:
    supervised = TASKS[task].supervised
    levels = {
        "tabcbm": (0, *supervised),
        "hybrid": (0, *supervised) if supervised else (),
        "cbm": supervised,
        "cem": supervised,
        "pca": (0,) if supervised else (),
    }
    return levels.get(method, (0,))


def load() -> pd.DataFrame:
    """One row for each recorded job. Accuracies and metrics are percentages."""
    columns = [*Job._fields, *MEASURES, "curves", "n_rows", "n_features", "cpu_seconds"]
    return pd.DataFrame(list(recorded().values()), columns=columns)


def select(runs: pd.DataFrame, method: str, task: str, n_supervised: int = 0) -> pd.DataFrame:
    """The runs of one method on one task, by seed."""
    chosen = (runs["method"] == method) & (runs["task"] == task) & (runs["n_supervised"] == n_supervised)
    return runs[chosen].set_index("seed")
