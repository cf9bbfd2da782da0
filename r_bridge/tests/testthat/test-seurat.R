seurat_fitted <- once(function() quick_fit(as_seurat()))

test_that("results land where Seurat looks for them", {
  x <- seurat_fitted()
  expect_scores(x)
  expect_true(methods::validObject(x))
  fetched <- SeuratObject::FetchData(x, c("tabcbm_2", "tabcbm_pred"))
  expect_equal(fetched$tabcbm_2, unname(concept_scores(x)[, 2]))
  expect_identical(fetched$tabcbm_pred, unname(predict(matrix_fitted())))
  expect_equal(unname(SeuratObject::Loadings(x, "tabcbm")), unname(concept_loadings(matrix_fitted())))
  expect_identical(rownames(SeuratObject::Misc(x, "tabcbm_masks")), rownames(x))
  expect_identical(x[["RNA"]], as_seurat()[["RNA"]])
})

test_that("FeaturePlot and DimPlot draw the scores", {
  needs_package("Seurat")
  x <- seurat_fitted()
  drawn <- Seurat::FeaturePlot(x, "tabcbm_3", reduction = "tabcbm", combine = FALSE)[[1]]$data
  expect_equal(c(drawn[colnames(x), "tabcbm_3"]), unname(concept_scores(x)[, 3]))
  drawn <- Seurat::DimPlot(x, reduction = "tabcbm", group.by = "tabcbm_pred", combine = FALSE)[[1]]$data
  expect_identical(drawn[colnames(x), "tabcbm_pred"], unname(x$tabcbm_pred))
})

test_that("split layers are read as one, and stay split", {
  x <- as_seurat()
  skip_if_not(inherits(x[["RNA"]], "Assay5"), "Needs SeuratObject 5")
  x[["RNA"]] <- split(x[["RNA"]], x$donor)
  fitted <- quick_fit(x)
  expect_scores(fitted)
  expect_identical(SeuratObject::Layers(fitted), paste0("counts.donor", 1:6))
  expect_refused(quick_fit(x, layer = "counts.donor1"), "60 of the 360 cells")
})

test_that("cells that share a name keep their own counts", {
  x <- as_seurat()
  skip_if(inherits(x[["RNA"]], "Assay5"), "SeuratObject 5 allows no such cells")
  colnames(x@assays$RNA@counts)[2] <- colnames(x@assays$RNA@data)[2] <- colnames(x)[1]
  expect_warning(x <- suppressMessages(predict_tabcbm(x, matrix_fitted())), "not unique")
  expect_equal(unname(concept_scores(x)), unname(concept_scores(matrix_fitted())), tolerance = 1e-5)
})

test_that("a subset keeps its results, and a merge asks to predict anew", {
  x <- seurat_fitted()
  kept <- which(x$tabcbm_pred == levels(x$tabcbm_pred)[2])
  part <- align_concepts(subset(x, cells = colnames(x)[kept], features = rownames(x)[1:100]), "treated")
  expect_scores(part, kept)
  expect_identical(concept_genes(part), concept_genes(x))
  expect_identical(concept_masks(part), concept_masks(x)[1:100, ])

  merged <- merge(x[, 1:100], x[, 101:360])
  expect_refused(concept_scores(merged), "predict_tabcbm")
  expect_scores(suppressMessages(predict_tabcbm(merged, x)), tolerance = 1e-5)
})

test_that("genes match although Seurat respells their names", {
  query <- suppressMessages(predict_tabcbm(as_seurat(), matrix_fitted()))
  expect_scores(query, tolerance = 1e-5)
  expect_equal(unname(concept_masks(query)), unname(concept_masks(matrix_fitted())))
})

test_that("a second fit leaves nothing of the first, and takes Idents() as its label", {
  x <- intervene(seurat_fitted(), data.frame(concept_1 = rep(1, 360)))
  SeuratObject::Idents(x) <- "cell_type"
  x <- quick_fit(x, "ident")
  expect_scores(x)
  expect_setequal(names(x[[]]), names(seurat_fitted()[[]]))
  expect_setequal(SeuratObject::Reductions(x), c("tabcbm", "tabcbm_activity", "tabcbm_proba"))
})

test_that("a simulation comes with its truth, which a key may not replace", {
  needs_python()
  needs_package("SeuratObject")
  x <- simulate_scrna(n_obs = 40, n_vars = 200, n_types = 2, as = "Seurat")
  expect_equal(unname(SeuratObject::Embeddings(x, "concepts")[, 3] == 1), unname(x$activity))
  expect_identical(rownames(SeuratObject::Misc(x, "concept_masks")), rownames(x))
  expect_refused(run_tabcbm(x, "label", key = "concepts"), "already holds something else")
  expect_refused(run_tabcbm(x, "label", assay = "ADT"), "`assay` must be one of 'RNA'")
})
