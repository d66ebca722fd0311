# Converts containers such as data frames to arrays that Rust can read. Rust checks everything else.
# Python's arrays are copied unless `copy` is false, since their owners may change or move them.
as_input <- function(x, arg, copy = TRUE) {
  if (!is.object(x) || is.atomic(x)) {
    x
  } else if (is.data.frame(x)) {
    from_data_frame(x, arg, sys.call(sys.parent()))
  } else if (isS4(x) && inherits(x, "Matrix")) {
    as.matrix(x)
  } else if (inherits(x, "python.builtin.object")) {
    call <- sys.call(sys.parent())
    unwrap(ffi_as_ndarray(from_python(x, arg, call), NULL, NULL, copy), call)
  } else if (inherits(x, c("ArrowDatum", "ArrowTabular"))) {
    from_arrow(x, arg, sys.call(sys.parent()))
  } else {
    x
  }
}

# as_input() for an argument that may be a list of arrays.
as_inputs <- function(x, arg) {
  if (is.list(x) && !is.data.frame(x)) lapply(x, as_input, arg) else as_input(x, arg)
}

# A list of vectors, such as a column of embeddings, as a matrix with a row for each. Anything else
# is left as it is.
rows_of_list <- function(x, arg, call = sys.call(sys.parent())) {
  if (typeof(x) != "list" || (is.object(x) && !inherits(x, c("vctrs_list_of", "AsIs", "list")))) {
    return(x)
  }
  rows <- unclass(x)
  is_given <- !vapply(rows, is.null, NA)
  is_vector <- function(row) {
    is_numbers(row) && (!is.object(row) || is_ours(row)) && length(dim(row)) < 2
  }
  is_row <- vapply(rows, is_vector, NA)
  width <- c(lengths(rows)[is_given], 0L)[[1]]
  wrong <- base::match(TRUE, is_given & (!is_row | lengths(rows) != width))
  if (!is.na(wrong) && !is_row[[wrong]]) {
    form <- paste(
      "`%s` is a list, so each element must be a vector of numbers that becomes a row of a matrix,",
      "but row %d is %s. Use `lapply()` to make an array of each element."
    )
    abort("dtype", sprintf(form, arg, wrong, class(rows[[wrong]])[[1]]), arg, call)
  }
  if (!is.na(wrong)) {
    form <- "`%s` must have rows of equal lengths, but row %d has %.0f values and row %d has %.0f."
    first <- base::match(TRUE, is_given)
    abort("shape", sprintf(form, arg, wrong, length(rows[[wrong]]), first, width), arg, call)
  }
  rows[!is_given] <- list(rep(NA, width))
  values <- or_else(unlist(rows, use.names = FALSE), logical())
  matrix(
    values,
    length(rows),
    width,
    byrow = TRUE,
    dimnames = if (!is.null(names(x))) list(names(x), NULL)
  )
}

from_data_frame <- function(x, arg, call) {
  usable <- vapply(x, function(column) is.numeric(column) || is.logical(column), logical(1))
  if (!all(usable)) {
    first <- which(!usable)[[1]]
    message <- sprintf(
      "`%s` must have only numeric or logical columns, but column %d (%s) is %s.",
      arg,
      first,
      encodeString(names(x)[[first]], quote = "\""),
      class(x[[first]])[[1]]
    )
    abort("dtype", message, arg, call)
  }
  long <- vapply(x, inherits, logical(1), "integer64")
  if (!any(long)) {
    return(as.matrix(x))
  }
  # as.matrix() would read the bits of an integer64 as a double.
  packer <- mx.nd.arraypacker()
  for (column in x) {
    values <- as.mx.ndarray(column, mx.cpu())
    dim(values) <- c(nrow(x), NCOL(column))
    packer$push(values)
  }
  x[long] <- lapply(x[long], unclass)
  as.mx.ndarray(unwrap(ffi_relabel(packer$get.nd(), as.matrix(x)), call), mx.auto())
}

as_choice <- function(x, choices, arg, call = sys.call(sys.parent())) {
  if (!is.character(x) || length(x) != 1 || !x %in% choices) {
    shown <- toString(encodeString(choices, quote = "\""))
    abort("argument", sprintf("`%s` must be one of %s.", arg, shown), arg, call)
  }
  x
}

as_flag <- function(x, arg, call = sys.call(sys.parent())) {
  if (!is_flag(x)) {
    abort("argument", sprintf("`%s` must be TRUE or FALSE.", arg), arg, call)
  }
  isTRUE(x)
}

as_whole <- function(x, arg, low, high = .Machine$integer.max, call = sys.call(sys.parent())) {
  if (!is_count(x, low) || x > high || x != floor(x)) {
    message <- sprintf("`%s` must be a whole number from %d to %d.", arg, low, high)
    abort("argument", message, arg, call)
  }
  as.integer(x)
}

# match.fun() that looks in `frame`, since a method's caller is not where that would look.
as_function <- function(f, arg, frame, call = sys.call(sys.parent())) {
  if (is.symbol(f) || (is.character(f) && length(f) == 1 && isTRUE(nzchar(f, keepNA = TRUE)))) {
    f <- get0(as.character(f), frame, mode = "function")
  }
  if (!is.function(f)) {
    abort("argument", sprintf("`%s` must be a function, or the name of one.", arg), arg, call)
  }
  f
}

need_package <- function(name, call = sys.call(sys.parent())) {
  if (!requireNamespace(name, quietly = TRUE)) {
    abort("argument", sprintf("This needs the package %s. Please install it.", name), NULL, call)
  }
}
