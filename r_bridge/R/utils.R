`%||%` <- function(x, y) if (is.null(x)) y else x

abort <- function(...) stop(errorCondition(paste0(...), class = "tabcbm_error"))

listing <- function(values, most = 12) {
  if (!length(values)) {
    return("none")
  }
  more <- if (length(values) > most) paste(" and", length(values) - most, "more")
  paste0(toString(sQuote(utils::head(values, most), FALSE)), more)
}

needs <- function(package) {
  if (!requireNamespace(package, quietly = TRUE)) abort("This needs the R package ", package, ". Install it.")
}

check_string <- function(value, name) {
  if (!is.character(value) || length(value) != 1 || is.na(value) || !nzchar(value)) {
    abort("`", name, "` must be one string, not ", deparse(value, nlines = 1), ".")
  }
  value
}

check_choice <- function(value, name, options) {
  if (!check_string(value, name) %in% options) {
    abort("`", name, "` must be one of ", listing(options, 30), ", not ", listing(value), ".")
  }
  value
}

# Checks positions that count from 1.
check_positions <- function(value, name, n) {
  if (!is.numeric(value) || anyNA(value) || any(value != trunc(value) | value < 1 | value > n)) {
    abort("`", name, "` must be whole numbers from 1 to ", n, ", not ", deparse(value, nlines = 1), ".")
  }
  value
}
