test_that("a forked child predicts", {
  fit <- matrix_fitted()
  expect_scores(in_fork(predict_tabcbm(cells()$counts, fit)), tolerance = 1e-5)
})

test_that("after a fit, a forked child is told how to train", {
  matrix_fitted()
  for (train in list(run_tabcbm, cross_validate, propose_concepts)) {
    said <- in_fork(tryCatch(train(cells()$counts, cells()$metadata$cell_type), tabcbm_error = conditionMessage))
    expect_match(said, "^This process is a fork.*`parallel::makeCluster\\(\\)`")
  }
})

test_that("a forked child fits if its parent has only predicted", {
  skip_on_os(c("windows", "mac"))
  needs_python()
  n_concepts <- in_new_process(
    {
      predict(fit, fit$data)
      job <- parallel::mcparallel(run_tabcbm(fit, "label", n_concepts = 2, preprocess = "counts"))
      nrow(tabcbm_result(parallel::mccollect(job, wait = FALSE, timeout = 120)[[1]])$concepts)
    },
    fit = fixture("matrix")
  )
  expect_identical(n_concepts, 2L)
})
