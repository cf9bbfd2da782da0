"""The tables, as text cells, from the recorded runs. A job that has not run shows as a dash."""

import operator

import numpy as np
import pandas as pd

from ..common import SEEDS
from . import published
from .jobs import MEASURES, METHODS, select
from .tasks import SYNTHETIC, TASKS

MISSING = "–"


def _number(value: float) -> str:
    return MISSING if np.isnan(value) else f"{value:.2f}"


def _cell(runs: pd.DataFrame, measure: str, *job: str | int) -> str:
    """Mean ± standard deviation over seeds, and their number in brackets if some are missing."""
    values = select(runs, *job)[measure].dropna()
    text = _number(values.mean()) + (f" ± {values.std():.2f}" if len(values) > 1 else "")
    return text + (f" [{len(values)}]" if 0 < len(values) < len(SEEDS) else "")


def _paper_row(title: str, values: pd.Series) -> list[str]:
    return [title, *(f"*{value:.2f}*" for value in values)]


def sizes(runs: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for name, task in TASKS.items():
        ran = runs[runs["task"] == name]
        spans = [
            " to ".join(f"{n:,.0f}" for n in sorted({*ran[size].agg(["min", "max"]).dropna()})) or MISSING
            for size in ("n_rows", "n_features")
        ]
        rows.append([task.title, *spans, task.n_concepts])
    return pd.DataFrame(rows, columns=["Task", "Rows", "Features", "Concepts given"])


def effort(runs: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for method, title in METHODS.items():
        ran = runs[runs["method"] == method]
        seeds = ran.groupby(["task", "n_supervised"]).size()
        span = " to ".join(map(str, sorted({seeds.min(), seeds.max()}))) if len(ran) else MISSING
        rows.append([title, len(ran), span, f"{ran['cpu_seconds'].sum():.0f}"])
    return pd.DataFrame(rows, columns=["Method", "Jobs run", "Seeds for each", "CPU-seconds in all"])


def accuracy(runs: pd.DataFrame) -> pd.DataFrame:
    methods, rows = published.ACCURACY.index, []
    for name, task in TASKS.items():
        rows.append([task.title, *(_cell(runs, "accuracy", method, name) for method in methods)])
        rows.append(_paper_row("*paper*", published.ACCURACY[name]))
    return pd.DataFrame(rows, columns=["Task", *methods.map(METHODS)])


def _quality(runs: pd.DataFrame, method: str) -> pd.DataFrame:
    """Synthetic tasks × Table 2's metrics, as means over seeds."""
    means = {task: select(runs, method, task)[published.QUALITY.columns].mean() for task in SYNTHETIC}
    return pd.DataFrame(means, dtype=float).T


def quality(runs: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for method, paper in published.QUALITY.iterrows():
        rows.append([METHODS[method], *map(_number, _quality(runs, method).mean(skipna=False))])
        rows.append(_paper_row("*paper*", paper))
    return pd.DataFrame(rows, columns=["Method", *published.QUALITY.columns.map(MEASURES)])


def quality_by_task(runs: pd.DataFrame) -> pd.DataFrame:
    metrics = published.QUALITY.columns
    rows = [[TASKS[task].title, *(_cell(runs, one, "tabcbm", task) for one in metrics)] for task in SYNTHETIC]
    return pd.DataFrame(rows, columns=["TabCBM on", *metrics.map(MEASURES)])


def masks(runs: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for (measure, method), paper in published.MASKS.iterrows():
        cells = (_cell(runs, measure, method, task) for task in SYNTHETIC)
        rows += [[f"{MEASURES[measure]}, {METHODS[method]}", *cells], _paper_row("*paper*", paper)]
    return pd.DataFrame(rows, columns=["Score", *(TASKS[task].title for task in SYNTHETIC)])


def supervision(runs: pd.DataFrame) -> pd.DataFrame:
    measures = ["accuracy", "concept_auc", "n_correctable", "corrected"]
    rows = [
        [n, *(_cell(runs, measure, "tabcbm", "scrna", n) for measure in measures), f"*{paper:.2f}*"]
        for n, paper in published.SCRNA_BY_SUPERVISION.items()
    ]
    return pd.DataFrame(rows, columns=["Supervised", *map(MEASURES.get, measures), "Accuracy in the paper"])


def losses(runs: pd.DataFrame) -> pd.DataFrame:
    """Wherever a baseline beats TabCBM on the seeds that both ran: the one with the widest lead."""
    job = ["task", "n_supervised", "seed"]
    long = runs.melt(["method", *job], list(MEASURES), var_name="measure").dropna()
    ours = long[long["method"] == "tabcbm"].drop(columns="method")
    paired = long.merge(ours, on=[*job, "measure"], suffixes=("", "_ours"))
    case = ["task", "n_supervised", "measure"]
    means = paired.groupby([*case, "method"], sort=False, as_index=False).agg(
        theirs=("value", "mean"), ours=("value_ours", "mean"), seeds=("seed", "size")
    )
    means["lead"] = (means["theirs"] - means["ours"]).astype(float).round(2)
    widest = means[means["lead"] > 0].sort_values("lead", ascending=False).drop_duplicates(case)
    rows = [
        [
            *(TASKS[one.task].title, one.n_supervised, MEASURES[one.measure], _number(one.ours)),
            *(f"{METHODS[one.method]}, {one.theirs:.2f}", one.seeds),
        ]
        for one in widest.itertuples()
    ]
    return pd.DataFrame(rows, columns=["Task", "Supervised", "Measure", "TabCBM", "Beaten by", "Seeds"])


def targets(runs: pd.DataFrame) -> pd.DataFrame:
    """What the default recipe is held to."""
    comparisons, rows = {"≥": operator.ge, ">": operator.gt, "≤": operator.le}, []

    def check(title: str, value: float, sign: str, target: float) -> None:
        met = MISSING if np.isnan(value) else "yes" if comparisons[sign](value, target) else "NO"
        rows.append([title, _number(value), f"{sign} {target:g}", met])

    def ours(measure: str, task: str, n_supervised: int = 0) -> pd.Series:
        return select(runs, "tabcbm", task, n_supervised)[measure].astype(float)

    for task, least in {"linear": 99.7, "nonlin": 99, "large": 92}.items():
        check(f"{TASKS[task].title}, accuracy", ours("accuracy", task).mean(), "≥", least)
        check(f"{TASKS[task].title}, M-AUC", ours("m_auc", task).mean(), "≥", 99)
    for metric, value in _quality(runs, "tabcbm").mean(skipna=False).items():
        check(f"Table 2, {MEASURES[metric]}", value, ">", published.QUALITY.loc["tabcbm", metric])
    check("Synth-scRNA, all discovered concepts corrected", ours("corrected", "scrna").mean(), "≥", 99)
    for n in TASKS["scrna"].supervised:
        lost = ours("accuracy", "scrna") - ours("accuracy", "scrna", n)
        check(f"Synth-scRNA, {n} supervised, points lost", lost.mean(), "≤", 1)
        check(f"Synth-scRNA, {n} supervised, concept AUC", ours("concept_auc", "scrna", n).mean(), "≥", 97)
    return pd.DataFrame(rows, columns=["Figure", "Measured", "Target", "Met"])
