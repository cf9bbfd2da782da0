"""Find the gene programs that explain a label, with Tabular Concept Bottleneck Models."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from . import datasets, get, io, pl, pp, tl
    from ._config import Config

__all__ = ["Config", "datasets", "get", "io", "pl", "pp", "tl"]


def __getattr__(name: str) -> Any:
    # Loading on first use lets the command line answer at once.
    if name == "__version__":
        return import_module("importlib.metadata").version("tabcbm-sc")
    if name == "Config":
        return import_module("._config", __name__).Config
    if name in __all__:
        return import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
