import csv
from pathlib import Path

import anndata
import pandas as pd
import pytest

import tabcbm_sc as tcb
from tabcbm_sc._core.spreadsheets import escape_formula
from tabcbm_sc.cli._csv import write_csv

ACTIVE = ["=1+1", "+cmd", "-2+3", "@SUM(A1)", "＝1", "－1", '"=1+1"', "-inf", "-", "-1e"]
AFTER_SPACE = [" =1", "\u3000=1", "\tx", "\rx", "\nx", " -5", "-5\n"]
HARMLESS = ["CD8A", "HLA-A", "a=b", "-1.5", "+3", "-.5e-3", "'=1", "é", 'say "a"']


@pytest.mark.parametrize("text", ACTIVE + AFTER_SPACE)
def test_what_could_run_is_escaped_once(text):
    assert escape_formula(text) == escape_formula(escape_formula(text)) == f"'{text}"


@pytest.mark.parametrize("text", [*HARMLESS, "", " a"])
def test_numbers_and_words_stay(text):
    assert escape_formula(text) == text


def test_csv_and_gmt_files_follow_the_rule(tmp_path):
    names = ACTIVE + HARMLESS
    wanted = [f"'{name}" for name in ACTIVE] + HARMLESS
    write_csv(pd.DataFrame({"=name": names, "value": -1.5}), tmp_path / "a.csv")
    with (tmp_path / "a.csv").open(encoding="utf-8", newline="") as file:
        assert list(csv.reader(file)) == [["'=name", "value"], *([name, "-1.5"] for name in wanted)]

    adata = anndata.read_h5ad(Path(__file__).parent / "fixtures" / "format_1" / "expression.h5ad")
    model = adata.uns["tabcbm"]["model"]
    model["features"].iloc[: len(names), model["features"].columns.get_loc("symbol")] = names
    model["masks"][:, 0] = 0
    model["masks"][: len(names), 0] = 1
    model["loadings"][:, 0] = 1
    tcb.io.write_gmt(adata, tmp_path / "a.gmt")
    assert (tmp_path / "a.gmt").read_text("utf-8").splitlines()[0].split("\t")[2:] == wanted
