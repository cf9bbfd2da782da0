"""Keep the names of classes, donors and batches as they are written, where they look like other things."""

from argparse import Namespace
from collections.abc import Collection, Container

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from .._core.args import listing
from .._core.log import announce
from .._data.labels import CONVENTIONAL, MOST_NUMBERED_CLASSES, odd_number
from .._data.spellings import NUMBER
from ._values import trimmed

ASK_FOR_LABEL = "Name the column to explain with --label, or pass --no-label to find programs without one."
# These mean missing in some files and are a class in others: North America, not applicable, a null allele.
_DOUBTFUL = ("NA", "N/A", "n/a", "NULL", "null")
# As in EU and APAC, beside which NA is one more.
_CODE = r"[A-Z]{2,5}"
# Beyond this a float cannot tell neighbouring whole numbers apart.
_LARGEST_EXACT = 2**53


def keep_names(table: pd.DataFrame, fields: pa.Table, args: Namespace, groups: Collection[str]) -> None:
    """Correct the label and the ``groups`` in ``table``, which is ``fields`` with types."""
    labels = label_columns(args, table)
    for name in table.columns.intersection([*labels, *groups]):
        if name in (*args.id, *args.ignore):  # they are as written already
            continue
        written = pd.Series(trimmed(fields[name], pa.array(["", *args.missing])).to_numpy(), name=name)
        if table[name].dtype.kind == "f":
            written = written.mask(table[name].isna())
            is_sure = name not in labels or len(labels) > 1 or args.regression is False
            if not (name in labels and args.regression) and _are_names(table[name], written, is_sure=is_sure):
                table[name] = written
        elif pd.api.types.infer_dtype(table[name]) == "string":
            is_class = _doubtful_classes(written, table, fields, args, is_label=name in labels)
            table[name] = table[name].mask(is_class, written)


def label_columns(args: Namespace, table: Container[str]) -> list[str]:
    """Those that a fit explains."""
    if args.command != "fit" or args.no_label:
        return []
    return args.label or [name for name in CONVENTIONAL if name in table][:1]


def _are_names(numbers: pd.Series, written: pd.Series, *, is_sure: bool) -> bool:
    """Whole numbers stay numbers, so that 3 and 3.0 are one class."""
    if not (numbers % 1).any():
        return bool(numbers.abs().max() >= _LARGEST_EXACT)
    n_numbers = numbers.nunique()
    if is_sure or n_numbers <= 2:
        return True
    if n_numbers < written.nunique() <= MOST_NUMBERED_CLASSES:
        by_number = written.groupby(numbers).unique()
        twins = listing(max(by_number, key=len))
        announce(f"{written.name!r} has {twins}, so it holds names. If it is a quantity, pass --regression.")
        return True
    return False


def _doubtful_classes(
    written: pd.Series, table: pd.DataFrame, fields: pa.Table, args: Namespace, *, is_label: bool
) -> pd.Series:
    """Marks the rows in which a word for "missing" is a name."""
    is_doubtful = written.isin(_DOUBTFUL)
    if not is_doubtful.any():
        return is_doubtful
    name = written.name
    found = written[is_doubtful].unique().tolist()
    others = pd.Series(table[name].dropna().unique())
    if others.str.fullmatch(NUMBER).all():
        return is_doubtful & False
    if name in getattr(args, "categorical", ()):
        return is_doubtful
    looks_like_class = bool(others.str.fullmatch(_CODE).all())
    if is_label and looks_like_class == _marks_missing_numbers(found, table, fields):
        raise ValueError(
            f"Column {name!r} has {listing(found)} in {is_doubtful.sum():,} rows, which may be a class or "
            f"mean missing. Pass --categorical {name!r} for a class, or else --missing {found[0]}."
        )
    if looks_like_class:
        announce(f"{listing(found)} in {name!r} is a name. If it means missing, pass --missing {found[0]}.")
    else:
        announce(f"{listing(found)} in {name!r} means missing.")
    return is_doubtful & looks_like_class


def _marks_missing_numbers(spellings: list[str], table: pd.DataFrame, fields: pa.Table) -> bool:
    with_gaps = (name for name, column in table.items() if column.dtype.kind == "f" and column.hasnans)
    return any(pc.any(pc.is_in(fields[name], pa.array(spellings))).as_py() for name in with_gaps)


def refuse_numbers_as_text(table: pd.DataFrame, args: Namespace) -> None:
    """A label or a covariate with a decimal comma, a unit or a stray word would become categories."""
    if args.command != "fit":
        return
    labels = [] if args.regression is False else label_columns(args, table)
    quantities = [*args.covariates, *args.align_to, *args.known_concepts]
    for name in table.columns.intersection([*labels, *quantities]).difference(args.categorical):
        if pd.api.types.infer_dtype(table[name]) != "string":
            continue
        spellings = pd.Series(table[name].dropna().unique())
        if (odd := odd_number(spellings, is_likely=name in quantities)) is not None:
            raise ValueError(
                f"Column {name!r} holds numbers as text, such as {odd!r}. Pass "
                "--decimal ',' for a decimal comma or --missing for a word that means missing, or write "
                f"plain numbers. If these are categories, pass --categorical {name!r}."
            )
