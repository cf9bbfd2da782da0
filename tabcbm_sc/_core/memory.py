"""Keep a process's memory near what it holds."""

import ctypes
import platform


def release_freed_memory() -> None:
    """Call before making large arrays. glibc keeps what threads have freed, which adds up."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
