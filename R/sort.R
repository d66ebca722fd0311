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
    return(as_1d(cast(unwrap(ffi_order(shaped(x), decreasing)), position_type(length(x)))))
  }
  axis <- one_axis(x, along)
  perm <- c(axis, other_axes(x, axis))
  positions <- unwrap(ffi_order(permuted(x, perm), decreasing))
  positions <- permuted(cast(positions, position_type(dims_of(x)[[axis]])), order(perm))
  labels <- dimnames(x)
  if (!is.null(labels)) {
    labels[axis] <- list(NULL)
  }
  shaped(positions, dims_of(x), if (any(lengths(labels) > 0)) labels)
}

#' @rdname mx.nd.order
#' @export
mx.nd.which.max <- function(x, along = NULL) {
  x <- as_operand(x)
  axes <- axes_along(x, along)
  mx_result(which_extreme(x, "max", axes), x, axes)
}

#' @rdname mx.nd.order
#' @export
mx.nd.which.min <- function(x, along = NULL) {
  x <- as_operand(x)
  axes <- axes_along(x, along)
  mx_result(which_extreme(x, "min", axes), x, axes)
}

# The first position within `axes` that holds the extreme, for each of the others in order.
which_extreme <- function(x, name, axes) {
  x <- bare(x)
  axis <- axes
  if (length(axes) != 1) {
    x <- as_lines(x, sort(axes))
    axis <- 1
  }
  n <- dims_of(x)[[axis]]
  positions <- cast(from_zero(x, n) + 1L, position_type(n + 1))
  positions <- shaped(positions, if (is.array(x)) c(rep(1, axis - 1), n))
  hit <- x == reduce(x, name, axis, na.rm = TRUE)
  first <- reduce(positions * select(hit, 1L, NA), "min", axis, na.rm = TRUE)
  select(first <= n, first, NA)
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
  positions <- unwrap(ffi_order(shaped(x), decreasing))
  present <- count_present(x)
  if (present < length(x) && !isTRUE(na.last)) {
    ahead <- if (isFALSE(na.last)) at(positions, (present + 1):length(x))
    positions <- c(at(positions, integer()), ahead, at(positions, seq_len(present)))
  }
  x[positions]
}

count_present <- function(x) {
  unwrap(ffi_summary("count", x, FALSE))
}

# base R's max.col() for a matrix that is not empty.
max_col <- function(m, ties) {
  m <- bare(m)
  columns <- ncol(m)
  first <- if (ties == "last") {
    columns + 1L - which_extreme(m[, columns:1, drop = FALSE], "max", 2)
  } else {
    which_extreme(m, "max", 2)
  }
  result <- shaped(select(reduce(m, "count", 2) < columns, NA, first))
  if (ties == "random" && columns > 1) {
    # Base R draws a random number at each near tie with the largest value so far. Rows that may
    # have one go to base R, in order, so the draws are the same. The margin covers a run of ties.
    size <- reduce(select(is.finite(m), abs(m), 0L), "max", 2)
    gap <- cast(m[, -1, drop = FALSE], real_type(m)) -
      accumulate(m, "max", 2L)[, -columns, drop = FALSE]
    clear <- reduce(abs(gap) > size * (2e-5 * columns), "all", 2)
    rows <- as.vector(which(is.na(clear) | !clear))
    if (length(rows) > 0) {
      result[rows] <- base::max.col(as.array(m[rows, , drop = FALSE]), "random")
    }
  }
  result
}
