"""What the report says about a fit as a whole."""

from dataclasses import asdict
from typing import NamedTuple

import numpy as np

from .._core.args import listing
from .._data.labels import SEPARATOR
from .._model.model import Model
from .._store.read import Result
from .._store.write import UNASSIGNED
from ._cards import IDLE_BELOW, Card, Records, make_cards
from ._colours import colours_of
from ._confusion import accuracy, choose_judged, count_pairs, r_squared
from ._curves import METRICS
from ._donors import HEIGHT
from ._figure import PALE, QUANTITY, SEQUENTIAL
from ._grouping import (
    MOST_NAMED,
    Grouping,
    choose_grouping,
    choose_grouping_in_strata,
    shown_rows,
    true_grouping,
)
from ._inputs import has_found_lists, is_query
from ._layout import lay_out, number_places
from ._methods import methods_of
from ._overview import overview_of
from ._raster import SIDE, Canvas
from ._samples import LEAST_CELLS
from ._text import rounded

# The share of its genes below which `tl.predict` warns of a whole model.
_LOW_COVERAGE = 0.8
# More dots would only cover one another in pictures of this size.
_MOST_DOTS = 15_000
# A browser blends these many colours into a likeness of a colour map.
_RAMP_STOPS = 9
_SHARES = ("accuracy", "balanced_accuracy", "baseline_accuracy", "variance_explained")
_IN_LABEL_UNITS = ("rmse", "mae")
_METRICS = METRICS | {
    "baseline_accuracy": "Baseline accuracy",
    "baseline_r2": "Baseline R²",
    "variance_explained": "Variance explained",
}
# A fit without a label stores these settings too, and reads neither.
_SETTINGS_OF_A_LABEL = ("regression", "fdr")


class _Map(NamedTuple):
    """The cells, coloured by group."""

    picture: str
    span: tuple[float, float] | None  # of a quantity
    key: dict[str, str]  # each group's colour
    numbers: dict[int, np.ndarray]  # each group's place, if they are numbered


def contents(result: Result, *, samples: bool) -> dict[str, object]:
    """The template's variables."""
    grouping = choose_grouping(result)
    rows = shown_rows(grouping.codes, _MOST_DOTS)
    layout = lay_out(result, rows)
    cards = make_cards(result, grouping, rows, Canvas(layout.points), samples=samples)
    listed = {feature.name for card in cards for feature in card.features}
    return {
        "label": SEPARATOR.join(result.model.params.label_key),
        "has_extras": result.model.extras.any(),
        "noun": result.feature_noun,
        "row": result.row_noun,
        "n_obs": result.adata.n_obs,
        "n_shown": len(rows),
        "n_listed": len(listed),
        "is_query": is_query(result),
        "query": _query_facts(result) if is_query(result) else [],
        "warnings": _warnings(result, cards),
        "study": result.uns.get("study", ""),
        "methods": methods_of(result) if "study" in result.uns else "",
        "overview": overview_of(result.scores, choose_grouping_in_strata(result)),
        "comparisons": _comparisons(result),
        "fdr": result.model.params.fdr,
        "validation": result.uns["metrics"],
        "has_found_lists": has_found_lists(result),
        "metrics": _metrics(result),
        "classes": _classes(result),
        "grouping": grouping,
        "map": _map(result, Canvas(layout.points, 2 * SIDE), rows, grouping),
        "layout": layout,
        "ramps": {"score": _ramp(SEQUENTIAL), "value": _ramp(QUANTITY)},
        "cards": cards,
        "donor_height": HEIGHT,
        "least_cells": LEAST_CELLS,
        "edits": result.uns["edits"].to_dict("records") if "edits" in result.uns else [],
        "metric_names": _METRICS,
        "settings": _settings(result.model),
    }


def _comparisons(result: Result) -> Records:
    """The significant ones first. A fit of format 1 has none."""
    if "evidence" not in result.uns:
        return []
    table = result.uns["evidence"]
    return table.sort_values("significant", ascending=False, kind="stable").to_dict("records")


def _metrics(result: Result) -> dict[str, str]:
    shown = {}
    for name, title in _METRICS.items():
        value = result.uns["metrics"].get(name, np.nan)
        if not np.isfinite(value):
            continue
        if name in _SHARES:
            shown[title] = f"{value:.1%}"
        elif name in _IN_LABEL_UNITS:
            shown[title] = rounded(value)
        else:
            shown[title] = f"{value:z.3f}"
    return shown


