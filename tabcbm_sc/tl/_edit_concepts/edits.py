"""Check an expert's edits against a fit, and work out the concepts that they leave."""

from collections.abc import Iterable, Mapping
from itertools import count
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..._core.args import listing
from ..._core.log import announce
from ..._data.families import FAMILIES, in_families
from ..._data.named_genes import find_named, read_names
from ..._fit.edit.plan import Wanted
from ..._fit.names import shared_with_sets
from ..._fit.request import MAX_CONCEPTS
from ..._store.read import Result
from .._scores_to_obs import column_name


class Edit(NamedTuple):
    """A row of the record."""

    edit: str
    concept: str
    detail: str


class Editor:
    """Applies edits in turn. Concepts are kept by their names in the fit, or their new ones."""

    def __init__(self, result: Result) -> None:
        self._result = result
        self._readable = result.model.usable if result.model.panel is None else result.model.panel
        members = result.model.members
        self._concepts = {
            name: Wanted(name, (position,), members[:, position], is_changed=False)
            for position, name in enumerate(result.names)
        }
        self.record: list[Edit] = []

    def drop(self, concepts: object) -> None:
        for name in dict.fromkeys(self._names(concepts)):
            del self._concepts[name]
            self.record.append(Edit("drop", name, ""))

    def merge(self, groups: object) -> None:
        groups = () if groups is None else groups
        if not (isinstance(groups, Iterable) and pd.api.types.is_list_like(groups)):
            raise TypeError("`merge` takes lists of concepts, such as [['concept_1', 'concept_4']].")
        groups = list(groups)
        is_one_group = groups and not any(map(pd.api.types.is_list_like, groups))
        for group in [groups] if is_one_group else groups:
            first, *others = dict.fromkeys(self._names(group) or [""])
            if not others:
                raise ValueError("Each list in `merge` needs two concepts or more.")
            parts = [self._concepts[first], *map(self._concepts.pop, others)]
            sources = tuple(source for one in parts for source in one.sources)
            members = np.any([one.members for one in parts], axis=0)
            self._concepts[first] = Wanted(first, sources, members, is_changed=True)
            self.record.append(Edit("merge", first, f"with {', '.join(others)}"))

    def set_genes(self, lists: object) -> None:
        for concept, genes in _entries("genes", lists):
            is_new = isinstance(concept, str) and concept not in {*self._result.names, *self._result.titles}
            name = _checked_name(concept) if is_new else self._names(concept)[0]
            members, signs = self._listed(name, genes)
            earlier = self._concepts.get(name) or Wanted(name, (), np.zeros_like(members), is_changed=True)
            is_changed = earlier.is_changed or signs is not None or (members != earlier.members).any()
            self._concepts[name] = Wanted(name, earlier.sources, members, bool(is_changed), signs)
            self.record.append(Edit("add" if is_new else "genes", name, self._difference(earlier, members)))

    def remove_genes(self, genes: object) -> None:
        given = read_names("remove_genes", genes)
        if not given:
            return
        removed = self._found("remove_genes", [name for name in given if name not in FAMILIES])
        for family in FAMILIES.keys() & given:
            removed |= in_families(self._result.model.features.symbols, FAMILIES[family])
        holders = [one for one in self._concepts.values() if (one.members & removed).any()]
        if not holders:
            announce("No concept lists any of `remove_genes`.")
        for one in holders:
            members = one.members & ~removed
            self.record.append(Edit("remove_genes", one.name, self._difference(one, members)))
            self._concepts[one.name] = one._replace(members=members, is_changed=True)
            if not members.any():
                announce(f"Dropping {one.name!r}, which has no gene left.")
                del self._concepts[one.name]
                self.record.append(Edit("drop", one.name, "no gene was left"))

    def rename(self, names: object) -> None:
        for concept, new in _entries("rename", names):
            old = (
                concept if isinstance(concept, str) and concept in self._concepts else self._names(concept)[0]
            )
            self._concepts[old] = self._concepts[old]._replace(name=_checked_name(new))
            self.record.append(Edit("rename", old, self._concepts[old].name))

    def take_back_names(self) -> None:
        """A name that a list earned goes once most of the genes that earned it have gone."""
        taken = {*self._result.names, *(one.name for one in self._concepts.values())}
        for position, genes in _earning_genes(self._result).items():
            name = self._result.names[position]
            one = self._concepts.get(name)
            if one is None or one.name != name or not one.is_changed or one.keeps_most_of(genes):
                continue
            plain = next(new for number in count(position) if (new := f"concept_{number}") not in taken)
            taken.add(plain)
            announce(f"{name!r} has lost the genes that earned its name, and is now {plain!r}. See `rename`.")
            self._concepts[name] = one._replace(name=plain)
            self.record.append(Edit("rename", name, plain))

    def wanted(self) -> list[Wanted]:
        """In the fit's order, which has annotated concepts first and extra ones last."""
        concepts = list(self._concepts.values())
        if not 0 < len(concepts) <= MAX_CONCEPTS:
            raise ValueError(f"The edits leave {len(concepts)} concepts. A model has 1 to {MAX_CONCEPTS}.")
        names = pd.Index([column_name(one.name) for one in concepts])
        if names.has_duplicates:
            raise ValueError(
                f"The edits give several concepts the name {listing(names[names.duplicated()])}."
            )
        extras = self._result.model.extras
        return sorted(concepts, key=lambda one: one.is_extra(extras))

    def _names(self, concepts: object) -> list[str]:
        if concepts is None:  # which elsewhere stands for all of them
            return []
        names = [self._result.names[position] for position in self._result.positions(concepts)]
        if gone := [name for name in names if name not in self._concepts]:
            raise ValueError(
                f"Another of these edits drops {listing(gone)}, or merges it into another concept."
            )
        return names

    def _listed(self, name: str, genes: object) -> tuple[np.ndarray, np.ndarray | None]:
        """Its members, and their signs if the genes come with weights."""
        argument = f"genes[{name!r}]"
        weights = pd.Series(genes) if isinstance(genes, Mapping) else genes
        is_signed = isinstance(weights, pd.Series) and pd.api.types.is_numeric_dtype(weights)
        if isinstance(weights, pd.Series) and is_signed:
            if (weights.isna() | (weights == 0)).any():
                raise ValueError(f"`{argument}`: each gene's weight must be above or below 0.")
            rising, falling = (
                self._found(argument, weights.index[side]) for side in (weights > 0, weights < 0)
            )
            members, signs = rising | falling, np.where(rising, 1, -1) * (rising | falling)
        else:
            members, signs = self._found(argument, genes), None
        if not members.any():
            raise ValueError(f"`{argument}` is empty. To remove a concept, use `drop`.")
        barred = self._result.model.features.symbols[members & ~self._readable]
        if len(barred):
            raise ValueError(
                f"`{argument}`: the fit could not read {listing(barred)}, "
                "which were masked, excluded, unmeasured or outside its panel. Fit again with them."
            )
        return members, signs

    def _found(self, argument: str, genes: object) -> np.ndarray:
        features = self._result.model.features
        marked, unknown = find_named(read_names(argument, genes), features)
        if unknown:
            raise ValueError(
                f"`{argument}`: no {self._result.feature_noun} is called {listing(unknown)}. They have names "
                f"like {listing(features.symbols[:3])}."
            )
        return marked

    def _difference(self, earlier: Wanted, members: np.ndarray) -> str:
        symbols = self._result.model.features.symbols
        changes = {"added": members & ~earlier.members, "removed": earlier.members & ~members}
        return "; ".join(
            f"{verb} {', '.join(symbols[which])}" for verb, which in changes.items() if which.any()
        )


def _earning_genes(result: Result) -> dict[int, np.ndarray]:
    """By position, for the concepts that a prior or ``tl.enrich`` named. The user's own names need none."""
    model = result.model
    concepts = result.uns["concepts"]
    names = np.array(result.names, object)
    earning: dict[int, np.ndarray] = {}
    if (naming := result.uns.get("naming")) is not None:
        is_given = (naming["given"] == names) & (naming["plain"] != names)
        earning |= {int(one): model.members[:, one] for one in np.flatnonzero(is_given)}
    if "gene_set" in concepts and model.params.gene_set_mode == "prior":
        shared = shared_with_sets(model, concepts)
        earning |= {int(one): shared[:, one] for one in np.flatnonzero(concepts["gene_set"] == names)}
    return earning


def _entries(argument: str, value: object) -> Iterable[tuple[object, object]]:
    if value is not None and not isinstance(value, Mapping):
        raise TypeError(f"`{argument}` takes a dict with concepts as its keys, not {type(value).__name__}.")
    return (value or {}).items()


def _checked_name(name: object) -> str:
    if not (isinstance(name, str) and name.strip()):
        raise ValueError(f"A concept's name must be some text, not {name!r}.")
    return str(name)
