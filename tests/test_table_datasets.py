import gzip
import json
import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
import scanpy as sc

from tabcbm_sc import datasets
from tabcbm_sc.datasets import _higgs

EVENTS = np.column_stack([[1, 0, 0, 1, 1], np.random.default_rng(0).normal(size=(5, 28))]).astype(np.float32)
TEXT = "".join(",".join(f"{value:.18e}" for value in row) + "\n" for row in EVENTS).encode()


class Handler(SimpleHTTPRequestHandler):
    def log_message(self, *args):
        pass


@pytest.fixture(autouse=True)
def site(tmp_path, monkeypatch):
    """Stand in for the download site, in every test, so that none can reach the real one."""
    site = tmp_path / "site"
    site.mkdir()
    with zipfile.ZipFile(site / "higgs.zip", "w") as archive:
        archive.writestr("HIGGS.csv.gz", gzip.compress(TEXT))
    before = sc.settings.datasetdir
    sc.settings.datasetdir = tmp_path / "cache"
    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=site)) as server:
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(_higgs, "URL", f"http://127.0.0.1:{server.server_port}/higgs.zip")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield site
        server.shutdown()
    sc.settings.datasetdir = before


def test_higgs_is_downloaded_once(site):
    adata = datasets.higgs()
    np.testing.assert_array_equal(adata.X, EVENTS[:, 1:], strict=True)
    assert list(adata.obs["label"]) == ["1", "0", "0", "1", "1"]
    (site / "higgs.zip").unlink()
    np.testing.assert_array_equal(datasets.higgs(high_level=False, n_obs=3.0).X, EVENTS[:3, 1:22])


def test_higgs_download_fails_clearly(site):
    (site / "higgs.zip").unlink()
    with pytest.raises(OSError, match="Could not download"):
        datasets.higgs()
    (site / "higgs.zip").write_text("<html>Maintenance</html>")
    with pytest.raises(ValueError, match="Delete it to download it again"):
        datasets.higgs()


@pytest.mark.parametrize("header", [b"", ",".join(_higgs._COLUMNS).encode() + b"\n"])
def test_higgs_from_a_copy(tmp_path, header):
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(header + TEXT))
    np.testing.assert_array_equal(datasets.higgs(tmp_path / "a.csv.gz").X, EVENTS[:, 1:])
    with pytest.raises(ValueError, match=r"`n_obs` is 6, but .* only 5 rows"):
        datasets.higgs(tmp_path / "a.csv.gz", n_obs=6)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (gzip.compress(b"1,2\n"), "2 columns"),
        (gzip.compress(b"5" + TEXT[1:]), "not only 0 and 1"),
        (gzip.compress(TEXT)[:-40], "Could not read"),
    ],
    ids=["columns", "label", "truncated"],
)
def test_higgs_refuses_other_files(tmp_path, content, message):
    (tmp_path / "a.csv.gz").write_bytes(content)
    with pytest.raises(ValueError, match=message):
        datasets.higgs(tmp_path / "a.csv.gz")


def test_fico(tmp_path):
    path = tmp_path / "heloc.csv"
    with pytest.raises(FileNotFoundError, match="FICO gives out"):
        datasets.fico(path)
    path.write_text("income,age\n1,2\n")
    with pytest.raises(ValueError, match="no column 'RiskPerformance'"):
        datasets.fico(path)
    path.write_text("RiskPerformance,ExternalRiskEstimate\nBad,55\nGood,-9\n")
    adata = datasets.fico(path)
    assert list(adata.obs["label"]) == ["Bad", "Good"]
    assert json.loads(adata.var["table_special_values"].iloc[0]) == [-9, -8, -7]


def test_real_files(data_file):
    assert datasets.fico(data_file("heloc_dataset_v1.csv")).shape == (10_459, 23)
    assert datasets.higgs(data_file("higgs_sample.csv.gz")).shape == (33_164, 28)
