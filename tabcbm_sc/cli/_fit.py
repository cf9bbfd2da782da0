"""``tabcbm fit``"""

import json
from argparse import Namespace
from contextlib import suppress
from dataclasses import fields, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from .. import io, tl
from .._config import Config
from .._core.args import choice, listing
from .._core.log import announce
from .._data.labels import CONVENTIONAL, LISTED_COLUMNS, as_categories
from .._data.table import category_name, is_marked_table
from .._model.stored.form import to_uns
from .._store.read import read
from .._store.write import update
from ._console import show
from ._header import OBS_OPTIONS
from ._input import read_input
from ._names import ASK_FOR_LABEL, label_columns
from ._paths import STORES, TABLES, check_targets, input_kind
from ._stores import write_h5ad
from ._summary import summary

# The options that go to `tl.tabcbm` as they are.
_PASSED_ON = (
    *("n_concepts", "sparsity", "layer", "use_raw", "gene_symbols", "preprocess", "regression"),
    *("extra_concepts", "gene_sets", "gene_set_mode", "fdr", "n_runs", "rng"),
    *("n_genes", "include_genes", "exclude_genes"),
)


def run(args: Namespace) -> None:
    _check_outputs(args)
    config = _config(args)
    with read_input(args) as adata:
        arguments = _arguments(args, adata)
        tl.tabcbm(adata, _label(args, adata), config=config, key_added=args.key, **arguments)
        if args.id:
            _remember_ids(adata, args.key, args.id)
        _write_outputs(adata, args)
        show(summary(adata, args.key))


def _check_outputs(args: Namespace) -> None:
    if args.out.suffix.lower() != ".h5ad":
        raise ValueError(f"--out must end in .h5ad, not be {args.out}.")
    if args.model is not None and args.model.suffix.lower() in STORES:
        raise ValueError(
            f"--model is not AnnData, so name it otherwise: {args.model.with_suffix('.tabcbm')}."
        )
    targets = {"--out": args.out, "--model": args.model, "--report": args.report}
    check_targets(targets, [args.input, args.metadata, args.gene_sets], args.overwrite)


def _label(args: Namespace, adata: AnnData) -> list[str] | Literal[False] | None:
    """A table that seems to have no label was likelier misread, so it is fitted without one only if asked."""
    if args.no_label:
        return False
    is_table = input_kind(args.input) in TABLES or is_marked_table(adata.var)
    if is_table and not label_columns(args, adata.obs):
        raise ValueError(f"{ASK_FOR_LABEL} The annotations are {listing(adata.obs, most=LISTED_COLUMNS)}.")
    return args.label or None


def _remember_ids(adata: AnnData, key: str, id_columns: list[str]) -> None:
    model = read(adata, key).model
    params = replace(model.params, id_columns=id_columns)
    update(adata, key, **to_uns(replace(model, params=params)))


def _write_outputs(adata: AnnData, args: Namespace) -> None:
    # The fit is saved first, so that no later failure can lose it.
    write_h5ad(adata, args.out, args.input)
    announce(f"Wrote {args.out}")
    if args.model is not None:
        io.write_model(adata, args.model, key=args.key, overwrite=args.overwrite)
        announce(f"Wrote {args.model}")
    if args.report is not None:
        from .. import pl

        pl.report(adata, args.report, samples=args.samples, key=args.key, overwrite=args.overwrite)
        announce(f"Wrote {args.report}")


def _arguments(args: Namespace, adata: AnnData) -> dict[str, Any]:
    """Those that were given. The defaults are those of ``tl.tabcbm``."""
    given = vars(args)
    arguments = {name: given[name] for name in _PASSED_ON if given[name] is not None}
    for name in OBS_OPTIONS:
        if columns := given[name]:
            arguments[name] = columns[0] if len(columns) == 1 else columns
    if not set(args.categorical).isdisjoint(label_columns(args, adata.obs)):
        arguments.setdefault("regression", False)  # classes as they are written
    if args.group_key == ["none"]:
        arguments["group_key"] = None
    if args.control is not None:
        arguments["control"] = _as_class(args.control, adata.obs.filter(args.label or CONVENTIONAL))
    if args.mask_var is not None:
        arguments["mask_var"] = _mask(args.mask_var, adata.var)
    return arguments


def _mask(text: str, var: pd.DataFrame) -> str | np.ndarray:
    """A 10x file has no boolean column to choose antibodies by, so "all" and COLUMN=VALUE make masks."""
    if text in var:
        return text
    if text == "all":
        return np.ones(len(var), bool)
    column, _, value = text.partition("=")
    if column not in var:
        return text  # the fit looks in raw too, and lists the columns
    values = var[column].astype(str)
    if not (values == value).any():
        raise ValueError(f"--mask-var: {column!r} is never {value!r}; it has {listing(values.unique())}.")
    return (values == value).to_numpy()


def _as_class(text: str, labels: pd.DataFrame) -> str:
    """A file's FALSE and 0.50 are read as values, whose classes are spelled False and 0.5."""
    classes = {name for _, column in labels.items() for name in as_categories(column).categories}
    spellings = [text]
    if text.lower() in ("true", "false"):
        spellings.append(text.capitalize())
    with suppress(ValueError):
        spellings.append(category_name(float(text)))
    return next((spelling for spelling in spellings if spelling in classes), text)


def _config(args: Namespace) -> Config:
    settings = {}
    for given in args.config:
        name, _, text = given.partition("=")
        choice("config", name, [field.name for field in fields(Config)])
        is_list = name.endswith("_hidden")
        try:
            settings[name] = json.loads(f"[{text}]" if is_list else text.lower())
        except ValueError:
            settings[name] = text  # a word, which Config checks
    start = Config() if args.paper is None else Config.paper(args.paper)
    return replace(start, **settings)
