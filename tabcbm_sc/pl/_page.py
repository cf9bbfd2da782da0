"""What the report says."""

from typing import Any

import numpy as np
import pandas as pd

from .._core.args import listing
from .._data.labels import SEPARATOR
from .._stats.prediction import regression_metrics
from .._store.gene_lists import gene_lists
from .._store.read import Result
from .._store.write import UNASSIGNED
from ._cells import Groups, group_means, is_query, is_regression, known_labels, read_groups, sample
from ._confusion import accuracy, count_pairs, judged_rows
from ._curves import METRICS
from ._embedding import MOST_NAMED, group_colours, is_numbered
from ._figure import PALE, SEQUENTIAL
from ._layout import group_centres, layout
from ._raster import SIDE, Canvas
from ._text import rounded

_IDLE_BELOW, _LOW_COVERAGE, _ENRICHED = 0.001, 0.8, 0.05
_MOST_POINTS, _MOST_BARS, _MOST_SETS = 15_000, 10, 3
# Soft masks can hold thousands of genes.
_OPEN_FEATURES = 30
_SHARES = ("accuracy", "balanced_accuracy", "baseline_accuracy")
_IN_LABEL_UNITS = ("rmse", "mae")
_METRICS = METRICS | {"baseline_accuracy": "Baseline accuracy", "baseline_r2": "Baseline R²"}


def contents(result: Result) -> dict[str, Any]:
    """The template's variables."""
    from matplotlib import colormaps
    from matplotlib.colors import to_hex

    uns, groups = result.uns, read_groups(result)
    rows = sample(groups.codes, _MOST_POINTS)
    points, axis_names = layout(result, rows)
    canvas, colours = Canvas(points), colormaps[SEQUENTIAL].resampled(32)
    means, lists = group_means(result.scores, groups), gene_lists(result.model, "both")
    cards: list[dict[str, Any]] = []
    for position, scores in enumerate(result.scores[rows].T):
        picture = canvas.picture(colours(scores, bytes=True), scores)
        cards.append(
            _card(result, position, lists[position], groups, means[:, position]) | {"picture": picture}
        )
    return {
        "label": SEPARATOR.join(uns["params"]["label_key"]),
        "noun": result.feature_noun,
        "row": result.row_noun,
        "n_obs": result.adata.n_obs,
        "n_shown": len(rows),
        "n_listed": len({one["name"] for card in cards for one in card["features"]}),
        "is_query": is_query(result),
        "query": _query_facts(result) if is_query(result) else [],
        "warnings": _warnings(result, cards),
        "validation": uns["metrics"],
        "metrics": {
            title: _figure(name, uns["metrics"][name])
            for name, title in _METRICS.items()
            if np.isfinite(uns["metrics"].get(name, np.nan))
        },
        "classes": _classes(result),
        "groups": groups,
        "map": _map(Canvas(points, 2 * SIDE), rows, groups),
        "axes": axis_names,
        "ramps": {
            name: ", ".join(to_hex(one) for one in colormaps[colour_map](np.linspace(0, 1, 9)))
            for name, colour_map in (("score", SEQUENTIAL), ("value", "cividis"))
        },
        "cards": cards,
        "open_features": _OPEN_FEATURES,
        "settings": _settings(result),
    }


def _figure(name: str, value: float) -> str:
    if name in _SHARES:
        return f"{value:.1%}"
    return rounded(value) if name in _IN_LABEL_UNITS else f"{value:z.3f}"


def _card(
    result: Result, position: int, listed: np.ndarray, groups: Groups, means: np.ndarray
) -> dict[str, Any]:
    row, frequency = result.uns["concepts"].iloc[position], result.model.frequency
    features = pd.DataFrame(
        {
            "name": result.model.features.symbols[listed],
            "loading": result.model.loadings[listed, position],
            "frequency": None if frequency is None else frequency[listed, position],
        }
    )
    bars = list(zip(groups.names, means, strict=True))
    if len(bars) > _MOST_BARS:
        order = np.argsort(-means, kind="stable")
        highest, rest = order[: _MOST_BARS - 1], order[_MOST_BARS - 1 :]
        bars = [*(bars[code] for code in highest), (f"Mean of {len(rest)} others", means[rest].mean())]

    def own(name: str, where: str, by: str, ascending: bool) -> list[dict[str, Any]]:
        if not len(table := result.uns.get(name, ())):
            return []
        table = table[table["concept"] == position].query(where)
        return table.sort_values(by, ascending=ascending, kind="stable").to_dict("records")

    # The stored relevance is a mean over all cells, which hides a concept that one small stratum needs.
    strata = own("relevance_by_stratum", f"relevance >= {10 * _IDLE_BELOW}", "relevance", False)
    return {
        **{name: row.get(name) for name in ("name", "relevance", "stability", "coverage", "batch_r2")},
        "idle": row["relevance"] < _IDLE_BELOW and not strata,
        "features": features.to_dict("records"),
        "bars": bars,
        "programs": own("alignment", "aligned", "r", False),
        "sets": own("enrichment", f"padj <= {_ENRICHED} and overlap > 0", "pval", True)[:_MOST_SETS],
        "strata": strata[:_MOST_SETS],
    }