def _warnings(result: Result, cards: list[Card]) -> list[str]:
    found = [str(warning) for warning in result.uns.get("warnings", ())]
    noun = result.feature_noun
    empty = [card.title for card in cards if not card.features]
    idle = [card.title for card in cards if card.idle and card.features]
    thin = [card.title for card in cards if card.coverage is not None and card.coverage < _LOW_COVERAGE]
    # Otherwise the fit's own warning says why lists are empty.
    is_predictable = result.uns["metrics"]["predictable"]
    if empty and is_predictable:
        found.append(f"These concepts list no {noun}s: {listing(empty)}.")
    if idle and is_predictable:
        found.append(
            f"Validation is as good without any one of these idle concepts (relevance below {IDLE_BELOW}): "
            f"{listing(idle)}. They may be real programs, but are no evidence about the label."
        )
    if thin:
        found.append(
            f"Low coverage: the query has under {_LOW_COVERAGE:.0%} of the {noun}s of {listing(thin)}, "
            "so their scores are less reliable."
        )
    return found


def _query_facts(result: Result) -> list[str]:
    if not result.model.has_label:
        return []
    quality = _query_quality(result)
    facts = [quality] if quality else []
    if result.model.is_regression or UNASSIGNED in list(result.model.classes):
        return facts
    unassigned = (result.adata.obs[result.slots("pred")] == UNASSIGNED).to_numpy()
    if unassigned.any():
        ending = ", which count as errors." if quality else "."
        facts.append(f"{UNASSIGNED}: {unassigned.sum():,} ({unassigned.mean():.1%}){ending}")
    return facts


def _query_quality(result: Result) -> str | None:
    truth = true_grouping(result)
    if truth is None:
        return None
    rows, description = choose_judged(result, truth)
    if result.model.is_regression:
        return f"R² is {r_squared(result, truth, rows):.3f} on {description}."
    share = accuracy(count_pairs(result, truth, rows))
    return None if share is None else f"Accuracy is {share:.1%} on {description}."


def _classes(result: Result) -> Records:
    """Each class's metrics, and the class that it is most often mistaken for."""
    if "class_metrics" not in result.uns:
        return []
    errors = np.array(result.uns["confusion"])
    np.fill_diagonal(errors, 0)
    mistaken = result.model.classes[errors.argmax(axis=1)]
    table = result.uns["class_metrics"].assign(mistaken=mistaken, errors=errors.max(axis=1))
    return table.to_dict("records")


def _map(result: Result, canvas: Canvas, rows: np.ndarray, grouping: Grouping) -> _Map:
    from matplotlib import colormaps
    from matplotlib.colors import Normalize, to_rgba_array

    codes = grouping.codes[rows]
    on_top = codes >= 0  # cells without a label lie underneath
    if grouping.values is not None:
        span = (np.nanmin(grouping.values), np.nanmax(grouping.values))
        shades = colormaps[QUANTITY].with_extremes(bad=PALE)
        colours = shades(Normalize(*span)(grouping.values[rows]), bytes=True)
        return _Map(canvas.picture(colours, on_top), span, key={}, numbers={})

    of_groups = colours_of(result.adata, grouping.title, grouping.names)
    palette = to_rgba_array([*of_groups, PALE])  # the code -1 takes the last
    colours = (255 * palette).round().astype(np.uint8)[codes]
    is_named = len(grouping.names) <= MOST_NAMED
    return _Map(
        canvas.picture(colours, on_top),
        span=None,
        key=dict(zip(grouping.names, of_groups, strict=True)) if is_named else {},
        numbers=number_places(canvas.places, codes) if grouping.is_numbered else {},
    )


def _ramp(colour_map: str) -> str:
    """The colours of a CSS gradient."""
    from matplotlib import colormaps
    from matplotlib.colors import to_hex

    stops = colormaps[colour_map](np.linspace(0, 1, _RAMP_STOPS))
    return ", ".join(map(to_hex, stops))


def _settings(model: Model) -> dict[str, str]:
    settings = asdict(model.params)
    config = settings.pop("config")
    settings["recipe"] = config["recipe"]
    settings["n_concepts"] = model.masks.shape[1]
    settings["device"] = model.device
    settings["model"] = model.id
    unread = () if model.has_label else _SETTINGS_OF_A_LABEL
    shown = {}
    for name, value in sorted(settings.items()):
        if value is not None and value != [] and name not in unread:
            shown[name] = ", ".join(value) if isinstance(value, list) else str(value)
    return shown
