"""Spread independent work over threads, or over the workers of a Dask client."""

import os
import sys
import threading
import warnings
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from functools import cache
from typing import TYPE_CHECKING

from threadpoolctl import ThreadpoolController

from .forks import avoid_inherited_openmp, is_fork

if TYPE_CHECKING:
    from distributed import Client


# Each thread holds a chunk in memory, and few disks feed more.
_MOST_THREADS = 8
# The thread through which a Dask client talks to its scheduler.
_CLIENT_THREAD = "IO loop"
# Whether this code runs as a task on a Dask worker.
in_task = ContextVar("in_task", default=False)


def dask_client() -> "Client | None":
    """The user's client, or ``None``. A task does its own work, since waiting for others could deadlock."""
    if "distributed" not in sys.modules or in_task.get():
        return None
    if is_fork() and not any(thread.name == _CLIENT_THREAD for thread in threading.enumerate()):
        return None  # the parent's client would never answer
    try:
        return sys.modules["distributed"].default_client()
    except ValueError:
        return None


def in_threads[Output](
    function: Callable[..., Output], *sequences: Sequence[object], most: int = _MOST_THREADS
) -> list[Output]:
    """Map on threads, or here if there is one item or this is a worker's task."""
    avoid_inherited_openmp()
    if in_task.get() or len(sequences[0]) < 2:
        return list(map(function, *sequences))
    n_threads = min(_n_cores(), most)
    # BLAS's own threads would spin on the cores that these need.
    with _blas().limit(limits=1), ThreadPoolExecutor(n_threads) as pool:
        return list(pool.map(function, *sequences))


def _n_cores() -> int:
    if hasattr(os, "sched_getaffinity"):  # those that this process may use, as under a batch scheduler
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def on_workers[Output](function: Callable[..., Output], *iterables: Iterable[object]) -> list[Output]:
    """Map on the client's workers if there is a client, and else here. Dask arrays arrive computed."""
    client = dask_client()
    if client is None:
        return list(map(function, *iterables))
    from dask import delayed

    # In the graph, unlike scattered data, the function and what it holds outlive any worker.
    shared = delayed(function, traverse=False)
    tasks = []
    for arguments in zip(*iterables, strict=True):
        lazy_arguments = [delayed(argument, traverse=False) for argument in arguments]
        tasks.append(delayed(_task)(shared, *lazy_arguments))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        return client.compute(tasks, sync=True)


def _task[Output](function: Callable[..., Output], *arguments: object) -> Output:
    token = in_task.set(True)
    try:
        return function(*arguments)
    finally:
        in_task.reset(token)
