# Subscripts become positions: numbers from 1 within the extent, or NA. Positive numbers and
# logical masks stay on their device. For the rest, base R works the positions out on a stand-in.

# For each number of subscripts, the call that lists them.
subscript_lists <- local({
  one <- function(k) {
    name <- as.name(paste0("..", k))
    bquote(if (missing(.(name))) everything else .(name))
  }
  lapply(0:33, function(count) as.call(c(as.name("list"), lapply(seq_len(count), one))))
})

# The subscripts in `...`, with `everything` for an empty one.
subscripts_of <- function(...) {
  count <- ...length()
  if (count == 1L) {
    list(if (missing(..1)) everything else ..1)
  } else if (count == 2L) {
    list(if (missing(..1)) everything else ..1, if (missing(..2)) everything else ..2)
  } else if (count < length(subscript_lists)) {
    eval(subscript_lists[[count + 1]], environment(), NULL)
  } else {
    abort("index", "incorrect number of dimensions", call = sys.call(sys.parent()))
  }
}

everything <- quote(everything())

is_everything <- function(subscript) {
  identical(subscript, everything)
}

# Calls base R's `[`, `[<-` or the like with these subscripts.
call_with <- function(fun, x, subscripts, ...) {
  empty <- formals(function(x) NULL)
  literal <- function(value) if (is.language(value)) enquote(value) else value
  args <- lapply(subscripts, function(i) if (is_everything(i)) empty else list(literal(plain(i))))
  args <- c(unname(unlist(args, recursive = FALSE)), lapply(list(...), literal))
  do.call(function(...) fun(x, ...), args)
}

is_within <- function(i, extent) {
  if (!is.numeric(i) || (is.object(i) && !inherits(i, "MXNDArray"))) {
    return(FALSE)
  }
  if (length(i) == 1 && !is.object(i)) {
    return(!is.na(i) && i >= 1 && i < extent + 1)
  }
  # The extra 1 and 0 stop min() and max() from warning about an empty subscript.
  min(i, 1, na.rm = TRUE) >= 1 && max(i, 0, na.rm = TRUE) < extent + 1
}

# The positions for a mask or positive numbers, otherwise NULL.
quick_positions <- function(i, extent) {
  if (is.logical(i) && inherits(i, "MXNDArray") && length(i) == extent) {
    unwrap(ffi_which(i, TRUE))
  } else if (is_within(i, extent)) {
    i
  }
}

# NULL stands for the whole axis.
axis_positions <- function(i, extent, names, call) {
  if (is_everything(i)) {
    return(NULL)
  }
  or_else(quick_positions(i, extent), {
    model <- stand_in(list(dim = c(extent, 1), dimnames = list(names, NULL)), extent)
    via_base(unname(model[plain(i), 1]), "index", call = call)
  })
}

all_axis_positions <- function(x, subscripts, call) {
  dims <- dim(x)
  if (length(subscripts) != length(dims)) {
    abort("index", "incorrect number of dimensions", call = call)
  }
  labels <- dimnames(x)
  for (axis in seq_along(dims)) {
    subscripts[axis] <- list(axis_positions(subscripts[[axis]], dims[[axis]], labels[[axis]], call))
  }
  subscripts
}

position_counts <- function(positions, dims) {
  given <- !vapply(positions, is.null, NA)
  dims[given] <- lengths(positions[given])
  dims
}

is_matrix_subscript <- function(x, i) {
  is.matrix(i) && ncol(i) == length(dim(x)) && (is.numeric(i) || is.character(i))
}

# The positions for a single subscript without a visit to base R, or NULL.
quick_linear_positions <- function(x, i) {
  if (!is_matrix_subscript(x, i)) {
    return(quick_positions(i, length(x)))
  }
  dims <- dim(x)
  columns <- lapply(seq_along(dims), function(axis) i[, axis])
  if (all(mapply(is_within, columns, dims))) {
    # In float32 the sum below would round.
    exact <- function(column) if (is.object(column)) cast(column, "int64") else trunc(column)
    offsets <- Map(
      function(column, stride) (exact(column) - 1) * stride,
      columns,
      cumprod(c(1, dims))[seq_along(dims)]
    )
    Reduce(`+`, offsets, 1)
  }
}

# What base R's `x[i]` picks, with NA past the end.
base_linear_positions <- function(x, i, call) {
  via_base(stand_in(attributes(x), length(x))[plain(i)], "index", call = call)
}
