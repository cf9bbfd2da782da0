"""Run one public function of ``tabcbm_sc`` for R."""

import io
import logging
import os
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, redirect_stderr
from functools import partial
from logging.handlers import BufferingHandler
from operator import attrgetter
from typing import Any
from unittest.mock import patch

import numpy as np

import tabcbm_sc as tcb

from .objects import changes, from_one, named_genes, parts_of, readable, renumber, snapshot
from .wire import Node, decode, encode


def run(request: Node, interactive: bool) -> Node:
    """Return the value, or the error, with the warnings and messages for R to signal."""
    # Progress bars would fill a script's log.
    with _listening() as (caught, logged), nullcontext() if interactive else redirect_stderr(io.StringIO()):
        try:
            answer = {"value": _answer(**decode(request))}
        except Exception as error:
            expected = isinstance(error, ValueError | TypeError | ImportError | OSError)
            message = str(error) if expected else f"{type(error).__name__}: {error}"
            answer = {"error": message, "traceback": traceback.format_exc()}
        answer["warnings"] = list(dict.fromkeys(str(one.message) for one in caught))
        answer["messages"] = [record.getMessage() for record in logged]
    return encode(answer)


@contextmanager
def _listening() -> Iterator[tuple[list[warnings.WarningMessage], list[logging.LogRecord]]]:
    logger, handler = logging.getLogger("tabcbm_sc"), BufferingHandler(10**6)
    logger.addHandler(handler)
    propagate, logger.propagate = logger.propagate, False
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            yield caught, handler.buffer
    finally:
        logger.removeHandler(handler)
        logger.propagate = propagate


def _answer(action: str, function: str, args: list[Any], options: dict[str, Any], **extra: Any) -> Any:
    if isinstance(settings := options.get("config"), dict):
        start = vars(tcb.Config.paper(settings.pop("paper"))) if "paper" in settings else {}
        options["config"] = tcb.Config(**start | settings)
    if isinstance(genes := options.get("mask_var"), list) and all(isinstance(one, str) for one in genes):
        options["mask_var"] = named_genes(args[0], genes)
    return _ACTIONS[action](partial(attrgetter(function)(tcb), *args, **options), **extra)


def _update(call: partial[Any], key: str) -> dict[str, Any]:
    adata = call.args[0]
    before = snapshot(adata)
    call()
    renumber(adata, key, first=1)
    stored = {"readable": readable(adata, key), "python": adata.uns[key], "gene_names": adata.var_names}
    return changes(adata, before, key) | stored


def _write_model(call: partial[Any]) -> None:
    renumber(call.args[0], call.keywords["key"], first=0)
    call()


def _plot(call: partial[Any], format: str | None, dpi: int) -> np.ndarray:
    """Return a file's bytes, or the pixels as R's native raster has them: a row of integers at a time."""
    from matplotlib import image, pyplot

    figure, file = call(show=False, return_fig=True), io.BytesIO()
    try:
        figure.savefig(file, format=format or "png", dpi=dpi, bbox_inches="tight")
    finally:
        pyplot.close(figure)
    if format:
        return np.frombuffer(file.getvalue(), np.uint8)
    file.seek(0)
    return np.rint(255 * image.imread(file)).astype(np.uint8).view(np.int32)[:, :, 0].T


def _simulate(call: partial[Any], libraries: str) -> dict[str, Any]:
    # Splatter runs in another R process, which must look for it where this one does.
    with patch.dict(os.environ, R_LIBS=libraries):
        return parts_of(call())


_ACTIONS: dict[str, Callable[..., Any]] = {
    "value": lambda call: from_one(call()),
    "update": _update,
    "write_model": _write_model,
    "simulate": _simulate,
    "plot": _plot,
}
