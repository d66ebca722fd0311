# The original function behind `fun`, if that is a mask or an S4 generic. Otherwise `fun` itself.
unmasked <- function(fun) {
  fun <- or_else(attr(fun, "mxnd_mask"), fun)
  if (isS4(fun) && !is.null(attr(fun, "generic")) && !is.null(attr(fun, "default"))) {
    fun <- fun@default
  }
  if (isS4(fun)) fun@.Data else fun
}

# Whether `fun` does what the function `name` of base R or stats does.
is_standard <- function(fun, name) {
  homes <- list(baseenv(), asNamespace("stats"), topenv(environment(unmasked)))
  is_it <- function(home) identical(fun, get0(name, home, inherits = FALSE))
  is_masked <- name %in% names(mask_arguments)
  is_it(homes[[1]]) || is_it(homes[[2]]) || (is_masked && is_it(homes[[3]]))
}

# The name of `fun` if it is a standard function that has a rule for slices.
known_function <- function(fun) {
  fun <- unmasked(fun)
  for (name in names(slice_rules)) {
    if (identical(fun, the$standard[[name]])) {
      return(name)
    }
  }
  NULL
}

# The name of the standard function that `head` calls when it is evaluated in `home`, or NULL.
standard_name <- function(head, home) {
  if (is.name(head)) {
    name <- as.character(head)
    fun <- get0(name, home, mode = "function")
    if (!is.null(fun) && is_standard(unmasked(fun), name)) name
  } else if (calls_standard(head, "::", home) && as.character(head[[2]]) %in% c("base", "stats")) {
    as.character(head[[3]])
  }
}

# The numbers of the dimensions that MARGIN names, or NULL if it is not plainly valid.
margin_axes <- function(x, margin) {
  axes <- match(plain(margin), if (is.character(margin)) names(dimnames(x)) else seq_along(dim(x)))
  if (length(axes) > 0 && !anyNA(axes) && anyDuplicated(axes) == 0) axes
}

# Whether the list of arguments `extra` is empty, or has nothing but a flag for `na.rm`.
has_only_na_rm <- function(extra) {
  length(extra) == 0 || (identical(names(extra), "na.rm") && is_flag(extra[[1]]))
}

# The result of apply(), computed on the device, or NULL if base R must do the work.
apply_natively <- function(x, kept, fun, extra) {
  axes <- other_axes(x, kept)
  if (length(axes) == 0 || length(x) == 0) {
    return(NULL)
  }
  name <- known_function(fun)
  is_reduction <- isTRUE(name %in% reduction_names) && has_only_na_rm(extra)
  if (!is_reduction && !(isTRUE(name %in% c("which.max", "which.min")) && length(extra) == 0)) {
    # Whatever goes wrong, base R will find it too, and give its own error.
    return(tryCatch(apply_to_slices(x, kept, axes, fun, name, extra), error = function(cnd) NULL))
  }
  # These reductions run along `axes` directly, without first making each slice contiguous.
  result <- reduce_like_base(x, name, axes, isTRUE(extra$na.rm))
  if (!is.null(result)) {
    in_order <- other_axes(x, axes)
    over_kept(permuted(shaped(result, dim(x)[in_order]), base::match(kept, in_order)), x, kept)
  }
}

# apply() as one evaluation of `fun` on all slices (see slices.R). `name` is the name of `fun` if it
# is a standard function with a rule for slices, and otherwise NULL.
apply_to_slices <- function(x, kept, axes, fun, name, extra) {
  dims <- unname(dim(x))
  labels <- dimnames(x)
  values <- shaped(permuted(bare(x), c(axes, kept)), c(prod(dims[axes]), prod(dims[kept])))
  slices <- new_slices(values, if (length(axes) == 1) labels[[axes]])
  result <- if (is.null(name)) {
    # A user's function is given doubles, and its results are not rounded.
    slices$values <- if (is.double(x)) cast(values, "float64") else values
    closure_on_slices(fun, slices, dims[axes], extra)
  } else {
    call_on_slices(name, c(list(slices), lapply(extra, constant)), length(axes) == 1)
  }
  require_that(is_slices(result))
  values <- result$values
  if (!is.null(name) && name != "rank" && is_float(values)) {
    values <- cast(values, real_type(x))
  }
  if (nrow(values) == 1) {
    return(over_kept(values, x, kept))
  }
  require_that(!identical(result$names, NA))
  # The first dimension keeps its title if it is as long as before.
  title <- names(labels)[axes[[1]]]
  is_titled <- isTRUE(nzchar(title)) && length(result$names) == length(labels[[axes[[1]]]])
  first <- stats::setNames(list(result$names), if (is_titled) title)
  labels <- c(first, or_else(labels[kept], vector("list", length(kept))))
  is_labelled <- !is.null(names(labels)) || any(lengths(labels) > 0)
  shaped(values, c(nrow(values), dim(x)[kept]), if (is_labelled) labels)
}

reduction_names <- c("sum", "mean", "min", "max", "prod", "any", "all", "sd", "var", "median")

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
    median = {
      medians <- median_like_base(x, axes, na.rm)
      if (is.double(x)) real(medians) else medians
    },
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
  for (name in if (is.primitive(fun)) operator_names) {
    if (identical(fun, baseenv()[[name]])) {
      return(TRUE)
    }
  }
  FALSE
}

# `stats` reshaped to broadcast along the `axes` of `x`, with extents of 1 elsewhere. NULL unless it
# fills those axes exactly.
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
