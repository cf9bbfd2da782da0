ensembl <- sprintf("ENSG%011d", 1:300)
symbols <- paste0("GENE", 1:300)

for (kind in c("SeuratObject", "SingleCellExperiment")) {
  test_that(paste("the symbols, IDs and types of a", kind, "are read unasked"), {
    counts <- cells()$counts
    antibodies <- 50 * counts[order(-abs(concept_loadings(matrix_fitted())[, 1]))[1:4], ]
    fit <- quick_fit(with_genes(
      kind, rbind(counts, antibodies), c(ensembl, paste0("AB", 1:4)),
      Symbol = c(symbols, paste0("CD", 1:4)), Type = factor(rep(c("Gene Expression", "Antibody Capture"), c(300, 4)))
    ))
    expect_scores(fit, tolerance = 1e-5)
    expect_true(all(concept_genes(fit)$feature %in% symbols))
    expect_equal(unname(concept_masks(fit)[1:300, ]), unname(concept_masks(matrix_fitted())), tolerance = 1e-5)

    by_symbol <- `rownames<-`(counts, symbols)
    by_id <- with_genes(kind, counts[300:1, ], paste0("new", 1:300), gene_ids = paste0(rev(ensembl), ".7"))
    for (query in list(by_symbol, Matrix::t(by_symbol), by_id)) {
      expect_scores(suppressMessages(predict_tabcbm(query, fit)), tolerance = 1e-5)
    }
  })

  test_that(paste("a filtered gene of a", kind, "is not measured"), {
    filtered <- 1:300 %in% which(concept_masks(matrix_fitted())[, 1] >= 0.5)[1:3]
    x <- with_genes(kind, cells()$counts, symbols, feature_is_filtered = replace(filtered, !filtered, NA))
    expect_equal(sum(concept_masks(quick_fit(x))[filtered, ]), 0)
  })
}

test_that("features without names get row numbers, which match no other matrix", {
  counts <- `rownames<-`(cells()$counts, NULL)
  said <- capture_messages(fit <- run_tabcbm(counts, cells()$metadata$cell_type, config = list(steps = 50)))
  expect_match(said, "number them from 0", all = FALSE)
  expect_identical(rownames(concept_masks(fit)), as.character(0:299))
  expect_equal(suppressMessages(predict(fit, counts[, 1:20], "scores")), concept_scores(fit)[1:20, ], tolerance = 1e-5)
  expect_refused(predict(fit, counts[-1, 1:20], observations = "columns"), "no names")
})

test_that("features without names match a model of the first release", {
  expect_identical(spelled_like(c("0", "1"), c("feature_1", "feature_2")), c("feature_1", "feature_2"))
  expect_identical(spelled_like("0", c("feature_1", "feature_2")), "0")
})

test_that("a model file meets the spelling of a Seurat object, as a fit does", {
  path <- write_tabcbm_model(matrix_fitted(), withr::local_tempfile())
  expect_scores(suppressMessages(predict_tabcbm(as_seurat(), path)), tolerance = 1e-5)
})
