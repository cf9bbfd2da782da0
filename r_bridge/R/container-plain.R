# A tabcbm_fit holds a data frame or a matrix and its results.
plain_container <- list(
  source = function(x, assay, layer) {
    if (!is.null(assay %||% layer)) abort("`assay` and `layer` do not apply to a data frame or a matrix.")
    list()
  },
  values = function(x, source) if (identical(x$observations, "rows")) Matrix::t(x$data) else x$data,
  cell_names = function(x) x$row_names,
  gene_names = function(x, source) x$feature_names,
  gene_metadata = function(x, source) list(),
  get = function(x, slot, source) x[[slot]],
  set = function(x, slot, name, value, source) {
    x[[slot]][[name]] <- value
    x
  },
  clashes = function(x, key) character()
)

# Options that say how to read a data frame or a matrix.
reading_options <- c("obs_keys", "index", "categorical", "special_values", "as_is", "metadata", "observations")
# Options that may name columns, which then are no features.
column_options <- c("group_key", "batch_key", "within", "covariates", "known_concepts", "align_to", "given")

is_matrix <- function(x) is.matrix(x) || inherits(x, "Matrix")

new_fit <- function(data, obs, row_names, feature_names, ...) {
  fit <- list(data = data, row_names = row_names, feature_names = feature_names, ...)
  structure(c(fit, list(obs = obs, obsm = list(), varm = list(), uns = list())), class = "tabcbm_fit")
}

# `named` are columns to set aside, beside those that the options name.
table_fit <- function(x, options, named) {
  refuse_options(options, c("metadata", "observations"), "a matrix")
  if (anyDuplicated(names(x))) {
    abort("Several columns are named ", listing(unique(names(x)[duplicated(names(x))])), ". Rename or drop them.")
  }
  x <- as.data.frame(x)
  for (name in options[["obs_keys"]]) check_choice(name, "obs_keys", names(x))
  row_names <- row.names(x)
  if (!is.null(options[["index"]])) {
    ids <- x[[check_choice(options[["index"]], "index", names(x))]]
    if (anyNA(ids)) abort("`index`: the column is empty in row ", which(is.na(ids))[1], ". Use `obs_keys`.")
    row_names <- if (is.numeric(ids)) format(ids, scientific = FALSE, trim = TRUE) else as.character(ids)
  }
  naming <- Filter(is.character, options[intersect(names(options), c(column_options, "obs_keys", "index"))])
  aside <- names(x) %in% c(named, unlist(naming))
  reading <- options[intersect(names(options), c("categorical", "special_values", "as_is"))]
  if (!is.null(names(reading$special_values))) reading$special_values <- as.list(reading$special_values)
  new_fit(x[!aside], as.list(x[aside]), row_names, names(x)[!aside], table_options = reading)
}

matrix_fit <- function(x, options, observations) {
  refuse_options(options, setdiff(reading_options, c("metadata", "observations")), "a data frame")
  observations <- check_choice(options[["observations"]] %||% observations, "observations", c("columns", "rows"))
  margin <- if (observations == "rows") 1 else 2
  row_names <- names_of_cells(dimnames(x)[[margin]], dim(x)[margin])
  feature_names <- names_of_genes(dimnames(x)[[3 - margin]], dim(x)[3 - margin])
  obs <- aligned_metadata(options[["metadata"]], row_names)
  new_fit(x, obs, row_names, feature_names, observations = observations)
}

# Columns of a query that the model does not read, such as IDs, must not be judged as features.
unused_columns <- function(query, result) {
  used <- spelled_like(names(query), result$features) %in% c(result$features, result[["aliases"]])
  if (!any(used)) {
    check_orientation(query, result$features)
    abort("The query has none of the model's features, which are ", listing(result$features), ".")
  }
  names(query)[!used]
}

# Python says whether a table that lacks the `absent` columns is transposed.
check_orientation <- function(x, absent) {
  if (length(absent) && length(x) && is_column(x[[1]])) {
    call_python("value", "pp._layout.check_orientation", list(as.data.frame(x)[1], as.list(absent)))
  }
}

matrix_query <- function(x, options, result) {
  features <- result$features
  query <- matrix_fit(x, options, if (features_side(x, result) == 1) "columns" else "rows")
  is_unnamed <- is.null(dimnames(x)[[if (query$observations == "rows") 2 else 1]])
  if (is_unnamed && !identical(spelled_like(query$feature_names, features), features)) {
    abort("The query's features have no names. Name them after the model's: ", listing(features, 4), ".")
  }
  query
}

features_side <- function(x, result) {
  unversioned <- function(names) sub("^(ENS\\w+)\\.\\d+$", "\\1", names)
  known <- unversioned(c(result$features, result[["aliases"]]))
  evidence <- vapply(list(rownames(x), colnames(x)), function(names) sum(unversioned(names) %in% known), 0)
  if (!any(evidence > 0)) evidence <- dim(x) == length(result$features)
  if (evidence[1] == evidence[2] && is.null(rownames(x))) {
    abort("The query has no names that tell its sides apart: say `observations = \"columns\"` or `\"rows\"`.")
  }
  which.max(evidence)
}

aligned_metadata <- function(metadata, row_names) {
  if (is.null(metadata)) {
    return(list())
  }
  if (!is.data.frame(metadata) || nrow(metadata) != length(row_names)) {
    abort("`metadata` must be a data frame with a row for each of the ", length(row_names), " observations.")
  }
  names <- if (is.character(attr(metadata, "row.names"))) row.names(metadata)
  as.list(metadata[order_by_name(names, row_names, "metadata"), , drop = FALSE])
}

# Which side of a matrix has one entry for each label.
side_with <- function(x, labels) {
  if (!is_given(labels)) {
    abort(
      "Without `label` or `metadata`, nothing tells the sides of a matrix apart. ",
      "Say `observations = \"columns\"`, as for genes by cells, or `\"rows\"`."
    )
  }
  n <- NROW(labels)
  if (!n %in% dim(x)) {
    abort(
      "A matrix needs `label` with a value for each of its ", ncol(x), " columns or ", nrow(x), " rows, ",
      "or `metadata` with a row for each. Got ", n, "."
    )
  }
  if (nrow(x) == ncol(x)) abort("The matrix is square: say whether `observations` are \"columns\" or \"rows\".")
  if (n == ncol(x)) "columns" else "rows"
}

refuse_options <- function(options, names, applies_to) {
  given <- intersect(names(options), names)
  if (length(given)) abort("`", given[1], "` applies only to ", applies_to, ".")
}
