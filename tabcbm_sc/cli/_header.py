"""Find the columns that the options name."""

from argparse import Namespace
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from unicodedata import normalize

import pandas as pd

from .._core.args import listing
from .._data.labels import LISTED_COLUMNS
from ._fields import ROW_NAMES
from ._source import Source

GROUP_OPTIONS = ("group_key", "batch_key", "within")
OBS_OPTIONS = ("known_concepts", "align_to", *GROUP_OPTIONS, "covariates")
_COLUMN_OPTIONS = ("label", *OBS_OPTIONS, "id", "ignore", "categorical")
# With the wrong separator, a whole header is one name.
_MOST_NAME_LETTERS = 60


def named_columns(args: Namespace) -> dict[str, list[str]]:
    """By option. ``predict`` has only some of them."""
    named = {option: getattr(args, option, []) for option in _COLUMN_OPTIONS}
    if named["group_key"] in (["none"], ["auto"]):
        del named["group_key"]
    return named


def column_names(path: Path, header: Iterable[object], wanted: set[str]) -> list[str]:
    """A name that differs from an absent wanted one only in its spelling becomes that one."""
    written = pd.Index([str(name) or ROW_NAMES for name in header])
    absent = {_folded(name): name for name in sorted(wanted) if name not in written}
    names = pd.Index([name if name in wanted else absent.get(_folded(name), name) for name in written])
    if names.has_duplicates:
        repeated = names[names.duplicated()].unique()
        raise ValueError(
            f"The header of {path} has {listing(repeated)} more than once. "
            "Give each column a name of its own."
        )
    return names.tolist()


def _folded(name: str) -> str:
    """Letter case, the encoding of an accent and a space for "_" make no difference."""
    return normalize("NFC", name).casefold().replace(" ", "_")


def refuse_absent(named: Mapping[str, list[str]], header: Collection[str], source: Source) -> None:
    for option, names in named.items():
        if absent := [name for name in names if name not in header]:
            raise ValueError(
                f"`{option}`: {source.path} has no column {listing(absent)}. {header_hint(header, source)}"
            )


def header_hint(header: Collection[str], source: Source) -> str:
    names = listing((name[:_MOST_NAME_LETTERS] for name in header), most=LISTED_COLUMNS)
    if len(header) == 1:
        return f"Its only column is {names}. {source.hint}"
    has_separator = any(";" in name or "\t" in name for name in header)
    return f"Its header has {names}. {source.hint}" if has_separator else f"Its header has {names}."


def rename_for_h5ad(obs: pd.DataFrame, args: Namespace) -> pd.DataFrame:
    """Change the names that an h5ad file cannot store, both in obs and in the options."""
    stored = {name: "index_" if name == "_index" else name.replace("/", "_") for name in obs}
    if len(set(stored.values())) < len(stored):
        raise ValueError("Two columns differ only in '/' and '_', which an h5ad file cannot tell apart.")
    for option in ("label", *OBS_OPTIONS, "id"):
        if option in args:
            renamed = [stored.get(name, name) for name in getattr(args, option)]
            setattr(args, option, renamed)
    return obs.rename(columns=stored)
