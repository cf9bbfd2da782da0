# Read the layers of a Seurat assay. Seurat 5 may keep one layer in parts, such as counts.A and counts.B, each with
# cells and genes of its own.

# In the order of preference.
default_layers <- c("counts", "data")
# From the list that Read10X() returns, CreateSeuratObject() makes a part for each type of feature.
gene_parts <- "Gene Expression"

# Checks or makes the choice of a layer. It must hold each of the `cells` once.
pick_seurat_layer <- function(assay, asked, cells) {
  present <- seurat_layers(assay)
  layer <- pick_layer(asked, "layer", present, default_layers)
  if (is.null(asked) && layer == "counts" && "data" %in% present) {
    if (!holds_all(assay, "counts", cells) && holds_all(assay, "data", cells)) {
      message("Some cells have no counts, so the layer 'data' is read.")
      layer <- "data"
    }
  }
  if (anyDuplicated(part_cells(assay, layer_parts(assay, layer)))) {
    parts <- layer_parts(assay, layer)
    abort("The layers ", listing(parts), " share cells. Choose one, as in `layer = \"", parts[1], "\"`.")
  }
  if (!holds_all(assay, layer, cells)) refuse_missing_cells(assay, layer, cells)
  layer
}

holds_all <- function(assay, layer, cells) n_cells_in(assay, layer) >= length(cells)

n_cells_in <- function(assay, layer) {
  if (inherits(assay, "Assay")) ncol(assay) else length(unique(part_cells(assay, layer_parts(assay, layer))))
}

refuse_missing_cells <- function(assay, layer, cells) {
  complete <- Filter(function(one) holds_all(assay, one, cells), intersect(default_layers, seurat_layers(assay)))
  in_either <- part_cells(assay, c(layer_parts(assay, "counts"), layer_parts(assay, "data")))
  advice <- if (length(complete)) {
    paste0("Pass `layer = \"", complete[1], "\"`")
  } else if (all(cells %in% in_either)) {
    "Some cells have only counts and others only normalised data. Call `Seurat::NormalizeData()` first"
  } else {
    "Name another in `assay` or `layer`"
  }
  abort(
    "Layer ", listing(layer), " has ", n_cells_in(assay, layer), " of the ", length(cells), " cells. ", advice,
    ", or subset the object to the layer's cells."
  )
}

# The layers that hold values. One in parts also goes by their common name.
seurat_layers <- function(assay) {
  if (inherits(assay, "Assay")) {
    slots <- c("counts", "data", "scale.data")
    return(slots[vapply(slots, function(name) all(dim(methods::slot(assay, name)) > 0), NA)])
  }
  layers <- seurat_5("Layers")(assay)
  unique(c(sub("^(counts|data|scale\\.data)\\..*", "\\1", layers), layers))
}

# The names of the parts that make up a layer. An assay of Seurat 4 has none.
layer_parts <- function(assay, layer) {
  if (inherits(assay, "Assay")) {
    return(character())
  }
  layers <- seurat_5("Layers")(assay)
  parts <- layers[layers == layer | startsWith(layers, paste0(layer, "."))]
  # Beside a whole `counts`, a layer such as counts.raw is another version of it.
  if (layer %in% parts && anyDuplicated(part_cells(assay, parts))) {
    return(layer)
  }
  of_genes <- grepl(gene_parts, parts, fixed = TRUE)
  if (any(of_genes) && anyDuplicated(part_cells(assay, parts))) parts <- without_other_types(assay, parts, of_genes)
  parts
}

# A sample without antibodies has one part, which is not named after its type.
without_other_types <- function(assay, parts, of_genes) {
  typed_cells <- part_cells(assay, parts[of_genes])
  is_apart <- vapply(parts, function(part) !any(part_cells(assay, part) %in% typed_cells), NA)
  parts[of_genes | is_apart]
}

part_cells <- function(assay, parts) unlist(lapply(parts, function(part) assay@cells[[part]]))

# For each of the assay's genes, whether some parts of the layer have it and others do not.
is_partly_measured <- function(assay, layer) {
  parts <- layer_parts(assay, layer)
  genes <- unlist(lapply(parts, function(part) assay@features[[part]]))
  n_parts <- tabulate(match(genes, rownames(assay)), nrow(assay))
  n_parts > 0 & n_parts < length(parts)
}

# Genes x cells.
seurat_layer <- function(assay, layer) {
  if (inherits(assay, "Assay")) {
    return(methods::slot(assay, layer))
  }
  parts <- layer_parts(assay, layer)
  if (!identical(parts, layer) && any(grepl(gene_parts, parts, fixed = TRUE))) {
    message("Reading the genes in ", listing(parts), ". Name a layer in `layer` for other features.")
  }
  if (length(parts) == 1) read_part(parts, assay) else joined_parts(assay, layer)
}

# LayerData() would search for the name as a pattern, and a part with one cell may be a vector.
read_part <- function(part, assay) {
  values <- assay@layers[[part]]
  names <- list(assay@features[[part]], assay@cells[[part]])
  if (is.null(dim(values))) dim(values) <- lengths(names)
  `dimnames<-`(values, names)
}

# A gene that a part lacks gets zeros there, which is why `feature_is_filtered` marks it for Python.
joined_parts <- function(assay, layer) {
  parts <- layer_parts(assay, layer)
  matrices <- lapply(lapply(parts, read_part, assay), as_sparse)
  genes <- intersect(rownames(assay), unlist(lapply(matrices, rownames)))
  report_unmeasured(parts, sum(is_partly_measured(assay, layer)), length(genes))
  cells <- colnames(assay)
  collect <- function(entries) unlist(lapply(matrices, entries))
  Matrix::sparseMatrix(
    i = collect(function(one) match(rownames(one), genes)[one@i + 1L]),
    j = collect(function(one) rep(match(colnames(one), cells), diff(one@p))),
    x = collect(function(one) one@x),
    dims = c(length(genes), length(cells)), dimnames = list(genes, cells)
  )
}

report_unmeasured <- function(parts, n_unmeasured, n_genes) {
  if (n_unmeasured == n_genes) {
    abort("No gene is in all of the layers ", listing(parts), ". Name the genes alike, and merge the objects again.")
  }
  if (n_unmeasured) {
    message(
      n_unmeasured, " of the ", n_genes, " genes are missing from some of the layers ", listing(parts),
      ". They count as not measured, and are left out."
    )
  }
}

# With `::`, R CMD check would miss these functions in SeuratObject 4.
seurat_5 <- function(name) getExportedValue("SeuratObject", name)
