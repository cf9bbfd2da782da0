"""``tabcbm predict``"""

from argparse import Namespace
from collections.abc import Mapping
from functools import partial
from typing import Any

import h5py
import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.io import read_elem

from .. import tl
from .._args import whole_number
from .._files import replacing
from .._log import announce
from .._pipeline.load import load_model
from .._results.read import read, read_uns
from .._results.slots import Slots, check_key
from ._csv import write_csv
from ._input import read_input
from ._stores import STORES, check_targets, input_kind, write_h5ad
from ._tables import table_to_score


def run(args: Namespace) -> None:
    as_csv = args.out.suffix.lower() == ".csv"
    if not as_csv and args.out.suffix.lower() != ".h5ad":
        raise ValueError(f"--out must end in .h5ad or .csv, not be {args.out}.")
    check_targets({"--out": args.out}, [args.input, args.model], args.overwrite)
    if args.reasons is not None:
        whole_number("--reasons", args.reasons, high=100)
    uns = _fitted(args, check_key("key_added", args.key))
    with read_input(args, partial(table_to_score, uns=uns)) as adata:
        tl.predict(
            adata,
            AnnData(uns={args.key: uns}),
            key=args.key,
            layer=args.layer,
            use_raw=args.use_raw,
            gene_symbols=args.gene_symbols,
            batch_key=args.batch_key or None,
            within=args.within or None,
            min_confidence=args.min_confidence,
        )
        reasons = _reasons(adata, args) if args.reasons else {}
        if as_csv:
            with replacing(args.out) as draft:
                write_csv(_flat(adata, args, reasons), draft)
        else:
            adata.obs = adata.obs.drop(columns=[one for one in adata.obs if one.startswith(_prefix(args))])
            adata.obs = adata.obs.assign(**reasons)
            write_h5ad(adata, args.out, args.input)
    announce(f"Wrote {adata.n_obs:,} predictions to {args.out}")


def _fitted(args: Namespace, key: str) -> Mapping[str, Any]:
    if not (args.model.suffix.lower() == ".h5ad" and h5py.is_hdf5(args.model)):
        return load_model(args.model)
    with h5py.File(args.model, "r") as file:
        return read_uns(AnnData(uns=read_elem(file["uns"]) if "uns" in file else {}), key)


def _prefix(args: Namespace) -> str:
    return Slots(args.key)("reason_")


def _reasons(adata: AnnData, args: Namespace) -> dict[str, Any]:
    """The largest contributions to each prediction, as columns."""
    is_table = read(adata, args.key).feature_noun == "feature"
    level = args.reason_level or ("feature" if is_table else "concept")
    table = tl.explain(adata, level=level, n_top=args.reasons, key=args.key)
    each, prefix = len(table) // adata.n_obs, _prefix(args)
    columns = {}
    if table["versus"].notna().any():
        columns[f"{prefix}versus"] = pd.Categorical(table["versus"][::each])
    for rank in range(min(args.reasons, each)):
        ranked = table.iloc[rank::each]
        columns[f"{prefix}{rank + 1}"] = pd.Categorical(ranked[level])
        columns[f"{prefix}{rank + 1}_contribution"] = ranked["contribution"].to_numpy(np.float32)
    return columns


def _flat(adata: AnnData, args: Namespace, reasons: dict[str, Any]) -> pd.DataFrame:
    result, obs = read(adata, args.key), adata.obs
    slots = result.slots
    columns = [(name, obs[name].array) for name in dict.fromkeys(args.id)]
    columns = columns or [("cell" if input_kind(args.input) in STORES else "row", obs.index.array)]
    columns += [
        (name, obs[name].array) for name in map(slots, ("pred", "confidence", "novelty")) if name in obs
    ]
    columns += reasons.items()
    if slots("proba") in adata.obsm:
        names = [slots(f"proba_{label}") for label in result.uns["classes"]]
        columns += zip(names, np.asarray(adata.obsm[slots("proba")]).T, strict=True)
    columns += zip(result.names, result.scores.T, strict=True)
    return pd.concat([pd.Series(values, name=name) for name, values in columns], axis=1)
