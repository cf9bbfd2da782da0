"""Wherever the matrix lies and whoever computes, the result is the same."""

import os
import signal
import threading
import time
import warnings

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from helpers import QUICK, fit, small_counts
from scipy import sparse

import tabcbm_sc as tcb
from tabcbm_sc._data import storage


@pytest.fixture(autouse=True)
def _small_chunks(monkeypatch):
    monkeypatch.setattr(storage, "_CHUNK_ROWS", 130)
    monkeypatch.setattr(storage, "_BY_COLUMN_ROWS", 400)


def assert_same_fit(adata, expected):
    assert adata.obs["tabcbm_fit"].iloc[0] == expected.obs["tabcbm_fit"].iloc[0]  # a hash of the weights
    assert_same_up_to_rounding(adata, expected)


def assert_same_up_to_rounding(adata, expected):
    """BLAS adds up in another order with another number of threads, and a worker has one."""
    np.testing.assert_array_equal(adata.varm["tabcbm_masks"] >= 0.5, expected.varm["tabcbm_masks"] >= 0.5)
    np.testing.assert_allclose(adata.obsm["X_tabcbm"], expected.obsm["X_tabcbm"], atol=1e-5)
    assert list(adata.obs["tabcbm_pred"]) == list(expected.obs["tabcbm_pred"])


def stored(folder, form, suffix):
    adata = small_counts()
    path = folder / f"cells.{suffix}"
    adata.X = form(adata.X)
    if suffix == "zarr":
        with warnings.catch_warnings(action="ignore"):  # anndata announces its next defaults
            adata.write_zarr(path)
    else:
        adata.write_h5ad(path)
    return path


FORMS = {"csr": sparse.csr_matrix, "csc": sparse.csc_matrix, "dense": lambda x: x.toarray()}


@pytest.mark.parametrize("form", FORMS)
def test_backed_file_is_never_loaded_whole(form, tmp_path, fitted, monkeypatch):
    adata = ad.read_h5ad(stored(tmp_path, FORMS[form], "h5ad"), backed="r")
    heights = []
    read = storage.read_span
    monkeypatch.setattr(
        storage, "read_span", lambda values, span: heights.append(len(span)) or read(values, span)
    )
    assert_same_fit(fit(adata), fitted)
    assert adata.isbacked
    assert max(heights) <= 400 < adata.n_obs
    adata.file.close()


@pytest.mark.parametrize(("form", "suffix"), [("csr", "zarr"), ("dense", "zarr"), ("csc", "h5ad")])
def test_lazy_store(form, suffix, tmp_path, fitted):
    path = stored(tmp_path, FORMS[form], suffix)
    adata = fit(ad.experimental.read_lazy(path))
    assert_same_fit(adata, fitted)
    assert hasattr(adata.X, "dask")
    assert tcb.get.scores_df(adata).shape == fitted.obsm["X_tabcbm"].shape
    query = ad.experimental.read_lazy(path)
    tcb.tl.predict(query, fitted, reject=False)
    assert_same_fit(query, fitted)


def test_no_dask_block_is_computed_twice_in_a_pass():
    import dask.array

    values = dask.array.zeros((1000, 3), chunks=(300, 3))
    assert [len(span) for span in storage.spans(values, None)] == [300, 300, 300, 100]


def test_rare_class_keeps_its_cells_in_a_bounded_sample():
    adata = small_counts()
    rare = adata.obs["label"] == adata.obs["label"].iloc[0]
    adata = adata[~rare | (rare.cumsum() <= 20)].copy()
    fit(adata, config=tcb.Config(steps=QUICK.steps, max_rows=200))
    assert adata.uns["tabcbm"]["metrics"]["n_train"] == 200
    rare = adata.obs[adata.obs["label"] == adata.obs["label"].iloc[0]]
    assert (rare["tabcbm_pred"].astype(str) == rare["label"].astype(str)).mean() > 0.8


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.slow
def test_cluster_matches_one_process_even_if_a_worker_dies(tmp_path, fitted):
    from dask.array import from_array
    from distributed import Client, get_task_stream

    def validate():
        return tcb.tl.cross_validate(small_counts(), "label", n_folds=2, n_concepts=4, config=QUICK)

    def kill_a_busy_worker():
        while True:
            busy = [worker for worker, tasks in client.processing().items() if tasks]
            if busy:
                break
            time.sleep(0.01)
        os.kill(pids[busy[0]], signal.SIGKILL)

    runs = fit(small_counts(), n_runs=3)
    folds = validate()
    adata = ad.read_h5ad(stored(tmp_path, sparse.csr_matrix, "h5ad"), backed="r")
    with Client(n_workers=2, threads_per_worker=1, dashboard_address=None, silence_logs=50) as client:
        pids = client.run(os.getpid)
        killer = threading.Thread(target=kill_a_busy_worker, daemon=True)
        killer.start()
        assert_same_up_to_rounding(fit(small_counts(), n_runs=3), runs)
        killer.join(1)
        assert set(client.run(os.getpid).values()) != set(pids.values())
        pd.testing.assert_frame_equal(validate(), folds, atol=1e-4)
        with get_task_stream(client) as stream:
            assert_same_fit(fit(adata), fitted)
        assert sum("task" in str(task["key"]) for task in stream.data) >= 2
        query = small_counts()
        query.X = from_array(sparse.csr_matrix(query.X).toarray(), chunks=(300, -1)).persist()
        tcb.tl.predict(query, fitted)
        np.testing.assert_allclose(query.obsm["X_tabcbm"], fitted.obsm["X_tabcbm"], atol=1e-4)
    adata.file.close()
