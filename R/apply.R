native_functions <- c(
  sum = "base",
  mean = "base",
  min = "base",
  max = "base",
  prod = "base",
  any = "base",
  all = "base",
  cumsum = "base",
  which.max = "base",
  which.min = "base",
  sd = "stats",
  var = "stats",
  median = "stats"
)

# The name of `fun` if it is one of those above, or an S4 generic made from one.
known_function <- function(fun) {
  fun <- or_else(attr(fun, "mxnd_mask"), fun)
  if (methods::is(fun, "genericFunction")) {
    fun <- fun@default
    fun <- if (isS4(fun)) fun@.Data else fun
  }
  is_it <- function(name) identical(fun, getExportedValue(native_functions[[name]], name))
  Find(is_it, names(native_functions))
}

# The numbers of the dimensions that MARGIN names, or NULL if it is not plainly valid.
margin_axes <- function(x, margin) {
  axes <- match(plain(margin), if (is.character(margin)) names(dimnames(x)) else seq_along(dim(x)))
  if (length(axes) > 0 && !anyNA(axes) && anyDuplicated(axes) == 0) axes
}

# What base R's apply() gives, or NULL where only it can tell.
apply_natively <- function(x, kept, name, extra) {
  axes <- other_axes(x, kept)
  takes_na_rm <- !name %in% c("cumsum", "which.max", "which.min")
  usable <- length(extra) == 0 ||
    (takes_na_rm && identical(names(extra), "na.rm") && is_flag(extra[[1]]))
  if (!usable || length(axes) == 0 || length(x) == 0) {
    return(NULL)
  }
  if (name == "cumsum") {
    return(apply_cumsum(x, kept, axes))
  }
  result <- reduce_like_base(x, name, axes, isTRUE(extra$na.rm))
  if (!is.null(result)) {
    over_kept(permuted(shaped(result, dim(x)[sort(kept)]), match(kept, sort(kept))), x, kept)
  }
}

reduce_like_base <- function(x, name, axes, na.rm) {
  real <- function(result) cast(result, real_type(x))
  switch(
    name,
    mean = real(reduce(x, name, axes, na.rm)),
    prod = real(reduce(x, name, axes, na.rm)),
    sum = sum_like_base(x, reduce(x, name, axes, na.rm)),
    # Base R warns of a line with nothing to compare, and of doubles as logicals.
    min = ,
    max = if (!na.rm || min(reduce(x, "count", axes)) > 0) reduce(x, name, axes, na.rm),
    any = ,
    all = if (!is.double(x)) cast(reduce(x, name, axes, na.rm), "bool"),
    sd = real(variance(x, axes, na.rm, root = TRUE)),
    # The variance of a matrix is its covariance.
    var = if (length(axes) == 1) real(variance(x, axes, na.rm)),
    median = median_like_base(x, axes, na.rm),
    {
      positions <- which_extreme(x, sub("which.", "", name, fixed = TRUE), axes)
      if (!anyNA(positions)) positions
    }
  )
}

sum_like_base <- function(x, sums) {
  if (is_float(x)) {
    cast(sums, real_type(x))
  } else if (is.double(x)) {
    sums
  } else {
    cast(sums, if (fits_integer(sums)) "int32" else "float64")
  }
}

# A median keeps the type of `x` unless some line needs the mean of two values.
median_like_base <- function(x, axes, na.rm) {
  medians <- quantiles(x, axes, na.rm)
  counts <- shaped(reduce(x, "count", axes), dim(medians))
  averaged <- is.double(x) || any(counts %% 2L == 0L & !is.na(medians))
  cast(
    medians,
    if (averaged) {
      real_type(x)
    } else if (is.logical(x)) {
      "bool"
    } else {
      "int32"
    }
  )
}

apply_cumsum <- function(x, kept, axes) {
  count <- prod(dim(x)[axes])
  sums <- if (count > 1) {
    running(shaped(aperm(bare(x), c(axes, kept)), c(count, dim(x)[kept])), "sum")
  }
  if (is.null(sums)) {
    return(NULL)
  }
  labels <- dimnames(x)
  if (!is.null(labels)) {
    first <- labels[axes[[1]]]
    labels <- c(if (length(axes) == 1 || is.null(first[[1]])) first else list(NULL), labels[kept])
  }
  shaped(
    sums,
    c(as.integer(count), dim(x)[kept]),
    if (!is.null(names(labels)) || any(lengths(labels) > 0)) labels
  )
}

# rowSums() and its kin. `rows` says whether the first `dims` dimensions are the ones kept.
margin_totals <- function(x, name, rows, na.rm, dims, base, ..., call = sys.call(sys.parent())) {
  if (...length() > 0) {
    abort(
      "argument",
      sprintf("There are no further arguments. For `along`, use `mx.nd.%s()`.", name),
      "...",
      call
    )
  }
  result <- .Call(wrap__ffi_totals, name, x, rows, dims, na.rm)
  if (!is.list(result)) {
    return(result)
  }
  or_else(unwrap(result, call), on_host(x, base, na.rm, dims, kind = "shape", call = call))
}

operator_names <- c(
  "+",
  "-",
  "*",
  "/",
  "^",
  "%%",
  "%/%",
  "==",
  "!=",
  "<",
  "<=",
  ">",
  ">=",
  "&",
  "|"
)

is_operator <- function(fun) {
  is.primitive(fun) && any(vapply(mget(operator_names, baseenv()), identical, NA, fun))
}

# `stats` with extents of 1 for the dimensions of `x` outside `axes`, if it fills those exactly.
spread_over <- function(stats, x, axes) {
  dims <- dim(x)[axes]
  if (
    length(axes) == 0 ||
      length(stats) != prod(dims) ||
      (length(dim(stats)) > 1 && !identical(dim(stats), dims))
  ) {
    return(NULL)
  }
  with_dims(
    permuted(with_dims(stats, dims), order(axes)),
    replace(rep(1, length(dim(x))), axes, dims)
  )
}

outer_natively <- function(x, y, fun, ...) {
  dims <- c(dims_of(x), dims_of(y))
  counts <- as.double(c(length(x), length(y)))
  result <- if (identical(fun, "*")) {
    columns <- Map(function(side, count) with_dims(side, c(count, 1)), list(x, y), counts)
    unwrap(ffi_matmul(columns[[1]], columns[[2]], c(FALSE, TRUE)))
  } else if (is_operator(fun)) {
    fun(with_dims(x, c(counts[[1]], 1)), with_dims(y, c(1, counts[[2]])), ...)
  } else {
    flat <- function(values) if (is.object(values)) shaped(values) else as.vector(values)
    fun(rep(flat(x), times = counts[[2]]), rep(flat(y), each = counts[[1]]), ...)
  }
  dim(result) <- dims
  labels <- lapply(list(x, y), function(side) {
    if (is.array(side) || !is.null(names(side))) labels_of(side)
  })
  if (any(lengths(labels) > 0)) {
    blank <- function(given, side) or_else(given, vector("list", length(dims_of(side))))
    dimnames(result) <- c(blank(labels[[1]], x), blank(labels[[2]], y))
  }
  result
}
