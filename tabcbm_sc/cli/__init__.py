"""The ``tabcbm`` command."""

import gc
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from ._console import console, say
from ._parser import parse

# The status that shells give a command that Ctrl-C ended.
_INTERRUPTED = 130
# Imports make a million objects and hardly any garbage, which Python would search again and again.
_OBJECTS_BETWEEN_COLLECTIONS = 2_000_000


def run() -> NoReturn:
    """As a process of its own."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    status = main()
    gc.freeze()  # or the exit would search them once more
    sys.exit(status)


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    args = parse(sys.argv[1:] if argv is None else argv)
    try:
        with console(quiet=args.quiet):
            # NumPy, AnnData and Keras take seconds to load, which `--help` should not wait for.
            command = import_module(f"._{args.command}", __name__)
            command.run(args)
    except KeyboardInterrupt:
        say("tabcbm: interrupted")
        return _INTERRUPTED
    except Exception as error:
        if args.debug:
            raise
        is_expected = isinstance(error, ValueError | TypeError | OSError)
        detail = "" if is_expected else f" ({type(error).__name__}; --debug shows where)"
        say(f"tabcbm: error: {error}{detail}")
        return 1
    return 0
