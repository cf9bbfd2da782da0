"""``tabcbm demo``"""

import hashlib
from argparse import Namespace
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from anndata import AnnData

from .. import datasets, io, pl, tl
from .._core.files import replacing
from .._core.log import announce
from .._store.slots import DEFAULT_KEY
from ._console import printable, show
from ._paths import check_targets
from ._summary import summary

_PLOTS = ("alignment", "top_features", "masks", "scores", "confusion", "history")
# The checksums of what the demo wrote, so that a second run replaces nothing else.
_RECEIPT = ".tabcbm-demo"


def run(args: Namespace) -> None:
    writers: dict[str, Callable[[AnnData, Path], None]] = {
        "demo.h5ad": AnnData.write_h5ad,
        "demo.tabcbm": io.write_model,
        **{f"{name}.png": partial(_plot, name) for name in _PLOTS},
        "report.html": pl.report,
    }
    _prepare_folder(args.out, writers, args.overwrite)
    adata = _simulate_and_fit(args.seed)
    for name, write in writers.items():
        with replacing(args.out / name) as draft:
            write(adata, draft)
            with (args.out / _RECEIPT).open("a", encoding="ascii") as receipt:
                receipt.write(f"{_checksum(draft)}\n")
    show(printable(f"Saved the fit and its plots in {args.out}. Open {args.out / 'report.html'}"))


def _prepare_folder(folder: Path, names: Iterable[str], overwrite: bool) -> None:
    if folder.exists() and not folder.is_dir():
        raise NotADirectoryError(f"--out must be a folder, but {folder} is a file.")
    folder.mkdir(parents=True, exist_ok=True)
    receipt = folder / _RECEIPT
    checksums = receipt.read_text(encoding="ascii", errors="replace").split() if receipt.is_file() else []
    for name in names:
        path = folder / name
        may_replace = overwrite or (path.is_file() and _checksum(path) in checksums)
        check_targets({"--out": path}, [], may_replace)


def _simulate_and_fit(seed: int) -> AnnData:
    adata = datasets.synth_scrna(rng=seed)
    n_programs = adata.obsm["concepts"].shape[1]
    announce(f"Simulated {adata.n_obs:,} cells and {adata.n_vars:,} genes, with {n_programs} true programs.")
    tl.tabcbm(adata, "label", preprocess="counts", rng=seed)
    alignment = adata.uns[DEFAULT_KEY]["alignment"]
    n_found = alignment.loc[alignment["aligned"], "program"].nunique()
    show(summary(adata, DEFAULT_KEY))
    show(f"True programs found, at |r| >= 0.7: {n_found} of {n_programs}")
    return adata


def _plot(name: str, adata: AnnData, path: Path) -> None:
    import matplotlib.pyplot as plt

    plot = getattr(pl, name)
    figure = plot(adata, show=False, return_fig=True)
    figure.savefig(path, dpi=150, bbox_inches="tight")
    plt.close(figure)


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
