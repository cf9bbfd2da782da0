#' Simulate single-cell counts with known gene programs
#'
#' Draws the TabCBM paper's Synth-scRNA: cell types with identity programs, and an activity program that some
#' cells of every type use. The label is the combination of the two.
#'
#' @param ... Options of Python's `datasets.synth_scrna`, such as `n_obs` (cells), `n_vars` (genes), `n_types`
#'   and `n_activities`. With Splatter, `splatter_params = list(de.facLoc = 0.5)` passes its own parameters.
#' @param backend `"numpy"`, or `"splatter"` to call Bioconductor's Splatter, which also needs the Python
#'   package rpy2.
#' @param as What to return: a `"SingleCellExperiment"`, a `"Seurat"` object or a `"list"`.
#' @inheritParams run_tabcbm
#' @return Raw counts, with `label`, `cell_type` and `activity` in the cell metadata. The truth is in the
#'   reduction `concepts`, and in the matrices `concept_masks` and `concept_factors` of `rowData()` or `Misc()`.
#'   A list has those three, `counts` (genes by cells) and `metadata`.
#' @examples
#' \dontrun{
#' sce <- simulate_scrna(n_obs = 2000, n_vars = 1000, n_types = 4)
#' concept_metrics(run_tabcbm(sce, "label"))
#' }
#' @export
simulate_scrna <- function(..., backend = "numpy", as = "SingleCellExperiment", seed = 0) {
  check_choice(as, "as", c("SingleCellExperiment", "Seurat", "list"))
  if (as != "list") needs(if (as == "Seurat") "SeuratObject" else as)
  options <- with_seed(dots(..., backend = backend), seed)
  libraries <- paste(.libPaths(), collapse = .Platform$path.sep)
  drawn <- decode(call_python("simulate", "datasets.synth_scrna", list(), options, libraries = libraries))

  genes <- row.names(drawn$var)
  if (as == "Seurat") genes <- seurat_spelling(genes)
  counts <- with_names(drawn$X, genes, row.names(drawn$obs))
  concepts <- as.matrix(drawn$obsm$concepts)
  varm <- lapply(drawn$varm, with_names, genes, colnames(concepts))
  if (as == "list") {
    return(c(list(counts = counts, metadata = drawn$obs, concepts = concepts), varm))
  }
  x <- if (as == "Seurat") {
    SeuratObject::CreateSeuratObject(counts, meta.data = drawn$obs)
  } else {
    SingleCellExperiment::SingleCellExperiment(list(counts = counts), colData = drawn$obs)
  }
  box <- container(x)
  source <- box$source(x, NULL, NULL)
  for (name in names(varm)) x <- box$set(x, "varm", name, varm[[name]], source)
  box$set(x, "obsm", "concepts", concepts, source)
}
