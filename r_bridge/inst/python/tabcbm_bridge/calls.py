"""Run one public function of ``tabcbm_sc`` for R."""

import io
import logging
import os
import sys
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, redirect_stderr
from functools import partial
from logging.handlers import BufferingHandler
from operator import attrgetter
from typing import TYPE_CHECKING, NamedTuple
from unittest.mock import patch

import numpy as np
from anndata import AnnData
from tqdm import tqdm

import tabcbm_sc as tcb
from tabcbm_sc._core.forks import avoid_inherited_openmp
from tabcbm_sc._store.slots import Uns

from .numbering import PYTHON_FIRST, R_FIRST, counted_from_one, renumber
from .objects import changes, named_genes, outline, parts_of, readable, snapshot
from .wire import Node, decode, encode

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# The package raises these on purpose, with a message that is complete without the name of the class.
_EXPECTED_ERRORS = (ValueError, TypeError, ImportError, OSError)


class _Heard(NamedTuple):
    caught: list[warnings.WarningMessage]
    logged: list[logging.LogRecord]


def run(request: Node, interactive: bool) -> Node:
    """Return the value, or the error, with the warnings and messages for R to signal."""
    # Progress bars would fill a script's log.
    stderr = nullcontext() if interactive else redirect_stderr(io.StringIO())
    # R forks without telling Python. Had tqdm's thread just then held the GIL, the child would hang.
    no_monitor = patch.object(tqdm, "monitor_interval", 0)
    avoid_inherited_openmp()
    with _listening() as heard, stderr, no_monitor:
        try:
            answer = {"value": _answer(**decode(request))}
        except Exception as error:
            answer = {"error": _message(error), "traceback": traceback.format_exc()}
        warned = [str(warning.message) for warning in heard.caught]
        answer["warnings"] = list(dict.fromkeys(warned))
        answer["messages"] = [record.getMessage() for record in heard.logged]
    return encode(answer)


def _message(error: Exception) -> str:
    return str(error) if isinstance(error, _EXPECTED_ERRORS) else f"{type(error).__name__}: {error}"


@contextmanager
def _listening() -> Iterator[_Heard]:
    logger = logging.getLogger("tabcbm_sc")
    handler = BufferingHandler(capacity=sys.maxsize)  # a full buffer would be emptied
    propagate = logger.propagate
    logger.addHandler(handler)
    logger.propagate = False
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            yield _Heard(caught, handler.buffer)
    finally:
        logger.removeHandler(handler)
        logger.propagate = propagate


def _answer(
    action: str, function: str, args: list[object], options: dict[str, object], **action_options: object
) -> object:
    settings = options.get("config")
    if isinstance(settings, dict):
        options["config"] = _config(**settings)
    genes = options.get("mask_var")
    # R cannot tell a list of one gene from the name of a column.
    if isinstance(genes, str) and genes not in args[0].var and genes in args[0].var_names:
        genes = [genes]
    if isinstance(genes, list) and all(isinstance(gene, str) for gene in genes):
        options["mask_var"] = named_genes(args[0], genes)
    call = partial(attrgetter(function)(tcb), *args, **options)
    return _ACTIONS[action](call, **action_options)


def _config(**settings: object) -> tcb.Config:
    """The setting ``paper`` names a published recipe, which the others then change."""
    if "paper" not in settings:
        return tcb.Config(**settings)
    published = tcb.Config.paper(settings.pop("paper"))
    return tcb.Config(**vars(published) | settings)


def _value(call: partial[object]) -> object:
    return counted_from_one(call())


def _update(call: partial[None], key: str) -> dict[str, object]:
    """Call a function that writes to its AnnData; return what ``store_changes()`` in R needs."""
    adata = call.args[0]
    before = snapshot(adata)
    call()
    renumber(adata, key, first=R_FIRST)
    return {
        **changes(adata, before, key),
        "readable": readable(adata, key),
        "python": adata.uns[key],
        "gene_names": adata.var_names,
    }


def _outline(call: partial[Uns]) -> dict[str, object]:
    return outline(call())


def _write_model(call: partial[None]) -> None:
    renumber(call.args[0], call.keywords["key"], first=PYTHON_FIRST)
    call()


def _plot(call: "partial[Figure]", format: str | None, dpi: int) -> np.ndarray:
    """Return the bytes of a file in that format, or without a format the pixels."""
    from matplotlib import pyplot

    figure = call(show=False, return_fig=True)
    file = io.BytesIO()
    try:
        figure.savefig(file, format=format or "png", dpi=dpi, bbox_inches="tight")
    finally:
        pyplot.close(figure)
    return np.frombuffer(file.getvalue(), np.uint8) if format else _native_raster(file)


def _native_raster(png: io.BytesIO) -> np.ndarray:
    """Width × height, as R's native raster has its pixels: one integer holds the four channels."""
    from matplotlib import image

    png.seek(0)
    channels = np.rint(255 * image.imread(png)).astype(np.uint8)
    pixels = channels.view(np.int32)[:, :, 0]
    return pixels.T


def _simulate(call: partial[AnnData], libraries: str) -> dict[str, object]:
    # Splatter runs in another R process, which must look for it where this one does.
    with patch.dict(os.environ, R_LIBS=libraries):
        return parts_of(call())


_ACTIONS: dict[str, Callable[..., object]] = {
    "value": _value,
    "update": _update,
    "outline": _outline,
    "write_model": _write_model,
    "simulate": _simulate,
    "plot": _plot,
}
