#' Propose different sets of concepts that explain a label
#'
#' Samples small concept bottlenecks that are all accurate, and keeps a diverse few for you to choose from. With
#' `instead_of`, finds other short lists of genes for one concept of a fit.
#'
#' @inheritParams run_tabcbm
#' @param ... Options of Python's `tl.propose_concepts`, such as `n_concepts`, `n_proposals`, `given`
#'   (concepts to keep and complete) and `use_rep` (a reduction to work on). Also the options of
#'   [run_tabcbm()] that describe the study (`group_key`, `covariates`, `control` and `fdr`), and those for reading
#'   a data frame or a matrix.
#' @param instead_of A concept of a fit: its name, its title, or its number from 1. The fit then decides the label,
#'   the matrix and the study, and the only options are `n_genes`, `n_proposals` and `mask_var`.
#' @param fit_key The name of that fit.
#' @param proposal The number of a proposal, from 1.
#' @param n_features The most genes to list for a concept. By default 20, or with `instead_of` the whole list.
#' @return `propose_concepts()` returns `x`, or a [tabcbm_fit], with the reduction `proposals`;
#'   `tabcbm_result(x, "proposals")` lists them. `proposal_gene_sets()` returns one proposal as a list with each
#'   concept's weights by gene, which puts exactly those genes into a model. `proposal_concepts()` returns it as
#'   columns of 0 and 1, for `given` or `known_concepts`. `proposal_genes()` returns a table of the genes.
#' @examples
#' \dontrun{
#' pbmc <- propose_concepts(pbmc, "condition", n_concepts = 1)
#' proposal_genes(pbmc, 1)
#' pbmc <- run_tabcbm(pbmc, "condition", gene_sets = proposal_gene_sets(pbmc, 1), gene_set_mode = "fixed")
#'
#' pbmc <- run_tabcbm(pbmc, "cell_type")
#' pbmc <- propose_concepts(pbmc, instead_of = 3)
#' pbmc <- edit_concepts(pbmc, genes = proposal_gene_sets(pbmc, 2))
#' }
#' @export
propose_concepts <- function(x, label = NULL, ..., instead_of = NULL, assay = NULL, layer = NULL, key = "proposals",
                             fit_key = "tabcbm", seed = 0) {
  options <- with_seed(dots(...), seed)
  if (is.null(instead_of)) {
    return(train("tl.propose_concepts", x, label, options, assay, layer, key))
  }
  if (!is.null(c(label, assay, layer))) {
    abort("`label`, `assay` and `layer` do not apply with `instead_of`, which reads the data as the fit did.")
  }
  propose_instead(x, instead_of, options, key, fit_key)
}

# Python reads the fit under one key and writes the proposals under another.
propose_instead <- function(x, concept, options, key, fit_key) {
  key <- check_string(options[["key_added"]] %||% key, "key")
  container(x)
  fit <- fit_result(x, fit_key)
  if (!is.null(find_result(x, key)) && !is_proposals(find_result(x, key))) {
    abort("`key`: ", listing(key), " holds a fit. Choose another name.")
  }
  check_key_is_free(x, key, fit$source, "key")
  own <- list(instead_of = from_zero(concept, "instead_of", nrow(fit$concepts)), key = fit_key, key_added = key)
  options <- c(without(options, c("key_added", "copy")), own)
  adata <- as_anndata(x, fit_key, fit$source)
  changes <- entries(call_python("update", "tl.propose_concepts", list(adata), options, key = key))
  # The fit's matrices come back too, and would get the proposals' column names.
  changes$varm <- encode(lapply(entries(changes$varm)[paste0(key, "_weights")], wire))
  store_changes(x, key, fit$source, changes)
}

#' @rdname propose_concepts
#' @export
proposal_gene_sets <- function(x, proposal, n_features = NULL, key = "proposals") {
  args <- list(scored_cells(x, key), proposal_number(x, key, proposal))
  sets <- python_value("get.proposal_gene_sets", args, list(n_features = n_features, key = key))
  replaced <- find_result(x, key)[["instead_of"]]
  fit <- if (!is.null(replaced)) find_result(x, replaced$key)
  if (is.null(fit)) {
    return(sets)
  }
  # Python gets one result at a time, so it cannot see what has become of the fit.
  if (!identical(fit$id, replaced$fit)) {
    abort("The fit has been edited or replaced since these lists were proposed. Propose again.")
  }
  stats::setNames(sets, fit$concepts$name[replaced$position + 1])
}

#' @rdname propose_concepts
#' @export
proposal_concepts <- function(x, proposal, key = "proposals") {
  python_value("get.proposal_df", list(scored_cells(x, key), proposal_number(x, key, proposal)), list(key = key))
}

#' @rdname propose_concepts
#' @export
proposal_genes <- function(x, proposal = NULL, n_features = NULL, key = "proposals") {
  args <- list(scored_cells(x, key), proposal_number(x, key, proposal))
  python_value("get.proposal_features_df", args, list(n_features = n_features, key = key))
}

proposal_number <- function(x, key, proposal) {
  result <- find_result(x, key)
  if (is.null(result) || !is_proposals(result)) {
    abort("`x` has no proposals under the key ", listing(key), ". Call `propose_concepts()` first.")
  }
  from_zero(proposal, "proposal", max(result$table$proposal))
}
