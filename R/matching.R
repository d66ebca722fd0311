# Whether the positions of `x` in `table` can be found on the device.
is_matched_natively <- function(x, table) {
  is_usual <- function(side) is_numbers(side) && !inherits(side, "integer64") && length(side) > 0
  (inherits(x, "MXNDArray") || inherits(table, "MXNDArray")) &&
    is_usual(x) &&
    is_usual(table) &&
    length(table) < 2^31
}

# `nomatch` is an integer, or NULL to ask only whether there is a match.
match_natively <- function(x, table, nomatch, call = sys.call(sys.parent())) {
  narrowed <- function(side, other) {
    if (is_narrow(side) || !is_narrow(other)) side else as_compared_with(side, other)
  }
  sides <- list(narrowed(x, table), narrowed(table, x))
  unwrap(ffi_match(beside_ours(sides[[1]], table), sides[[2]], nomatch), call)
}

#' @rdname base-methods
#' @export
match <- function(x, table, nomatch = NA_integer_, incomparables = NULL) {
  if (!is.object(x) && !is.object(table)) {
    return(base::match(x, table, nomatch, incomparables))
  }
  # Base R is quicker for a short vector, but it would round int64 values to doubles.
  is_long <- function(side) is.mx.ndarray(side) && mx.nd.dtype(side) == "int64"
  is_worthwhile <- length(x) >= 4096 || (is_long(x) && is_long(table))
  is_usual <- is_worthwhile && is.null(incomparables) && is.integer(nomatch)
  if (is_usual && length(nomatch) == 1 && is_matched_natively(x, table)) {
    return(values(match_natively(x, table, nomatch)))
  }
  if (is_narrow(x) || is_narrow(table)) {
    sides <- list(as_compared_with(x, table), as_compared_with(table, x))
    return(base::match(sides[[1]], sides[[2]], nomatch, as_float32(incomparables)))
  }
  base::match(x, table, nomatch, incomparables)
}

#' @rdname base-methods
#' @export
`%in%` <- function(x, table) {
  if (!is.object(x) && !is.object(table)) {
    base::match(x, table, 0L) > 0L
  } else if (!is_matched_natively(x, table)) {
    found <- match(x, table, 0L) > 0L
    if (is.mx.ndarray(x)) like(found, x) else found
  } else if (is.object(x) || length(x) > 1) {
    match_natively(x, table, NULL)
  } else if (is.na(x)) {
    match(x, table, 0L) > 0L
  } else {
    any(table == x, na.rm = TRUE)
  }
}

# Without this, base R's match() would compare an object's values as text.
#' @export
mtfrm.MXNDArray <- function(x) {
  fallback(x)
}

# Whether `x` is an NDArray that computes as float32.
is_narrow <- function(x) {
  is.double(x) && inherits(x, "MXNDArray") && real_type(x) == "float32"
}

# `x` converted as `==` would convert it to compare with `other`. One of the two computes as
# float32.
as_compared_with <- function(x, other) {
  if (is_narrow(x)) {
    if (is.character(other) || is.factor(other)) as.character(x) else fallback(x)
  } else if (is.object(x) && is.double(x)) {
    x
  } else {
    as_float32(x)
  }
}

# Numbers rounded to float32, except those too large for it. Anything else is left as it is.
as_float32 <- function(x) {
  if (!is.numeric(x) || !is_numbers(x)) {
    return(x)
  }
  rounded <- suppressWarnings(values(cast(x, "float32")))
  too_large <- is.infinite(rounded)
  replace(rounded, too_large, as.vector(x)[too_large])
}
