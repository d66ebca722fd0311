# Variances and standardising.

# The float64 variances along `axes`, or their `root`s.
variance <- function(x, axes, na.rm, root = FALSE) {
  unwrap(ffi_variance(x, as.integer(axes), isTRUE(na.rm), root), sys.call(sys.parent()))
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
  scaled <- unwrap(ffi_standardise(x, center, scale))
  used <- function(given, measured) {
    if (isTRUE(given)) {
      stats::setNames(measured, colnames(x))
    } else if (!isFALSE(given)) {
      plain_or_proxy(given)
    }
  }
  model <- unclass(x)
  attr(model, "scaled:center") <- or_else(used(center, scaled$center), attr(x, "scaled:center"))
  attr(model, "scaled:scale") <- or_else(used(scale, scaled$scale), attr(x, "scaled:scale"))
  unwrap(ffi_relabel(scaled$values, model))
}
