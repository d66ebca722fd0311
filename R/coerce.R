#' Get plain R values from an NDArray
#'
#' These give the values of an NDArray as ordinary R data, computing them and fetching them from a
#' GPU if need be. The result keeps its values even if the NDArray is later written with `out =`. A
#' large float64 or int32 result on the CPU is not copied, but shares the NDArray's memory until
#' some C code asks to write to it.
#'
#' Floats, int64, uint32 and uint64 become doubles. You get a warning if a 64-bit integer is too
#' large for a double to hold exactly. `bit64::as.integer64()` keeps such values.
#'
#' @param x An NDArray.
#' @param mode,... As for the base R function.
#' @returns `as.array()` keeps dims and dimnames, but gives a vector for rank 1, as MXNet did. The
#'   others give what they would for a plain array.
#' @examples
#' x <- mx.nd.array(matrix(1:6, 2))
#' as.array(x)
#' as.vector(x)
#' @export
as.array.MXNDArray <- function(x, ...) {
  if (is_traced(x)) {
    # A plain vector gains a `dim`, and an NDArray of rank 1 loses its own.
    labels <- if (!is.null(names(x))) list(names(x))
    if (length(dim(x)) < 2) {
      x <- if (is_proxy(x)) shaped(x, length(x), labels) else shaped(x, NULL, names(x))
    }
    return(plain_or_proxy(x))
  }
  if (length(dim(x)) < 2 && is_called_by_r("as.array")) {
    # R's own code, such as kronecker(), relies on getting an array.
    return(as.array(plain(x)))
  }
  if (is_foreign(x)) unclass(x) else unwrap(ffi_plain(x, FALSE, FALSE))
}

#' @rdname as.array.MXNDArray
#' @export
as.matrix.MXNDArray <- function(x, ...) {
  if (is_traced(x) && !is_for_matrix(parent.frame())) {
    labels <- if (!is.null(names(x))) list(names(x), NULL)
    return(plain_or_proxy(if (is.matrix(x)) x else shaped(x, c(length(x), 1), labels)))
  }
  # mahalanobis() takes a vector for one row, but only if is.vector() says that it is one.
  is_row <- length(dim(x)) < 2 && is_called_from(list(stats::mahalanobis))
  if (is_row) matrix(values(x), 1) else as.matrix(plain(x), ...)
}

#' @rdname as.array.MXNDArray
#' @export
as.vector.MXNDArray <- function(x, mode = "any") {
  if (is_traced(x) && !is_for_matrix(parent.frame(2))) {
    return(traced_as_vector(x, mode))
  }
  as.vector(if (mode %in% c("list", "expression", "pairlist")) plain(x) else plain_values(x), mode)
}

#' @export
as.double.MXNDArray <- function(x, ...) {
  if (is_traced(x)) traced_as_vector(x, "double") else as.double(values(x))
}

#' @export
as.integer.MXNDArray <- function(x, ...) {
  if (is_traced(x)) traced_as_vector(x, "integer") else as.integer(values(x))
}

#' @export
as.logical.MXNDArray <- function(x, ...) {
  if (is_traced(x)) traced_as_vector(x, "logical") else as.logical(values(x))
}

#' @exportS3Method bit64::as.integer64
as.integer64.MXNDArray <- function(x, ...) {
  unwrap(ffi_integer64(x))
}

# Whether `frame` belongs to the Matrix package. That converts an argument and dispatches again,
# which would never end if the conversion returned a proxy.
is_for_matrix <- function(frame) {
  identical(topenv(frame), the$matrix)
}

plain_values <- function(x) {
  if (is_traced(x)) plain(shaped(x)) else values(x)
}

traced_as_vector <- function(x, mode) {
  dtype <- switch(mode, numeric = , double = "float64", integer = "int32", logical = "bool")
  if (mode == "list") {
    stats::setNames(loop_values(x), names(x))
  } else if (mode == "any" || !is.null(dtype)) {
    values(if (is.null(dtype)) x else cast(x, dtype))
  } else {
    as.vector(plain(x), mode)
  }
}

# The plain values of `x`, with every attribute but the class.
plain <- function(x, is_fallback = FALSE, call = sys.call(sys.parent())) {
  if (!inherits(x, "MXNDArray")) {
    x
  } else if (is_foreign(x)) {
    unclass(x)
  } else {
    unwrap(ffi_plain(x, TRUE, is_fallback), call)
  }
}

# plain() for work that base R does in our place, which mx.memory() counts and mx.profile() reports.
fallback <- function(x, call = sys.call(sys.parent())) {
  plain(x, TRUE, call)
}

# Whether R has copied our class to data that is not numbers, as fft() does. Methods leave such
# data to base R.
is_foreign <- function(x) {
  (is.complex(x) || is.character(x) || is.list(x)) && inherits(x, "MXNDArray")
}

values <- function(x) {
  if (is_foreign(x)) unclass(x) else unwrap(ffi_values(x), sys.call(sys.parent()))
}

# Runs a base R function on the host, and brings its result back to the context and type of `x`.
on_host <- function(
  .x,
  .fun,
  ...,
  kind = "argument",
  narrow = TRUE,
  call = sys.call(sys.parent())
) {
  values <- fallback(.x, call)
  force_all(...)
  like(via_base(.fun(values, ...), kind, call = call), .x, call, narrow)
}

# Converts the plain `result` to an NDArray in the context of `x`. With `narrow`, doubles become
# float32 if `x` computes in that type. Anything but plain numbers is returned unchanged.
like <- function(result, x, call = sys.call(sys.parent()), narrow = TRUE) {
  if (is_foreign(x) || is.object(result) || !is_numbers(result)) {
    return(result)
  }
  unwrap(ffi_like(result, x, narrow), call)
}
