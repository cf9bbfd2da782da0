edited <- function(...) suppressMessages(edit_concepts(...))

test_that("edits survive saving and prediction, and the other concepts keep their names", {
  fit <- matrix_fitted()
  short <- utils::head(concept_genes(fit, 3)$feature, 5)
  changed <- edited(fit, drop = 1, genes = list(concept_3 = short), rename = c(concept_3 = "Mine"))
  expect_identical(colnames(concept_scores(changed)), c("concept_2", "Mine"))
  expect_setequal(concept_genes(changed, "Mine")$feature, short)
  expect_equal(concept_scores(changed)[, 1], concept_scores(fit)[, 2], tolerance = 1e-4)
  expect_identical(tabcbm_result(changed)$edits$edit, c("drop", "genes", "rename"))
  title <- tabcbm_result(changed)$concepts$title[2]
  expect_match(title, "^Mine \\(")
  expect_identical(concept_genes(changed, title), concept_genes(changed, 2))

  path <- withr::local_tempfile(fileext = ".tabcbm")
  write_tabcbm_model(changed, path)
  query <- suppressMessages(predict_tabcbm(cells()$counts, path))
  expect_equal(concept_scores(query), concept_scores(changed), tolerance = 1e-5)
})

test_that("a Seurat object loses the column of a merged concept, and genes may have signs", {
  fit <- quick_fit(as_seurat())
  signs <- stats::setNames(c(1, 1, -1), c(concept_genes(fit, 3)$feature[1:2], concept_genes(fit, 1)$feature[1]))
  changed <- edited(fit, merge = 1:2, genes = list(concept_3 = signs))
  expect_identical(colnames(concept_masks(changed)), c("concept_1", "concept_3"))
  expect_identical(ncol(SeuratObject::Embeddings(changed, "tabcbm")), 2L)
  genes <- concept_genes(changed, "concept_3")
  expect_identical(sign(genes$weight), unname(signs[genes$feature]))
  expect_refused(edit_concepts(fit, rename = "T"), "must be named")
})

test_that("a panel has the genes that were asked for", {
  fit <- quick_fit(cells()$counts, metadata = cells()$metadata, n_genes = 12, include_genes = "gene_1")
  panel <- panel_genes(fit)
  expect_lte(nrow(panel), 12)
  expect_identical(panel$feature[panel$included], "gene_1")
  expect_true(all(concept_genes(fit)$feature %in% panel$feature))
})
