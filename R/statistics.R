#' Statistics along dimensions
#'
#' R's [var()], [sd()], [median()] and [quantile()] (type 7), for every column, row or other line
#' of an array at once, on its device. A line with `NA` gives `NA`, unless `na.rm` is true.
#'
#' @param x An NDArray or a plain R value.
#' @param probs Probabilities from 0 to 1.
#' @param ... Must be empty, so that the arguments after it are named.
#' @param along The R dimensions to reduce, by name or counted from 1: `along = 1` gives a result
#'   for each column. `NULL` means all of them.
#' @param na.rm Whether to leave out `NA` and `NaN`.
#' @param keepdims Whether reduced dimensions stay, with extent 1, so that the result broadcasts
#'   against `x`.
#' @returns An [MXNDArray] with the other dimensions of `x`: float32 if `x` computes as that, and
#'   otherwise float64. Several `probs` make a new first dimension, as with [apply()].
#' @examples
#' mx.nd.var(volcano)
#' mx.nd.median(iris[1:4], along = 1)
#' mx.nd.sd(airquality, along = 1, na.rm = TRUE)
#' mx.nd.quantile(mtcars[1:3], c(0.1, 0.9), along = 1)
#' @export
mx.nd.var <- function(x, ..., along = NULL, na.rm = FALSE, keepdims = FALSE) {
  statistic(variance, x, ...length(), along, na.rm, keepdims)
}

#' @rdname mx.nd.var
#' @export
mx.nd.sd <- function(x, ..., along = NULL, na.rm = FALSE, keepdims = FALSE) {
  statistic(function(...) variance(..., root = TRUE), x, ...length(), along, na.rm, keepdims)
}

#' @rdname mx.nd.var
#' @export
mx.nd.median <- function(x, ..., along = NULL, na.rm = FALSE, keepdims = FALSE) {
  statistic(quantiles, x, ...length(), along, na.rm, keepdims)
}

#' @rdname mx.nd.var
#' @export
mx.nd.quantile <- function(
  x,
  probs = seq(0, 1, 0.25),
  ...,
  along = NULL,
  na.rm = FALSE,
  keepdims = FALSE
) {
  probs <- as_probabilities(probs)
  lead <- if (length(probs) > 1) quantile_names(probs)
  compute <- function(...) quantiles(..., probs = probs)
  statistic(compute, x, ...length(), along, na.rm, keepdims, lead)
}

as_probabilities <- function(probs, call = sys.call(sys.parent())) {
  if (!are_probabilities(probs)) {
    abort("argument", "`probs` must be one or more numbers from 0 to 1.", "probs", call)
  }
  as.vector(probs)
}

statistic <- function(
  compute,
  x,
  extra,
  along,
  na.rm,
  keepdims,
  lead = NULL,
  call = sys.call(sys.parent())
) {
  if (extra > 0) {
    message <- "`along`, `na.rm` and `keepdims` must be named, and there are no others."
    abort("argument", message, "...", call)
  }
  na.rm <- as_flag(na.rm, "na.rm", call)
  x <- as_operand(x, call)
  axes <- axes_along(x, along, call)
  mx_result(cast(compute(x, axes, na.rm), real_type(x)), x, axes, keepdims, lead, call)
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

# Shapes and labels `result`, a reduction of `x` over `axes`, as the `mx.nd.*` functions return it.
# If `lead` is given, it has the names of an extra first dimension.
mx_result <- function(result, x, axes, keepdims, lead = NULL, call = sys.call(sys.parent())) {
  dims <- replace(dims_of(x), axes, 1L)
  labels <- or_else(labels_of(x), vector("list", length(dims)))
  labels[axes] <- list(NULL)
  kept <- if (as_flag(keepdims, "keepdims", call)) seq_along(dims) else other_axes(x, axes)
  dims <- c(if (!is.null(lead)) length(lead), dims[kept])
  labels <- c(if (!is.null(lead)) list(lead), labels[kept])
  shaped(result, if (length(dims) > 0) dims else 1, if (any(lengths(labels) > 0)) labels)
}
