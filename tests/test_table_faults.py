"""Tables that would give a wrong result are refused, and those that only look like them are not."""

import anndata
import numpy as np
import pandas as pd
import pytest
from helpers import fit

import tabcbm_sc as tcb
from tabcbm_sc._data.knots import choose_knots, shared_values
from tabcbm_sc._data.table import Column
from tabcbm_sc._data.table_faults import QueryColumn
from tabcbm_sc.pp import from_dataframe
from tabcbm_sc.tl._cross_validate import fit_request

N = 400
ROWS = np.arange(N)
SORTED = np.repeat(["a", "b"], [240, 160])


def draw(seed=0):
    return np.random.default_rng(seed)


X = draw().normal(size=N)


def request(columns, label="label", aside=(), **options):
    return fit_request(from_dataframe(pd.DataFrame(columns), obs_keys=[label, *aside]), label, **options)


@pytest.mark.parametrize(
    "counter",
    [
        ROWS + 1,
        5000 - 7 * ROWS,
        ROWS / 10,
        np.sort(draw().choice(600, N, replace=False)),
        np.cumsum(draw().integers(5, 500, N)),
        np.r_[:240, :160],
        np.r_[:240, 9000:9160],
    ],
)
def test_a_row_counter_in_a_sorted_table(counter):
    columns = {"No": counter, "x": X, "label": SORTED}
    with pytest.raises(ValueError, match=r"'No' counts the rows.*`obs_keys`.*`group_key=None`"):
        request(columns)
    assert list(request(columns, aside=["No"]).source.matrix.names) == ["x"]
    assert request(columns, group_key=None).source.usable.all()


def test_a_row_counter_after_shuffling():
    with pytest.raises(ValueError, match="counts the rows"):
        request(pd.DataFrame({"No": ROWS, "x": X, "label": SORTED}).sample(frac=1, random_state=0))


