test_that("a type that the reference lacks is Unassigned, and keeps its guess", {
  needs_python()
  # Four types with 25 markers each.
  type <- factor(rep(c("a", "b", "c", "d"), 200))
  drawn <- withr::with_seed(1, {
    means <- rgamma(400, 2, 4) * ifelse(outer((0:399) %/% 25 + 1, as.integer(type), "=="), 8, 1)
    list(counts = matrix(rpois(length(means), means), 400, dimnames = list(paste0("g", 1:400), paste0("c", 1:800))))
  })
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
