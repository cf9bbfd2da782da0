"""Read the study that a label belongs to."""

from collections.abc import Callable
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from .._core.args import listing
from .._core.codes import compact
from .._core.log import announce
from .._data.conventions import SAMPLES, is_named
from .._data.groups import Factor, read_batches, read_factor, read_strata
from .._data.labels import Labels, read_labels
from .._data.table import category_name
from .._data.training import Source
from .replicates import CROSSED, Columns, Search
from .study import Part, Replicates, Study
from .variables import Variable, main_codes, mixing, read_covariates

# Whole numbers of donors are classes, such as grades, up to this many, if several donors have each.
_MOST_GRADES = 6
_LEAST_QUANTITY_VALUES = 4


class StudyOptions(NamedTuple):
    """The arguments of a tool that describe its study."""

    group_key: object = "auto"
    batch_key: object = None
    within: object = None
    covariates: object = None
    control: object = None


def read_study(
    obs: pd.DataFrame, source: Source, labels: Labels, options: StudyOptions, *, may_be_quantity: bool = False
) -> tuple[Study, Labels]:
    """Read and announce it. If they ``may_be_quantity``, the labels come back as one where that fits."""
    batches = read_batches(obs, options.batch_key, labels)
    strata = read_strata(obs, options.within, labels)
    covariates = read_covariates(obs, options.covariates)
    given = None
    if options.group_key is not None and not _is_auto(options.group_key):
        given = read_factor(obs, "group_key", options.group_key)

    rows = np.flatnonzero(labels.labelled)
    excluded = [*labels.keys, *(covariate.key for covariate in covariates)]
    columns = columns_of(obs, lambda: source, rows, excluded, strata)
    variables = _label_variables(columns, labels)
    if may_be_quantity and options.control is None and options.group_key is not None:
        quantity = as_quantity(columns, labels.keys, given)
        if quantity is not None:
            announce(
                f"obs[{quantity.key!r}] is a number for each sample: fitting a regression. "
                "Pass `regression=False` for classes."
            )
            labels = read_labels(obs, labels.keys, regression=True)
            variables = [quantity]

    parts = []
    for variable, control in zip(variables, _controls(variables, options.control), strict=True):
        search = Search(columns, variable, control)
        are_kinds = search.are_kinds()
        replicates = None if options.group_key is None else _replicates(search, given, are_kinds)
        parts.append(Part(variable, replicates, are_kinds, control))
    study = Study(
        parts=parts, strata=strata, batches=batches, covariates=covariates, groups=_held(parts, given)
    )
    _check_covariates(study, rows)
    hint = "" if given or options.group_key is None else " Pass `group_key` if the units are others."
    announce(study.described(is_table=source.kind == "table") + hint)
    return study, labels


def columns_of(
    obs: pd.DataFrame,
    source: Callable[[], Source | None],
    rows: np.ndarray,
    excluded: list[str],
    strata: Factor | None,
) -> Columns:
    return Columns(obs, rows, excluded, [] if strata is None else strata.keys, source)


def as_quantity(columns: Columns, keys: list[str], given: Factor | None) -> Variable | None:
    """The label as a quantity, if it is a number for each donor with many values, such as age in years."""
    column = columns.obs[keys[0]]
    is_number = pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_bool_dtype(column)
    if len(keys) > 1 or not is_number:
        return None
    quantity = Variable.quantity("label_key", column)
    n_values = quantity.codes.max() + 1
    if n_values < _LEAST_QUANTITY_VALUES:
        return None
    search = Search(columns, quantity)
    replicates = search.replicates(are_kinds=False) if given is None else search.starting_from(given)
    if replicates is None or replicates.paired:
        return None
    if n_values <= _MOST_GRADES and replicates.count >= 2 * n_values:
        return None
    # Numbers that count up are the codes of classes, unless they are known to belong to samples.
    counts_up = column.max() - column.min() + 1 == n_values
    are_samples = given is not None or is_named(replicates.donors.keys[0], SAMPLES)
    if (counts_up and not are_samples) or Search(columns, Variable.classes(column)).are_kinds():
        return None
    return quantity


