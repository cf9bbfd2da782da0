"""What the tests of ordinary input share."""

import warnings
from contextlib import contextmanager

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import tabcbm_sc as tcb


def dense(values):
    return values.toarray() if sparse.issparse(values) else np.array(values)


def with_values(adata, values):
    """The same cells and genes with other values, and without a fit."""
    obs = adata.obs.loc[:, ~adata.obs.columns.str.startswith("tabcbm")]
    return ad.AnnData(values, obs=obs.copy(), var=adata.var.copy())


def bare(adata):
    return with_values(adata, adata.X.copy())


def blurred(adata, most=np.inf):
    values = dense(adata.X).clip(max=most) * np.random.default_rng(0).uniform(0.7, 1, adata.shape)
    return with_values(adata, values)


def normalised(adata, total=1e4):
    counts = dense(adata.X)
    return with_values(adata, (counts / counts.sum(axis=1, keepdims=True) * total).astype(np.float32))


def logged(adata, total=1e4, base=np.e):
    return with_values(
        adata, sparse.csr_matrix(np.log1p(normalised(adata, total).X) / np.float32(np.log(base)))
    )


def scaled(adata):
    logs = dense(logged(adata).X)
    return with_values(adata, ((logs - logs.mean(axis=0)) / logs.std(axis=0).clip(1e-9)).clip(max=10))


def predicted(query, reference, **options):
    return tcb.tl.predict(query, reference, copy=True, **{"reject": False} | options)


def agreement(adata, expected):
    ours = adata.obs["tabcbm_pred"].astype(str)
    return (ours == expected.obs["tabcbm_pred"].astype(str)[adata.obs_names]).mean()


def assert_same_predictions(adata, expected, atol=1e-4):
    rows = expected.obs_names.get_indexer(adata.obs_names)
    for name in ("X_tabcbm", "tabcbm_proba"):
        np.testing.assert_allclose(adata.obsm[name], expected.obsm[name][rows], atol=atol)
    assert agreement(adata, expected) == 1


def through_file(adata, path):
    if path.suffix == ".h5ad":
        adata.copy().write_h5ad(path)
        return ad.read_h5ad(path)
    with warnings.catch_warnings(action="ignore"):  # anndata announces its next defaults
        adata.copy().write_zarr(path)
        return ad.read_zarr(path)


def _flat(value):
    if hasattr(value, "items") and not isinstance(value, pd.DataFrame | pd.Series):
        return {name: _flat(one) for name, one in value.items()}
    values = dense(value)
    return values.astype(str) if values.dtype == object else values


@contextmanager
def unchanged(adata):
    def state():
        tables = [dict(table.reset_index().items()) for table in (adata.obs, adata.var)]
        return [_flat(one) for one in (adata.X, *tables, adata.obsm, adata.varm, adata.uns)]

    before = state()
    yield
    np.testing.assert_equal(state(), before)


@contextmanager
def refused(adata, message):
    with unchanged(adata), pytest.raises((ValueError, TypeError), match=message):
        yield
