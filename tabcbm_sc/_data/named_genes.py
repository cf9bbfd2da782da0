"""Find the features that an argument names, one by one or as a family."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from .._core.args import listing
from .._core.log import announce, warn
from .families import FAMILIES, in_families
from .identity import FeatureNames, are_gene_ids, are_row_numbers, unversioned
from .training import Source


def read_names(argument: str, value: object) -> list[str]:
    """One name or several, without repeats."""
    if value is None:
        return []
    names = list(value) if isinstance(value, Iterable) and pd.api.types.is_list_like(value) else [value]
    if others := [name for name in names if not isinstance(name, str)]:
        raise TypeError(f"`{argument}` takes names of features, not {type(others[0]).__name__} values.")
    return list(dict.fromkeys(map(str, names)))


def find_named(names: list[str], features: FeatureNames) -> tuple[np.ndarray, list[str]]:
    """Mark the features with one of these as ID, name or symbol. Also return the names that none has."""
    wanted = pd.Index(unversioned(np.array(names, object)))
    words = np.stack([features.ids, *features.spellings(with_numbers=True)])
    matches = pd.Index(words.ravel()).isin(wanted).reshape(words.shape) & (words != "")
    is_found = wanted.isin(words[matches])
    return matches.any(axis=0), [name for name, found in zip(names, is_found, strict=True) if not found]


def without_excluded(source: Source, features: FeatureNames, given: list[str]) -> Source:
    """Excluded genes are not usable, but still count in a cell's total."""
    if not given:
        return source
    families = [name for name in given if name in FAMILIES]
    excluded, unknown = find_named([name for name in given if name not in FAMILIES], features)
    if unknown:
        message = (
            f"`exclude_genes`: no feature is called {listing(unknown)}. Features have names like "
            f"{listing(features.symbols[:3])}, and the families are {listing(FAMILIES)}."
        )
        if len(unknown) == len(given):
            raise ValueError(message)
        warn(message)
    if families:
        excluded |= _of_families(families, features)
    if not (source.usable & ~excluded).any():
        raise ValueError("`exclude_genes` leaves no usable feature.")
    announce(f"Excluding {excluded.sum()} features: {listing(features.symbols[excluded], most=3)}.")
    return source._replace(usable=source.usable & ~excluded)


def _of_families(families: list[str], features: FeatureNames) -> np.ndarray:
    if are_gene_ids(features.symbols) or are_row_numbers(features.symbols):
        raise ValueError(
            f"`exclude_genes`: families are known by their symbols, and the features have names like "
            f"{listing(features.symbols[:3])}. Name a var column of symbols in `gene_symbols`."
        )
    return in_families(features.symbols, *(FAMILIES[name] for name in families))
