#' Find the gene programs that explain a label
#'
#' Fits a Tabular Concept Bottleneck Model. Each concept is a score from 0 to 1, computed from a short list
#' of genes, and the label is predicted from the scores alone. A gene is listed only if it passes a test at the
#' study's own unit, such as the donor.
#'
#' @section Without a label:
#' With `label = FALSE`, the concepts are the programs that are coherent in held-out cells. Nothing is predicted,
#' so there is no `tabcbm_pred`, `tabcbm_confidence` or `tabcbm_proba`, and the `metrics` have
#' `variance_explained`. If no program is coherent, a warning says so, and the one concept has no genes.
#'
#' @section Options:
#' Every option of Python's `tl.tabcbm` passes through `...`:
#'
#' * `n_concepts`: a number. By default it is estimated.
#' * `extra_concepts`: how many programs to add that the label does not need, such as cell cycle or stress, or
#'   `"auto"` for all that are coherent. They leave the predictions as they are. Not for tables.
#' * `sparsity`: larger than 1 gives shorter gene lists.
#' * `mask_var`: the genes that may be used, as names, logicals or a column of the gene metadata.
#' * `gene_symbols`: a column of the gene metadata with symbols, if it has no conventional name.
#' * `preprocess`: `"counts"`, `"log"`, `"scaled"` or `"table"`. By default a message says which was chosen.
#' * `regression`: whether the label is a quantity. By default it is if it is continuous, or is a number for
#'   each donor with many values, such as age.
#' * `known_concepts`: annotations that supervise concepts, holding 0, 1 or `NA`: columns of the metadata,
#'   a reduction, or a data frame. `align_to` takes programs to compare with, in the same forms.
#' * `gene_sets`: a named list or a GMT file. Each set starts a concept, which keeps the set's name only while it
#'   is still that set. With `gene_set_mode = "fixed"`, it reads exactly the set's genes.
#' * `exclude_genes`: genes never to list, or the families `"ribosomal"`, `"mitochondrial"`, `"sex"`, `"hemoglobin"`
#'   and `"immune_receptor"`.
#' * `n_genes`: choose a panel of at most so many genes, with those of `include_genes`. See [panel_genes()].
#' * `group_key`: the donor column. Genes are tested between donors, or inside them if they are paired, and no
#'   donor is in both training and validation. By default it is found among all columns of the metadata, whatever
#'   its name, and a message says which it is. `NULL` tests and splits by cell.
#' * `batch_key`: technical batches, which concepts are learnt net of.
#' * `within`: strata, usually cell types, inside which the label is explained.
#' * `covariates`: columns, such as sex or age, that genes are tested net of. Depth always is.
#' * `control`: the class that each of the others is compared with: healthy, untreated, non-targeting.
#' * `fdr`: the false discovery rate that a label's gene must pass to be listed, by default 0.05.
#' * `n_runs`: more than one gives a consensus and stability figures.
#' * `config`: a list of the settings of Python's `Config`, such as `list(steps = 300)`. The entry
#'   `paper = "fico"` starts from the published recipe for that task.
#'
#' In a data frame, the columns that `label` and these options name are set aside, and the others are
#' features. `obs_keys` sets more aside, `index` is the column that names the rows, `categorical` marks
#' numeric codes, and `special_values` lists codes such as -9 for "no record". Name a column of patients
#' in `group_key`: among the features it is refused, as are a row counter and a row of totals.
#' `as_is = TRUE` vouches for rows that only look like totals, and for a query's unusual values.
#'
#' A matrix takes `metadata`, a data frame with a row for each observation. The observations are on the side
#' whose length fits the label or the metadata. With neither, or for a square matrix, say
#' `observations = "columns"` or `"rows"`. Features without names are numbered from 0, as in Python.
#'
#' @section Genes:
#' The conventional columns of `rowData()` or Seurat's feature metadata are read unasked: symbols, IDs, types of
#' features and `feature_is_filtered`. Antibodies, guides and filtered genes stay out of the model and the totals.
#' So does a gene that some of a Seurat object's layers lack, as after `merge()`: it was not measured in all cells.
#'
#' @param x A Seurat object, a SingleCellExperiment, a data frame, or a dense or sparse matrix.
#' @param label Columns of the cell metadata or of the data frame, whose combinations are the classes; or a
#'   vector of labels. Cells with `NA` are scored but not trained on. `"ident"` is Seurat's `Idents()`.
#'   By default the first of the metadata's columns `label`, `cell_type`, `leiden` and `louvain`; a data frame has
#'   no default. With `FALSE`, or if the metadata has none of those, `run_tabcbm()` fits without a label.
#' @param ... Options, by name.
#' @param assay,layer The matrix to read. By default the counts, or unless all cells have some the normalised data, of
#'   Seurat's default assay. Layers that are split by sample are read as one.
#' @param key The name of the result. One that would replace another tool's reduction or column is refused.
#' @param seed The seed. `set.seed()` has no effect.
#' @return A Seurat object or SingleCellExperiment comes back with:
#'
#' * the reductions `tabcbm` (scores), `tabcbm_activity` (the scores before they saturate) and `tabcbm_proba`
#'   (class probabilities);
#' * `tabcbm_pred`, `tabcbm_confidence`, `tabcbm_novelty`, `tabcbm_split` and `tabcbm_fit` in the cell metadata;
#' * the matrices `tabcbm_masks` and `tabcbm_loadings` in `Misc()` or `rowData()`;
#' * the model, as plain R data, in `Misc()` or `metadata()`: see [tabcbm_result()].
#'
#' A data frame or a matrix gives a [tabcbm_fit].
#' @examples
#' \dontrun{
#' pbmc <- run_tabcbm(pbmc, c("cell_type", "condition"), group_key = "donor")
#' concept_genes(pbmc, 1)
#' Seurat::FeaturePlot(pbmc, "tabcbm_1")
#' pbmc <- run_tabcbm(pbmc, FALSE, within = "cell_type", key = "states")
#'
#' fit <- run_tabcbm(iris, "Species", n_concepts = 2)
#' predict(fit, iris[1:3, ])
#' }
#' @export
run_tabcbm <- function(x, label = NULL, ..., assay = NULL, layer = NULL, key = "tabcbm", seed = 0) {
  train("tl.tabcbm", x, label, with_seed(dots(...), seed), assay, layer, key)
}

