# Small pieces that the methods are composed from. All run on the array's device.

dims_of <- function(x) {
  or_else(dim(x), length(x))
}

# Dimnames, or the names of a vector in that form.
labels_of <- function(x) {
  if (is.null(dim(x))) list(names(x)) else dimnames(x)
}

# Whether `x` is an NDArray or plain numbers, with no other class to honour.
is_numbers <- function(x) {
  (is.numeric(x) || is.logical(x)) && (!is.object(x) || inherits(x, c("MXNDArray", "integer64")))
}

is_filled_matrix <- function(x) {
  is.matrix(x) && is_numbers(x) && length(x) > 0
}

# Converts plain numbers `x` to an NDArray of the same type, in the context of the first NDArray in
# `...`. Anything else is returned unchanged, as is `x` if there is no NDArray.
beside_ours <- function(x, ...) {
  ours <- if (!is.object(x)) Find(function(other) inherits(other, "MXNDArray"), list(...))
  if (is.null(ours)) x else like(x, ours, narrow = FALSE)
}

is_count <- function(x, least = 0) {
  is.numeric(x) && length(x) == 1 && isTRUE(is.finite(x) & x >= least)
}

is_flag <- function(x) {
  isTRUE(x) || isFALSE(x)
}

# The values of `x` as an NDArray with only these attributes. `names` are its dimnames, or its names
# if `dim` is NULL.
shaped <- function(x, dim = NULL, names = NULL) {
  unwrap(ffi_shape(x, dim, names))
}

# Reshapes `x` to `dims`. A plain value stays plain, so that it does not widen a float32 operand.
with_dims <- function(x, dims) {
  if (is.object(x)) shaped(x, dims) else array(x, dims)
}

bare <- function(x) {
  shaped(x, dim(x))
}

cast <- function(x, dtype) {
  unwrap(ffi_cast(x, dtype))
}

is_float <- function(x) {
  switch(mx.nd.dtype(x), float64 = , float32 = , float16 = , bfloat16 = TRUE, FALSE)
}

# The type of a result that R would give as double.
real_type <- function(x) {
  switch(mx.nd.dtype(x), float32 = , float16 = , bfloat16 = "float32", "float64")
}

# Reduces `axes` to extent 1. Sums and counts come as float64 or int64.
reduce <- function(x, name, axes, na.rm = FALSE) {
  unwrap(ffi_reduce(x, name, as.integer(axes), na.rm), sys.call(sys.parent()))
}

accumulate <- function(x, name, axis = 1L) {
  unwrap(ffi_accumulate(x, name, axis))
}

# Elements by their positions in the whole array, which must be in range or NA.
at <- function(x, positions, dim = NULL, names = NULL) {
  unwrap(ffi_take(x, list(positions), dim, names))
}

permuted <- function(x, perm) {
  if (is.unsorted(perm)) aperm(x, perm) else x
}

other_axes <- function(x, axes) {
  all <- seq_along(dims_of(x))
  if (length(axes) > 0) all[-axes] else all
}

# A reduction of `x` with the dims and names of the `kept` axes; a vector if that is one axis.
over_kept <- function(result, x, kept) {
  labels <- labels_of(x)[kept]
  if (length(kept) > 1) {
    shaped(result, dims_of(x)[kept], labels)
  } else {
    shaped(result, NULL, unlist(labels, use.names = FALSE))
  }
}

# A stand-in with these attributes whose values are their own positions. It takes no memory, so
# base R can work out on it what a subscript means or what attributes a result has.
stand_in <- function(attributes, n) {
  model <- seq_len(n)
  for (name in intersect(c("dim", "dimnames", "names"), names(attributes))) {
    attr(model, name) <- attributes[[name]]
  }
  model
}
