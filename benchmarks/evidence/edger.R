# Test pseudobulk studies with edgeR's quasi-likelihood pipeline: Rscript edger.R FOLDER ...
#
# A folder holds samples.csv and counts.bin, with 32-bit integers of one sample after the other. The samples'
# columns are `stratum`, `tested`, and any factors to adjust for. The script adds pvalues.csv and seconds.txt.

suppressPackageStartupMessages(library(edgeR))

min_genes <- 10 # fewer cannot carry a trend of dispersions

# NULL if these samples cannot answer the question.
design_of <- function(samples) {
  varies <- vapply(samples, function(column) length(unique(column)) > 1, logical(1))
  if (!varies[["tested"]]) {
    return(NULL)
  }
  nuisance <- setdiff(names(samples)[varies], "tested")
  design <- model.matrix(reformulate(c(nuisance, "tested")), samples)
  if (qr(design)$rank < ncol(design) || nrow(design) <= ncol(design)) {
    return(NULL)
  }
  design
}

test_stratum <- function(counts, samples) {
  design <- design_of(samples)
  if (is.null(design)) {
    return(NULL)
  }
  # In a paired design, the leverages would ask for expression in only two samples.
  expressed <- if (is.numeric(samples$tested)) {
    filterByExpr(counts, design = design)
  } else {
    filterByExpr(counts, group = samples$tested)
  }
  if (sum(expressed) < min_genes) {
    return(NULL)
  }
  sums <- calcNormFactors(DGEList(counts[expressed, ]), method = "TMM")
  sums <- estimateDisp(sums, design)
  fit <- glmQLFit(sums, design, robust = TRUE)
  test <- glmQLFTest(fit, coef = grep("^tested", colnames(design)))
  data.frame(gene = which(expressed) - 1L, pval = test$table$PValue)
}

test_study <- function(folder) {
  samples <- read.csv(file.path(folder, "samples.csv"))
  path <- file.path(folder, "counts.bin")
  counts <- matrix(readBin(path, "integer", file.size(path) / 4), ncol = nrow(samples))
  strata <- split(seq_len(nrow(samples)), samples$stratum)
  tables <- lapply(strata, function(rows) test_stratum(counts[, rows, drop = FALSE], samples[rows, ]))
  table <- do.call(rbind, c(list(data.frame(gene = integer(), pval = numeric())), tables))
  table$padj <- p.adjust(table$pval, method = "BH")
  write.csv(table, file.path(folder, "pvalues.csv"), row.names = FALSE)
}

for (folder in commandArgs(trailingOnly = TRUE)) {
  seconds <- system.time(test_study(folder))[["elapsed"]]
  writeLines(format(seconds), file.path(folder, "seconds.txt"))
}
