"""``tabcbm predict``"""

from argparse import Namespace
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
from .._data.table import is_marked_table
from .._store.model_file import read_model
from .._store.read import Result, model_in, read, read_uns, require_label
from .._store.slots import Slots, Uns, check_key
from .._store.write import UNASSIGNED
from ._csv import write_csv
from ._input import read_input
from ._paths import TABLES, check_targets, input_kind
from ._reasons import Columns, reason_columns, reason_prefix
from ._stores import write_h5ad

# From this many rows the user has to wait, and is told why.
_MANY_ROWS = 50_000
# Each reason adds two columns to the output.
_MOST_REASONS = 100


def run(args: Namespace) -> None:
    out_kind = args.out.suffix.lower()
    if out_kind not in {".csv", ".h5ad"}:
        raise ValueError(f"--out must end in .h5ad or .csv, not be {args.out}.")
    check_targets({"--out": args.out}, [args.input, args.metadata, args.model], args.overwrite)
    if args.reasons is not None:
        whole_number("--reasons", args.reasons, high=_MOST_REASONS)
    uns = _read_fit(args.model, check_key("key", args.key))
    model = model_in(uns, args.key)
    if args.reasons is not None:
        require_label(model, "--reasons")
    with read_input(args, model) as adata:
        if out_kind == ".csv":
            _forget_own_fit(adata, args.key_added or args.key)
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
    written = "predictions" if model.has_label else f"scored {result.row_noun}s"
    announce(f"Wrote {adata.n_obs:,} {written} to {args.out}")
    if args.min_confidence is not None:  # the core counts only the cells that it rejects
        announce(_unassigned_line(result))


def _forget_own_fit(adata: AnnData, key: str) -> None:
    """A CSV file holds none of the input's results, so it can replace none."""
    if Slots(key)("fit") in adata.obs:
        adata.uns.pop(key, None)


def _unassigned_line(result: Result) -> str:
    is_unassigned = result.adata.obs[result.slots("pred")] == UNASSIGNED
    counted = f"{is_unassigned.sum():,} of {len(is_unassigned):,} {result.row_noun}s"
    return f"{UNASSIGNED}: {counted} ({is_unassigned.mean():.1%})"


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
        preprocess=args.preprocess or "auto",
        reject=args.reject,
        min_confidence=args.min_confidence,
        key_added=args.key_added,
    )
    return read(adata, args.key_added or args.key)


def _output_table(result: Result, args: Namespace, reasons: Columns) -> pd.DataFrame:
    """Its columns are a list, not a dict, since an ID and a concept may have the same name."""
    obs = result.adata.obs
    slots = result.slots
    columns = [(name, obs[name].array) for name in dict.fromkeys(args.id)]
    if not columns:
        is_table = input_kind(args.input) in TABLES and is_marked_table(result.adata.var)
        index_name = "row" if is_table else "cell"
        columns.append((index_name, obs.index.array))
    for name in map(slots, ("pred", "confidence", "novelty")):
        if name in obs:
            columns.append((name, obs[name].array))
    columns += reasons.items()
    if len(result.model.classes):
        names = [slots(f"proba_{name}") for name in result.model.classes]
        probabilities = np.asarray(result.adata.obsm[slots("proba")])
        columns += zip(names, probabilities.T, strict=True)
    columns += zip(result.names, result.scores.T, strict=True)
    columns += zip((slots(f"activity_{name}") for name in result.names), result.activity.T, strict=True)
    return pd.concat([pd.Series(values, name=name) for name, values in columns], axis=1)
