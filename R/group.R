#' Summaries by group, and of rolling windows
#'
#' `mx.nd.group()` summarises the slices of an array that share a group, as [rowsum()] does for sums
#' of rows. `mx.nd.rolling()` summarises each run of `width` neighbouring slices.
#'
#' Each window is added up on its own, so no error builds up along a series, and a huge or missing
#' value affects only the windows that hold it. The time does not depend on `width`, except for
#' medians and quantiles, where it grows in proportion.
#'
#' @param x An NDArray or a plain R value.
#' @param group A vector or factor with an entry for each position `along` the dimension. Positions
#'   whose group is `NA` are left out.
#' @param width The number of positions in a window.
#' @param fun `"sum"`, `"mean"`, `"min"`, `"max"`, `"var"`, `"sd"`, `"median"` or `"quantile"`, or
#'   one of those functions. `"count"` or `length` gives the number of values, which with `na.rm` is
#'   the number that are present.
#' @param along The R dimension to work along, by name or counted from 1.
#' @param na.rm Whether to leave out `NA` and `NaN` in `x`. An extreme of nothing is then `NA`.
#' @param probs The probabilities for `"quantile"`. Several make a new first dimension.
#' @param align Whether a window ends at the position of its result (`"right"`), starts there
#'   (`"left"`), or lies around it (`"center"`), with one more position before it than after it if
#'   `width` is even.
#' @returns An [MXNDArray] like `x`. `mx.nd.group()` gives one position for each group that occurs,
#'   sorted and named as by [rowsum()]. `mx.nd.rolling()` keeps all positions, and gives `NA` where
#'   a window would reach past the ends. Counts and sums of logicals are int32, and means, spreads
#'   and quantiles of integers are float64.
#' @examples
#' mx.nd.group(iris[1:4], iris$Species, "mean")
#' mx.nd.group(airquality[1:2], airquality$Month, "count", na.rm = TRUE)
#' mx.nd.rolling(airquality$Temp[1:10], 3, "max")
#' @export
mx.nd.group <- function(
  x,
  group,
  fun = "sum",
  along = 1,
  na.rm = FALSE,
  probs = seq(0, 1, 0.25)
) {
  x <- as_operand(x)
  axis <- one_axis(x, along)
  dims <- dims_of(x)
  summary <- as_summary(fun, probs, na.rm)
  if (!is.atomic(group) || length(group) != dims[[axis]]) {
    abort(
      "shape",
      sprintf("`group` must be a vector of length %.0f, as dimension %d is.", dims[[axis]], axis),
      "group"
    )
  }
  groups <- exact_groups(group, x)
  dims[[axis]] <- length(groups$levels)
  perm <- c(axis, other_axes(x, axis))
  result <- summarise_groups(permuted(bare(x), perm), groups, summary, prod(dims[-axis]))
  if (summary$name == "sum" && !is_int64(x)) {
    result <- cast(result, if (is.double(x)) real_type(x) else "int32")
  }
  result <- permuted(shaped(result, c(summary$width, dims[perm])), c(1, 1 + order(perm)))
  labels <- or_else(labels_of(x), vector("list", length(dims)))
  labels[axis] <- list(groups$levels)
  after_quantiles(result, summary, dims, labels)
}

#' @rdname mx.nd.group
#' @export
mx.nd.rolling <- function(
  x,
  width,
  fun = "mean",
  along = 1,
  na.rm = FALSE,
  probs = seq(0, 1, 0.25),
  align = "right"
) {
  x <- as_operand(x)
  axis <- one_axis(x, along)
  dims <- dims_of(x)
  width <- as_whole(plain(width), "width", 1)
  summary <- as_summary(fun, probs, na.rm)
  align <- as_choice(align, c("right", "center", "left"), "align")
  lead <- switch(align, right = width - 1, center = width %/% 2, left = 0)
  sizes <- c(prod(dims[seq_len(axis - 1)]), dims[[axis]], prod(dims[-seq_len(axis)]))
  result <- unwrap(
    ffi_rolling(x, sizes, as.double(c(width, lead)), summary$name, summary$probs, summary$na.rm)
  )
  if (is.null(dim(x)) && summary$width == 1) {
    return(shaped(result, NULL, names(x)))
  }
  after_quantiles(result, summary, dims, labels_of(x))
}

summary_names <- c("sum", "mean", "min", "max", "count", "var", "sd", "median", "quantile")

new_summary <- function(name, na.rm, probs = 0.5) {
  list(name = name, na.rm = na.rm, probs = as.double(probs), width = length(probs))
}

as_summary <- function(fun, probs, na.rm, call = sys.call(sys.parent())) {
  name <- if (is.function(fun)) known_function(fun) else fun
  name <- as_choice(if (identical(name, "length")) "count" else name, summary_names, "fun", call)
  probs <- if (name == "quantile") as_probabilities(probs, call) else 0.5
  new_summary(name, as_flag(na.rm, "na.rm", call), probs)
}

# `result` with `dims` and `labels`. If there are several quantiles, they get an extra first
# dimension.
after_quantiles <- function(result, summary, dims, labels) {
  if (summary$width > 1) {
    labels <- c(list(quantile_names(summary$probs)), or_else(labels, vector("list", length(dims))))
    dims <- c(summary$width, dims)
  }
  shaped(result, dims, if (!is.null(names(labels)) || any(lengths(labels) > 0)) labels)
}

# A vector with the summary of each group in each of the `columns` of `x`. Groups are a list of
# `levels`, and of `codes` that give each row a number among those, or NA.
summarise_groups <- function(x, groups, summary, columns = 1, call = sys.call(sys.parent())) {
  result <- ffi_summarise_groups(
    x,
    groups$codes,
    length(groups$levels),
    columns,
    summary$name,
    summary$probs,
    summary$na.rm
  )
  unwrap(result, call)
}

group_sizes <- function(groups) {
  if (inherits(groups$codes, "MXNDArray")) {
    unwrap(ffi_tabulate(groups$codes, length(groups$levels)))
  } else {
    base::tabulate(groups$codes, length(groups$levels))
  }
}

factor_groups <- function(f) {
  list(codes = unclass(f), levels = levels(f))
}

without_empty <- function(groups) {
  is_used <- group_sizes(groups) > 0
  if (all(is_used)) {
    return(groups)
  }
  list(codes = cumsum(is_used)[groups$codes], levels = groups$levels[is_used])
}

# Makes a group for each distinct value of `group`. factor() would compare numbers as text, which
# has only 15 digits.
exact_groups <- function(group, beside) {
  if (!is_numbers(group)) {
    return(without_empty(factor_groups(as.factor(group))))
  }
  found <- distinct(group, beside)
  keys <- if (is_int64(found$keys) && requireNamespace("bit64", quietly = TRUE)) {
    bit64::as.integer64(found$keys)
  } else if (is_narrow(found$keys)) {
    found$keys
  } else {
    values(found$keys)
  }
  groups <- list(codes = found$codes, levels = as.character(keys))
  if (is.double(group) && any(is_nan <- is.nan(shaped(beside_ours(group, beside))))) {
    groups$levels <- c(groups$levels, "NaN")
    groups$codes[is_nan] <- length(groups$levels)
  }
  groups
}
