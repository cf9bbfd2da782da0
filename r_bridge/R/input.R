# Read the arguments that several functions share.

dots <- function(...) {
  options <- list(...)
  if (length(options) && (is.null(names(options)) || !all(nzchar(names(options))))) {
    abort("Options in `...` need names, as in `n_concepts = 10`.")
  }
  if (anyDuplicated(names(options))) {
    abort("These options are given twice: ", listing(names(options)[duplicated(names(options))]), ".")
  }
  options
}

without <- function(options, names) options[!names(options) %in% names]

# Python's name for the seed works too.
with_seed <- function(options, seed) if ("rng" %in% names(options)) options else c(options, list(rng = seed))

# The arguments of a function that trains: a container, the label's columns, the matrix and the options.
# A vector of labels is `added` as a column to the container, which was `given` without it.
training_input <- function(x, label, options, assay, layer, key) {
  if (is.null(label)) {
    label <- options[["label_key"]]
    options <- without(options, "label_key")
  }
  if (!is.null(label) && (!is.atomic(label) || NCOL(label) != 1)) {
    abort("`label` must be names of columns, a vector of labels or FALSE, not a ", class(label)[1], ".")
  }
  if (is.data.frame(x)) {
    label <- table_label(x, label)
    x <- table_fit(x, options, if (names_columns(label, nrow(x), names(x))) label)
  } else if (is_matrix(x)) {
    x <- matrix_fit(x, options, side_with(x, options[["metadata"]] %||% label))
    if (length(unique(label)) > 1) check_label_is_no_feature(x, label)
  } else {
    container(x, also = "a data frame, a matrix, ")
    refuse_options(options, reading_options, "a data frame or a matrix")
  }
  box <- container(x)
  source <- box$source(x, assay, layer)
  cells <- box$cell_names(x)
  input <- list(x = x, given = x, label = label, source = source)
  if (is_given(label) && !names_columns(label, length(cells), names(box$get(x, "obs")))) {
    input$label <- input$added <- paste0(key, "_label")
    input$x <- box$set(x, "obs", input$added, label_values(label, cells), source)
  }
  c(input, list(options = python_options(x, without(options, reading_options))))
}

# NULL leaves the choice of a column to Python, and FALSE asks for none.
is_given <- function(label) !is.null(label) && !isFALSE(label)

names_columns <- function(label, n, columns) {
  is.character(label) && (all(label %in% columns) || (length(label) != n && length(label) < 10))
}

# With `run_tabcbm(df, df$outcome)`, the outcome must not stay among the features.
table_label <- function(x, label) {
  # A forgotten outcome would become a feature, so a table has no default.
  if (is.null(label)) {
    abort("Give `label`: one of the columns ", listing(names(x), 30), ". `run_tabcbm(x, FALSE)` fits without one.")
  }
  if (isFALSE(label)) {
    return(label)
  }
  if (names_columns(label, nrow(x), names(x))) {
    check_orientation(x, setdiff(label, names(x)))
    for (name in label) check_choice(name, "label", names(x))
    return(label)
  }
  if (length(label) != nrow(x) && length(label) %in% c(ncol(x), sum(vapply(x, is.numeric, NA)))) {
    abort(
      "The table seems transposed: `label` has a value for each of its columns, not for each row. ",
      "Pass its numbers as a matrix, with the features as row names."
    )
  }
  same <- columns_holding(x, label)
  if (length(same) && !identical(x[[same[1]]], label)) {
    abort("`label` is a recoding of column ", listing(same[1]), ". Replace that column, and give its name.")
  }
  if (length(same)) same[1] else label
}

# The names of the columns that are the label, or a recoding of it.
columns_holding <- function(columns, label) {
  kinds <- function(values) replace(match(values, unique(values)), is.na(label), NA)
  is_recoding <- length(unique(label)) < length(label) / 2
  holds_label <- function(column) {
    is_column(column) && length(column) == length(label) &&
      (identical(column, label) || (is_recoding && identical(kinds(column), kinds(label))))
  }
  names(columns)[vapply(columns, holds_label, NA)]
}

# A wider matrix holds expression, and would take long to search.
most_table_features <- 1000

# data.matrix() turns the label's column into numbers like any other.
check_label_is_no_feature <- function(fit, label) {
  if (!is.matrix(fit$data) || length(fit$feature_names) > most_table_features) {
    return()
  }
  features <- asplit(unname(fit$data), if (fit$observations == "rows") 2 else 1)
  same <- columns_holding(stats::setNames(lapply(features, as.vector), fit$feature_names), unname(label))
  if (length(same)) abort("The feature ", listing(same[1]), " is `label`, or a recoding of it. Remove it.")
}

label_values <- function(label, cells) {
  if (length(label) != length(cells)) {
    abort("`label` must name columns, or have ", length(cells), " values. It has ", length(label), ".")
  }
  unname(label[order_by_name(names(label), cells, "label")])
}

# Indexes values that have these `names` in the order of the `cells`. Names of something else leave them as they are.
order_by_name <- function(names, cells, argument) {
  if (is.null(names) || anyDuplicated(cells) || anyDuplicated(names)) {
    return(seq_along(cells))
  }
  positions <- match(cells, names)
  if (!anyNA(positions)) {
    return(positions)
  }
  # Numbers may be left from another table's rows.
  is_misplaced <- !is.na(positions) & positions != seq_along(cells) & !grepl("^\\d+$", cells)
  if (any(is_misplaced)) {
    abort(
      "`", argument, "` names the observations in another order, and lacks ", listing(cells[is.na(positions)], 3),
      ". Give it the same names as the data."
    )
  }
  seq_along(cells)
}

# Says in Python's terms what options mean in R's.
python_options <- function(x, options) {
  box <- container(x)
  obsm <- box$get(x, "obsm")
  for (name in names(Filter(Negate(is.null), options))) {
    value <- options[[name]]
    options[[name]] <- if (name %in% c("known_concepts", "align_to", "given", "programs", "values", "truth")) {
      by_cell(value, name, obsm, length(box$cell_names(x)))
    } else if (name %in% c("basis", "use_rep") && !identical(value, "scores")) {
      chosen <- names(obsm)[embedding_key(names(obsm)) == embedding_key(check_string(value, name))]
      embedding_key(check_choice(c(chosen, value)[1], name, names(obsm)))
    } else if (name %in% c("control", "reference")) {
      as_level(value)
    } else if (name == "config" && is.atomic(value)) {
      as.list(value)
    } else {
      value
    }
  }
  options
}

# The name of a reduction stands for its matrix.
by_cell <- function(value, name, obsm, n) {
  if (is.character(value) && length(value) == 1 && value %in% names(obsm)) {
    return(as.matrix(obsm[[value]]))
  }
  if (!is.null(dim(value)) && is.null(given_row_names(value)) && nrow(value) != n) {
    abort("`", name, "` has ", nrow(value), " rows for ", n, " cells. Name its rows after their cells.")
  }
  value
}

# Positions count from 1 here and from 0 in Python. Names and logicals pass as they are.
from_zero <- function(value, name, n) if (is.numeric(value)) check_positions(value, name, n) - 1 else value