def _is_auto(group_key: object) -> bool:
    return isinstance(group_key, str) and group_key == "auto"


def _label_variables(columns: Columns, labels: Labels) -> list[Variable]:
    """The label's columns that vary."""
    obs = columns.obs
    if labels.values is not None:
        return [Variable.quantity("label_key", obs[labels.keys[0]])]
    keys = labels.keys if len(labels.keys) > 1 else _joined_keys(columns, labels)
    variables = [Variable.classes(obs[key]) for key in keys]
    return [variable for variable in variables if np.ptp(variable.codes[columns.rows])]


def _joined_keys(columns: Columns, labels: Labels) -> list[str]:
    """The two columns that a label such as "B, treated" was made of, or else its own."""
    rows = columns.judged
    codes = labels.codes[rows]
    n_classes = len(np.unique(codes))
    fixed = [
        factor
        for factor in columns.factors
        if len(factor.levels) < n_classes
        and (factor.codes[columns.rows] < len(factor.levels)).all()
        and (main_codes(codes, factor.codes[rows])[codes] == factor.codes[rows]).all()
    ]
    for first, second in combinations(fixed, 2):
        pair = (first.codes[rows], second.codes[rows])
        if compact(*pair).max() + 1 == n_classes and mixing(*pair) > CROSSED:
            return [*first.keys, *second.keys]
    return labels.keys


def _controls(variables: list[Variable], control: object) -> list[int | None]:
    """For each part of the label, the code of the control class if it has that."""
    if control is None:
        return [None] * len(variables)
    if variables[0].values is not None:
        raise ValueError("`control` names a class, but the label is a quantity. See `regression`.")
    name = category_name(control)
    codes = [one.levels.index(name) if name in one.levels else None for one in variables]
    if all(code is None for code in codes):
        classes = [level for variable in variables for level in variable.levels]
        raise ValueError(f"`control` must be a class of the label ({listing(classes)}), not {control!r}.")
    return codes


def _replicates(search: Search, given: Factor | None, are_kinds: bool) -> Replicates | None:
    if given is None:
        return search.replicates(are_kinds=are_kinds)
    replicates = search.starting_from(given)
    # Kinds of cells differ in every donor by far more than donors do, and a rare kind has few cells in each.
    return None if are_kinds and replicates and replicates.paired else replicates


def _held(parts: list[Part], given: Factor | None) -> Factor | None:
    """The donors of a label that belongs to samples, or that is only a treatment of them.

    Kinds of cells that every donor has are split by cell, so that the rare ones keep most of theirs.
    """
    replicated = [part.replicates for part in parts if part.replicates]
    needs_groups = any(part.belongs_to_samples for part in parts) or len(replicated) == len(parts)
    if replicated and (needs_groups or given):
        return min(replicated, key=lambda replicates: replicates.count).donors
    return given


def _check_covariates(study: Study, rows: np.ndarray) -> None:
    for covariate in study.covariates:
        known = rows[covariate.known[rows]]
        if len(known) < len(rows) / 2:
            raise ValueError(f"`covariates`: {covariate.key!r} is missing in most labelled cells.")
        if len(known) < len(rows):
            announce(f"The tests leave out {len(rows) - len(known)} cells that lack {covariate.key!r}.")
        for part in study.parts:
            is_classes = covariate.values is None or covariate.codes.max() == 1
            fixes_label = is_classes and mixing(covariate.codes[known], part.variable.codes[known]) == 0
            if fixes_label or covariate.key == part.key:
                raise ValueError(
                    f"`covariates`: {covariate.key!r} fixes {part.key!r}, so nothing is left to test net of "
                    "it. Leave it out. If it holds donors or samples, pass it as `group_key`."
                )
