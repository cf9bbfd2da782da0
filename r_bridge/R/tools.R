# The cells and their results, for functions that work on a fit. The matrix goes only if `values` asks.
scored_cells <- function(x, key, values = FALSE, ...) {
  container(x)
  as_anndata(x, key, stored_result(x, key)$source, values = values, ...)
}

# A test of the trained label reads the matrix again. Other tests work without, as after DietSeurat().
cells_to_compare <- function(x, key, groupby) {
  result <- fit_result(x, key)
  scored_cells(x, key, values = has_values(x, result$source), label = c(result$params$label_key, groupby))
}

has_values <- function(x, source) {
  assay <- if (is.character(source$assay)) source$assay # an only assay may have no name
  tryCatch(is.list(container(x)$source(x, assay, source$layer)), tabcbm_error = function(error) FALSE)
}

update_fit <- function(x, key, name, options, values = FALSE, ...) {
  container(x)
  source <- fit_result(x, key)$source
  update_object(x, key, source, name, options = c(python_options(x, options), key = key), values = values, ...)
}

python_value <- function(name, args, options) decode(call_python("value", name, args, options))

#' Name concepts after known gene sets
#'
#' Tests each concept's genes for each set, against genes of like expression. A concept takes the name of its best
#' significant set, if they share enough genes.
#'
#' @inheritParams concept_scores
#' @param gene_sets A named list of genes, the path of a GMT file, or a data frame with the columns `source`,
#'   `target` and optionally a signed `weight`.
#' @param direction Test the genes that rise with the score (`"up"`), that fall (`"down"`), or `"both"`.
#' @return `x` with the new names. [concept_enrichment()] returns the tests.
#' @examples
#' \dontrun{
#' pbmc <- enrich_concepts(pbmc, "h.all.v7.0.symbols.gmt")
#' }
#' @export
enrich_concepts <- function(x, gene_sets, direction = "up", key = "tabcbm") {
  result <- fit_result(x, key)
  # A model of scaled values does not know which genes are alike in expression.
  values <- identical(result$params$preprocess, "scaled") && has_values(x, result$source)
  update_fit(x, key, "tl.enrich", list(gene_sets = gene_sets, direction = direction), values = values)
}

#' Drop, merge, rewrite or rename concepts
#'
#' The edits apply in the order of the arguments. The changed concepts and the label predictor are then refitted on
#' the fit's own split, with all lists fixed. Other concepts keep their names, genes and weights.
#'
#' @inheritParams concept_scores
#' @param x The object that was fitted, with all its cells and genes. Renaming works on a query too.
#' @param drop Concepts to remove: names, titles, or numbers from 1.
#' @param merge A list of such vectors. Each becomes one concept, with all their genes and the first one's name.
#' @param genes A named list with the exact genes of some concepts. A new name adds a concept, whose genes all raise
#'   its score. To set each gene's direction, give a named vector of signed weights.
#' @param remove_genes Genes to take out of every list, or families as in `exclude_genes` of [run_tabcbm()].
#' @param rename New names, named by the old ones. This alone refits nothing.
#' @inheritParams run_tabcbm
#' @return `x` with the result written anew. `tabcbm_result(x)$edits` has a row for each edit so far, with the
#'   validation `metric` `before` and `after` its call. Columns of the reduction, such as `tabcbm_3`, go by position.
#' @examples
#' \dontrun{
#' pbmc <- edit_concepts(pbmc, drop = "concept_3", remove_genes = "ribosomal", rename = c(concept_1 = "Monocyte"))
#' pbmc <- edit_concepts(pbmc, genes = list(Interferon = c("ISG15", "IFI6", "MX1")))
#' }
#' @export
edit_concepts <- function(x, drop = NULL, merge = NULL, genes = NULL, remove_genes = NULL, rename = NULL,
                          key = "tabcbm", seed = 0) {
  result <- fit_result(x, key)
  chosen <- function(concepts, name) as.list(from_zero(concepts, name, nrow(result$concepts)))
  if (!is.null(merge) && !is.list(merge)) merge <- list(merge)
  options <- list(
    drop = chosen(drop, "drop"), merge = lapply(unname(merge), chosen, "merge"),
    genes = if (length(genes)) lapply(by_concept(genes, "genes"), gene_list),
    remove_genes = as.list(unname(remove_genes)), rename = if (length(rename)) by_concept(rename, "rename"),
    rng = seed
  )
  update_fit(x, key, "tl.edit_concepts", options, values = has_values(x, result$source))
}

