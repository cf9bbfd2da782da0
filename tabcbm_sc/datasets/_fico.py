"""Home equity credit lines of the FICO Explainable Machine Learning Challenge."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from .._core.args import listing

if TYPE_CHECKING:
    from anndata import AnnData

_LABEL = "RiskPerformance"
# FICO's codes for values that are absent, each for another reason.
_SPECIAL_VALUES = (-9, -8, -7)


def fico(path: str | Path) -> AnnData:
    """Load your own copy of FICO's HELOC data: 10,459 credit applications × 23 features.

    FICO gives the file out on request, so it cannot be downloaded for you.

    Parameters
    ----------
    path
        ``heloc_dataset_v1.csv``.

    Returns
    -------
    A table as from :func:`~tabcbm_sc.pp.from_dataframe`, with ``obs["label"]`` (``Bad`` or ``Good``).
    The codes -7 (condition not met), -8 (no usable trades or inquiries) and -9 (no record) are special
    values. All rows are kept, also those that are -9 throughout.
    """
    import pandas as pd

    from ..pp import from_dataframe

    file = Path(path).expanduser()
    if not file.is_file():
        raise FileNotFoundError(
            f"There is no file {file}. `path` must be your copy of heloc_dataset_v1.csv, which FICO gives "
            "out at https://community.fico.com/s/explainable-machine-learning-challenge."
        )
    try:
        table = pd.read_csv(file)
    except ValueError as error:
        raise ValueError(f"Could not read {file} as a CSV file: {error}") from error
    if _LABEL not in table:
        raise ValueError(
            f"{file} is not the FICO data: it has no column {_LABEL!r}, but {listing(table, most=4)}."
        )
    table = table.rename(columns={_LABEL: "label"})
    return from_dataframe(table, obs_keys="label", special_values=_SPECIAL_VALUES)