train <- function(name, x, label, options, assay, layer, key) {
  key <- check_string(options[["key_added"]] %||% key, "key")
  input <- training_input(x, label, without(options, c("key_added", "copy")), assay, layer, key)
  check_key_is_free(input$given, key, input$source, "key", input$added)
  announce_row_numbers(input$x, input$source)
  update_object(
    input$x, key, input$source, name, list(input$label), c(input$options, key_added = key),
    label = input$label, embeddings = !is.null(options[["use_rep"]])
  )
}

# All else in R counts from 1. Columns of IDs or symbols name the genes without row names.
announce_row_numbers <- function(x, source) {
  genes <- container(x)$gene_names(x, source)
  texts <- Filter(function(one) is.character(one) || is.factor(one), container(x)$gene_metadata(x, source))
  if (!length(texts) && identical(genes, row_numbers(length(genes)))) {
    message("The features have no names, so results number them from 0: '0' is the first. Name them to avoid this.")
  }
}

#' Write a model file, gene lists or a report
#'
#' `write_tabcbm_model()` writes a small file for [predict_tabcbm()], Python's `tl.predict` and the command
#' `tabcbm predict`. Unlike a saved [tabcbm_fit], it holds no row of the data. `write_concept_genes()` writes
#' the gene lists as a GMT file, and `tabcbm_report()` one HTML page that needs no other file.
#'
#' @inheritParams concept_scores
#' @param path The file to write. A failure leaves what was there.
#' @param overwrite Whether to replace an existing file.
#' @param direction List the genes that rise with the score (`"up"`), that fall (`"down"`), or `"both"`.
#' @param samples Whether the report draws each donor's mean score, without its name.
#' @return `path`, invisibly.
#' @examples
#' \dontrun{
#' write_tabcbm_model(pbmc, "pbmc.tabcbm")
#' tabcbm_report(pbmc, "pbmc.html")
#' }
#' @export
write_tabcbm_model <- function(x, path, overwrite = FALSE, key = "tabcbm") {
  write_file("write_model", "io.write_model", model_only(fit_result(x, key), key), path, overwrite, key)
}

#' @rdname write_tabcbm_model
#' @export
write_concept_genes <- function(x, path, direction = "up", overwrite = FALSE, key = "tabcbm") {
  write_file("value", "io.write_gmt", scored_cells(x, key), path, overwrite, key, direction = direction)
}

#' @rdname write_tabcbm_model
#' @export
tabcbm_report <- function(x, path, overwrite = FALSE, key = "tabcbm", samples = TRUE) {
  write_file("value", "pl.report", scored_cells(x, key, embeddings = TRUE), path, overwrite, key, samples = samples)
}

write_file <- function(action, name, adata, path, overwrite, key, ...) {
  args <- list(adata, path.expand(check_string(path, "path")))
  call_python(action, name, args, list(key = key, overwrite = overwrite, ...))
  invisible(path)
}
