# R looks for an operator's own method before that of its group, which takes a little longer.
#' @export
#' @rawNamespace S3method("+", MXNDArray, Ops.MXNDArray)
#' @rawNamespace S3method("-", MXNDArray, Ops.MXNDArray)
#' @rawNamespace S3method("*", MXNDArray, Ops.MXNDArray)
#' @rawNamespace S3method("/", MXNDArray, Ops.MXNDArray)
#' @rawNamespace S3method("^", MXNDArray, Ops.MXNDArray)
#' @rawNamespace S3method("<", MXNDArray, Ops.MXNDArray)
#' @rawNamespace S3method("<=", MXNDArray, Ops.MXNDArray)
#' @rawNamespace S3method(">", MXNDArray, Ops.MXNDArray)
#' @rawNamespace S3method(">=", MXNDArray, Ops.MXNDArray)
#' @rawNamespace S3method("==", MXNDArray, Ops.MXNDArray)
#' @rawNamespace S3method("!=", MXNDArray, Ops.MXNDArray)
Ops.MXNDArray <- function(e1, e2) {
  # On small arrays each further call of R would show, so the usual case is one call of Rust.
  result <- if (missing(e2)) {
    .Call(wrap__ffi_unary, .Generic, e1)
  } else {
    .Call(wrap__ffi_binary, .Generic, e1, e2)
  }
  if (!is.list(result)) {
    result
  } else if (missing(e2)) {
    or_else(unwrap(result), get(.Generic, baseenv())(unclass(e1)))
  } else {
    or_else(unwrap(result), operate_on_host(get(.Generic, baseenv()), e1, e2))
  }
}

# For an operand that is text, complex, or of a class with its own operators.
operate_on_host <- function(operator, e1, e2, call = sys.call(sys.parent())) {
  if (any_traced(list(e1, e2)) && any(vapply(list(e1, e2), is_series_or_table, NA))) {
    return(operator(as_plain_numbers(e1), as_plain_numbers(e2)))
  }
  read <- if (is.character(e1) || is.character(e2)) as_written else fallback
  e1 <- read(e1, call)
  e2 <- read(e2, call)
  if (is.object(e1) || is.object(e2)) {
    operator(e1, e2)
  } else {
    via_base(operator(e1, e2), "dtype", call = call)
  }
}

# Makes R choose our method when the other operand is a Date, a time series or the like. Our method
# then calls that class's method with plain values.
#' @rawNamespace if (getRversion() >= "4.3.0") S3method(chooseOpsMethod, MXNDArray, choose_ours)
choose_ours <- function(x, y, mx, my, cl, reverse) {
  TRUE
}

elementwise <- function(name, x, call = sys.call(sys.parent())) {
  result <- .Call(wrap__ffi_unary, name, x)
  if (is.list(result)) or_else(unwrap(result, call), get(name, baseenv())(unclass(x))) else result
}

#' @export
Math.MXNDArray <- function(x, ...) {
  if (...length() > 0) {
    refuse_along(.Generic, ...)
  } else {
    result <- .Call(wrap__ffi_unary, .Generic, x)
    if (!is.list(result) || !is.null(result <- unwrap(result))) {
      return(result)
    }
  }
  if (is_foreign(x)) {
    get(.Generic, baseenv())(unclass(x), ...)
  } else if (.Generic == "round" || .Generic == "signif") {
    round_digits(x, .Generic, ...)
  } else if (startsWith(.Generic, "cum")) {
    cumulative(x, .Generic)
  } else if (.Generic == "log" && ...length() > 0) {
    log_base(x, ...)
  } else {
    elementwise(.Generic, x)
  }
}

round_digits <- function(
  x,
  generic,
  digits = if (generic == "round") 0 else 6,
  ...,
  call = sys.call(sys.parent())
) {
  # Powers of ten are exact up to the 22nd, and a double has 15 digits.
  usual <- if (generic == "round") -22:22 else 1:15
  if (!is.numeric(digits) || length(digits) != 1 || !digits %in% usual) {
    on_host(x, get(generic, baseenv()), plain(digits), call = call)
  } else if (generic == "round" && digits == 0) {
    elementwise(generic, x, call)
  } else if (is_float(x)) {
    unwrap(ffi_round(x, as.integer(digits), generic == "signif"), call)
  } else {
    on_host(x, get(generic, baseenv()), plain(digits), call = call)
  }
}

log_base <- function(x, base, call = sys.call(sys.parent())) {
  if (is.complex(base)) {
    return(log(fallback(x, call), plain(base)))
  }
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

#' @export
is.nan.MXNDArray <- function(x) {
  elementwise("is.nan", x)
}

#' @export
is.finite.MXNDArray <- function(x) {
  elementwise("is.finite", x)
}

#' @export
is.infinite.MXNDArray <- function(x) {
  elementwise("is.infinite", x)
}

#' @export
anyNA.MXNDArray <- function(x, recursive = FALSE) {
  any(is.na(x))
}
