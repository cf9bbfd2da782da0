"""``tabcbm demo``"""

import hashlib
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path

from anndata import AnnData

from .. import datasets, io, pl, tl
from .._core.files import replacing
from .._core.log import announce
from .._store.slots import DEFAULT_KEY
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
    if args.out.exists() and not args.out.is_dir():
        raise NotADirectoryError(f"--out must be a folder, but {args.out} is a file.")
    args.out.mkdir(parents=True, exist_ok=True)
    receipt = args.out / _RECEIPT
    own = receipt.read_text(encoding="ascii", errors="replace").split() if receipt.is_file() else []
    for path in (args.out / name for name in writers):
        check_targets({"--out": path}, [], args.overwrite or (path.is_file() and _checksum(path) in own))

    adata = datasets.synth_scrna(rng=args.seed)
    programs = adata.obsm["concepts"].shape[1]
    announce(f"Simulated {adata.n_obs:,} cells and {adata.n_vars:,} genes, with {programs} true programs.")
    tl.tabcbm(adata, "label", preprocess="counts", rng=args.seed)
    alignment = adata.uns[DEFAULT_KEY]["alignment"]
    found = alignment.loc[alignment["aligned"], "program"].nunique()
    print(summary(adata, DEFAULT_KEY))
    print(f"True programs found, at |r| >= 0.7: {found} of {programs}", flush=True)

    for name, write in writers.items():
        with replacing(args.out / name) as draft:
            write(adata, draft)
            with receipt.open("a", encoding="ascii") as lines:
                lines.write(f"{_checksum(draft)}\n")
    print(f"Saved the fit and its plots in {args.out}. Open {args.out / 'report.html'}")


def _plot(name: str, adata: AnnData, path: Path) -> None:
    import matplotlib.pyplot as plt

    figure = getattr(pl, name)(adata, show=False, return_fig=True)
    figure.savefig(path, dpi=150, bbox_inches="tight")
    plt.close(figure)


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
