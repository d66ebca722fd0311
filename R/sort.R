#' Positions that sort, or of the extremes
#'
#' R's [base::order()], [which.max()] and [which.min()], on the array's device and along any
#' dimension. Positions count from 1, ties go to the first, and `NA` and `NaN` sort last or are
#' ignored.
#'
#' @param x An NDArray or a plain R value.
#' @param along The R dimension to work along, by name or counted from 1. `NULL` takes `x` as one
#'   vector.
#' @param decreasing Whether the largest value comes first.
#' @param na.rm Whether to ignore `NA` and `NaN`. If not, a line that has any gives `NA`.
#' @param keepdims Whether the dimension stays, with extent 1.
#' @returns An int32 [MXNDArray], or float64 past 2^31 positions. That of `mx.nd.order()` has the
#'   dims of `x`, or one dim with `along = NULL`. The others drop the dimension, and give `NA` where
#'   there is nothing to compare.
#' @examples
#' mx.nd.which.min(volcano)
#' m <- mx.nd.array(matrix(c(3, 1, 2, 5, NA, 4), 3))
#' mx.nd.order(m, along = 1)
#' mx.nd.which.max(m, along = 2)
#' @export
mx.nd.order <- function(x, along = NULL, decreasing = FALSE) {
  x <- as_operand(x)
  if (is.null(along)) {
    return(unwrap(ffi_order(x, TRUE, decreasing)))
  }
  axis <- one_axis(x, along)
  perm <- c(axis, other_axes(x, axis))
  positions <- unwrap(ffi_order(permuted(x, perm), FALSE, decreasing))
  positions <- permuted(positions, order(perm))
  labels <- dimnames(x)
  if (!is.null(labels)) {
    labels[axis] <- list(NULL)
  }
  shaped(positions, dims_of(x), if (any(lengths(labels) > 0)) labels)
}

#' @rdname mx.nd.order
#' @export
mx.nd.which.max <- function(x, along = NULL, na.rm = TRUE, keepdims = FALSE) {
  x <- as_operand(x)
  axes <- axes_along(x, along)
  mx_result(which_extreme(x, "max", axes, as_flag(na.rm, "na.rm")), x, axes, keepdims)
}

#' @rdname mx.nd.order
#' @export
mx.nd.which.min <- function(x, along = NULL, na.rm = TRUE, keepdims = FALSE) {
  x <- as_operand(x)
  axes <- axes_along(x, along)
  mx_result(which_extreme(x, "min", axes, as_flag(na.rm, "na.rm")), x, axes, keepdims)
}

# The first position within `axes` that holds the extreme, for each index of the other axes in
# order.
which_extreme <- function(x, name, axes, na.rm = TRUE) {
  in_order <- if (is.unsorted(axes)) sort(axes) else axes
  unwrap(ffi_which_extreme(x, name, as.integer(in_order), na.rm), sys.call(sys.parent()))
}

#' @export
sort.MXNDArray <- function(x, decreasing = FALSE, na.last = NA, ...) {
  refuse_along("sort", ...)
  if (
    ...length() > 0 ||
      is_foreign(x) ||
      !is_flag(decreasing) ||
      !is.logical(na.last) ||
      length(na.last) != 1
  ) {
    return(on_host(x, sort, decreasing = decreasing, na.last = na.last, ...))
  }
  positions <- shaped(unwrap(ffi_order(x, TRUE, decreasing)))
  present <- count_present(x)
  if (present < length(x) && !isTRUE(na.last)) {
    ahead <- if (isFALSE(na.last)) at(positions, (present + 1):length(x))
    positions <- c(at(positions, integer()), ahead, at(positions, seq_len(present)))
  }
  if (is.null(names(x)) && length(dim(x)) != 1) at(x, positions) else x[positions]
}

count_present <- function(x) {
  unwrap(ffi_summary("count", x, FALSE))
}

# base R's max.col() for a matrix that is not empty.
max_col <- function(m, ties) {
  result <- unwrap(ffi_max_col(m, if (ties == "last") ties else "first"))
  if (ties == "random" && ncol(m) > 1) {
    # Rows that may need a random number go to base R, in order, so that the draws are the same.
    rows <- as.vector(which(unwrap(ffi_may_tie(m))))
    if (length(rows) > 0) {
      result[rows] <- base::max.col(as.array(m[rows, , drop = FALSE]), "random")
    }
  }
  result
}
