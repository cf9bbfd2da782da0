"""Messages on stderr: one line each, in the words of the command line."""

import logging
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from .._core.log import logger

# Messages quote Python's arguments in backticks. The user of a command is shown its options instead.
_SAME_NAME = (
    *("n_concepts", "sparsity", "layer", "use_raw", "mask_var", "gene_symbols", "preprocess", "n_runs"),
    *("known_concepts", "gene_sets", "align_to", "group_key", "batch_key", "within", "config"),
    *("min_confidence", "categorical", "special_values", "label", "id", "ignore"),
    *("fdr", "covariates", "control", "regression"),
)
_FLAGS = {name: f"--{name.replace('_', '-')}" for name in _SAME_NAME} | {
    "label_key": "--label",
    "key_added": "--key",
    "rng": "--seed",
    "index": "--id",
    "obs_keys": "--ignore",
    "use_raw=True": "--use-raw",
    "regression=True": "--regression",
    "regression=False": "--no-regression",
    "group_key=None": "--group-key none",
    "io.write_model": "tabcbm fit --model",
    "tl.tabcbm": "tabcbm fit",
}


def say(message: str) -> None:
    message = re.sub(r"`([^`]+)`", lambda found: _FLAGS.get(found[1], found[0]), message)
    print(printable(message), file=sys.stderr)


def printable(text: str) -> str:
    """One line without control characters, which a terminal would obey."""
    return "".join(letter if letter.isprintable() else " " for letter in text).strip()


class _Lines(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    say(f"tabcbm: warning: {message}")


@contextmanager
def console(*, quiet: bool) -> Iterator[None]:
    with warnings.catch_warnings(), ExitStack() as undo:
        warnings.simplefilter("default")
        # These speak to the authors of code, not to the user of a command.
        for category in (DeprecationWarning, PendingDeprecationWarning, FutureWarning, ResourceWarning):
            warnings.simplefilter("ignore", category)
        warnings.showwarning = _show_warning
        handler = _Lines()
        logger.addHandler(handler)
        undo.callback(logger.removeHandler, handler)
        if quiet:
            undo.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.ERROR)
        yield
