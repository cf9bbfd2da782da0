"""Decide which concept follows which annotation, and correct the scores by it."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..._core.args import listing
from ..._core.log import announce
from ..._data.annotations import read_annotations
from ..._store.read import Result
from .._align.known_programs import LEAST_ROWS, LEAST_ROWS_A_SIDE, program_levels


@dataclass(frozen=True)
class Corrections:
    matches: pd.DataFrame  # a row for each corrected concept: concept, program, r, off, on, matched_on
    states: np.ndarray  # cells × matches: 0, 1 or NaN

    def apply(self, scores: np.ndarray, rows: np.ndarray, positions: Iterable[int]) -> None:
        """Overwrite the ``scores`` of those ``rows`` for the matches at some ``positions``."""
        for position in positions:
            concept = self.matches["concept"].iloc[position]
            state = self.states[rows, position]
            scores[state == 0, concept] = self.matches["off"].iloc[position]
            scores[state == 1, concept] = self.matches["on"].iloc[position]


def read_corrections(result: Result, values: object, threshold: float) -> Corrections:
    table = read_annotations(result.adata, "values", values, binary=True)
    # The column numbers of an unnamed table are not the reference's classes "0", "1", ...
    is_named = not isinstance(getattr(values, "columns", None), pd.RangeIndex)
    pairs = _possible_pairs(result, table, use_stored=is_named)

    by_name = _matched_by_name(result, table.columns)
    is_free = ~pairs["concept"].isin(by_name["concept"])
    best = pairs[is_free].drop_duplicates("concept")
    by_correlation = best[_reaches(best["r"], threshold)]
    matches = _stacked([by_name, by_correlation]).sort_values("concept", ignore_index=True)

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
    matches = _without_extras(result, matches)
    states = table[matches["program"]].to_numpy(np.float32)
    return Corrections(matches, np.asfortranarray(states))  # they are read one column at a time


def _without_extras(result: Result, matches: pd.DataFrame) -> pd.DataFrame:
    """Correcting one would change nothing, and would flatten the curve."""
    is_extra = result.model.extras[matches["concept"]]
    if not is_extra.any():
        return matches
    names = listing(result.names[concept] for concept in matches["concept"][is_extra])
    if is_extra.all():
        raise ValueError(f"`values` matches only extra concepts, which no prediction reads: {names}.")
    announce(f"No prediction reads these extra concepts, so they are not corrected: {names}.")
    return matches[~is_extra].reset_index(drop=True)


def _matched_by_name(result: Result, columns: pd.Index) -> pd.DataFrame:
    concepts = np.flatnonzero(pd.Index(result.names).isin(columns))
    off, on = result.model.score_levels[:, concepts]
    names = np.array(result.names, object)[concepts]
    return pd.DataFrame(
        {"concept": concepts, "program": names, "r": np.nan, "off": off, "on": on, "matched_on": "name"}
    )


def _possible_pairs(result: Result, table: pd.DataFrame, *, use_stored: bool) -> pd.DataFrame:
    """Each concept with each program that it may follow, from the largest |r| down."""
    supervised = result.names[: result.model.params.n_supervised]
    # A supervised concept is named after a program, which discovered concepts may follow too.
    programs = [name for name in table if name in supervised or name not in result.names]
    pairs = _measured_pairs(result, table[programs], use_stored=use_stored)
    both_supervised = (pairs["concept"] < len(supervised)) & pairs["program"].isin(supervised)
    return pairs[~both_supervised].sort_values("r", key=abs, ascending=False, kind="stable")


def _measured_pairs(result: Result, programs: pd.DataFrame, *, use_stored: bool) -> pd.DataFrame:
    """Take each program from the first source that knows it: the fit, its training rows, or all rows."""
    stored = result.uns["program_levels"].astype({"program": object})
    is_wanted = stored["program"].isin(programs.columns) & use_stored
    found = [stored[is_wanted].assign(matched_on="reference")]

    sources = {"training rows": result.training_rows, "all rows": np.arange(len(programs))}
    if len(sources["training rows"]) == len(programs):
        del sources["training rows"]
    for source, rows in sources.items():
        programs = programs.drop(columns=found[-1]["program"].unique())
        pairs = program_levels(result.scores, programs, rows, is_published=result.model.params.is_published)
        found.append(pairs.assign(matched_on=source))
    return _stacked(found)


def _reaches(r: pd.Series, threshold: float) -> pd.Series:
    """An r of exactly 0, as from a constant, reaches no threshold."""
    return (r.abs() >= threshold) & (r != 0)


def _stacked(tables: list[pd.DataFrame]) -> pd.DataFrame:
    """Concatenate, without letting empty tables change the columns' types."""
    filled = [table for table in tables if len(table)]
    return pd.concat(filled or tables[:1], ignore_index=True)


def _reasons(unmatched: pd.Index, pairs: pd.DataFrame, threshold: float) -> str:
    """Say for each unmatched program why it is so."""
    strongest = pairs["r"].abs().groupby(pairs["program"]).max()
    strongest = strongest.reindex(unmatched)
    unmeasured = strongest.isna()
    outdone = _reaches(strongest, threshold)
    weak = ~(unmeasured | outdone)

    reasons = []
    if weak.any():
        reasons.append(
            f"The best |r| is {strongest[weak].max():.2f}, and no concept reaches {threshold:g} "
            f"(`threshold`) with: {listing(unmatched[weak])}."
        )
    if outdone.any():
        reasons.append(
            f"The concepts that fit them follow another column instead: {listing(unmatched[outdone])}."
        )
    if unmeasured.any():
        reasons.append(
            f"Matching takes {LEAST_ROWS} annotated cells, {LEAST_ROWS_A_SIDE} on and {LEAST_ROWS_A_SIDE} "
            f"off, or a program that the fit was aligned to, unlike: {listing(unmatched[unmeasured])}."
        )
    return " ".join(reasons)
