# A longer array shows only its corners, and only they are read.
print_limit <- 1000

#' @export
print.MXNDArray <- function(x, ...) {
  if (is_traced(x)) {
    # The copy has no part in the trace, so its single values come back plain.
    print(unwatched(if (is_proxy(x)) plain(x) else like(plain(x), x)), ...)
    return(invisible(x))
  }
  if (!is.mx.ndarray(x)) {
    print(plain(x), ...)
    return(invisible(x))
  }
  dims <- or_else(dim(x), length(x))
  shape <- paste(format(dims, scientific = FALSE, trim = TRUE), collapse = " x ")
  cat("<MXNDArray ", shape, ", ", mx.nd.dtype(x), ", ", format(ctx(x)), ">\n", sep = "")
  if (length(x) <= print_limit) {
    print(plain(x), ...)
  } else {
    shown <- corners(x, dims)
    print(with_gaps(shown, dims, ...), quote = FALSE, right = TRUE)
    left <- format(length(x) - length(shown), big.mark = ",", scientific = FALSE)
    cat("# ", left, " more values\n", sep = "")
  }
  invisible(x)
}

# The first and last few positions of each dimension, labelled with their names or numbers.
corners <- function(x, dims) {
  axes <- seq_along(dims)
  # Past the fourth dimension only the first position is shown, or the pages would multiply.
  each_end <- c(5, 3, 1, 1, rep(0, length(dims)))[axes]
  picks <- Map(
    function(extent, n) {
      all <- seq_len(min(extent, n))
      unique(c(1, all, extent - rev(all) + 1))
    },
    dims,
    each_end
  )
  offsets <- Map(function(at, stride) (at - 1) * stride, picks, cumprod(c(1, dims))[axes])
  positions <- Reduce(function(a, b) c(outer(a, b, `+`)), offsets)
  given <- if (is.null(dim(x))) list(names(x)) else dimnames(x)
  labels <- lapply(axes, function(axis) {
    form <- if (length(dims) == 1) "[%.0f]" else c("[%.0f,]", "[,%.0f]", "%.0f")[min(axis, 3)]
    or_else(given[[axis]][picks[[axis]]], sprintf(form, picks[[axis]]))
  })
  names(labels) <- names(given)
  array(elements_at(x, positions + 1), lengths(picks), labels)
}

# `shown`, from corners(), as text with dots where rows and columns of the whole are left out.
with_gaps <- function(shown, dims, digits = NULL, ...) {
  columns <- matrix(shown, nrow(shown))
  text <- array(apply(columns, 2, format, digits = digits), dim(shown), dimnames(shown))
  picks <- lapply(seq_along(dims), function(axis) {
    all <- seq_len(dim(shown)[[axis]])
    if (axis <= 2 && length(all) < dims[[axis]]) append(all, NA, length(all) / 2) else all
  })
  text <- do.call(`[`, c(list(text), picks, drop = FALSE))
  text[is.na(text)] <- "..."
  dimnames(text) <- Map(function(own, at) replace(own, is.na(at), ""), dimnames(text), picks)
  text
}

elements_at <- function(x, positions) {
  unlist(lapply(positions, function(position) unwrap(ffi_element(x, position))))
}
