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
  expect_refused(run_tabcbm(cbind(patients, patients["dose"]), "ill"), "Several columns are named 'dose'")
  expect_refused(run_tabcbm(transform(patients, id = I(as.list(id))), "ill"), "one plain value.*'id'")
  needs_python()
  expect_refused(run_tabcbm(patients, "il"), "not 'il'")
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

test_that("a column that gives the label away is refused, with advice that works", {
  needs_python()
  fit <- function(...) suppressWarnings(suppressMessages(run_tabcbm(..., config = quick)))
  sorted <- data.frame(No = 1:400, dose = patients$dose, label = rep(c("NA", "EU"), each = 200))
  expect_refused(fit(sorted, "label"), "'No' counts the rows.*`index`.*`mask_var`")
  expect_identical(fit(sorted, "label", index = "No")$feature_names, "dose")
  result <- tabcbm_result(fit(sorted, "label", mask_var = "dose"))
  expect_false("No" %in% result$genes$feature)
  expect_identical(as.vector(result$classes), c("EU", "NA"))

  visits <- transform(sorted[-1], patient = factor(paste0("Name", rep(1:40, each = 10))))
  expect_refused(fit(visits, "label"), "Pass the column of patients as `group_key`")
  expect_match(tabcbm_result(fit(visits, "label", group_key = "patient"))$study, "40 levels of 'patient'")
  expect_refused(fit(data.matrix(iris), iris$Species), "feature 'Species' is `label`")
})

test_that("a transposed table is named as such", {
  fit <- table_fitted()
  expect_refused(run_tabcbm(as.data.frame(t(iris)), "Species"), "transposed")
  expect_refused(run_tabcbm(as.data.frame(t(iris[1:4])), iris$Species), "transposed")
  expect_refused(predict(fit, as.data.frame(t(patients))), "transposed")
})

test_that("a query's column that the model cannot read is refused", {
  fit <- table_fitted()
  expect_refused(predict(fit, transform(patients, ward = as.integer(ward))), "'ward' has '1', '2', '3'")
  expect_refused(predict(fit, transform(patients, ward = NA)), "'ward' is blank.*`as_is = TRUE`")
  expect_warning(predict(fit, transform(patients, ward = NA), as_is = TRUE), "all the same")
})

test_that("labels are never paired by position against their names", {
  counts <- matrix(1:6, 2, dimnames = list(NULL, c("a", "b", "c")))
  expect_refused(run_tabcbm(counts, c(b = "x", a = "y", d = "x")), "`label` names .* lacks 'c'")
  metadata <- data.frame(label = 1:3, row.names = c("b", "a", "d"))
  expect_refused(run_tabcbm(counts, "label", metadata = metadata), "`metadata` names .* lacks 'c'")
  expect_identical(order_by_name(c("a", "b", "c.1"), c("a", "b", "c-1"), "label"), 1:3)
})
