from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._core.args import flag, listing, whole_number
from ..._core.log import announce
from ..._store.read import read
from ..._store.scored import ScoredMatrix
from ..._store.slots import DEFAULT_KEY
from .depth import Depth
from .group_test import compare_two, unpaired_test
from .selection import Selection
from .study import GroupStudy, read_group_study
from .taught import Taught, read_taught
from .trained import allowing_for_training
from .units import Units, average

_COLUMNS = ["group", "reference", "effect", "ci_low", "ci_high", "n_samples", "paired", "pval", "padj"]


class _Comparison(NamedTuple):
    stratum: str
    group: str
    table: pd.DataFrame | None  # a row for each concept; None if there were too few samples


def compare_groups(
    adata: AnnData,
    groupby: str,
    *,
    sample_key: str | Sequence[str],
    within: str | Sequence[str] | None = None,
    covariates: str | Sequence[str] | None = None,
    reference: str | None = None,
    regression: bool | None = None,
    new_samples: bool = False,
    min_cells: int = 10,
    key: str = DEFAULT_KEY,
) -> pd.DataFrame:
    """Test which concepts differ between groups, with the sample as the unit.

    Each sample's mean score goes into a linear model. Samples that have cells in both groups, such as a
    donor before and after treatment, are compared with themselves.

    Scores move with depth. If the groups' depths differ by more than a tenth, the test is repeated as if the
    deeper cells were thinned to match, and each row is from the test with the larger p-value.

    All samples count, even if ``groupby`` is the label that the fit was trained on, or goes with it. The test
    then allows for the fit's choice of genes, by rotating the label and choosing again.

    Parameters
    ----------
    adata
        A fitted AnnData, or a query from :func:`predict`.
    groupby
        The ``obs`` column to test. Each category is compared with ``reference``. A quantity with one
        value for each sample gets a slope.
    sample_key
        The column of independent units, such as donors, or several whose combinations they are. If these
        are samples that repeat the donors of another column, those donors are the units.
    within
        Strata, usually cell types, each of which is tested by itself.
    covariates
        ``obs`` columns to adjust for. Numbers enter by each sample's mean, and categories by their shares.
    reference
        The category to compare with. By default the first.
    regression
        Whether ``groupby`` is a quantity. By default it is if it is continuous, or a number for each sample
        with many values, such as age.
    new_samples
        For a query: ``True`` states that the fit saw no cell of these donors, which makes a test of its label
        more powerful. A model keeps no names of samples, so one whose genes were not tested by donor
        may have seen any.
    min_cells
        A sample needs this many cells to count in a group and stratum.
    key
        The fit to use.

    Returns
    -------
    A row for each concept, group and stratum that has enough samples: ``concept`` (its name), ``stratum``
    (with ``within``), ``group``, ``reference``, ``effect`` (the group's mean score less the reference's),
    ``ci_low`` and ``ci_high`` (95%), ``n_samples`` (a pair counts once), ``paired``, ``pval``, and ``padj``
    (Benjamini-Hochberg over the whole table). ``attrs["sample_key"]`` has the columns of the units.
    Nothing is written to ``adata``.
    """
    result = read(adata, key)
    min_cells = whole_number("min_cells", min_cells)
    matrix = ScoredMatrix(result)
    study = read_group_study(
        adata.obs,
        matrix.source_if_any,
        groupby,
        sample_key=sample_key,
        within=within,
        covariates=covariates,
        reference=reference,
        regression=regression,
    )
    n_incomplete = int((~study.complete).sum())
    taught = read_taught(result, study, new_samples=flag("new_samples", new_samples))
    comparisons = list(_comparisons(matrix, study, taught, min_cells))
    untested = [comparison for comparison in comparisons if comparison.table is None]
    if len(untested) == len(comparisons):
        raise ValueError(_too_few_samples(study, min_cells, n_incomplete))

    if n_incomplete:
        announce(f"Left out {n_incomplete} cells that lack a group, sample, stratum or covariate.")
    if untested:
        names = [group if within is None else f"{group} in {stratum}" for stratum, group, _ in untested]
        announce(f"Too few samples to test {listing(names)}.")
    return _joined(study, comparisons, result.names)


def _comparisons(
    matrix: ScoredMatrix, study: GroupStudy, taught: Taught, min_cells: int
) -> Iterator[_Comparison]:
    """In each stratum: the slope of a quantity, or each group against the reference."""
    selection = Selection(matrix, study)
    depth = Depth(matrix)
    groups = study.groups
    complete = np.flatnonzero(study.complete)
    names = groups.levels[1:] or [groups.key]
    for stratum_code, stratum in enumerate(study.strata.levels):
        here = complete[study.strata.codes[complete] == stratum_code]
        for code, name in enumerate(names, 1):
            rows = here[np.isin(groups.codes[here], [0, code])] if groups.levels else here
            units = average(study, matrix.result.scores, taught, rows, min_cells)
            table = None if units is None else _tested(study, units, selection, depth)
            yield _Comparison(stratum, name, table)


def _tested(study: GroupStudy, units: Units, selection: Selection, depth: Depth) -> pd.DataFrame | None:
    is_quantity = study.groups.values is not None
    evened = depth.evened(units)

    def test_of(scores: np.ndarray, covariates: np.ndarray) -> pd.DataFrame | None:
        if is_quantity:
            return unpaired_test(scores, units.groups, covariates)
        return compare_two(scores, units.samples, units.groups > 0, covariates)

    def test(covariates: np.ndarray) -> pd.DataFrame | None:
        """Depth may differ because the cells do. So a difference must hold with and without evening it."""
        table = test_of(units.scores, covariates)
        other = None if evened is None else test_of(evened.scores, np.hstack([covariates, evened.covariates]))
        if table is None or other is None:
            return table
        return table.where(table["pval"] >= other["pval"], other, axis=0)

    plain = test(units.covariates)
    if plain is None or not units.taught.size:
        return plain
    net = test(np.hstack([units.covariates, units.taught]))
    selection_p = partial(selection.p, units.rows, paired=bool(plain["paired"].iloc[0]))
    # A score changes by 1 at most.
    return allowing_for_training(
        plain, net, selection_p, bound=1 / np.ptp(units.groups) if is_quantity else 1
    )


def _joined(study: GroupStudy, comparisons: list[_Comparison], concepts: list[str]) -> pd.DataFrame:
    from scipy.stats import false_discovery_control

    tables = [
        table.assign(concept=concepts, stratum=stratum, group=group)
        for stratum, group, table in comparisons
        if table is not None
    ]
    joined = pd.concat(tables, ignore_index=True)
    joined["reference"] = study.groups.levels[0] if study.groups.levels else ""
    joined["padj"] = false_discovery_control(joined["pval"])
    leading = ["concept", "stratum"] if study.strata.keys else ["concept"]
    joined = joined[leading + _COLUMNS]
    joined.attrs["sample_key"] = study.samples.keys
    return joined


def _too_few_samples(study: GroupStudy, min_cells: int, n_incomplete: int) -> str:
    message = (
        f"Too few samples to test {study.groups.key!r}: it takes two pairs, or two samples in each group, "
        f"with `min_cells`={min_cells} cells each"
    )
    message += ", and more with `covariates`, none of which may fix the group." if study.covariates else "."
    if n_incomplete:
        message += f" {n_incomplete} cells lack a value in one of the columns."
    return message
