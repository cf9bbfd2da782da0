lacking <- function(what) {
  if (nzchar(Sys.getenv("TABCBM_REQUIRE_TOOLS"))) stop("Needs ", what) else testthat::skip(paste("Needs", what))
}

needs_python <- function() if (!reticulate::py_module_available("tabcbm_sc")) lacking("tabcbm-sc in Python")

needs_package <- function(name) {
  # conda-forge has no Bioconductor, and says so in TABCBM_R_LACKS.
  if (name %in% strsplit(Sys.getenv("TABCBM_R_LACKS"), " ")[[1]]) testthat::skip(paste(name, "is not offered"))
  if (!requireNamespace(name, quietly = TRUE)) lacking(name)
}

data_file <- function(name) {
  path <- file.path(Sys.getenv("TABCBM_DATA"), name)
  if (!file.exists(path)) testthat::skip(paste(name, "is not in the folder that TABCBM_DATA names"))
  path
}

once <- function(make) {
  value <- NULL
  function() {
    needs_python()
    if (is.null(value)) value <<- make()
    value
  }
}

# Every fit of counts has this shape, so that its training step is compiled once.
quick_fit <- function(x, label = "cell_type", ...) {
  suppressMessages(run_tabcbm(x, label, ..., n_concepts = 3, config = list(steps = 50, embedding_size = 0)))
}

cells <- once(function() {
  drawn <- simulate_scrna(
    n_obs = 360, n_vars = 300, n_types = 3, n_activities = 0, identity_gene_fraction = 0.1, as = "list"
  )
  levels(drawn$metadata$cell_type) <- c("CD4+/CD25 T", "\u03b2 cell", "=<script>")
  drawn$metadata$donor <- rep(paste0("donor", 1:6), 60)
  drawn$metadata$treated <- drawn$metadata$donor %in% c("donor1", "donor2", "donor3")
  drawn
})

matrix_fitted <- once(function() quick_fit(cells()$counts, metadata = cells()$metadata))

as_seurat <- function(counts = cells()$counts) {
  needs_package("SeuratObject")
  rownames(counts) <- chartr("_", "-", rownames(counts))
  SeuratObject::CreateSeuratObject(counts, meta.data = cells()$metadata)
}

as_sce <- function() {
  needs_package("SingleCellExperiment")
  SingleCellExperiment::SingleCellExperiment(list(counts = cells()$counts), colData = cells()$metadata)
}

# Twelve donors, in a column whose name does not say so. Illness raises eight genes.
study <- once(function() {
  withr::with_seed(1, {
    donors <- rep(1:12, each = 40)
    means <- 3 + 9 * outer(1:60 <= 8, donors > 6)
    counts <- matrix(rpois(length(means), means), 60, dimnames = list(paste0("g", 1:60), paste0("c", 1:480)))
    metadata <- data.frame(tube = LETTERS[donors], ill = donors > 6, age = sample(20:80, 12)[donors])
    list(counts = counts, metadata = `row.names<-`(metadata, colnames(counts)))
  })
})

study_as <- function(kind, data = study()) {
  if (kind != "table") needs_package(kind)
  counts <- data$counts
  metadata <- data$metadata
  switch(kind,
    SeuratObject = SeuratObject::CreateSeuratObject(methods::as(counts, "CsparseMatrix"), meta.data = metadata),
    SingleCellExperiment = SingleCellExperiment::SingleCellExperiment(list(counts = counts), colData = metadata),
    table = cbind(as.data.frame(t(counts[1:12, ])), metadata)
  )
}

study_fit <- function(kind) {
  reading <- if (kind == "table") list(obs_keys = "tube") else list(preprocess = "counts")
  do.call(quick_fit, c(list(study_as(kind), "ill", control = TRUE, covariates = "age", fdr = 0.1), reading))
}

expect_scores <- function(x, rows = TRUE, tolerance = 1e-6, key = "tabcbm") {
  expected <- concept_scores(matrix_fitted())[rows, , drop = FALSE]
  testthat::expect_equal(concept_scores(x, key), expected, tolerance = tolerance)
}

