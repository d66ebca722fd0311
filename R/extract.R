#' @export
`[.MXNDArray` <- function(x, ..., drop = TRUE) {
  # Calling subscripts_of() would add a tenth to the time of the two commonest forms.
  subscripts <- if (...length() == 1L && !missing(..1)) {
    list(..1)
  } else if (...length() == 2L) {
    list(if (missing(..1)) everything else ..1, if (missing(..2)) everything else ..2)
  } else {
    subscripts_of(...)
  }
  result <- .Call(wrap__ffi_extract, x, subscripts, drop, parent.frame())
  if (!is.list(result) || !is.null(result <- unwrap(result))) {
    return(result)
  }
  x <- leaving_loop(x, sys.call(), parent.frame())
  drop <- !isFALSE(as.logical(drop)[1])
  if (!is.object(x) || is_foreign(x)) {
    call_with(`[`, unclass(x), subscripts, drop = drop)
  } else if (length(subscripts) > 1) {
    extract_axes(x, subscripts, drop, sys.call())
  } else if (length(subscripts) == 0 || is_everything(subscripts[[1]])) {
    unwrap(ffi_relabel(x, x))
  } else if (is.logical(subscripts[[1]]) && is_called_from(list(base::rank))) {
    # rank() would go on to compare the values of an object with one R call for each pair.
    fallback(x)[plain(subscripts[[1]])]
  } else if (is.logical(x) && is_called_from(list(base::pmax, base::pmin))) {
    extract_linear(+x, subscripts[[1]], drop, sys.call())
  } else {
    extract_linear(x, subscripts[[1]], drop, sys.call())
  }
}

extract_linear <- function(x, i, drop, call) {
  positions <- quick_linear_positions(x, i)
  names <- names(x)
  if (is.null(positions)) {
    positions <- base_linear_positions(x, i, call)
    names <- names(positions)
  } else if (!is.null(names)) {
    names <- names(stand_in(list(names = names), length(x))[as.vector(positions)])
  }
  # A 1-d array stays one.
  if (length(dim(x)) == 1 && (length(positions) > 1 || !drop)) {
    labels <- if (!is.null(dimnames(x))) stats::setNames(list(names), names(dimnames(x)))
    return(unwrap(ffi_take(x, list(positions), length(positions), labels), call))
  }
  unwrap(ffi_take(x, list(positions), NULL, names), call)
}

extract_axes <- function(x, subscripts, drop, call) {
  positions <- all_axis_positions(x, subscripts, call)
  dims <- position_counts(positions, dim(x))
  labels <- dimnames(x)
  for (axis in which(lengths(labels) > 0 & !vapply(positions, is.null, NA))) {
    labels[axis] <- list(if (dims[[axis]] > 0) labels[[axis]][as.vector(positions[[axis]])])
  }
  if (drop && any(dims == 1)) {
    if (!is.null(labels)) {
      model <- drop(stand_in(list(dim = dims, dimnames = labels), prod(dims)))
      labels <- or_else(dimnames(model), names(model))
    }
    dims <- if (sum(dims != 1) > 1) dims[dims != 1]
  }
  unwrap(ffi_take(x, positions, dims, labels), call)
}

#' @export
`[[.MXNDArray` <- function(x, ..., exact = TRUE) {
  subscripts <- if (...length() == 1L && !missing(..1)) list(..1) else subscripts_of(...)
  if (!missing(exact)) {
    force(exact)
  }
  result <- .Call(wrap__ffi_extract_one, x, subscripts, parent.frame())
  if (!is.list(result) || !is.null(result <- unwrap(result))) {
    return(result)
  }
  x <- leaving_loop(x, sys.call(), parent.frame())
  if (!is.object(x) || is_foreign(x)) {
    return(call_with(`[[`, unclass(x), subscripts, exact = exact))
  }
  unwrap(ffi_element(x, element_position(x, subscripts, sys.call(), exact)))
}

is_one_position <- function(i, extent) {
  length(i) == 1 && !is.object(i) && is_within(i, extent)
}

element_position <- function(x, subscripts, call, exact = TRUE) {
  i <- if (length(subscripts) == 1) subscripts[[1]]
  if (is_one_position(i, length(x))) {
    return(as.double(i))
  }
  dims <- dim(x)
  if (length(dims) > 1 && length(subscripts) == length(dims)) {
    # R's stand-in for a whole array could be too long to expand, so each dimension has its own.
    labels <- dimnames(x)
    along <- function(axis) {
      i <- subscripts[[axis]]
      if (is_one_position(i, dims[[axis]])) {
        return(trunc(as.double(i)))
      }
      model <- stand_in(
        list(dim = c(dims[[axis]], 1), dimnames = list(labels[[axis]], NULL)),
        dims[[axis]]
      )
      via_base(call_with(`[[`, model, list(i, 1), exact = exact), "index", call = call)
    }
    offsets <- vapply(seq_along(dims), along, 1) - 1
    return(sum(offsets * cumprod(c(1, dims))[seq_along(dims)]) + 1)
  }
  model <- stand_in(attributes(x), length(x))
  position <- via_base(call_with(`[[`, model, subscripts, exact = exact), "index", call = call)
  if (is.na(position)) {
    abort("index", "subscript out of bounds", call = call)
  }
  as.double(position)
}
