# The stored result, or NULL.
find_result <- function(x, key, name = "x") {
  result <- container(x, name)$get(x, "uns")[[check_string(key, "key")]]
  if (inherits(result, "tabcbm_result")) check_version(result)
}

stored_result <- function(x, key, name = "x") {
  if (inherits(x, "tabcbm_result")) {
    return(check_version(x))
  }
  find_result(x, key, name) %||% {
    stored <- names(Filter(function(one) inherits(one, "tabcbm_result"), container(x)$get(x, "uns")))
    abort(
      "`", name, "` has no result under the key ", listing(key), " (stored: ", listing(stored), "). ",
      if (is_marked(x, key)) paste("Merging objects drops it.", predict_anew) else "Call `run_tabcbm()` first."
    )
  }
}

fit_result <- function(x, key, name = "x") {
  result <- stored_result(x, key, name)
  if (is_proposals(result)) abort(listing(key), " holds proposals, not a fit. Call `run_tabcbm()` first.")
  result
}

is_proposals <- function(result) is.null(result[["concepts"]])

has_label <- function(result) length(result$params$label_key) > 0

predict_anew <- "Score all cells with one model: `predict_tabcbm(x, reference)`."

#' Read a result
#'
#' These functions need no Python, so they also work on a saved object where it is not installed.
#'
#' @param x What [run_tabcbm()] or [predict_tabcbm()] returned.
#' @param concepts Names, titles, or numbers from 1. By default all.
#' @param key The name of the result.
#' @return
#' * `concept_scores()`: a matrix of cells by concepts, from 0 to 1.
#' * `concept_activity()`: the same before they saturate, for graded questions such as dose or time. A score is
#'   0.5 where its activity is 0.
#' * `concept_genes()`: a data frame with a row for each gene of each `concept`, from the most raised to the most
#'   lowered: the `title`, the `feature`, its `mask` value, its `loading`, which is positive if the gene rises with the
#'   score, its `weight` in the model, and its `qval` in the test of the
#'   label that the concept explains. That is `NA` for other concepts, and absent from fits without tests.
#' * `concept_masks()`, `concept_loadings()`: matrices of all genes by concepts. A gene belongs to a concept
#'   from a mask value of 0.5 up.
#' * `concept_alignment()`: the correlation `r` of each `concept` with each known `program`.
#' * `concept_enrichment()`: the tests of [enrich_concepts()].
#' * `tabcbm_result()`: a list with the table of `concepts`, the `metrics` on validation cells, the `classes`,
#'   the `study` in a sentence, the `evidence` with a row for each comparison, the `params` and the model. It
#'   prints as a summary. A concept's `origin` is `"label"`, `"free"`, `"gene_set"`, `"known"` or `"edited"`.
#' @examples
#' \dontrun{
#' tabcbm_result(pbmc)
#' head(concept_genes(pbmc, 1))
#' subset(concept_alignment(pbmc), aligned)
#' }
#' @export
concept_scores <- function(x, key = "tabcbm") {
  box <- container(x)
  result <- stored_result(x, key)
  scores <- box$get(x, "obsm")[[key]]
  if (!is.null(scores) && !are_scores(scores)) {
    abort("Another tool has replaced the reduction ", listing(key), ". Remove or rename it. ", predict_anew)
  }
  if (is.null(scores) || !identical(unique(as.character(box$get(x, "obs")[[paste0(key, "_fit")]])), result$id)) {
    abort("Not all cells were scored by the stored model: they come from different fits. ", predict_anew)
  }
  scores
}

#' @rdname concept_scores
#' @export
concept_activity <- function(x, key = "tabcbm") {
  fit_result(x, key)
  concept_scores(x, key) # refuses cells of different fits
  box <- container(x)
  box$get(x, "obsm")[[paste0(key, "_activity")]] %||%
    abort("`x` has no activity, which fits of release 0.1.0 did not store. `predict_tabcbm(x, x)` adds it.")
}

#' @rdname concept_scores
#' @export
concept_genes <- function(x, concepts = NULL, key = "tabcbm") {
  result <- fit_result(x, key)
  if (is.null(concepts)) {
    return(result$genes)
  }
  known <- result$concepts$name
  chosen <- if (is.numeric(concepts)) {
    known[check_positions(concepts, "concepts", length(known))]
  } else {
    concepts <- as.character(concepts)
    titled <- known[match(concepts, result$concepts[["title"]])]
    vapply(ifelse(concepts %in% known | is.na(titled), concepts, titled), check_choice, "", "concepts", known)
  }
  rows <- order(match(result$genes$concept, chosen), na.last = NA)
  `row.names<-`(result$genes[rows, ], NULL)
}

#' @rdname concept_scores
#' @export
concept_masks <- function(x, key = "tabcbm") gene_matrix(x, key, "masks")

#' @rdname concept_scores
#' @export
concept_loadings <- function(x, key = "tabcbm") gene_matrix(x, key, "loadings")

gene_matrix <- function(x, key, what) {
  box <- container(x)
  genes <- box$gene_names(x, fit_result(x, key)$source)
  by_gene(box$get(x, "varm")[[paste0(key, "_", what)]], genes)
}

#' @rdname concept_scores
#' @export
concept_alignment <- function(x, key = "tabcbm") named_table(x, key, "alignment", "align_concepts")

#' @rdname concept_scores
#' @export
concept_enrichment <- function(x, key = "tabcbm") named_table(x, key, "enrichment", "enrich_concepts")

named_table <- function(x, key, entry, maker) {
  result <- fit_result(x, key)
  table <- result[[entry]] %||% abort("The result has no ", entry, ". Call `", maker, "()` first.")
  cbind(table["concept"], name = result$concepts$name[table$concept], table[names(table) != "concept"])
}

#' @rdname concept_scores
#' @export
tabcbm_result <- function(x, key = "tabcbm") stored_result(x, key)
