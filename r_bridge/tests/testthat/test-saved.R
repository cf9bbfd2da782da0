source(test_path("fixtures", "answers.R"), local = TRUE)

for (name in c("matrix", "table", "sce", "seurat")) {
  test_that(paste("the", name, "fit of version 1 is read as it was saved"), {
    x <- fixture(name)
    expect_answer(stored_answers(x), fixture(paste0(name, "-answers"))$stored, name)
    expect_output(print(tabcbm_result(x)), "concepts for label")
  })

  test_that(paste("the", name, "fit of version 1 predicts, explains and intervenes as its release did"), {
    needs_python()
    x <- fixture(name)
    expected <- fixture(paste0(name, "-answers"))$computed
    expect_answer(suppressMessages(computed_answers(x)), expected, name)
    expect_identical(through_python(tabcbm_result(x)$python), tabcbm_result(x)$python)
  })
}

test_that("a fit of version 1 gets its activity from a prediction", {
  needs_python()
  fit <- fixture("matrix")
  expect_refused(concept_activity(fit), "`predict_tabcbm\\(x, x\\)` adds it")
  activity <- concept_activity(suppressMessages(predict_tabcbm(fit, fit)))
  expect_equal(stats::plogis(activity), concept_scores(fit), tolerance = 1e-5)
})

test_that("the fixtures name no folder", {
  for (path in list.files(test_path("fixtures", "format-1"), full.names = TRUE)) {
    bytes <- memDecompress(readBin(path, "raw", file.size(path)), "xz")
    expect_length(grepRaw("/(tmp|home|root|work|usr|opt|Users)/", bytes), 0)
  }
})

test_that("a result carries its version once it is written", {
  needs_python()
  fit <- fixture("matrix")
  expect_null(tabcbm_result(fit)[["r_format_version"]])
  expect_identical(tabcbm_result(align_concepts(fit, "run"))[["r_format_version"]], r_format_version)
})

test_that("a result of a later version is refused", {
  fit <- fixture("table")
  # A later form may keep nothing but its class and its version.
  later <- structure(list(r_format_version = r_format_version + 1L), class = "tabcbm_result")
  fit$uns$tabcbm <- later
  upgrade <- paste0("version ", r_format_version + 1, " .* Upgrade the R package")
  expect_refused(concept_scores(fit), upgrade)
  expect_refused(concept_genes(later), upgrade)
  expect_refused(print(later), upgrade)
  expect_refused(predict(fit), upgrade)
  expect_refused(predict_tabcbm(fit$data, fit), upgrade)
  expect_refused(explain_predictions(fit), upgrade)
  expect_refused(run_tabcbm(fit, "label"), upgrade)
})

test_that("a fit in a later format of Python's is refused", {
  needs_python()
  fit <- fixture("table")
  position <- match("format_version", decode(fit$uns$tabcbm$python$names))
  fit$uns$tabcbm$python$values[[position]] <- encode(1000)
  expect_refused(predict(fit, fit$data), "format version 1000.*Upgrade")
  expect_refused(write_tabcbm_model(fit, withr::local_tempfile()), "format version 1000.*Upgrade")
})

test_that("a saved fit of a table, which holds exact values, is not written to share", {
  needs_python()
  expect_refused(write_tabcbm_model(fixture("table"), withr::local_tempfile()), "Fit again.*`saveRDS\\(\\)`")
})

test_that("a saved fit and a model file are used without TensorFlow", {
  needs_python()
  loaded <- in_new_process(
    {
      for (fit in fits) {
        predict_tabcbm(fit$data, fit)
        explain_predictions(fit)
        explain_predictions(fit, level = "feature")
        intervene(fit, data.frame(concept_1 = rep(1, length(fit$row_names))))
      }
      predict_tabcbm(fits[[1]]$data, write_tabcbm_model(fits[[1]], tempfile()))
      reticulate::py_eval("list(__import__('sys').modules)")
    },
    fits = lapply(c("matrix", "table"), fixture)
  )
  expect_true("tabcbm_sc" %in% loaded)
  expect_identical(intersect(c("tensorflow", "keras", "jax", "scanpy", "sklearn"), loaded), character())
})
