#' Pack batches into one array
#'
#' A packer joins arrays along their last dimension, in time linear in their total size. The first
#' push fixes the rank and the other extents. A push that does not fit is refused and leaves the
#' packer as it was, and what happens to an array after its push does not change the packer.
#'
#' Batches of different types are promoted as in arithmetic between NDArrays. Names and dimnames
#' are not kept. A packer cannot be saved, but what it gives can.
#'
#' @returns A list of three functions.
#' * `push(x)` adds an NDArray or a plain R value.
#' * `get()` gives all that was pushed as a plain array (a vector for rank 1, or if it is nothing).
#' * `get.nd()` gives it as an [MXNDArray]. Pushing can go on after either.
#' @examples
#' packer <- mx.nd.arraypacker()
#' packer$push(mx.nd.ones(c(2, 3)))
#' packer$push(matrix(5, 2, 1))
#' packer$get()
#' @export
mx.nd.arraypacker <- function() {
  packer <- ffi_packer()
  list(
    push = function(x) {
      # Loops call this every round, so it skips the wrappers where it can.
      signal <- .Call(wrap__ffi_packer_push, packer, if (is.atomic(x)) x else as_input(x, "x"))
      invisible(if (is.list(signal)) unwrap(signal))
    },
    get = function() as.array(unwrap(ffi_packer_get(packer))),
    get.nd = function() unwrap(ffi_packer_get(packer))
  )
}
