"""``tabcbm fit``"""

import json
from argparse import Namespace
from dataclasses import fields, replace
from typing import Any

import numpy as np

from .. import io, tl
from .._config import Config
from .._core.args import choice
from .._core.log import announce
from ._input import read_input
from ._paths import check_targets
from ._stores import write_h5ad
from ._summary import summary
from ._tables import ID_COLUMNS, OBS_OPTIONS, table_to_fit

_VALUES = (
    *("n_concepts", "sparsity", "layer", "use_raw", "mask_var", "gene_symbols", "preprocess", "regression"),
    *("gene_sets", "n_runs", "rng"),
)


def run(args: Namespace) -> None:
    if args.out.suffix.lower() != ".h5ad":
        raise ValueError(f"--out must end in .h5ad, not be {args.out}.")
    if args.model is not None and args.model.suffix.lower() in {".h5ad", ".zarr"}:
        raise ValueError(
            f"--model is not AnnData, so name it otherwise: {args.model.with_suffix('.tabcbm')}."
        )
    targets = {"--out": args.out, "--model": args.model, "--report": args.report}
    check_targets(targets, [args.input, args.gene_sets], args.overwrite)
    config = _config(args)
    with read_input(args, table_to_fit) as adata:
        tl.tabcbm(adata, args.label or None, config=config, key_added=args.key, **_options(args))
        if args.id:
            adata.uns[args.key]["params"][ID_COLUMNS] = np.array(args.id, object)
        # The fit is saved first, so that no later failure can lose it.
        write_h5ad(adata, args.out, args.input)
        announce(f"Wrote {args.out}")
        if args.model is not None:
            io.write_model(adata, args.model, key=args.key, overwrite=args.overwrite)
            announce(f"Wrote {args.model}")
        if args.report is not None:
            from .. import pl

            pl.report(adata, args.report, key=args.key, overwrite=args.overwrite)
            announce(f"Wrote {args.report}")
        print(summary(adata, args.key))


def _options(args: Namespace) -> dict[str, Any]:
    """The options that were given. The defaults are those of ``tl.tabcbm``."""
    options = {name: value for name in _VALUES if (value := getattr(args, name)) is not None}
    for name in OBS_OPTIONS:
        if columns := getattr(args, name):
            options[name] = columns[0] if len(columns) == 1 else columns
    return options | {"group_key": None} if args.group_key == ["none"] else options


def _config(args: Namespace) -> Config:
    settings = {}
    for given in args.config:
        name, _, text = given.partition("=")
        choice("config", name, [field.name for field in fields(Config)])
        try:
            settings[name] = json.loads(f"[{text}]" if name.endswith("_hidden") else text.lower())
        except ValueError:
            settings[name] = text  # a word, which Config checks
    return replace(Config() if args.paper is None else Config.paper(args.paper), **settings)
