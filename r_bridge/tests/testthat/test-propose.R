test_that("other lists for a concept leave the fit as it was, and go by its name in R", {
  fit <- matrix_fitted()
  found <- suppressMessages(propose_concepts(fit, instead_of = 2, n_genes = 4, n_proposals = 2))
  expect_identical(concept_masks(found), concept_masks(fit))
  expect_identical(tabcbm_result(found, "proposals")$baselines$name, c("own list", "dropped"))
  expect_gt(cor(concept_scores(found, "proposals")[, 1], concept_scores(fit)[, 2]), 0.8)
  withr::local_pdf(NULL)
  expect_s3_class(plot_concepts(found, "proposals", dpi = 30), "rastergrob")

  choice <- proposal_gene_sets(found, 2)
  expect_named(choice, "concept_2")
  expect_identical(names(choice[[1]]), proposal_genes(found, 2)$feature)
  names(choice) <- "chosen"
  fixed <- quick_fit(found, gene_sets = choice, gene_set_mode = "fixed")
  expect_setequal(concept_genes(fixed, "chosen")$feature, names(choice$chosen))

  expect_refused(proposal_gene_sets(fixed, 1), "edited or replaced")
  expect_refused(propose_concepts(fit, "cell_type", instead_of = 1), "do not apply")
  expect_refused(propose_concepts(fit, instead_of = 4), "from 1 to 3")
  expect_refused(propose_concepts(fit, instead_of = 1, key = "tabcbm"), "holds a fit")
})
