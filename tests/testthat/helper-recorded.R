# Reads the cases that fixtures/README.md describes.
recorded <- function(file) {
  testthat::skip_if_not_installed("jsonlite")
  lapply(readLines(testthat::test_path("fixtures", file), encoding = "UTF-8"), jsonlite::parse_json)
}

# The recorded calls of functions that the registry generates.
registry_cases <- function() {
  Filter(function(case) "out" %in% names(formals(case$op)), recorded("mxnet-ops.jsonl"))
}

recorded_values <- function(x) {
  array(vapply(x$values, as.double, double(1)), or_else(unlist(x$dim), 1L))
}

# The arguments of a recorded call, with `make(values, dtype)` for each array.
recorded_arguments <- function(case, make) {
  inputs <- lapply(case$inputs, function(x) make(recorded_values(x), x$dtype))
  names(inputs) <- unlist(case$args)
  if (!is.null(case$list_arg)) {
    inputs <- stats::setNames(list(inputs), case$list_arg)
  }
  params <- lapply(case$params, unlist)
  if (is.null(params$e1)) c(inputs, params) else c(params, inputs)
}

as_outputs <- function(result) {
  if (is.list(result)) result else list(result)
}

is_close <- function(got, want, tol) {
  got <- as.double(got)
  close <- got == want | (is.finite(want) & abs(got - want) <= tol * pmax(1, abs(want)))
  length(got) == length(want) && isTRUE(all(ifelse(is.na(want), is.na(got), close)))
}
