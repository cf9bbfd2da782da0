"""The Splatter backend. Tests named ``stand_in`` run real R and real rpy2, but not Splatter's own code."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from tabcbm_sc import datasets
from tabcbm_sc.datasets._simulate import splatter_backend

# The call that made the recording of Splatter 1.30.0.
RECORDED = {"n_obs": 300, "n_vars": 500, "n_types": 4, "identity_gene_fraction": 0.05}
RECORDED_PARAMS = {"seed": 1, "lib.loc": 7.64}


def simulate(params=None, **options):
    return datasets.synth_scrna(backend="splatter", splatter_params=params, **options)


def r_has(package):
    found = f'quit(status = !nzchar(system.file(package = "{package}")))'
    return subprocess.run(["Rscript", "-e", found]).returncode == 0


@pytest.fixture(scope="module")
def r():
    if not (shutil.which("Rscript") and find_spec("rpy2") and r_has("SingleCellExperiment")):
        stop = pytest.fail if os.environ.get("TABCBM_REQUIRE_TOOLS") else pytest.skip
        stop("needs R with SingleCellExperiment, and rpy2; .ci/install-system installs them")


@pytest.fixture(scope="module")
def library(r, tmp_path_factory):
    folder = tmp_path_factory.mktemp("r_library")
    source = Path(__file__).with_name("splatter_stand_in")
    options = ["--no-docs", "--no-test-load", "--no-byte-compile", f"--library={folder}"]
    subprocess.run(["R", "CMD", "INSTALL", *options, source], check=True, capture_output=True)
    return folder


@pytest.fixture
def stand_in(library, monkeypatch):
    monkeypatch.setenv("R_LIBS", str(library), prepend=os.pathsep)


def check_known_values(monkeypatch):
    splats = []
    redraw = splatter_backend.redraw_active
    monkeypatch.setattr(splatter_backend, "redraw_active", lambda *a: splats.append(a[0]) or redraw(*a))
    adata = simulate(RECORDED_PARAMS, **RECORDED)
    own = splats[0].counts
    active = adata.obs["activity"].to_numpy()
    assert (own.sum(), own.nnz) == (855_275, 55_753)
    assert adata.obs["cell_type"].value_counts(sort=False).tolist() == [72, 68, 88, 72]
    assert adata.varm["concept_masks"].sum(axis=0).tolist() == [27, 32, 28, 22, 25]
    np.testing.assert_array_equal((own != adata.X).getnnz(axis=1) > 0, active)
    # The genes' BCV factors are sqrt(df / chi-square(df)).
    chi_square = 22.087 / splats[0].population.bcv_factors ** 2
    assert (chi_square.mean(), chi_square.var()) == pytest.approx((22.087, 2 * 22.087), rel=0.15)


def test_real_splatter_gives_the_known_values(r, monkeypatch):
    if not r_has("splatter"):
        pytest.skip("Bioconductor's Splatter is not installed")
    check_known_values(monkeypatch)


@pytest.mark.slow
def test_stand_in_with_a_recording_of_splatter(stand_in, data_file, monkeypatch):
    monkeypatch.setenv("STAND_IN_RECORDING", str(data_file("../r/splatter_groups_small.rds")))
    check_known_values(monkeypatch)


@pytest.mark.slow
def test_stand_in_from_a_thread_with_batches_and_own_parameters(stand_in):
    options = {"n_obs": 1200, "n_vars": 300, "n_types": 11, "n_activities": 2}
    params = {
        "batchCells": np.array([700, 500]),
        "batch.facLoc": 1,
        "bcv.common": 0.05,
        "group.prob": [1] * 11,
        "de.prob": [0.01] * 10 + [0.3],
    }
    before = dict(os.environ)
    with pytest.warns(UserWarning, match="Splatter: group.prob"), ThreadPoolExecutor(1) as pool:
        adata = pool.submit(simulate, params, **options).result()
    assert dict(os.environ) == before
    assert "rpy2" not in sys.modules

    twin = datasets.synth_scrna(**options)
    masks = adata.varm["concept_masks"]
    assert (adata.shape, type(adata.X), adata.X.dtype) == (twin.shape, type(twin.X), twin.X.dtype)
    assert adata.obs.drop(columns="batch").dtypes.astype(str).equals(twin.obs.dtypes.astype(str))
    assert adata.obsm["concepts"].dtypes.equals(twin.obsm["concepts"].dtypes)
    assert adata.varm.keys() == twin.varm.keys()
    assert adata.obs["batch"].value_counts(sort=False).tolist() == [700, 500]
    assert masks[:, :11].sum(axis=0).argmax() == 10
    assert not masks[masks[:, 11:].any(axis=1), :11].any()

    x = adata.X.toarray()
    on = adata.obsm["concepts"]["activity_1"].to_numpy(bool)
    shares = x / x.sum(axis=1, keepdims=True)
    active = adata.obs["activity"].to_numpy()
    assert shares[on][:, masks[:, 11]].mean() > 1.3 * shares[~on][:, masks[:, 11]].mean()
    # Redrawn cells keep their batch's effect and the user's dispersion.
    second = (adata.obs["batch"] == "batch_2").to_numpy()
    plain = ~masks.any(axis=1) & (x.mean(axis=0) > 5)
    effects = [
        np.log(shares[one & second].mean(0)[plain] / shares[one & ~second].mean(0)[plain])
        for one in (active, ~active)
    ]
    assert np.corrcoef(effects)[0, 1] > 0.95
    spreads = [
        np.median(shares[one & second][:, plain].std(0) / shares[one & second][:, plain].mean(0))
        for one in (active, ~active)
    ]
    assert spreads[0] == pytest.approx(spreads[1], rel=0.2)


@pytest.mark.slow
def test_stand_in_error_names_the_parameter(stand_in):
    with pytest.raises(ValueError, match=r"Splatter 0\.0\.1 stopped: .*'group_prob' is not a slot"):
        simulate({"group_prob": [0.5, 0.5]})


@pytest.mark.slow
def test_stand_in_without_an_assay_is_refused_with_its_version(stand_in, monkeypatch):
    monkeypatch.setenv("STAND_IN_WITHOUT", "BCV")
    with pytest.raises(ValueError, match=r"Splatter 0\.0\.1 stopped: .*has no BCV"):
        simulate(n_obs=10, n_vars=20, n_types=1, n_activities=0)


def test_missing_splatter(r):
    if r_has("splatter"):
        pytest.skip("Bioconductor's Splatter is installed")
    with pytest.raises(ImportError, match=r"no Splatter.*BiocManager::install"):
        simulate()


def test_missing_r(r, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("R_HOME", raising=False)
    with pytest.raises(ImportError, match="R was not found"):
        simulate()


def with_files(folder, monkeypatch, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    monkeypatch.setenv("PYTHONPATH", str(folder))


def test_missing_rpy2(monkeypatch, tmp_path):
    hide = "import importlib.metadata as m\nm.Distribution.discover = lambda **_: iter(())"
    with_files(tmp_path, monkeypatch, {"sitecustomize.py": hide})
    with pytest.raises(ImportError, match=r"rpy2 is not installed.*pip install rpy2"):
        simulate()


@pytest.mark.parametrize(
    ("robjects", "error", "message"),
    [
        ("raise Exception('symbol R_getVar not found')", ImportError, r"rpy2 9\.0 .*R_getVar.*too new"),
        ("import os; os._exit(3)", RuntimeError, "ended with status 3"),
    ],
)
def test_mock_of_an_rpy2_that_cannot_start(monkeypatch, tmp_path, robjects, error, message):
    files = {
        "rpy2-9.0.dist-info/METADATA": "Name: rpy2\nVersion: 9.0",
        "rpy2/__init__.py": "",
        "rpy2/situation.py": "get_r_home = lambda: '.'",
        "rpy2/robjects.py": robjects,
    }
    with_files(tmp_path, monkeypatch, files)
    with pytest.raises(error, match=message):
        simulate()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"backend": "r"}, "`backend` must be one of"),
        ({"backend": "numpy", "splatter_params": {"seed": 1}}, "needs `backend='splatter'`"),
        ({"splatter_params": [1]}, "must be a dict"),
        ({"splatter_params": {"de.prob": [0.1, 0.2]}}, "each of the 10 types"),
        ({"splatter_params": {"de.facLoc": None}}, "'de.facLoc' must be numbers"),
        ({"splatter_params": {"group.prob": []}}, "'group.prob' must be numbers"),
        ({"splatter_params": {"dropout.type": "experiment"}}, "n_activities=0"),
    ],
)
def test_bad_arguments_are_refused_before_r_starts(monkeypatch, options, message):
    monkeypatch.setattr(splatter_backend, "_run", None)
    with pytest.raises((TypeError, ValueError), match=message):
        datasets.synth_scrna(**{"backend": "splatter", **options})
