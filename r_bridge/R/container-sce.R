sce_container <- list(
  source = function(x, assay, layer) {
    present <- SummarizedExperiment::assayNames(x)
    if (is.null(present) && is.null(assay %||% layer)) {
      return(list(assay = 1))
    }
    list(assay = pick_layer(assay %||% layer, "assay", present, c("counts", "logcounts")))
  },
  values = function(x, source) SummarizedExperiment::assay(x, source$assay, withDimnames = FALSE),
  cell_names = function(x) names_of_cells(colnames(x), ncol(x)),
  gene_names = function(x, source) names_of_genes(rownames(x), nrow(x)),
  gene_metadata = function(x, source) plain_columns(SummarizedExperiment::rowData(x)),
  get = function(x, slot, source) {
    switch(slot,
      obs = plain_columns(SummarizedExperiment::colData(x)),
      obsm = as.list(SingleCellExperiment::reducedDims(with_known_seqinfo(x))),
      # Renaming the genes leaves these matrices' own row names behind.
      varm = lapply(Filter(is.matrix, as.list(SummarizedExperiment::rowData(x))), `rownames<-`, rownames(x)),
      uns = S4Vectors::metadata(x)
    )
  },
  set = function(x, slot, name, value, source) {
    x <- with_known_seqinfo(x)
    switch(slot,
      obs = SummarizedExperiment::colData(x)[[name]] <- value,
      obsm = {
        if (!is.null(value)) rownames(value) <- colnames(x)
        SingleCellExperiment::reducedDim(x, name) <- value
      },
      varm = SummarizedExperiment::rowData(x)[[name]] <- value,
      uns = {
        # cbind() leaves an entry for each object.
        kept <- S4Vectors::metadata(x)
        kept[which(names(kept) == name)] <- NULL
        S4Vectors::metadata(x) <- c(kept, stats::setNames(list(value), name))
      }
    )
    x
  },
  clashes = function(x, key) character()
)

plain_columns <- function(frame) {
  lapply(as.list(frame), function(one) if (inherits(one, "Rle")) S4Vectors::decode(one) else one)
}

# Recent Bioconductor keeps the class Seqinfo in a package of its own. With an object saved there, an
# older Bioconductor's reducedDim() fails until the class is said to be where that release has it.
with_known_seqinfo <- function(x) {
  if (nzchar(system.file(package = "Seqinfo"))) {
    return(x)
  }
  moved <- function(ranges) {
    if (methods::.hasSlot(ranges, "unlistData")) {
      ranges@unlistData <- moved(ranges@unlistData)
    } else if (methods::.hasSlot(ranges, "seqinfo")) {
      attr(attr(attr(ranges, "seqinfo"), "class"), "package") <- "GenomeInfoDb"
    }
    ranges
  }
  x@rowRanges <- moved(x@rowRanges)
  x
}
