import csv
import subprocess
import sys
from functools import partial
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest

import tabcbm_sc as tcb
from tabcbm_sc.cli import _reasons, _stores, main

QUICK = ("--n-concepts", 2, "--config", "steps=60", "--config", "embedding_size=0")


def run(*words):
    try:
        return main([str(word) for word in words])
    except SystemExit as stop:
        return stop.code


def rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def error_of(capsys):
    lines = capsys.readouterr().err.splitlines()
    assert [line.startswith("tabcbm: error: ") for line in lines] == [True], lines
    return lines[0]


@pytest.fixture(scope="module")
def loans():
    rng = np.random.default_rng(0)
    df = pd.DataFrame(
        {
            "customer": [f"{n:05}" for n in range(300)],
            "income": rng.normal(30, 8, 300).round(2),
            "debts": rng.choice([-9, -7, 0, 1, 2], 300),
            "région": rng.choice(["Île", "north, far", "south"], 300),
            "owner": rng.random(300) < 0.5,
        }
    )
    df["risk"] = np.where(df["income"] + 8 * (df["région"] == "Île") > 33, "good", "=bad")
    df.loc[3, "income"] = np.nan
    return df


@pytest.fixture(scope="module")
def home(loans, tmp_path_factory):
    """A folder with a table and what `tabcbm fit` made of it."""
    home = tmp_path_factory.mktemp("cli")
    loans.to_csv(home / "loans.csv", index=False)
    files = ("--out", home / "fit.h5ad", "--model", home / "loans.tabcbm")
    options = ("--label", "risk", "--id", "customer", "--special-values", "-7,-9")
    assert run("fit", home / "loans.csv", *options, *files, *QUICK) == 0
    assert (
        run("predict", home / "loans.csv", "--model", home / "loans.tabcbm", "--out", home / "clean.csv") == 0
    )
    return home


@pytest.fixture
def predict(home, tmp_path, capsys):
    def predict(path, *options, out="out.csv"):
        capsys.readouterr()
        return run("predict", path, "--model", home / "loans.tabcbm", "--out", tmp_path / out, *options)

    return predict


def test_help_loads_no_library():
    code = (
        "import sys; from tabcbm_sc.cli import main\n"
        "try: main(['fit', '--help'])\n"
        "finally: print({'numpy', 'pandas', 'anndata', 'keras'} & set(sys.modules))"
    )
    shown = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "--special-values" in shown
    assert shown.endswith("set()\n")


@pytest.mark.parametrize("out", ["out.csv", "out.h5ad"])
def test_a_quiet_prediction_is_silent_and_loads_no_heavy_library(out, tmp_path):
    stem = Path(__file__).parent / "fixtures" / "format_1" / "expression"
    words = ["predict", f"{stem}.h5ad", "--model", f"{stem}.tabcbm", "--out", str(tmp_path / out), "--quiet"]
    heavy = {"scanpy", "matplotlib", "scipy.stats", "sklearn", "keras"}
    code = f"import sys; from tabcbm_sc.cli import main; print(main({words}), {heavy} & set(sys.modules))"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert (done.stdout, done.stderr) == ("0 set()\n", "")


def test_a_quiet_fit_shows_no_progress(home, tmp_path, capsys):
    words = ("fit", home / "loans.csv", "--label", "risk", "--id", "customer", *QUICK)
    assert run(*words, "--out", tmp_path / "quiet.h5ad", "--quiet") == 0
    assert "Finding programs" not in capsys.readouterr().err
    assert run(*words, "--out", tmp_path / "loud.h5ad") == 0
    assert "Finding programs" in capsys.readouterr().err


