"""Fits side by side on the CPU, and the graphs that they run."""

import os
import subprocess
import sys
import threading
import warnings
from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
from helpers import fit, small_counts

import tabcbm_sc as tcb
from tabcbm_sc._core import parallel
from tabcbm_sc._fit import stages
from tabcbm_sc._network import loop, shortlists
from tabcbm_sc._network.weights import each_weight


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setattr(parallel, "_n_cores", lambda: 2)


def test_an_error_ends_the_other_tasks():
    both_run = threading.Barrier(2, timeout=30)
    ended = []

    def task(fails):
        both_run.wait()
        if fails:
            raise KeyError("this one")
        try:
            for _ in range(3000):
                parallel.stop_if_abandoned()
                threading.Event().wait(0.01)
        except parallel.CancelledError:
            ended.append(True)
            raise

    with pytest.raises(KeyError, match="this one"):
        parallel.as_tasks(task, [False, True], most=2)
    assert ended == [True]


def test_tasks_leave_the_filters_of_warnings_alone():
    before = list(warnings.filters)
    parallel.as_tasks(warnings.simplefilter, ["ignore", "always"], most=2)
    assert warnings.filters == before


@pytest.mark.slow
def test_results_do_not_depend_on_which_fit_runs_first(monkeypatch):
    def results():
        table = tcb.datasets.synth_nonlin(n_obs=600)[:, :12].copy()
        scores = [
            fit(table, n_concepts="auto").obsm["X_tabcbm"],
            fit(small_counts(), n_runs=2).obsm["X_tabcbm"],
        ]
        return [pd.DataFrame(one) for one in scores]

    side_by_side = results()
    monkeypatch.setattr(parallel, "_n_cores", lambda: 1)
    for ours, theirs in zip(side_by_side, results(), strict=True):
        pd.testing.assert_frame_equal(ours, theirs, check_exact=True)


def test_shortlists_train_as_the_whole_kernel_does(monkeypatch):
    started = []
    monkeypatch.setattr(stages, "train", lambda *given: (started.append(given), (given[0], []))[1])
    fit(small_counts())
    weights, rows, held, stage, rng, journal = started[0]
    trained = []
    for cost, is_used in ((0, True), (np.inf, False)):
        monkeypatch.setattr(shortlists, "_COST_OF_PICKING", cost)
        lists = shortlists.Shortlists.of(weights)
        assert (lists is not None and len(lists.sources) < rows["x"].shape[1]) == is_used
        trained.append(loop.train(weights, rows, held, stage, deepcopy(rng), journal)[0])
    assert np.abs(trained[0]["linear"]["kernel"] - weights["linear"]["kernel"]).max() > 0.01
    for short, whole in zip(*map(each_weight, trained), strict=True):
        np.testing.assert_allclose(short.array, whole.array, atol=1e-3)


@pytest.mark.slow
def test_a_fit_is_silent_and_leaves_tensorflows_threads_to_the_user():
    program = """
import sys, scanpy, tensorflow as tf, tabcbm_sc as tcb
scanpy.settings.verbosity = 0
print("imported", file=sys.stderr, flush=True)
tcb.tl.tabcbm(tcb.datasets.synth_scrna(n_obs=500, n_vars=400, n_types=3), "label", config=tcb.Config(steps=4))
print(tf.config.threading.get_intra_op_parallelism_threads())
"""
    environment = os.environ | {"TF_CPP_MIN_LOG_LEVEL": "0"}
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, env=environment)
    assert done.stdout == "0\n"
    assert done.stderr.endswith("imported\n")
