"""Spread independent work over threads, or over the workers of a Dask client."""

import os
import sys
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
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
# Whether this code runs as a task: on a Dask worker, or through `as_tasks`.
in_task = ContextVar("in_task", default=False)
# Set once nobody waits for this task's result.
_abandoned: ContextVar[threading.Event | None] = ContextVar("abandoned", default=None)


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


def in_threads[Output](function: Callable[..., Output], *sequences: Sequence[object]) -> list[Output]:
    """Map short calls on threads, or here if there is one item or this is a task."""
    if _stays_here(sequences):
        return list(map(function, *sequences))
    with _pool(_MOST_THREADS) as pool:
        return list(pool.map(function, *sequences))


def as_tasks[Output](
    function: Callable[..., Output], *sequences: Sequence[object], most: int
) -> list[Output]:
    """Map long calls on threads. After an error or an interrupt, they end at ``stop_if_abandoned``."""
    if _stays_here(sequences):
        return list(map(function, *sequences))
    abandoned = threading.Event()

    def run(*arguments: object) -> Output:
        _abandoned.set(abandoned)
        stop_if_abandoned()
        return _task(function, *arguments)

    # The filters are the whole process's, and threads that change them restore them in any order.
    with warnings.catch_warnings(), _pool(most) as pool:
        try:
            tasks = [pool.submit(copy_context().run, run, *one) for one in zip(*sequences, strict=True)]
            for task in as_completed(tasks):
                task.result()  # raises its error
        finally:
            abandoned.set()
    return [task.result() for task in tasks]


def stop_if_abandoned() -> None:
    abandoned = _abandoned.get()
    if abandoned is not None and abandoned.is_set():
        raise CancelledError


def _stays_here(sequences: tuple[Sequence[object], ...]) -> bool:
    avoid_inherited_openmp()
    return in_task.get() or len(sequences[0]) < 2


@contextmanager
def _pool(most: int) -> Iterator[ThreadPoolExecutor]:
    # BLAS's own threads would spin on the cores that these need.
    with _blas().limit(limits=1), ThreadPoolExecutor(min(_n_cores(), most)) as pool:
        yield pool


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
