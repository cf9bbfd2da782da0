"""Ask again for what a stored fit was asked."""

from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any

import numpy as np

from ..._config import Config
from ..._core.log import silenced
from ..._data.readers import ExpressionReader
from ..._fit.panel.restriction import restricted
from ..._fit.request import Request
from ..._network.weights import is_hard
from ..._store.read import Result
from ..._store.scored import ScoredMatrix
from .._defaults import request_with_defaults


def stored_request(result: Result) -> Request:
    model = result.model
    params = model.params
    _check_refittable(result)
    matrix = ScoredMatrix(result)
    if not np.array_equal(matrix.bound.columns, np.arange(len(matrix.bound.matrix.var))):
        raise ValueError(
            f"The {result.feature_noun}s are not those of the fit, in its order. Edit the object as it was "
            f"fitted, before {result.feature_noun}s are removed or added."
        )
    with silenced():  # the fit has said how it reads these data
        request = request_with_defaults(
            result.adata,
            params.label_key or False,
            layer=params.layer,
            use_raw=params.use_raw,
            gene_symbols=params.gene_symbols,
            preprocess=matrix.source.kind,
            regression=params.regression if model.has_label else None,
            sparsity=params.sparsity,
            group_key=params.group_key or None,
            batch_key=params.batch_key or None,
            within=params.within or None,
            covariates=params.covariates or None,
            control=params.control,
            config=_config(params.config),
        )
    strata = [] if request.strata is None else request.strata.levels
    stored_strata = [] if model.strata is None else model.strata.tolist()
    if list(request.labels.classes) != list(model.classes) or list(strata) != stored_strata:
        raise ValueError(
            "The classes or strata in `obs` are not the fit's, in its order. Restore them, or fit again."
        )
    reader = matrix.bound.reader
    normaliser = reader.normaliser if isinstance(reader, ExpressionReader) else None
    request = replace(request, source=request.source._replace(usable=model.usable, normaliser=normaliser))
    return request if model.panel is None else restricted(request, model.panel)


def _check_refittable(result: Result) -> None:
    if result.slots("split") not in result.adata.obs:
        raise ValueError(
            f"These {result.row_noun}s were only scored by the model. Edit the object that it was fitted on, "
            "and then call `tl.predict` again."
        )
    if result.model.params.is_published or not is_hard(result.model.weights):
        raise ValueError(
            "This model has soft masks or follows the paper's recipe, so its concepts can only be renamed. "
            "Fit with the default `config` to edit their lists."
        )


def _config(stored: Mapping[str, object]) -> Config:
    """Files keep tuples as arrays, and an earlier release had other settings."""
    names = {one.name for one in fields(Config)}
    values = {name: np.asarray(value).tolist() for name, value in stored.items() if name in names}
    settings: dict[str, Any] = {
        name: tuple(one) if isinstance(one, list) else one for name, one in values.items()
    }
    return Config(**settings)
