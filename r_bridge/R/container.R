# Each kind of object that can hold a result has a list of the same functions:
#
#   source(x, assay, layer)   checks and completes the choice of a matrix
#   values(x, source)         that matrix, genes x cells
#   gene_names(x, source), gene_metadata(x, source), cell_names(x)
#   get(x, slot, source)      a named list of all that is in a slot
#   set(x, slot, name, value, source)   writes one entry, or with NULL removes it
#   clashes(x, key)           parts outside those slots that a result under this key would hide
#
# The slots have AnnData's names: obs (cell metadata), obsm (matrices by cell), varm (matrices by gene), and
# uns (the rest).
container <- function(x, name = "x", also = "") {
  if (inherits(x, "Seurat")) {
    needs("SeuratObject")
    seurat_container
  } else if (inherits(x, "SingleCellExperiment")) {
    needs("SingleCellExperiment")
    sce_container
  } else if (inherits(x, "tabcbm_fit")) {
    plain_container
  } else {
    kinds <- paste0(also, "a Seurat object, a SingleCellExperiment or a tabcbm_fit")
    abort("`", name, "` must be ", kinds, ", not ", class(x)[1], ".")
  }
}

# Raw counts if there are any, since Python then normalises a query and its reference alike.
pick_layer <- function(asked, name, present, preferred) {
  check_choice(asked %||% c(intersect(preferred, present), present, "counts")[1], name, present)
}

names_of_cells <- function(names, n) names %||% as.character(seq_len(n))

names_of_genes <- function(names, n) names %||% row_numbers(n)

# AnnData's names for features that have none. Python takes them for no gene's name.
row_numbers <- function(n) as.character(seq_len(n) - 1L)
