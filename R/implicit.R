# Methods that hand the plain values to base R. Base R's methods for matrices and numbers would be
# found through an NDArray's class anyway. But R copies a class to results of another shape, and
# some of those methods insist on is.vector().

#' @export
all.equal.MXNDArray <- function(target, current, ...) {
  base::all.equal(fallback(without_gradient(target)), fallback(without_gradient(current)), ...)
}

#' @export
anyDuplicated.MXNDArray <- function(x, incomparables = FALSE, ...) {
  anyDuplicated(fallback(x), incomparables, ...)
}

#' @export
as.data.frame.MXNDArray <- function(
  x,
  row.names = NULL,
  optional = FALSE,
  ...,
  nm = deparse1(substitute(x))
) {
  if (length(dim(x)) > 1) {
    as.data.frame(fallback(x), row.names, optional, ...)
  } else {
    column <- if (is_traced(x)) plain_or_proxy(x) else fallback(x)
    as.data.frame.vector(c(column), row.names, optional, ..., nm = nm)
  }
}

#' @export
as.Date.MXNDArray <- function(x, ...) {
  as.Date(fallback(x), ...)
}

#' @export
as.list.MXNDArray <- function(x, ...) {
  if (is_traced(x)) traced_as_vector(x, "list") else as.list(fallback(x), ...)
}

#' @export
as.POSIXct.MXNDArray <- function(x, tz = "", ...) {
  as.POSIXct(fallback(x), tz, ...)
}

#' @export
as.POSIXlt.MXNDArray <- function(x, tz = "", ...) {
  as.POSIXlt(fallback(x), tz, ...)
}

#' @exportS3Method grDevices::as.raster
as.raster.MXNDArray <- function(x, ...) {
  grDevices::as.raster(fallback(x), ...)
}

#' @export
as.table.MXNDArray <- function(x, ...) {
  as.table(fallback(x), ...)
}

#' @exportS3Method graphics::barplot
barplot.MXNDArray <- function(height, ...) {
  graphics::barplot(fallback(height), ...)
}

#' @exportS3Method graphics::boxplot
boxplot.MXNDArray <- function(x, ...) {
  invisible(graphics::boxplot(fallback(x), ...))
}

#' @exportS3Method stats::diffinv
diffinv.MXNDArray <- function(x, ...) {
  stats::diffinv(fallback(x), ...)
}

#' @export
duplicated.MXNDArray <- function(x, incomparables = FALSE, ...) {
  refuse_along("duplicated", ...)
  on_host(x, duplicated, incomparables, ...)
}

#' @exportS3Method utils::edit
edit.MXNDArray <- function(name, ...) {
  on_host(name, utils::edit, ...)
}

#' @export
isSymmetric.MXNDArray <- function(object, ...) {
  isSymmetric(fallback(without_gradient(object)), ...)
}

#' @exportS3Method stats::kernapply
kernapply.MXNDArray <- function(x, ...) {
  stats::kernapply(fallback(x), ...)
}

#' @exportS3Method utils::relist
relist.MXNDArray <- function(flesh, skeleton = attr(flesh, "skeleton")) {
  utils::relist(plain(flesh), fallback(skeleton))
}

# Groups can be many and small, and a call on each would cost far more than it does on plain values.
#' @export
split.MXNDArray <- function(x, f, drop = FALSE, ...) {
  if (is_traced(x)) {
    return(lapply(split(seq_along(x), f, drop, ...), function(places) plain_or_proxy(x[places])))
  }
  split(fallback(x), f, drop, ...)
}

#' @export
`split<-.MXNDArray` <- function(x, f, drop = FALSE, ..., value) {
  if (is_traced(x)) {
    return(in_our_scope(`split<-.default`)(x, f, drop, ..., value = value))
  }
  on_host(x, `split<-`, f, drop, ..., value = lapply(value, plain), narrow = FALSE)
}

#' @exportS3Method utils::str
str.MXNDArray <- function(object, ...) {
  if (!is.mx.ndarray(object)) {
    return(utils::str(plain(object), ...))
  }
  extents <- paste0(
    ifelse(dims_of(object) > 0, "1:", ""),
    sprintf("%.0f", dims_of(object)),
    collapse = ", "
  )
  first <- format(as.vector(at(object, seq_len(min(length(object), 5)))), digits = 3, trim = TRUE)
  cat(
    " MXNDArray",
    mx.nd.dtype(object),
    format(ctx(object)),
    paste0("[", extents, "]"),
    first,
    if (length(object) > 5) "..."
  )
  cat("\n")
}

#' @export
subset.MXNDArray <- function(x, subset, select, drop = FALSE, ...) {
  if (!is.matrix(x)) {
    return(x[subset & !is.na(subset)])
  }
  numbers <- stats::setNames(as.list(seq_len(ncol(x))), colnames(x))
  columns <- if (missing(select)) TRUE else eval(substitute(select), numbers, parent.frame())
  x[if (missing(subset)) TRUE else subset & !is.na(subset), columns, drop = drop]
}

#' @export
summary.MXNDArray <- function(object, ...) {
  refuse_along("summary", ...)
  summary(fallback(object), ...)
}

#' @export
unique.MXNDArray <- function(x, incomparables = FALSE, ...) {
  refuse_along("unique", ...)
  on_host(x, unique, incomparables, ...)
}

#' @export
xtfrm.MXNDArray <- function(x) {
  xtfrm(fallback(x))
}
