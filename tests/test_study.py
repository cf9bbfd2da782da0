"""Which units a label is tested at."""

import numpy as np
import pandas as pd
import pytest
from helpers import small_counts
from scipy import stats
from simulated import donors

from tabcbm_sc.tl._cross_validate import fit_request


def units(adata, label="status", **options):
    """For each part of the label: its unit, and whether it is paired."""
    parts = fit_request(adata, label, **options).study.parts
    return {part.key: (part.unit, bool(part.replicates and part.replicates.paired)) for part in parts}


def number_of(adata):
    return adata.obs["donor"].str[1:].astype(int)


@pytest.mark.parametrize("paired", [False, True])
@pytest.mark.parametrize("name", ["donor", "library", "v7"])
def test_donors_are_found_under_any_name(name, paired):
    adata = donors(paired=paired)
    adata.obs[name] = 100 + number_of(adata)
    adata.obs = adata.obs[["cell_type", "status", name]]
    assert units(adata) == {"status": (name, paired)}


@pytest.mark.parametrize("n_strays", [1, 30])
def test_mislabelled_cells_leave_the_unit(n_strays):
    adata = donors()
    adata.obs.iloc[:n_strays, adata.obs.columns.get_loc("status")] = "case"
    assert units(adata) == {"status": ("donor", False)}


