patients <- withr::with_seed(1, {
  table <- data.frame(
    id = sprintf("patient %d", 1:400), dose = runif(400), visits = rpois(400, 3),
    smoker = runif(400) < 0.5, ward = factor(sample(c("A", "\u00e9", "NA"), 400, TRUE)),
    admitted = as.Date("2020-01-01") + sample(300, 400, TRUE)
  )
  table$visits[1:100] <- NA
  table$ill <- is.na(table$visits) | table$ward == "\u00e9"
  table$smoker[3:9] <- table$ill[400] <- NA
  table
})
quick <- list(steps = 100, embedding_size = 0)
table_fitted <- once(function() {
  suppressMessages(run_tabcbm(patients, "ill", index = "id", n_concepts = 2, config = quick))
})

test_that("factors and NA carry their meaning", {
  fit <- table_fitted()
  expect_identical(rownames(concept_masks(fit)), c("dose", "visits", "smoker", "ward", "admitted"))
  expect_identical(names(predict(fit)), patients$id)
  expect_gt(mean(predict(fit) == patients$ill, na.rm = TRUE), 0.97)
  expect_identical(as.character(predict(fit, type = "table")$split[400]), "unlabelled")
})

test_that("new rows are matched by the names of columns and levels", {
  fit <- table_fitted()
  query <- transform(patients[7:1], ward = factor(ward, rev(levels(ward))))
  expect_equal(unname(predict(fit, query, "prob")), unname(predict(fit, type = "prob")), tolerance = 1e-5)
  one <- transform(patients[1, ], visits = NA, ward = as.character(ward))
  expect_equal(predict(fit, one, "scores")[1, ], concept_scores(fit)[1, ], tolerance = 1e-5)
  expect_refused(predict(fit, iris), "none of the model's features")
})

test_that("a label given as a vector does not stay among the features", {
  input <- training_input(patients[-1], patients$ill, list(), NULL, NULL, "tabcbm")
  expect_identical(input$label, "ill")
  expect_false("ill" %in% input$x$feature_names)
  expect_refused(run_tabcbm(patients[-1], ifelse(patients$ill, "yes", "no")), "recoding of column 'ill'")
})

test_that("unusable tables are refused", {
  expect_refused(run_tabcbm(patients), "Give `label`")
  expect_refused(run_tabcbm(patients, ill ~ .), "not a formula")
  expect_refused(run_tabcbm(patients, "il"), "not 'il'")
  expect_refused(run_tabcbm(cbind(patients, patients["dose"]), "ill"), "Several columns are named 'dose'")
  expect_refused(run_tabcbm(transform(patients, id = I(as.list(id))), "ill"), "one plain value.*'id'")
  needs_python()
  expect_refused(run_tabcbm(patients, "ill"), "'id'.*obs_keys")
})

test_that("a continuous label gives a regression", {
  needs_python()
  table <- transform(patients[2:6], outcome = 3 * dose + (ward == "A"))
  fit <- suppressMessages(run_tabcbm(table, "outcome", n_concepts = 2, config = quick))
  expect_gt(cor(predict(fit, table[1:50, ]), table$outcome[1:50]), 0.9)
  expect_output(print(fit), "r2")
  expect_refused(predict(fit, type = "prob"), "no probabilities")
})
