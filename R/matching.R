#' @rdname base-methods
#' @export
match <- function(x, table, nomatch = NA_integer_, incomparables = NULL) {
  if (!is.object(x) && !is.object(table)) {
    return(base::match(x, table, nomatch, incomparables))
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
  if (is.object(x) || is.object(table)) match(x, table, 0L) > 0L else base::match(x, table, 0L) > 0L
}

# Without this, base R's match() would compare an object's values as text.
#' @export
mtfrm.MXNDArray <- function(x) {
  fallback(x)
}

#' @export
cut.MXNDArray <- function(x, breaks, ...) {
  refuse_along("cut", ...)
  numbers <- fallback(x)
  if (is_narrow(x) && is.numeric(breaks) && !is.object(breaks) && length(breaks) > 1) {
    # A value that `==` finds equal to a break lies exactly on it.
    hit <- base::match(numbers, as_float32(breaks))
    numbers[!is.na(hit)] <- breaks[hit[!is.na(hit)]]
  }
  force_all(breaks, ...)
  via_base(cut(numbers, plain(breaks), ...), "argument")
}

# Whether `x` is an NDArray that computes as float32.
is_narrow <- function(x) {
  is.double(x) && inherits(x, "MXNDArray") && real_type(x) == "float32"
}

# `x` as `==` takes it beside `other`, where one of the two computes as float32.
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
