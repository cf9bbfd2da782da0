"""What a fit found, as text for a terminal."""

import pandas as pd
from anndata import AnnData

from .. import get
from .._data.table import CATEGORIES, listed
from .._store.read import read
from ._console import printable

_TOP = 5


def summary(adata: AnnData, key: str) -> str:
    result, features = read(adata, key), get.features_df(adata, key=key)
    alignment, metrics, noun = result.uns["alignment"], result.uns["metrics"], result.feature_noun
    best = alignment.loc[alignment["r"].abs().fillna(0).groupby(alignment["concept"]).idxmax()]
    coded = [name for name, one in zip(adata.var_names, listed(adata.var, CATEGORIES), strict=True) if one]
    is_low = (features["loading"] < 0) & ~features["feature"].isin(coded)  # categories have no order
    signed = features["feature"].astype(str) + is_low.map({True: " (low)", False: ""})
    strongest = signed[features["loading"].abs().sort_values(ascending=False).index]
    top = strongest.groupby(features["concept"]).agg(lambda names: ", ".join(names[:_TOP]))
    columns = {
        "concept": result.names,
        "best match": best["program"],
        "r": [f"{r:+.2f}" for r in best["r"]],
        f"{noun}s": result.uns["concepts"]["n_features"],
        f"top {noun}s": top.reindex(result.names, fill_value=""),
    }
    padded = []
    for title, values in columns.items():
        cells = pd.Series([printable(str(value)) for value in (title, *values)])
        padded.append(cells.str.ljust(cells.str.len().max()))
    if "accuracy" in metrics:
        quality = f"accuracy: {metrics['accuracy']:.1%} (baseline {metrics['baseline_accuracy']:.1%})"
    else:
        quality = f"R2: {metrics['r2']:.3f}"
    lines = ["  ".join(row).rstrip() for row in zip(*padded, strict=True)]
    held = f"{metrics['n_validation']:,} held-out {result.row_noun}s"
    return "\n".join([*lines, "", f"Validation {quality}, on {held}"])
