"""What the report says about each concept."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from .._store.gene_lists import gene_lists
from .._store.read import Result
from ._concepts import enriched
from ._donors import DonorPlot, donor_plots
from ._figure import SEQUENTIAL
from ._grouping import Grouping
from ._inputs import are_capped
from ._raster import Canvas

# The rows of a stored table, each by the names of its columns.
type Records = list[dict[str, object]]

# A lower relevance shows as 0.000 or 0.001 on the card.
IDLE_BELOW = 0.001
# A stratum has fewer cells and there are several to choose from, so more is asked of it.
_RELEVANT_IN_STRATUM = 10 * IDLE_BELOW
_MAX_PADJ = 0.05  # as in `pl.enrichment`
# These keep a card short.
_MOST_BARS = 10
_MOST_SETS = 3
_MOST_STRATA = 3
# Few shades keep the pictures small.
_N_SHADES = 32
# Soft masks can hold thousands of genes, so a card folds away all but the strongest.
_OPEN_FEATURES = 80


class Listed(NamedTuple):
    name: str
    loading: float
    frequency: float | None
    qval: float | None
    is_weak: bool  # whether a long list folds it away


class Bar(NamedTuple):
    group: str
    mean_score: float


class Card(NamedTuple):
    name: str
    title: str
    flag: str
    is_capped: bool
    gene_set: str  # the prior that it started from, if any
    overlap: int  # how many of its features that set has
    origin: str  # empty in a fit of format 1
    is_read: bool  # by a label predictor
    relevance: float | None  # an extra has none to measure
    label: str  # the label's column that it explains, if the fit says so
    stability: float | None  # this and the next three only if the fit has them
    coherence: float | None
    share: float | None  # of the cells that run a program which only some do
    share_of: str
    coverage: float | None
    batch_r2: float | None
    features: list[Listed]
    bars: list[Bar]
    programs: Records
    sets: Records
    strata: Records
    donors: list[DonorPlot]
    picture: str

    @property
    def idle(self) -> bool:
        # The relevance is a mean over all cells, which hides a concept that one small stratum needs.
        is_needed = self.relevance is None or self.relevance >= IDLE_BELOW or self.strata
        return self.is_read and not is_needed


def make_cards(
    result: Result, grouping: Grouping, rows: np.ndarray, canvas: Canvas, *, samples: bool
) -> list[Card]:
    """The ``canvas`` holds the ``rows``. ``samples`` asks for the plots of donors."""
    from matplotlib import colormaps

    shades = colormaps[SEQUENTIAL].resampled(_N_SHADES)
    means = grouping.means(result.scores)
    shown_scores = result.scores[rows]
    extras = result.model.extras
    capped = are_capped(result)
    strongest = gene_lists(result.model, most=_OPEN_FEATURES)
    donors = donor_plots(result) if samples else [[]] * len(extras)
    cards = []
    for position, listed in enumerate(gene_lists(result.model)):
        concept = result.uns["concepts"].iloc[position]
        scores = shown_scores[:, position]
        card = Card(
            name=concept["name"],
            title=result.titles[position],
            flag=concept.get("flag", ""),
            is_capped=capped[position],
            gene_set=concept.get("gene_set", ""),
            overlap=concept.get("overlap", 0),
            origin=concept.get("origin", ""),
            is_read=result.model.has_label and not extras[position],
            relevance=None if extras[position] else concept["relevance"],
            label=concept.get("label", ""),
            stability=concept.get("stability"),
            coherence=_if_known(concept.get("coherence")),
            share=_if_known(concept.get("share")),
            share_of=concept.get("share_of", ""),
            coverage=concept.get("coverage"),
            batch_r2=concept.get("batch_r2"),
            features=_features(result, position, listed, strongest[position]),
            bars=_bars(grouping.names, means[:, position]),
            programs=_aligned_programs(result, position),
            sets=_enriched_sets(result, position),
            strata=_needing_strata(result, position),
            donors=donors[position],
            picture=canvas.picture(shades(scores, bytes=True), heights=scores),
        )
        cards.append(card)
    return cards


def _features(result: Result, position: int, listed: np.ndarray, strongest: np.ndarray) -> list[Listed]:
    model = result.model
    names = model.features.symbols[listed]
    loadings = model.loadings[listed, position].tolist()
    frequencies = _entries(model.frequency, listed, position)
    qvals = _entries(model.qvals, listed, position)
    return list(map(Listed, names, loadings, frequencies, qvals, ~np.isin(listed, strongest)))


def _entries(matrix: np.ndarray | None, listed: np.ndarray, position: int) -> list[float | None]:
    if matrix is None:
        return [None] * len(listed)
    return [_if_known(value) for value in matrix[listed, position].tolist()]


def _if_known(value: float | None) -> float | None:
    return None if value is None or np.isnan(value) else value


def _bars(groups: list[str], means: np.ndarray) -> list[Bar]:
    """All groups in their order, or else the highest and then the rest as one."""
    bars = list(map(Bar, groups, means))
    if len(bars) <= _MOST_BARS:
        return bars
    order = np.argsort(-means, kind="stable")
    highest, rest = np.split(order, [_MOST_BARS - 1])
    return [*(bars[code] for code in highest), Bar(f"Mean of {len(rest)} others", means[rest].mean())]


def _aligned_programs(result: Result, position: int) -> Records:
    table = _rows_of_concept(result, "alignment", position)
    if table is None:
        return []
    return table[table["aligned"]].sort_values("r", ascending=False, kind="stable").to_dict("records")


def _enriched_sets(result: Result, position: int) -> Records:
    table = _rows_of_concept(result, "enrichment", position)
    if table is None:
        return []
    ranked = enriched(table, _MAX_PADJ).sort_values("pval", kind="stable")
    return ranked.head(_MOST_SETS).to_dict("records")


def _needing_strata(result: Result, position: int) -> Records:
    table = _rows_of_concept(result, "relevance_by_stratum", position)
    if table is None:
        return []
    relevant = table[table["relevance"] >= _RELEVANT_IN_STRATUM]
    ranked = relevant.sort_values("relevance", ascending=False, kind="stable")
    return ranked.head(_MOST_STRATA).to_dict("records")


def _rows_of_concept(result: Result, name: str, position: int) -> pd.DataFrame | None:
    table = result.uns.get(name, ())
    return table[table["concept"] == position] if len(table) else None
