import hashlib
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import h5py
import numpy as np
import pandas as pd
import pooch
import pytest
import scanpy as sc
from anndata import AnnData

from tabcbm_sc import datasets
from tabcbm_sc.datasets import _kang

PUBLISHED = {"cell_type": ["B", "NK"], "label": ["ctrl", "stim"], "replicate": ["patient_1", "patient_2"]}


def write(path, columns):
    AnnData(np.eye(2, dtype=np.float32), obs=pd.DataFrame(columns, index=["a", "b"])).write_h5ad(path)
    return path


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.n_requests += 1
        self.send_response(self.server.status)
        self.send_header("Content-Length", str(len(self.server.body) + self.server.n_lost))
        self.end_headers()
        self.wfile.write(self.server.body)

    def log_message(self, *args):
        pass


@pytest.fixture(autouse=True)
def settings(tmp_path):
    # monkeypatch cannot undo a change to scanpy's settings.
    before = sc.settings.datasetdir, sc.settings.verbosity
    sc.settings.datasetdir = tmp_path / "cache"
    yield sc.settings
    sc.settings.datasetdir, sc.settings.verbosity = before


@pytest.fixture(autouse=True)
def server(tmp_path, monkeypatch):
    """Stand in for the download site, in every test, so that none can reach the real one."""
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.body = write(tmp_path / "served.h5ad", PUBLISHED).read_bytes()
        server.status = 200
        server.n_requests = 0
        server.n_lost = 0
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(_kang, "URL", f"http://127.0.0.1:{server.server_port}/kang.h5ad")
        monkeypatch.setattr(_kang, "SHA256", hashlib.sha256(server.body).hexdigest())
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_import_is_cheap():
    code = "import sys, tabcbm_sc.datasets; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert not {"scanpy", "pooch", "tensorflow", "keras"} & set(loaded.stdout.split())


def test_download_renames_and_is_cached(server, tmp_path):
    for _ in range(2):
        obs = datasets.kang2018().obs
        assert list(obs) == ["cell_type", "condition", "donor"]
        assert list(obs["condition"]) == ["ctrl", "stim"]
        assert (obs.dtypes == "category").all()
    assert server.n_requests == 1
    assert (tmp_path / "cache" / "kang_2018.h5ad").read_bytes() == server.body


def test_damaged_cache_is_replaced(tmp_path):
    datasets.kang2018()
    (tmp_path / "cache" / "kang_2018.h5ad").write_bytes(b"damaged")
    assert datasets.kang2018().n_obs == 2


def test_download_is_silent_at_verbosity_zero(settings, monkeypatch, capfd, caplog):
    settings.verbosity = 0
    monkeypatch.setattr(pooch.get_logger(), "handlers", [caplog.handler])
    datasets.kang2018()
    assert capfd.readouterr().err == caplog.text == ""


@pytest.mark.parametrize(
    ("fault", "value", "message"),
    [
        ("status", 404, r"(?s)Could not download.*404.*`path`"),
        ("n_lost", 100, "Could not download"),
        ("body", b"something else", "SHA-256"),
    ],
)
def test_bad_download_leaves_nothing(server, tmp_path, fault, value, message):
    setattr(server, fault, value)
    with pytest.raises(OSError, match=message):
        datasets.kang2018()
    assert not list((tmp_path / "cache").iterdir())


def test_subset(data_file, server):
    adata = datasets.kang2018(str(data_file("kang2018_ifnb.h5ad")))
    assert adata.shape == (2800, 14053)
    assert adata.obs[["cell_type", "condition", "donor"]].nunique().tolist() == [13, 2, 8]
    assert server.n_requests == 0


def test_missing_file(tmp_path):
    with pytest.raises(FileNotFoundError, match="Leave out `path`"):
        datasets.kang2018(tmp_path / "absent.h5ad")
    with pytest.raises(IsADirectoryError, match="folder"):
        datasets.kang2018(tmp_path)


def test_other_formats(tmp_path):
    (tmp_path / "text").write_text("a,b\n")
    with h5py.File(tmp_path / "hdf5", "w") as file:
        file.create_group("matrix").attrs.update({"encoding-type": "dict", "encoding-version": "0.1.0"})
    for name in ("text", "hdf5"):
        with pytest.raises(ValueError, match="Could not read"):
            datasets.kang2018(tmp_path / name)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"cell_type": ["B", "NK"]}, "lacks 'condition', 'donor'"),
        ({**PUBLISHED, "label": [0, 1]}, "'0', '1'"),
    ],
)
def test_other_data(tmp_path, columns, message):
    with pytest.raises(ValueError, match=f"not the Kang 2018 data.*{message}"):
        datasets.kang2018(write(tmp_path / "other.h5ad", columns))


def test_chunks_are_other_cells_of_one_tissue():
    first, second = (datasets.synth_scrna(n_obs=200, n_vars=300, chunk=chunk) for chunk in (0, 3))
    np.testing.assert_array_equal(first.varm["concept_factors"], second.varm["concept_factors"])
    assert not first.obs_names.isin(second.obs_names).any()
    assert (first.obs["cell_type"].to_numpy(str) != second.obs["cell_type"].to_numpy(str)).mean() > 0.5
    assert (first.obs["activity"].to_numpy() != second.obs["activity"].to_numpy()).any()