def test_predictions_are_those_of_the_fit_under_their_ids(home, loans):
    fitted, found = anndata.read_h5ad(home / "fit.h5ad"), pd.DataFrame(rows(home / "clean.csv"))
    assert list(fitted.obs_names) == list(found["customer"]) == list(loans["customer"])
    assert list(fitted.uns["tabcbm"]["params"]["id_columns"]) == ["customer"]
    assert list(fitted.var_names) == ["income", "debts", "région", "owner"]
    assert fitted.var["table_special_values"]["debts"] == "[-9.0, -7.0]"
    assert list(found["tabcbm_pred"].str.lstrip("'")) == list(fitted.obs["tabcbm_pred"])
    assert (fitted.obs["tabcbm_pred"].to_numpy() == loans["risk"]).mean() > 0.8
    scores = found[["concept_0", "concept_1"]].astype(float)
    np.testing.assert_allclose(scores, fitted.obsm["X_tabcbm"], atol=1e-5)


def test_ids_are_remembered_where_format_1_has_them(tmp_path):
    fixtures = Path(__file__).parent / "fixtures" / "format_1"
    fitted = anndata.read_h5ad(fixtures / "regression.h5ad")
    fitted.uns["tabcbm"]["params"]["id_columns"] = np.array(["who"], object)
    tcb.io.write_model(fitted, tmp_path / "model")
    fitted.to_df()[:2].assign(who=["007", "008"]).to_csv(tmp_path / "in.csv", index=False)
    assert (
        run("predict", tmp_path / "in.csv", "--model", tmp_path / "model", "--out", tmp_path / "a.csv") == 0
    )
    assert [row["who"] for row in rows(tmp_path / "a.csv")] == ["007", "008"]


def saved(df, **options):
    return df.to_csv(index=False, **options)


SAME = {
    "bom-crlf": (lambda df: saved(df, lineterminator="\r\n").encode("utf-8-sig"), ()),
    "blank-rows": (lambda df: ",,,,,\n\n" + saved(df).replace("\n", "\n\n,,,,,\n", 3), ()),
    "blank-column": (lambda df: saved(df).replace("\n", ",\n"), ()),
    "quoted": (lambda df: saved(df, quoting=csv.QUOTE_ALL, na_rep="NA"), ()),
    "padded": (lambda df: saved(df.assign(income=df["income"].map(" {} ".format)).add_suffix(" ")), ()),
    "reordered": (lambda df: saved(df.iloc[:, ::-1].assign(note="call\nagain")), ()),
    "spaces-only": (lambda df: saved(df).replace("\n", "\n  \n", 2), ()),
    "upper-header": (lambda df: saved(df.rename(columns=str.upper)), ()),
    "blank-lines-above": (lambda df: "\r\n \r\n" + saved(df, sep=";", lineterminator="\r\n"), ()),
    "upper-truth": (lambda df: saved(df).replace("True", "TRUE").replace("False", "FALSE"), ()),
    "decimal-commas": (lambda df: saved(df, sep=";", decimal=","), ("--decimal", ",")),
    "semicolons": (lambda df: saved(df, sep=";"), ()),
    "tabs": (lambda df: saved(df, sep="\t"), ()),
    "sep-line": (lambda df: ("sep=;\r\n" + saved(df, sep=";")).encode("utf-8-sig"), ()),
    "commas-in-names": (lambda df: saved(df.assign(**{"weight, kg": 1}), sep=";"), ()),
    "quoted-notes": (lambda df: saved(df.assign(note="['a','b','c']"), sep=";"), ()),
    "colons": (lambda df: saved(df, sep=":"), ("--sep", ":")),
    "two-headers": (lambda df: "a,b,c,d,e,f\n" + saved(df), ("--skip-rows", "1")),
    "title": (lambda df: "Loans, 2024\n" + saved(df), ("--skip-rows", "1")),
    "title-and-gap": (lambda df: '5" loans\n\n' + saved(df, sep=";"), ("--skip-rows", "2")),
    "padded-title": (lambda df: "Loans,,,,,\n" + saved(df), ("--skip-rows", "1")),
    "windows": (lambda df: saved(df).encode("cp1252"), ("--encoding", "cp1252")),
    "utf-16": (lambda df: saved(df).encode("utf-16"), ("--encoding", "utf-16")),
    "question-mark": (lambda df: saved(df, na_rep="?"), ("--missing", "?")),
}


