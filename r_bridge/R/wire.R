# Values as nested lists of bytes. inst/python/tabcbm_bridge/wire.py is the other half, and says why.
# Saved objects hold these nodes, so their layout is part of the form that stored.R describes.

# Marks a value as already encoded.
wire <- function(node) structure(list(node), class = "tabcbm_wire")

# Encodes an argument: one value becomes a Python scalar, several a list.
encode <- function(value) {
  if (inherits(value, "tabcbm_wire")) {
    value[[1]]
  } else if (is.null(value)) {
    list(type = "none")
  } else if (is.data.frame(value) || inherits(value, c("DataFrame", "matrix"))) {
    encode_frame(value)
  } else if (is.list(value) || inherits(value, "List")) {
    encode_list(as.list(value))
  } else if (is.atomic(value)) {
    list(type = if (length(value) == 1) "scalar" else "vector", value = encode_column(as_argument(value)))
  } else {
    abort("An object of class ", class(value)[1], " cannot be passed to Python.")
  }
}

# R users write 10, where Python wants 10L.
as_argument <- function(value) {
  if (is.factor(value)) {
    return(as.character(value))
  }
  is_whole <- is.double(value) && !is.object(value) && isTRUE(all(value == trunc(value) & abs(value) < 2^31))
  if (is_whole) as.integer(value) else value
}

encode_list <- function(value) {
  values <- unname(lapply(value, encode))
  if (length(value) && is.null(names(value))) {
    return(list(type = "list", values = values))
  }
  list(type = "dict", names = encode_text(as.character(names(value))), values = values)
}

encode_frame <- function(value) {
  columns <- as.list(if (is.matrix(value)) as.data.frame(value) else value)
  encode_table(columns, given_row_names(value))
}

# Automatic row names are no names, so Python takes such rows in order.
given_row_names <- function(value) if (!is.data.frame(value) || .row_names_info(value) > 0) rownames(value)

encode_table <- function(columns, index) {
  unusable <- names(columns)[!vapply(columns, is_column, NA)]
  if (length(unusable)) {
    abort("Each column must hold one plain value in each row, but these do not: ", listing(unusable), ".")
  }
  list(
    type = "table",
    names = encode_text(as.character(names(columns))),
    values = unname(lapply(columns, encode_column)),
    index = if (is.null(index)) encode(NULL) else encode_text(index)
  )
}

# scale() leaves matrices of one column.
is_column <- function(value) {
  is_plain <- typeof(value) %in% c("logical", "integer", "double", "character")
  inherits(value, "POSIXlt") || (is_plain && NCOL(value) == 1)
}

encode_column <- function(value) {
  if (is.factor(value)) {
    value <- factor(value, setdiff(levels(value), NA))
    codes <- replace(as.integer(value) - 1L, is.na(value), -1L)
    list(type = "factor", codes = encode_array(codes), levels = encode_text(levels(value)))
  } else if (is.character(value)) {
    encode_text(value)
  } else if (inherits(value, c("Date", "POSIXt"))) {
    list(type = "time", seconds = encode_array(as.double(as.POSIXct(value))))
  } else if (is.double(value)) {
    encode_array(as_quantity(value))
  } else {
    node <- encode_array(replace(as.vector(value), is.na(value), FALSE))
    c(node, if (anyNA(value)) list(missing = as.raw(is.na(value))))
  }
}

as_quantity <- function(value) {
  # Without its package, the bits of such an integer would be read as a fraction near 0.
  if (inherits(value, "integer64")) needs("bit64")
  # A difftime may change its unit between a reference and a query.
  if (inherits(value, "difftime")) as.double(value, units = "days") else as.double(value)
}

encode_text <- function(value) {
  value <- as.vector(value)
  # Unmarked UTF-8 is left alone: in the C locale, enc2utf8() would escape it.
  foreign <- Encoding(value) == "latin1" | !validUTF8(value)
  value[foreign] <- enc2utf8(value[foreign])
  bytes <- writeBin(value, raw(), useBytes = TRUE)
  list(type = "text", shape = length(value), bytes = bytes, missing = as.raw(is.na(value)))
}

