"""The report's dots of donors. They are drawn as SVG, so that their names stay text."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from .._data.labels import SEPARATOR
from .._evidence.evidence import is_among
from .._store.read import Result
from ._figure import BLUE
from ._grouping import MOST_NAMED
from ._parts import TestedPart, parts_of
from ._samples import LEAST_CELLS, Columns, Samples, jitter, samples_of

# In pixels.
HEIGHT = 100
_LEAST_WIDTH = 80
_GROUP_WIDTH = 18
_QUANTITY_WIDTH = 140
# Of a group's width: what its dots take, and its bar.
_JITTER = 0.4
_BAR = 0.7
# Of a quantity's width, so that no dot is cut.
_FILLED = 0.88
# A card shows up to so many strata: those in which the concept is highest.
_MOST_STRATA = 16


class _Panel(NamedTuple):
    """One stratum. Marks are the data of SVG paths."""

    stratum: str
    dots: dict[str, str]  # by colour
    lines: str
    bars: str


class DonorPlot(NamedTuple):
    key: str
    unit: str
    within: str
    n_strata: int
    colours: dict[str, str]  # of the groups
    span: tuple[float, float] | None  # of a quantity
    width: int
    panels: list[_Panel]


class _Averaged(NamedTuple):
    part: TestedPart
    within: list[str]
    samples: Samples


def donor_plots(result: Result) -> list[list[DonorPlot]]:
    """For each concept, a plot for each condition of samples, unless it explains only other columns."""
    averaged = _averaged(result)
    explained = result.uns["concepts"].get("label", [""] * len(result.names))
    return [
        [_plot(one, position) for one in averaged if not keys or is_among(one.part.key, keys)]
        for position, keys in enumerate(explained)
    ]


def _averaged(result: Result) -> list[_Averaged]:
    """Of the conditions whose columns ``obs`` has, which a query need not."""
    obs = result.adata.obs
    parts = parts_of(result)
    strata = [*result.model.params.within, *(part.key for part in parts if not part.is_condition)]
    found = []
    for part in parts:
        within = [key for key in dict.fromkeys(strata) if key not in part.unit_keys]
        keys = [part.key, *part.unit_keys, *within]
        if not (part.is_condition and set(keys) <= set(obs) and obs[keys].notna().all(axis=1).any()):
            continue
        if part.is_slope and not pd.api.types.is_numeric_dtype(obs[part.key]):
            continue
        columns = Columns(part.key, part.unit_keys, within, covariates=[])
        control = result.model.params.control
        samples = samples_of(result, columns, LEAST_CELLS, is_quantity=part.is_slope, reference=control)
        if len(samples.units) and len(samples.groups) <= MOST_NAMED:
            found.append(_Averaged(part, within, samples))
    return found


def _plot(averaged: _Averaged, position: int) -> DonorPlot:
    part, within, samples = averaged
    groups = samples.units["group"]
    span = None if samples.groups else (groups.min(), groups.max())
    if span is None:
        width = max(_LEAST_WIDTH, _GROUP_WIDTH * len(samples.groups))
        step = width / len(samples.groups)
        x = step * (groups + 0.5 + _JITTER * jitter(samples.units))
    else:
        width = _QUANTITY_WIDTH
        x = width * (0.5 + _FILLED * (groups - np.mean(span)) / (np.ptp(span) or 1))
    units = samples.units.assign(x=x, y=HEIGHT * (1 - samples.scores[:, position]))
    highest = units.groupby(["stratum", "group"])["y"].mean().groupby("stratum").min()
    shown = highest.nsmallest(_MOST_STRATA).sort_index().index
    return DonorPlot(
        key=part.key,
        unit=SEPARATOR.join(part.unit_keys),
        within=SEPARATOR.join(within),
        n_strata=len(samples.strata),
        colours=dict(zip(samples.groups, samples.colours, strict=True)),
        span=span,
        width=width,
        panels=[_panel(averaged, units[units["stratum"] == stratum], width) for stratum in shown],
    )


def _panel(averaged: _Averaged, units: pd.DataFrame, width: int) -> _Panel:
    samples = averaged.samples
    stratum = samples.strata[units["stratum"].iloc[0]]
    places = units["x"].map("{:.0f}".format) + " " + units["y"].map("{:.1f}".format)
    # Sorted, so that their order says nothing of the samples' names.
    dots = ("M" + places + "h0").sort_values()
    lines = []
    if averaged.part.is_paired:
        lines = sorted("M" + "L".join(own) for _, own in places.groupby(units["sample"]) if len(own) > 1)
    if not samples.groups:
        return _Panel(stratum, {BLUE: "".join(dots)}, "".join(lines), bars="")
    groups = units["group"].astype(int)
    step = width / len(samples.groups)
    means = units["y"].groupby(groups).mean()
    bars = (f"M{step * (group + (1 - _BAR) / 2):.0f} {y:.1f}h{step * _BAR:.0f}" for group, y in means.items())
    by_colour = dots.groupby(groups.map(dict(enumerate(samples.colours))), sort=False).agg("".join)
    return _Panel(stratum, by_colour.to_dict(), "".join(lines), "".join(bars))
