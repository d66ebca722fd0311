# These are plain functions, since S4 dispatch on `...` would slow every call on other data.

#' @rdname base-methods
#' @export
pmin <- function(..., na.rm = FALSE) {
  for (part in list(...)) {
    if (is.object(part) && inherits(part, "MXNDArray")) {
      return(parallel_extreme("pmin", list(...), na.rm, part))
    }
  }
  base::pmin(..., na.rm = na.rm)
}

#' @rdname base-methods
#' @export
pmax <- function(..., na.rm = FALSE) {
  for (part in list(...)) {
    if (is.object(part) && inherits(part, "MXNDArray")) {
      return(parallel_extreme("pmax", list(...), na.rm, part))
    }
  }
  base::pmax(..., na.rm = na.rm)
}

# `ours` is the first NDArray among `parts`.
parallel_extreme <- function(name, parts, na.rm, ours, call = sys.call(sys.parent())) {
  result <- .Call(wrap__ffi_parallel_extreme, name, parts, na.rm)
  if (!is.list(result) || !is.null(result <- unwrap(result, call))) {
    return(result)
  }
  base <- function(...) baseenv()[[name]](..., na.rm = na.rm)
  parts <- lapply(parts, fallback, call)
  like(via_base(do.call(base, parts, quote = TRUE), "argument", call = call), ours, call)
}
