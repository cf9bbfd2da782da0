"""Carry over what a fit said of its concepts, as far as it holds after an edit."""

from dataclasses import replace

import numpy as np

from ..._model.model import Model
from ..._network.journal import joined_histories
from ..._store.read import Result
from ..._store.titles import with_titles
from ..names import set_columns, shared_with_sets
from ..report import Report
from .plan import Wanted

# Columns that tell how the fit found a concept, and what they hold for one that was edited since.
_OF_EDITED = {
    "origin": "edited",
    "stability": np.nan,
    "share": np.nan,
    "share_of": "",
}


def carried_qvals(stored: Model, wanted: list[Wanted]) -> np.ndarray | None:
    """Those of the parts of the label that a concept's sources explained."""
    if stored.qvals is None:
        return None
    return np.column_stack(
        [np.fmin.reduce(stored.qvals[:, one.sources], 1, initial=np.nan) for one in wanted]
    )


def _of_earlier_lists(result: Result, wanted: list[Wanted]) -> dict[str, np.ndarray]:
    """The columns that hold as far as a list still has its earlier genes."""
    earlier = result.uns["concepts"]
    model = result.model
    columns = {}
    if "capped" in earlier:
        capped = model.members.T & earlier["capped"].to_numpy(bool)[:, None]
        columns["capped"] = np.array(
            [any(map(one.keeps_most_of, capped[list(one.sources)])) for one in wanted]
        )
    if "gene_set" in earlier:
        in_set = shared_with_sets(model, earlier)
        shared = np.column_stack([in_set[:, one.sources[:1]].any(axis=1) & one.members for one in wanted])
        set_names = [earlier["gene_set"].iloc[one.sources[0]] if one.sources else "" for one in wanted]
        columns |= set_columns(model, np.array(set_names, object), shared)
    return columns


def carried_report(measured: Report, result: Result, wanted: list[Wanted], model: Model) -> Report:
    """What an edit cannot change stays as the fit wrote it."""
    earlier = result.uns["concepts"]
    concepts = measured.concepts.assign(name=np.array([one.name for one in wanted], object))
    is_changed = np.array([one.is_changed for one in wanted])
    sources = [one.sources[0] if one.sources else 0 for one in wanted]
    if "origin" not in earlier:  # format 1
        concepts.loc[: model.params.n_supervised - 1, "origin"] = "known"
    for column, of_edited in _OF_EDITED.items():
        if column in earlier:
            concepts[column] = earlier[column].to_numpy()[sources]
        if column in concepts:
            concepts.loc[is_changed, column] = of_edited
    concepts = concepts.assign(**_of_earlier_lists(result, wanted))
    return replace(
        measured,
        concepts=with_titles(model, concepts),
        metrics=measured.metrics | {"unit": result.uns["metrics"]["unit"]},
        history=joined_histories(result.uns["history"], measured.history),
        warnings=result.uns["warnings"],
        study=result.uns.get("study"),
        evidence=result.uns.get("evidence"),
    )
