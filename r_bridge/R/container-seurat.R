seurat_container <- list(
  source = function(x, assay, layer) {
    assay <- check_choice(assay %||% SeuratObject::DefaultAssay(x), "assay", names(x@assays))
    list(assay = assay, layer = pick_seurat_layer(x[[assay]], layer, colnames(x)))
  },
  values = function(x, source) {
    values <- seurat_layer(x[[source$assay]], source$layer)
    # Seurat 4 went by position. Its assays may repeat a cell's name, which its metadata then numbers.
    columns <- match(colnames(x), colnames(values))
    if (identical(colnames(x), colnames(values)) || all(columns == seq_along(columns), na.rm = TRUE)) {
      return(values)
    }
    if (anyNA(columns)) abort("The cells of the metadata and of assay ", listing(source$assay), " differ.")
    values[, columns, drop = FALSE]
  },
  cell_names = function(x) colnames(x),
  gene_names = function(x, source) rownames(x[[source$assay]]),
  gene_metadata = function(x, source) {
    columns <- as.list(x[[source$assay]][[]])
    unmeasured <- is_partly_measured(x[[source$assay]], source$layer)
    # Merging leaves NA where an object lacked the gene or the column.
    marked <- as.logical(columns[["feature_is_filtered"]] %||% FALSE) %in% TRUE
    if (any(unmeasured)) columns[["feature_is_filtered"]] <- unmeasured | marked
    columns
  },
  get = function(x, slot, source) {
    switch(slot,
      obs = c(as.list(x[[]]), list(ident = unname(SeuratObject::Idents(x)))),
      obsm = lapply(x@reductions, reduction_matrix, colnames(x)),
      varm = Filter(function(one) is.matrix(one) && !is.null(rownames(one)), x@misc),
      uns = x@misc
    )
  },
  set = function(x, slot, name, value, source) {
    switch(slot,
      obs = x@meta.data[[name]] <- value,
      obsm = x@reductions[[name]] <- if (!is.null(value)) as_reduction(x, name, value, source),
      x@misc[[name]] <- value
    )
    x
  },
  # Seurat finds an assay, a graph or a reduction by its name alone, and a column such as PC_1 by its key.
  clashes = function(x, key) {
    keys <- SeuratObject::Key(x)
    same_key <- setdiff(names(keys)[keys == reduction_key(key)], key)
    c(intersect(key, setdiff(names(x), names(x@reductions))), same_key)
  }
)

# Seurat wants columns named by the key and a number, so their real names go in `misc`.
as_reduction <- function(x, name, value, source) {
  key <- reduction_key(name)
  keyed <- function(matrix) `colnames<-`(matrix, paste0(key, seq_len(ncol(matrix))))
  loadings <- x@misc[[paste0(name, "_loadings")]]
  SeuratObject::CreateDimReducObject(
    embeddings = keyed(value), loadings = if (is.matrix(loadings)) keyed(loadings) else methods::new("matrix"),
    assay = source$assay, key = key, global = TRUE, misc = list(names = colnames(value))
  )
}

reduction_key <- function(name) paste0(sub("^(?![A-Za-z])", "X", gsub("[^A-Za-z0-9]", "", name), perl = TRUE), "_")

reduction_matrix <- function(reduction, cells) {
  values <- SeuratObject::Embeddings(reduction)
  if (!identical(rownames(values), cells)) values <- values[match(cells, rownames(values)), , drop = FALSE]
  if (length(reduction@misc[["names"]]) == ncol(values)) colnames(values) <- reduction@misc[["names"]]
  values
}