by_concept <- function(values, name) {
  if (is.null(names(values)) || !all(nzchar(names(values))) || anyDuplicated(names(values))) {
    abort("Each entry of `", name, "` must be named after another concept.")
  }
  as.list(values)
}

# Only weights are told by their names.
gene_list <- function(genes) as.list(if (is.numeric(genes)) genes else as.character(genes))

#' The genes of a panel
#'
#' @inheritParams concept_scores
#' @return For a fit with `n_genes`, a data frame with a row for each gene to measure: the `feature`, the number of
#'   concepts that list it, and whether `include_genes` named it. A gene in no list still counts in a cell's total.
#' @examples
#' \dontrun{
#' panel_genes(run_tabcbm(pbmc, "cell_type", n_genes = 50))
#' }
#' @export
panel_genes <- function(x, key = "tabcbm") python_value("get.panel_df", list(scored_cells(x, key)), list(key = key))

#' Correlate concepts with known programs
#'
#' @inheritParams concept_scores
#' @param programs Columns of the cell metadata, a reduction, or a data frame with a row for each cell.
#'   A factor gives a program for each level.
#' @param threshold The absolute correlation from which a concept counts as matching a program.
#' @return `x`. [concept_alignment()] returns the correlations.
#' @examples
#' \dontrun{
#' concept_alignment(align_concepts(pbmc, c("S.Score", "G2M.Score")))
#' }
#' @export
align_concepts <- function(x, programs, threshold = 0.7, key = "tabcbm") {
  update_fit(x, key, "tl.align", list(programs = programs, threshold = threshold))
}

#' Correct concepts, and predict again
#'
#' `intervene()` sets concepts to what is known about the cells, and predicts the label from the corrected
#' scores. `intervention_curve()` measures accuracy as more and more concepts are corrected.
#'
#' @inheritParams align_concepts
#' @param values Columns of the cell metadata, a reduction, or a data frame, holding 0, 1 or `NA`. A column
#'   named after a concept sets that concept. Any other sets the concepts that correlate with it.
#' @param label The columns with the true label. By default those of the fit.
#' @param n_trials The number of random orders in which concepts are corrected.
#' @inheritParams run_tabcbm
#' @return `x`, whose scores and predictions stay as they were. `intervene()` adds `tabcbm_intervened` to the
#'   cell metadata; for a [tabcbm_fit], read it with `predict(x, type = "table")`. `intervention_curve()` stores
#'   `tabcbm_result(x)$intervention_curve`, for `plot_concepts(x, "interventions")`.
#' @examples
#' \dontrun{
#' pbmc <- intervene(pbmc, data.frame(concept_1 = pbmc$condition == "stim"))
#' }
#' @export
intervene <- function(x, values, threshold = 0.7, key = "tabcbm") {
  update_fit(x, key, "tl.intervene", list(values = values, threshold = threshold))
}

#' @rdname intervene
#' @export
intervention_curve <- function(x, values, label = NULL, threshold = 0.7, n_trials = 5, key = "tabcbm", seed = 0) {
  options <- list(values = values, label_key = label, threshold = threshold, n_trials = n_trials, rng = seed)
  update_fit(x, key, "tl.intervention_curve", options, label = label)
}

#' Say why cells got their predictions
#'
#' @inheritParams concept_scores
#' @param cells Names, numbers from 1, or a logical for each cell. By default all.
#' @param versus The class to compare the prediction with. By default each cell's runner-up.
#' @param level `"concept"`, or `"feature"` for single genes or columns.
#' @param n_top Keep this many of each cell's contributions, and sum the others.
#' @return A long data frame for [plot_concepts()]. A cell's `contribution`s and its `baseline` add up to the
#'   `log_odds` of `predicted` against `versus`.
#' @examples
#' \dontrun{
#' plot_concepts(explain_predictions(pbmc, cells = 1))
#' }
#' @export
explain_predictions <- function(x, cells = NULL, versus = NULL, level = "concept", n_top = NULL, key = "tabcbm") {
  options <- list(
    cells = from_zero(cells, "cells", length(container(x)$cell_names(x))),
    versus = as_level(versus), level = level, n_top = n_top, key = key
  )
  python_value("tl.explain", list(scored_cells(x, key, values = identical(level, "feature"))), options)
}

# Logical columns reach Python as factors.
as_level <- function(value) if (is.logical(value)) as.character(value) else value

