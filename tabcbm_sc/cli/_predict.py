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
from tqdm import tqdm

from .. import tl
from .._core.args import whole_number
from .._core.files import replacing
from .._core.log import announce
from .._store.model_file import read_model
from .._store.read import model_in, read, read_uns
from .._store.slots import Slots, check_key
from ._csv import write_csv
from ._input import read_input
from ._paths import STORES, check_targets, input_kind
from ._stores import write_h5ad
from ._tables import table_to_score

# How many contributions are in memory at once.
_BLOCK_VALUES = 2**23
_MANY_ROWS = 50_000


def run(args: Namespace) -> None:
    as_csv = args.out.suffix.lower() == ".csv"
    if not as_csv and args.out.suffix.lower() != ".h5ad":
        raise ValueError(f"--out must end in .h5ad or .csv, not be {args.out}.")
    check_targets({"--out": args.out}, [args.input, args.model], args.overwrite)
    if args.reasons is not None:
        whole_number("--reasons", args.reasons, high=100)
    uns = _fitted(args, check_key("key_added", args.key))
    with read_input(args, partial(table_to_score, model=model_in(uns, args.key), uns=uns)) as adata:
        if adata.n_obs >= _MANY_ROWS:
            announce(f"Scoring {adata.n_obs:,} rows")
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
        return read_model(args.model)
    with h5py.File(args.model, "r") as file:
        return read_uns(AnnData(uns=read_elem(file["uns"]) if "uns" in file else {}), key)


def _prefix(args: Namespace) -> str:
    return Slots(args.key)("reason_")


def _reasons(adata: AnnData, args: Namespace) -> dict[str, Any]:
    """The largest contributions for each prediction, as columns. Only a regression's can be negative."""
    from ..tl._explain.contributions import explained

    result, prefix = read(adata, args.key), _prefix(args)
    by_feature = (args.reason_level or result.feature_noun) == "feature"
    classes = np.asarray(result.model.classes, object)
    size = max(_BLOCK_VALUES // len(result.model.inputs if by_feature else result.names), 1)
    parts = []
    blocks = np.split(np.arange(adata.n_obs), range(size, adata.n_obs, size))
    for rows in tqdm(blocks, "Finding reasons", leave=False, disable=args.quiet or len(blocks) == 1):
        found, names = explained(result, rows, None, None, by_feature=by_feature)
        weight = (found.contributions if len(classes) else np.abs(found.contributions)) * (found.terms >= 0)
        top = np.argsort(-weight, axis=1, kind="stable")[:, : args.reasons]
        ranked = (np.take_along_axis(one, top, axis=1) for one in (weight, found.terms, found.contributions))
        parts.append((found.versus, *ranked))
    versus, weight, terms, contributions = (np.concatenate(one) for one in zip(*parts, strict=True))
    columns = {f"{prefix}versus": pd.Categorical(classes[versus])} if len(classes) else {}
    for rank, counts in enumerate(weight.T > 0):
        name = f"{prefix}{rank + 1}"
        columns[name] = pd.Categorical(names[terms[:, rank]])
        columns[name][~counts] = np.nan
        columns[f"{name}_contribution"] = np.where(counts, contributions[:, rank], np.nan).astype(np.float32)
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
        names = [slots(f"proba_{label}") for label in result.model.classes]
        columns += zip(names, np.asarray(adata.obsm[slots("proba")]).T, strict=True)
    columns += zip(result.names, result.scores.T, strict=True)
    return pd.concat([pd.Series(values, name=name) for name, values in columns], axis=1)
