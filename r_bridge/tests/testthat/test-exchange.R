test_that("a saved fit predicts the same in a new R process", {
  fit <- matrix_fitted()
  query <- cells()$counts[, 1:50]
  there <- in_new_process(predict(fit, query, "prob"), fit = fit, query = query)
  expect_identical(there, suppressMessages(predict(fit, query, "prob")))
})

test_that("R and Python fit the same, and read each other's model files", {
  fit <- matrix_fitted()
  withr::local_dir(withr::local_tempdir())
  Matrix::writeMM(cells()$counts, "counts.mtx")
  writeLines(rownames(cells()$counts), "genes")
  writeLines(format(as.integer(cells()$metadata$cell_type)), "labels")
  write_tabcbm_model(fit, "from_r")
  reticulate::py_run_string(local = TRUE, "
import anndata, numpy, scipy.io, tabcbm_sc as tcb
adata = anndata.AnnData(scipy.io.mmread('counts.mtx', spmatrix=True).T.tocsr())
adata.var_names, adata.obs['label'] = numpy.loadtxt('genes', str), numpy.loadtxt('labels', str)
tcb.get.scores_df(tcb.tl.predict(adata, 'from_r', copy=True)).to_csv('predicted.csv', index=False)
tcb.tl.tabcbm(adata, 'label', n_concepts=3, config=tcb.Config(steps=50, embedding_size=0))
tcb.get.scores_df(adata).to_csv('fitted.csv', index=False)
tcb.io.write_model(adata, 'from_python')
")
  for (file in c("predicted.csv", "fitted.csv")) {
    scores <- utils::read.csv(file)
    expect_identical(names(scores), paste0("concept_", 0:2))
    expect_equal(unname(as.matrix(scores)), unname(concept_scores(fit)), tolerance = 1e-5)
  }
  expect_scores(suppressMessages(predict_tabcbm(cells()$counts, "from_python")), tolerance = 1e-5)
  writeBin(readBin("from_r", "raw", 500), "damaged")
  expect_refused(predict_tabcbm(cells()$counts, "damaged"), "damaged or is not a model file")
})

test_that("without the Python package, results can be read and an error says how to get it", {
  fit <- matrix_fitted()
  bare <- withr::local_tempdir()
  system2(reticulate::py_config()$python, c("-m", "venv", "--without-pip", shQuote(bare)))
  env <- c(RETICULATE_PYTHON = reticulate::virtualenv_python(bare), PYTHONPATH = NA, VIRTUAL_ENV = NA)
  there <- in_new_process(
    list(concept_genes(fit), tryCatch(run_tabcbm(iris, "Species"), tabcbm_error = conditionMessage)),
    fit = fit, env = env
  )
  expect_identical(there[[1]], concept_genes(fit))
  expect_match(there[[2]], "could not be loaded.*install_tabcbm")
})

test_that("install_tabcbm() takes a path or a git URL, and never a bare name", {
  expect_identical(pip_requirement(".", "r"), paste0(normalizePath("."), "[r]"))
  expect_identical(pip_requirement("https://example.org/a@v1", NULL), "tabcbm-sc @ git+https://example.org/a@v1")
  expect_identical(pip_requirement("git@example.org:a/b.git", "r"), "tabcbm-sc[r] @ git+ssh://git@example.org/a/b.git")
  expect_refused(install_tabcbm("tabcbm-sc"), "existing path or a git URL")
  expect_refused(install_tabcbm(), "Give `source`")
})

test_that("install_tabcbm() makes an environment and installs a mock of the package in it", {
  needs_python()
  python <- reticulate::py_config()$python
  withr::local_dir(withr::local_tempdir())
  withr::local_envvar(PIP_NO_INDEX = "1", PIP_QUIET = "1", PYTHONPATH = NA)
  info <- "tabcbm_sc-1.dist-info"
  dir.create(info)
  writeLines(c("Metadata-Version: 2.1", "Name: tabcbm-sc", "Version: 1"), file.path(info, "METADATA"))
  writeLines(c("Wheel-Version: 1.0", "Root-Is-Purelib: true"), file.path(info, "WHEEL"))
  file.create(file.path(info, "RECORD"))
  writeLines("print('the mock')", "tabcbm_sc.py")
  system2(python, c("-m", "zipfile", "-c", "tabcbm_sc-1-py3-none-any.whl", info, "tabcbm_sc.py"))
  capture.output(expect_message(
    installed <- install_tabcbm("tabcbm_sc-1-py3-none-any.whl", file.path(getwd(), "an env"), python),
    "RETICULATE_PYTHON set to"
  ))
  expect_identical(system2(installed, c("-I", "-m", "tabcbm_sc"), stdout = TRUE), "the mock")
})

test_that("objects saved by other versions of Seurat and Bioconductor are read", {
  needs_python()
  needs_package("SeuratObject")
  x <- readRDS(data_file("formats/seurat_baron2016_pancreas.rds"))
  x <- suppressWarnings(quick_fit(x, "Group")) # cell names repeat
  expect_gt(mean(x$tabcbm_pred == x$Group), 0.7)
  needs_package("SingleCellExperiment")
  x <- suppressMessages(readRDS(data_file("formats/sce_kang2018.rds")))
  x <- quick_fit(x, "group_id", group_key = NULL)
  expect_identical(dim(SingleCellExperiment::reducedDim(x, "tabcbm")), c(1556L, 3L))
  expect_gt(mean(x$tabcbm_pred == x$group_id), 0.9)
})
