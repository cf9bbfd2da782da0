"""Spread independent work over threads, or over the workers of a Dask client."""

import os
import sys
import warnings
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

Result = TypeVar("Result")

# Each thread holds a chunk in memory, and few disks feed more.
_MOST_THREADS = 8
in_task = ContextVar("in_task", default=False)


def dask_client() -> Any:
    """The user's client, or ``None``. A task does its own work, since waiting for others could deadlock."""
    if "distributed" not in sys.modules or in_task.get():
        return None
    try:
        return sys.modules["distributed"].default_client()
    except ValueError:
        return None


def in_threads(function: Callable[..., Result], *sequences: Sequence[Any]) -> list[Result]:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    if in_task.get() or len(sequences[0]) < 2:
        return list(map(function, *sequences))
    # BLAS's own threads would spin on the cores that these need.
    with _blas().limit(limits=1), ThreadPoolExecutor(min(cores or 1, _MOST_THREADS)) as pool:
        return list(pool.map(function, *sequences))


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def on_workers(function: Callable[..., Result], *iterables: Iterable[Any]) -> list[Result]:
    """Map on the client's workers if there is a client, and else here. Dask arrays arrive computed."""
    if (client := dask_client()) is None:
        return list(map(function, *iterables))
    from dask import delayed

    # In the graph, unlike scattered data, the function and what it holds outlive any worker.
    shared = delayed(function, traverse=False)
    tasks = [
        delayed(_task)(shared, *(delayed(one, traverse=False) for one in arguments))
        for arguments in zip(*iterables, strict=True)
    ]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        return client.compute(tasks, sync=True)


def _task(function: Callable[..., Result], *arguments: Any) -> Result:
    token = in_task.set(True)
    try:
        return function(*arguments)
    finally:
        in_task.reset(token)
