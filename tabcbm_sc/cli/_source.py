"""A table file, and what the options say about its layout."""

from argparse import Namespace
from pathlib import Path
from typing import NamedTuple, Self

_INPUT_HINT = (
    "If the file has another separator, title lines above its header, or an encoding other than UTF-8, "
    "say so: --sep ';' (with --decimal ','), --skip-rows N, --encoding cp1252 or utf-16."
)
_SHEET_HINT = "If the sheet has title rows above its header, pass --skip-rows N."
# The options for a layout describe INPUT alone.
_METADATA_HINT = "Save it with its header in the first row and without title lines, and text as UTF-8."


class Source(NamedTuple):
    path: Path
    hint: str  # what to do about a layout that cannot be read
    sheet_option: str
    sheet: str | None
    sep: str | None = None
    encoding: str | None = None
    skip_rows: int = 0
    may_have_one_name: bool = False  # above rows of two fields; in INPUT that is likelier a title

    @classmethod
    def of_input(cls, args: Namespace) -> Self:
        hint = _SHEET_HINT if args.input.suffix.lower() == ".xlsx" else _INPUT_HINT
        return cls(args.input, hint, "--sheet", args.sheet, args.sep, args.encoding, args.skip_rows or 0)

    @classmethod
    def of_metadata(cls, args: Namespace) -> Self:
        return cls(
            args.metadata, _METADATA_HINT, "--metadata-sheet", args.metadata_sheet, may_have_one_name=True
        )
