"""For tools that fit a model as `tabcbm` would."""

from collections.abc import Sequence
from inspect import signature
from typing import Any, Literal

from anndata import AnnData

from .._core.args import listing
from .._fit.request import Request, read_request
from ._tabcbm import tabcbm


def request_with_defaults(
    adata: AnnData, label_key: str | Sequence[str] | Literal[False], **fit_options: object
) -> Request:
    """What :func:`tabcbm` would be asked to do with these options, and its defaults for the others."""
    parameters = signature(tabcbm).parameters.values()
    defaults = {one.name: one.default for one in parameters if one.kind is one.KEYWORD_ONLY}
    if unknown := [name for name in fit_options if name not in defaults]:
        raise TypeError(f"`tl.tabcbm` has no option {listing(unknown)}; it has {listing(defaults, most=30)}.")
    wanted = signature(read_request).parameters
    asked: dict[str, Any] = {
        name: value for name, value in (defaults | fit_options).items() if name in wanted
    }
    return read_request(adata, label_key, **asked)
