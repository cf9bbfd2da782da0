"""The kinds of file that the command line reads, and labels from a second file. Nothing is trained."""

import gzip
import os
import subprocess
import sys
from pathlib import Path

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
from scanpy.io import read_10x_mtx
from scipy import sparse
from scipy.io import mmwrite
from test_cli import rows, run

import tabcbm_sc as tcb
from tabcbm_sc.cli._console import say

FIXTURES = Path(__file__).parent / "fixtures" / "format_1"
CELLS = [f"AAACCTGAG{tail}-1" for tail in ("AAA", "CCC", "GGG", "TTT")]
GENES = ["ACTB", "NA", "CD4", "CD4"]
IDS = [f"ENSG{n:011}" for n in range(4)]
TYPES = [*["Gene Expression"] * 3, "Antibody Capture"]
COUNTS = np.array([[5, 0, 1, 90], [0, 0, 2, 80], [7, 1, 0, 70], [3, 0, 0, 60]])
LABELS = ["B", "T", "T", "NK"]
MATRIX = pd.DataFrame(COUNTS.T, ["ACTB", "LYZ", "CD4", "CD74"], CELLS)


@pytest.fixture(autouse=True)
def _in_a_folder_with_metadata(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame({"label": LABELS, "barcode": CELLS})[::-1].to_csv("meta.csv", index=False)


@pytest.fixture
def fit(monkeypatch, capsys):
    """The data that `tabcbm fit` would fit, or its error. The arguments are in uns."""

    def fit(*words):
        def stop(adata, label, **options):
            adata.uns.update(options)
            found.append(adata)
            raise KeyboardInterrupt

        found = []
        monkeypatch.setattr(tcb.tl, "tabcbm", stop)
        status = run("fit", *words, "--out", "out.h5ad")
        return found[0] if status == 130 else capsys.readouterr().err.splitlines()[-1]

    return fit


def assert_same_cells(adata):
    assert not isinstance(adata, str), adata
    np.testing.assert_array_equal(adata.to_df(), COUNTS)
    assert adata.obs["label"].tolist() == LABELS


def write_folder(folder, version=3, prefix="", gzipped=True):
    folder.mkdir(exist_ok=True)
    mmwrite(folder / f"{prefix}matrix.mtx", sparse.coo_array(COUNTS.T))
    lists = {"features" if version == 3 else "genes": [IDS, GENES, TYPES][:version], "barcodes": [CELLS]}
    for name, columns in lists.items():
        pd.DataFrame(columns).T.to_csv(folder / f"{prefix}{name}.tsv", sep="\t", header=False, index=False)
    for path in [*folder.glob("*.mtx"), *folder.glob("*.tsv")] if gzipped else []:
        Path(f"{path}.gz").write_bytes(gzip.compress(path.read_bytes()))
        path.unlink()
    return folder


@pytest.mark.parametrize("gzipped", [False, True])
@pytest.mark.parametrize("version", [2, 3])
def test_10x_folders_are_read_as_scanpy_reads_them(version, gzipped, fit):
    adata = fit(write_folder(Path("run.1"), version, "GSM1_", gzipped), "--metadata", "meta.csv")
    assert_same_cells(adata)
    expected = read_10x_mtx(write_folder(Path("plain"), version, gzipped=version == 3), gex_only=False)
    assert adata.var.to_dict() == expected.var.to_dict()


def test_features_are_chosen_by_their_type(fit):
    words = (write_folder(Path("run")), "--metadata", "meta.csv", "--mask-var")
    assert fit(*words, "feature_types=Antibody Capture").uns["mask_var"].tolist() == [0, 0, 0, 1]
    assert fit(*words, "all").uns["mask_var"].tolist() == [1, 1, 1, 1]
    assert "it has 'Gene Expression', 'Antibody Capture'" in fit(*words, "feature_types=ADT")


def test_a_folder_of_several_matrices_names_them(fit):
    for prefix in ("a_", "b_"):
        write_folder(Path("geo"), prefix=prefix)
    assert "'geo/a_matrix.mtx.gz', 'geo/b_matrix.mtx.gz'" in fit("geo")
    assert_same_cells(fit("geo/b_matrix.mtx.gz", "--metadata", "meta.csv"))
    Path("geo/b_barcodes.tsv.gz").write_bytes(gzip.compress(b"only one\n"))
    assert "4 genes and 1 barcodes" in fit("geo/b_matrix.mtx.gz")


@pytest.mark.parametrize("version", [2, 3])
def test_10x_h5(version, fit):
    def write(group, part, **names):
        counts = sparse.csr_array(COUNTS[:, part])
        arrays = {name: getattr(counts, name) for name in ("data", "indices", "indptr")}
        group.update(arrays, shape=counts.shape[::-1], barcodes=np.array(CELLS, "S"))
        group.update({name.replace("__", "/"): np.array(one, "S")[part] for name, one in names.items()})

    with h5py.File("in.h5", "w") as file:
        if version == 3:
            names = {"features__id": IDS, "features__name": GENES, "features__feature_type": TYPES}
            write(file.create_group("matrix"), slice(4), **names)
        else:
            write(file.create_group("hg19"), slice(2), genes=IDS, gene_names=GENES)
            write(file.create_group("mm10"), slice(2, 4), genes=IDS, gene_names=GENES)
    adata = fit("in.h5", "--metadata", "meta.csv")
    assert_same_cells(adata)
    assert adata.var["gene_ids"].tolist() == IDS
    assert version == 2 or adata.var["feature_types"].tolist() == TYPES


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")
def test_mudata_gives_its_rna_with_the_global_labels(fit):
    import mudata

    protein = anndata.AnnData(pd.DataFrame({"CD3": 1.0}, ["other", *CELLS[::-1]]))
    both = mudata.MuData({"prot": protein, "rna": anndata.AnnData(MATRIX.T)})
    both.obs["label"] = pd.Series(LABELS, CELLS)
    both.write("in.h5mu")
    assert_same_cells(fit("in.h5mu"))
    assert fit("in.h5mu", "--modality", "prot").var_names.tolist() == ["CD3"]
    assert "'prot', 'rna'. Name one with --modality" in fit("in.h5mu", "--modality", "atac")


def test_a_workbook_is_read_as_its_csv(fit):
    days = pd.to_datetime(["2024-02-01", "2024-03-02", None])
    table = pd.DataFrame(
        {"id": [17, "007", "NA"], "x": [0.1, None, 3], "day": days, "ok": [True, False, True]}
    )
    table["label"] = ["1.1", "1.10", "2"]
    table.to_csv("in.csv", index=False)
    with pd.ExcelWriter("in.xlsx") as workbook:
        table.to_excel(workbook, sheet_name="data", index=False, startrow=2, startcol=1)
        table.to_excel(workbook, sheet_name="old")
    assert "'data', 'old'. Name one of them with --sheet" in fit("in.xlsx")
    found, expected = fit("in.xlsx", "--id", "id", "--sheet", "data"), fit("in.csv", "--id", "id")
    np.testing.assert_array_equal(found.X, expected.X)
    assert found.obs.to_dict("list") == {"id": ["17", "007", "NA"], "label": ["1.1", "1.10", "2"]}


def test_merged_cells_have_their_value(fit):
    table = pd.DataFrame({"town": list("uuvv"), "k": list("pqpq"), "label": LABELS})
    table.set_index(["town", "k"]).to_excel("in.xlsx")
    assert fit("in.xlsx").to_df()["town"].tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize(("sep", "quoting"), [("\t", 0), ("\t", 2), (" ", 2), (" ", 0)])
def test_metadata_of_one_column_from_r(sep, quoting, fit):
    MATRIX.to_csv("in.csv")
    pd.DataFrame({"label": LABELS}, CELLS).to_csv("meta.txt", sep=sep, index_label=False, quoting=quoting)
    assert_same_cells(fit("in.csv", "--metadata", "meta.txt"))


def test_labels_in_a_row_above_the_genes(fit):
    pd.concat([pd.DataFrame({"label": LABELS}, CELLS).T, MATRIX]).to_csv("in.csv")
    assert "--metadata FILE" in fit("in.csv", "--label", "label")


def test_options_that_overrule_a_refusal(fit):
    pd.DataFrame({"x": [*range(1, 21), 210], "label": "?"}).assign(z=lambda df: df["x"]).to_csv("in.csv")
    assert "--as-is" in fit("in.csv")
    assert fit("in.csv", "--as-is", "--categorical", "label").uns["regression"] is False


SAVED = {
    "in.csv": lambda path: MATRIX.to_csv(path),
    "in.tsv.gz": lambda path: MATRIX.rename_axis("gene").to_csv(path, sep="\t"),
    "in.xlsx": lambda path: MATRIX.to_excel(path),
    "write.table.txt": lambda path: MATRIX.to_csv(path, sep="\t", index_label=False),
    "spaces.txt": lambda path: MATRIX.to_csv(path, sep=" ", index_label=False, quoting=2),
    "check.names.csv": lambda path: MATRIX.rename(columns=lambda name: name.replace("-", ".")).to_csv(path),
    "no-suffix.csv": lambda path: MATRIX.rename(columns=lambda name: name[:-2]).to_csv(path),
    "described.csv": lambda path: MATRIX.set_index(
        [pd.Index(IDS, name="gene_id"), pd.Index([900] * 4, name="Length")], append=True
    ).to_csv(path),
    "htseq.csv": lambda path: pd.concat([MATRIX, MATRIX[:1].set_axis(["__no_feature"])]).to_csv(path),
}


@pytest.mark.parametrize("name", SAVED)
def test_genes_in_rows_are_expression(name, fit):
    SAVED[name](name)
    adata = fit(name, "--metadata", "meta.csv")
    assert_same_cells(adata)
    assert (adata.var_names.tolist(), adata.uns["preprocess"]) == (MATRIX.index.tolist(), "counts")
    error = fit(name, "--label", "label")
    assert "genes in rows" in error
    assert "--metadata FILE" in error


def test_a_gap_in_a_matrix_is_no_zero(fit):
    MATRIX.mask(MATRIX == 7).to_csv("in.csv")
    assert f"'' for 'ACTB' in column '{CELLS[2]}'" in fit("in.csv", "--metadata", "meta.csv")


@pytest.mark.parametrize("name", ["in.csv", "in.parquet"])
def test_the_metadata_of_a_table_are_no_features(name, fit):
    table = MATRIX.T.reset_index(names="cell")
    (table.to_csv if name == "in.csv" else table.to_parquet)(name, index=False)
    pd.read_csv("meta.csv").assign(age=[30, 40, 50, 60]).to_excel("meta.xlsx", index=False)
    adata = fit(name, "--metadata", "meta.xlsx")
    assert_same_cells(adata)
    assert adata.obs["age"].tolist() == [60, 50, 40, 30]


def test_a_cell_without_metadata_has_no_label(fit, capsys):
    pd.read_csv("meta.csv")[1:].to_csv("meta.csv", index=False)
    adata = fit(write_folder(Path("run")), "--metadata", "meta.csv")
    assert adata.obs["label"].isna().tolist() == [False, False, False, True]
    assert "1 of 4 names have no row" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("barcodes", "message"),
    [
        ([f"s1_{cell}" for cell in CELLS], f"has '{CELLS[0]}'"),
        ([CELLS[0], "a", "b", "c"], "1 of 4 are found"),
        ([*CELLS[:3], CELLS[0]], f"several different rows for '{CELLS[0]}'"),
    ],
)
def test_names_that_do_not_match_are_refused(barcodes, message, fit):
    pd.DataFrame({"label": LABELS}, barcodes).to_csv("meta.csv")
    MATRIX.to_csv("in.csv")
    for path in (write_folder(Path("run")), "in.csv"):
        assert message in fit(path, "--metadata", "meta.csv")