def written(content, folder):
    (folder / "in.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / "in.csv"


@pytest.mark.parametrize("name", SAME)
def test_other_spellings_give_the_same_or_name_their_option(name, loans, home, predict, tmp_path, capsys):
    spell, options = SAME[name]
    path = written(spell(loans), tmp_path)
    if options:
        assert predict(path) == 1
        assert options[0] in error_of(capsys)
    assert predict(path, *options) == 0
    assert rows(tmp_path / "out.csv") == rows(home / "clean.csv")


@pytest.mark.parametrize("name", ["in.tsv", "in.csv.gz", "in.parquet"])
def test_other_kinds_of_table(name, loans, home, predict, tmp_path):
    df = loans.set_index("customer")
    write = (
        df.to_parquet if name == "in.parquet" else partial(df.to_csv, sep="\t" if name == "in.tsv" else ",")
    )
    write(tmp_path / name)
    assert predict(tmp_path / name) == 0
    assert rows(tmp_path / "out.csv") == rows(home / "clean.csv")


def test_row_names_of_r_are_ids(loans, predict, tmp_path):
    assert predict(written(saved(loans.rename(columns={"customer": ""})), tmp_path)) == 0
    assert [row["row_name"] for row in rows(tmp_path / "out.csv")] == list(loans["customer"])


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", (), "Empty CSV file"),
        ("income,debts\n", (), "no rows below a header"),
        ("income,debts\n1,2\n3\n", (), "Row #3: Expected 2 columns, got 1"),
        ('income,note\n1,"5 inch\n2,b\n3,c\n', (), "a quote in line 2 is not closed"),
        ("income,debts\n1,5,2\n2,5,0\n", (), "decimal comma"),
        ("income,debts\nEUR,count\n1,2\n", (), "row of units"),
        ("name,first,second\nincome,1,2\ndebts,3,4\n", (), "transpose"),
        ("income,income\n1,2\n", (), "'income' more than once"),
        ("a,b\n1,2\n", (), "none of the model's columns"),
        ('income,debts\n"1,5",2\n', (), "row 1 has '1,5'"),
        ("income;debts\n1.500;2\n", ("--sep", ";", "--decimal", ","), "thousands separators"),
        ("income,debts\n1,2\n", ("--id", "who"), "--id: "),
        ("income,debts\n1,2\n", ("--layer", "counts"), "--layer applies only to .h5ad"),
        ("income,debts\n1,2\n", ("--encoding", "morse"), "unknown encoding"),
        ("income,debts\n1,2\n", ("--reasons", "0"), "--reasons"),
        ("income,debts\n1,2\n", ("--special-values", "?"), "--missing"),
    ],
)
def test_bad_tables(content, options, message, predict, tmp_path, capsys):
    assert predict(written(content, tmp_path), *options) in {1, 2}
    assert message in error_of(capsys)
    assert [path.name for path in tmp_path.iterdir()] == ["in.csv"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("fit loans.csv --out new.h5ad", "without one. Its header has 'customer', 'income'"),
        ("fit loans.csv --label risk --out new.h5ad", "name it in --id or --ignore"),
        ("fit loans.csv --label risks --out new.h5ad", "--label: loans.csv has no column 'risks'"),
        ("fit loans.csv --label risk --id customer --out new.h5ad --n-concepts 2.5", "--n-concepts must be"),
        ("fit loans.csv --label risk --out new.h5ad --config depth=1", "--config must be one of"),
        ("fit loans.csv --label risk --out fit.h5ad", "exists. Pass --overwrite"),
        ("fit loans.csv --label risk --out new.h5ad --model loans.tabcbm", "exists. Pass --overwrite"),
        ("fit loans.csv --label risk --out new.h5ad --model a --report a", "name the same file"),
        ("fit loans.csv --label risk --out none/new.h5ad", "there is no folder"),
        ("fit loans.csv --label risk --out new.csv", "must end in .h5ad"),
        ("fit loans.csv --label risk", "required: --out"),
        ("fit none.csv --out new.h5ad", "There is no file"),
        ("fit loans.tabcbm --out new.h5ad", "INPUT must be"),
        ("fit fit.h5ad --id customer --out new.h5ad", "--id applies only to tables"),
        ("predict loans.csv --model loans.tabcbm --out loans.csv --overwrite", "would change the input"),
        ("predict loans.csv --model clean.csv --out new.csv", "is not a model file"),
    ],
)
def test_bad_commands_change_nothing(words, message, home, capsys, monkeypatch):
    monkeypatch.chdir(home)
    before = {path: path.read_bytes() for path in home.iterdir()}
    capsys.readouterr()
    assert run(*words.split()) in {1, 2}
    assert message in error_of(capsys)
    assert {path: path.read_bytes() for path in home.iterdir()} == before


