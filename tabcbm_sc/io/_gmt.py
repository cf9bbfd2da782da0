from __future__ import annotations

import re
from os import PathLike
from typing import Literal

from anndata import AnnData

from .._core.args import flag, listing
from .._core.files import check_target, replacing
from .._core.log import announce
from .._core.spreadsheets import escape_formula
from .._store.gene_lists import gene_lists
from .._store.read import read
from .._store.slots import DEFAULT_KEY

# Tabs, and all that some reader takes for the end of a line.
_BREAKS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]+")


def write_gmt(
    adata: AnnData,
    path: str | PathLike[str],
    *,
    direction: Literal["up", "down", "both"] = "up",
    key: str = DEFAULT_KEY,
    overwrite: bool = False,
) -> None:
    """Write the concepts' gene lists as a GMT file, by symbol.

    Genes go from the most raised to the most lowered, but lowered ones alone from the most lowered.
    A concept without genes in the direction is left out. In names, a tab or line break becomes a space,
    and a leading ``=``, ``+``, ``-``, ``@`` or ``"`` gets a ``'`` before it, so that spreadsheets show text.
    A number such as ``-1.5`` stays as it is.

    Parameters
    ----------
    adata
        A fitted AnnData.
    path
        The file to write. If writing fails, an existing file stays as it was.
    direction
        List the genes that rise with the score, those that fall, or both.
    key
        The fit to use.
    overwrite
        Replace an existing file.
    """
    result = read(adata, key)
    lists = gene_lists(result.model, direction)
    target = check_target(path, overwrite=flag("overwrite", overwrite))
    lines: dict[str, str] = {}
    empty = []
    for position, (concept, genes) in enumerate(zip(result.names, lists, strict=True)):
        if not len(genes):
            empty.append(concept)
            continue
        name = _field(concept) or f"concept_{position}"
        while name in lines:  # two names may differ only in what was cleaned
            name += f" ({position})"
        symbols = dict.fromkeys(_field(symbol) for symbol in result.model.features.symbols[genes])
        description = f"TabCBM concept {position}, {direction}"
        lines[name] = "\t".join([name, description, *symbols]) + "\n"
    if not lines:
        raise ValueError(f"No concept lists a {result.feature_noun} with `direction={direction!r}`.")
    with replacing(target) as draft:
        draft.write_text("".join(lines.values()), encoding="utf-8", newline="\n")
    if empty:
        announce(f"Left out concepts that list nothing with direction={direction!r}: {listing(empty)}.")


def _field(name: object) -> str:
    text = _BREAKS.sub(" ", str(name)).strip()
    return escape_formula(text)
