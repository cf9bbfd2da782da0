"""Test one term of a linear model on a few samples."""

import numpy as np
import pandas as pd

_EXACT = 1e-8
# Scores are single precision, so a smaller effect is rounding.
_NO_EFFECT = 1e-7


def compare_two(
    means: np.ndarray, samples: np.ndarray, treated: np.ndarray, covariates: np.ndarray
) -> pd.DataFrame | None:
    """Compare the ``treated`` rows with the others. A sample has at most one row on each side.

    Where pairs outnumber the unpaired samples of the smaller side, their differences are tested. Otherwise
    each paired sample stays on the smaller side only, so that the rows are independent.
    """
    ours, theirs = np.flatnonzero(treated), np.flatnonzero(~treated)
    pairs, first, second = np.intersect1d(samples[ours], samples[theirs], return_indices=True)
    first, second = ours[first], theirs[second]
    paired = len(pairs) >= 2 and 2 * len(pairs) > min(len(ours), len(theirs))
    if paired:
        table = linear_test(
            means[first] - means[second], np.ones(len(pairs)), covariates[first] - covariates[second]
        )
    else:
        rows = np.setdiff1d(np.arange(len(samples)), first if len(ours) > len(theirs) else second)
        if np.bincount(treated[rows], minlength=2).min() < 2:
            return None
        table = linear_test(means[rows], treated[rows], with_intercept(covariates[rows]))
    return None if table is None else table.assign(paired=paired)


def with_intercept(covariates: np.ndarray) -> np.ndarray:
    centred = covariates - covariates[:1]  # a constant column becomes exactly 0
    return np.column_stack([np.ones(len(covariates)), centred])


def linear_test(outcomes: np.ndarray, term: np.ndarray, others: np.ndarray) -> pd.DataFrame | None:
    """Regress each column of ``outcomes`` on ``term`` and ``others``; ``None`` if the term is not testable.

    Standard errors are HC2, with the degrees of freedom of Bell and McCaffrey, so that a small group may
    vary more than a large one. For pairs, and for two groups of one size, this is Student's t-test.
    """
    from scipy.linalg import orth
    from statsmodels.regression.linear_model import OLS

    if len(term) < 2:
        return None
    others = orth(others / np.abs(others).max(axis=0).clip(_EXACT), _EXACT) if others.size else others
    term = term.astype(float)
    own = term - others @ (others.T @ term)
    if own @ own <= _EXACT**2 * (term @ term):
        return None
    basis = np.column_stack([own / np.linalg.norm(own), others])
    free = 1 - np.square(basis).sum(axis=1)
    if (free < _EXACT).any():  # a sample that a covariate fits exactly says nothing about the term
        rows = free >= _EXACT
        return linear_test(outcomes[rows], term[rows], others[rows])
    # tr(W M)² / tr(W M W M) for the residual maker M, without forming that samples × samples matrix.
    weights = own**2 / free
    squares = weights**2 @ (2 * free - 1) + np.square((basis.T * weights) @ basis).sum()
    degrees = (own @ own) ** 2 / squares

    design, results = np.column_stack([own, others]), []
    for outcome in outcomes.T:
        fit = OLS(outcome, design).fit()
        results.append((fit.params[0], fit.HC2_se[0]))
    effect, error = np.transpose(results)
    return _inference(effect, error, degrees).assign(n_samples=len(term))


def _inference(effect: np.ndarray, error: np.ndarray, degrees: float) -> pd.DataFrame:
    from scipy.stats import t

    margin = t.ppf(0.975, degrees) * error
    statistic = np.abs(effect) / error.clip(_NO_EFFECT) * (np.abs(effect) > _NO_EFFECT)
    return pd.DataFrame(
        {
            "effect": effect,
            "ci_low": effect - margin,
            "ci_high": effect + margin,
            "pval": 2 * t.sf(statistic, degrees),
        }
    )
