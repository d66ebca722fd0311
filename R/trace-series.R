# Time series and tables beside traced values.
#
# A traced result cannot have the class "ts", by which R aligns two series. It keeps only their
# times, the attribute `tsp`, so all the series in one trace must have the same times.

is_series_or_table <- function(x) {
  is.numeric(x) && inherits(x, c("ts", "table"))
}

as_plain_numbers <- function(x) {
  if (!is_series_or_table(x)) {
    return(x)
  }
  times <- attr(x, "tsp")
  the$trace$times <- or_else(the$trace$times, times)
  if (is.null(times) || identical(times, the$trace$times)) unclass(x) else refuse_series()
}

refuse_series <- function() {
  leave_trace(
    if (is.null(findRestart("mxnd_lose_gradient"))) "replay" else "gradient",
    sys.nframe()
  )
}

# Makes the traced version of a distribution function, which accepts time series and tables.
taking_series <- function(usual) {
  function(...) {
    args <- list(...)
    if (any(vapply(args, is_series_or_table, NA)) && any_traced(args)) {
      return(call_with_arguments(usual, lapply(args, as_plain_numbers)))
    }
    usual(...)
  }
}

# Makes the traced version of a function that moves a series in time, which refuses traced values.
refusing_traced <- function(usual) {
  function(x, ...) if (is_traced(x)) refuse_series() else usual(x, ...)
}

# What filter() gives for one series, or NULL.
traced_filter <- function(x, weights, kind, sides, init) {
  x <- as_plain_numbers(x)
  times <- or_else(attr(x, "tsp"), c(1, length(x), 1))
  count <- length(weights)
  is_usual <- is_numbers(x) && length(dim(x)) < 2 && count <= length(x) && isTRUE(sides %in% 1:2)
  if (!is_usual || (!is.null(init) && length(init) != count)) {
    return(NULL)
  }
  x <- shaped(as_proxy(x + 0))
  result <- if (kind == "recursive") {
    recursion_by_doubling(x, weights, or_else(init, numeric(count)))
  } else {
    ahead <- if (sides == 2) count %/% 2 else 0
    sums <- matrix_product(embed(x, count), weights)
    c(as_proxy(rep(NA_real_, count - 1 - ahead)), sums, rep(NA, ahead))
  }
  model <- as_plain_numbers(structure(numeric(length(x)), tsp = times, class = "ts"))
  unwrap(ffi_relabel(values(result), model))
}

# A recursive filter as a parallel scan. Each row of `states` has a value and the lags before it,
# and `step` is the matrix that advances such a row by `reach` places. Each round adds to a row the
# advanced row from `reach` places earlier, and doubles `reach`. So a series of length n takes about
# log2(n) rounds.
recursion_by_doubling <- function(x, weights, init) {
  count <- length(weights)
  step <- rbind(shaped(as_proxy(weights + 0)), diag(1, count - 1, count), deparse.level = 0)
  states <- rbind(matrix(init, 1), cbind(x, matrix(0, length(x), count - 1), deparse.level = 0))
  reach <- 1
  while (reach <= length(x)) {
    earlier <- states[seq_len(nrow(states) - reach), , drop = FALSE]
    states <- states + rbind(matrix(0, reach, count), tcross_product(earlier, step))
    step <- matrix_product(step, step)
    reach <- 2 * reach
  }
  states[-1, 1]
}
