# Order statistics as base R gives them.

# A float64 matrix with a row for each of `probs` and a column for each line along `axes`.
quantiles <- function(x, axes, na.rm, probs = 0.5, type = 7, call = sys.call(sys.parent())) {
  result <- ffi_quantiles(x, as.integer(axes), as.double(probs), as.integer(type), isTRUE(na.rm))
  unwrap(result, call)
}

are_probabilities <- function(probs) {
  is.numeric(probs) && length(probs) > 0 && isTRUE(all(probs >= 0 & probs <= 1))
}

is_quantile_type <- function(type) {
  is_count(type) && type %in% 1:9
}

quantile_names <- function(probs, ...) {
  percents <- 100 * probs
  # Whole percentages are formatted here, since base R takes longer to format them than we take to
  # find a few quantiles.
  is_whole <- all(abs(percents - round(percents)) <= 1e-14 * percents)
  if (is_whole && ...length() == 0 && length(probs) < 100) {
    sprintf("%.0f%%", percents)
  } else {
    names(stats::quantile(0, probs, ...))
  }
}

#' @exportS3Method stats::quantile
quantile.MXNDArray <- function(
  x,
  probs = seq(0, 1, 0.25),
  na.rm = FALSE,
  names = TRUE,
  type = 7,
  ...
) {
  refuse_along("quantile", ...)
  usual <- is_numbers(x) && are_probabilities(probs) && is_flag(na.rm) && is_flag(names)
  result <- if (usual && is_quantile_type(type) && all(...names() == "digits")) {
    known <- if (type == 7) unwrap(.Call(wrap__ffi_quantiles_now, x, probs, na.rm))
    or_else(known, values(quantiles(x, seq_along(dims_of(x)), na.rm, probs, type)))
  }
  # Base R refuses missing values unless it is to leave them out.
  if (is.null(result) || (anyNA(result) && !na.rm && anyNA(x))) {
    return(by_base(stats::quantile))
  }
  if (names) stats::setNames(result, quantile_names(as.vector(probs), ...)) else result
}

#' @exportS3Method stats::median
median.MXNDArray <- function(x, na.rm = FALSE, ...) {
  result <- if (is.double(x) && ...length() == 0L) .Call(wrap__ffi_quantiles_now, x, 0.5, na.rm)
  if (is.double(result) || !is.null(result <- unwrap(result))) {
    return(result)
  }
  refuse_along("median", ...)
  if (!is_numbers(x) || !is_flag(na.rm) || length(x) == 0) {
    return(by_base(stats::median))
  }
  values(median_like_base(x, seq_along(dims_of(x)), na.rm))
}

# A median keeps the type of `x` unless some line needs the mean of two values.
median_like_base <- function(x, axes, na.rm) {
  medians <- quantiles(x, axes, na.rm)
  is_even <- function() shaped(reduce(x, "count", axes), dim(medians)) %% 2L == 0L
  if (is.double(x) || any(is_even() & !is.na(medians))) {
    medians
  } else {
    cast(medians, if (is.logical(x)) "bool" else "int32")
  }
}

native_IQR <- function(x, na.rm = FALSE, type = 7) {
  diff(stats::quantile(x, c(0.25, 0.75), na.rm = na.rm, names = FALSE, type = type))
}

# The distinct `keys` of `x` in order, without NA, and the `codes` that number them.
distinct <- function(x, beside = x) {
  unwrap(ffi_distinct(x, beside), sys.call(sys.parent()))
}

native_ecdf <- function(x) {
  found <- if (is_numbers(x) && length(x) > 0) distinct(x)
  if (length(found$keys) == 0) {
    return(by_base(stats::ecdf))
  }
  totals <- cumsum(unwrap(ffi_tabulate(found$codes, length(found$keys))))
  count <- totals[[length(totals)]]
  # Take base R's function for a single value, and replace its steps with those for all of `x`.
  result <- stats::ecdf(0)
  steps <- list(x = as.double(found$keys), y = totals / count, nobs = count)
  list2env(steps, environment(result))
  # The function's body stays base R's, and calls this in place of the function of that name in
  # stats.
  lookup <- new.env(parent = parent.env(environment(result)))
  lookup$.approxfun <- `environment<-`(step_lookup, parent.env(lookup))
  parent.env(environment(result)) <- lookup
  structure(result, call = sys.call())
}

