"""Turn tables into AnnData."""

from ._dataframe import from_dataframe

__all__ = ["from_dataframe"]
