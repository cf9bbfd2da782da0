"""Decide which concept follows which annotation, and predict from corrected scores."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..._core.args import listing
from ..._core.log import announce
from ..._data.annotations import read_annotations
from ..._store.read import Result
from .._align.entries import LEAST_ROWS, LEAST_ROWS_A_SIDE, program_levels


@dataclass(frozen=True)
class Corrections:
    matches: pd.DataFrame  # a row for each corrected concept: concept, program, r, off, on, matched_on
    states: np.ndarray  # cells × matches: 0, 1 or NaN

    def apply(self, scores: np.ndarray, rows: np.ndarray, which: Any) -> None:
        """Overwrite the ``scores`` of those ``rows`` for some matches, given by position."""
        for position in which:
            concept, off, on = (self.matches[name].iloc[position] for name in ("concept", "off", "on"))
            state = self.states[rows, position]
            scores[state == 0, concept], scores[state == 1, concept] = off, on


def read_corrections(result: Result, values: Any, threshold: float) -> Corrections:
    table = read_annotations(result.adata, "values", values, binary=True)
    supervised = result.names[: result.model.params.n_supervised]
    # A supervised concept is named after a program, which discovered concepts may follow too.
    programs = table[[name for name in table if name in supervised or name not in result.names]]
    # The column numbers of an unnamed table are not the reference's classes "0", "1", ...
    is_named = not isinstance(getattr(values, "columns", None), pd.RangeIndex)
    pairs, named = _pairs(result, programs, use_stored=is_named), _by_name(result, table.columns)
    crossed = (pairs["concept"] < len(supervised)) & pairs["program"].isin(supervised)
    pairs = pairs[~crossed].sort_values("r", key=abs, ascending=False, kind="stable")
    best = pairs[~pairs["concept"].isin(named["concept"])].drop_duplicates("concept")
    best = best[(best["r"].abs() >= threshold) & (best["r"] != 0)]
    matches = _stacked([named, best]).sort_values("concept", ignore_index=True)

    unmatched = table.columns[~table.columns.isin(matches["program"])]
    if matches.empty:
        raise ValueError(
            f"`values` matches no concept. {_reasons(unmatched, pairs, threshold)} To set a concept "
            f"directly, name a column after it: {listing(result.names)}."
        )
    if len(unmatched):
        announce(
            f"Some of `values` match no concept and are not used. {_reasons(unmatched, pairs, threshold)}"
        )
    return Corrections(matches, np.asfortranarray(table[matches["program"]].to_numpy(np.float32)))


def _by_name(result: Result, columns: pd.Index) -> pd.DataFrame:
    concepts = np.flatnonzero(pd.Index(result.names).isin(columns))
    off, on = result.model.score_levels[:, concepts]
    names = np.array(result.names, object)[concepts]
    return pd.DataFrame(
        {"concept": concepts, "program": names, "r": np.nan, "off": off, "on": on, "matched_on": "name"}
    )


def _pairs(result: Result, programs: pd.DataFrame, *, use_stored: bool) -> pd.DataFrame:
    """Take each program from the first source that knows it: the fit, its training rows, or all rows."""
    stored = result.uns["program_levels"].astype({"program": object})
    found = [stored[stored["program"].isin(programs.columns) & use_stored].assign(matched_on="reference")]
    training, every = result.training_rows, np.arange(len(programs))
    sources = {"training rows": training} if len(training) < len(every) else {}
    for source, rows in (sources | {"all rows": every}).items():
        programs = programs.drop(columns=found[-1]["program"].unique())
        pairs = program_levels(result.scores, programs, rows, published=result.model.params.is_published)
        found.append(pairs.assign(matched_on=source))
    return _stacked(found)


def _stacked(tables: list[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat([table for table in tables if len(table)] or tables[:1], ignore_index=True)


def _reasons(unmatched: pd.Index, pairs: pd.DataFrame, threshold: float) -> str:
    strongest = pairs["r"].abs().groupby(pairs["program"]).max().reindex(unmatched)
    weak = strongest < max(threshold, 1e-12)
    reasons = {
        f"The best |r| is {strongest[weak].max():.2f}, and no concept reaches {threshold:g} (`threshold`) "
        "with": weak,
        "The concepts that fit them follow another column instead": strongest.notna() & ~weak,
        f"Matching takes {LEAST_ROWS} annotated cells, {LEAST_ROWS_A_SIDE} on and {LEAST_ROWS_A_SIDE} off, "
        "or a program that the fit was aligned to, unlike": strongest.isna(),
    }
    return " ".join(
        f"{reason}: {listing(strongest.index[applies])}."
        for reason, applies in reasons.items()
        if applies.any()
    )
