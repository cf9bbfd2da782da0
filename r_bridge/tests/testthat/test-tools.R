test_that("enrichment names the concept everywhere", {
  fit <- matrix_fitted()
  sets <- list("my set" = subset(concept_genes(fit, 2), loading > 0)$feature, other = "gene_1")
  named <- enrich_concepts(fit, sets)
  best <- concept_enrichment(named)[which.min(concept_enrichment(named)$padj), ]
  expect_equal(best[c("concept", "gene_set")], data.frame(concept = 2, gene_set = "my set"), ignore_attr = TRUE)
  expected <- c("concept_1", best$name, "concept_3")
  expect_match(best$name, "my set", ignore.case = TRUE)
  expect_identical(colnames(concept_scores(named)), expected)
  expect_identical(colnames(concept_masks(named)), expected)
  expect_identical(unique(concept_genes(named)$concept), expected)
  expect_identical(colnames(concept_scores(enrich_concepts(named, sets[2]))), paste0("concept_", 1:3))
  expect_refused(concept_enrichment(fit), "enrich_concepts")
})

test_that("explanations add up, for cells counted from 1", {
  fit <- matrix_fitted()
  for (level in c("concept", "feature")) {
    table <- explain_predictions(fit, 1, level = level)
    expect_identical(unique(table$cell), colnames(cells()$counts)[1])
    expect_equal(sum(table$contribution) + table$baseline[1], table$log_odds[1], tolerance = 1e-3)
  }
  expect_setequal(explain_predictions(fit, 360)$concept, paste0("concept_", 1:3))
  expect_refused(explain_predictions(fit, 0), "from 1 to 360")
  withr::local_pdf(NULL)
  expect_s3_class(plot_concepts(table, dpi = 30), "rastergrob")
})

test_that("an intervention changes the prediction, and leaves the fit", {
  fit <- matrix_fitted()
  aligned <- subset(concept_alignment(fit), aligned)
  values <- data.frame(concept_1 = rep(1, 360), concept_2 = 0, concept_3 = FALSE)
  values[1:10, ] <- NA
  after <- predict(intervene(fit, values), type = "table")
  expect_identical(after$intervened[1:10], after$pred[1:10])
  expect_true(all(after$intervened[-(1:10)] == aligned$program[aligned$concept == 1]))
  expect_identical(after$pred, unname(predict(fit)))
  expect_message(fit <- intervention_curve(fit, "cell_type", n_trials = 2), "training cells count too")
  curve <- tabcbm_result(fit)$intervention_curve
  expect_setequal(curve$trial, 1:2)
  expect_equal(curve$accuracy[curve$n_corrected == 3], c(1, 1))
})

test_that("a group test is a linear model of the donors' means", {
  fit <- matrix_fitted()
  table <- suppressMessages(compare_groups(fit, "treated", "donor", reference = FALSE))
  means <- tapply(concept_scores(fit)[, 1], cells()$metadata$donor, mean)
  expect_equal(table$effect[table$concept == "concept_1"], mean(means[1:3]) - mean(means[4:6]), tolerance = 1e-4)
  expect_identical(unique(table$group), "TRUE")
})

test_that("cross-validation gives a table that can be plotted", {
  table <- suppressMessages(cross_validate(
    cells()$counts, cells()$metadata$cell_type,
    n_folds = 2, n_concepts = 3, config = list(steps = 50, embedding_size = 0)
  ))
  expect_identical(table$fold[table$model == "tabcbm"], 1:2)
  expect_gt(min(table$accuracy), 0.8)
  withr::local_pdf(NULL)
  expect_s3_class(plot_concepts(table, dpi = 30), "rastergrob")
})

test_that("concepts are matched with another fit and with the truth", {
  fit <- matrix_fitted()
  pairs <- match_concepts(fit, concept_loadings(fit)[, 3:1])
  expect_identical(pairs$concept_a, pairs$concept_b)
  expect_equal(match_concepts(fit, fit)$jaccard, rep(1, 3))
  expect_gt(suppressMessages(concept_metrics(fit, cells()$concepts, cells()$concept_masks))[["concept_auc"]], 0.9)
})

test_that("proposals count from 1, and can be read, plotted and kept", {
  needs_python()
  points <- withr::with_seed(1, data.frame(x = runif(300), y = runif(300)))
  points$label <- points$x > 0.4 & points$y > 0.3
  found <- suppressMessages(propose_concepts(points, "label", n_concepts = 2, n_proposals = 2))
  first <- proposal_concepts(found, 1)
  expect_identical(names(first), c("proposal_1_1", "proposal_1_2"))
  expect_equal(first[[2]] == 1, unname(concept_scores(found, "proposals")[, "proposal_1_2"] > 0.5))
  expect_setequal(proposal_genes(found, 1)$concept, names(first))
  expect_output(print(found), "proposals for label")
  expect_refused(proposal_concepts(found, 0), "from 1 to")
  expect_refused(concept_genes(found, key = "proposals"), "holds proposals")
  withr::local_pdf(NULL)
  expect_s3_class(plot(found, proposals = 1, dpi = 30), "rastergrob")
})
