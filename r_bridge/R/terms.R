# Python's messages name Python's functions and slots. Each pattern is replaced in turn.
r_terms <- c(
  # Advice that takes other steps in R.
  "^RuntimeError: (This process is a fork)" = "\\1",
  "`multiprocessing\\.get_context[^`]*`" = "`parallel::makeCluster()`",
  "Use `layer` or `use_raw`" = "Use `layer`",
  "Name the column of patients in `obs_keys` and pass it as" = "Pass the column of patients as",
  "join again with `join='inner'`" = "keep only the genes that all parts have",
  "Make it with `pp\\.from_dataframe`[^.]*" = "Pass a data frame, and name that column in `categorical`",
  "`as_is=True` to `pp\\.from_dataframe`" = "`as_is=True` with a data frame",
  "Read it with `anndata\\.read_h5ad`, and pass the AnnData" = "In Python, write one with io.write_model",
  "Index it by `adata\\.obs_names`" = "Give it the cells' names as row names",
  "`b` has genes as its columns\\. Pass `b\\.T`" = "`y` has genes as its columns. Pass `t(y)`",
  "`write_h5ad`" = "`saveRDS()`",
  "`pd\\.qcut`" = "`cut()`",
  "To make them unique, call `\\.(obs|var)_names_make_unique`" = "`make.unique()` makes them so",
  # Functions.
  "`tl\\.tabcbm`" = "`run_tabcbm()`",
  "`tl\\.predict\\(adata, adata\\)`" = "`predict_tabcbm(x, x)`",
  "`tl\\.predict[^`]*`" = "`predict_tabcbm()`",
  "`get\\.panel_df`" = "`panel_genes()`",
  "`tl\\.enrich`" = "`enrich_concepts()`",
  "`tl\\.explain`" = "`explain_predictions()`",
  "`tl\\.align`" = "`align_concepts()`",
  "`tl\\.(\\w+)`" = "`\\1()`",
  "`pl\\.(confusion|interventions|panel_sizes)`" = "`plot_concepts(x, \"\\1\")`",
  "`io\\.write_model`" = "`write_tabcbm_model()`",
  "`pp\\.from_dataframe`" = "a data frame",
  "`tabcbm_sc\\.Config`" = "named list",
  "^[\\w.]+\\(\\) got an unexpected keyword argument" = "There is no option",
  # Arguments and their values.
  "`label_key\\b" = "`label",
  "`adata`" = "`x`",
  "`rng`" = "`seed`",
  "`key_b`" = "`key_y`",
  "`(\\w+)=True`" = "`\\1 = TRUE`",
  "`(\\w+)=False`" = "`\\1 = FALSE`",
  "`(\\w+)=None`" = "`\\1 = NULL`",
  "`(\\w+)=" = "`\\1 = ",
  "`None`" = "`NULL`",
  "True or False" = "TRUE or FALSE",
  "\\b(is|not) True\\b" = "\\1 TRUE",
  "\\bnot False\\b" = "not FALSE",
  "\\bDataFrame\\b" = "data frame",
  # Slots.
  "\\bobs has\\b" = "the metadata has",
  "\\bobs column" = "metadata column",
  "\\bobsm (key|entry)" = "reduction",
  "\\ban (metadata|reduction)" = "a \\1",
  "\\bobsm\\[('[^']*_activity')\\]" = "the reduction \\1",
  "\\bobs\\[('[^']*')\\]" = "column \\1",
  "^column " = "Column ",
  "\\bits var\\[('[^']*')\\]" = "column \\1 of its gene metadata",
  "\\bvar\\[('[^']*')\\]" = "the gene metadata's column \\1",
  "\\bvar has\\b" = "the gene metadata has",
  "\\bvar column" = "gene metadata column",
  "\\bin var\\b" = "in the gene metadata",
  "\\buns\\[('[^']*')\\]" = "the result \\1",
  "^the " = "The ",
  "^Reading X as" = "Reading the data as",
  "\\bquery's X\\b" = "query's data",
  "^X has a bad value in row (.*), column " = "The data has a bad value in cell \\1, feature ",
  "^X (?=[a-z])" = "The data "
)

in_r_terms <- function(text) {
  for (pattern in names(r_terms)) text <- gsub(pattern, r_terms[[pattern]], text, perl = TRUE)
  text
}
