#' Memory layout
#'
#' R stores arrays in column-major order, with the first index changing fastest. C, NumPy and most
#' model runtimes expect row-major order, with the last changing fastest. An NDArray can lie either
#' way, and its layout never changes the values that R sees.
#'
#' [t()], [aperm()] and [mx.nd.slice()] move no data. They give views, which read the same memory in
#' another order. `mx.nd.contiguous()` really moves the values, so that they lie without gaps in the
#' order that you ask for.
#'
#' @param x An NDArray or a plain R value.
#' @param order Which index changes fastest: the first (`"column"`) or the last (`"row"`).
#' @returns `mx.nd.contiguous()` gives an [MXNDArray] with the same dims and values, dense in that
#'   order; it copies nothing if `x` already is. `mx.nd.strides()` computes `x`, and gives the
#'   distance in elements between neighbours along each dimension.
#' @examples
#' x <- mx.nd.array(volcano)
#' mx.nd.strides(x)
#' mx.nd.strides(t(x))
#' mx.nd.strides(mx.nd.contiguous(x, "row"))
#' @export
mx.nd.contiguous <- function(x, order = c("column", "row")) {
  if (identical(order, c("column", "row"))) {
    order <- "column"
  }
  unwrap(ffi_contiguous(as_input(x, "x"), order))
}

#' @rdname mx.nd.contiguous
#' @export
mx.nd.strides <- function(x) {
  unwrap(ffi_strides(as_input(x, "x")))
}

#' A range of the last dimension
#'
#' Picks neighbouring columns of a matrix, or neighbouring examples of a batch, as in MXNet.
#'
#' @param src An NDArray or a plain R value.
#' @param begin,end The range, counted from 0 and without `end`: R's `(begin + 1):end`.
#' @returns An [MXNDArray] that is a view of `src`. It copies nothing, and a write to either with
#'   `out =` shows in both.
#' @examples
#' mx.nd.slice(mx.nd.array(matrix(1:8, 2)), 1, 3)
#' @export
mx.nd.slice <- function(src, begin, end) {
  unwrap(ffi_slice(as_input(src, "src"), begin, end))
}

#' @export
t.MXNDArray <- function(x) {
  result <- .Call(wrap__ffi_transpose, x)
  if (is.list(result)) or_else(unwrap(result), t(unclass(x))) else result
}

#' @export
aperm.MXNDArray <- function(a, perm = NULL, resize = TRUE, ...) {
  if (is_foreign(a)) {
    return(aperm(unclass(a), perm, resize))
  }
  if (is.null(dim(a))) {
    abort("shape", "`a` must be an array, but has no dims.", "a")
  }
  if (is.character(perm)) {
    known <- names(dimnames(a))
    unknown <- setdiff(perm, known)
    if (length(unknown) > 0) {
      name <- encodeString(unknown[[1]], quote = "\"")
      abort("axis", sprintf("`perm` has %s, which names no dimension.", name), "perm")
    }
    perm <- match(perm, known)
  }
  unwrap(ffi_permute(a, perm, resize))
}