def test_row_numbers_do_not_pass_for_names(fit):
    MATRIX.set_axis(range(4), axis=1).to_csv("in.csv")
    pd.DataFrame({"label": LABELS, "barcode": CELLS}).to_csv("meta.csv")
    assert "--metadata-id" in fit("in.csv", "--metadata", "meta.csv")
    assert_same_cells(fit("in.csv", "--metadata", "meta.csv", "--metadata-id", "row_name"))


def predict(path, *options, out="out.csv"):
    return run("predict", path, "--model", FIXTURES / "expression.tabcbm", "--out", out, "--force", *options)


def test_a_query_with_genes_in_rows(capsys):
    query = anndata.read_h5ad(FIXTURES / "expression.h5ad")
    query.to_df().T.to_csv("in.csv")
    query.obs[["site", "run"]][::-1].to_csv("meta.csv")
    assert predict(FIXTURES / "expression.h5ad", out="clean.csv") == 0
    assert predict("in.csv") == 1
    assert "--metadata FILE: a table with the name and the site" in capsys.readouterr().err
    assert predict("in.csv", "--metadata", "meta.csv") == 0
    found = rows(Path("out.csv"))
    assert found == rows(Path("clean.csv"))
    assert "Unassigned:" not in capsys.readouterr().err  # the core alone counts rejected cells


