#' @rawNamespace if (getRversion() >= "4.3.0") S3method("%*%", MXNDArray, matrix_product)
matrix_product <- function(x, y) {
  result <- .Call(wrap__ffi_product, x, y, c(FALSE, FALSE), parent.frame())
  if (!is.list(result) || !is.null(result <- unwrap(result))) {
    return(result)
  }
  x <- leaving_loop(x, sys.call(), parent.frame())
  if (is.object(x) || is.object(y)) multiply(x, y, c(FALSE, FALSE), `%*%`) else x %*% y
}

#' @rawNamespace if (getRversion() >= "4.4.0") S3method(crossprod, MXNDArray, cross_product)
cross_product <- function(x, y = NULL, ...) {
  multiply(x, if (is.null(y)) x else y, c(TRUE, FALSE), crossprod)
}

#' @rawNamespace if (getRversion() >= "4.4.0") S3method(tcrossprod, MXNDArray, tcross_product)
tcross_product <- function(x, y = NULL, ...) {
  multiply(x, if (is.null(y)) x else y, c(FALSE, TRUE), tcrossprod)
}

# `flip` says which sides `base` transposes.
multiply <- function(x, y, flip, base, call = sys.call(sys.parent())) {
  result <- .Call(wrap__ffi_product, x, y, flip, NULL)
  if (!is.list(result) || !is.null(result <- unwrap(result, call))) {
    return(result)
  }
  ordinary <- function(side) is_numbers(side) && length(side) > 0 && length(dimnames(side)) <= 2
  if (!ordinary(x) || !ordinary(y)) {
    result <- via_base(base(fallback(x, call), fallback(y, call)), "shape", call = call)
    return(like(result, if (inherits(x, "MXNDArray")) x else y, call))
  }
  form <- product_form(x, y, base, call)
  depth <- length(x) / form$dim[[1]]
  left <- if (is.matrix(x)) x else with_dims(x, c(form$dim[[1]], depth))
  right <- if (is.matrix(y)) y else with_dims(y, c(depth, form$dim[[2]]))
  product <- unwrap(ffi_matmul(left, right, flip & c(is.matrix(x), is.matrix(y))), call)
  shaped(product, form$dim, form$dimnames)
}

# The dims and dimnames of a product. Whether a vector is a row or a column depends only on which
# extents are equal or 1. So base R multiplies tiny arrays with the same pattern of extents, whose
# dimnames say which original dimension each came from.
product_form <- function(x, y, base, call) {
  extents <- unique(c(1, dims_of(x), dims_of(y), length(x), length(y)))
  labels <- c(dimnames(x), dimnames(y))
  miniature <- function(side, before) {
    rank <- length(dim(side))
    if (rank != 1 && rank != 2) {
      return(numeric(match(length(side), extents)))
    }
    small <- match(dim(side), extents)
    tags <- dimnames(side)
    for (axis in which(lengths(tags) > 0)) {
      tags[[axis]] <- rep(as.character(before + axis), small[[axis]])
    }
    array(0, small, tags)
  }
  refuse <- function(cnd) {
    shown <- vapply(list(x, y), function(side) paste(dims_of(side), collapse = " x "), "")
    abort(
      "shape",
      paste0("non-conformable arguments: dims ", shown[[1]], " and ", shown[[2]], "."),
      call = call
    )
  }
  model <- withCallingHandlers(
    base(miniature(x, 0), miniature(y, length(dimnames(x)))),
    error = refuse
  )
  original <- function(tag) if (!is.null(tag)) labels[[as.integer(tag[[1]])]]
  list(
    dim = extents[dim(model)],
    dimnames = if (!is.null(dimnames(model))) lapply(dimnames(model), original)
  )
}
