#' Plot a result
#'
#' Draws one of the Python package's figures on R's graphics device, or writes it to a file. For scores on a
#' UMAP, Seurat's `FeaturePlot(x, "tabcbm_1")` works too.
#'
#' @param x A fitted object, or a table from [cross_validate()] or [explain_predictions()].
#' @param type For a fitted object: `"top_features"` (the default), `"masks"`, `"scores"` (by group),
#'   `"embedding"`, `"alignment"`, `"enrichment"`, `"confusion"`, `"history"`, `"interventions"`, `"stability"`,
#'   `"genes"` (the leading genes' expression by group), `"trend"` (scores `along` a pseudotime or dose),
#'   `"groups"` (a dot for each sample, with the test of [compare_groups()]) or `"proposals"`.
#' @param ... Options of the Python function of that name in `pl`, such as `concepts` (names, or numbers from
#'   1), `groupby`, `n_features`, or `basis` (a reduction). `"groups"` needs `groupby` and `sample_key`, and takes
#'   the other options of [compare_groups()]. A table of folds takes `metric`, such as `"sample_auc"`.
#'   One with several `n_genes` is drawn as `"panel_sizes"`.
#' @param file A `.png`, `.pdf` or `.svg` file to write instead of drawing.
#' @param overwrite Whether to replace that file if it exists.
#' @param dpi Pixels an inch.
#' @param key The name of the result. By default `"tabcbm"`, or `"proposals"` for that type.
#' @return Invisibly, the picture as a grid grob, or `file`.
#' @examples
#' \dontrun{
#' plot_concepts(pbmc, concepts = 1:4)
#' plot_concepts(pbmc, "scores", groupby = "cell_type", file = "scores.pdf")
#' plot_concepts(pbmc, "groups", groupby = "condition", sample_key = "donor", within = "cell_type")
#' }
#' @export
plot_concepts <- function(x, type = NULL, ..., file = NULL, overwrite = FALSE, dpi = 150, key = NULL) {
  format <- if (!is.null(file)) figure_format(file, overwrite)
  call <- if (is.data.frame(x)) table_plot(x, type, dots(...)) else object_plot(x, type, dots(...), key)
  picture <- call_python("plot", paste0("pl.", call$type), list(call$data), call$options, format = format, dpi = dpi)
  if (!is.null(file)) {
    return(write_bytes(picture$bytes, file))
  }
  pixels <- decode(picture)
  grob <- grid::rasterGrob(structure(pixels, dim = rev(dim(pixels)), class = "nativeRaster", channels = 4L))
  grid::grid.newpage()
  grid::grid.draw(grob)
  invisible(grob)
}

table_plot <- function(x, type, options) {
  fitting <- c("cross_validation", "explanation")[c("fold", "contribution") %in% names(x)]
  if (length(unique(stats::na.omit(x[["n_genes"]]))) > 1) fitting <- c("panel_sizes", fitting)
  if (!length(fitting)) abort("`x` must be a table from `cross_validate()` or `explain_predictions()`.")
  list(type = check_choice(type %||% fitting[1], "type", fitting), data = x, options = options)
}

object_plot <- function(x, type, options, key) {
  key <- key %||% if (identical(type, "proposals")) "proposals" else "tabcbm"
  result <- stored_result(x, key)
  types <- if (is_proposals(result)) "proposals" else fit_plots
  type <- check_choice(type %||% types[1], "type", types)
  names(options)[names(options) == "label"] <- "label_key"
  counts <- list(concepts = nrow(result[["concepts"]]), proposals = max(result[["table"]]$proposal, 0))
  for (name in intersect(names(options), names(counts))) {
    options[name] <- list(from_zero(options[[name]], name, counts[[name]]))
  }
  if (type == "trend" && is.null(options[["along"]])) abort("This plot needs `along`.")
  adata <- if (type == "groups") {
    if (!all(c("groupby", "sample_key") %in% names(options))) abort("This plot needs `groupby` and `sample_key`.")
    cells_to_compare(x, key, options[["groupby"]])
  } else {
    label <- c(result$params$label_key, options[["label_key"]], options[["groupby"]])
    scored_cells(x, key, values = type == "genes", embeddings = type %in% c("embedding", "proposals"), label = label)
  }
  list(type = type, data = adata, options = c(python_options(x, options), key = key))
}

fit_plots <- c(
  "top_features", "masks", "scores", "embedding", "alignment", "enrichment", "confusion", "history",
  "interventions", "stability", "groups", "genes", "trend"
)

figure_format <- function(file, overwrite) {
  format <- tolower(sub(".*\\.", "", check_string(file, "file")))
  if (!format %in% c("png", "pdf", "svg")) abort("`file` must end in .png, .pdf or .svg, unlike ", listing(file), ".")
  if (!dir.exists(dirname(file))) abort("Cannot write ", file, ": there is no folder ", dirname(file), ".")
  if (file.exists(file) && !isTRUE(overwrite)) abort(file, " exists. Pass `overwrite = TRUE` to replace it.")
  format
}

# A failure leaves what was there.
write_bytes <- function(bytes, file) {
  draft <- tempfile(".tabcbm-", dirname(file))
  on.exit(unlink(draft))
  writeBin(bytes, draft)
  if (!isTRUE(file.size(draft) == length(bytes)) || !file.rename(draft, file)) abort("Cannot write ", file, ".")
  invisible(file)
}
