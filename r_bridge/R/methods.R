# The key under which predict() scores an object that it does not return.
scratch_key <- "tabcbmnewdata"

#' A fit of a data frame or a matrix
#'
#' [run_tabcbm()] returns a `tabcbm_fit` for a data frame or a matrix. It is plain R data, so `saveRDS()`
#' keeps it. Like an `lm`, it holds the rows that it was made from; [write_tabcbm_model()] leaves them out.
#' [concept_scores()] and the other functions of the package take it as they take a Seurat object.
#'
#' @param x,object A `tabcbm_fit`.
#' @param newdata A data frame or a matrix. By default the rows of the fit.
#' @param type For `predict()`: `"response"` (a factor, or numbers in a regression), `"prob"`, `"scores"`,
#'   `"activity"`, or `"table"` for a data frame of the prediction, its confidence, the novelty and any intervention.
#'   By default the response, or for a fit without a label the scores.
#'   For `plot()`, see [plot_concepts()].
#' @param key The name of the result. By default the first.
#' @param ... Passed to [predict_tabcbm()] or [plot_concepts()].
#' @return `predict()` returns what `type` asks for. `summary()` returns a list of the tables `concepts`,
#'   `classes` and `evidence`, the `study` in a sentence, and the validation `metrics`.
#' @examples
#' \dontrun{
#' fit <- run_tabcbm(iris, "Species")
#' summary(fit)
#' predict(fit, iris[1:3, ], type = "prob")
#' }
#' @name tabcbm_fit
NULL

#' @rdname tabcbm_fit
#' @export
predict.tabcbm_fit <- function(object, newdata = NULL, type = NULL, ..., key = names(object$uns)[1]) {
  result <- fit_result(object, key, "object")
  type <- prediction_type(type, result)
  fitted <- object$obs[[paste0(key, "_pred")]]
  if (!is.null(newdata) || ...length()) {
    options <- dots(...)
    # Only values are returned, so whatever `newdata` holds under `key` is no obstacle.
    written <- options[["key_added"]] %||% if (is.null(newdata)) key else scratch_key
    options <- c(without(options, "key_added"), key = key, key_added = written)
    object <- do.call(predict_tabcbm, c(list(newdata %||% object, result), options))
    key <- written
  }
  box <- container(object)
  wanted <- c("pred", "confidence", "novelty", "split", "intervened", "intervened_confidence")
  columns <- Filter(Negate(is.null), stats::setNames(box$get(object, "obs")[paste0(key, "_", wanted)], wanted))
  columns$pred <- comparable(columns$pred, fitted)
  switch(type,
    response = stats::setNames(columns$pred, box$cell_names(object)),
    prob = box$get(object, "obsm")[[paste0(key, "_proba")]],
    scores = concept_scores(object, key),
    activity = concept_activity(object, key),
    table = data.frame(columns, row.names = make.unique(box$cell_names(object)))
  )
}

prediction_type <- function(type, result) {
  type <- type %||% if (has_label(result)) "response" else "scores"
  check_choice(type, "type", c("response", "prob", "scores", "activity", "table"))
  if (type %in% c("response", "prob") && !has_label(result)) {
    abort("A fit without a label predicts nothing. `type` may be 'scores', 'activity' or 'table'.")
  }
  if (type == "prob" && !length(result$classes)) abort("A regression has no probabilities.")
  type
}

#' @rdname tabcbm_fit
#' @export
plot.tabcbm_fit <- function(x, type = NULL, ..., key = names(x$uns)[1]) plot_concepts(x, type, ..., key = key)

#' @rdname tabcbm_fit
#' @export
print.tabcbm_fit <- function(x, ...) {
  cat("A tabcbm_fit of", length(x$row_names), "observations and", length(x$feature_names), "features\n")
  for (result in x$uns) print(result)
  invisible(x)
}

#' @rdname tabcbm_fit
#' @export
summary.tabcbm_fit <- function(object, ..., key = names(object$uns)[1]) summary(fit_result(object, key, "object"))

#' @export
summary.tabcbm_result <- function(object, ...) {
  check_version(object)
  if (is_proposals(object)) {
    return(object$table)
  }
  leading <- function(name) {
    genes <- object$genes[object$genes$concept == name, ]
    genes <- genes[rank(-abs(genes$loading), ties.method = "first") <= 4, ]
    toString(paste0(genes$feature, ifelse(genes$loading < 0, " (-)", "")))
  }
  concepts <- cbind(object$concepts, leading = vapply(object$concepts$name, leading, "", USE.NAMES = FALSE))
  parts <- list(concepts = concepts, metrics = object$metrics, classes = object$class_metrics)
  parts <- c(parts, list(study = object[["study"]], evidence = object[["evidence"]]))
  structure(c(parts, list(label = object$params$label_key, warnings = object$warnings)), class = "summary.tabcbm")
}

#' @export
print.summary.tabcbm <- function(x, ...) {
  cat(nrow(x$concepts), ngettext(nrow(x$concepts), " concept ", " concepts "), purpose(x$label), "\n", sep = "")
  writeLines(c(x$study, evidence_lines(x$evidence)))
  headline <- c("accuracy", "balanced_accuracy", "r2", "rmse", "variance_explained")
  shown <- unlist(x$metrics[intersect(headline, names(x$metrics))])
  unit <- if (x$metrics$unit != "cell") paste0(", split by ", x$metrics$unit)
  cat("Validation", unit, ": ", toString(paste(names(shown), signif(shown, 3))), "\n", sep = "")
  cat(sprintf("Warning: %s\n", in_r_terms(x$warnings)), sep = "")
  for (table in Filter(Negate(is.null), x[c("concepts", "classes")])) print_table(table)
  invisible(x)
}

purpose <- function(label) if (length(label)) paste("for", paste(label, collapse = " | ")) else "without a label"

# A line for each column of the label, which names its `most` strongest comparisons. Older fits have no evidence.
evidence_lines <- function(evidence, most = 3) {
  line <- function(label) {
    rows <- evidence[evidence$label == label, ]
    found <- rows[rows$significant, ]
    named <- comparison_names(found[order(found$pval), ])
    if (length(named) > most) named <- c(utils::head(named, most), paste("and", length(named) - most, "more"))
    details <- if (length(named)) paste0(" (", paste(named, collapse = "; "), ")")
    paste0("Significant comparisons of ", listing(label), ": ", nrow(found), " of ", nrow(rows), details)
  }
  vapply(unique(evidence$label), line, "", USE.NAMES = FALSE)
}

comparison_names <- function(rows) {
  after <- function(word, values) ifelse(nzchar(values), paste("", word, values), "")
  place <- ifelse(rows$cells == "some", "in some cells of", "in")
  paste0(rows$group, after("against", rows$reference), after(place, rows$stratum))
}

#' @export
print.tabcbm_result <- function(x, ...) {
  shown <- summary(x)
  if (is_proposals(x)) {
    cat(max(shown$proposal), " proposals ", purpose(x$params$label_key), "\n", sep = "")
    print_table(shown)
  } else {
    print(replace(shown, "classes", list(NULL)))
  }
  invisible(x)
}

print_table <- function(table) {
  cat("\n")
  filled <- Filter(function(one) !is.character(one) || any(nzchar(one)), as.list(table))
  print(list2DF(lapply(filled, function(one) if (is.double(one)) round(one, 3) else one)), right = FALSE)
}
