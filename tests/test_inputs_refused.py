"""Bad input gets an error that names it, before any training and with nothing changed."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from helpers import fit, small_counts
from inputs import dense, logged, refused, scaled, with_values
from scipy import sparse

import tabcbm_sc as tcb


@pytest.fixture(autouse=True)
def _no_training(_one_fit, monkeypatch):
    monkeypatch.setattr("tabcbm_sc._fit.run._train", lambda *_: pytest.fail("training began"))


@pytest.fixture
def adata():
    adata = small_counts()
    rows = np.arange(600)
    adata.obs = adata.obs.assign(
        one="a",
        none=np.nan,
        barcode=adata.obs_names,
        few=np.where(rows < 6, rows % 2, np.nan),
        endless=np.where(rows == 5, np.inf, rows / 7),
        run=adata.obs["label"].astype(str) + (rows % 2).astype(str),
        three=rows % 3,
    )
    adata.var["rank"] = np.arange(400)
    adata.uns["pca"] = {"variance": np.ones(3)}
    return adata


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label_key": "lable"}, "`label_key`.*'lable'.*'label'"),
        ({"label_key": []}, "`label_key`"),
        ({"label_key": np.arange(600) % 2}, "`label_key`.*not its values"),
        ({"label_key": "one"}, "two classes.*'a'"),
        ({"label_key": "none"}, "two classes"),
        ({"label_key": "barcode"}, "unique to most cells"),
        ({"label_key": "few"}, "labels 6 cells"),
        ({"label_key": "endless"}, "infinite in 1 cells"),
        ({"regression": True}, "numeric column"),
        ({"n_concepts": 2.5}, "`n_concepts`.*2.5"),
        ({"n_concepts": 0}, "`n_concepts`.*0"),
        ({"n_concepts": "many"}, "`n_concepts`.*'many'"),
        ({"n_concepts": True}, "`n_concepts`.*True"),
        ({"n_concepts": 1001}, "`n_concepts`.*1000"),
        ({"n_runs": 101}, "`n_runs`.*100"),
        ({"sparsity": np.nan}, "`sparsity`.*nan"),
        ({"layer": "counts"}, "`layer`.*'counts'"),
        ({"layer": ["counts"]}, "`layer`"),
        ({"use_raw": True}, "no `adata.raw`"),
        ({"use_raw": "yes"}, "`use_raw`.*'yes'"),
        ({"mask_var": "highly_variable"}, "`mask_var`.*'highly_variable'"),
        ({"mask_var": "rank"}, "`mask_var`.*True or False"),
        ({"mask_var": np.ones(3, bool)}, "`mask_var`.*400"),
        ({"mask_var": np.zeros(400, bool)}, "`mask_var` excludes"),
        ({"gene_symbols": "symbol"}, "`gene_symbols`.*'symbol'"),
        ({"gene_symbols": ["rank"]}, "`gene_symbols`"),
        ({"preprocess": "lognorm"}, "`preprocess`.*'log'.*'lognorm'"),
        ({"known_concepts": "three"}, "`known_concepts`.*'three' is 2"),
        ({"known_concepts": "label"}, "6 concepts.*`n_concepts` allows 4"),
        ({"known_concepts": np.ones((600, 2))}, "`known_concepts` needs names"),
        ({"gene_sets": {"foreign": ["x", "y"]}}, "`gene_sets`"),
        ({"align_to": "nothing"}, "`align_to`.*'nothing'"),
        ({"align_to": {"a": [1, 2]}}, "`align_to`"),
        ({"group_key": "donor"}, "`group_key`.*'donor'"),
        ({"group_key": "label"}, "`group_key`.*two groups"),
        ({"batch_key": "run"}, "remove the label.*`group_key`"),
        ({"within": "run"}, "constant inside each level of `within`"),
        ({"config": {"steps": 3}}, "`config`.*dict"),
        ({"key_added": "a/b"}, "`key_added`.*'a/b'"),
        ({"key_added": "pca"}, "`key_added`.*not a fit"),
        ({"copy": "no"}, "`copy`.*'no'"),
        ({"rng": -1}, "`rng`.*-1"),
    ],
)
def test_bad_arguments(options, message, adata):
    with refused(adata, message):
        fit(adata, **options)


def test_without_a_usual_label_the_candidates_are_listed(adata):
    adata.obs = adata.obs[["one", "barcode", "run"]].assign(notes=[[row] for row in range(600)])
    with pytest.raises(ValueError, match=r"Candidates: 'run'\.$"):
        tcb.tl.cross_validate(adata)


def test_a_repeated_column_is_refused(adata):
    adata.obs = adata.obs[["label", "label"]]
    with pytest.raises(ValueError, match="several columns named 'label'"):
        fit(adata)


@pytest.mark.parametrize("tool", [fit, lambda one: tcb.tl.align(one, "label"), tcb.tl.scores_to_obs])
def test_a_part_of_a_backed_file_takes_no_results(tool, fitted, tmp_path):
    fitted.write_h5ad(tmp_path / "cells.h5ad")
    backed = ad.read_h5ad(tmp_path / "cells.h5ad", backed="r")
    with pytest.raises(ValueError, match="only in place and as a whole"):
        tool(backed[:300])
    backed.file.close()


@pytest.mark.parametrize("option", ["label_key", "batch_key", "within", "align_to"])
def test_limit_on_levels(option):
    obs = pd.DataFrame({"label": np.arange(6000) % 2, "many": (np.arange(6000) // 2).astype(str)})
    adata = ad.AnnData(np.ones((6000, 2)), obs=obs.rename(index=str))
    with refused(adata, f"`{option}`.*2000"):
        fit(adata, **{option: "many"})


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize(
    ("make", "form"), [(lambda one: one, sparse.csc_matrix), (logged, np.array), (scaled, np.array)]
)
def test_a_bad_value_is_named_by_its_place(value, make, form, fitted):
    values = dense(make(fitted).X).astype(float)
    values[17, 230] = value
    adata = with_values(fitted, form(values))
    adata.obs.loc[adata.obs_names[17], "label"] = np.nan  # so that training would not meet it
    place = f"row '{adata.obs_names[17]}', column '{adata.var_names[230]}': {value}"
    with refused(adata, place):
        fit(adata)
    if make is not scaled:
        with refused(adata, place):
            tcb.tl.predict(adata, fitted)


def test_negative_values_are_not_counts(adata):
    adata = scaled(adata)
    with refused(adata, "counts cannot be negative"):
        fit(adata, preprocess="counts")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda one: one.to_df(), "from_dataframe"),
        (lambda one: one[:0], "0 rows"),
        (lambda one: one[:, :0], "0 columns"),
        (lambda one: ad.AnnData(obs=one.obs, var=one.var, layers={"counts": one.X}), "X is empty.*'counts'"),
        (lambda one: with_values(one, np.zeros(one.shape)), "No usable feature"),
    ],
)
def test_nothing_to_fit(make, message, adata):
    with pytest.raises((ValueError, TypeError), match=message):
        fit(make(adata))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda one: tcb.get.scores_df(one, key="other"), "key='other'.*'tabcbm'"),
        (lambda one: tcb.get.scores_df(one, key=["tabcbm"]), "`key`"),
        (lambda one: tcb.get.scores_df(one.obs), "AnnData, not DataFrame"),
        (lambda one: tcb.get.features_df(one, "T cells"), "'T cells'.*'concept_0'"),
        (lambda one: tcb.get.features_df(one, 4), "`concept`.*0 to 3"),
        (lambda one: tcb.get.features_df(one, 2.5), "`concept`.*2.5"),
        (lambda one: tcb.tl.align(one, "nothing"), "`programs`.*'nothing'"),
        (lambda one: tcb.tl.align(one, "label", threshold=70), "`threshold`.*70"),
        (lambda one: tcb.tl.align(one, pd.DataFrame({"a": [1, 0]}, ["x", "y"])), "none of the cell names"),
        (lambda one: tcb.tl.predict(one, small_counts()), r"Run `tl.tabcbm`"),
        (lambda one: tcb.tl.predict(small_counts(), one, key="other"), "key='other'"),
        (lambda one: tcb.tl.predict(one, one.uns["tabcbm"]), "`reference`.*dict"),
        (lambda one: tcb.tl.predict(one.to_df(), one), "from_dataframe"),
        (lambda one: tcb.tl.predict(one, one, min_confidence=80), "`min_confidence`.*80"),
        (lambda one: tcb.tl.predict(one, one, batch_key="label"), "`batch_key` applies only"),
        (lambda one: tcb.tl.predict(one, one, within="label"), "`within` applies only"),
        (lambda one: tcb.tl.predict(one, one, layer="counts"), "`layer`.*'counts'"),
    ],
)
def test_bad_arguments_of_other_functions(call, message, fitted):
    with refused(fitted, message):
        call(fitted)


def test_a_newer_format_is_refused(fitted):
    fitted.uns["tabcbm"] = {"format_version": 99}
    with refused(fitted, "version 99.*Upgrade"):
        tcb.get.scores_df(fitted)
