"""Program discovery, on Gaussian rows whose programs are known."""

import numpy as np
import pytest
from scipy import sparse
from scipy.special import softmax
from scipy.stats import multivariate_normal, special_ortho_group

from tabcbm_sc._core.design import Design
from tabcbm_sc._core.features import Features
from tabcbm_sc._core.linear import discriminant, leading_directions, varimax
from tabcbm_sc._fit.discover.asked import asked_and_free
from tabcbm_sc._fit.discover.close import close_class_programs
from tabcbm_sc._fit.discover.contrasts import batch_offsets, class_contrasts
from tabcbm_sc._fit.discover.directions import count_directions
from tabcbm_sc._fit.discover.expression import expression_programs
from tabcbm_sc._fit.discover.factors import factorise
from tabcbm_sc._fit.discover.products import telling_products
from tabcbm_sc._fit.discover.programs import CLEAR, Programs
from tabcbm_sc._fit.discover.subclusters import subcluster_programs
from tabcbm_sc._fit.discover.tables import table_programs
from tabcbm_sc._fit.predictable import validation_z

N_FEATURES, SIZE = 200, 10


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def block(program):
    """Program i has the i-th ten features."""
    return frozenset(range(program * SIZE, (program + 1) * SIZE))


def rows_using(usage, rng):
    x = rng.normal(size=(len(usage), N_FEATURES))
    x[:, : usage.shape[1] * SIZE] += np.repeat(usage, SIZE, axis=1)
    return x


def standardised(x):
    return Features.plain(((x - x.mean(axis=0)) / x.std(axis=0)).astype(np.float32))


def study(usage_by_class, rng, n_a_class=200, **design):
    codes = np.repeat(np.arange(len(usage_by_class)), n_a_class)
    x = rows_using(np.asarray(usage_by_class, float)[codes], rng)
    return standardised(x), Design(codes, len(usage_by_class), **design)


def lists(programs):
    return [frozenset(np.flatnonzero(column)) for column in programs.top(SIZE).T]


def found_automatically(features, design, rng):
    n_directions = count_directions(features, design, rng)
    return expression_programs(features, design, n_directions=n_directions, n_concepts=None, n_asked=0)


def test_the_contrast_of_two_classes_is_their_difference_over_its_standard_error():
    x = np.array([[0.0], [2], [4], [4], [7]], np.float32)
    contrasts = class_contrasts(Features.plain(x), Design(np.array([0, 0, 1, 1, 1]), 2), from_median=True)
    assert contrasts.z.item() == pytest.approx((5 - 1) / np.sqrt(1 / 2 + 1 / 3))


def test_sparse_values_give_the_contrasts_of_dense_ones(rng):
    x = rng.poisson(0.5, (90, 20)).astype(np.float32)
    design = Design(np.arange(90) % 3, 3)
    centres = x.mean(axis=0, keepdims=True)
    lazily_centred = Features(sparse.csr_array(x), centres, np.zeros(90, int))
    expected = class_contrasts(Features.plain(x - centres), design, from_median=True)
    found = class_contrasts(lazily_centred, design, from_median=True)
    np.testing.assert_allclose(found.z, expected.z, atol=1e-4)


def test_contrasts_within_strata_ignore_composition(rng):
    strata = np.repeat([0, 1], 500)
    codes = (rng.random(1000) < np.where(strata, 0.9, 0.1)).astype(int)
    features = standardised(rows_using(3.0 * strata[:, None], rng))
    pooled = class_contrasts(features, Design(codes, 2), from_median=False)
    within = class_contrasts(features, Design(codes, 2, strata=strata, n_strata=2), from_median=False)
    assert np.abs(pooled.z[:, :SIZE]).min() > 15
    assert np.abs(within.z).max() < CLEAR


def test_batch_offsets_are_net_of_the_classes_in_each_batch(rng):
    batches = np.repeat([0, 1], 2000)
    classes = (rng.random(4000) < np.where(batches, 0.8, 0.2)).astype(int)
    x = np.column_stack([5.0 * classes, 2.0 * batches]).astype(np.float32)
    offsets = batch_offsets(Features.plain(x), classes, batches, 3)
    np.testing.assert_allclose(offsets[1] - offsets[0], [0, 2], atol=0.01)
    assert not offsets[2].any()  # a batch without rows


def test_leading_directions_are_singular_vectors_and_stop_at_the_rank(rng):
    rows = rng.normal(size=(40, 3)) * [9, 3, 1] @ rng.normal(size=(3, 60))
    directions = leading_directions(rows, 5)
    np.testing.assert_allclose(np.abs(np.linalg.svd(rows).Vh[:3] @ directions), np.eye(3), atol=1e-6)


@pytest.mark.parametrize("present", [[1, 3], [0, 1, 3]])
def test_the_discriminant_gives_gaussian_posteriors_even_if_classes_are_absent(present, rng):
    codes = rng.choice(present, 300, p=np.arange(1, len(present) + 1) / sum(range(len(present) + 1)))
    points = rng.normal(size=(300, 2)) + codes[:, None] + 10
    means = {code: points[codes == code].mean(axis=0) for code in present}
    covariance = np.cov((points - [means[code] for code in codes]).T, ddof=0) + 0.1 * np.eye(2)
    joint = np.zeros((300, 4))
    for code, mean in means.items():
        joint[:, code] = (codes == code).mean() * multivariate_normal(mean, covariance).pdf(points)
    kernel, bias = discriminant(points, codes, 4, ridge=0.1)
    expected = joint / joint.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(softmax(points @ kernel + bias, axis=1), expected, atol=1e-3)


