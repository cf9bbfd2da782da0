"""Small data and quick fits. They share their sizes, so that one compiled program serves most tests."""

from functools import cache

import tabcbm_sc as tcb

QUICK = tcb.Config(steps=60)


@cache
def _counts(n_obs):
    return tcb.datasets.synth_scrna(
        n_obs=n_obs,
        n_vars=400,
        n_types=3,
        identity_gene_fraction=0.08,
        n_activity_genes=40,
        library_spread=0.3,
    )


def small_counts(n_obs=600):
    """Three types and one activity: four programs and six classes."""
    return _counts(n_obs).copy()


def fit(adata, label_key="label", **options):
    tcb.tl.tabcbm(adata, label_key, **{"n_concepts": 4, "config": QUICK} | options)
    return adata
