# nolint start: object_usage_linter. It cannot see the other helpers.

# The plain value of `call`, or its error, with its warnings and the calls in it that fell back.
outcome_of <- function(call, values, home) {
  result <- new.env()
  result$warnings <- character()
  note <- function(cnd) {
    result$warnings <- union(result$warnings, conditionMessage(cnd))
    invokeRestart("muffleWarning")
  }
  run <- function() {
    value <- eval(call, values, home)
    result$is_array <- is.mx.ndarray(value)
    result$value <- if (is.list(value)) rapply(value, plain, how = "replace") else plain(value)
  }
  profiled <- function() {
    profile <- mx.profile(run())
    result$fallbacks <- profile$what[profile$kind == "fallback"]
  }
  fail <- function(cnd) result$error <- cnd
  withCallingHandlers(tryCatch(profiled(), error = fail), warning = note)
  result
}

# Evaluates each call on plain `values` and on NDArrays of them, and compares what happens. If
# `native`, base R must have done none of the work. `arrays` says whether results are NDArrays.
expect_base_answers <- function(
  calls,
  values,
  ctx,
  native = TRUE,
  arrays = NA,
  tolerance = 1e-11,
  home = parent.frame()
) {
  wrapped <- lapply(values, scrambled_if_numbers, ctx)
  for (call in calls) {
    info <- paste(deparse1(call), "on", format(ctx))
    want <- withr::with_seed(1, outcome_of(call, values, home))
    got <- withr::with_seed(1, outcome_of(call, wrapped, home))
    testthat::expect_identical(got$error$message, want$error$message, info = info)
    testthat::expect_identical(got$warnings, want$warnings, info = info)
    if (!is.null(got$error)) {
      testthat::expect_true(inherits(got$error, "mxnd_error"), info = info)
      next
    }
    sides <- list(blurred(got$value), blurred(want$value))
    testthat::expect_equal(sides[[1]], sides[[2]], tolerance = tolerance, info = info)
    if (native) {
      testthat::expect_identical(got$fallbacks, character(), info = info)
    }
    if (!is.na(arrays)) {
      testthat::expect_identical(got$is_array, arrays, info = info)
    }
  }
}

scrambled_if_numbers <- function(x, ctx) {
  if (!is_numbers(x)) {
    return(x)
  }
  wrapped <- if (length(x) > 0) scrambled(x, ctx) else as.mx.ndarray(x, ctx)
  if (is.null(dim(x))) stats::setNames(wrapped, names(x)) else `dimnames<-`(wrapped, dimnames(x))
}

# A result in a form to compare: its type is listed beside it, and NaN becomes NA, since a GPU may
# give either.
blurred <- function(x) {
  if (is.list(x)) {
    return(list(lapply(x, blurred), attributes(x)))
  }
  if (is.double(x)) {
    x[is.na(x)] <- NA
  }
  list(typeof(x), x)
}

# Calls `check(ctx)` on the CPU and each GPU, with a seed. Tiny arrays are lazy, as large ones are.
on_each_device <- function(check, seed = 1) {
  old <- ffi_set_lazy_from(0)
  on.exit(ffi_set_lazy_from(old))
  for (ctx in test_contexts()) {
    withr::with_seed(seed, check(ctx))
  }
}

labelled_matrix <- function(rows, columns, values = stats::rnorm(rows * columns)) {
  matrix(values, rows, columns, dimnames = list(paste0("r", 1:rows), paste0("c", 1:columns)))
}

positive_definite <- function(side) {
  crossprod(labelled_matrix(2 * side, side)) / side
}

# Values with many ties, of which some may be missing, infinite, tiny or huge.
tied <- function(n, type = "double", na = 0.1) {
  x <- c(random_array(n, type, na))
  if (type == "double") x * sample(c(1, 0, Inf, 1e-300, 1e300), n, TRUE, c(80, 10, 1, 1, 1)) else x
}

# nolint end
