import datetime
import json
from decimal import Decimal

import anndata
import numpy as np
import pandas as pd
import pytest

import tabcbm_sc as tcb
from tabcbm_sc.pp import from_dataframe

NAN = np.nan


def read(values, **options):
    """One column's numbers, and the categories that they stand for."""
    adata = from_dataframe(pd.DataFrame({"x": values}), **options)
    return adata.X[:, 0], json.loads(adata.var["table_categories"].iloc[0])


@pytest.mark.parametrize(
    "values",
    [
        [1.0, NAN, 0.0],
        pd.array([1, None, 0], "Int8"),
        pd.array([1, None, 0], "Float64"),
        pd.array([1, None, 0], "int64[pyarrow]"),
        pd.array([True, None, False], "boolean"),
        pd.array([True, None, False], "bool[pyarrow]"),
        pd.arrays.SparseArray([1.0, NAN, 0.0]),
        [True, None, False],
        np.array([1, None, 0.0], object),
        np.array([1, pd.NA, 0], object),
        [Decimal(1), None, Decimal(0)],
        [" 1", "", "0.0"],
        ["1e0", "NA", 0],
        pd.array(["1", None, "0"], "string"),
        ["1899-12-31", None, "1899-12-30T01:00+01:00"],
        [datetime.date(1899, 12, 31), None, datetime.date(1899, 12, 30)],
        pd.to_datetime(["1899-12-31", None, "1899-12-30"]),
        pd.to_datetime(["1899-12-31 01:00", None, "1899-12-30 01:00"]).tz_localize("Etc/GMT-1"),
        pd.PeriodIndex(["1899-12-31", None, "1899-12-30"], freq="D"),
        pd.to_timedelta(["24h", None, "0s"]),
    ],
)
def test_quantities(values):
    x, categories = read(values)
    np.testing.assert_array_equal(x, [1, NAN, 0])
    assert categories is None


@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_text_becomes_categories(dtype):
    x, categories = read(pd.Series(["b", "é", None, " b ", "", "e\u0301"], dtype=dtype))
    np.testing.assert_array_equal(x, [0, 1, NAN, 0, NAN, 1])
    assert categories == ["b", "é"]


@pytest.mark.parametrize("values", [[7, 3], [7.0, 3.0], ["7", "3.0"], pd.array([7, 3], "Int64")])
def test_a_code_has_one_spelling(values):
    assert read(values, categorical="x")[1] == read(pd.Categorical(values))[1] == ["3", "7"]


@pytest.mark.parametrize(
    "values", [["10th", "11th", "HS"], ["0-9", "10-19", "65+"], ["6 h", "24 h"], ["A11", "A12"], ["NA", "EU"]]
)
def test_words_with_digits_are_categories(values):
    assert read(values)[1] == sorted(values)


@pytest.mark.parametrize(
    ("values", "shown"),
    [
        (["1", "2,5", "3,5"], "row 2 has '2,5'"),
        (["1", "2", "?"], "row 3 has '?'"),
        (["1,000", "2,000"], "'1,000'"),
        (["$5", "$6"], "'$5'"),
        (["5 %", "6 %"], "'5 %'"),
        (["−5", "(6)"], "'−5'"),
        ([f"{n} kg" for n in range(20)], "'0 kg'"),
        (["007", "120"], "Leading zeros"),
        (["01/02/2024", "03/04/2024"], "YYYY-MM-DD"),
        (["2024-01-02", "2024-13-45"], "'2024-13-45'"),
        (["01/13/2024", "13/01/2024"], "day or month first"),
        (["31/01/24", "31-Jan-24 10:00:00.0000"], "century"),
    ],
)
def test_ambiguous_text_is_refused_unless_declared(values, shown):
    with pytest.raises(ValueError, match=r"Column 'x'.*`categorical`") as error:
        read(values)
    assert shown in str(error.value)
    assert read(values, categorical=["x"])[1] == sorted(values)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("who", [f"p{n}" for n in range(100)]),
        ("who", pd.Categorical([f"p{n}" for n in range(100)])),
        ("note", [f"called on day {n % 80}, no answer" for n in range(100)]),
        ("stay_id", np.arange(200) // 2 * 7),
        ("CustomerID", np.arange(100.0)),
        ("Unnamed: 0", np.arange(100)),
        ("who", [f"p{n}" for n in range(60_000)]),
    ],
)
def test_ids_and_free_text_must_be_set_aside(name, values):
    df = pd.DataFrame({name: values, "paid": np.arange(len(values)) * 3})
    with pytest.raises(ValueError, match=f"{name!r} looks like IDs.*`index` or `obs_keys`"):
        from_dataframe(df)
    assert list(from_dataframe(df, obs_keys=name).var_names) == ["paid"]


def test_a_date_is_the_number_that_a_spreadsheet_saves():
    assert read(["2020-06-21"])[0].tolist() == [44003]


