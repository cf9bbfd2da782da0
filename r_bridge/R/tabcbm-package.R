#' @details
#' Start with [run_tabcbm()], and read its result with [concept_scores()] and [plot_concepts()].
#' The models run in the Python package `tabcbm-sc`, which [install_tabcbm()] installs.
#'
#' Errors have the class `tabcbm_error`, and those from Python keep its traceback in `python_traceback`.
#' Warnings have the class `tabcbm_warning`.
#' @keywords internal
"_PACKAGE"