def test_text_stays_text_in_spreadsheets(loans, predict, tmp_path):
    ids = ["=1+1", "@SUM(A1)", " +cmd", "-2+3", "\tx", "-5", "NA", "a\r=b", 'é,"', ""]
    df = loans[: len(ids)].drop(columns="customer").assign(**{"=id": ids})
    assert predict(written(saved(df, quoting=csv.QUOTE_ALL), tmp_path), "--id", "=id") == 0
    found = rows(tmp_path / "out.csv")
    assert [row["'=id"] for row in found] == [f"'{one}" for one in ids[:5]] + ids[5:]
    assert {row["tabcbm_pred"] for row in found} == {"good", "'=bad"}


def test_a_new_category_is_reported(loans, predict, tmp_path, capsys):
    assert predict(written(saved(loans.replace("south", "east")), tmp_path)) == 0
    assert "'east'" in capsys.readouterr().err
    (tmp_path / "out.csv").unlink()
    query = written(saved(loans.replace(["south", "north, far"], "east")), tmp_path)
    assert predict(query) == 1
    assert "pass --as-is" in capsys.readouterr().err
    assert predict(query, "--as-is") == 0
    assert "'east'" in capsys.readouterr().err


@pytest.fixture
def asked(tmp_path, monkeypatch):
    """What `tabcbm fit` asks of `tl.tabcbm` for a table."""

    def asked(content, *words):
        def stop(adata, label, **options):
            found.update(options, adata=adata, label=label)
            raise KeyboardInterrupt

        found = {}
        monkeypatch.setattr(tcb.tl, "tabcbm", stop)
        assert run("fit", written(content, tmp_path), "--out", tmp_path / "a.h5ad", *words) == 130
        return found

    return asked


@pytest.mark.parametrize("spelling", ["%d.%m.%Y", "%m/%d/%Y", "%d %b %Y"])
def test_dates_in_other_spellings(spelling, asked):
    df = pd.DataFrame({"day": pd.to_datetime(["2024-02-01", "2024-05-31"]), "label": ["a", "b"]})
    assert asked(saved(df, date_format=spelling))["adata"].X.ravel().tolist() == [45323, 45443]


def classes(asked, names, *words, **options):
    content = saved(pd.DataFrame({"x": [0.5, 2, 1.5], "label": names}), **options)
    label = asked(content, *words)["adata"].obs["label"]
    return label.dropna().tolist()


@pytest.mark.parametrize(
    ("names", "words"),
    [
        (["NA", "EU", "AS"], ()),
        (["1.1", "1.10", "2"], ()),
        (["007", "7", "07"], ()),
        (["0.50", "1.50", "0.50"], ()),
        (["1.10", "2.20", "3.0"], ("--no-regression",)),
        (["9007199254740992", "9007199254740993", "1"], ()),
        (["null", "het", "wild"], ("--categorical", "label")),
        (["1,1", "1,2", "2"], ("--categorical", "label")),
    ],
)
def test_classes_stay_as_written(names, words, asked):
    assert classes(asked, names, *words) == names


