# The R half of r_interface.py. Arguments: a folder to exchange files in, a task, and the task's own.
library(tabcbm)
args <- commandArgs(trailingOnly = TRUE)
at <- function(...) file.path(args[1], paste0(...))

# The counts leave R by Matrix's own writer, so that the comparison does not rest on the package under test.
same_scores <- function(path, name, ...) {
  x <- readRDS(path)
  is_seurat <- inherits(x, "Seurat")
  counts <- if (is_seurat) x[["RNA"]]@counts else SummarizedExperiment::assay(x, "counts")
  Matrix::writeMM(counts, at(name, ".mtx"))
  metadata <- if (is_seurat) x[[]] else as.data.frame(SummarizedExperiment::colData(x))
  write.csv(metadata, at(name, "_obs.csv"), row.names = FALSE)
  writeBin(as.vector(t(concept_scores(run_tabcbm(x, c(...))))), at(name, "_scores"))
}

read_cells <- function(kind) {
  read <- function(name) readBin(at(name), "integer", file.size(at(name)) / 4)
  metadata <- read.csv(at("obs.csv"), row.names = 1, colClasses = "factor")
  genes <- readLines(at("genes"))
  counts <- Matrix::sparseMatrix(
    i = read("indices"), p = read("indptr"), x = as.double(read("data")), index1 = FALSE,
    dims = c(length(genes), nrow(metadata)), dimnames = list(genes, row.names(metadata))
  )
  if (kind == "Seurat") {
    return(SeuratObject::CreateSeuratObject(counts, meta.data = metadata))
  }
  SingleCellExperiment::SingleCellExperiment(list(counts = counts), colData = metadata)
}

times <- function(kind) {
  x <- read_cells(kind)
  rows <- NULL
  timed <- function(call, code) {
    took <- system.time(code)
    rows <<- rbind(rows, data.frame(call, seconds = took[["elapsed"]], cpu_seconds = sum(took[1:2])))
  }
  # Python has not started yet, so that is timed too.
  timed("fit", x <- run_tabcbm(x, "label"))
  writeBin(as.vector(t(concept_scores(x))), at(kind, "_scores"))
  if (kind == "Seurat") {
    few <- x[, 1:2000]
    timed("predict", predict_tabcbm(x, x))
    timed("scores", concept_scores(x))
    timed("enrich", enrich_concepts(x, at("sets.gmt")))
    timed("intervene", intervene(x, "cell_type"))
    timed("explain", explain_predictions(x))
    timed("compare_groups", compare_groups(x, "arm", "donor"))
    timed("plot", plot_concepts(x, "scores", file = at("r.png")))
    timed("report", tabcbm_report(x, at("r.html")))
    timed("write_model", write_tabcbm_model(x, at("r.tabcbm")))
    timed("cross_validate, 2,000 cells", cross_validate(few, "cell_type", n_folds = 2))
    timed("propose, 2,000 cells", propose_concepts(few, "activity"))
  }
  write.csv(rows, at(kind, "_times.csv"), row.names = FALSE)
}

invisible(do.call(args[2], as.list(args[-(1:2)])))
