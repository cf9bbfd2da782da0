"""A forked child predicts, and its fit works or is refused. It never hangs."""

import multiprocessing
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import QUICK, fit, small_counts

import tabcbm_sc as tcb
from tabcbm_sc._core.parallel import dask_client, in_threads, on_workers

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="Forks are safe only on Linux"),
    pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning", "ignore:os.fork:RuntimeWarning"),
]
PATIENCE = 120  # seconds, after which a child counts as hung


def in_fork(function):
    """What the function returns or raises in a forked child."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)

    def answer():
        try:
            sender.send(function())
        except Exception as error:
            sender.send(error)

    child = context.Process(target=answer)
    child.start()
    sender.close()
    try:
        assert receiver.poll(PATIENCE), "The child hangs."
        return receiver.recv()
    finally:
        child.kill()
        child.join()


def is_refusal(answer):
    return isinstance(answer, RuntimeError) and 'get_context("spawn")' in str(answer)


def test_child_predicts(fitted):
    def scores():
        return tcb.tl.predict(small_counts(), fitted, copy=True).obsm["X_tabcbm"]

    expected = scores()
    np.testing.assert_array_equal(in_fork(scores), expected)


def test_child_has_threads_of_its_own():
    assert in_threads(abs, [-1, -2]) == [1, 2]
    assert in_fork(lambda: in_threads(abs, [-1, -2])) == [1, 2]


@pytest.mark.usefixtures("fitted")
@pytest.mark.parametrize(
    "train",
    [
        fit,
        lambda cells: tcb.tl.cross_validate(cells, "label", n_folds=2, config=QUICK),
        lambda cells: tcb.tl.propose_concepts(cells, "label", n_concepts=1),
    ],
)
def test_child_of_a_parent_that_fitted_is_refused(train):
    cells = small_counts()
    assert is_refusal(in_fork(lambda: train(cells)))


def test_child_leaves_its_parents_client_alone():
    distributed = pytest.importorskip("distributed")
    with distributed.Client(processes=False, n_workers=1, dashboard_address=None) as client:
        assert dask_client() is client
        assert in_fork(lambda: on_workers(abs, [-1, -2])) == [1, 2]


def fork_after_other_libraries():
    """In a new process, which leaves the backend to its children."""
    import keras
    from sklearn.metrics import pairwise_distances_argmin

    cells = small_counts()
    points = np.random.default_rng(0).random((2000, 20))

    def on_openmp():
        return len(pairwise_distances_argmin(points, points))

    def fit_after_own_use():
        keras.ops.ones(1)
        return fit(cells).n_obs, on_openmp()

    on_openmp()
    assert in_fork(fit_after_own_use) == (cells.n_obs, len(points))
    keras.ops.ones(1)
    assert is_refusal(in_fork(lambda: fit(cells)))


@pytest.mark.slow
def test_only_a_started_backend_stops_a_child():
    command = [sys.executable, "-c", "import test_forks; test_forks.fork_after_other_libraries()"]
    done = subprocess.run(command, cwd=Path(__file__).parent, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