def test_na_is_missing_where_the_file_or_an_option_says_so(asked):
    assert classes(asked, ["1", "NA", "2"]) == [1, 2]
    assert classes(asked, ["EU", "NA", "AS"], "--missing", "NA") == ["EU", "AS"]
    for content in ('"x","label"\n1,"CR"\n2,NA\n', "x,label\nNA,B cell\n2,NA\n"):
        assert asked(content)["adata"].obs["label"].isna().tolist() == [False, True]


@pytest.mark.parametrize(
    ("content", "advice"),
    [
        ("x,label\n1,B cell\n2,NA\n", "--missing NA"),
        ("x;label\n1;0,5\n2;1,5\n4;2\n", "--decimal ','"),
        ("x,label\n" + "".join(f"1,{n} kg\n" for n in range(20)), "numbers as text, such as '0 kg'"),
    ],
)
def test_a_doubtful_label_is_refused(content, advice, tmp_path, capsys):
    assert run("fit", written(content, tmp_path), "--out", tmp_path / "a.h5ad") == 1
    assert advice in error_of(capsys)


def test_donors_stay_apart(asked):
    found = asked("x,tube,label\n1,1.1,a\n2,1.10,b\n", "--group-key", "tube")
    assert found["adata"].obs["tube"].tolist() == ["1.1", "1.10"]


def test_an_accent_has_one_encoding(asked):
    assert asked("x,label\n1,é\n2,e\u0301\n")["adata"].obs["label"].tolist() == ["é", "é"]


def test_a_special_value_is_no_target_of_a_regression(asked):
    content = saved(pd.DataFrame({"x": 1, "label": [-9, 0, 1, 2, 0, 1, 2]}))
    assert asked(content, "--special-values", "-9")["adata"].obs["label"].min() == -9
    assert asked(content, "--special-values", "-9", "--regression")["adata"].obs["label"].min() == 0


def test_rows_of_one_id_are_held_out_together(loans, asked):
    words, twice = ("--label", "risk", "--id", "customer"), saved(pd.concat([loans, loans]))
    assert "group_key" not in asked(saved(loans), *words)
    assert asked(twice, *words)["group_key"] == "customer"
    assert asked(twice, *words, "--group-key", "none")["group_key"] is None


@pytest.mark.parametrize(("width", "is_table"), [(999, True), (1000, False)])
def test_only_a_wide_table_can_be_counts(width, is_table, asked):
    counts = pd.DataFrame(np.random.default_rng(0).poisson(1, (20, width))).assign(label="a")
    assert ("table_categories" in asked(saved(counts))["adata"].var) == is_table


def test_counts_of_a_panel_are_not_fitted_as_a_table_unasked(asked, tmp_path, capsys):
    rng = np.random.default_rng(0)
    counts = pd.DataFrame(rng.poisson(rng.gamma(2, 1, (40, 1)), (40, 100))).assign(label="a")
    assert run("fit", written(saved(counts), tmp_path), "--out", tmp_path / "a.h5ad", "--quiet") == 1
    assert "--preprocess counts" in error_of(capsys)
    assert asked(saved(counts), "--preprocess", "counts")["preprocess"] == "counts"
    genes = counts.rename(columns={0: "ACTB", 1: "LYZ"})
    assert "table_categories" not in asked(saved(genes))["adata"].var


@pytest.mark.parametrize("level", ["feature", "concept"])
def test_reasons_speak_for_the_prediction(level, home, predict, tmp_path, monkeypatch):
    options = ("--reasons", 2, *(["--reason-level", level] if level == "concept" else []))
    assert predict(home / "loans.csv", *options, out="out.h5ad") == 0
    monkeypatch.setattr(_reasons, "_BLOCK_VALUES", 400)
    assert predict(home / "loans.csv", *options) == 0
    query = anndata.read_h5ad(tmp_path / "out.h5ad")
    found = pd.read_csv(tmp_path / "out.csv", dtype={"customer": str}).set_index("customer")
    assert (found["tabcbm_reason_versus"] != found["tabcbm_pred"]).all()
    support = tcb.tl.explain(query, level=level).query("contribution > 0").groupby("cell", sort=False)
    for rank in (1, 2):  # its rows are in order of size
        expected, name = support.nth(rank - 1).set_index("cell"), f"tabcbm_reason_{rank}"
        for table in (found, query.obs):
            assert table[name].dropna().to_dict() == expected[level].to_dict()
            np.testing.assert_allclose(
                table[f"{name}_contribution"].dropna(), expected["contribution"], atol=1e-4
            )


