"""Call Bioconductor's Splatter through rpy2. This file is run as a script, by `splatter_backend`.

It reads ``params.json`` from the folder that it is given, and leaves ``result.npz`` or ``failure.json``.
"""

import json
import sys
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

# Returns plain vectors; matrices go column by column. Splatter's parts are taken by name, since their
# order depends on the parameters.
_SIMULATE = r"""
function(params) {
  warnings <- character()
  sim <- withCallingHandlers(
    splatter::splatSimulate(
      do.call(splatter::newSplatParams, params), method = "groups", sparsify = FALSE, verbose = FALSE
    ),
    warning = function(w) {
      warnings <<- c(warnings, conditionMessage(w))
      invokeRestart("muffleWarning")
    }
  )
  take <- function(parts, wanted) {
    if (length(absent <- setdiff(wanted, names(parts)))) {
      stop("its result has no ", toString(absent), ". Versions 1.22 to 1.30 are known to have it")
    }
    parts[wanted]
  }
  assays <- take(as.list(SummarizedExperiment::assays(sim)), c("counts", "BCV", "BaseCellMeans"))
  cells <- take(as.list(SummarizedExperiment::colData(sim)), c("Group", "Batch", "ExpLibSize"))
  gene_data <- as.list(SummarizedExperiment::rowData(sim))
  genes <- function(wanted) unlist(take(gene_data, wanted), use.names = FALSE)
  batches <- unique(cells$Batch)
  counts <- methods::as(methods::as(assays$counts, "CsparseMatrix"), "generalMatrix")
  list(
    data = counts@x, indices = counts@i, indptr = counts@p,
    gene_means = genes("GeneMean"),
    factors = genes(paste0("DEFac", levels(cells$Group))),
    batch_factors = if (length(batches) > 1) genes(paste0("BatchFac", batches)) else rep(1, nrow(sim)),
    first_bcv = assays$BCV[, 1], first_mean = assays$BaseCellMeans[, 1],
    groups = as.integer(cells$Group) - 1L, batches = match(cells$Batch, batches) - 1L,
    library_sizes = cells$ExpLibSize, warnings = warnings
  )
}
"""


def _start_r() -> ModuleType:
    try:
        release = version("rpy2")
    except PackageNotFoundError:
        raise ImportError(
            "rpy2 is not installed. Install R, and then `pip install rpy2`; beside R 4.2, "
            "`pip install rpy2==3.5.17`."
        ) from None
    from rpy2.situation import get_r_home

    home = get_r_home()
    if home is None or not Path(home).is_dir():
        raise ImportError("R was not found. Install it, and put `R` on the PATH or set R_HOME to its folder.")
    try:
        from rpy2 import robjects
    except Exception as error:  # a symbol that this R lacks is cffi's own error
        raise ImportError(
            f"rpy2 {release} cannot load the R in {home} ({error}). It is probably too new for that R: "
            "upgrade R, or `pip install rpy2==3.5.17`, which works with R 4.2."
        ) from None
    if not robjects.r('nzchar(system.file(package = "splatter"))')[0]:
        raise ImportError(
            f'the R in {home} has no Splatter. Run `BiocManager::install("splatter")` in it. '
            "The PyPI package of that name is unrelated."
        )
    return robjects


def _simulate(params: dict[str, list[object]]) -> dict[str, Any]:
    robjects = _start_r()
    from rpy2.rinterface_lib.embedded import RRuntimeError

    vector_types: dict[type, type] = {str: robjects.StrVector, bool: robjects.BoolVector}
    vectors = {}
    for name, values in params.items():
        vector_type = vector_types.get(type(values[0]), robjects.FloatVector)
        vectors[name] = vector_type(values)
    try:
        result = robjects.r(_SIMULATE)(robjects.ListVector(vectors))
    except RRuntimeError as error:
        release = robjects.r('as.character(utils::packageVersion("splatter"))')[0]
        in_one_line = " ".join(str(error).split())
        raise ValueError(f"Splatter {release} stopped: {in_one_line}") from None
    return {
        name: np.array(list(one), str) if name == "warnings" else np.array(one)
        for name, one in result.items()
    }


def main(folder: Path) -> None:
    try:
        params = json.loads((folder / "params.json").read_text())
        np.savez(folder / "result.npz", **_simulate(params))
    except (ImportError, ValueError) as error:
        failure = {"missing": isinstance(error, ImportError), "message": str(error)}
        (folder / "failure.json").write_text(json.dumps(failure))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
