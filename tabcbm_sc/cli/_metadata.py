"""Join a table of labels and other annotations to the cells or rows of the input, by name."""

from argparse import Namespace
from collections.abc import Callable, Collection, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from .._core.args import listing
from .._core.log import announce
from .._data.spellings import NUMBER
from ._fields import ROW_NAMES, read_fields
from ._header import column_names, named_columns, refuse_absent
from ._names import keep_names, refuse_numbers_as_text
from ._paths import TABLES
from ._source import Source
from ._values import matches, typed

# Two runs share some barcodes by chance. Of the shorter list of names, this share must be in the other.
_LEAST_MATCHED = 0.5
# A column of names shows itself within this many rows, which spares respelling all the others.
_PROBE_ROWS = 1000
_FRACTION = r"-?\d+\.\d+"
# They show how two sets of names differ.
_N_EXAMPLES = 3


def _as_written(names: pd.Index) -> pd.Index:
    return names.str.strip().str.normalize("NFC")


def _as_in_r(names: pd.Index) -> pd.Index:
    """R makes AAAC.1 of a column named AAAC-1, and X7 of 7."""
    dotted = _as_written(names).str.replace(r"[^\w.]", ".", regex=True)
    return dotted.str.replace(r"^X(?=[\d_.])", "", regex=True)


def _without_well(names: pd.Index) -> pd.Index:
    """Seurat can drop the -1 that Cell Ranger gives every barcode of a run."""
    return _as_in_r(names).str.replace(r"(?<=[ACGT]{8})\.1$", "", regex=True)


_SPELLINGS: tuple[Callable[[pd.Index], pd.Index], ...] = (_as_written, _as_in_r, _without_well)


