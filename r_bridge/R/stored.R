# The form in which a result lives in a user's object, and so in files from saveRDS().
#
# Every later release must read it. Raise the version for any change that an earlier release would misread:
# to the entries of a result, to the fields of a tabcbm_fit, or to the nodes of wire.R, which `python` holds.
# Then go on reading the earlier forms, and add fixtures to tests/testthat/fixtures.
r_format_version <- 1L

# `readable` is what R shows without Python. `python` is Python's own copy, still encoded, with its own version.
new_result <- function(readable, source, gene_slots, python) {
  kept <- list(source = source, gene_slots = gene_slots, python = python, r_format_version = r_format_version)
  structure(c(readable, kept), class = "tabcbm_result")
}

check_version <- function(result) {
  # The first release wrote no version.
  version <- result[["r_format_version"]] %||% 1L
  if (version > r_format_version) {
    abort(
      "The result was stored in version ", version, " of the R package's format, and this release reads up to ",
      r_format_version, ". Upgrade the R package tabcbm and the Python package tabcbm-sc."
    )
  }
  result
}
