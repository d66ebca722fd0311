#' @export
`[<-.MXNDArray` <- function(x, ..., value) {
  subscripts <- subscripts_of(...)
  if (missing(value)) {
    value <- ...elt(...length())
    subscripts <- subscripts[-...length()]
  }
  # The real call holds the whole value, which would be slow to print.
  call <- quote(x[...] <- value)
  # pmax() and pmin() give integers for plain logicals, but keep the type of an object.
  if (is.logical(x) && is_called_from(list(base::pmax, base::pmin))) {
    x <- +x
  }
  result <- .Call(wrap__ffi_assign, x, subscripts, value)
  if (!is.list(result) || !is.null(result <- unwrap(result, call))) {
    return(result)
  }
  result <- if (!is_foreign(x) && is_numbers(value) && length(value) > 0) {
    if (length(subscripts) > 1) {
      assign_axes(x, subscripts, value, call)
    } else {
      assign_linear(x, if (length(subscripts) == 1) subscripts[[1]] else everything, value, call)
    }
  }
  # Base R handles growing the array, changing it to another kind of vector, and most errors.
  or_else(result, assign_on_host(`[<-`, x, subscripts, value, call))
}

#' @export
`[[<-.MXNDArray` <- function(x, ..., value) {
  subscripts <- subscripts_of(...)
  if (missing(value)) {
    value <- ...elt(...length())
    subscripts <- subscripts[-...length()]
  }
  call <- quote(x[[...]] <- value)
  is_position <- function(i) is.numeric(i) && !is.object(i) && length(i) == 1 && isTRUE(i >= 1)
  if (length(value) == 1 && length(subscripts) > 0 && all(vapply(subscripts, is_position, NA))) {
    result <- unwrap(.Call(wrap__ffi_assign, x, subscripts, value), call)
    if (!is.null(result)) {
      return(result)
    }
  }
  position <- if (!is_foreign(x) && is_numbers(value) && length(value) == 1) {
    tryCatch(element_position(x, subscripts, call), mxnd_error_index = function(cnd) NULL)
  }
  if (is.null(position)) {
    return(assign_on_host(`[[<-`, x, subscripts, value, call))
  }
  unwrap(ffi_put(x, list(position), value), call)
}

assign_on_host <- function(fun, x, subscripts, value, call) {
  if (any_traced(list(x, value)) && is_numbers(x) && is_numbers(value)) {
    return(assign_by_positions(fun, x, subscripts, value, call))
  }
  on_host(
    x,
    function(x) call_with(fun, x, subscripts, value = plain(value)),
    kind = "index",
    narrow = !is_narrow(x) || !is_numbers(value) || is_narrow(assigned_nowhere(x, value)),
    call = call
  )
}

# Traced values must not be read by base R. So it does the assignment on the positions of `x` and
# `value` instead, and one gather then picks the values.
assign_by_positions <- function(fun, x, subscripts, value, call) {
  places <- length(x) + seq_along(value)
  model <- stand_in(attributes(x), length(x))
  model <- via_base(call_with(fun, model, subscripts, value = places), "index", call = call)
  all <- c(shaped(x), if (is.object(value)) shaped(value) else as.vector(value))
  unwrap(ffi_relabel(at(all, as.vector(model)), model), call)
}

# An empty array of the type that `x` would have with `value` in it.
assigned_nowhere <- function(x, value) {
  unwrap(ffi_put(at(x, integer()), list(integer()), value))
}

# assign_linear() and assign_axes() return NULL where base R must do the work.
assign_linear <- function(x, i, value, call) {
  # Base R turns a 1-d array into a named vector then.
  if (is.character(i) && length(dim(x)) == 1) {
    return(NULL)
  }
  positions <- if (is_everything(i)) seq_along(x) else quick_linear_positions(x, i)
  if (is.null(positions)) {
    positions <- base_linear_positions(x, i, call)
    if (anyNA(positions) || (is.logical(i) && length(i) > length(x))) {
      return(NULL)
    }
  }
  if (length(value) > 1 && anyNA(positions)) {
    return(NULL)
  }
  if (length(positions) %% length(value) != 0) {
    warn("number of items to replace is not a multiple of replacement length", call)
  }
  put(x, list(positions), length(positions), is.logical(i), value, call)
}

assign_axes <- function(x, subscripts, value, call) {
  positions <- all_axis_positions(x, subscripts, call)
  counts <- position_counts(positions, dim(x))
  if (
    length(value) > 1 && (prod(counts) %% length(value) != 0 || any(vapply(positions, anyNA, NA)))
  ) {
    return(NULL)
  }
  put(x, positions, counts, vapply(subscripts, is.logical, NA), value, call)
}

# Where a position repeats, R keeps the last value. Devices write in any order, so the earlier ones
# are dropped first. Positions that came from a mask are known to be `distinct`.
put <- function(x, positions, counts, distinct, value, call) {
  if (length(value) > 1 && prod(counts) > 0) {
    kept <- Map(function(i, distinct) if (!distinct) last_occurrences(i), positions, distinct)
    repeats <- !vapply(kept, is.null, NA)
    if (any(repeats)) {
      value <- rep(value, length.out = prod(counts))
      dim(value) <- counts
      value <- call_with(`[`, value, replace(kept, !repeats, list(everything)))
      positions[repeats] <- Map(
        function(i, keep) as.vector(i)[keep],
        positions[repeats],
        kept[repeats]
      )
    }
  }
  unwrap(ffi_put(x, positions, value), call)
}

# Which entries to keep, or NULL for all.
last_occurrences <- function(positions) {
  positions <- as.vector(positions)
  if (is.double(positions)) {
    positions <- trunc(positions)
  }
  if (is.unsorted(positions, strictly = TRUE) && anyDuplicated(positions) > 0) {
    which(!duplicated(positions, fromLast = TRUE))
  }
}
