#' Propose different sets of concepts that explain a label
#'
#' Samples small concept bottlenecks that are all accurate, and keeps a diverse few for you to choose from.
#'
#' @inheritParams run_tabcbm
#' @param ... Options of Python's `tl.propose_concepts`, such as `n_concepts`, `n_proposals`, `given`
#'   (concepts to keep and complete) and `use_rep` (a reduction to work on). Also the options of
#'   [run_tabcbm()] that describe the study (`group_key`, `covariates`, `control` and `fdr`), and those for reading
#'   a data frame or a matrix.
#' @param proposal The number of a proposal, from 1.
#' @param n_features The most genes to list for a concept.
#' @return `propose_concepts()` returns `x`, or a [tabcbm_fit], with the reduction `proposals`;
#'   `tabcbm_result(x, "proposals")` lists them. `proposal_concepts()` returns one proposal as columns of 0 and
#'   1, ready for `given` or `known_concepts`. `proposal_genes()` returns the genes of proposed concepts.
#' @examples
#' \dontrun{
#' pbmc <- propose_concepts(pbmc, "condition", n_concepts = 2)
#' proposal_genes(pbmc, 1)
#' pbmc <- run_tabcbm(pbmc, "condition", known_concepts = proposal_concepts(pbmc, 1))
#' }
#' @export
propose_concepts <- function(x, label = NULL, ..., assay = NULL, layer = NULL, key = "proposals", seed = 0) {
  train("tl.propose_concepts", x, label, with_seed(dots(...), seed), assay, layer, key)
}

#' @rdname propose_concepts
#' @export
proposal_concepts <- function(x, proposal, key = "proposals") {
  python_value("get.proposal_df", list(scored_cells(x, key), proposal_number(x, key, proposal)), list(key = key))
}

#' @rdname propose_concepts
#' @export
proposal_genes <- function(x, proposal = NULL, n_features = 20, key = "proposals") {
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
