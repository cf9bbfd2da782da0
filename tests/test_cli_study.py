"""The options of ``tabcbm fit`` that describe a study."""

import anndata
import numpy as np
import pandas as pd
import plot_fits as fits
import pytest
from test_cli import QUICK, run

import tabcbm_sc as tcb
from tabcbm_sc.cli._summary import summary


@pytest.fixture
def table():
    """Twelve donors, in a column whose name does not say so."""
    rng, donors = np.random.default_rng(0), np.arange(360) // 30
    df = pd.DataFrame(rng.normal(size=(360, 4)), columns=list("abcd"))
    df["a"] += 4 * (donors >= 6)
    ages = np.r_[-9, rng.integers(20, 80, 11)]
    return df.assign(ill=np.where(donors >= 6, "TRUE", "FALSE"), tube=donors, age=ages[donors])


@pytest.fixture
def fit(table, tmp_path):
    def fit(*options):
        table.to_csv(tmp_path / "in.csv", index=False)
        return run(
            "fit", tmp_path / "in.csv", "--label", "ill", "--out", tmp_path / "out.h5ad", *options, *QUICK
        )

    return fit


def test_the_study_of_cells_is_passed_on_and_summed_up(tmp_path, capsys):
    study = fits.study()
    study.obs = study.obs.rename(columns={"donor": "tube"})
    with anndata.settings.override(allow_write_nullable_strings=True):
        study.write_h5ad(tmp_path / "in.h5ad")
    options = ("--label", "status", "--control", "ill", "--covariates", "age", "--fdr", 0.1)
    assert run("fit", tmp_path / "in.h5ad", "--out", tmp_path / "out.h5ad", *options, *QUICK) == 0
    fitted = anndata.read_h5ad(tmp_path / "out.h5ad")
    params, lines = fitted.uns["tabcbm"]["params"], capsys.readouterr().out.splitlines()
    assert (params["control"], list(params["covariates"]), params["fdr"]) == ("ill", ["age"], 0.1)
    assert "12 levels of 'tube'" in fitted.uns["tabcbm"]["study"]
    assert fitted.uns["tabcbm"]["study"] in lines
    assert "Significant comparisons of 'status': 1 of 1 (healthy against ill)" in lines
    assert tcb.get.features_df(fitted)["qval"].max() <= 0.1


@pytest.mark.parametrize("aside", [("--ignore", "tube", "--ignore", "age"), ("--id", "tube")])
def test_a_tables_covariate_is_a_quantity_and_no_feature(fit, aside, tmp_path):
    assert fit(*aside, "--covariates", "age", "--special-values", "-9", "--control", "FALSE") == 0
    fitted = anndata.read_h5ad(tmp_path / "out.h5ad")
    assert list(fitted.var_names) == list("abcd")
    assert (fitted.obs["age"].dtype.kind, fitted.obs["age"].isna().sum()) == ("f", 30)
    assert "against 'False' between the 12 levels of 'tube', net of 'age'" in fitted.uns["tabcbm"]["study"]
    assert (
        run("predict", tmp_path / "in.csv", "--model", tmp_path / "out.h5ad", "--out", tmp_path / "a.csv")
        == 0
    )


def test_donors_among_the_features_are_refused_with_advice_that_works(fit, table, capsys):
    table["Donor_ID"] = table.pop("tube")
    assert fit("--ignore", "age") == 1
    error = capsys.readouterr().err.splitlines()[-1]
    assert "'Donor_ID'" in error
    assert "--group-key" in error
    assert fit("--ignore", "age", "--group-key", "Donor_ID") == 0


@pytest.mark.parametrize(
    ("option", "value"), [("--fdr", 2), ("--control", "well"), ("--covariates", "height")]
)
def test_errors_name_the_option(fit, option, value, capsys):
    assert fit(option, value) == 1
    error = capsys.readouterr().err.splitlines()[-1]
    assert option in error
    assert "`" not in error


def test_the_summary_copes_with_a_concept_without_genes():
    assert summary(fits.thinned(), "tabcbm").splitlines()[1].split() == ["concept_0", "Empty", "label", "0"]
