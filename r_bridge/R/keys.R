# A result may replace only an earlier one under the same key.

# What a result can write beside the reduction and the entry that are named by its key.
slot_suffixes <- list(
  obs = c("pred", "confidence", "novelty", "split", "fit", "intervened", "intervened_confidence"),
  obsm = c("activity", "proba", "intervened_proba"),
  varm = c("masks", "loadings", "frequency", "weights")
)
# How the identifiers in the column `<key>_fit` begin.
id_pattern <- "^(fit|proposals)-"

# `argument` is the one to blame. `columns` are further columns of the metadata that the caller will write.
check_key_is_free <- function(x, key, source, argument, columns = NULL) {
  held <- c(foreign_slots(x, key, source, columns), container(x)$clashes(x, key))
  if (length(held)) {
    abort(
      "`", argument, "`: the object already holds something else named ", listing(unique(held)),
      ". Choose another name, as in `", argument, " = \"", unused_key(x, key), "\"`."
    )
  }
}

foreign_slots <- function(x, key, source, columns) {
  box <- container(x)
  names_in <- function(slot) names(box$get(x, slot))
  own_names <- function(slot) paste0(key, "_", slot_suffixes[[slot]])
  reduction <- box$get(x, "obsm")[[key]]
  # Another tool may have taken the reduction's name since the fit.
  if (!is.null(reduction) && !are_scores(reduction)) {
    return(key)
  }
  # No other tool uses the package's own name.
  if (key == "tabcbm" || !is.null(find_result(x, key)) || is_marked(x, key)) {
    return(character())
  }
  by_gene <- c(names_in("varm"), names_in("uns"), names(box$gene_metadata(x, source)))
  c(
    intersect(c(key, own_names("obsm")), names_in("obsm")),
    intersect(key, names_in("uns")),
    intersect(c(own_names("obs"), columns), names_in("obs")),
    intersect(own_names("varm"), by_gene)
  )
}

are_scores <- function(reduction) all(reduction >= 0 & reduction <= 1, na.rm = TRUE)

# Merging drops a result, but keeps its columns.
is_marked <- function(x, key) any(grepl(id_pattern, unique(container(x)$get(x, "obs")[[paste0(key, "_fit")]])))

# The key with the first number that begins no name in the object.
unused_key <- function(x, key) {
  box <- container(x)
  taken <- as.character(unlist(lapply(c(names(slot_suffixes), "uns"), function(slot) names(box$get(x, slot)))))
  number <- 2
  while (any(startsWith(taken, paste0(key, number)))) number <- number + 1
  paste0(key, number)
}
