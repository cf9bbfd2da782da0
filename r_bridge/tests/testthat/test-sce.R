sce_fitted <- once(function() quick_fit(as_sce()))

test_that("results land where Bioconductor looks for them", {
  x <- sce_fitted()
  expect_true(methods::validObject(x))
  expect_equal(SingleCellExperiment::reducedDim(x, "tabcbm"), concept_scores(matrix_fitted()), tolerance = 1e-6)
  expect_identical(x$tabcbm_pred, unname(predict(matrix_fitted())))
  expect_equal(SummarizedExperiment::rowData(x)$tabcbm_masks, concept_masks(matrix_fitted()))
  expect_identical(SingleCellExperiment::counts(x), cells()$counts)
})

test_that("results follow a subset and new gene names", {
  part <- sce_fitted()[50:1, 1:30]
  rownames(part) <- toupper(rownames(part))
  part <- align_concepts(part, "treated")
  expect_scores(part, 1:30)
  expect_equal(unname(concept_loadings(part)), unname(concept_loadings(matrix_fitted())[50:1, ]))
})

test_that("cells of different fits are refused", {
  x <- sce_fitted()
  x$tabcbm_fit <- rep(c(tabcbm_result(x)$id, "fit-other"), 180)
  expect_refused(concept_scores(x), "different fits")
  expect_refused(explain_predictions(x), "`predict_tabcbm\\(\\)`")
})

test_that("logs, delayed assays and cells without names are read", {
  x <- as_sce()[, 1:20]
  counts <- SingleCellExperiment::counts(x)
  logs <- log1p(counts %*% Matrix::Diagonal(x = 1e4 / Matrix::colSums(counts)))
  colnames(x) <- NULL
  SummarizedExperiment::assays(x, withDimnames = FALSE) <- list(logcounts = DelayedArray::DelayedArray(logs))
  scores <- concept_scores(suppressMessages(predict_tabcbm(x, sce_fitted())))
  expect_equal(unname(scores), unname(concept_scores(matrix_fitted())[1:20, ]), tolerance = 1e-3)
})

test_that("a stand-in for Splatter runs from R, through real rpy2", {
  needs_python()
  needs_package("SingleCellExperiment")
  stand_in <- Sys.getenv("TABCBM_STAND_IN")
  if (!nzchar(stand_in) || !reticulate::py_eval("bool(__import__('importlib').util.find_spec('rpy2'))")) {
    lacking("rpy2, and the stand-in's folder in TABCBM_STAND_IN")
  }
  withr::local_temp_libpaths()
  utils::install.packages(stand_in, repos = NULL, type = "source", quiet = TRUE)
  params <- list(batchCells = c(30, 20), batch.facLoc = 0.5)
  x <- simulate_scrna(backend = "splatter", n_vars = 200, n_types = 2, splatter_params = params)
  expect_s4_class(SingleCellExperiment::counts(x), "dgCMatrix")
  expect_equal(as.vector(table(x$batch)), c(30, 20))
  expect_identical(colnames(SingleCellExperiment::reducedDim(x)), c("identity_1", "identity_2", "activity_1"))
})
