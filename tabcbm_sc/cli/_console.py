"""Messages on stderr: one line each, in the words of the command line."""

import ast
import logging
import re
import shlex
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TextIO

from .._core.log import logger

# Messages quote Python's arguments in backticks. The user of a command is shown its options instead.
_SAME_NAME = (
    *("n_concepts", "sparsity", "layer", "use_raw", "mask_var", "gene_symbols", "preprocess", "n_runs"),
    *("known_concepts", "gene_sets", "align_to", "group_key", "batch_key", "within", "config"),
    *("min_confidence", "categorical", "special_values", "label", "id", "ignore", "metadata_id"),
    *("fdr", "covariates", "control", "regression", "key", "key_added", "overwrite", "as_is"),
    *("extra_concepts", "gene_set_mode", "n_genes", "include_genes", "exclude_genes"),
)
_FLAGS = {name: f"--{name.replace('_', '-')}" for name in _SAME_NAME} | {
    "label_key": "--label",
    "label_key=False": "--no-label",
    "rng": "--seed",
    "index": "--id",
    "obs_keys": "--ignore",
    "reference": "--model",
    "regression=False": "--no-regression",
    "reject=False": "--no-reject",
    "group_key=None": "--group-key none",
    "io.write_model": "tabcbm fit --model",
    "tl.tabcbm": "tabcbm fit",
    "tl.predict": "tabcbm predict",
}
# Advice that is followed in another way than in Python.
_PHRASES = {
    "make it missing": "pass it to --missing",
    "`as_is=True` to `pp.from_dataframe`": "--as-is",
    "a `mask_var` that is True for every feature": "--mask-var all",
    "a `mask_var` of them alone": "--mask-var COLUMN=VALUE, such as 'feature_types=Antibody Capture'",
    ", or leave it out by `mask_var`": " (in an .h5ad file, leave it out by --mask-var)",
}


def say(message: str) -> None:
    for phrase, option in _PHRASES.items():
        message = message.replace(phrase, option)
    show(printable(re.sub(r"`([^`]+)`", _as_option, message)), sys.stderr)


def _as_option(quoted: re.Match[str]) -> str:
    if quoted[1] in _FLAGS:
        return _FLAGS[quoted[1]]
    name, _, text = quoted[1].partition("=")
    try:
        flag = _FLAGS[name]
        value = ast.literal_eval(text)
    except (KeyError, ValueError, SyntaxError):
        return quoted[0]
    if value is True:
        return flag
    if value is None or value is False:
        return f"no {flag}"
    values = value if isinstance(value, list | tuple) else [value]
    return " ".join(f"{flag} {shlex.quote(str(one))}" for one in values)


def show(text: str, stream: TextIO | None = None) -> None:
    """Print, with escapes for the letters that the stream's encoding lacks."""
    stream = stream or sys.stdout
    encoding = stream.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)


def as_typed(text: str) -> str:
    """In an ASCII locale, Python leaves the accents of arguments and paths as undecoded bytes."""
    return text.encode("utf-8", "surrogateescape").decode("utf-8", "surrogateescape")


def printable(text: str) -> str:
    """One line without control characters, which a terminal would obey."""
    return "".join(letter if letter.isprintable() else " " for letter in as_typed(text)).strip()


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
