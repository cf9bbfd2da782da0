"""Messages to the user, at scanpy's verbosity."""

import logging
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

logger = logging.getLogger("tabcbm_sc")
_PACKAGE = str(Path(__file__).parents[1])
# Levels of `scanpy.settings.verbosity`. The first is its default.
WARNINGS = 1
_INFO = 2


def verbosity() -> int:
    if logger.level > logging.WARNING:  # silenced, as by `--quiet`
        return 0
    # Importing scanpy takes seconds, and until someone does, its setting is the default.
    scanpy = sys.modules.get("scanpy")
    return WARNINGS if scanpy is None else int(scanpy.settings.verbosity)


def announce(message: str) -> None:
    """Report a choice made for the user."""
    # The lowest level that Python shows when logging is not configured.
    if verbosity() >= WARNINGS:
        logger.warning(message)


@contextmanager
def silenced() -> Iterator[None]:
    """Hold back the messages, but not the warnings, of a step that repeats an earlier one."""
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)


def info(message: str) -> None:
    if verbosity() >= _INFO:
        announce(message)


def warn(message: str) -> None:
    """Raise a warning that points at the user's call."""
    warnings.warn(message, UserWarning, skip_file_prefixes=(_PACKAGE,))