def test_predict_passes_its_options_on(monkeypatch):
    def stop(*_, **options):
        found.update(options)
        raise KeyboardInterrupt

    found = {}
    monkeypatch.setattr(tcb.tl, "predict", stop)
    assert predict(FIXTURES / "expression.h5ad", "--no-reject", "--preprocess", "log") == 130
    assert (found["reject"], found["preprocess"]) == (False, "log")


def test_the_fit_of_a_query_is_kept(capsys):
    query = anndata.read_h5ad(FIXTURES / "expression.h5ad")
    query.obs["tabcbm_fit"] = query.uns["tabcbm"]["model"]["id"] = "fit-own"
    query.write_h5ad("in.h5ad")
    assert predict("in.h5ad") == 0
    assert predict("in.h5ad", out="out.h5ad") == 1
    assert "--key-added" in capsys.readouterr().err
    assert predict("in.h5ad", "--key-added", "atlas", out="out.h5ad") == 0
    found = anndata.read_h5ad("out.h5ad")
    assert found.uns["tabcbm"]["model"]["id"] == "fit-own"
    assert found.obs["atlas_pred"].tolist() == [row["tabcbm_pred"] for row in rows(Path("out.csv"))]


def test_advice_is_in_options(capsys):
    say("Pass `preprocess='counts'`, `reject=False`, `use_raw=True` or `within=['a b', 'c']`, not `raw`.")
    expected = "Pass --preprocess counts, --no-reject, --use-raw or --within 'a b' --within c, not `raw`.\n"
    assert capsys.readouterr().err == expected


def test_accents_in_an_ascii_locale():
    table = anndata.read_h5ad(FIXTURES / "regression.h5ad").to_df()[:2]
    table.assign(numéro=["é", "è"]).to_csv("entrée.csv", index=False)
    words = ["predict", "entrée.csv", "--model", FIXTURES / "regression.tabcbm", "--id", "numéro"]
    script = "from tabcbm_sc.cli import main, _console; _console.show('\\xe9'); raise SystemExit(main())"
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0", "PYTHONIOENCODING": "ascii"}
    done = subprocess.run(
        [sys.executable, "-c", script, *words, "--out", "décisions.csv"],
        env=os.environ | ascii_only,
        capture_output=True,
    )
    assert (done.returncode, done.stdout.strip()) == (0, b"\\xe9"), done.stderr
    assert [row["numéro"] for row in rows(Path("décisions.csv"))] == ["é", "è"]