def test_varimax_undoes_a_rotation_of_disjoint_loadings():
    loadings = np.repeat(np.eye(3), SIZE, axis=0)
    turned_back = varimax(loadings @ special_ortho_group.rvs(3, random_state=0))
    np.testing.assert_allclose(np.sort(np.abs(turned_back), axis=1), np.sort(loadings, axis=1), atol=0.02)


def test_factors_rise_and_come_strongest_first(rng):
    features, design = study(np.vstack([np.diag([0.6, 2, 1]), np.zeros((2, 3))]), rng)
    z = factorise(class_contrasts(features, design, from_median=True), 3)
    assert lists(Programs(z, z)) == [block(1), block(2), block(0)]


@pytest.mark.parametrize(
    ("usage_by_class", "n_directions"),
    [
        (np.zeros((5, 1)), 0),
        (np.arange(5)[:, None], 1),  # many classes along one program
        (np.eye(4), 3),
        (np.repeat(np.eye(3), 2, axis=0), 2),  # each class twice
    ],
)
def test_the_directions_that_reproduce_are_those_that_exist(usage_by_class, n_directions, rng):
    assert count_directions(*study(usage_by_class, rng), rng) == n_directions


@pytest.mark.parametrize("n_types", [3, 6])
def test_types_crossed_with_an_activity_give_one_program_each(n_types, rng):
    usage = np.column_stack([np.repeat(np.eye(n_types), 2, axis=0), np.tile([0, 1], n_types)]) * 1.5
    found = lists(found_automatically(*study(usage, rng), rng))
    assert sorted(found, key=min) == [block(program) for program in range(n_types + 1)]


def test_two_classes_give_a_program_for_each_side_that_has_genes(rng):
    assert set(lists(found_automatically(*study(np.eye(2), rng), rng))) == {block(0), block(1)}
    assert lists(found_automatically(*study([[0], [1]], rng), rng)) == [block(0)]


def test_a_confused_pair_gets_its_difference_unless_that_is_covered(rng):
    features, design = study([[2, 0, 0], [0, 2, 0], [0, 2, 0.7]], rng)
    contrasts = class_contrasts(features, design, from_median=True)
    true = Programs.of(10.0 * np.repeat(np.eye(N_FEATURES // SIZE, 3), SIZE, axis=0), one_sided=True)
    added = close_class_programs(true.take(slice(2)), features, design, contrasts)
    assert lists(added) == [block(2)]
    assert (added.z[list(block(2))] > 0).all()
    assert not len(close_class_programs(true, features, design, contrasts))


def test_subclusters_find_what_varies_inside_classes(rng):
    codes = np.arange(1000) % 2
    x = rows_using(np.column_stack([3 * codes, 2 * (rng.random(1000) < 0.3)]), rng)
    z = subcluster_programs(standardised(x), Design(codes, 2), 1, rng)
    assert lists(Programs.of(z, one_sided=False)) == [block(1)]


def test_a_found_program_stands_in_for_its_annotation_or_gene_set(rng):
    features, design = study(2 * np.eye(4), rng)
    found = found_automatically(features, design, rng)
    known = (design.codes == 2)[:, None] * 1.0
    gene_set = np.isin(np.arange(N_FEATURES), [0, 1, 2, 3, 4, 150, 151])[:, None]
    asked, left = asked_and_free(found, features, known, gene_set)
    assert lists(asked) == [block(2), block(0)]
    assert set(lists(found.take(left))) == {block(1), block(3)}


@pytest.mark.parametrize("n_columns", [20, 450])
def test_products_reveal_what_class_means_hide(n_columns, rng):
    x = rng.normal(size=(3000, n_columns)).astype(np.float32)
    wide = (np.abs(x[:, 7]) > 1).astype(int)
    assert telling_products(x, Design(wide, 2)).pairs.tolist() == [[7, 7]]
    assert not len(telling_products(x, Design(rng.permutation(wide), 2)).pairs)


def test_a_table_program_holds_both_columns_of_an_interaction(rng):
    x = rng.normal(size=(3000, 20))
    programs = table_programs(standardised(x), Design((x[:, 2] * x[:, 5] > 0).astype(int), 2), None, rng)
    assert np.flatnonzero(programs.leading(CLEAR)).tolist() == [2, 5]


def test_one_direction_of_a_table_is_divided_into_related_columns(rng):
    causes = rng.normal(size=(3000, 2))
    design = Design((causes.sum(axis=1) > 0).astype(int), 2)
    assert set(lists(table_programs(standardised(rows_using(causes, rng)), design, None, rng))) == {
        block(0),
        block(1),
    }


def test_validation_counts_a_donor_once():
    donors = np.repeat(np.arange(4), 100)
    by_cell = Design(donors % 2, 2)
    assert validation_z(by_cell.targets, by_cell) == pytest.approx(400**0.5, rel=1e-3)
    assert validation_z(by_cell.targets, Design(donors % 2, 2, groups=donors)) == pytest.approx(2, rel=1e-3)
