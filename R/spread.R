# Variances and standardising. All of it is done in float64, which has digits and range to spare for
# every other type. Only float64 values themselves need the careful ways below.

is_wide <- function(x) {
  mx.nd.dtype(x) %in% c("float64", "int64", "uint64")
}

# A power of two near the largest finite value of each line. Dividing by it loses no digits.
magnitude <- function(x, axes) {
  largest <- reduce(select(is.finite(x), abs(x), 0), "max", axes)
  2^(floor(log2(select(largest > 1e-300, largest, 1e-300))) - 1)
}

# The mean, corrected by that of the deviations from it, as base R's is. So the mean of equal values
# is exactly that value.
corrected_mean <- function(x, axes, na.rm) {
  mean <- reduce(x, "mean", axes, na.rm)
  correction <- reduce(x - mean, "mean", axes, na.rm)
  mean + select(is.finite(correction), correction, 0)
}

# The same where a sum of the values may overflow.
careful_mean <- function(x, axes, na.rm) {
  x <- cast(x, "float64")
  unit <- magnitude(x, axes)
  corrected_mean(x / unit, axes, na.rm) * unit
}

# The means along `axes`. A sum of float64 values may overflow where their mean does not.
line_means <- function(x, axes, na.rm) {
  means <- reduce(x, "mean", axes, na.rm)
  if (is_wide(x) && is.infinite(unwrap(ffi_summary("max", abs(means), TRUE))[1])) {
    means <- careful_mean(bare(x), axes, na.rm)
  }
  means
}

# The sums of squares of the deviations from `centre`, leaving out those of NA if `na.rm`.
squared_deviations <- function(x, centre, axes, na.rm) {
  squares <- (x - centre)^2
  reduce(if (na.rm) select(is.na(x), 0, squares) else squares, "sum", axes)
}

# The variance, or its `root`. Two passes are taken, so that a large mean costs no digits.
variance <- function(x, axes, na.rm, root = FALSE) {
  wide <- is_wide(x)
  x <- cast(bare(x), "float64")
  n <- if (na.rm) cast(reduce(x, "count", axes), "float64") else prod(dims_of(x)[axes])
  freedom <- if (na.rm) {
    select(n < 2, NA_real_, n - 1)
  } else if (n < 2) {
    NA_real_
  } else {
    n - 1
  }
  mean <- reduce(x, "mean", axes, na.rm)
  result <- squared_deviations(x, mean, axes, na.rm) / freedom
  # A result may have left the range of doubles, or be no more than the rounding of the mean.
  if (wide && any(is.nan(mean) | is.infinite(result) | result <= (1e-12 * mean)^2, na.rm = TRUE)) {
    unit <- magnitude(x, axes)
    x <- x / unit
    result <- squared_deviations(x, corrected_mean(x, axes, na.rm), axes, na.rm) / freedom
    return(if (root) sqrt(result) * unit else result * unit * unit)
  }
  if (root) sqrt(result) else result
}

# The means of the columns of a matrix without names, as a float64 row.
column_centres <- function(x, na.rm) {
  if (!is_wide(x)) {
    return(reduce(x, "mean", 1, na.rm))
  }
  centres <- corrected_mean(cast(x, "float64"), 1, na.rm)
  if (all(is.finite(centres))) centres else careful_mean(x, 1, na.rm)
}

# What scale() divides the columns of a float64 matrix by.
column_scales <- function(x, wide) {
  count <- reduce(x, "count", 1)
  freedom <- select(count > 1L, count - 1L, 1L)
  root_mean_square <- function(x) sqrt(reduce(x^2, "sum", 1, na.rm = TRUE) / freedom)
  scales <- root_mean_square(x)
  if (wide && any(is.infinite(scales) | scales < 1e-150, na.rm = TRUE)) {
    unit <- magnitude(x, 1)
    scales <- root_mean_square(x / unit) * unit
  }
  scales
}

#' @export
scale.MXNDArray <- function(x, center = TRUE, scale = TRUE) {
  columns <- if (is.matrix(x)) ncol(x) else 1
  usable <- function(by) is_flag(by) || (is.numeric(by) && is_numbers(by) && length(by) == columns)
  if (is_foreign(x) || !usable(center) || !usable(scale) || length(x) == 0) {
    return(on_host(x, base::scale, plain(center), plain(scale)))
  }
  if (!is.matrix(x)) {
    x <- shaped(x, c(length(x), 1), if (!is.null(names(x))) list(names(x), NULL))
  }
  as_row <- function(by) with_dims(by, c(1, columns))
  as_attribute <- function(row) over_kept(cast(row, real_type(x)), x, 2)
  result <- bare(x)
  measured <- cast(result, "float64")
  if (isTRUE(center)) {
    centres <- column_centres(result, na.rm = TRUE)
    center <- as_attribute(centres)
  } else if (!isFALSE(center)) {
    centres <- as_row(center)
  }
  if (!isFALSE(center)) {
    result <- result - as_row(center)
    measured <- measured - centres
  }
  if (isTRUE(scale)) {
    scale <- as_attribute(column_scales(measured, is_wide(result)))
  }
  if (is_narrow(result) && !isFALSE(scale)) {
    # A deviation may be too large for float32 before it is divided.
    result <- cast(measured / as_row(scale), "float32")
  } else if (!isFALSE(scale)) {
    result <- result / as_row(scale)
  }
  used <- Filter(is.numeric, list("scaled:center" = center, "scaled:scale" = scale))
  model <- unclass(x)
  attributes(model)[names(used)] <- lapply(used, plain)
  unwrap(ffi_relabel(result, model))
}

# The covariances of the columns of a matrix without NA, or NULL if they overflow on the way.
covariances <- function(x) {
  centred <- bare(x) - cast(column_centres(bare(x), FALSE), real_type(x))
  result <- cross_product(centred) / (nrow(x) - 1)
  if (!any(is.infinite(result))) {
    shaped(result, dim(result), if (!is.null(colnames(x))) list(colnames(x), colnames(x)))
  }
}
