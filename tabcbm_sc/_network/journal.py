"""Show and record the progress of training."""

import sys
from typing import NamedTuple, Self

import pandas as pd
from tqdm import tqdm

from .._core.log import WARNINGS, verbosity
from .._core.parallel import in_task
from .._core.turns import is_taking_turns

TERMS = ("task", "coherence", "diversity", "specificity", "supervision")
# Seconds between two updates of the bar. A log file keeps every one.
_PAUSE_ON_SCREEN = 0.1
_PAUSE_IN_LOG = 5


class Record(NamedTuple):
    """A stretch of steps."""

    stage: str
    n_steps: int
    losses: dict[str, float]  # the means of the total, under "loss", and of each term
    validation_loss: float  # at its end


class Journal:
    """One progress bar for all stages of a fit. It shows from scanpy's default verbosity up."""

    def __init__(self, shown: bool = True) -> None:
        hidden = not shown or verbosity() < WARNINGS or in_task.get() or is_taking_turns()
        pause = _PAUSE_ON_SCREEN if sys.stderr.isatty() else _PAUSE_IN_LOG
        self._bar = tqdm(
            total=0, desc="Finding programs", unit="step", leave=False, disable=hidden, mininterval=pause
        )

    def __reduce__(self) -> tuple[type, tuple[bool]]:
        return Journal, (False,)  # nobody watches a worker's terminal

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.close()

    def begin(self, stage: str, steps: int) -> None:
        self._bar.set_description(f"Training ({stage})", refresh=False)
        self._bar.total += steps  # another stage may be running beside this one

    def advance(self, steps: int) -> None:
        self._bar.update(steps)


def joined_histories(earlier: pd.DataFrame, later: pd.DataFrame) -> pd.DataFrame:
    """The steps go on counting."""
    if later.empty:
        return earlier
    return pd.concat([earlier, later.assign(step=later["step"] + earlier["step"].max())], ignore_index=True)


def history_table(records: list[Record]) -> pd.DataFrame:
    """One row for each stretch of steps. A term that a stage does not have is NaN."""
    table = pd.DataFrame([record.losses for record in records], columns=["loss", *TERMS], dtype=float)
    table.insert(0, "stage", pd.Series([record.stage for record in records], dtype=object))
    table.insert(1, "step", pd.Series([record.n_steps for record in records]).cumsum())
    return table.assign(validation_loss=[record.validation_loss for record in records])