@pytest.mark.parametrize(
    "feature",
    [
        np.sort(X),
        np.sort(draw().integers(18, 90, N)),
        np.sort(draw().lognormal(11, 0.5, N).round()),
        pd.date_range("2024-01-01", periods=N),
    ],
)
def test_a_table_may_be_sorted_by_a_measurement(feature):
    assert request({"age": feature, "x": X, "label": SORTED}).source.usable.all()


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("name", ["patient", "who"])
@pytest.mark.parametrize("spell", [str, "P{}".format])
@pytest.mark.parametrize("outcomes", [draw(1).choice(["a", "b"], 40), draw(1).normal(size=40)])
def test_patients_among_the_features(shuffled, name, spell, outcomes):
    patients = draw().permutation(ROWS // 10) if shuffled else ROWS // 10
    columns = {name: list(map(spell, patients)), "x": X, "label": outcomes[patients]}
    with pytest.raises(ValueError, match=f"{name!r}.*`obs_keys`.*`group_key`"):
        request(columns)
    assert request(columns, aside=[name], group_key=name).study.groups.keys == [name]


@pytest.mark.parametrize("name", ["ID", "name", "case", "rat", "PatNr", "who"])
@pytest.mark.parametrize("spell", [int, "P{}".format])
def test_a_few_patients_with_many_rows(name, spell):
    with pytest.raises(ValueError, match=f"{name!r}.*`group_key`"):
        request({name: list(map(spell, ROWS // 50)), "x": X, "label": ROWS // 50 % 2})


@pytest.mark.parametrize(
    "columns",
    [
        {"year": 1600 + ROWS, "x": X},
        {"0": np.linspace(0, 10, N), "x": X},
        {"age": ROWS, "x": X},
        {"a": ROWS // 20 + 1, "b": ROWS % 20},
        {"level": ROWS // 20 * 5, "x": X},
        {"country": [f"C{one}" for one in ROWS // 10], "x": X},
        {"subject": draw(1).choice(["Math", "Art", "Music", "Latin"], N), "x": X},
        {"rating": ["Average", *draw(1).choice(["Good", "Poor"], N - 1)], "x": X + 5 * (ROWS == 0) / 4},
    ],
)
def test_plain_features_may_fix_the_label(columns):
    assert request(columns | {"label": SORTED}).source.usable.all()


def test_rows_that_a_join_has_doubled():
    with pytest.raises(ValueError, match="doubled"):
        request(
            pd.concat([pd.DataFrame({"x": X, "label": draw(1).choice(["a", "b"], N)})] * 2, ignore_index=True)
        )


def test_a_category_may_fix_the_label():
    towns = draw().integers(12, size=2000)
    assert request({"town": [f"t{one}" for one in towns], "label": towns % 2}).study.groups is None


def test_leftovers_of_joins():
    table = pd.DataFrame({"x": X, "age": draw(1).integers(18, 90, N), "label": SORTED})
    with pytest.raises(ValueError, match="'age', 'Age' are filled in different rows"):
        request(pd.concat([table, table.rename(columns={"age": "Age"})]))
    with pytest.raises(ValueError, match="'label_y' is a copy of the label"):
        request(table.merge(table[["x", "label"]], on="x"), "label_x")
    with pytest.raises(ValueError, match="Row 401 repeats the header"):
        request(pd.concat([table, table.columns.to_frame().T, table]))


def test_tables_joined_by_anndata():
    table = pd.DataFrame({"x": X, "town": np.repeat(list("uvwz"), N // 4), "label": ROWS % 2})
    halves = [from_dataframe(part, obs_keys="label") for part in (table[:200], table[200:])]
    for merge in (None, "same", "first"):
        with pytest.raises(ValueError, match=r"anndata\.concat.*pandas\.concat"):
            fit_request(anndata.concat(halves, merge=merge), "label")
    whole = from_dataframe(table, obs_keys="label")
    assert fit_request(anndata.concat([whole[:200], whole[200:]], merge="same"), "label").source.usable.all()


def shops():
    names = [f"S{one}" for one in ROWS]
    return pd.DataFrame({"x": 10 + X, "sales": draw(1).integers(90, size=N)}, names)


@pytest.mark.parametrize("name", ["Total", "Gesamt"])
@pytest.mark.parametrize("summary", ["sum", "mean"])
@pytest.mark.parametrize("on_top", [False, True])
def test_a_row_of_totals_or_means(name, summary, on_top):
    parts = [shops(), shops().agg(summary).round(2).to_frame(name).T]
    with pytest.raises(ValueError, match=f"Row {1 if on_top else 401} of 401 holds a total"):
        from_dataframe(pd.concat(parts[::-1] if on_top else parts))


@pytest.mark.parametrize("error", [1, 1.0005, 1.02])
def test_a_total_anywhere(error):
    table = pd.concat([shops()[:100], (shops().sum() * error).to_frame("World").T, shops()[100:]])
    with pytest.raises(ValueError, match=r"Row 101 of 401 holds a total.*`as_is=True`"):
        from_dataframe(table)
    assert from_dataframe(table, as_is=True).n_obs == N + 1
    bare = anndata.AnnData(table, obs=pd.DataFrame({"label": np.resize(SORTED, N + 1)}, table.index))
    with pytest.raises(ValueError, match="'World' holds a total"):
        fit_request(bare, "label", preprocess="table")


def test_sums_by_region():
    with pytest.raises(ValueError, match="Row 401, 402, 403, 404 of 404"):
        from_dataframe(pd.concat([shops(), shops().groupby(ROWS % 4).sum()]))


def test_subtotals():
    blocks = [block for _, block in shops().groupby(ROWS // 20)]
    table = pd.concat([pd.concat([block, block.sum().to_frame("North total").T]) for block in blocks])
    with pytest.raises(ValueError, match="Row 21, 42, 63"):
        from_dataframe(table.reset_index(drop=True))
    with pytest.raises(ValueError, match="holds a total"):
        from_dataframe(table.sample(frac=1, random_state=0))


def test_a_category_may_be_called_total_or_average():
    table = shops().assign(loss=np.resize(["Average", "Total", "None"], N))
    assert from_dataframe(table).n_obs == N


def test_a_transposed_table():
    table = pd.DataFrame({"ACTB": X, "GAPDH": X, "label": SORTED})
    for turned in (table.T, table.T.reset_index(), table.drop(columns="label").T):
        with pytest.raises(ValueError, match="seems transposed"):
            from_dataframe(turned, obs_keys="label")
    with pytest.raises(ValueError, match="seems transposed"):
        fit_request(from_dataframe(table.drop(columns="label").T), "label")


def test_class_names():
    names = ["é", " e\u0301\u00a0", "NA", "1.1", "1.10"]
    assert request({"x": X, "label": np.resize(names, N)}).labels.classes == ["1.1", "1.10", "NA", "é"]
    with pytest.raises(ValueError, match=r"'>50K', '>50K\.'"):
        request({"x": X, "label": np.resize([">50K", ">50K.", "less"], N)})


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["yes", "no", "No"], "letter case"),
        (["yes", "no", "?"], "make it missing"),
        ([f"{one}%" for one in range(13)], "numbers as text"),
        ([f"${one},000" for one in range(1, 14)], "numbers as text"),
        (["<5", *map(str, range(5, 18))], "numbers as text, such as '<5'"),
        ([".", *map(str, X[:30].round(2))], "such as '.'. For a quantity, convert"),
    ],
)
def test_doubtful_classes(names, message):
    columns = {"x": X, "label": np.resize(names, N)}
    with pytest.raises(ValueError, match=message):
        request(columns)
    assert set(request(columns, regression=False).labels.classes) == set(names)


def test_genotypes_differ_in_letter_case():
    assert len(request({"x": X, "label": np.resize(["AAbb", "AaBb", "aabb"], N)}).labels.classes) == 3


@pytest.mark.parametrize("dtype", [int, float, "Int64"])
@pytest.mark.parametrize(
    ("name", "numbers", "is_quantity"),
    [
        ("ageAtVisit", draw(1).integers(18, 90, N), True),
        ("y", draw(1).integers(10**6, size=N), True),
        ("y", (X * 4 + 10).clip(0, 20).round(), True),
        ("leiden", (X * 4 + 10).clip(0, 20).round(), False),
        ("y", ROWS % 26, False),
        ("y", np.repeat(np.r_[:5, 6:26], np.r_[28:3:-1]), False),
        ("y", draw(1).normal(50, 8, N).round(), True),
        ("y", draw(1).permutation(1000)[ROWS % 30], False),
        ("day", ROWS % 5, False),
    ],
)
def test_whole_numbers_as_a_label(name, numbers, is_quantity, dtype):
    labels = request({"x": X, name: pd.Series(numbers).astype(dtype)}, name).labels
    assert (labels.values is not None) == is_quantity


def test_a_special_value_is_a_class_but_no_quantity():
    table = pd.DataFrame({"x": X, "dose": np.r_[-9, X[1:]], "grade": np.r_[-9, ROWS[1:] % 3]})
    obs = from_dataframe(table, obs_keys=["dose", "grade"], special_values=[-9]).obs
    np.testing.assert_array_equal(obs.iloc[0], [np.nan, -9])


@pytest.fixture(scope="module")
def people():
    rng = draw()
    table = pd.DataFrame(
        {
            "salary": rng.lognormal(11, 0.4, N).round(),
            "job": ["astronaut", *rng.choice(["cook", "clerk"], N - 1)],
            "label": 0,
        }
    )
    table["label"] = 2 * (table["salary"] > 60_000) + (table["job"] == "cook")
    return table, fit(from_dataframe(table, obs_keys="label"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table.rename(columns={"salary": "salary_x"}), "'salary' is absent.*'salary_x'"),
        (lambda table: table.assign(salary=0), "'salary' is 0 in 100%"),
        (lambda table: table.assign(salary=table["salary"].mask(ROWS % 3 == 0, -999)), "is -999 in 34%"),
        (lambda table: table.assign(salary=table["salary"].mask(ROWS % 4 > 0)), "blank in 75%"),
        (lambda table: table.assign(job="chef"), "'job' has .*'chef'"),
        (
            lambda table: table.assign(age=40).reindex(range(N + 1)),
            "Every value is blank in some rows: '400'",
        ),
        (lambda table: table.assign(salary=np.nan), "'salary' is blank"),
        (lambda table: table.assign(job=table["job"].str.upper()), "'job' has .*'COOK'.*'cook'"),
        (lambda table: table.assign(salary=table["salary"] / 1000), "'salary' runs from.*unit"),
        (lambda table: table.assign(salary=table["salary"] * 100)[:1], "'salary' runs from.*unit"),
    ],
)
def test_a_query_that_lacks_what_the_model_relies_on(people, change, message):
    table, reference = people
    with pytest.raises(ValueError, match=message):
        tcb.tl.predict(from_dataframe(change(table), obs_keys="label"), reference)


def test_a_few_rows_may_lack_a_value_and_a_new_special_value_is_missing(people):
    table, reference = people
    blank = from_dataframe(table[:3].assign(salary=np.nan))
    coded = from_dataframe(table[:3].assign(salary=-9), special_values=[-9])
    scores = [tcb.tl.predict(query, reference, copy=True).obsm["X_tabcbm"] for query in (blank, coded)]
    np.testing.assert_array_equal(*scores)


def unreadable(column, values, **options):
    return [fault.text for fault in QueryColumn(column, values, **options).faults() if fault.cells.any()]


def test_a_column_that_had_blanks_in_training_may_be_blank():
    blank = np.full(100, np.nan)
    assert not unreadable(Column(np.arange(3.0), [], None, known_share=0.94), blank)
    assert "blank" in unreadable(Column(np.arange(3.0), [], None, known_share=0.99), blank)[0]


def test_new_categories_are_judged_by_how_many_training_knew():
    column = Column(np.empty(0), [], ["a"], known_share=0.7)
    assert not unreadable(column, (ROWS % 5 < 2) * 1.0, categories=["a", "b"])
    mostly_blank = Column(np.empty(0), [], ["a"], known_share=0.2)
    assert unreadable(mostly_blank, np.where(ROWS % 5, np.nan, 0), categories=["A"])


def test_a_later_time_is_ordinary():
    assert not unreadable(Column(np.arange(2018.0, 2022), [], None), np.full(50, 2026.0))
    days = Column(np.array([43101.0, 44561.0]), [], None)
    assert not unreadable(days, 46000.0 + ROWS, is_date=True)
    assert "2018-01-01 to 2021-12-31" in unreadable(days, 30000.0 + ROWS, is_date=True)[0]


def test_zero_is_new_to_a_positive_column():
    hours = np.r_[1, 2, 5, 8, 9, np.full(50, 40.0)]
    assert unreadable(Column(choose_knots(hours, shared_values(hours, None)), [], None), np.zeros(50))


def test_a_query_as_it_is(people):
    table, reference = people
    query = table.assign(job="astronaut")
    with pytest.raises(ValueError, match="`as_is=True`"):
        tcb.tl.predict(from_dataframe(query, obs_keys="label"), reference)
    with pytest.warns(UserWarning, match="all the same"):
        tcb.tl.predict(from_dataframe(query, obs_keys="label", as_is=True), reference)
    with pytest.raises(ValueError, match="absent"):
        tcb.tl.predict(from_dataframe(query[["job"]], as_is=True), reference)


def test_a_model_holds_no_rare_value(people):
    table, reference = people
    stored = reference.uns["tabcbm"]["model"]["preprocessing"]
    assert not np.isin(stored["knots"], table["salary"]).any()
    assert '["clerk", "cook"]' in stored["categories"]


@pytest.mark.parametrize(
    "values", [X, np.arange(100.0), np.arange(300) / 10, np.r_[np.zeros(50), 7], np.array([3.0, 4.0])]
)
def test_knots_span_the_values_and_give_no_rare_one_away(values):
    shared = shared_values(values, None)
    knots = choose_knots(values, shared)
    assert knots[0] <= values.min() < values.max() <= knots[-1]
    assert not np.isclose(knots[:, None], np.setdiff1d(values, shared), rtol=1e-9).any()
    assert np.isin(shared, knots).all()


def test_one_patients_value_is_rare_however_many_rows_have_it():
    assert shared_values(np.repeat([70.5, 80, 80], 10), np.repeat([0, 1, 2], 10)).tolist() == [80]