def _warnings(result: Result, cards: list[dict[str, Any]]) -> list[str]:
    found, noun = [str(one) for one in result.uns.get("warnings", ())], result.feature_noun
    if not result.uns["metrics"]["predictable"]:
        return found
    if empty := [card["name"] for card in cards if not card["features"]]:
        found.append(f"These concepts list no {noun}s: {listing(empty)}.")
    if idle := [card["name"] for card in cards if card["idle"] and card["features"]]:
        found.append(
            f"Validation is as good without any one of these idle concepts (relevance below {_IDLE_BELOW}): "
            f"{listing(idle)}. They may be real programs, but are no evidence about the label."
        )
    if is_query(result) and (thin := [card["name"] for card in cards if card["coverage"] < _LOW_COVERAGE]):
        found.append(
            f"Low coverage: the query has under {_LOW_COVERAGE:.0%} of the {noun}s of {listing(thin)}, "
            "so their scores are less reliable."
        )
    return found


def _query_facts(result: Result) -> list[str]:
    facts = [one] if (one := _query_result(result)) else []
    if UNASSIGNED not in list(result.model.classes) and not is_regression(result):
        unassigned = (result.adata.obs[result.slots("pred")] == UNASSIGNED).to_numpy()
        if unassigned.any():
            facts.append(
                f"{UNASSIGNED} for low confidence: {unassigned.sum():,} ({unassigned.mean():.1%})"
                + (", which count as errors." if facts else ".")
            )
    return facts


def _query_result(result: Result) -> str | None:
    if (truth := known_labels(result)) is None:
        return None
    rows, subject = judged_rows(result, truth)
    if truth.values is not None:
        predicted = result.adata.obs[result.slots("pred")].to_numpy()
        return f"R² is {regression_metrics(truth.values[rows], predicted[rows])['r2']:.3f} on {subject}."
    counts = count_pairs(result, truth, rows)
    if counts.index.intersection(counts.columns).empty:
        return None
    return f"Accuracy is {accuracy(counts):.1%} on {subject}."


def _classes(result: Result) -> list[dict[str, Any]]:
    if "class_metrics" not in result.uns:
        return []
    errors = np.array(result.uns["confusion"])
    np.fill_diagonal(errors, 0)
    mistaken = np.asarray(result.model.classes, object)[errors.argmax(axis=1)]
    return result.uns["class_metrics"].assign(mistaken=mistaken, errors=errors.max(axis=1)).to_dict("records")


def _map(canvas: Canvas, rows: np.ndarray, groups: Groups) -> dict[str, Any]:
    from matplotlib import colormaps
    from matplotlib.colors import Normalize, to_rgba_array

    codes, named = groups.codes[rows], len(groups.names) <= MOST_NAMED
    labelled = codes >= 0  # the other cells lie underneath
    if groups.values is not None:
        low, high = np.nanmin(groups.values), np.nanmax(groups.values)
        colours = colormaps["cividis"].with_extremes(bad=PALE)(
            Normalize(low, high)(groups.values[rows]), bytes=True
        )
        return {"picture": canvas.picture(colours, labelled), "span": (low, high), "key": [], "numbers": {}}
    shades = group_colours(np.append(np.arange(len(groups.names)), -1))
    return {
        "picture": canvas.picture((255 * to_rgba_array(shades)).round().astype(np.uint8)[codes], labelled),
        "span": None,
        "key": list(zip(groups.names, shades[:-1], strict=True)) if named else [],
        "numbers": group_centres(canvas.places, codes) if is_numbered(groups) else {},
    }


def _settings(result: Result) -> dict[str, str]:
    params = result.uns["params"]
    shown = {name: one for name, one in params.items() if name != "config"}
    shown |= {"recipe": params["config"]["recipe"], "model": result.model.id}
    return {name: ", ".join(map(str, np.atleast_1d(one))) for name, one in sorted(shown.items())}
