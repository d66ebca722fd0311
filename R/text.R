# The plain values for turning into text. A float32 287.3 is 287.299987792969 as a double, so each
# narrow float becomes the number with the fewest digits that still stands for it.
as_written <- function(x, call = sys.call(sys.parent())) {
  if (is_narrow(x)) unwrap(ffi_shortest(x), call) else fallback(x, call)
}

#' @export
as.character.MXNDArray <- function(x, ...) {
  values <- c(as_written(x), use.names = FALSE)
  if (is.double(values) || is_foreign(x)) {
    return(as.character(values, ...))
  }
  # factor() calls this on an object, whereas it matches plain integers without making text. They
  # mostly repeat, so each is formatted only once. c() forces R's deferred conversion now, or it
  # would be done for each repeat.
  distinct <- unique(values)
  c(as.character(distinct))[base::match(values, distinct)]
}

#' @export
format.MXNDArray <- function(x, ...) {
  format(as_written(x), ...)
}
