# Cells run three programs of 15 genes independently. `kind` tells who runs the first, and `treated` donors run the
# second more often.
programs <- once(function() {
  withr::with_seed(1, {
    donors <- rep(1:6, 100)
    runs <- rbind(rbinom(600, 1, 0.35), rbinom(600, 1, ifelse(donors > 3, 0.6, 0.2)), rbinom(600, 1, 0.35))
    means <- 2 + 8 * outer((0:149) %/% 15 + 1, 1:3, "==") %*% runs
    counts <- matrix(rpois(length(means), means), 150, dimnames = list(paste0("g", 1:150), paste0("c", 1:600)))
    metadata <- data.frame(kind = letters[runs[1, ] + 1], donor = LETTERS[donors], treated = donors > 3)
    genes <- split(rownames(counts)[1:45], rep(c("first", "second", "third"), each = 15))
    list(counts = counts, metadata = `row.names<-`(metadata, colnames(counts)), genes = genes)
  })
})

unlabelled <- once(function() suppressMessages(run_tabcbm(programs()$counts, FALSE, metadata = programs()$metadata)))

for (kind in c("SeuratObject", "SingleCellExperiment")) {
  test_that(paste("a", kind, "without a label gets programs and their activity, in place of predictions"), {
    plain <- study_as(kind, programs())
    labelled <- suppressMessages(predict_tabcbm(plain, quick_fit(plain, "kind")))
    said <- capture_messages(x <- run_tabcbm(labelled))
    expect_match(said, "^The metadata has none of .* without a label.*pass `label`", all = FALSE)
    expect_setequal(names(container(x)$get(x, "obsm")), c("tabcbm", "tabcbm_activity"))
    written <- grep("^tabcbm_", names(container(x)$get(x, "obs")), value = TRUE)
    expect_setequal(written, c("tabcbm_novelty", "tabcbm_split", "tabcbm_fit"))
    expect_equal(concept_activity(x), concept_activity(unlabelled()), tolerance = 1e-4)

    part <- unserialize(serialize(x[, 11:40], NULL))
    expect_identical(concept_activity(part), concept_activity(x)[11:40, ])
    query <- suppressMessages(predict_tabcbm(plain[, 11:40], part))
    expect_equal(concept_activity(query), concept_activity(part), tolerance = 1e-4)
  })
}

test_that("FALSE overrules a conventional column, and the fit prints as one without a label", {
  metadata <- cbind(programs()$metadata, cell_type = programs()$metadata$kind)
  fit <- suppressMessages(run_tabcbm(programs()$counts, label_key = FALSE, metadata = metadata))
  expect_identical(tabcbm_result(fit)$concepts$origin, rep("free", 3))
  printed <- capture_output(print(summary(fit)))
  expect_match(printed, "^3 concepts without a label.*: variance_explained 0\\.\\d+.*name +title +origin")
  expect_false(grepl("comparisons|accuracy", printed))
})

test_that("predict() gives scores and activity, also from a model file, and refuses classes", {
  fit <- unlabelled()
  query <- programs()$counts[, 1:20]
  expect_equal(stats::plogis(predict(fit, type = "activity")), predict(fit), tolerance = 1e-5)
  expect_equal(suppressMessages(predict(fit, t(query))), concept_scores(fit)[1:20, ], tolerance = 1e-5)
  expect_named(predict(fit, type = "table"), c("novelty", "split"))
  for (type in c("response", "prob")) expect_refused(predict(fit, type = type), "without a label predicts nothing")
  scored <- suppressMessages(predict_tabcbm(query, write_tabcbm_model(fit, withr::local_tempfile())))
  expect_equal(concept_activity(scored), concept_activity(fit)[1:20, ], tolerance = 1e-4)
})

test_that("enrichment finds the programs and names their activity, and groups are compared", {
  fit <- suppressMessages(enrich_concepts(unlabelled(), programs()$genes))
  expect_setequal(colnames(concept_activity(fit)), names(programs()$genes))
  table <- suppressMessages(compare_groups(fit, "treated", "donor"))
  expect_identical(table$concept[which.min(table$pval)], "second")
})

test_that("a fit without a label is drawn and reported, and what needs predictions is refused", {
  fit <- unlabelled()
  drawn <- readLines(plot(fit, "scores", file = withr::local_tempfile(fileext = ".svg")))
  expect_identical(titled_in(drawn, fit), 1:3)
  page <- readLines(tabcbm_report(fit, withr::local_tempfile(fileext = ".html")), warn = FALSE)
  expect_match(page, "concept_3", all = FALSE)
  expect_refused(plot(fit, "confusion"), "^`plot_concepts\\(x, \"confusion\"\\)` needs predictions.*with `label`")
  expect_refused(explain_predictions(fit), "^`explain_predictions\\(\\)` needs predictions")
  expect_refused(propose_concepts(fit, FALSE), "use `run_tabcbm\\(\\)`")
})

test_that("a bare matrix must name its side, and noise gives one concept without genes", {
  noise <- programs()$counts[46:150, ]
  expect_refused(run_tabcbm(noise, FALSE), "Say `observations")
  expect_warning(fit <- suppressMessages(run_tabcbm(noise, observations = "columns")), "No program is coherent")
  expect_equal(nrow(concept_genes(fit)), 0)
  expect_output(print(fit), "1 concept without a label.*Warning: No program")
})

test_that("a data frame is fitted without a label on request", {
  table <- cbind(as.data.frame(t(programs()$counts[1:60, ])), programs()$metadata["kind"])
  fit <- suppressMessages(run_tabcbm(table, FALSE, obs_keys = "kind"))
  expect_setequal(concept_genes(fit)$feature, unlist(programs()$genes))
  expect_equal(suppressMessages(predict(fit, table[1:3, ])), concept_scores(fit)[1:3, ], tolerance = 1e-5)
  expect_refused(suppressMessages(run_tabcbm(iris, "Species", extra_concepts = 1)), "`label = FALSE`")
})

test_that("extra concepts are the programs that the label does not need", {
  fit <- suppressMessages(run_tabcbm(programs()$counts, "kind", metadata = programs()$metadata, extra_concepts = 2))
  expect_identical(tabcbm_result(fit)$concepts$origin, c("label", "free", "free"))
  expect_setequal(concept_genes(fit, 2:3)$feature, unlist(programs()$genes[-1]))
})

test_that("columns and tables that R does not know pass through", {
  fit <- unlabelled()
  stored <- entries(fit$uns$tabcbm$python)
  stored$concepts <- encode_table(c(decode(stored$concepts), list(later = 1:3 / 4)), NULL)
  stored$later <- encode(data.frame(concept = 0:2, cells = "some"))
  fit$uns$tabcbm$python <- encode(lapply(stored, wire))
  result <- tabcbm_result(align_concepts(fit, "kind"))
  expect_identical(result$later, data.frame(concept = 1:3, cells = "some"))
  expect_output(print(result), "later.*0\\.75")
})
