session <- new.env(parent = emptyenv())

.onLoad <- function(libname, pkgname) {
  # Only a preference: RETICULATE_PYTHON and use_python() win. The Python package is not declared with
  # py_require(), which would fetch whatever has its name on PyPI.
  reticulate::use_virtualenv("r-tabcbm", required = FALSE)
}

bridge <- function() {
  session$bridge <- session$bridge %||% tryCatch(
    reticulate::import_from_path("tabcbm_bridge", system.file("python", package = "tabcbm")),
    error = function(error) {
      python <- if (reticulate::py_available()) paste0(" in ", reticulate::py_config()$python)
      abort(
        "The Python package tabcbm-sc could not be loaded", python, ": ",
        strsplit(conditionMessage(error), "\n")[[1]][1], "\n",
        "Run install_tabcbm(\"PATH OR GIT URL\") and restart R, or set RETICULATE_PYTHON to a Python ",
        "that has it."
      )
    }
  )
  session$bridge
}

# Calls a function of tabcbm_sc, such as "tl.tabcbm". `action` names what calls.py does around it.
# The answer stays encoded, so that a part of it can be kept as it is.
call_python <- function(action, name, args, options = list(), ...) {
  request <- list(
    action = action, "function" = name, options = options, ...,
    args = wire(list(type = "list", values = lapply(args, encode)))
  )
  answer <- entries(bridge()$run(encode(request), interactive()))
  for (text in decode(answer$messages)) message(in_r_terms(text), domain = NA)
  for (text in decode(answer$warnings)) warning(warningCondition(in_r_terms(text), class = "tabcbm_warning"))
  if (!is.null(answer$error)) {
    text <- in_r_terms(decode(answer$error))
    # Only predict_tabcbm() has both arguments.
    if (name != "tl.predict") text <- gsub("`key_added\\b", "`key", text)
    stop(errorCondition(text, python_traceback = decode(answer$traceback), class = "tabcbm_error"))
  }
  answer$value
}

entries <- function(node) stats::setNames(node$values, decode(node$names))

#' Install the Python package
#'
#' Makes a virtual environment and installs `tabcbm-sc` in it, with TensorFlow and scanpy. After a restart, R
#' uses the environment `r-tabcbm` unless `RETICULATE_PYTHON` or [reticulate::use_python()] names another.
#'
#' @param source The folder of a checkout of the project, a wheel, or a git URL. End the URL with `@TAG` for
#'   another version than the latest.
#' @param envname The name or path of the environment. It is made if it does not exist.
#' @param python The Python to make it from: 3.14.
#' @param extras Extras of the Python package, such as `"r"` for the Splatter backend, or `"gpu"`.
#' @return The path of the environment's Python, invisibly.
#' @examples
#' \dontrun{
#' install_tabcbm("~/tabcbm-sc")
#' }
#' @export
install_tabcbm <- function(source, envname = "r-tabcbm", python = NULL, extras = character()) {
  if (missing(source)) abort("Give `source`: the folder of a checkout of the project, or its git URL.")
  requirement <- pip_requirement(check_string(source, "source"), extras)
  if (!reticulate::virtualenv_exists(envname)) {
    reticulate::virtualenv_create(envname, python = python, packages = FALSE)
  }
  installed <- reticulate::virtualenv_python(envname)
  with_own_libraries(installed, reticulate::virtualenv_install(envname, requirement))
  message(
    "Installed. Restart R",
    if (envname != "r-tabcbm") paste0(", with RETICULATE_PYTHON set to ", installed), "."
  )
  invisible(installed)
}

# R puts the system's libraries first. Another Python, such as pyenv's, then loads the system's libpython, and
# its pip has no TLS.
with_own_libraries <- function(python, code) {
  before <- Sys.getenv("LD_LIBRARY_PATH")
  if (nzchar(before)) {
    home <- system2(python, c("-c", shQuote("import sys; print(sys.base_prefix)")), stdout = TRUE)
    Sys.setenv(LD_LIBRARY_PATH = paste(file.path(home, "lib"), before, sep = ":"))
    on.exit(Sys.setenv(LD_LIBRARY_PATH = before))
  }
  code
}

pip_requirement <- function(source, extras) {
  extras <- if (length(extras)) paste0("[", paste(extras, collapse = ","), "]")
  if (file.exists(source)) {
    return(paste0(normalizePath(source), extras))
  }
  source <- sub("^([\\w.-]+@[\\w.-]+):", "ssh://\\1/", source, perl = TRUE)
  if (!grepl("^(git\\+)?(https?|ssh|git|file)://", source)) {
    abort("`source` must be an existing path or a git URL, not ", listing(source), ".")
  }
  # Older releases of pip refuse a URL without a host.
  source <- sub("^file:///", "file://localhost/", sub("^git\\+", "", source))
  paste0("tabcbm-sc", extras, " @ git+", source)
}
