"""Pose a fit on a given panel, and give its model back the features that the panel was chosen from."""

from dataclasses import replace

import numpy as np

from ..._data.molecules import Molecules
from ..._data.training import Source
from ..._model.model import Model
from ..request import Request
from .whole import Tested, Whole


def restricted(request: Request, panel: np.ndarray, tested: Tested | None = None) -> Request:
    """Only the marked features may be listed, and make a cell's total. They are still tested among all."""
    source = request.source
    narrow = source._replace(usable=source.usable & panel, is_panel=has_totals(source))
    return replace(request, source=narrow, whole=Whole(source, tested))


def widened(model: Model, request: Request) -> Model:
    """Enrichment and tests of the label have to allow for the choice among all features."""
    return model if request.whole is None else replace(model, usable=request.whole.source.usable)


def has_totals(source: Source) -> bool:
    """A table has none, and nor have logs that do not stand for counts, such as those of arrays."""
    if source.kind == "log" and source.matrix.look.unit:
        return True
    return Molecules.of(source.matrix, source.kind) is not None