@pytest.mark.parametrize("name", ["donor", "v7"])
def test_samples_that_repeat_donors_are_not_the_unit(name):
    adata = donors(n_cells=120)
    adata.obs["sample"] = adata.obs["donor"] + np.where(np.arange(adata.n_obs) // 2 % 2, "a", "b")
    adata.obs = adata.obs.rename(columns={"donor": name})
    assert units(adata) == {"status": (name, False)}


def test_a_dose_that_each_donor_gets_is_not_the_unit():
    adata = donors(paired=True)
    doses = np.random.default_rng(0).choice([1, 10, 100, 1000], adata.n_obs)
    adata.obs["dose"] = doses * (adata.obs["status"] == "case")
    assert units(adata) == {"status": ("donor", True)}


def test_a_site_of_several_donors_is_not_the_unit():
    adata = donors()
    adata.obs["site"] = number_of(adata) % 4
    assert units(adata) == {"status": ("donor", False)}


@pytest.mark.parametrize("label", [["cell_type", "status"], "joined"])
def test_each_part_of_a_label_has_its_own_unit(label):
    adata = donors()
    adata.obs["joined"] = adata.obs["cell_type"] + ", " + adata.obs["status"]
    assert units(adata, label) == {"cell_type": ("cell", False), "status": ("donor", False)}


def test_finer_types_and_clusters_are_not_donors():
    adata = small_counts()
    types = adata.obs["cell_type"].astype(str)
    adata.obs = pd.DataFrame({"broad": types == types.iloc[0], "leiden": adata.obs["label"].cat.codes})
    assert units(adata, "broad") == {"broad": ("cell", False)}


def test_unnamed_types_that_donors_share_are_not_samples():
    adata = donors(paired=True)
    adata.obs["v7"] = adata.obs.pop("cell_type") + adata.obs["status"]
    assert units(adata) == {"status": ("donor", True)}


def test_a_treatment_with_markers_of_its_own_is_still_paired(data_file):
    import anndata

    assert units(anndata.read_h5ad(data_file("kang2018_ifnb.h5ad")), "condition") == {
        "condition": ("donor", True)
    }


def test_classes_of_one_donor_do_not_discard_the_others():
    adata = donors(n_donors=8)
    adata.obs["status"] = np.array(["healthy"] * 6 + ["ALS", "MS"])[number_of(adata)]
    assert units(adata) == {"status": ("donor", False)}


@pytest.mark.parametrize("option", ["covariates", "within", "batch_key", "group_key"])
def test_paired_donors_stay_the_unit_under_any_argument(option):
    assert units(donors(paired=True), **{option: "donor"}) == {"status": ("donor", True)}


@pytest.mark.parametrize("paired", [False, True])
def test_a_name_alone_does_not_make_a_condition_a_kind_of_cell(paired):
    adata = donors(paired=paired)
    adata.obs = adata.obs.rename(columns={"status": "disease_phase"})
    assert units(adata, "disease_phase") == {"disease_phase": ("donor", paired)}


def test_leftovers_of_demultiplexing_do_not_hide_the_donors():
    adata = donors()
    drawn = np.random.default_rng(0).choice(["", "Doublet", "Negative"], adata.n_obs, p=[0.6, 0.2, 0.2])
    adata.obs["donor"] = adata.obs["donor"].where(drawn == "", drawn)
    assert units(adata) == {"status": ("donor", False)}


def test_a_few_pairs_among_many_donors_are_not_all_that_is_tested():
    adata = donors(n_donors=20, paired=True)
    is_own_class = (adata.obs["status"] == "case") == (number_of(adata) % 2 == 1)
    assert units(adata[is_own_class | (number_of(adata) < 4)].copy()) == {"status": ("donor", False)}


@pytest.mark.parametrize("decimals", [1, 6])
def test_a_measurement_that_a_label_was_made_from_is_not_its_samples(decimals):
    adata = donors(n_donors=1, n_cells=3000)
    load = np.random.default_rng(0).lognormal(size=3000).round(decimals) * (np.arange(3000) % 5 == 0)
    adata.obs = adata.obs.assign(viral_load=load, status=load > 0)
    assert units(adata) == {"status": ("cell", False)}


def test_two_pairs_are_four_samples():
    assert units(donors(n_donors=2, paired=True)) == {"status": ("donor | status", False)}


def test_unnamed_donors_are_found_in_scaled_values():
    adata = donors(paired=True)
    adata.obs = adata.obs.rename(columns={"donor": "v7"})
    adata.X = stats.zscore(np.log1p(adata.X.toarray()))
    assert units(adata, preprocess="scaled") == {"status": ("v7", True)}


def test_donors_that_one_class_lacks_are_an_error():
    adata = donors()
    adata.obs["donor"] = adata.obs["donor"].where(adata.obs["status"] == "case")
    with pytest.raises(ValueError, match=r"'donor' is missing.*group_key=None"):
        units(adata)
    assert units(adata, group_key=None) == {"status": ("cell", False)}


def test_a_given_column_that_replicates_nothing_is_refused():
    with pytest.raises(ValueError, match=r"too few levels to replicate 'status'.*group_key=None"):
        units(donors(n_donors=3), group_key="donor")


def test_age_in_whole_years_is_a_quantity_but_a_grade_is_not():
    adata = donors()
    adata.obs["age"] = 20 + 3 * number_of(adata)
    adata.obs["grade"] = number_of(adata) % 4
    assert fit_request(adata, "age").labels.values is not None
    assert fit_request(adata, "age", regression=False).labels.values is None
    assert fit_request(adata, "grade").labels.values is None
    assert units(adata, "age") == {"age": ("donor", False)}


def test_the_design_is_announced_in_one_sentence(caplog):
    adata = donors()
    adata.obs["sex"] = np.where(number_of(adata) // 2 % 2, "f", "m")
    fit_request(adata, "status", within="cell_type", covariates="sex", control="control")
    assert (
        "Testing 'status' against 'control' between the 12 levels of 'donor', inside each level of "
        "'cell_type', net of depth, 'sex'; validation holds out whole levels of 'donor'."
    ) in caplog.text


def test_one_sample_a_class_is_said_to_be_by_cell(caplog):
    assert units(donors(n_donors=2, n_cells=200)) == {"status": ("cell", False)}
    assert "by cell (too few replicates)" in caplog.text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"control": "healthy"}, "`control` must be a class.*'case'"),
        ({"covariates": "absent"}, "`covariates`: obs has no column"),
        ({"covariates": "donor"}, "pass it as `group_key`"),
        ({"covariates": "gaps"}, "missing in most"),
        ({"fdr": 0}, "`fdr`"),
        ({"fdr": 5}, "`fdr`"),
    ],
)
def test_bad_options(options, message):
    adata = donors()
    adata.obs["gaps"] = number_of(adata).where(number_of(adata) < 3)
    with pytest.raises(ValueError, match=message):
        fit_request(adata, "status", **options)
