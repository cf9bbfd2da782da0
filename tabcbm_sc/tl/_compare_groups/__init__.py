from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._core.args import listing, whole_number
from ..._core.log import announce
from ..._store.read import read
from ..._store.slots import DEFAULT_KEY
from .fair_samples import HOW_TO_HOLD_OUT, Excluded, excluded_samples
from .group_test import compare_two, unpaired_test
from .study import Study, read_study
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
    min_cells: int = 10,
    key: str = DEFAULT_KEY,
) -> pd.DataFrame:
    """Test which concepts differ between groups, with the sample as the unit.

    Each sample's mean score goes into a linear model. Samples that have cells in both groups, such as a
    donor before and after treatment, are compared with themselves.

    If ``groupby`` is the label that the fit was trained on, a part or a recoding of it, or cannot be
    shown to be something else, only samples that the fit never saw count.

    Parameters
    ----------
    adata
        A fitted AnnData, or a query from :func:`predict`.
    groupby
        The ``obs`` column to test. Each category is compared with ``reference``. A continuous column
        with one value for each sample gets a slope.
    sample_key
        The column of independent units, such as donors, or several whose combinations they are.
    within
        Strata, usually cell types, each of which is tested by itself.
    covariates
        ``obs`` columns to adjust for. Numbers enter by each sample's mean, and categories by their shares.
    reference
        The category to compare with. By default the first.
    min_cells
        A sample needs this many cells to count in a group and stratum.
    key
        The fit to use.

    Returns
    -------
    A row for each concept, group and stratum that has enough samples: ``concept`` (its name), ``stratum``
    (with ``within``), ``group``, ``reference``, ``effect`` (the group's mean score less the reference's),
    ``ci_low`` and ``ci_high`` (95%), ``n_samples`` (a pair counts once), ``paired``, ``pval``, and ``padj``
    (Benjamini-Hochberg over the whole table). Nothing is written to ``adata``.
    """
    result = read(adata, key)
    min_cells = whole_number("min_cells", min_cells)
    study = read_study(
        adata.obs, groupby, sample_key=sample_key, within=within, covariates=covariates, reference=reference
    )
    used = study.complete
    n_incomplete = int((~used).sum())
    excluded = excluded_samples(result, study)
    if excluded:
        used = used & ~excluded.rows

    comparisons: list[_Comparison] = []
    if used.any():
        units = average(study, result.scores, np.flatnonzero(used), min_cells)
        comparisons = list(_comparisons(study, units))
    untested = [comparison for comparison in comparisons if comparison.table is None]
    if len(untested) == len(comparisons):
        raise ValueError(_too_few_samples(study, min_cells, n_incomplete, excluded))

    if excluded:
        announce(excluded.reason)
    if n_incomplete:
        announce(f"Left out {n_incomplete} cells that lack a group, sample, stratum or covariate.")
    if untested:
        names = [group if within is None else f"{group} in {stratum}" for stratum, group, _ in untested]
        announce(f"Too few samples to test {listing(names)}.")
    return _joined(study, comparisons, result.names)


def _comparisons(study: Study, units: Units) -> Iterator[_Comparison]:
    """In each stratum: the slope of a quantity, or each group against the reference, whose code is 0."""
    for stratum_code, stratum in enumerate(study.strata.levels):
        here = units.take(units.strata == stratum_code)
        if not study.levels:
            table = unpaired_test(here.scores, here.groups, here.covariates)
            yield _Comparison(stratum, study.groupby, table)
        for code, group in enumerate(study.levels[1:], 1):
            two = here.take((here.groups == 0) | (here.groups == code))
            table = compare_two(two.scores, two.samples, two.groups == code, two.covariates)
            yield _Comparison(stratum, group, table)


def _joined(study: Study, comparisons: list[_Comparison], concepts: list[str]) -> pd.DataFrame:
    from scipy.stats import false_discovery_control

    tables = [
        table.assign(concept=concepts, stratum=stratum, group=group)
        for stratum, group, table in comparisons
        if table is not None
    ]
    joined = pd.concat(tables, ignore_index=True)
    joined["reference"] = study.levels[0] if study.levels else ""
    joined["padj"] = false_discovery_control(joined["pval"])
    leading = ["concept", "stratum"] if study.strata.keys else ["concept"]
    return joined[leading + _COLUMNS]


def _too_few_samples(study: Study, min_cells: int, n_incomplete: int, excluded: Excluded | None) -> str:
    message = (
        f"Too few samples to test {study.groupby!r}: it takes two pairs, or two samples in each group, with "
        f"`min_cells`={min_cells} cells each"
    )
    message += ", and more with `covariates`, none of which may fix the group." if study.covariates else "."
    if n_incomplete:
        message += f" {n_incomplete} cells lack a value in one of the columns."
    return f"{excluded.reason} {message} {HOW_TO_HOLD_OUT}" if excluded else message