@pytest.mark.parametrize(("failure", "status"), [(KeyboardInterrupt, 130), (OSError("Disk full"), 1)])
def test_a_failed_write_leaves_the_old_file(failure, status, home, predict, tmp_path, monkeypatch):
    def fail(_, path):
        Path(path).write_text("half")
        raise failure

    monkeypatch.setattr(anndata.AnnData, "write_h5ad", fail)
    (tmp_path / "out.h5ad").write_text("mine")
    assert predict(home / "loans.csv", "--overwrite", out="out.h5ad") == status
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("out.h5ad", "mine")]


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo") / "new"
    small = partial(tcb.datasets.synth_scrna, n_obs=200, n_vars=120, n_types=2, identity_gene_fraction=0.2)
    quick = partial(tcb.tl.tabcbm, n_concepts=2, config=tcb.Config(steps=60, embedding_size=0))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tcb.datasets, "synth_scrna", small)
        patch.setattr(tcb.tl, "tabcbm", quick)
        assert run("demo", "--out", folder) == 0
    return folder


def test_demo_replaces_only_its_own_files(demo, capsys, monkeypatch):
    assert {"demo.h5ad", "demo.tabcbm", "report.html", "masks.png"} <= {path.name for path in demo.iterdir()}

    def stop(**_):
        raise KeyboardInterrupt

    monkeypatch.setattr(tcb.datasets, "synth_scrna", stop)
    assert run("demo", "--out", demo) == 130  # it got past the check of its files
    (demo / "report.html").write_text("mine")
    capsys.readouterr()
    assert run("demo", "--out", demo) == 1
    assert "report.html exists" in error_of(capsys)


@pytest.mark.filterwarnings("ignore:.*(zarr|[Cc]onsolidated metadata)")
@pytest.mark.parametrize("on_disk", [False, True])
@pytest.mark.parametrize("name", ["in.h5ad", "in.zarr"])
def test_cells(name, on_disk, demo, tmp_path, monkeypatch):
    fitted = anndata.read_h5ad(demo / "demo.h5ad")
    cells = anndata.AnnData(fitted.X, fitted.obs[["label"]], fitted.var[[]], layers={"kept": fitted.X * 2})
    (cells.write_zarr if name == "in.zarr" else cells.write_h5ad)(tmp_path / name)
    monkeypatch.setattr(_stores, "LAZY_BYTES", 0 if on_disk else 2**28)
    assert run("predict", tmp_path / name, "--model", demo / "demo.h5ad", "--out", tmp_path / "out.h5ad") == 0
    query = anndata.read_h5ad(tmp_path / "out.h5ad")
    np.testing.assert_allclose(query.obsm["X_tabcbm"], fitted.obsm["X_tabcbm"], atol=1e-4)
    assert query.to_df("kept").equals(cells.to_df("kept"))


def test_counts_in_a_table(demo, tmp_path):
    fitted = anndata.read_h5ad(demo / "demo.h5ad")
    fitted.to_df().assign(label=fitted.obs["label"].astype(str) + "!").to_csv(tmp_path / "in.csv")
    assert (
        run("predict", tmp_path / "in.csv", "--model", demo / "demo.tabcbm", "--out", tmp_path / "a.csv") == 0
    )
    found = pd.read_csv(tmp_path / "a.csv", dtype=str)
    assert list(found["row_name"]) == list(fitted.obs_names)
    assert list(found["tabcbm_pred"]) == list(fitted.obs["tabcbm_pred"])
