#' Share memory through the array interface
#'
#' The array interface is a description of where an array's values lie in memory, by which one
#' library can read another's array without a copy. NumPy, CuPy and XGBoost all use it, and XGBoost
#' writes it as JSON. These two functions write and read that JSON, for code that talks to such a
#' library directly. For Python and Arrow you do not need them; see [mxnd-sharing], which also says
#' what happens when the other side writes. Element `[i, j]` in R is element `[i - 1, j - 1]` there.
#'
#' `mx.nd.from.interface()` reads versions 0 to 3, with the keys `data`, `shape`, `typestr` and
#' `version`, and any of `strides`, `stream` and `mask`. The pointer tells whether memory is the
#' host's or a GPU's, and the call waits for `stream`. Strides may be negative or zero. The memory
#' is shared, unless it is big-endian, unaligned or masked, or holds long doubles, which become
#' float64.
#'
#' A `mask` is an interface too, and what it marks as invalid becomes `NA`; a type without `NA`
#' widens then. With `typestr` `"t1"` or `"i1"` it has a bit for each row, low bit first, and its
#' `shape` counts bits. Any other has a value for each element, and is broadcast as in NumPy. A mask
#' of one dimension may be longer than the array.
#'
#' A JSON list of columns is copied into a matrix, of a type that holds the values of all.
#'
#' A wrong address can crash R. mxnd checks that the array lies within `buffer`, or within one
#' allocation on a GPU. For other main memory, it can only check that the address belongs to this
#' process.
#'
#' @param x An NDArray or a plain R value. NumPy has no bfloat16, so that is refused.
#' @param json The interface as text, of at most 64 MiB. An address may be a number or a string.
#' @param owner The object that keeps the memory alive. The result and its views keep it in turn.
#' @param buffer A raw vector, instead of `owner`. Addresses are then offsets into it.
#' @returns `mx.nd.interface()` gives a string, for the device that [ctx()] names. It holds for as
#'   long as `x` lives; for a plain `x`, as long as the string's attribute `owner` does. A logical
#'   or integer `NA` is described by a mask. The interface says read-only, and whoever takes it must
#'   keep to that, since other arrays may share the memory.
#'
#'   `mx.nd.from.interface()` gives an [MXNDArray], pinned to the device of a bare address. If the
#'   interface says read-only, `out =` refuses the array and its views.
#' @examples
#' x <- mx.nd.array(matrix(1:6, 2))
#' mx.nd.from.interface(mx.nd.interface(x), owner = x)
#'
#' json <- '{"data": [1, true], "shape": [2], "typestr": ">u2", "version": 3}'
#' mx.nd.from.interface(json, buffer = as.raw(c(9, 0, 1, 1, 0)))
#' @export
mx.nd.interface <- function(x) {
  shared <- unwrap(ffi_interface(as_input(x, "x", copy = FALSE)))
  structure(shared$json, owner = shared$owner)
}

#' @rdname mx.nd.interface
#' @export
mx.nd.from.interface <- function(json, owner = NULL, buffer = NULL) {
  if (!is.character(json) || anyNA(json)) {
    abort("argument", "`json` must be text.", "json")
  }
  text <- charToRaw(paste(enc2utf8(json), collapse = "\n"))
  unwrap(ffi_from_interface(text, or_else(owner, attr(json, "owner")), buffer))
}
