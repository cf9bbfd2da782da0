"""``tabcbm predict``"""

from argparse import Namespace
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.io import read_elem

from .. import tl
from .._core.args import whole_number
from .._core.files import replacing
from .._core.log import announce
from .._store.model_file import read_model
from .._store.read import Result, model_in, read, read_uns
from .._store.slots import Uns, check_key
from ._csv import write_csv
from ._input import read_input
from ._paths import STORES, check_targets, input_kind
from ._reasons import Columns, reason_columns, reason_prefix
from ._stores import write_h5ad
from ._tables import table_to_score

# From this many rows the user has to wait, and is told why.
_MANY_ROWS = 50_000
# Each reason adds two columns to the output.
_MOST_REASONS = 100


def run(args: Namespace) -> None:
    out_kind = args.out.suffix.lower()
    if out_kind not in {".csv", ".h5ad"}:
        raise ValueError(f"--out must end in .h5ad or .csv, not be {args.out}.")
    check_targets({"--out": args.out}, [args.input, args.model], args.overwrite)
    if args.reasons is not None:
        whole_number("--reasons", args.reasons, high=_MOST_REASONS)
    uns = _read_fit(args.model, check_key("key_added", args.key))
    read_table = partial(table_to_score, model=model_in(uns, args.key))
    with read_input(args, read_table) as adata:
        result = _predict(adata, uns, args)
        reasons = {}
        if args.reasons:
            reasons = reason_columns(result, args.reasons, args.reason_level, quiet=args.quiet)
        if out_kind == ".csv":
            with replacing(args.out) as draft:
                write_csv(_output_table(result, args, reasons), draft)
        else:
            earlier = [name for name in adata.obs if name.startswith(reason_prefix(result))]
            adata.obs = adata.obs.drop(columns=earlier).assign(**reasons)
            write_h5ad(adata, args.out, args.input)
    announce(f"Wrote {adata.n_obs:,} predictions to {args.out}")


def _read_fit(path: Path, key: str) -> Uns:
    """From a model file, or from a fitted .h5ad, whose cells stay on disk."""
    if path.suffix.lower() != ".h5ad" or not h5py.is_hdf5(path):
        return read_model(path)
    with h5py.File(path, "r") as file:
        uns = read_elem(file["uns"]) if "uns" in file else {}
    return read_uns(AnnData(uns=uns), key)


def _predict(adata: AnnData, uns: Uns, args: Namespace) -> Result:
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
    return read(adata, args.key)


def _output_table(result: Result, args: Namespace, reasons: Columns) -> pd.DataFrame:
    """Its columns are a list, not a dict, since an ID and a concept may have the same name."""
    obs = result.adata.obs
    slots = result.slots
    columns = [(name, obs[name].array) for name in dict.fromkeys(args.id)]
    if not columns:
        index_name = "cell" if input_kind(args.input) in STORES else "row"
        columns.append((index_name, obs.index.array))
    for name in map(slots, ("pred", "confidence", "novelty")):
        if name in obs:
            columns.append((name, obs[name].array))
    columns += reasons.items()
    if not result.model.is_regression:
        names = [slots(f"proba_{name}") for name in result.model.classes]
        probabilities = np.asarray(result.adata.obsm[slots("proba")])
        columns += zip(names, probabilities.T, strict=True)
    columns += zip(result.names, result.scores.T, strict=True)
    return pd.concat([pd.Series(values, name=name) for name, values in columns], axis=1)
