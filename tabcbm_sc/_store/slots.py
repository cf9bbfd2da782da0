"""Where results live in an AnnData."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

# The content of ``uns[key]``: tables, arrays, scalars and dicts of them, as docs/format.md lists them.
type Uns = Mapping[str, Any]
DEFAULT_KEY = "tabcbm"
# The row in which an explanation sums the terms that it does not list.
REST = "(other)"


@dataclass(frozen=True)
class Slots:
    """The slot names of the result stored under ``key``."""

    key: str

    @property
    def scores(self) -> str:
        return f"X_{self.key}"

    def __call__(self, name: str) -> str:
        """Name any other slot, such as ``masks`` or ``pred``."""
        return f"{self.key}_{name}"


def check_key(name: str, key: object) -> str:
    if not isinstance(key, str) or not key or key == "." or "/" in key:
        raise ValueError(f"`{name}` must be a name without '/', which h5ad files cannot store, not {key!r}.")
    return key
