first <- rep(c(TRUE, FALSE), 180)
# The first sample lacks 30 genes, and the second 20 others and has another order.
merged <- function() merge(sample_of(cells()$counts, first, 31:300), sample_of(cells()$counts, !first, 280:1))

test_that("genes that a layer lacks explain nothing", {
  x <- merged()
  x$sample <- rep(c("a", "b"), each = 180)
  expect_message(
    fit <- suppressWarnings(run_tabcbm(x, "sample", group_key = NULL, preprocess = "counts")),
    "50 of the 300 genes are missing from some of the layers 'counts.1', 'counts.2'"
  ) |> suppressMessages()
  expect_lt(tabcbm_result(fit)$metrics$accuracy, 0.7)
  expect_identical(nrow(concept_genes(fit)), 0L)
  expect_identical(fit[["RNA"]], x[["RNA"]])
})

test_that("a merged query is scored on the genes that all its cells have", {
  score <- function(query) concept_scores(suppressWarnings(suppressMessages(predict_tabcbm(query, matrix_fitted()))))
  expected <- score(cells()$counts[31:280, ])
  expect_equal(score(merged())[rownames(expected), ], expected, tolerance = 1e-5)
})

test_that("marks of the user's own stay beside those of the layers", {
  x <- merged()
  x[["RNA"]][["feature_is_filtered"]] <- c("gene-100" = TRUE)
  marks <- seurat_container$gene_metadata(x, list(assay = "RNA", layer = "counts"))$feature_is_filtered
  genes <- chartr("_", "-", rownames(cells()$counts))
  expect_setequal(rownames(x)[marks], c(genes[c(1:30, 281:300)], "gene-100"))
})

test_that("layers without a gene in common are refused", {
  x <- merge(sample_of(cells()$counts, first, 1:150), sample_of(cells()$counts, !first, 151:300))
  expect_refused(run_tabcbm(x, "cell_type"), "No gene is in all of the layers")
})

test_that("counts for some cells and logs for others are refused, with advice that works", {
  needs_package("Seurat")
  logged <- Seurat::NormalizeData(sample_of(cells()$counts, !first), verbose = FALSE)
  suppressWarnings(logged[["RNA"]]$counts <- NULL)
  x <- merge(sample_of(cells()$counts, first), logged)
  expect_refused(predict_tabcbm(x, matrix_fitted()), "180 of the 360 cells.*NormalizeData")
  x <- Seurat::NormalizeData(x, verbose = FALSE)
  expect_refused(predict_tabcbm(x, matrix_fitted(), layer = "counts"), "Pass `layer = \"data\"`")
  said <- capture_messages(x <- predict_tabcbm(x, matrix_fitted()))
  expect_match(said, "Some cells have no counts", all = FALSE)
  expect_scores(x, colnames(x), tolerance = 1e-3)
})

test_that("a part of one cell is read", {
  x <- sample_of(cells()$counts, TRUE)
  x[["RNA"]] <- split(x[["RNA"]], rep(c("a", "b"), each = 180))
  x <- suppressWarnings(x[, 1:181])
  expect_scores(suppressMessages(predict_tabcbm(x, matrix_fitted())), 1:181, tolerance = 1e-5)
})

test_that("two versions of the counts are not added up", {
  x <- sample_of(cells()$counts, TRUE)
  x[["RNA"]]$counts.raw <- x[["RNA"]]$counts + 1
  expect_scores(suppressMessages(predict_tabcbm(x, matrix_fitted())), tolerance = 1e-5)
  x[["RNA"]]$counts.clean <- x[["RNA"]]$counts
  suppressWarnings(x[["RNA"]]$counts <- NULL)
  expect_refused(predict_tabcbm(x, matrix_fitted()), "share cells.*`layer = \"counts.")
  expect_scores(suppressMessages(predict_tabcbm(x, matrix_fitted(), layer = "counts.clean")), tolerance = 1e-5)
})

test_that("of the list from Read10X(), only the genes are read", {
  counts <- sample_of(cells()$counts, TRUE)[["RNA"]]$counts
  antibodies <- `rownames<-`(100 * counts[1:5, ], paste0("CD", 1:5))
  x <- SeuratObject::CreateSeuratObject(list("Gene Expression" = counts, "Antibody Capture" = antibodies))
  expect_scores(quick_fit(x, cells()$metadata$cell_type), tolerance = 1e-5)
})
