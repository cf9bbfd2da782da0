"""How each column of a fit's label was tested, as its table of evidence shows."""

from dataclasses import dataclass

import pandas as pd

from .._data.conventions import names_cells
from .._data.labels import SEPARATOR
from .._evidence.comparisons import ALL_STRATA, REST
from .._store.read import Result


@dataclass(frozen=True)
class TestedPart:
    key: str
    table: pd.DataFrame  # its rows of the evidence

    @property
    def comparisons(self) -> pd.DataFrame:
        """Without the programs of some cells, which are found inside them."""
        return self.table[self.table["cells"] == "all"]

    @property
    def unit_keys(self) -> list[str]:
        """The columns of its donors or samples; none if cells were the units."""
        unit = self.table["unit"].iloc[0]
        return [] if unit == "cell" else unit.split(SEPARATOR)

    @property
    def is_paired(self) -> bool:
        return bool(self.table["paired"].iloc[0])

    @property
    def is_slope(self) -> bool:
        return bool((self.table["reference"] == "").all())

    @property
    def is_against_rest(self) -> bool:
        return bool((self.table["reference"] == REST).any())

    @property
    def is_pooled(self) -> bool:
        """Whether its strata were also tested together."""
        return not self.unit_keys and bool((self.table["stratum"] == ALL_STRATA).any())

    @property
    def n_strata(self) -> int:
        return len(set(self.table["stratum"]) - {""}) - self.is_pooled

    @property
    def is_condition(self) -> bool:
        """Whether it belongs to samples or was done to them. Kinds of cells in every donor are not."""
        return bool(self.unit_keys) and not (self.is_paired and names_cells(self.key))


def parts_of(result: Result) -> list[TestedPart]:
    """None in a fit without a label, or of format 1."""
    if "evidence" not in result.uns:
        return []
    return [TestedPart(str(key), table) for key, table in result.uns["evidence"].groupby("label", sort=False)]