# Integers and logicals must have no NA.
encode_array <- function(value, shape = length(value), size = NULL, order = "F") {
  size <- size %||% c(double = 8, integer = 4, logical = 1)[[typeof(value)]]
  dtype <- paste0(c(double = "<f", integer = "<i", logical = "|b")[[typeof(value)]], size)
  # R's NA is a signalling NaN, about which NumPy warns.
  if (is.double(value) && anyNA(value)) value[is.na(value)] <- NaN
  bytes <- writeBin(as.vector(value), raw(), size = size, endian = "little")
  list(type = "array", dtype = dtype, shape = shape, bytes = bytes, order = order)
}

# The one transposition: R's genes x cells, column by column, is Python's cells x genes, row by row.
encode_values <- function(values) {
  if (is.matrix(values) || inherits(values, "denseMatrix")) {
    if (is.matrix(values) && !is.numeric(values) && !is.logical(values)) {
      abort("The matrix holds ", typeof(values), " values, not numbers. For a table, pass a data frame.")
    }
    return(encode_array(as.double(as.matrix(values)), rev(dim(values)), order = "C"))
  }
  values <- as_sparse(values)
  list(
    type = "sparse", shape = rev(dim(values)),
    data = encode_array(values@x, size = 4), indices = encode_array(values@i), indptr = encode_array(values@p)
  )
}

as_sparse <- function(values) {
  if (!is_matrix(values)) values <- methods::as(values, "dgCMatrix") # DelayedArray, BPCells
  methods::as(methods::as(methods::as(values, "dMatrix"), "generalMatrix"), "CsparseMatrix")
}

decode <- function(node) {
  switch(node$type,
    none = NULL,
    scalar = decode(node$value),
    list = lapply(node$values, decode),
    dict = stats::setNames(lapply(node$values, decode), decode(node$names)),
    table = decode_table(node),
    factor = {
      levels <- decode(node$levels)
      factor(decode(node$codes) + 1L, seq_along(levels), levels)
    },
    sparse = Matrix::sparseMatrix(
      i = decode(node$indices), p = decode(node$indptr), x = decode(node$data),
      dims = rev(unlist(node$shape)), index1 = FALSE
    ),
    decode_array(node)
  )
}

decode_table <- function(node) {
  index <- decode(node$index)
  columns <- stats::setNames(lapply(node$values, decode), decode(node$names))
  table <- list2DF(columns, nrow = if (length(columns)) 0L else length(index))
  if (is.character(index)) row.names(table) <- make.unique(index)
  table
}

decode_array <- function(node) {
  shape <- unlist(node$shape)
  if (node$type == "text") {
    values <- readBin(node$bytes, "character", prod(shape))
    Encoding(values) <- "UTF-8"
  } else {
    values <- read_numbers(node$bytes, substr(node$dtype, 2, 2), as.integer(substring(node$dtype, 3)))
  }
  values[as.logical(node$missing)] <- NA
  if (length(shape) > 1) dim(values) <- shape
  values
}

read_numbers <- function(bytes, kind, size) {
  read <- function(what, size, signed = TRUE) readBin(bytes, what, length(bytes) / size, size, signed, "little")
  if (kind == "f") {
    values <- read("double", size)
    return(if (anyNA(values)) replace(values, is.na(values), NA) else values)
  }
  if (kind == "b") {
    return(as.logical(bytes))
  }
  if (size < 4 || (size == 4 && kind == "i")) {
    return(read("integer", size, kind == "i"))
  }
  # R has no such integers, so they are put together from 16 bits at a time.
  words <- matrix(read("integer", 2, FALSE), size / 2)
  if (kind == "i") words[4, ] <- words[4, ] - 65536L * (words[4, ] > 32767L)
  as_argument(colSums(words * 65536^(seq_len(size / 2) - 1)))
}
