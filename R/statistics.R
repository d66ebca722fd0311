#' Statistics along dimensions
#'
#' R's [var()], [sd()], [median()] and [quantile()] (type 7), for every line of an array at once
#' and on its device. A line with `NA` gives `NA`, unless `na.rm` is true.
#'
#' @param x An NDArray or a plain R value.
#' @param probs Probabilities from 0 to 1.
#' @param ... Must be empty, so that `along` and `na.rm` are named.
#' @param along The R dimensions to reduce, by name or counted from 1: `along = 1` gives a result
#'   for each column. `NULL` means all of them.
#' @param na.rm Whether to leave out `NA` and `NaN`.
#' @returns An [MXNDArray] with the other dimensions of `x`: float32 if `x` computes as that, and
#'   otherwise float64. Several `probs` make a new first dimension, as with [apply()].
#' @examples
#' mx.nd.var(volcano)
#' mx.nd.median(iris[1:4], along = 1)
#' mx.nd.sd(airquality, along = 1, na.rm = TRUE)
#' mx.nd.quantile(mtcars[1:3], c(0.1, 0.9), along = 1)
#' @export
mx.nd.var <- function(x, ..., along = NULL, na.rm = FALSE) {
  statistic(variance, x, ...length(), along, na.rm)
}

#' @rdname mx.nd.var
#' @export
mx.nd.sd <- function(x, ..., along = NULL, na.rm = FALSE) {
  statistic(function(...) variance(..., root = TRUE), x, ...length(), along, na.rm)
}

#' @rdname mx.nd.var
#' @export
mx.nd.median <- function(x, ..., along = NULL, na.rm = FALSE) {
  statistic(quantiles, x, ...length(), along, na.rm)
}

#' @rdname mx.nd.var
#' @export
mx.nd.quantile <- function(x, probs = seq(0, 1, 0.25), ..., along = NULL, na.rm = FALSE) {
  probs <- plain(probs)
  if (!is.numeric(probs) || length(probs) == 0 || !isTRUE(all(probs >= 0 & probs <= 1))) {
    abort("argument", "`probs` must be one or more numbers from 0 to 1.", "probs")
  }
  lead <- if (length(probs) > 1) names(stats::quantile(0, probs))
  statistic(function(...) quantiles(..., probs = c(probs)), x, ...length(), along, na.rm, lead)
}

statistic <- function(compute, x, extra, along, na.rm, lead = NULL, call = sys.call(sys.parent())) {
  if (extra > 0) {
    abort("argument", "`along` and `na.rm` must be named, and there are no others.", "...", call)
  }
  na.rm <- as_flag(na.rm, "na.rm", call)
  x <- as_operand(x, call)
  axes <- axes_along(x, along, call)
  mx_result(cast(compute(x, axes, na.rm), real_type(x)), x, axes, lead)
}

as_operand <- function(x, call = sys.call(sys.parent())) {
  if (is.mx.ndarray(x)) x else unwrap(ffi_as_ndarray(as_input(x, "x"), NULL, NULL, TRUE), call)
}

axes_along <- function(x, along, call = sys.call(sys.parent())) {
  if (is.null(along)) seq_along(dims_of(x)) else unwrap(ffi_axes(x, along), call)
}

one_axis <- function(x, along, call = sys.call(sys.parent())) {
  axis <- unwrap(ffi_axes(x, along), call)
  if (length(axis) != 1) {
    abort("axis", "`along` must be one dimension.", "along", call)
  }
  axis
}

# A reduction of `x` over `axes` in the form of `mx.nd.*`, after a first dimension named `lead`.
mx_result <- function(result, x, axes, lead = NULL) {
  kept <- other_axes(x, axes)
  dims <- c(if (!is.null(lead)) length(lead), dims_of(x)[kept])
  labels <- c(
    if (!is.null(lead)) list(lead),
    or_else(labels_of(x)[kept], vector("list", length(kept)))
  )
  shaped(result, if (length(dims) > 0) dims else 1, if (any(lengths(labels) > 0)) labels)
}

# A float64 matrix with a row for each of `probs` and a column for each line.
quantiles <- function(x, axes, na.rm, probs = 0.5) {
  unwrap(
    ffi_quantiles(x, as.integer(axes), as.double(probs), isTRUE(na.rm)),
    sys.call(sys.parent())
  )
}

#' @exportS3Method stats::median
median.MXNDArray <- function(x, na.rm = FALSE, ...) {
  refuse_along("median", ...)
  force(na.rm)
  if (!is.double(x) || !is_flag(na.rm) || length(x) == 0) {
    return(via_base(stats::median(fallback(x), na.rm), "argument"))
  }
  as.vector(quantiles(x, seq_along(dims_of(x)), na.rm))
}
