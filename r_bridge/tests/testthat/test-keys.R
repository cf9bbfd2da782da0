predicted <- function(...) suppressMessages(predict_tabcbm(...))

with_reduction <- function(x, name, key) {
  values <- matrix(sin(1:720), 360, dimnames = list(colnames(x), paste0(key, 1:2)))
  x[[name]] <- SeuratObject::CreateDimReducObject(values, key = key, assay = "RNA")
  x
}

test_that("a key replaces or hides nothing in a Seurat object", {
  x <- with_reduction(as_seurat(), "pca", "PC_")
  x <- with_reduction(x, "svm_proba", "svm_")
  x$azimuth_pred <- "B cell"
  x$lm_fit <- 1
  x$my_label <- "kept"
  x@misc$nmf_loadings <- "kept"
  held <- c(
    pca = "pca", PC = "pca", RNA = "RNA", svm = "svm_proba", azimuth = "azimuth_pred", lm = "lm_fit",
    nmf = "nmf_loadings"
  )
  for (key in names(held)) {
    named <- paste0("something else named '", held[[key]], "'")
    expect_refused(run_tabcbm(x, "cell_type", key = key), paste0("^`key`.*", named))
    expect_refused(propose_concepts(x, "cell_type", key = key), named)
    expect_refused(predict_tabcbm(x, matrix_fitted(), key_added = key), paste0("^`key_added`.*", named))
  }
  expect_refused(run_tabcbm(x, x$cell_type, key = "my"), "named 'my_label'.*`key = \"my2\"`")
  expect_scores(predicted(x, matrix_fitted(), key_added = "pca2"), tolerance = 1e-5, key = "pca2")
})

test_that("a key replaces nothing in a SingleCellExperiment", {
  x <- as_sce()
  SingleCellExperiment::reducedDim(x, "scvi") <- matrix(0.5, 360, 2)
  SummarizedExperiment::rowData(x)$gene_frequency <- 1
  expect_refused(run_tabcbm(x, "cell_type", key_added = "scvi"), "named 'scvi'")
  expect_refused(predict_tabcbm(x, matrix_fitted(), key_added = "gene"), "named 'gene_frequency'")
})

test_that("a reduction that another tool wrote after the fit is neither read as scores nor replaced", {
  x <- predicted(as_seurat(), matrix_fitted(), key_added = "pca")
  x <- suppressWarnings(with_reduction(x, "pca", "PC_"))
  expect_refused(concept_scores(x, "pca"), "Another tool has replaced")
  expect_refused(run_tabcbm(x, "cell_type", key = "pca"), "named 'pca'")
})

test_that("the check knows every name that a result writes", {
  fit <- intervene(matrix_fitted(), data.frame(concept_1 = rep(1, 360)))
  for (slot in names(slot_suffixes)) {
    written <- grep("^tabcbm_", names(fit[[slot]]), value = TRUE)
    expect_identical(setdiff(written, paste0("tabcbm_", slot_suffixes[[slot]])), character())
  }
})

test_that("a query keeps its own fit, beside the prediction", {
  own <- quick_fit(as_seurat(), seed = 1)
  expect_refused(predict_tabcbm(own, matrix_fitted()), "`key_added")
  both <- predicted(own, matrix_fitted(), key_added = "atlas")
  expect_identical(concept_scores(both), concept_scores(own))
  expect_identical(tabcbm_result(both), tabcbm_result(own))
  expect_scores(both, tolerance = 1e-5, key = "atlas")
  expect_equal(suppressMessages(predict(matrix_fitted(), own, "scores")), concept_scores(both, "atlas"))
})
