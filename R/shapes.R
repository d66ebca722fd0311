# Base R's functions that make, reshape and pick from matrices. None leaves the device.

# `x`, which is not empty, repeated or cut short to fill an array of `dims`.
recycled <- function(x, dims, call = sys.call(sys.parent())) {
  unwrap(ffi_recycle(x, dims), call)
}

is_extent <- function(x) {
  is_count(x, 1) && x < 2^31 && x == floor(x)
}

with_dimnames <- function(x, dimnames) {
  if (length(dimnames) > 0) {
    dimnames(x) <- dimnames
  }
  x
}

native_matrix <- function(data = NA, nrow = 1, ncol = 1, byrow = FALSE, dimnames = NULL) {
  count <- length(data)
  dims <- if (is_numbers(data) && count > 0 && is_extent(nrow) && is_extent(ncol)) {
    if (missing(nrow)) c(count / ncol, ncol) else c(nrow, if (missing(ncol)) count / nrow else ncol)
  }
  # Base R warns unless the data fit a whole number of times.
  if (is.null(dims) || any(dims %% 1 != 0) || prod(dims) %% count != 0 || !is_flag(byrow)) {
    return(by_base(base::matrix, array = TRUE, kind = "shape"))
  }
  with_dimnames(if (byrow) t(recycled(data, rev(dims))) else recycled(data, dims), dimnames)
}

native_array <- function(data = NA, dim = length(data), dimnames = NULL) {
  usual <- is_numbers(data) && length(data) > 0 && is.numeric(dim) && is.null(names(dim))
  if (!usual || length(dim) == 0 || !all(vapply(plain(dim), is_extent, NA))) {
    return(by_base(base::array, array = TRUE, kind = "shape"))
  }
  with_dimnames(recycled(data, plain(dim)), dimnames)
}

#' @exportS3Method base::rep_len
rep_len.MXNDArray <- function(x, length.out) {
  if (is_foreign(x) || length(x) == 0 || !is_count(length.out)) {
    return(by_base(base::rep_len, array = TRUE))
  }
  shaped(recycled(x, floor(length.out)))
}

# The row numbers of a matrix of `dims` as one column, or with `columns`, its column numbers as one
# row. The result is in the context of `x`.
line_numbers <- function(x, dims, columns) {
  unwrap(ffi_numbers(x, as.integer(dims), columns))
}

native_row <- function(x, as.factor = FALSE) {
  if (!is_filled_matrix(x) || !isFALSE(as.factor)) {
    return(by_base(base::row, array = TRUE, kind = "shape"))
  }
  mx.nd.broadcast.to(line_numbers(x, dim(x), FALSE), shape = unname(dim(x)))
}

native_col <- function(x, as.factor = FALSE) {
  if (!is_filled_matrix(x) || !isFALSE(as.factor)) {
    return(by_base(base::col, array = TRUE, kind = "shape"))
  }
  mx.nd.broadcast.to(line_numbers(x, dim(x), TRUE), shape = unname(dim(x)))
}

# Compares the number of each row with that of each column.
compare_lines <- function(x, compare, dims = dim(x)) {
  compare(line_numbers(x, dims, FALSE), line_numbers(x, dims, TRUE))
}

native_upper.tri <- function(x, diag = FALSE) {
  if (!is_filled_matrix(x) || !is_flag(diag)) {
    return(by_base(base::upper.tri, array = TRUE))
  }
  compare_lines(x, if (diag) `<=` else `<`)
}

native_lower.tri <- function(x, diag = FALSE) {
  if (!is_filled_matrix(x) || !is_flag(diag)) {
    return(by_base(base::lower.tri, array = TRUE))
  }
  compare_lines(x, if (diag) `>=` else `>`)
}

diagonal_positions <- function(dims) {
  seq_len(min(dims)) * (dims[[1]] + 1) - dims[[1]]
}

native_diag <- function(x = 1, nrow, ncol, names = TRUE) {
  if (is_filled_matrix(x) && missing(nrow) && missing(ncol) && is_flag(names)) {
    labels <- lapply(if (names) dimnames(x), `[`, seq_len(min(dim(x))))
    shared <- if (length(labels) == 2 && identical(labels[[1]], labels[[2]])) labels[[1]]
    return(at(x, diagonal_positions(dim(x)), NULL, shared))
  }
  rows <- if (missing(nrow)) length(x) else nrow
  columns <- if (missing(ncol)) rows else ncol
  # A single number on its own is the size of an identity matrix.
  is_vector <- is_numbers(x) && length(dim(x)) < 2 && length(x) > (nargs() == 1)
  if (!is_vector || !is_extent(rows) || !is_extent(columns) || !is_flag(names)) {
    return(by_base(base::diag, array = TRUE, kind = "shape"))
  }
  is_diagonal <- compare_lines(x, `==`, c(rows, columns))
  result <- ifelse(is_diagonal, recycled(x, rows), vector(typeof(x), 1))
  is_named <- names && !is.null(names(x)) && rows == columns && rows == length(x)
  # Only some versions of R name the result.
  is_named <- is_named && !is.null(dimnames(base::diag(c(a = 1, b = 1))))
  with_dimnames(result, if (is_named) list(names(x), names(x)))
}

`native_diag<-` <- function(x, value) {
  if (!is_filled_matrix(x) || !is_numbers(value) || !length(value) %in% c(1, min(dim(x)))) {
    return(by_base(base::`diag<-`, array = TRUE, kind = "shape"))
  }
  x <- beside_ours(x, value)
  x[diagonal_positions(dim(x))] <- value
  x
}

native_replace <- function(x, list, values) {
  x <- beside_ours(x, list, values)
  x[list] <- values
  x
}

native_embed <- function(x, dimension = 1) {
  rows <- dims_of(x)[[1]]
  is_series <- is_filled_matrix(x) || (is_numbers(x) && length(dim(x)) < 2)
  if (!is_series || !is_extent(dimension) || dimension > rows) {
    return(by_base(stats::embed, array = TRUE))
  }
  # Base R fills a matrix of doubles with the lags of a matrix.
  values <- if (is.matrix(x) && !is.double(x)) cast(x, "float64") else x
  unwrap(ffi_embed(shaped(values, c(rows, length(x) / rows)), dimension))
}
