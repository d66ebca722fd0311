#' Make an NDArray from R data
#'
#' `mx.nd.array()` converts to float32 unless told otherwise, and gives a vector a `dim`, as MXNet
#' did. `as.mx.ndarray()` keeps R's type and shape. Both keep names and dimnames, and both
#' copy the values, because packages such as data.table change R's vectors in place.
#'
#' @section Types:
#' | `dtype` | R sees | computes as | holds `NA` |
#' | --- | --- | --- | --- |
#' | `"float32"`, `"float64"`, `"int64"` | double | itself | yes |
#' | `"int32"` | integer | itself | yes |
#' | `"bool"` | logical | itself | yes |
#' | `"float16"`, `"bfloat16"` | double | float32 | yes |
#' | `"int8"`, `"int16"`, `"uint8"`, `"uint16"` | integer | int32 | no |
#' | `"uint32"` | double | int64 | no |
#' | `"uint64"` | double | float64 | no |
#'
#' A cast to an integer type drops fractions. Out of range, int32 and int64 give `NA` with a
#' warning, as [as.integer()] does; the types without `NA` refuse such values, and `NA` too. A cast
#' to a narrower float type gives infinity for a number that is too large, with a warning.
#'
#' @param src.array,x A numeric, logical or raw vector, matrix or array of at most 32 dimensions; a
#'   data frame of numeric columns; a list of equally long vectors, which become the rows of a
#'   matrix; a `Matrix`; an `integer64`; an NDArray; or an array of [Python's or
#'   Arrow's][mxnd-sharing]. `is.mx.ndarray()` takes any object.
#' @param ctx A [context][mx.cpu]. `NULL` means the default, or for `as.mx.ndarray()` of an NDArray
#'   its own.
#' @param dtype The element type. For `as.mx.ndarray()`, `NULL` keeps the type of `x`.
#' @param copy `FALSE` shares the memory of `x` where its type and device allow. The array and its
#'   views then show whatever is written to `x`, and each operator on them is computed at once. For
#'   Python's arrays, see [mxnd-sharing].
#' @returns An [MXNDArray]. `is.mx.ndarray()` gives `TRUE` or `FALSE`.
#' @examples
#' is.mx.ndarray(mx.nd.array(1:3))
#' mx.nd.array(matrix(1:6, 2))
#' as.mx.ndarray(c(a = TRUE, b = NA))
#' mx.nd.array(volcano, dtype = "uint8")
#' @export
mx.nd.array <- function(src.array, ctx = NULL, dtype = "float32") {
  values <- rows_of_list(src.array, "src.array")
  unwrap(ffi_array(as_input(values, "src.array"), ctx, dtype))
}

#' @rdname mx.nd.array
#' @export
as.mx.ndarray <- function(x, ctx = NULL, dtype = NULL, copy = TRUE) {
  copy <- as_flag(copy, "copy")
  x <- rows_of_list(x, "x")
  unwrap(ffi_as_ndarray(as_input(x, "x", copy), ctx, dtype, copy))
}

#' @rdname mx.nd.array
#' @export
is.mx.ndarray <- function(x) {
  ffi_is_ndarray(x)
}

#' Make an NDArray of zeros or ones
#'
#' @param shape The dims: up to 32 whole numbers that are not negative. With none, the result is a
#'   single value.
#' @param ctx A [context][mx.cpu], or `NULL` for the default.
#' @param dtype The element type; see [mx.nd.array()].
#' @returns An [MXNDArray]. The values of `mx.nd.empty()` are not to be relied on: it is for use as
#'   `out =`.
#' @examples
#' mx.nd.zeros(c(2, 3))
#' mx.nd.ones(4, dtype = "int32")
#' @export
mx.nd.zeros <- function(shape, ctx = NULL, dtype = "float32") {
  unwrap(ffi_full(shape, 0, ctx, dtype))
}

#' @rdname mx.nd.zeros
#' @export
mx.nd.ones <- function(shape, ctx = NULL, dtype = "float32") {
  unwrap(ffi_full(shape, 1, ctx, dtype))
}

#' @rdname mx.nd.zeros
#' @export
mx.nd.empty <- function(shape, ctx = NULL, dtype = "float32") {
  # Filled all the same: a pooled buffer holds some other array's data.
  unwrap(ffi_full(shape, 0, ctx, dtype))
}

#' Copy an array to a device
#'
#' @param src An NDArray or a plain R value.
#' @param ctx The [context][mx.cpu] of the copy.
#' @returns An [MXNDArray] with the same dims, type and values. `out =` on either leaves the other
#'   as it is.
#' @examples
#' mx.nd.copyto(mx.nd.ones(3), mx.cpu())
#' @export
mx.nd.copyto <- function(src, ctx) {
  unwrap(ffi_copy_to(as_input(src, "src"), ctx))
}