class Metadata:
    def __init__(self, args: Namespace) -> None:
        path = args.metadata
        if not path.name.lower().removesuffix(".gz").endswith(TABLES):
            raise ValueError(f"--metadata must be a table, one of {', '.join(TABLES)}, not {path}.")
        self._args = args
        self._source = Source.of_metadata(args)
        fields = read_fields(self._source)
        wanted = {name for names in named_columns(args).values() for name in names}
        self._fields = fields.rename_columns(column_names(path, fields.column_names, wanted))
        self._keys = self._candidate_keys()

    def _candidate_keys(self) -> dict[str, pd.Index]:
        """The columns that could hold names, which are no measurements and seldom repeat."""
        if (given := self._args.metadata_id) is not None:
            refuse_absent({"metadata_id": [given]}, self._fields.column_names, self._source)
            return {given: pd.Index(self._fields[given].to_numpy())}
        keys = {}
        for position, name in enumerate(self._fields.column_names):
            probe = self._fields[name][:_PROBE_ROWS]
            has_fractions = matches(probe.unique(), _FRACTION).true_count > len(probe) / 2
            if position == 0 or (len(probe.unique()) > len(probe) / 2 and not has_fractions):
                keys[name] = pd.Index(self._fields[name].to_numpy())
        return keys

    def matches(self, names: Sequence[str]) -> bool:
        distinct = pd.Index(names, dtype=str).unique()
        return any(self._is_enough(_rows(distinct, keys)) for keys in self._keys.values())

    def _is_enough(self, rows: np.ndarray) -> bool:
        return bool((rows >= 0).sum() >= max(_LEAST_MATCHED * min(len(rows), len(self._fields)), 1))

    def annotations(self, names: pd.Index, groups: Collection[str]) -> pd.DataFrame:
        """A row for each name, which is empty if there is none here."""
        key, rows = self._join(names)
        fields = self._fields.take(pa.array(rows, mask=rows < 0))
        fields = pa.table({name: fields[name].fill_null("") for name in fields.column_names if name != key})
        args = self._args
        table = typed(fields, args, verbatim=(), categorical=getattr(args, "categorical", ()))
        keep_names(table, fields, args, groups)
        refuse_numbers_as_text(table, args)
        return pd.DataFrame({name: _storable(column) for name, column in table.items()}, range(len(names)))

    def _join(self, names: pd.Index) -> tuple[str, np.ndarray]:
        """The column of names, and each name's row or -1."""
        codes, distinct = pd.factorize(names.astype(str))
        by_key = {key: _rows(distinct, keys) for key, keys in self._keys.items()}
        if names.name != ROW_NAMES and names.name in by_key and self._is_enough(by_key[names.name]):
            by_key = {names.name: by_key[names.name]}
        key = max(by_key, key=lambda key: (by_key[key] >= 0).sum())
        rows = by_key[key]
        if not self._is_enough(rows):
            raise ValueError(self._mismatch(key, distinct, rows))
        self._refuse_doubt(key, by_key)
        self._refuse_repeats(key, rows)
        announce(f"Joined {self._source.path} by its column {key!r}.")
        if (rows < 0).any():
            announce(
                f"{(rows < 0).sum():,} of {len(rows):,} names have no row there, and so no annotations: "
                f"{listing(distinct[rows < 0], most=_N_EXAMPLES)}."
            )
        return key, rows[codes]

    def _mismatch(self, key: str, names: pd.Index, rows: np.ndarray) -> str:
        unmatched = self._keys[key].delete(rows[rows >= 0])
        return (
            f"The names in --metadata {self._source.path} do not match those of {self._args.input}: "
            f"{(rows >= 0).sum():,} of {len(names):,} are found. The input has "
            f"{listing(names[rows < 0], most=_N_EXAMPLES)}, and the metadata's column {key!r} has "
            f"{listing(unmatched, most=_N_EXAMPLES)}. Rows are joined by name, never by position: give both "
            "files the same names, with the same prefix and suffix."
        )

    def _refuse_doubt(self, key: str, by_key: dict[str, np.ndarray]) -> None:
        """Names that are numbers match a column that only counts the rows, which is a join by position."""
        rows = by_key[key]
        is_counter = _counts_rows(self._keys[key])
        for other, other_rows in by_key.items():
            is_as_good = (other_rows >= 0).sum() == (rows >= 0).sum()
            is_rival = is_as_good or (is_counter and _are_names(self._keys[other]))
            if is_rival and not np.array_equal(rows, other_rows):
                raise ValueError(
                    f"In {self._source.path}, the names of {self._args.input} could be in column {key!r} or "
                    f"{other!r}. Name the column with --metadata-id."
                )

    def _refuse_repeats(self, key: str, rows: np.ndarray) -> None:
        keys = _as_written(self._keys[key])
        is_repeated = keys.duplicated(keep=False) & keys.isin(keys[rows[rows >= 0]])
        different = self._fields.filter(is_repeated).to_pandas().drop_duplicates().index
        names = keys[is_repeated][different]
        if names.has_duplicates:
            raise ValueError(
                f"{self._source.path} has several different rows for "
                f"{listing(names[names.duplicated()].unique())}. Keep one row for each name."
            )


def _rows(names: pd.Index, keys: pd.Index) -> np.ndarray:
    """Each name's first row, or -1, in the spelling that finds most and confuses no two names."""
    best = np.full(len(names), -1)
    n_keys = _as_written(keys).nunique()
    for spell in _SPELLINGS:
        spelled_names, spelled_keys = spell(names), spell(keys)
        if spelled_names.has_duplicates or spelled_keys.nunique() < n_keys:
            break
        row_of = pd.Series(np.arange(len(keys)), spelled_keys)[~spelled_keys.duplicated()]
        rows = row_of.reindex(spelled_names, fill_value=-1).to_numpy()
        if (rows >= 0).sum() > (best >= 0).sum():
            best = rows
        if (best >= 0).sum() == min(len(names), n_keys):
            break
    return best


def _counts_rows(keys: pd.Index) -> bool:
    return any(keys.equals(pd.RangeIndex(start, start + len(keys)).astype(str)) for start in (0, 1))


def _are_names(keys: pd.Index) -> bool:
    return keys.is_unique and not keys.str.fullmatch(NUMBER).all()


def _storable(column: pd.Series) -> pd.Series:
    if column.dtype.kind in "bf":
        return column
    return column.astype("boolean" if pd.api.types.infer_dtype(column) == "boolean" else "category")
