"""The Python half of the R package: it rebuilds R's data, calls ``tabcbm_sc``, and packs the answer."""

from .calls import run

__all__ = ["run"]
