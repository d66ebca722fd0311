#' @export
Ops.MXNDArray <- function(e1, e2) {
  if (missing(e2)) {
    return(elementwise(.Generic, e1))
  }
  result <- ffi_binary(.Generic, e1, e2)
  # On small arrays each further call would show, so the usual case leaves first.
  if (!is.list(result)) {
    result
  } else if (is_foreign(e1) || is_foreign(e2)) {
    get(.Generic, baseenv())(plain(e1), plain(e2))
  } else {
    unwrap(result)
  }
}

elementwise <- function(name, x, call = sys.call(sys.parent())) {
  if (is_foreign(x)) get(name, baseenv())(unclass(x)) else unwrap(ffi_unary(name, x), call)
}

# The members of the Math group that have no row in the op table.
host_math <- c("cummax", "cummin", "cumprod", "cumsum", "digamma", "signif", "trigamma")

#' @export
Math.MXNDArray <- function(x, ...) {
  if (.Generic == "log" && ...length() > 0) {
    log_base(x, ...)
  } else if (any(.Generic == host_math) || (...length() > 0 && !is_round_to_whole(.Generic, ...))) {
    on_host(x, get(.Generic, baseenv()), ...)
  } else {
    elementwise(.Generic, x)
  }
}

is_round_to_whole <- function(generic, digits, ...) {
  generic == "round" && ...length() == 0 && (identical(digits, 0) || identical(digits, 0L))
}

log_base <- function(x, base, call = sys.call(sys.parent())) {
  if (!is.numeric(base) && !is.logical(base)) {
    abort("dtype", sprintf("`base` must be numeric, not %s.", class(base)[[1]]), "base", call)
  }
  # These two are exact at the powers of their base.
  number <- if (length(base) == 1 && !is.mx.ndarray(base) && is.null(dim(base))) base else NA
  if (isTRUE(number == 2)) {
    log2(x)
  } else if (isTRUE(number == 10)) {
    log10(x)
  } else {
    log(x) / log(base)
  }
}

#' @export
is.na.MXNDArray <- function(x) {
  elementwise("is.na", x)
}
