"""Small fits that the tests of the plots and of the report share. Each call returns a copy."""

from functools import cache, wraps

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData

import tabcbm_sc as tcb
from tabcbm_sc._network.schema import CONCEPTS
from tabcbm_sc._network.weights import take

CONFIG = tcb.Config(steps=60, embedding_size=0)
# "$^$" is an error if read as mathematics, and matplotlib hides legend entries that start with "_".
CLASSES = ["_hidden", "cost $^$ more", '<img src=x onerror="document.title=1">']
MARKED = ["<script>hit=1</script>", "_A$^$", 'Café & "Co\'s"', "{{ 7 * 7 }}"]
GENES = [*MARKED, *(f"G{number}" for number in range(len(MARKED), 60))]
SETS = {"HALLMARK_FIRST_PROGRAM": GENES[:8], "_<b>$^$</b>": GENES[8:16], "Nothing": GENES[50:]}


def copied(make):
    stored = cache(make)
    return wraps(make)(lambda: stored().copy())


def cells(n_obs, seed):
    """Each class has eight genes of its own."""
    rng, codes = np.random.default_rng(seed), np.arange(n_obs) % 3
    counts = rng.poisson(2 + 12 * (np.arange(60) // 8 == codes[:, None])).astype(np.float32)
    obs = pd.DataFrame(
        {"label": pd.Categorical.from_codes(codes, CLASSES)}, [f"barcode-{i}" for i in range(n_obs)]
    )
    adata = AnnData(counts, obs=obs, var=pd.DataFrame(index=GENES))
    adata.obsm["X_umap"] = rng.normal(size=(n_obs, 2)) + 5 * codes[:, None]
    return adata


@copied
def classes():
    adata = cells(300, 0)
    tcb.tl.tabcbm(adata, "label", n_concepts=3, n_runs=2, preprocess="counts", config=CONFIG)
    tcb.tl.enrich(adata, SETS)
    tcb.tl.intervention_curve(adata, pd.get_dummies(adata.obs["label"]).astype(float), "label")
    return adata


@copied
def query():
    """Lacks half of the last class's genes."""
    adata = cells(90, 1)[:, np.r_[:20, 24:60]].copy()
    tcb.tl.predict(adata, classes())
    return adata


@copied
def regression():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 6)), columns=[*MARKED, "a", "b"])
    frame["_dose $^$"] = 50 + 3 * frame["a"] - 2 * frame[MARKED[1]]
    adata = tcb.pp.from_dataframe(frame, obs_keys=["_dose $^$"])
    tcb.tl.tabcbm(adata, "_dose $^$", n_concepts=2, config=CONFIG)
    return adata


@copied
def noise():
    """A fit of shuffled labels, which lists no genes."""

    adata = cells(300, 0)
    adata.obs["label"] = np.random.default_rng(0).permutation(adata.obs["label"].to_numpy())
    del adata.obsm["X_umap"]
    with pytest.warns(UserWarning, match="not predictable"):
        tcb.tl.tabcbm(adata, "label", n_concepts=3, preprocess="counts", config=CONFIG)
    return adata


def study():
    """Twelve donors, half of them ill, with both arms each. Illness raises the last eight genes."""
    adata, rng = cells(1440, 2), np.random.default_rng(3)
    donors = np.arange(1440) // 120
    adata.X[donors >= 6, -8:] += rng.poisson(6, (720, 8))
    adata.obs = adata.obs.assign(
        donor=[f"d{donor:02}" for donor in donors],
        status=np.where(donors >= 6, "ill", "healthy"),
        arm=np.where(np.arange(1440) % 120 < 60, "_before", "after $^$"),
        age=rng.uniform(20, 80, 12)[donors],
    )
    return adata


@copied
def thinned():
    """The first concept has no genes and a constant score, and the second has one gene."""
    adata = classes()
    uns = adata.uns["tabcbm"]
    masks = uns["model"]["masks"]
    kept = masks[:, 1].argmax()
    masks[:, :2] = 0
    masks[kept, 1] = 1
    uns["model"]["loadings"][:, 0] = 0
    uns["concepts"]["n_features"] = (masks >= 0.5).sum(axis=0)
    uns["concepts"]["coherence"] = [np.nan, np.nan, 0.8]
    adata.obsm["X_tabcbm"][:, 0] = 0.5
    tcb.tl.enrich(adata, SETS)
    tcb.tl.align(adata, "label")
    return adata


def widened(adata, count):
    """Repeat a fit's concepts under long names, which is much quicker than a fit of so many."""
    uns, picks = adata.uns["tabcbm"], np.arange(count) % adata.obsm["X_tabcbm"].shape[1]
    names = [f"GOBP_POSITIVE_REGULATION_OF_{i}_LEUKOCYTE_MEDIATED_IMMUNITY_IN_TISSUE" for i in range(count)]
    uns["concepts"] = uns["concepts"].iloc[picks].assign(name=names).reset_index(drop=True)
    for name in ("masks", "loadings", "frequency", "qvals", "score_means", "score_levels"):
        uns["model"][name] = uns["model"][name][:, picks]
    uns["model"]["weights"] = take(uns["model"]["weights"], CONCEPTS, picks)
    for name in ("alignment", "enrichment"):
        parts = (uns[name][uns[name]["concept"] == pick].assign(concept=i) for i, pick in enumerate(picks))
        uns[name] = pd.concat(parts, ignore_index=True)
    adata.obsm["X_tabcbm"] = adata.obsm["X_tabcbm"][:, picks]
    return adata
