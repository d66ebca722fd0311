#' Sums, means, minima and maxima by group
#'
#' Reduces the slices of an array that share a group, as [rowsum()] does for sums of rows.
#'
#' @param x An NDArray or a plain R value.
#' @param group A vector or factor with an entry for each position `along` the dimension. Positions
#'   whose group is `NA` are left out.
#' @param fun `"sum"`, `"mean"`, `"min"` or `"max"`, or one of those functions.
#' @param along The R dimension that `group` describes, by name or counted from 1.
#' @param na.rm Whether to leave out `NA` and `NaN` in `x`. An extreme of nothing is then `NA`.
#' @returns An [MXNDArray] like `x`, with one position for each group that occurs, sorted and named
#'   as by [rowsum()]. Means of integers are float64, and sums of logicals int32.
#' @examples
#' mx.nd.group(iris[1:4], iris$Species, "mean")
#' @export
mx.nd.group <- function(x, group, fun = "sum", along = 1, na.rm = FALSE) {
  x <- as_operand(x)
  axis <- one_axis(x, along)
  dims <- dims_of(x)
  name <- if (is.function(fun)) known_function(fun) else fun
  if (!is.character(name) || !isTRUE(name %in% c("sum", "mean", "min", "max"))) {
    abort("argument", "`fun` must be sum, mean, min or max.", "fun")
  }
  na.rm <- as_flag(na.rm, "na.rm")
  if (!is.atomic(group) || length(group) != dims[[axis]]) {
    abort(
      "shape",
      sprintf("`group` must be a vector of length %.0f, as dimension %d is.", dims[[axis]], axis),
      "group"
    )
  }
  groups <- as_groups(group)
  lines <- permuted(bare(x), c(axis, other_axes(x, axis)))
  lines <- shaped(lines, c(dims[[axis]], prod(dims[-axis])))
  result <- if (name == "sum" && ncol(lines) == 1 && is_float(x)) {
    cast(unwrap(ffi_sum_groups(lines, as.integer(groups), nlevels(groups), na.rm)), real_type(x))
  } else {
    reduce_in_batches(lines, split(seq_along(groups), groups), name, na.rm)
  }
  result <- shaped(result, c(nlevels(groups), dims[-axis]))
  labels <- or_else(labels_of(x), vector("list", length(dims)))
  labels[axis] <- list(levels(groups))
  shaped(
    permuted(result, order(c(axis, other_axes(x, axis)))),
    replace(dims, axis, nlevels(groups)),
    labels
  )
}

# A factor whose levels are the keys of `group`, in order.
as_groups <- function(group) {
  if (is.factor(group) || is.character(group)) {
    return(factor(group))
  }
  # factor() would compare numbers as text, which has only 15 digits.
  keys <- if (is_int64(group) && requireNamespace("bit64", quietly = TRUE)) {
    bit64::as.integer64(group)
  } else {
    plain(group)
  }
  dim(keys) <- NULL
  distinct <- sort(unique(keys), na.last = TRUE)
  distinct <- distinct[!is.na(distinct) | is.nan(distinct)]
  if (inherits(keys, "integer64")) {
    # Its bits, read as doubles, would make all negative keys NaN.
    keys <- as.character(keys)
    distinct <- as.character(distinct)
  }
  names <- as.character(if (is_narrow(group)) like(distinct, group) else distinct)
  structure(match(unclass(keys), unclass(distinct)), levels = names, class = "factor")
}

# One row for each of `members`, which has the rows of each group.
reduce_in_batches <- function(lines, members, name, na.rm) {
  if (length(members) == 0) {
    return(lines[0, , drop = FALSE])
  }
  # Groups of like size go together, so the calls are few however many groups there are.
  batches <- split(seq_along(members), ceiling(log2(lengths(members))))
  parts <- lapply(batches, function(batch) reduce_groups(lines, members[batch], name, na.rm))
  do.call(rbind, unname(parts))[order(unlist(batches)), , drop = FALSE]
}

# One row for each group. Short groups are padded with NA.
reduce_groups <- function(lines, members, name, na.rm) {
  sizes <- lengths(members, use.names = FALSE)
  rows <- matrix(NA_integer_, max(sizes), length(members))
  rows[cbind(sequence(sizes), rep(seq_along(sizes), sizes))] <- unlist(members, use.names = FALSE)
  result <- unwrap(ffi_reduce_groups(lines, rows, name, na.rm))
  if (name == "mean" || is_float(lines)) {
    result <- cast(result, real_type(lines))
  } else if (!is.double(lines)) {
    result <- cast(result, "int32")
  }
  result
}
