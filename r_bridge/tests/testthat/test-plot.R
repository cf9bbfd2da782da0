test_that("each plot reaches R's device", {
  fit <- matrix_fitted()
  sets <- split(concept_genes(fit)$feature, concept_genes(fit)$concept)
  fit <- suppressMessages(intervention_curve(enrich_concepts(fit, sets), "cell_type"))
  withr::local_pdf(NULL)
  for (type in setdiff(fit_plots, c("stability", "groups", "trend"))) {
    expect_gt(length(unique(as.vector(plot(fit, type, dpi = 30)$raster))), 10, label = type)
  }
  expect_s3_class(plot(fit, "trend", along = "tabcbm_novelty", dpi = 30), "grob")
  expect_refused(plot(fit, "trend"), "needs `along`")
  expect_refused(plot(fit, "stability"), "n_runs")
  expect_refused(plot(fit, "pie"), "`type` must be one of")
  expect_refused(plot(fit, concepts = 4), "from 1 to 3")
  expect_refused(plot_concepts(iris), "must be a table from")
})

test_that("a figure shows the concept of that number, and replaces no file unasked", {
  file <- withr::local_tempfile(fileext = ".svg")
  plot_concepts(matrix_fitted(), concepts = 3, file = file)
  expect_refused(plot_concepts(matrix_fitted(), concepts = 1, file = file), "overwrite = TRUE")
  text <- readLines(file)
  expect_identical(titled_in(text, matrix_fitted()), 3L)
})

test_that("the report and the gene lists are written", {
  files <- file.path(withr::local_tempdir(), c("page.html", "genes.gmt"))
  tabcbm_report(matrix_fitted(), files[1])
  page <- paste(readLines(files[1], warn = FALSE), collapse = "\n")
  expect_match(page, "concept_3")
  expect_no_match(page, "concept_0|=<script>")
  expect_refused(tabcbm_report(matrix_fitted(), files[1]), "`overwrite = TRUE`")
  write_concept_genes(matrix_fitted(), files[2])
  expect_identical(sub("\t.*", "", readLines(files[2])), paste0("concept_", 1:3))
})