# This is saved with the function, which must go on working where mxnd is not installed.
step_lookup <- function(x, y, v, ...) {
  if (inherits(v, "MXNDArray") && is.numeric(v) && length(v) > 0) {
    asNamespace("mxnd")$step_values(x, y, v)
  } else {
    asNamespace("stats")$.approxfun(x, y, v, ...)
  }
}

# The value at `v` of a function that starts at 0, and steps to `y` at each of `x`.
step_values <- function(x, y, v) {
  at(like(c(0, y), v, narrow = FALSE), intervals(v, x, FALSE, FALSE, FALSE) + 1L)
}

#' @rdname base-methods
#' @export
order <- function(..., na.last = TRUE, decreasing = FALSE, method = c("auto", "shell", "radix")) {
  for (key in list(...)) {
    if (is.object(key) && inherits(key, "MXNDArray")) {
      positions <- order_natively(list(...), na.last, decreasing, method)
      return(or_else(positions, by_base(base::order, array = TRUE)))
    }
  }
  base::order(..., na.last = na.last, decreasing = decreasing, method = method)
}

order_natively <- function(keys, na.last, decreasing, method, call = sys.call(sys.parent())) {
  keys <- lapply(keys, function(key) if (is.factor(key)) unclass(key) else key)
  count <- length(keys[[1]])
  are_usual <- all(vapply(keys, is_numbers, NA)) && all(lengths(keys) == count) && count > 1
  has_directions <- is_flag(decreasing) ||
    (identical(method, "radix") && is.logical(decreasing) && !anyNA(decreasing))
  # Every method is stable, so all give the same answer.
  is_method <- is.character(method) && all(method %in% c("auto", "shell", "radix"))
  if (!are_usual || !has_directions || !is_method || !is.logical(na.last) || length(na.last) != 1) {
    return(NULL)
  }
  directions <- rep_len(decreasing, length(keys))
  positions <- unwrap(ffi_order_by(keys, directions, !isFALSE(na.last)), call)
  if (!is.na(na.last)) {
    return(positions)
  }
  is_missing <- Reduce(`|`, lapply(keys, function(key) c(is.na(key), use.names = FALSE)))
  positions[!at(beside_ours(is_missing, positions), positions)]
}

# The ranks within each run of `len` values, as a vector. NA comes last unless it is to be kept.
ranks <- function(x, len, ties, na.last, call = sys.call(sys.parent())) {
  result <- unwrap(ffi_ranks(x, len, ties), call)
  if (identical(na.last, "keep")) replace(result, is.na(shaped(x)), NA) else result
}

native_rank <- function(
  x,
  na.last = TRUE,
  ties.method = c("average", "first", "last", "random", "max", "min")
) {
  ties <- via_base(match.arg(ties.method, eval(formals(base::rank)$ties.method)), "argument")
  is_usual <- is_numbers(x) && length(x) > 0 && length(x) < 2^31 && ties != "random"
  if (!is_usual || !(identical(na.last, "keep") || (is.logical(na.last) && length(na.last) == 1))) {
    return(by_base(base::rank, array = TRUE, narrow = FALSE))
  }
  result <- ranks(x, length(x), ties, na.last)
  if (isFALSE(na.last)) {
    # The missing values move from the end to the start.
    present <- count_present(x)
    result <- result + ifelse(result > present, -present, length(x) - present)
    result <- cast(result, if (ties == "average") "float64" else "int32")
  }
  result <- shaped(result, NULL, names(x))
  if (is.na(na.last)) result[!is.na(shaped(x))] else result
}

native_p.adjust <- function(p, method = stats::p.adjust.methods, n = length(p)) {
  name <- chosen(method, stats::p.adjust.methods)
  if (!is_numbers(p) || length(p) == 0 || !missing(n) || name %in% c("", "hommel", "none")) {
    return(by_base(stats::p.adjust, array = TRUE))
  }
  shaped(unwrap(ffi_adjusted(p, name)), NULL, names(p))
}

first_extreme <- function(x, name) {
  position <- values(which_extreme(x, name, seq_along(dims_of(x))))
  if (is.na(position)) integer() else stats::setNames(position, names(x)[position])
}

native_which.max <- function(x) {
  if (is_numbers(x) && length(x) > 0) first_extreme(x, "max") else by_base(base::which.max)
}

native_which.min <- function(x) {
  if (is_numbers(x) && length(x) > 0) first_extreme(x, "min") else by_base(base::which.min)
}
