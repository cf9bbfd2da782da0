"""The command line without a label, and with extra concepts."""

import re

import anndata
import numpy as np
import pandas as pd
import pytest
from helpers import small_counts
from scipy import io, sparse
from scipy.special import expit

from tabcbm_sc.cli import main
from tabcbm_sc.pp import from_dataframe

QUICK = ("--config", "steps=60")


def run(*words):
    try:
        return main([str(word) for word in words])
    except SystemExit as stop:
        return stop.code


@pytest.fixture(scope="module")
def counts():
    """Cells × genes, two of which have names that everyone knows."""
    table = small_counts(300).to_df().astype(int).copy()
    return table.rename(columns=dict(zip(table, ("ACTB", "GAPDH"), strict=False)))


@pytest.fixture
def fit(tmp_path, capsys):
    def fit(name, *options):
        capsys.readouterr()
        status = run("fit", tmp_path / name, "--out", tmp_path / "fit.h5ad", *QUICK, *options)
        return status, capsys.readouterr()

    return fit


def test_cells_without_annotations_are_fitted_and_scored(counts, fit, tmp_path, capsys):
    folder = tmp_path / "tenx"
    folder.mkdir()
    io.mmwrite(folder / "matrix.mtx", sparse.coo_matrix(counts.to_numpy().T))
    (folder / "barcodes.tsv").write_text("".join(f"{cell}\n" for cell in counts.index))
    (folder / "genes.tsv").write_text("".join(f"{gene}\t{gene}\n" for gene in counts))
    model = tmp_path / "free.tabcbm"

    status, said = fit("tenx", "--label", "cell_type")
    assert status == 1
    assert "has no annotations" in said.err
    status, said = fit("tenx", "--model", model, "--report", tmp_path / "report.html")
    assert status == 0
    assert "finding programs without a label" in said.err
    assert "pass --label" in said.err
    assert said.out.split()[:5] == ["concept", "title", "origin", "coherence", "genes"]
    assert "variance explained" in said.out
    assert "accuracy" not in said.out

    predict = ("predict", folder, "--model", model, "--out", tmp_path / "scores.csv")
    for option in (("--reasons", 2), ("--min-confidence", 0.5)):
        assert run(*predict, *option) == 1
        assert f"error: {option[0]} needs predictions" in capsys.readouterr().err
    assert run(*predict) == 0
    table = pd.read_csv(tmp_path / "scores.csv")
    fitted = anndata.read_h5ad(tmp_path / "fit.h5ad")
    names = fitted.uns["tabcbm"]["concepts"]["name"].tolist()
    activity = [f"tabcbm_activity_{name}" for name in names]
    assert list(table) == ["cell", "tabcbm_novelty", *names, *activity]
    np.testing.assert_allclose(table[names], fitted.obsm["X_tabcbm"], atol=1e-4)
    np.testing.assert_allclose(expit(table[activity].to_numpy()), table[names], atol=1e-4)


@pytest.mark.parametrize("layout", ["cells in rows", "genes in rows", "genes in rows, metadata", "stored"])
def test_a_table_without_a_label_is_an_error_unless_that_is_asked_for(counts, layout, fit, tmp_path):
    name = "table.csv"
    options = []
    (counts.T if "genes" in layout else counts).to_csv(tmp_path / name)
    if "metadata" in layout:
        pd.DataFrame({"kind": "T"}, counts.index).to_csv(tmp_path / "cells.csv")
        options = ["--metadata", tmp_path / "cells.csv"]
    if layout == "stored":
        name = "table.h5ad"
        from_dataframe(counts.iloc[:, :20]).write_h5ad(tmp_path / name)
    status, said = fit(name, *options)
    assert status == 1
    assert "--label" in said.err
    assert "--no-label" in said.err
    assert not (tmp_path / "fit.h5ad").exists()


@pytest.mark.parametrize("genes_in_rows", [False, True])
def test_no_label_reads_a_matrix_either_way_round(counts, genes_in_rows, fit, tmp_path):
    table = counts.T if genes_in_rows else counts.join(small_counts(300).obs["cell_type"])
    table.to_csv(tmp_path / "counts.csv")
    status, said = fit("counts.csv", "--no-label")
    assert status == 0
    fitted = anndata.read_h5ad(tmp_path / "fit.h5ad")
    assert fitted.var_names.tolist() == list(counts)
    assert "tabcbm_pred" not in fitted.obs
    assert "top genes" in said.out


def test_no_label_refuses_genes_in_rows_that_it_cannot_turn(counts, fit, tmp_path):
    counts.T.reset_index().to_parquet(tmp_path / "counts.parquet")
    status, said = fit("counts.parquet", "--no-label")
    assert status == 1
    assert "has genes in rows" in said.err


def test_extra_concepts(fit, tmp_path):
    small_counts().write_h5ad(tmp_path / "cells.h5ad")
    assert fit("cells.h5ad", "--label", "activity", "--no-label")[0] == 2
    status, said = fit("cells.h5ad", "--no-label", "--extra-concepts", "auto")
    assert status == 1
    assert "no use for --extra-concepts. Pass --label" in said.err

    status, said = fit("cells.h5ad", "--label", "activity", "--n-concepts", 1, "--extra-concepts", 2)
    assert status == 0
    origins = [re.split(r" {2,}", line)[2] for line in said.out.splitlines()[:4]]
    assert origins == ["origin", "label", "free", "free"]
