"""Make a test of groups hold for a fit that was taught something about its samples."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.special import ndtri

_UNRELATED = 1e-6  # a share of variance that is rounding
_LOWER_QUANTILE = 0.025  # of a 95% interval
_TINY = 1e-9


def allowing_for_training(
    plain: pd.DataFrame, net: pd.DataFrame | None, selection_p: Callable[[], np.ndarray], bound: float
) -> pd.DataFrame:
    """Raise the ``plain`` test's p-values, and widen its intervals to match, up to an effect of ``bound``.

    Two tests hold in spite of training: the one ``net`` of the trained label, and one that allows for any
    selection of genes. With a as the share of the groups that the trained label explains, they divide the
    error rate between them: p = min(selection / a, net / (1 − a)), and never less than the plain p.
    """
    share = 1.0
    valid = np.ones(len(plain))
    if net is not None:
        share = float(np.clip(1 - net["information"].iloc[0] / plain["information"].iloc[0], 0, 1))
        valid = net["pval"].to_numpy() / max(1 - share, _TINY)
    if share < _UNRELATED:
        return plain
    p = plain["pval"].to_numpy()
    if ((valid > p) & (p < 1)).any():
        valid = np.minimum(valid, selection_p() / share)
    p = np.clip(valid, p, 1)

    effect = plain["effect"]
    # Altman and Bland (2011) get an interval from a p-value in this way.
    widened = effect.abs() * ndtri(_LOWER_QUANTILE) / np.minimum(ndtri(p / 2), -_TINY)
    margin = np.maximum(plain["ci_high"] - effect, widened * (p > plain["pval"]))
    low = np.maximum(effect - margin, np.minimum(plain["ci_low"], -bound))
    high = np.minimum(effect + margin, np.maximum(plain["ci_high"], bound))
    return plain.assign(pval=p, ci_low=low, ci_high=high)