#' Test which concepts differ between groups
#'
#' Each sample's mean score goes into a linear model, so the sample is the unit, not the cell. The test is
#' also valid on the label that the fit was trained on; for that, `x` must still hold the matrix that was fitted.
#' `plot_concepts(x, "groups", ...)` draws it.
#'
#' @inheritParams concept_scores
#' @param groupby The column to test.
#' @param sample_key The column of independent units, such as donors. If its samples repeat donors in another
#'   column, the donors are tested.
#' @param reference The group to compare with. By default the first level.
#' @param regression Whether `groupby` is a quantity, which gets a slope. By default its values decide.
#' @param new_samples For a query: `TRUE` states that the fit saw no cell of these donors, which makes a test of its
#'   label more powerful. A model keeps no names of samples, so one whose genes were not tested by donor may
#'   have seen any.
#' @param ... Options of Python's `tl.compare_groups`: `within`, `covariates` and `min_cells`.
#' @return A data frame with each concept's `effect`, `ci_low`, `ci_high`, `n_samples`, `pval` and `padj`.
#' @examples
#' \dontrun{
#' compare_groups(query, "condition", sample_key = "donor", within = "cell_type")
#' }
#' @export
compare_groups <- function(x, groupby, sample_key, ..., reference = NULL, regression = NULL, new_samples = FALSE,
                           key = "tabcbm") {
  options <- dots(
    ...,
    sample_key = sample_key, reference = as_level(reference), regression = regression, new_samples = new_samples,
    key = key
  )
  python_value("tl.compare_groups", list(cells_to_compare(x, key, groupby), groupby), options)
}

#' Test the model on cells that it has not seen
#'
#' Fits the model and a logistic regression on the same folds.
#'
#' @inheritParams run_tabcbm
#' @param n_folds The number of folds.
#' @param ... Options of [run_tabcbm()]. Several values of `n_concepts` or `n_genes` are tried in turn.
#' @return A data frame for [plot_concepts()], with a row for each `model`, `n_concepts` and `fold`. For a
#'   label of whole samples it also has `sample_auc`, which is pooled over the folds.
#' @examples
#' \dontrun{
#' plot_concepts(cross_validate(pbmc, "cell_type", n_concepts = c(5, 10, 20), group_key = "donor"))
#' }
#' @export
cross_validate <- function(x, label = NULL, ..., n_folds = 5, assay = NULL, layer = NULL, seed = 0) {
  input <- training_input(x, label, with_seed(dots(...), seed), assay, layer, "tabcbm")
  adata <- as_anndata(input$x, "tabcbm", input$source, label = input$label)
  python_value("tl.cross_validate", list(adata, input$label), c(input$options, list(n_folds = n_folds)))
}

#' Compare concepts with those of another fit, or with the truth
#'
#' `match_concepts()` pairs the concepts of two fits one-to-one. `concept_metrics()` measures how well they
#' recover the true concepts of a simulation, with the metrics of the TabCBM paper.
#'
#' @inheritParams concept_scores
#' @param y Another fitted object, or a matrix of genes by programs with row names.
#' @param key_y The name of the result in `y`, if it is not `key`.
#' @param truth The true concepts, in the forms of `programs` in [align_concepts()].
#' @param truth_masks Their genes: a matrix with row names, the name of one in `rowData()` or `Misc()`, or
#'   `NULL`.
#' @return `match_concepts()` returns a data frame with a row for each pair, and `concept_metrics()` a named
#'   vector.
#' @examples
#' \dontrun{
#' sce <- run_tabcbm(simulate_scrna(), "label")
#' concept_metrics(sce)
#' match_concepts(sce, run_tabcbm(sce, "label", seed = 1))
#' }
#' @export
match_concepts <- function(x, y, key = "tabcbm", key_y = NULL) {
  other <- if (is.data.frame(y) || is.matrix(y)) y else scored_cells(y, key_y %||% key)
  python_value("tl.match_concepts", list(scored_cells(x, key), other), list(key = key, key_b = key_y))
}

#' @rdname match_concepts
#' @export
concept_metrics <- function(x, truth = "concepts", truth_masks = "concept_masks", key = "tabcbm") {
  varm <- container(x)$get(x, "varm")
  if (is.character(truth_masks)) truth_masks <- varm[[check_choice(truth_masks, "truth_masks", names(varm))]]
  options <- python_options(x, list(truth = truth, truth_masks = truth_masks, key = key))
  unlist(python_value("tl.concept_metrics", list(scored_cells(x, key)), options))
}
