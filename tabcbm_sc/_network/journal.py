"""Show and record the progress of training."""

import sys
from typing import Any, Self

import pandas as pd
from tqdm import tqdm

from .._core.log import verbosity
from .._core.parallel import in_task

TERMS = ("task", "coherence", "diversity", "specificity", "supervision")


class Journal:
    """One progress bar for all stages of a fit. It shows from scanpy's default verbosity up."""

    def __init__(self, shown: bool = True) -> None:
        hidden = not shown or verbosity() < 1 or in_task.get()
        pause = 0.1 if sys.stderr.isatty() else 5  # a log file keeps every line
        self._bar = tqdm(
            total=1, desc="Finding programs", unit="step", leave=False, disable=hidden, mininterval=pause
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Journal, (False,)  # nobody watches a worker's terminal

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.close()

    def begin(self, stage: str, steps: int) -> None:
        self._bar.set_description(f"Training ({stage})", refresh=False)
        self._bar.total = self._bar.n + steps

    def advance(self, steps: int) -> None:
        self._bar.update(steps)


def history_table(records: list[dict[str, float | str]]) -> pd.DataFrame:
    """One row for each stretch of steps. A term that a stage does not have is NaN."""
    table = pd.DataFrame(records).reindex(columns=["stage", "step", "loss", *TERMS, "validation_loss"])
    return table.assign(stage=table["stage"].astype(object), step=table["step"].cumsum())
