test_that("a type that the reference lacks is Unassigned, and keeps its guess", {
  needs_python()
  drawn <- simulate_scrna(
    n_obs = 800, n_vars = 400, n_types = 4, n_activities = 0, identity_gene_fraction = 0.1, as = "list"
  )
  type <- drawn$metadata$cell_type
  is_new <- type == levels(type)[4]
  fit <- suppressMessages(run_tabcbm(drawn$counts[, !is_new], droplevels(type[!is_new])))
  rejecting <- suppressMessages(predict_tabcbm(drawn$counts, fit))
  expect_gt(mean(predict(rejecting)[is_new] == "Unassigned"), 0.75)
  expect_lt(mean(predict(rejecting)[!is_new] == "Unassigned"), 0.05)

  guessing <- suppressMessages(predict_tabcbm(drawn$counts, fit, reject = FALSE))
  expect_identical(levels(predict(guessing)), levels(type)[1:3])
  expect_identical(predict(guessing, type = "prob"), predict(rejecting, type = "prob"))
  # The tools take the labels back.
  expect_setequal(explain_predictions(rejecting, which(is_new)[1:5])$cell, colnames(drawn$counts)[is_new][1:5])
})

test_that("a query's `preprocess` reaches Python", {
  expect_refused(predict(matrix_fitted(), cells()$counts, preprocess = "table"), "`preprocess = 'table'`")
})

test_that("`new_samples` reaches Python", {
  expect_refused(compare_groups(study_fit("table"), "ill", "tube", new_samples = TRUE), "`new_samples = TRUE`, but")
})
