"""A forked process inherits its parent's thread pools without their threads, so work given to one hangs.

R's ``mclapply`` forks without running Python's hooks, and the parent may never have imported this package.
So a fork is recognised afterwards, from inside the child.
"""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path

from threadpoolctl import ThreadpoolController

_IMPORTED_IN = os.getpid()
_PROCESS = Path("/proc/self")  # Linux only
# Among the fields of `stat` after the process's name, the kernel's flags, and their bit PF_FORKNOEXEC.
_FLAGS_FIELD = 6
_FORKED_WITHOUT_EXEC = 0x40


def is_fork() -> bool:
    if os.getpid() != _IMPORTED_IN:
        return True
    try:
        status = (_PROCESS / "stat").read_bytes()
    except OSError:
        return False
    fields = status.rpartition(b")")[2].split()
    return bool(int(fields[_FLAGS_FIELD]) & _FORKED_WITHOUT_EXEC)


def has_native_thread(prefix: bytes) -> bool:
    """Whether a thread of this process is known to have such a name."""
    for name in _PROCESS.glob("task/*/comm"):
        with suppress(OSError):  # it has just ended
            if name.read_bytes().startswith(prefix):
                return True
    return False


def avoid_inherited_openmp() -> None:
    """In a fork, keep GNU OpenMP to one thread, which needs no pool. scikit-learn and some BLAS run on it."""
    _limit_openmp(os.getpid())


@cache
def _limit_openmp(_process: int) -> None:
    if is_fork():
        ThreadpoolController().select(prefix="libgomp").limit(limits=1)