# The numbers of the concepts whose titles are in the lines of an SVG file. Its titles may be wrapped.
titled_in <- function(text, fit) {
  in_brackets <- sub("^.*\\((.*)\\)$", "\\1", tabcbm_result(fit)$concepts$title)
  text <- paste(regmatches(text, regexpr("(?<=<!-- ).*(?= -->)", text, perl = TRUE)), collapse = " ")
  which(vapply(in_brackets, grepl, NA, text, fixed = TRUE, USE.NAMES = FALSE))
}

expect_refused <- function(code, pattern) testthat::expect_error(code, pattern, class = "tabcbm_error")

fixture <- function(name) {
  package <- c(sce = "SingleCellExperiment", seurat = "SeuratObject")[name]
  if (!is.na(package)) needs_package(package)
  readRDS(testthat::test_path("fixtures", "format-1", paste0(name, ".rds")))
}

# Each number must agree to 1e-5. A later release may add columns to a table.
expect_answer <- function(actual, expected, label) {
  if (is.list(expected)) {
    for (name in names(expected)) expect_answer(actual[[name]], expected[[name]], paste(label, name))
  } else if (is.double(expected)) {
    testthat::expect_identical(is.na(actual), is.na(expected), label = label)
    testthat::expect_lt(max(0, abs(actual - expected), na.rm = TRUE), 1e-5, label = label)
  } else {
    testthat::expect_identical(actual, expected, label = label)
  }
}

# Runs R code in a new process, and returns the value of its last line.
in_new_process <- function(code, ..., env = character()) {
  files <- file.path(withr::local_tempdir(), c("input.rds", "script.R", "output.rds", "log"))
  saveRDS(list(code = substitute(code), values = list(...)), files[1])
  script <- "f <- commandArgs(TRUE); x <- readRDS(f[1]); library(tabcbm); saveRDS(eval(x$code, x$values), f[2])"
  writeLines(script, files[2])
  withr::local_envvar(c(env, R_LIBS = paste(.libPaths(), collapse = .Platform$path.sep)))
  system2(file.path(R.home("bin"), "Rscript"), shQuote(files[c(2, 1, 3)]), stdout = files[4], stderr = files[4])
  if (!file.exists(files[3])) stop(paste(readLines(files[4]), collapse = "\n"))
  readRDS(files[3])
}

through_python <- function(node) {
  needs_python()
  bridge()
  wire <- reticulate::import("tabcbm_bridge.wire", convert = FALSE)
  reticulate::py_to_r(wire$encode(wire$decode(node)))
}

# The value of the code in a forked child, or NULL if the child hangs or dies.
in_fork <- function(code, seconds = 120) {
  testthat::skip_on_os(c("windows", "mac"))
  job <- parallel::mcparallel(suppressMessages(code))
  value <- parallel::mccollect(job, wait = FALSE, timeout = seconds)
  if (is.null(value)) tools::pskill(job$pid, tools::SIGKILL)
  value[[1]]
}

# Columns of gene metadata as DropletUtils and Seurat's converters leave them.
with_genes <- function(kind, counts, genes, ...) {
  needs_package(kind)
  rownames(counts) <- genes
  if (kind == "SingleCellExperiment") {
    return(SingleCellExperiment::SingleCellExperiment(
      list(counts = counts),
      colData = cells()$metadata, rowData = data.frame(...)
    ))
  }
  x <- SeuratObject::CreateSeuratObject(counts, meta.data = cells()$metadata)
  x[["RNA"]] <- SeuratObject::AddMetaData(x[["RNA"]], data.frame(..., row.names = genes))
  x
}

# Some of the cells, as an object of Seurat 5.
sample_of <- function(counts, columns, genes = TRUE) {
  needs_package("SeuratObject")
  testthat::skip_if(utils::packageVersion("SeuratObject") < "5", "Needs SeuratObject 5")
  rownames(counts) <- chartr("_", "-", rownames(counts))
  SeuratObject::CreateSeuratObject(counts[genes, columns, drop = FALSE], meta.data = cells()$metadata[columns, ])
}
