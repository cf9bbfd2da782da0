"""What a fit was taught about the samples that are to be tested.

A model fits the quirks of the samples that it saw to their labels. So its scores differ by label in those
samples, and by anything that goes with the label, even when the label means nothing.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..._core.codes import compact, indicator, means_by
from ..._data.conventions import names_cells
from ..._model.model import ON
from ..._store.read import Result
from ..._study.variables import Variable
from .._scores_to_obs import copied_columns
from .study import GroupStudy

# A label tells units apart if this share of its variance lies between them, beyond what chance puts there.
_TELLING_SHARE = 0.05
# Any two donors differ that much in their cell types, whose markers leave a fit no need of donors' quirks.
_TELLING_SHARE_OF_TYPES = 0.5
_USUAL_FDR = 0.05


@dataclass(frozen=True)
class Taught:
    variables: list[Variable]
    seen: np.ndarray  # marks the cells of the samples that the fit may have seen

    def by_unit(self, rows: np.ndarray, units: np.ndarray) -> np.ndarray:
        """Units × columns: the contrasts between the units that the fit could learn. 0 for an unseen unit."""
        columns = [np.zeros((units.max() + 1, 0))]
        for variable in self.variables:
            shown = self.seen[rows] & variable.known[rows]
            if shown.any():
                present, codes = np.unique_inverse(units[shown])
                contrasts = _contrasts(variable, rows[shown], codes)
                columns.append(np.zeros((units.max() + 1, contrasts.shape[1])))
                columns[-1][present] = contrasts
        return np.hstack(columns)


def _contrasts(variable: Variable, rows: np.ndarray, units: np.ndarray) -> np.ndarray:
    """The axes of a correspondence analysis of units × classes, or of a quantity, that tell units apart."""
    sizes = np.bincount(units)[:, None]
    if variable.values is None:
        counts = (indicator(units) @ indicator(compact(variable.codes[rows])).T).toarray().astype(float)
        shares = counts.sum(axis=0) / len(rows)
        deviations = (counts / sizes - shares) / np.sqrt(shares)
    else:
        values = variable.values[rows, None]
        deviations = means_by((values - values.mean()) / (values.std() or 1), units).means
    _, lengths, axes = np.linalg.svd(deviations * np.sqrt(sizes / len(rows)), full_matrices=False)
    by_chance = np.sqrt(deviations.shape).sum() ** 2 / len(rows)  # the edge of a random matrix's spectrum
    least = _TELLING_SHARE_OF_TYPES if names_cells(variable.key) else _TELLING_SHARE
    return deviations @ axes[lengths**2 >= min(least + by_chance, _TELLING_SHARE_OF_TYPES)].T


def read_taught(result: Result, study: GroupStudy, *, new_samples: bool) -> Taught:
    return Taught([*_labels(result, study), *_annotations(result)], _seen_cells(result, study, new_samples))


def _seen_cells(result: Result, study: GroupStudy, new_samples: bool) -> np.ndarray:
    """A model keeps no name of a sample, so only the split or the user can say that one is new to it."""
    obs = result.adata.obs
    split = obs.get(result.slots("split"), pd.Series(np.nan, obs.index))
    suspect = split.isin(["train", "validation"]).to_numpy()
    if new_samples and suspect.any():
        raise ValueError(f"`new_samples=True`, but {suspect.sum()} of these cells were in the fit.")
    if not new_samples and not _was_tested_by_sample(result):
        suspect = suspect | split.isna().to_numpy()
    samples = study.samples.codes
    return np.isin(samples, np.unique(samples[suspect]))


def _was_tested_by_sample(result: Result) -> bool:
    """Such a fit lists no gene for a label without meaning, so it has no quirks to carry to a query."""
    params = result.model.params
    is_strict = params.fdr is not None and params.fdr <= _USUAL_FDR
    has_untested_lists = params.is_published or not {"label", "free"}.issuperset(
        result.uns["concepts"].get("origin", [])
    )
    return bool(params.group_key) and is_strict and not has_untested_lists


def _labels(result: Result, study: GroupStudy) -> list[Variable]:
    """The label's columns. If obs no longer has them, the groups may be the label for all that is known."""
    model = result.model
    keys = model.params.label_key
    if not keys:
        return []
    labels = result.true_labels()
    is_there = labels is not None and (
        model.is_regression or not set(labels.classes).isdisjoint(model.classes)
    )
    if not is_there:
        return [] if all(map(names_cells, keys)) else [study.groups]
    if model.is_regression:
        return [Variable.quantity("label_key", result.adata.obs[keys[0]])]
    return [Variable.classes(result.adata.obs[key]) for key in keys]


def _annotations(result: Result) -> Iterator[Variable]:
    """What supervised concepts were taught: the obs columns that have their names, and their states."""
    copied = copied_columns(result)
    for position, name in enumerate(result.names[: result.model.params.n_supervised]):
        for key, column in result.adata.obs.items():
            is_its_column = (key == name and key not in copied) or name.startswith(f"{key}=")
            is_its_category = isinstance(column.dtype, pd.CategoricalDtype) and name in column.cat.categories
            if is_its_column or is_its_category:
                yield Variable.classes(column)
        yield Variable(name, (result.scores[:, position] > ON).astype(np.intp), ["off", "on"])
