for (kind in c("SeuratObject", "SingleCellExperiment", "table")) {
  test_that(paste("the donors, the control and the covariates of a", kind, "reach the fit"), {
    fit <- study_fit(kind)
    result <- tabcbm_result(fit)
    expect_match(result$study, "against 'TRUE' between the 12 levels of 'tube', net of .*'age'")
    expect_false("age" %in% result$features)
    expect_identical(result$evidence$significant, TRUE)
    expect_lte(max(concept_genes(fit)$qval), 0.1)
    expect_output(print(result), result$study, fixed = TRUE)
    expect_output(print(result), "comparisons of 'ill': 1 of 1 (FALSE against TRUE)", fixed = TRUE)
  })

  test_that(paste("the trained label of a", kind, "is tested and drawn with all donors"), {
    fit <- study_fit(kind)
    table <- suppressMessages(compare_groups(fit, "ill", "tube"))
    expect_equal(unique(table$n_samples), 12)
    expect_lt(min(table$padj), 0.05)
    withr::local_pdf(NULL)
    drawn <- suppressMessages(plot_concepts(fit, "groups", groupby = "ill", sample_key = "tube", dpi = 30))
    expect_s3_class(drawn, "rastergrob")
  })
}

test_that("whole numbers are tested as a quantity on request", {
  table <- suppressMessages(compare_groups(study_fit("table"), "age", "tube", regression = TRUE))
  expect_identical(unique(table$group), "age")
})

test_that("a group test of another column needs no matrix", {
  fit <- quick_fit(as_sce())
  SummarizedExperiment::assayNames(fit) <- "other"
  expect_equal(unique(suppressMessages(compare_groups(fit, "treated", "donor"))$n_samples), 6)
})

test_that("the plot of groups takes R's numbers and logicals", {
  file <- withr::local_tempfile(fileext = ".svg")
  fit <- matrix_fitted()
  suppressMessages(plot(
    fit, "groups",
    groupby = "treated", sample_key = "donor", reference = TRUE, concepts = 3, file = file
  ))
  text <- readLines(file)
  expect_identical(titled_in(text, fit), 3L)
  expect_identical(regmatches(text, regexpr("TRUE|FALSE", text)), c("TRUE", "FALSE"))
  expect_refused(plot(fit, "groups", groupby = "treated"), "needs `groupby` and `sample_key`")
})

test_that("cross-validation finds the donors, and has their AUC", {
  table <- suppressMessages(cross_validate(
    study_as("SingleCellExperiment"), "ill",
    control = FALSE, n_folds = 2, n_concepts = 3, preprocess = "counts", config = list(steps = 50, embedding_size = 0)
  ))
  expect_gt(min(table$sample_auc), 0.9)
  withr::local_pdf(NULL)
  expect_s3_class(plot_concepts(table, metric = "sample_auc", dpi = 30), "rastergrob")
})

test_that("proposals read the same study", {
  said <- capture_messages(propose_concepts(
    study_as("table"), "ill",
    obs_keys = "tube", control = FALSE, covariates = "age", fdr = 0.1, n_concepts = 1, n_proposals = 1
  ))
  expect_match(said, "against 'FALSE' between the 12 levels of 'tube', net of 'age'", all = FALSE)
})
