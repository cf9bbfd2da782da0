"""Find the programs of a table, also those that leave the class means alone."""

import warnings
from math import ceil

import numpy as np
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform
from scipy.stats import chi2

from ..._core.codes import centred_within, compact
from ..._core.design import Design
from ..._core.features import Features
from ..._core.rows import evenly_spaced
from .contrasts import Contrasts, class_contrasts
from .evidence import REPRODUCED, reproduction
from .programs import SIGNIFICANT, Programs, factorise, leading_directions, sparsified

_MOST_PAIRED_COLUMNS, _MOST_PAIRS, _MOST_PAIR_ROWS = 400, 200, 20_000
# Columns form a block if they correlate this well on average.
_RELATED, _MOST_BLOCKS = 0.25, 8


def table_programs(features: Features, design: Design, k: int | None, rng: np.random.Generator) -> Programs:
    """At most ``k`` programs. A column's evidence includes that of the products it is part of."""
    n_columns = features.values.shape[1]
    x = features.dense(np.arange(n_columns))
    pairs, products = _telling_products(x, design)
    terms = Features.plain(np.hstack([x, products]))
    contrasts = class_contrasts(terms, design, from_median=False)
    if not len(contrasts.z):
        return Programs.of(np.zeros((n_columns, 1)), one_sided=False)
    n_directions = max(int((reproduction(terms, design, rng) > REPRODUCED).sum()), 1)
    z = _sparsest_factors(contrasts, min(n_directions, k or n_directions), rng)
    evidence = np.abs(z[:n_columns])
    for columns in pairs.T:
        np.maximum.at(evidence, columns, np.abs(z[n_columns:]))
    return _in_blocks(_without_echoes(Programs(z[:n_columns], evidence)), x, k)


def _sparsest_factors(contrasts: Contrasts, k: int, rng: np.random.Generator) -> np.ndarray:
    """Varimax cannot part programs that share columns, but their use by the classes is independent."""
    z = factorise(contrasts, k)
    if z.shape[1] < 2 or len(contrasts.z) <= z.shape[1]:
        return z
    from sklearn.decomposition import FastICA

    directions = leading_directions(contrasts.effects, k)
    # This is only a start, so it need not converge.
    with warnings.catch_warnings(action="ignore"):
        ica = FastICA(fun="cube", random_state=int(rng.integers(2**31))).fit(contrasts.effects @ directions)
    other = sparsified(contrasts, directions @ ica.mixing_)
    return min(z, other, key=lambda one: (np.abs(one) > SIGNIFICANT + 1).sum())


def _telling_products(x: np.ndarray, design: Design) -> tuple[np.ndarray, np.ndarray]:
    """The pairs of columns whose covariance differs between classes, and their standardised products.

    A column may pair with itself.
    """
    residuals, codes = centred_within(x, compact(design.stratum_classes)), compact(design.codes)
    columns = np.arange(x.shape[1])
    if len(columns) > _MOST_PAIRED_COLUMNS:
        means, sizes = Features.plain(np.hstack([x, centred_within(x * x, codes * 0) / 2**0.5])).means(codes)
        alone = (sizes @ means**2).reshape(2, -1).sum(axis=0)
        columns = np.sort(np.argsort(-alone)[:_MOST_PAIRED_COLUMNS])
    some = evenly_spaced(residuals, _MOST_PAIR_ROWS)[:, columns]
    codes = compact(evenly_spaced(codes, _MOST_PAIR_ROWS))
    pooled = some.T @ some / len(some)
    variance = (some**2).T @ some**2 / len(some) - pooled**2
    statistic = np.zeros_like(pooled)
    for code in range(codes.max() + 1):
        inside = some[codes == code]
        # The prior rows keep one outlier in a small class from passing for a difference.
        statistic += (inside.T @ inside - len(inside) * pooled) ** 2 / (len(inside) + 30)
    statistic = np.triu(statistic / (variance + 1e-3))
    best = np.argsort(-statistic, axis=None)[:_MOST_PAIRS]
    best = best[statistic.flat[best] > chi2.isf(0.001 / statistic.size, max(codes.max(), 1))]
    pairs = columns[np.column_stack(np.unravel_index(best, statistic.shape))]
    products = residuals[:, pairs[:, 0]] * residuals[:, pairs[:, 1]]
    return pairs, (products - products.mean(axis=0)) / (products.std(axis=0) + 1e-6)


def _without_echoes(found: Programs) -> Programs:
    """Drop programs of products whose columns all belong to an earlier program, which can hold them."""
    members = found.evidence > SIGNIFICANT + 1
    own = (np.abs(found.z) > SIGNIFICANT + 1).sum(axis=0) > members.sum(axis=0) / 2
    covered = [
        any((members[:, one] <= (found.evidence[:, other] > SIGNIFICANT)).all() for other in range(one))
        for one in range(len(found))
    ]
    return found.take(np.flatnonzero(own | ~np.array(covered)))


def _in_blocks(found: Programs, x: np.ndarray, k: int | None) -> Programs:
    """Divide programs into blocks of related columns, since two classes show only one direction."""
    spare = (_MOST_BLOCKS if k is None else k) - len(found)
    blocks = found.take(slice(0))
    for position in range(len(found)):
        program = found.take(slice(position, position + 1))
        members = np.flatnonzero(program.top(100)[:, 0] & (program.evidence[:, 0] > SIGNIFICANT + 1))
        most = min(1 + ceil(spare / (len(found) - position)), len(members))
        if most < 2:
            blocks += program
            continue
        codes = _cluster(x[:_MOST_PAIR_ROWS, members], most, exactly=k is not None)
        # Weak columns stay candidates of every block.
        share = np.full((len(program.z), codes.max() + 1), 1.0)
        share[members] = np.where(
            np.eye(codes.max() + 1, dtype=bool)[codes], 1, 0.5 / program.evidence[members]
        )
        parts = Programs(program.z * share, program.evidence * share)
        blocks += parts.take(np.argsort(-(parts.evidence**2).sum(axis=0), kind="stable"))
        spare -= codes.max()
    return blocks


def _cluster(x: np.ndarray, most: int, *, exactly: bool) -> np.ndarray:
    """Number each column's block. Unless there must be ``most`` blocks, loose columns share one."""
    with np.errstate(invalid="ignore", divide="ignore"):  # a column may be constant in these rows
        r = np.nan_to_num(np.corrcoef(x.T))
    distances = squareform(1 - np.abs(r), checks=False).clip(0)
    if exactly:
        return hierarchy.cut_tree(hierarchy.linkage(distances, "ward"), n_clusters=most)[:, 0]
    codes = hierarchy.cut_tree(hierarchy.linkage(distances, "average"), height=1 - _RELATED)[:, 0]
    sizes = np.bincount(codes)
    large = np.argsort(-sizes, kind="stable")[: most - 1]
    return compact(np.where(np.isin(codes, large) & (sizes[codes] > 1), codes + 1, 0))
