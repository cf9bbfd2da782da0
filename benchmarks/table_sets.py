"""Real tables, each with its label in the column ``label``."""

import subprocess
from collections.abc import Callable
from functools import partial
from io import StringIO

import pandas as pd
from anndata import AnnData
from sklearn.datasets import load_digits

import tabcbm_sc as tcb

from .common import data_file

_FICO_CODES = [-7, -8, -9]


def _from_file(name: str, label: str) -> pd.DataFrame:
    return pd.read_csv(data_file(name)).rename(columns={label: "label"})


def _from_r(package: str, name: str, label: str, without: tuple[str, ...] = ()) -> pd.DataFrame:
    """Debian has these packages as r-cran-mlbench, r-cran-kernlab and r-cran-modeldata."""
    script = f"""
        data({name}, package = "{package}")
        table <- as.data.frame({name})
        is_factor <- vapply(table, is.factor, NA)
        table[is_factor] <- lapply(table[is_factor], \\(x) ifelse(is.na(x), NA, paste0("level ", x)))
        write.csv(table, stdout(), row.names = FALSE)
    """
    text = subprocess.run(["Rscript", "-e", script], capture_output=True, text=True, check=True).stdout
    return pd.read_csv(StringIO(text)).drop(columns=list(without)).rename(columns={label: "label"})


def _digits() -> pd.DataFrame:
    digits = load_digits(as_frame=True)
    return digits.data.assign(label=digits.target.map("digit {}".format))


# The default recipe was developed on these.
DEVELOPED_ON: dict[str, Callable[[], pd.DataFrame]] = {
    "Vehicle": partial(_from_file, "vehicle.csv", "Class"),
    "Letter": partial(_from_file, "letter.csv.gz", "lettr"),
    "Digits": _digits,
    "FICO": partial(_from_file, "heloc_dataset_v1.csv", "RiskPerformance"),
    "Higgs": partial(_from_file, "higgs_sample.csv.gz", "label"),
    "Adult": partial(_from_file, "adult.csv", "income"),
    "Satellite": partial(_from_r, "mlbench", "Satellite", "classes"),
    "DNA": partial(_from_r, "mlbench", "DNA", "Class"),
    "Vowel": partial(_from_r, "mlbench", "Vowel", "Class"),
    "Spam": partial(_from_r, "kernlab", "spam", "type"),
    "Churn": partial(_from_r, "modeldata", "mlc_churn", "churn"),
}
# These were chosen before that work, and no default was tuned on them.
KEPT_APART: dict[str, Callable[[], pd.DataFrame]] = {
    "Shuttle": partial(_from_r, "mlbench", "Shuttle", "Class"),
    "Soybean": partial(_from_r, "mlbench", "Soybean", "Class"),
    "Musk": partial(_from_r, "kernlab", "musk", "Class"),
    "Cell images": partial(_from_r, "modeldata", "cells", "class", without=("case",)),
    "Job times": partial(_from_r, "modeldata", "hpc_data", "class"),
}
TABLES = DEVELOPED_ON | KEPT_APART


def as_anndata(name: str, table: pd.DataFrame) -> AnnData:
    codes = _FICO_CODES if name == "FICO" else None
    return tcb.pp.from_dataframe(table.astype({"label": str}), obs_keys="label", special_values=codes)
