"""What people call a concept: its name or the classes that it marks, and its leading genes."""

import re
from collections import Counter
from itertools import compress

import numpy as np
import pandas as pd

from .._data.labels import SEPARATOR
from .._model.model import Model
from .gene_lists import gene_lists

# The name of a concept that no one has named.
NUMBERED = re.compile(r"concept_\d+")
_EMPTY = "Empty"  # the title of one that lists nothing
_GENES = 2
_MOST_GENES = 4  # to tell two titles apart
_NAMED_LEVELS = 2  # others are counted
_MOST_LEVELS_ON = 2 / 3  # a concept that more of them have marks none
# A concept that was not found for the label marks classes only if their scores lie this far apart.
_LEAST_FREE_RANGE = 0.5


def titles_of(model: Model, concepts: pd.DataFrame) -> np.ndarray:
    """A title for each row of the table of concepts. No two are alike."""
    names = concepts["name"].astype(str).tolist()
    is_free = (concepts["label"] == "").to_numpy() if "label" in concepts else np.zeros(len(names), bool)
    heads = [
        marked if NUMBERED.fullmatch(name) else name
        for name, marked in zip(names, _marked(model, is_free), strict=True)
    ]
    flags = concepts.get("flag", [""] * len(names))
    genes = [_leading(model, *listed) for listed in enumerate(gene_lists(model, most=_MOST_GENES))]
    is_whole = [name.endswith(")") for name in names]  # such a name has its own brackets
    titles = [""] * len(names)
    unsettled = list(range(len(names)))
    for n_genes in range(_GENES, _MOST_GENES + 1):
        for one in unsettled:
            titles[one] = names[one] if is_whole[one] else _title(heads[one], genes[one][:n_genes])
        counts = Counter(titles)
        unsettled = [one for one, title in enumerate(titles) if counts[title] > 1]
    for number, one in enumerate(unsettled, 1):
        titles[one] = f"{titles[one]} #{number}"
    return np.array([f"{t} [{flag}]" if flag else t for t, flag in zip(titles, flags, strict=True)], object)


def shown_titles(model: Model, concepts: pd.DataFrame) -> list[str]:
    """The stored titles, but new ones where a fit has none, or a concept was renamed by hand."""
    if "title" not in concepts:
        return titles_of(model, concepts).tolist()
    stored = concepts["title"].astype(str).to_numpy(object)
    names = concepts["name"].astype(str)
    pairs = zip(names, stored, strict=True)
    is_current = [bool(NUMBERED.fullmatch(name)) or name in title for name, title in pairs]
    return (stored if all(is_current) else np.where(is_current, stored, titles_of(model, concepts))).tolist()


def with_titles(model: Model, concepts: pd.DataFrame) -> pd.DataFrame:
    """The table with its titles made anew, beside the names."""
    titled = concepts.drop(columns="title", errors="ignore")
    titled.insert(1, "title", pd.Series(titles_of(model, concepts), concepts.index, object))
    return titled


def _leading(model: Model, concept: int, features: np.ndarray) -> list[str]:
    """Rising genes come first, and one that falls says so. A table's columns come by their strength."""
    loadings = model.loadings[features, concept]
    names = model.features.symbols[features]
    if model.is_table:
        return names[np.argsort(-np.abs(loadings), kind="stable")].tolist()
    return [f"low {name}" if loading < 0 else name for name, loading in zip(names, loadings, strict=True)]


def _title(head: str, genes: list[str]) -> str:
    listed = ", ".join(genes)
    return f"{head} ({listed})" if head and genes else head or listed or _EMPTY


def _marked(model: Model, is_free: np.ndarray) -> list[str]:
    """For each concept, the classes and strata whose mean cells have it on, or "" if it marks none."""
    if not model.has_label:
        return [""] * len(is_free)
    groups = _groups(model)
    known = np.flatnonzero(~np.isnan(model.profiles[: len(groups)]).any(axis=1))
    if not len(known):
        return [""] * len(is_free)
    n_classes = len(model.profiles) // len(model.score_means)
    scores = model.scores(model.profiles[known], None if model.strata is None else known // n_classes)
    is_marking = model.members.any(axis=0) & (np.ptp(scores, axis=0) > _LEAST_FREE_RANGE * is_free)
    parts = [pd.factorize(levels) for _, levels in groups.iloc[known].items()]
    return [
        _described(parts, column) if marks else "" for column, marks in zip(scores.T, is_marking, strict=True)
    ]


def _groups(model: Model) -> pd.DataFrame:
    """A row for each profile of a named stratum, and a column for each part of the label and the stratum."""
    keys = model.params.label_key
    if model.bin_values is not None:
        parts = [[f"{'high' if value > 0 else 'low'} {keys[0]}"] for value in model.bin_values]
    else:
        parts = [name.split(SEPARATOR, len(keys) - 1) for name in map(str, model.classes)]
        # A bare 3 or True says nothing.
        parts = [[_with_key(key, level) for key, level in zip(keys, one, strict=False)] for one in parts]
    strata = [[]] if model.strata is None else [[name] for name in model.strata]
    return pd.DataFrame([levels + stratum for stratum in strata for levels in parts])


def _with_key(key: str, level: str) -> str:
    return f"{key} {level}" if re.fullmatch(r"[\d.\-]+|True|False|yes|no", level, re.IGNORECASE) else level


def _described(parts: list[tuple[np.ndarray, pd.Index]], scores: np.ndarray) -> str:
    """The levels that have the concept on, the highest first, of each part that it takes to tell so.

    A part has a code for each group, and the names of those.
    """
    n_on = np.count_nonzero(scores > (scores.min() + scores.max()) / 2)
    on = np.argsort(-scores, kind="stable")[:n_on]
    matches = np.array([np.isin(codes, codes[on]) for codes, _ in parts])
    is_described = matches.all(axis=0)
    # Conditions and strata come last, and are the first to go if the other parts mark the same groups.
    is_needed = np.ones(len(parts), bool)
    for part in reversed(range(len(parts))):
        is_needed[part] = False
        is_needed[part] = (matches[is_needed].all(axis=0) != is_described).any()
    described = []
    for codes, names in compress(parts, is_needed):
        levels = [names[code] for code in pd.unique(codes[on]) if code >= 0]
        if 0 < len(levels) <= _MOST_LEVELS_ON * len(names):
            n_others = len(levels) - _NAMED_LEVELS
            described.append(", ".join(levels[:_NAMED_LEVELS]) + (f" +{n_others}" if n_others > 0 else ""))
    return SEPARATOR.join(described)
