"""Keep text in the files that we write from running as a formula when a spreadsheet opens them."""

import re

# A sign that starts a formula, also in its full-width form or after spaces; a tab or line break, which
# some spreadsheets drop; or a quote, which in a file without quoting opens a field that could hold one.
_ACTIVE_START = re.compile(r"""[\t\r\n]|\s*[=+\-@＝＋－＠"]""")
_SIGNED_NUMBER = re.compile(r"[+-](?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")


def escape_formula(text: str) -> str:
    """Put an apostrophe before text that could run. Numbers, and text that has one already, stay."""
    if _ACTIVE_START.match(text) and not _SIGNED_NUMBER.fullmatch(text):
        return f"'{text}"
    return text