@pytest.mark.parametrize(
    "spelling",
    [
        *("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y %H:%M", "%Y/%m/%d", "%Y.%m.%d", "%m/%d/%Y %I:%M %p"),
        *("%d %b %Y", "%d-%b-%Y", "%d%b%Y", "%B %d, %Y", "%A, %d %B %Y", "%Y-%b-%d", "%Y-%m-%dT%H:%M:%SZ"),
    ],
)
def test_dates_in_any_spelling_that_needs_no_guess(spelling):
    dates = pd.to_datetime(["2024-02-01", None, "1950-01-31", "2024-03-03"])
    np.testing.assert_array_equal(read(dates.strftime(spelling))[0], read(dates)[0])


def test_limit_on_categories():
    assert len(read(np.arange(10_000), categorical="x")[1]) == 10_000
    with pytest.raises(ValueError, match="10001 categories, and the limit is 10000"):
        read(np.arange(10_001), categorical="x")


def test_precision_is_kept_in_the_smallest_type():
    assert read([1, 2**24])[0].dtype == np.float32
    for values in ([1_700_000_001, 1_700_000_002], [0.1, 1e300], ["9007199254740991", "1"]):
        assert read(values)[0].tolist() == [float(one) for one in values]


def test_special_values():
    df = pd.DataFrame({"a": [1, -9], "b": np.float32([2, 99.9]), "c": ["u", "v"], "d": [True, False]})

    def codes(given):
        return [
            json.loads(one) for one in from_dataframe(df, special_values=given).var["table_special_values"]
        ]

    assert codes([-7, -9]) == [[-9, -7], [-9, -7], [], []]
    assert codes({"b": 99.9}) == [[], [99.9, float(df["b"][1])], [], []]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"obs_keys": ["z"]}, "`obs_keys`: the table has no column 'z'; it has 'a', 'b'"),
        ({"index": "z"}, "`index`: the table has no column 'z'"),
        ({"index": "b"}, "`index`: column 'b' is empty in row 2"),
        ({"index": ["a", "b"]}, "`index` must be one column"),
        ({"categorical": "z"}, "`categorical`: the table has no column 'z'"),
        ({"special_values": {"z": [1]}}, "`special_values`: the table has no column 'z'"),
        ({"special_values": ["?"]}, "`special_values` must be a number"),
        ({"obs_keys": ["a", "b"]}, "0 feature columns"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        from_dataframe(pd.DataFrame({"a": [1, 2], "b": ["u", None]}), **options)


@pytest.mark.parametrize(
    ("df", "message"),
    [
        (pd.DataFrame([[1, 2]], columns=[1, "1"]), "Several columns are named '1'"),
        (pd.DataFrame({("a", "b"): [1]}), "several levels"),
        (pd.DataFrame({"a": []}), "0 rows"),
        (pd.DataFrame({"a": [[1], [2]]}), "'a' must hold one plain value"),
        (pd.DataFrame({"a": [1j]}), "complex"),
    ],
)
def test_bad_tables(df, message):
    with pytest.raises(ValueError, match=message):
        from_dataframe(df)


@pytest.mark.filterwarnings("ignore:.*(zarr|[Cc]onsolidated metadata)")
def test_obs_survives_files_and_shares_nothing(tmp_path):
    df = pd.DataFrame(
        {
            "id": ["007", "=1", "é"],
            "label": ["a", None, "b"],
            "dose": pd.array([0.5, None, 1], "Float64"),
            "visits": pd.array([1, None, 3], "int64[pyarrow]"),
            "day": pd.to_datetime(["2024-01-02", None, "2024-01-03"]),
            "stage": pd.Categorical(["late", "early", "late"], ["late", "early"], ordered=True),
            "mixed": [1, "a", None],
            "weight": [1.0, 2.0, 3.0],
            "mg/dl": np.float32([1, 2, 3]),
        }
    )
    before = df.copy(deep=True)
    adata = from_dataframe(df, obs_keys=df.columns[1:-1], index="id")
    adata.write_h5ad(tmp_path / "a.h5ad")
    adata.write_zarr(tmp_path / "a.zarr")
    for loaded in (anndata.read_h5ad(tmp_path / "a.h5ad"), anndata.read_zarr(tmp_path / "a.zarr")):
        assert list(loaded.obs_names) == ["007", "=1", "é"]
        assert loaded.obs.isna().equals(df.set_index(loaded.obs_names)[loaded.obs.columns].isna())
        assert list(loaded.obs["stage"].cat.categories) == ["late", "early"]
        assert list(loaded.var_names) == ["mg/dl"]
    adata.X[:] = 0
    adata.obs.loc["007", ["weight", "dose", "visits"]] = 9
    pd.testing.assert_frame_equal(df, before)


def test_a_short_query_matches_categories_by_name():
    rng = np.random.default_rng(0)
    df = pd.DataFrame({"state": [f"s{n}" for n in rng.integers(40, size=800)], "x": rng.normal(size=800)})
    df["label"] = (df["state"] > "s25") ^ (df["x"] > 1)
    adata = from_dataframe(df, obs_keys="label")
    tcb.tl.tabcbm(adata, n_concepts=2, config=tcb.Config(steps=20, embedding_size=0))
    short = df.drop_duplicates("state").iloc[5:]
    query = tcb.tl.predict(from_dataframe(short[["x", "state"]]), adata, copy=True)
    np.testing.assert_allclose(query.obsm["X_tabcbm"], adata.obsm["X_tabcbm"][short.index], atol=1e-5)
