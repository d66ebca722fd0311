#' Sum along dimensions
#'
#' Pending elementwise work is fused into the sum. Floats are added as float64, so a float32 sum
#' does not drift with length, and integers are added exactly. The bits of the result do not depend
#' on the number of threads.
#'
#' @param data An NDArray or a plain R value.
#' @param along The R dimensions to sum over, counted from 1: `along = 1` gives column sums. With
#'   neither this nor `axis`, all of them.
#' @param axis The same in MXNet's numbering, where 0 is the last R dimension and -1 the first.
#' @param keepdims Whether the summed dimensions stay, with extent 1. The result then broadcasts
#'   against `data`.
#' @param exclude Whether to sum over all dimensions but the ones named.
#' @param out An NDArray of the result's dims to write to, or `NULL`. It keeps its type and context.
#'   See "Who may write" in [MXNDArray].
#' @param na.rm Whether to leave out `NA` and `NaN`.
#' @returns An [MXNDArray] of the type that `data` computes as, or float32 for logicals. A sum over
#'   everything has `dim` 1. An integer sum that does not fit is `NA`, with a warning.
#' @examples
#' m <- mx.nd.array(matrix(1:6, 2))
#' mx.nd.sum(m, along = 1)
#' m / mx.nd.sum(m, along = 1, keepdims = TRUE)
#' @export
mx.nd.sum <- function(
  data,
  axis = NULL,
  keepdims = FALSE,
  exclude = FALSE,
  out = NULL,
  along = NULL,
  na.rm = FALSE
) {
  unwrap(ffi_sum(as_input(data, "data"), axis, keepdims, exclude, out, along, na.rm))
}

#' @export
Summary.MXNDArray <- function(..., na.rm = FALSE) {
  call <- call(.Generic, quote(...))
  if (...length() == 1 && .Generic %in% c("sum", "prod", "min", "max") && is.mx.ndarray(..1)) {
    value <- unwrap(ffi_summary(.Generic, ..1, na.rm), call)
    if (length(value) == 1) {
      return(value)
    }
  }
  generic <- get(.Generic, baseenv())
  args <- list(...)
  if ("finite" %in% names(args) || any(vapply(args, is_foreign, logical(1)))) {
    return(via_base(
      do.call(generic, c(lapply(args, fallback, call), na.rm = na.rm)),
      "dtype",
      call = call
    ))
  }
  if (.Generic %in% c("any", "all")) {
    for (x in Filter(function(x) is.double(x) && is.object(x) && length(x) > 0, args)) {
      warn("coercing argument of type 'double' to logical", call)
    }
  }
  reductions <- if (.Generic == "range") c("min", "max") else .Generic
  # Each argument drops its own NAs: a NaN that only a sum made must stay.
  parts <- lapply(args, function(x) {
    if (inherits(x, "MXNDArray")) {
      unlist(lapply(reductions, function(name) unwrap(ffi_summary(name, x, na.rm), call)))
    } else if (isTRUE(na.rm) && is.atomic(x)) {
      x[!is.na(x)]
    } else {
      x
    }
  })
  if (length(parts) == 1 && length(parts[[1]]) == 1) {
    return(parts[[1]])
  }
  via_base(do.call(.Generic, unname(parts), envir = baseenv()), "dtype", call = call)
}

#' @export
mean.MXNDArray <- function(x, trim = 0, na.rm = FALSE, ...) {
  if (!identical(trim, 0) || is_foreign(x)) {
    return(via_base(mean(fallback(x), trim = trim, na.rm = na.rm), "argument", "trim"))
  }
  unwrap(ffi_summary("mean", x, na.rm))
}
