"""Read the study that a label belongs to."""

from collections.abc import Callable
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from .._core.args import listing
from .._core.codes import compact
from .._core.log import announce
from .._data.conventions import SAMPLES, is_named, names_codes
from .._data.groups import Factor, read_batches, read_factor, read_strata
from .._data.labels import MOST_GRADES, Labels, read_labels, warn_of_lone_cells
from .._data.table import category_name
from .._data.training import Source
from .columns import CROSSED, Columns, is_called
from .features import Features, follows_order
from .replicates import Search
from .study import Part, Study
from .variables import Variable, has_level, main_codes, mixing, read_covariates

_LEAST_QUANTITY_VALUES = 4
_LEAST_CELLS_A_DONOR = 20  # with fewer on average, little would be left to vary inside one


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
    columns = columns_of(obs, lambda: source, rows, labels.keys, strata)
    if not labels.keys:
        samples = given or named_donors(columns, options)
        study = Study(
            parts=[],
            strata=strata,
            tested_strata=strata,
            batches=batches,
            covariates=[],
            groups=given,
            samples=samples,
        )
        announce(study.described(is_table=source.kind == "table"))
        return study, labels

    features = Features(source, labels) if source.kind == "table" else None
    if may_be_quantity and options.control is None and features and _is_ordered(obs, labels, features):
        announce(
            f"The features follow the order of the numbers in obs[{labels.keys[0]!r}]: fitting a regression. "
            "Pass `regression=False` for classes."
        )
        labels = read_labels(obs, labels.keys, regression=True)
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
        replicates = None if options.group_key is None else search.replicates(given)
        parts.append(Part(variable, replicates, search.are_kinds, control))
        if options.group_key is not None and not (replicates or search.are_kinds):
            _check_by_cell(variable, given, columns)
    tested_strata = _without_donors(obs, strata, parts)
    study = Study(
        parts=parts,
        strata=strata,
        tested_strata=tested_strata,
        batches=batches,
        covariates=covariates,
        groups=_held(parts, given) if tested_strata is strata else given,  # a stratum must be trained on
    )
    study = replace(study, samples=study.donors or named_donors(columns, options))
    _check_covariates(study, rows)
    if features and options.group_key is not None:
        features.check(labels, has_groups=study.donors is not None)
    warn_of_lone_cells(labels)
    hint = "" if given or options.group_key is None else " Pass `group_key` if the units are others."
    announce(study.described(is_table=source.kind == "table") + hint)
    return study, labels


def columns_of(
    obs: pd.DataFrame,
    source: Callable[[], Source | None],
    rows: np.ndarray,
    label_keys: list[str],
    strata: Factor | None,
) -> Columns:
    return Columns(obs, rows, label_keys, [] if strata is None else strata.keys, source)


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
    replicates = Search(columns, quantity).replicates(given)
    if replicates is None or replicates.paired:
        return None
    if n_values <= MOST_GRADES and replicates.count >= 2 * n_values:
        return None
    # Numbers that count up are the codes of classes, unless they are known to belong to samples.
    counts_up = column.max() - column.min() + 1 == n_values
    are_samples = given is not None or is_named(replicates.donors.keys[0], SAMPLES)
    if (counts_up and not are_samples) or Search(columns, Variable.classes(column)).are_kinds:
        return None
    return quantity


def _is_ordered(obs: pd.DataFrame, labels: Labels, features: Features) -> bool:
    """Whether classes are really many values of a quantity, which its name and spacing left open."""
    column = obs[labels.keys[0]]
    are_numbers = len(labels.keys) == 1 and column.dtype.kind in "iuf" and not names_codes(column.name)
    if not are_numbers or len(labels.classes) <= MOST_GRADES:
        return False
    return follows_order(features.values, labels.codes[features.rows])


def named_donors(columns: Columns, options: StudyOptions) -> Factor | None:
    """Without a label to nest in, only a name shows them. Of several, the finest that has enough cells."""
    if options.group_key is None:
        return None
    named = (factor for factor in columns.factors if is_called(factor, SAMPLES))
    return next((one for one in named if len(columns.rows) >= _LEAST_CELLS_A_DONOR * len(one.levels)), None)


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


def _check_by_cell(label: Variable, given: Factor | None, columns: Columns) -> None:
    """Donors that the user named, or that most cells lack, must not be passed over in silence."""
    rows = columns.rows
    for donors in [given] if given else [one for one in columns.factors if is_called(one, SAMPLES)]:
        named = rows[has_level(donors)[rows]]
        if len(named) < len(rows) / 2 or not np.ptp(label.codes[named]):
            raise ValueError(
                f"{listing(donors.keys)} is missing in most labelled cells, or in all but one class of "
                f"{label.key!r}, so it cannot be the unit of a test. Fill it in, or pass `group_key=None` "
                "to count each cell as independent."
            )
    if given:
        raise ValueError(
            f"`group_key` ({listing(given.keys)}) has too few levels to replicate {label.key!r}: it takes "
            "two in each of two classes. Pass `group_key=None` for evidence by cell, which says nothing of "
            "other samples."
        )


def _without_donors(obs: pd.DataFrame, strata: Factor | None, parts: list[Part]) -> Factor | None:
    donors = {key for part in parts if part.replicates for key in part.replicates.donors.keys}
    if strata is None or donors.isdisjoint(strata.keys):
        return strata
    others = [key for key in strata.keys if key not in donors]
    return read_factor(obs, "within", others) if others else None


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
