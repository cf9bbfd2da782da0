# Send an object to Python as an AnnData, and write back what Python changed.

# `values = FALSE` leaves out the matrix and `embeddings = FALSE` other tools' reductions, to save copying.
# `label` are the label's columns, and `features` the names of a model that the genes must match.
as_anndata <- function(x, key, source, values = TRUE, embeddings = FALSE, label = NULL, features = NULL) {
  box <- container(x)
  result <- find_result(x, key)
  cells <- box$cell_names(x)
  obs <- python_obs(box$get(x, "obs"), key, result, label %||% result$params$label_key)
  parts <- list(obsm = python_obsm(box$get(x, "obsm"), key, cells, embeddings), uns = list(), varm = list())
  if (!is.null(result)) parts$uns[[key]] <- wire(result$python)
  genes <- box$gene_names(x, source)
  if (inherits(x, "tabcbm_fit") && is.data.frame(x$data)) {
    parts$table <- wire(encode_table(c(as.list(x$data), obs), cells))
    parts$table_options <- c(x$table_options, if (length(obs)) list(obs_keys = names(obs)))
  } else {
    var <- Filter(is_column, box$gene_metadata(x, source))
    if (values) {
      matrix <- box$values(x, source)
      parts$X <- wire(encode_values(matrix))
      # A Seurat layer may have only some of its assay's genes.
      if (inherits(x, "Seurat")) {
        var <- lapply(var, `[`, match(rownames(matrix), genes))
        genes <- rownames(matrix)
      }
    }
    parts$obs <- wire(encode_table(obs, cells))
    parts$var <- wire(encode_table(var, spelled_like(genes, features %||% result$features)))
  }
  for (name in intersect(result$gene_slots, names(box$get(x, "varm")))) {
    parts$varm[[name]] <- python_matrix(by_gene(box$get(x, "varm")[[name]], genes))
  }
  wire(list(type = "anndata", parts = encode(parts)))
}

# For functions that read nothing but the model.
model_only <- function(result, key) {
  none <- wire(encode_table(list(), character()))
  uns <- stats::setNames(list(wire(result$python)), key)
  parts <- list(obs = none, var = none, obsm = list(), varm = list(), uns = uns)
  wire(list(type = "anndata", parts = encode(parts)))
}

python_obs <- function(obs, key, result, label) {
  obs <- Filter(is_column, obs)
  obs <- obs[!duplicated(names(obs))]
  # Otherwise the classes would be True and False.
  for (name in intersect(label, names(Filter(is.logical, obs)))) obs[[name]] <- factor(obs[[name]])
  # Seurat drops unused levels, and store_changes() adds some.
  for (name in intersect(paste0(key, c("_pred", "_intervened")), names(Filter(Negate(is.numeric), obs)))) {
    obs[[name]] <- factor(obs[[name]], union(result$classes, as.character(unique(obs[[name]]))))
  }
  obs
}

python_obsm <- function(obsm, key, cells, embeddings) {
  is_own <- startsWith(as.character(names(obsm)), paste0(key, "_"))
  sent <- lapply(obsm[is_own], python_matrix)
  if (embeddings) {
    others <- obsm[!is_own]
    sent[embedding_key(names(others))] <- lapply(others, python_matrix)
  }
  if (key %in% names(obsm) && are_scores(obsm[[key]])) sent[[paste0("X_", key)]] <- python_matrix(obsm[[key]])
  # The truth of a simulation.
  if (key != "concepts" && !is.null(colnames(obsm[["concepts"]]))) {
    sent$concepts <- wire(encode_table(as.list(as.data.frame(obsm[["concepts"]])), cells))
  }
  sent
}

embedding_key <- function(name) sprintf("X_%s", tolower(sub("^X_", "", name)))

python_matrix <- function(value) wire(encode_array(as.double(as.matrix(value)), dim(value), size = 4))

# Seurat does not subset `misc` with the genes.
by_gene <- function(matrix, genes) {
  if (is.null(rownames(matrix)) || identical(rownames(matrix), genes)) {
    return(matrix)
  }
  rows <- match(genes, rownames(matrix))
  matrix <- matrix[rows, , drop = FALSE]
  matrix[is.na(rows), ] <- 0
  `rownames<-`(matrix, genes)
}

seurat_spelling <- function(genes) chartr("_|", "--", genes)

# Lets a model from elsewhere match the genes of a Seurat object, and the reverse.
spelled_like <- function(genes, features) {
  # The first release named features without names in this way.
  if (identical(genes, row_numbers(length(genes))) && identical(features, sprintf("feature_%d", seq_along(genes)))) {
    return(features)
  }
  spare <- setdiff(as.character(features), genes)
  twin <- spare[match(seurat_spelling(genes), seurat_spelling(spare))]
  ifelse(genes %in% features | is.na(twin), genes, twin)
}

# Calls a function that writes to its AnnData, and returns `x` with the same changes.
update_object <- function(x, key, source, name, args = list(), options = list(), ...) {
  adata <- as_anndata(x, key, source, ...)
  store_changes(x, key, source, entries(call_python("update", name, c(list(adata), args), options, key = key)))
}

store_changes <- function(x, key, source, changes) {
  box <- container(x)
  result <- decode(changes$readable)
  genes <- decode(changes$gene_names)
  own_names <- box$gene_names(x, source)
  genes <- if (inherits(x, "Seurat")) spelled_like(genes, own_names) else own_names
  varm <- decode(changes$varm)
  for (name in names(varm)) {
    x <- box$set(x, "varm", name, with_names(varm[[name]], genes, score_names(result)), source)
  }
  obsm <- decode(changes$obsm)
  for (name in names(obsm)) {
    is_scores <- name == paste0("X_", key)
    columns <- if (endsWith(name, "_proba") && !is_scores) result$classes else score_names(result)
    values <- with_names(obsm[[name]], box$cell_names(x), columns)
    x <- box$set(x, "obsm", if (is_scores) key else name, values, source)
  }
  obs <- decode(changes$obs)
  label <- if (length(result$params$label_key) == 1) box$get(x, "obs")[[result$params$label_key]]
  for (name in names(obs)) x <- box$set(x, "obs", name, comparable(obs[[name]], label), source)
  gene_slots <- names(Filter(Negate(is.null), varm))
  box$set(x, "uns", key, new_result(result, source, gene_slots, changes$python), source)
}

score_names <- function(result) (result[["concepts"]] %||% result$table)$name

with_names <- function(matrix, rows, columns) {
  if (!is.null(matrix)) `dimnames<-`(matrix, list(rows, if (length(columns) == ncol(matrix)) columns))
}

# The label of a cell that shows none of the classes.
unassigned <- "Unassigned"

# R refuses `predicted == label` for factors with different levels.
comparable <- function(column, label) {
  if (is.factor(column) && unassigned %in% setdiff(levels(column), column)) {
    column <- factor(column, setdiff(levels(column), unassigned))
  }
  if (!is.factor(column) || !all(levels(column) %in% levels(label))) {
    return(column)
  }
  factor(column, levels(label), ordered = is.ordered(label))
}
