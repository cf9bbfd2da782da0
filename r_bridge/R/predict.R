#' Score and label other cells with a fit
#'
#' Genes and columns are matched by name, and counts or logs are brought to the reference's scale. The conventional
#' columns of IDs and symbols in `rowData()` or Seurat's feature metadata count as names too.
#'
#' @param query A Seurat object, a SingleCellExperiment, a data frame or a matrix.
#' @param reference What [run_tabcbm()] or [tabcbm_result()] returned, or the path of a model file from R or
#'   Python.
#' @param ... Options of Python's `tl.predict`: `min_confidence`, below which a cell is `Unassigned`;
#'   `gene_symbols`; and `batch_key` or `within` if the query names those columns differently. Also the
#'   options of [run_tabcbm()] for reading a data frame or a matrix.
#' @param preprocess What the query's values are, as in [run_tabcbm()]. By default they decide, and where that is
#'   doubtful an error asks for this argument.
#' @param reject Whether a cell that does not show its predicted class is `Unassigned`. The reduction
#'   `tabcbm_proba` keeps the guess. Rows of a table are never rejected. R compares two factors only if they have
#'   the same levels, so write `as.character(query$tabcbm_pred) == query$cell_type`.
#' @param key The name of the fit in `reference`.
#' @param key_added The name of the result in the query, if it is not `key`. A query that has a fit of its own
#'   under `key` needs it.
#' @inheritParams run_tabcbm
#' @return The query with scores, activity, any predictions and the model, as [run_tabcbm()] stores them.
#' @examples
#' \dontrun{
#' query <- predict_tabcbm(query, pbmc)
#' table(query$tabcbm_pred)
#' }
#' @export
predict_tabcbm <- function(query, reference, ..., preprocess = "auto", reject = TRUE, assay = NULL, layer = NULL,
                           key = "tabcbm", key_added = NULL) {
  options <- dots(..., preprocess = preprocess, reject = reject)
  check_string(key, "key")
  written <- check_string(key_added %||% key, "key_added")
  if (is.character(reference)) {
    model <- path.expand(check_string(reference, "reference"))
    result <- decode(call_python("outline", "_store.model_file.read_model", list(model)))
  } else {
    result <- fit_result(reference, key, "reference")
    model <- model_only(result, key)
  }
  if (is.data.frame(query)) {
    query <- table_fit(query, options, unused_columns(query, result))
  } else if (is_matrix(query)) {
    query <- matrix_query(query, options, result)
  } else {
    container(query, "query", also = "a data frame, a matrix, ")
    refuse_options(options, reading_options, "a data frame or a matrix")
  }
  source <- container(query)$source(query, assay, layer)
  check_key_is_free(query, written, source, "key_added")
  update_object(
    query, written, source, "tl.predict", list(model),
    c(without(options, reading_options), key = key, key_added = key_added),
    label = result$params$label_key, features = result$features
  )
}
