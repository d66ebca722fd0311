#' @export
Summary.MXNDArray <- function(..., na.rm = FALSE) {
  call <- call(.Generic, quote(...))
  if (...length() > 1) {
    refuse_along(.Generic, ..., call = call)
  } else if (is_one_reduction(.Generic, ..1)) {
    value <- unwrap(ffi_summary(.Generic, ..1, na.rm), call)
    if (length(value) == 1) {
      return(value)
    }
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
  }
  reductions <- if (.Generic == "range") c("min", "max") else .Generic
  # Each argument drops its own NAs: a NaN that only a sum made must stay.
  parts <- lapply(args, function(x) {
    if (inherits(x, "MXNDArray")) {
      unlist(lapply(reductions, function(name) unwrap(ffi_summary(name, x, na.rm), call)))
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

# Whether the summary `generic` of `x` alone is one reduction, of which base R would not warn.
is_one_reduction <- function(generic, x) {
  switch(
    generic,
    range = FALSE,
    any = ,
    all = is.logical(x),
    is.logical(x) || is.integer(x) || is.double(x)
  )
}

#' @export
mean.MXNDArray <- function(x, trim = 0, na.rm = FALSE, ...) {
  if (...length() > 0) {
    refuse_along("mean", ...)
  }
  if (!identical(trim, 0) || is_foreign(x)) {
    force(na.rm)
    return(via_base(mean(fallback(x), trim = trim, na.rm = na.rm), "argument", "trim"))
  }
  result <- unwrap(ffi_summary("mean", x, na.rm))
  # The sum may have overflowed where the mean does not.
  if ((is.infinite(result) || is.nan(result)) && is_wide(x)) {
    result <- as.vector(careful_mean(bare(x), seq_along(dims_of(x)), na.rm))
  }
  result
}
