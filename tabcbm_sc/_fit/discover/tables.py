"""Find the programs of a table, also those that leave the class means alone."""

import threading
import warnings
from math import ceil

import numpy as np
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform
from sklearn.decomposition import FastICA

from ..._core.codes import compact
from ..._core.design import Design
from ..._core.features import Features
from ..._core.linear import leading_directions
from .contrasts import Contrasts, class_contrasts
from .directions import count_directions
from .factors import factorise, sparsified
from .products import telling_products
from .programs import CLEAR, SIGNIFICANT, Programs

# Columns form a block if they correlate this well on average.
_RELATED = 0.25
_CORRELATED_ROWS = 20_000  # give an r to ±0.01
_MOST_BLOCKS = 8  # with "auto": few enough to read at a glance
# What is left of a column's evidence in the other blocks of its program: a candidate, but with a shut gate.
_EVIDENCE_ELSEWHERE = 0.5
# Fits run side by side, and the filters of warnings are the whole process's.
_FILTERING = threading.Lock()


def table_programs(features: Features, design: Design, k: int | None, rng: np.random.Generator) -> Programs:
    """At most ``k`` programs. A column's evidence includes that of the products it is part of."""
    n_columns = features.n_features
    x = features.dense(np.arange(n_columns))
    products = telling_products(x, design)
    terms = Features.plain(np.hstack([x, products.values]))
    contrasts = class_contrasts(terms, design, from_median=False)
    if not len(contrasts):
        return Programs.blank(n_columns, 1)
    n_directions = max(count_directions(terms, design, rng), 1)
    z = _sparsest_factors(contrasts, min(n_directions, k or n_directions), rng)

    column_z, product_z = np.split(z, [n_columns])
    evidence = np.abs(column_z)
    for columns in products.pairs.T:
        np.maximum.at(evidence, columns, np.abs(product_z))
    # The best of many idle columns reaches √(2 log n) by chance, which must not pass for significant.
    evidence /= max(np.sqrt(2 * np.log(n_columns)) / SIGNIFICANT, 1)
    return _in_blocks(_without_echoes(Programs(column_z, evidence)), x, k)


def _sparsest_factors(contrasts: Contrasts, k: int, rng: np.random.Generator) -> np.ndarray:
    """Varimax cannot part programs that share columns, but their use by the classes is independent.

    So independent component analysis (Hyvärinen 1999) gets a try too.
    """
    by_varimax = factorise(contrasts, k)
    if not 1 < by_varimax.shape[1] < len(contrasts):
        return by_varimax
    effects = contrasts.shrunk_effects
    directions = leading_directions(effects, k)
    ica = FastICA(fun="cube", random_state=int(rng.integers(2**31)))
    with _FILTERING, warnings.catch_warnings(action="ignore"):  # only a start, so it need not converge
        ica.fit(effects @ directions)
    by_ica = sparsified(contrasts, directions @ ica.mixing_)
    return min(by_varimax, by_ica, key=lambda z: (np.abs(z) > CLEAR).sum())


def _without_echoes(found: Programs) -> Programs:
    """Drop programs of products whose columns all belong to an earlier program, which can hold them."""
    members = found.evidence > CLEAR
    n_direct = (np.abs(found.z) > CLEAR).sum(axis=0)
    is_of_products = n_direct <= members.sum(axis=0) / 2

    def is_covered(program: int) -> bool:
        in_earlier = found.evidence[members[:, program], :program] > SIGNIFICANT
        return bool(in_earlier.all(axis=0).any())

    is_echo = is_of_products & [is_covered(program) for program in range(len(found))]
    return found.take(np.flatnonzero(~is_echo))


def _in_blocks(found: Programs, x: np.ndarray, k: int | None) -> Programs:
    """Divide programs into blocks of related columns, since two classes show only one direction."""
    n_spare = (k or _MOST_BLOCKS) - len(found)
    blocks = Programs.blank(x.shape[1], 0)
    for position in range(len(found)):
        fair_share = ceil(n_spare / (len(found) - position))
        program = found.take(slice(position, position + 1))
        parts = _divided(program, x, 1 + fair_share, exactly=k is not None)
        blocks += parts
        n_spare -= len(parts) - 1
    return blocks


def _divided(program: Programs, x: np.ndarray, most: int, *, exactly: bool) -> Programs:
    """One program's blocks, strongest first. Weak columns stay candidates of every block."""
    members = np.flatnonzero(program.leading(CLEAR))
    most = min(most, len(members))
    if most < 2:
        return program
    codes = _cluster(x[:_CORRELATED_ROWS, members], most, exactly=exactly)
    is_own = np.eye(codes.max() + 1, dtype=bool)[codes]
    share = np.ones((x.shape[1], codes.max() + 1))
    share[members] = np.where(is_own, 1, _EVIDENCE_ELSEWHERE / program.evidence[members])
    blocks = Programs(program.z * share, program.evidence * share)
    return blocks.take(np.argsort(-(blocks.evidence**2).sum(axis=0), kind="stable"))


def _cluster(x: np.ndarray, most: int, *, exactly: bool) -> np.ndarray:
    """Number each column's block. Unless there must be ``most`` blocks, loose columns share one."""
    with np.errstate(invalid="ignore", divide="ignore"):  # a column may be constant in these rows
        r = np.nan_to_num(np.corrcoef(x.T))
    distances = squareform(1 - np.abs(r), checks=False).clip(0)
    if exactly:
        return hierarchy.cut_tree(hierarchy.linkage(distances, "ward"), n_clusters=most)[:, 0]
    codes = hierarchy.cut_tree(hierarchy.linkage(distances, "average"), height=1 - _RELATED)[:, 0]
    sizes = np.bincount(codes)
    largest = np.argsort(-sizes, kind="stable")[: most - 1]
    has_own_block = np.isin(codes, largest) & (sizes[codes] > 1)
    return compact(np.where(has_own_block, codes + 1, 0))
