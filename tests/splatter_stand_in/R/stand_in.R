# Refuses what Splatter 1.30 was seen to refuse. The result is the recording that STAND_IN_RECORDING
# names, or else a draw from the Splat model. STAND_IN_WITHOUT names an assay to leave out.

known <- c(
  "nGenes", "batchCells", "group.prob", "de.prob", "de.downProb", "de.facLoc", "de.facScale", "lib.loc",
  "lib.scale", "mean.shape", "mean.rate", "out.prob", "out.facLoc", "out.facScale", "bcv.common", "bcv.df",
  "dropout.type", "batch.facLoc", "seed"
)

recorded <- list(
  nGenes = 500, batchCells = 300, seed = 1, group.prob = c(rep(0.25, 4), 0), de.prob = c(rep(0.05, 4), 1),
  de.downProb = 0, de.facLoc = 1, de.facScale = 1, lib.loc = 7.64, lib.scale = 0.78, mean.shape = 0.34,
  mean.rate = 7.68, out.prob = 0.00286, out.facLoc = 6.15, out.facScale = 0.49, bcv.common = 0.448,
  bcv.df = 22.087
)

newSplatParams <- function(...) {
  p <- list(...)
  for (name in names(p)) {
    if (!name %in% known) stop("'", name, "' is not a slot in class SplatParams")
    if (!is.numeric(p[[name]]) && name != "dropout.type") stop("invalid type of ", name)
    if (startsWith(name, "de.") && !length(p[[name]]) %in% c(1, length(p$group.prob))) stop("bad ", name)
  }
  stopifnot(p$seed >= 0, p$seed < 2^31, length(p$group.prob) > 1)
  if (abs(sum(p$group.prob) - 1) > 1e-8) warning("group.prob does not sum to 1 and will be rescaled")
  structure(p, class = "SplatParams")
}

splatSimulate <- function(params, method = "single", sparsify = TRUE, verbose = TRUE) {
  stopifnot(inherits(params, "SplatParams"), method == "groups", !sparsify, !verbose)
  recording <- Sys.getenv("STAND_IN_RECORDING")
  if (!nzchar(recording)) {
    return(draw(params))
  }
  stopifnot(setequal(names(params), names(recorded)))
  for (name in names(recorded)) {
    if (any(abs(params[[name]] - recorded[[name]]) > 1e-9)) stop(name, " differs from the recording")
  }
  loadNamespace("SingleCellExperiment")
  readRDS(recording)
}

draw <- function(p) {
  set.seed(p$seed)
  n <- sum(p$batchCells)
  n_groups <- length(p$group.prob)
  groups <- paste0("Group", seq_len(n_groups))
  batches <- paste0("Batch", seq_along(p$batchCells))
  cells <- data.frame(
    Batch = rep(batches, p$batchCells),
    Group = factor(sample(groups, n, TRUE, p$group.prob), groups),
    ExpLibSize = stats::rlnorm(n, p$lib.loc, p$lib.scale)
  )
  genes <- data.frame(GeneMean = stats::rgamma(p$nGenes, p$mean.shape, p$mean.rate))
  for (k in seq_len(n_groups)) {
    of_group <- function(name) rep_len(p[[name]], n_groups)[k]
    size <- abs(stats::rnorm(p$nGenes, of_group("de.facLoc"), of_group("de.facScale")))
    genes[[paste0("DEFac", groups[k])]] <- exp(size * (stats::runif(p$nGenes) < of_group("de.prob")))
  }
  means <- genes$GeneMean * as.matrix(genes[paste0("DEFac", cells$Group)])
  if (length(batches) > 1) {
    genes[paste0("BatchFac", batches)] <- stats::rlnorm(p$nGenes * length(batches), 0, p$batch.facLoc)
    means <- means * as.matrix(genes[paste0("BatchFac", cells$Batch)])
  }
  means <- unname(sweep(means, 2, cells$ExpLibSize / colSums(means), "*"))
  bcv <- (p$bcv.common + means^-0.5) * sqrt(p$bcv.df / stats::rchisq(p$nGenes, p$bcv.df))
  counts <- stats::rpois(length(means), stats::rgamma(length(means), bcv^-2, scale = means * bcv^2))
  assays <- list(BaseCellMeans = means, BCV = bcv, counts = matrix(counts, p$nGenes))
  assays[[Sys.getenv("STAND_IN_WITHOUT", "nothing")]] <- NULL
  SingleCellExperiment::SingleCellExperiment(assays, rowData = genes, colData = cells)
}
