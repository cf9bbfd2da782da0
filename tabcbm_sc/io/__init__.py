"""Write models and gene lists."""

from ._gmt import write_gmt
from ._model import write_model

__all__ = ["write_gmt", "write_model"]
