"""Open the INPUT of a command."""

from argparse import Namespace
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

from anndata import AnnData

from ._paths import STORES, input_kind, refuse_options
from ._stores import opened
from ._table_file import TEXT_OPTIONS

_TABLE_OPTIONS = ("id", "ignore", "categorical", "special_values", *TEXT_OPTIONS)
_STORE_OPTIONS = ("layer", "use_raw", "gene_symbols", "mask_var")


def read_input(
    args: Namespace, read_table: Callable[[Namespace], AnnData]
) -> AbstractContextManager[AnnData]:
    if input_kind(args.input) in STORES:
        refuse_options(args, _TABLE_OPTIONS, "only to tables")
        return opened(args.input)
    refuse_options(args, _STORE_OPTIONS, "only to .h5ad and .zarr input")
    return nullcontext(read_table(args))
