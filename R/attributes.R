# Applies `setter`, such as `names<-`, to `x`. R's own setters would put a long array in an ALTREP
# wrapper, which has no handle. So base R checks and applies the change on such a wrapper, which
# reads no values, and the array then takes the wrapper's attributes.
relabel <- function(x, setter, value, call = sys.call(sys.parent())) {
  value <- plain(value)
  model <- via_base(setter(unclass(x), value), "shape", "value", call)
  if (is_foreign(x)) model else unwrap(ffi_relabel(x, model), call)
}

#' @export
`dim<-.MXNDArray` <- function(x, value) {
  result <- .Call(wrap__ffi_set_dim, x, value)
  if (is.list(result)) or_else(unwrap(result), relabel(x, `dim<-`, value)) else result
}

#' @export
`dimnames<-.MXNDArray` <- function(x, value) {
  relabel(x, `dimnames<-`, value)
}

#' @export
`names<-.MXNDArray` <- function(x, value) {
  relabel(x, `names<-`, value)
}
