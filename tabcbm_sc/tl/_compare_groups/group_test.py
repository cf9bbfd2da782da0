"""Test one term of a linear model on a few samples."""

import numpy as np
import pandas as pd

# Below this relative size, what a projection leaves is taken for rounding.
_EXACT = 1e-8
# Scores are single precision, so a smaller effect is rounding.
_NO_EFFECT = 1e-7
_UPPER_QUANTILE = 0.975  # of a 95% interval


def compare_two(
    means: np.ndarray, samples: np.ndarray, treated: np.ndarray, covariates: np.ndarray
) -> pd.DataFrame | None:
    """Compare the ``treated`` rows with the others. A sample has at most one row on each side.

    Where pairs outnumber the unpaired samples of the smaller side, their differences are tested. Otherwise
    each paired sample stays on the smaller side only, so that the rows are independent.
    """
    cases = np.flatnonzero(treated)
    controls = np.flatnonzero(~treated)
    pairs, in_cases, in_controls = np.intersect1d(samples[cases], samples[controls], return_indices=True)
    paired_cases = cases[in_cases]
    paired_controls = controls[in_controls]
    n_unpaired = min(len(cases), len(controls)) - len(pairs)

    if len(pairs) >= 2 and len(pairs) > n_unpaired:
        differences = means[paired_cases] - means[paired_controls]
        covariate_differences = covariates[paired_cases] - covariates[paired_controls]
        table = _linear_test(differences, np.ones(len(pairs)), covariate_differences)
        return None if table is None else table.assign(paired=True)

    dropped = paired_cases if len(cases) > len(controls) else paired_controls
    rows = np.setdiff1d(np.arange(len(samples)), dropped)
    side_sizes = np.bincount(treated[rows], minlength=2)
    if side_sizes.min() < 2:
        return None
    return unpaired_test(means[rows], treated[rows], covariates[rows])


def unpaired_test(means: np.ndarray, term: np.ndarray, covariates: np.ndarray) -> pd.DataFrame | None:
    """Test the slope in: mean = intercept + slope · term + effects of the covariates."""
    intercept = np.ones(len(covariates))
    shifted = covariates - covariates[:1]  # a constant column becomes exactly 0
    table = _linear_test(means, term, np.column_stack([intercept, shifted]))
    return None if table is None else table.assign(paired=False)


def _linear_test(outcomes: np.ndarray, term: np.ndarray, others: np.ndarray) -> pd.DataFrame | None:
    """Regress each column of ``outcomes`` on ``term`` and ``others``; ``None`` if the term is not testable.

    ``information`` is the sum of squares of the term that the others leave.

    Standard errors are HC2 (MacKinnon and White 1985), so that a small group may vary more than a large
    one. For pairs, and for two groups of one size, this is Student's t-test.
    """
    from statsmodels.regression.linear_model import OLS

    if len(term) < 2:
        return None
    others = _orthonormal(others)
    term = term.astype(float)
    # The part of the term that the other columns do not explain has the term's coefficient.
    own = term - others @ (others.T @ term)
    if own @ own <= _EXACT**2 * (term @ term):
        return None
    basis = np.column_stack([own / np.linalg.norm(own), others])
    leverage = np.square(basis).sum(axis=1)
    # A sample that a covariate fits exactly says nothing about the term.
    informative = 1 - leverage >= _EXACT
    if not informative.all():
        return _linear_test(outcomes[informative], term[informative], others[informative])

    design = np.column_stack([own, others])
    fits = [OLS(outcome, design).fit() for outcome in outcomes.T]
    effect = np.array([fit.params[0] for fit in fits])
    error = np.array([fit.HC2_se[0] for fit in fits])
    degrees = _degrees_of_freedom(own, basis, leverage)
    return _t_test(effect, error, degrees).assign(n_samples=len(term), information=own @ own)


def _orthonormal(columns: np.ndarray) -> np.ndarray:
    """A basis of the columns' span. They are scaled first, so that their units do not decide its rank."""
    from scipy.linalg import orth

    if not columns.size:
        return columns
    largest = np.abs(columns).max(axis=0)
    return orth(columns / largest.clip(_EXACT), _EXACT)


def _degrees_of_freedom(own: np.ndarray, basis: np.ndarray, leverage: np.ndarray) -> float:
    """Those of Bell and McCaffrey (2002): tr(WM)² / tr(WMWM).

    M = I − BBᵀ makes the residuals, for the orthonormal ``basis`` B, and W = diag(own² / (1 − leverage)).
    Then tr(WM) = Σ own², and tr(WMWM) = Σ w²(1 − 2 leverage) + ‖BᵀWB‖², without a samples × samples matrix.
    """
    weights = own**2 / (1 - leverage)
    trace = own @ own
    projected = (basis.T * weights) @ basis
    trace_of_square = weights**2 @ (1 - 2 * leverage) + np.square(projected).sum()
    return trace**2 / trace_of_square


def _t_test(effect: np.ndarray, error: np.ndarray, degrees: float) -> pd.DataFrame:
    from scipy.stats import t

    margin = t.ppf(_UPPER_QUANTILE, degrees) * error
    size = np.abs(effect)
    statistic = np.where(size > _NO_EFFECT, size / error.clip(_NO_EFFECT), 0)
    return pd.DataFrame(
        {
            "effect": effect,
            "ci_low": effect - margin,
            "ci_high": effect + margin,
            "pval": 2 * t.sf(statistic, degrees),
        }
    )
