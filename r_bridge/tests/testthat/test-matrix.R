test_that("a fit finds the planted programs, and counts its concepts from 1", {
  fit <- matrix_fitted()
  expect_identical(dimnames(concept_scores(fit)), list(colnames(cells()$counts), paste0("concept_", 1:3)))
  expect_gt(mean(predict(fit) == cells()$metadata$cell_type), 0.9)
  expect_identical(colnames(predict(fit, type = "prob")), levels(cells()$metadata$cell_type))
  aligned <- subset(concept_alignment(fit), aligned)
  expect_setequal(aligned$concept, 1:3)
  for (row in 1:3) {
    in_type <- cells()$metadata$cell_type == aligned$program[row]
    expect_equal(cor(concept_scores(fit)[, aligned$concept[row]], in_type), aligned$r[row], tolerance = 1e-4)
  }
  genes <- concept_genes(fit, 3)
  expect_identical(genes, concept_genes(fit, "concept_3"))
  expect_setequal(genes$feature, names(which(concept_masks(fit)[, 3] >= 0.5)))
  expect_equal(genes$loading, unname(concept_loadings(fit)[genes$feature, 3]))
  expect_output(print(fit), "360 observations and 300 features.*3 concepts for cell_type.*concept_3")
  expect_output(print(summary(fit)), "precision")
})

test_that("a dense matrix with cells in rows, and labels in another order, give the same fit", {
  label <- rev(setNames(cells()$metadata$cell_type, colnames(cells()$counts)))
  expect_scores(quick_fit(t(as.matrix(cells()$counts)), label))
})

test_that("options pass through", {
  usable <- rownames(cells()$counts)[1:280]
  known <- data.frame(first = replace(cells()$concepts[, 1] == 1, 1:100, NA))
  fit <- quick_fit(
    cells()$counts,
    metadata = cells()$metadata, mask_var = usable, known_concepts = known, group_key = "donor",
    sparsity = 2, key_added = "other", rng = 3
  )
  result <- tabcbm_result(fit, "other")
  expect_identical(result$concepts$name, c("first", "concept_2", "concept_3"))
  expect_true(all(concept_genes(fit, key = "other")$feature %in% usable))
  expect_equal(result$params[c("sparsity", "group_key")], list(sparsity = 2, group_key = "donor"))
  expect_equal(result$params$config$steps, 50)
  sides <- table(cells()$metadata$donor, predict(fit, type = "table")$split)
  expect_true(all(rowSums(sides > 0) == 1))
})

test_that("a query is matched by gene name, on either side", {
  query <- cells()$counts[300:1, 1:20]
  expect_scores(suppressMessages(predict_tabcbm(query, matrix_fitted())), 1:20, 1e-5)
  expect_scores(suppressMessages(predict_tabcbm(Matrix::t(query), tabcbm_result(matrix_fitted()))), 1:20, 1e-5)
  unsure <- suppressMessages(predict(matrix_fitted(), query, min_confidence = 1))
  expect_true("Unassigned" %in% unsure)
  expect_refused(predict(matrix_fitted(), unname(as.matrix(query))), "features have no names")
})

test_that("Python's errors, warnings and messages become R's", {
  fit <- function(...) run_tabcbm(cells()$counts, metadata = cells()$metadata, ...)
  error <- expect_refused(fit("celltype"), "^`label`: the metadata has no column 'celltype'")
  expect_no_match(conditionMessage(error), "\n")
  expect_match(error$python_traceback, "Traceback")
  expect_refused(fit("cell_type", n_concepts = 2.5), "`n_concepts` must be a whole number")
  expect_refused(fit("cell_type", concepts = 2), "There is no option 'concepts'")
  expect_refused(fit("cell_type", config = list(step = 2)), "There is no option 'step'")
  expect_refused(fit("cell_type", mask_var = c("gene_1", "ACTB")), "not in the data, such as 'ACTB'")
  expect_message(try(fit(batch_key = "nothing"), silent = TRUE), "Explaining column 'label'. Pass `label`")
  empty <- cells()$counts[, 1:20]
  empty[, 2] <- 0
  expect_warning(suppressMessages(predict(matrix_fitted(), empty)), "no counts", class = "tabcbm_warning")
})

test_that("bad arguments are refused in R's terms", {
  counts <- matrix(1, 20, 30)
  expect_refused(run_tabcbm(list(), "a"), "must be a data frame, a matrix, a Seurat")
  expect_refused(run_tabcbm(counts, 1:7), "30 columns or 20 rows")
  expect_refused(run_tabcbm(counts[, 1:20], rep(1:2, 10)), "square")
  expect_refused(run_tabcbm(counts, rep(1:2, 10), 5), "need names")
  expect_refused(run_tabcbm(matrix("a", 20, 30), rep(1:2, 10)), "character values")
  expect_refused(run_tabcbm(counts, rep(1:2, 10), known_concepts = data.frame(a = 0:1)), "2 rows for 20 cells")
  expect_refused(concept_genes(matrix_fitted(), 0), "from 1 to 3")
  expect_refused(concept_scores(matrix_fitted(), "other"), "stored: 'tabcbm'")
})
