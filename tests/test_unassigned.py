"""A cell that does not show its predicted class is Unassigned."""

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from helpers import fit
from inputs import bare, logged, predicted

import tabcbm_sc as tcb

KINDS = np.arange(800) % 4


def cells(fold=8, depth=1.0, seed=0):
    """Four kinds with 25 markers each."""
    rates = np.random.default_rng(0).gamma(2, 0.25, 400) * np.where(
        np.arange(400) // 25 == KINDS[:, None], fold, 1
    )
    counts = np.random.default_rng(seed).poisson(rates * depth)
    return AnnData(
        counts.astype(np.float32), pd.DataFrame({"label": KINDS.astype(str)}, np.arange(800).astype(str))
    )


@pytest.fixture(scope="module")
def reference():
    return fit(cells()[KINDS < 3].copy(), n_concepts=3)


def unassigned(query, reference):
    return (tcb.tl.predict(query, reference, copy=True).obs["tabcbm_pred"] == "Unassigned").to_numpy()


@pytest.mark.parametrize("form", [bare, logged])
def test_a_kind_that_the_reference_lacks_is_unassigned(form, reference, tmp_path):
    tcb.io.write_model(reference, tmp_path / "model")
    found = unassigned(form(cells(depth=0.7, seed=1)), tmp_path / "model")
    assert found[KINDS == 3].mean() > 0.75
    assert found[KINDS < 3].mean() < 0.03


def test_the_guess_is_kept_and_no_cell_depends_on_the_others(reference):
    query = cells(seed=1)
    rejecting, guessing = (predicted(query, reference, reject=reject) for reject in (True, False))
    np.testing.assert_array_equal(rejecting.obsm["tabcbm_proba"], guessing.obsm["tabcbm_proba"])
    assert "Unassigned" not in guessing.obs["tabcbm_pred"].cat.categories
    for rows in (KINDS == 3, KINDS == 0, [3]):
        np.testing.assert_array_equal(unassigned(query[rows], reference), unassigned(query, reference)[rows])


def test_classes_that_only_lean_apart_are_not_checked():
    reference = fit(cells(fold=1.4)[KINDS < 2].copy(), n_concepts=2, control="0")
    assert reference.uns["tabcbm"]["metrics"]["predictable"]
    assert unassigned(cells(fold=1.4, seed=1)[KINDS < 2], reference).mean() < 0.03


def test_a_cell_without_counts_has_no_class(reference):
    query = cells(seed=1)[:9].copy()
    query.X[0] = 0
    with pytest.warns(UserWarning, match="no counts"):
        assert unassigned(query, reference)[0]
