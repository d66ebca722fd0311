#' @export
Summary.MXNDArray <- function(..., na.rm = FALSE) {
  if (...length() == 1L) {
    result <- .Call(wrap__ffi_summary, .Generic, ..1, na.rm)
    if (!is.list(result) || !is.null(result <- unwrap(result, call(.Generic, quote(...))))) {
      return(result)
    }
  }
  call <- call(.Generic, quote(...))
  if (...length() > 1) {
    refuse_along(.Generic, ..., call = call)
  }
  generic <- get(.Generic, baseenv())
  args <- list(...)
  if (
    "finite" %in% names(args) || any(vapply(args, function(x) is.character(x) || is_foreign(x), NA))
  ) {
    return(via_base(
      do.call(generic, c(lapply(args, fallback, call), na.rm = na.rm)),
      "dtype",
      call = call
    ))
  }
  if (.Generic %in% c("any", "all")) {
    for (x in Filter(function(x) is.double(x) && is.object(x) && length(x) > 0, args)) {
      warn("coercing argument of type 'double' to logical", call)
    }
    args <- lapply(args, function(x) if (inherits(x, "MXNDArray")) cast(x, "bool") else x)
  }
  reductions <- if (.Generic == "range") c("min", "max") else .Generic
  if (any_traced(args) && (length(args) > 1 || .Generic == "range")) {
    return(traced_summary(reductions, args, na.rm))
  }
  # Each argument drops its own NAs: a NaN that only a sum made must stay.
  parts <- lapply(args, function(x) {
    if (inherits(x, "MXNDArray")) {
      summarise <- function(name) or_else(unwrap(ffi_summary(name, x, na.rm), call), numeric())
      unlist(lapply(reductions, summarise))
    } else if (isTRUE(na.rm) && is.atomic(x)) {
      x[!is.na(x)]
    } else {
      x
    }
  })
  if (length(parts) == 1 && length(parts[[1]]) == 1) {
    return(parts[[1]])
  }
  via_base(do.call(generic, unname(parts), quote = TRUE), "dtype", call = call)
}

#' @export
mean.MXNDArray <- function(x, trim = 0, na.rm = FALSE, ...) {
  if (...length() > 0) {
    refuse_along("mean", ...)
  }
  result <- if (missing(trim) || identical(trim, 0)) .Call(wrap__ffi_summary, "mean", x, na.rm)
  if (is.double(result)) {
    return(result)
  }
  force(na.rm)
  or_else(
    unwrap(result),
    via_base(mean(fallback(x), trim = trim, na.rm = na.rm), "argument", "trim")
  )
}

# The summaries `names` of all of `args` together, without reading any.
traced_summary <- function(names, args, na.rm) {
  summarise <- function(name) {
    summary <- function(x, na.rm) get(name, baseenv())(as_proxy(x), na.rm = na.rm)
    is_extreme <- name %in% c("min", "max")
    # A plain number needs no kernel of its own.
    parts <- lapply(args[lengths(args) > 0], function(x) {
      if (length(x) == 1 && (is_extreme || !isTRUE(na.rm))) as.vector(x) else summary(x, na.rm)
    })
    join <- switch(name, min = pmin, max = pmax, sum = `+`, prod = `*`, any = `|`, all = `&`)
    as_proxy(Reduce(if (is_extreme) function(a, b) join(a, b, na.rm = na.rm) else join, parts))
  }
  values(do.call(c, lapply(names, summarise)))
}
