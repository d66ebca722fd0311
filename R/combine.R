#' @export
c.MXNDArray <- function(..., recursive = FALSE, use.names = TRUE) {
  parts <- list(...)
  result <- .Call(wrap__ffi_combine, parts)
  if (!is.list(result) || !is.null(result <- unwrap(result))) {
    return(result)
  }
  parts <- parts[!vapply(parts, is.null, NA)]
  if (!all(vapply(parts, is_numbers, NA))) {
    read <- if (any(vapply(parts, is.character, NA))) as_written else plain
    args <- c(lapply(parts, read), recursive = recursive, use.names = use.names)
    return(do.call(c, args, quote = TRUE))
  }
  names <- if (
    use.names && !all(vapply(c(list(parts), parts), function(x) is.null(names(x)), NA))
  ) {
    names(do.call(c, lapply(parts, function(x) stand_in(list(names = names(x)), length(x)))))
  }
  counts <- vapply(parts, function(x) as.double(length(x)), 1)
  result <- shaped(unwrap(ffi_join(parts, counts, 0L, sum(counts))), NULL, names)
  ffi_remember_parts(result, parts)
}

#' @export
cbind.MXNDArray <- function(..., deparse.level = 1) {
  bind(2L, list(...), substitute(list(...)), deparse.level, quote(cbind(...)))
}

#' @export
rbind.MXNDArray <- function(..., deparse.level = 1) {
  bind(1L, list(...), substitute(list(...)), deparse.level, quote(rbind(...)))
}

bind <- function(axis, parts, exprs, level, call) {
  if (identical(level, 1) || identical(level, 1L)) {
    result <- .Call(wrap__ffi_bind, parts, exprs, axis)
    if (!is.list(result) || !is.null(result <- unwrap(result, call))) {
      return(result)
    }
  }
  bind_tagged(axis, tagged(parts, exprs, level), call)
}

# Names the vectors among `parts` after the expressions that gave them, as far as `level` asks.
tagged <- function(parts, call, level) {
  tags <- or_else(names(parts), character(length(parts)))
  exprs <- as.list(call)[-1]
  wanted <- !nzchar(tags) & level >= 2 - vapply(exprs, is.name, NA)
  for (k in base::which(wanted)) {
    expr <- exprs[[k]]
    if (is.atomic(parts[[k]]) && !is.matrix(parts[[k]])) {
      tags[[k]] <- if (is.name(expr)) as.character(expr) else deparse(expr, 100L, nlines = 1L)
    }
  }
  stats::setNames(parts, tags)
}

# Joins matrices and vectors along `axis`. There may be many thousands, and `dim()`, `names()` and
# the like search for a method on each, so this reads their attributes directly.
bind_tagged <- function(axis, parts, call) {
  across <- 3L - axis
  sizes <- as.double(lengths(parts, use.names = FALSE))
  usable <- function(x) is.null(x) || is.mx.ndarray(x) || is_numbers(x)
  if (all(sizes == 0) || !all(vapply(parts, usable, NA))) {
    return(bind_on_host(axis, parts, call))
  }
  shapes <- lapply(unname(parts), attr, "dim", exact = TRUE)
  is_matrix <- lengths(shapes) == 2
  spans <- replace(sizes, is_matrix, vapply(shapes[is_matrix], `[[`, 1, across))
  span <- if (any(is_matrix)) spans[is_matrix][[1]] else max(spans)
  check_spans(spans, span, is_matrix, c("rows", "columns")[[across]], call)
  extents <- replace(as.double(sizes > 0), is_matrix, vapply(shapes[is_matrix], `[[`, 1, axis))
  dims <- replace(c(span, span), axis, sum(extents))
  dimnames <- lapply(parts[is_matrix], attr, "dimnames", exact = TRUE)
  along <- as.list(names(parts))
  along[!nzchar(names(parts))] <- list(NULL)
  along[is_matrix] <- lapply(dimnames, `[[`, axis)
  shared <- lapply(parts, attr, "names", exact = TRUE)
  shared[is_matrix] <- lapply(dimnames, `[[`, across)
  labels <- list(NULL, NULL)
  labels[axis] <- list(joined_names(along[extents > 0], extents[extents > 0]))
  labels[across] <- list(Find(Negate(is.null), shared[spans == span & lengths(shared) > 0]))
  result <- unwrap(ffi_join(parts, extents, axis - 1L, dims), call)
  shaped(result, dims, if (span == 0 || any(lengths(labels) > 0)) labels)
}

bind_on_host <- function(axis, parts, call) {
  base <- function(...) {
    if (axis == 1) rbind(..., deparse.level = 0) else cbind(..., deparse.level = 0)
  }
  read <- if (any(vapply(parts, is.character, NA))) as_written else plain
  # R 4.2 crashes on a bare symbol here.
  args <- lapply(parts, function(x) if (is.symbol(x)) list(x) else read(x))
  result <- via_base(do.call(base, args, quote = TRUE), "shape", call = call)
  like(result, Find(function(x) inherits(x, "MXNDArray"), parts), call)
}

check_spans <- function(spans, span, is_matrix, what, call) {
  wrong <- which(is_matrix & spans != span)
  if (length(wrong) > 0) {
    message <- sprintf("number of %s of matrices must match (see arg %d)", what, wrong[[1]])
    abort("shape", message, call = call)
  }
  ragged <- which(!is_matrix & spans > 0 & (spans > span | span %% spans != 0))
  if (length(ragged) > 0) {
    form <- "number of %s of result is not a multiple of vector length (arg %d)"
    warn(sprintf(form, what, ragged[[1]]), call)
  }
}

# The names of parts with these extents, end to end, or NULL if none has any.
joined_names <- function(given, extents) {
  blank <- lengths(given) == 0
  if (!all(blank)) {
    unlist(replace(given, blank, lapply(extents[blank], character)), use.names = FALSE)
  }
}

#' @export
rep.MXNDArray <- function(x, times = 1, length.out = NA, each = 1, ...) {
  n <- length(x)
  refuse_along("rep", ...)
  force_all(times, length.out, each)
  if (n == 0) {
    return(on_host(x, rep, plain(times), plain(length.out), plain(each)))
  }
  fits <- is_count(each, 1) &&
    (is_count(length.out) || (is_count(times) && isTRUE(is.na(length.out))))
  if (!fits || is_foreign(x) || !is.null(names(x))) {
    model <- stand_in(list(names = names(x)), n)
    positions <- via_base(rep(model, plain(times), plain(length.out), plain(each)), "argument")
    return(
      if (is_foreign(x)) c(unclass(x))[positions] else at(x, positions, NULL, names(positions))
    )
  }
  each <- floor(as.vector(each))
  total <- floor(as.vector(if (is.na(length.out)) n * each * floor(times) else length.out))
  whole <- unwrap(ffi_stretch(x, c(1, n, 1), c(each, n, ceiling(total / (n * each)))))
  if (length(whole) == total) whole else at(whole, seq_len(total))
}

# The default method does the same, but a subscript from base R's code takes the slow way.
#' @export
rev.MXNDArray <- function(x) {
  if (length(x) > 0) x[seq.int(length(x), 1L)] else x
}

#' @export
diff.MXNDArray <- function(x, lag = 1L, differences = 1L, ...) {
  refuse_along("diff", ...)
  count <- if (is.matrix(x)) nrow(x) else length(x)
  if (!is_count(lag, 1) || !is_count(differences, 1) || lag * differences >= count) {
    return(on_host(x, diff, lag, differences))
  }
  rows <- function(positions) if (is.matrix(x)) x[positions, , drop = FALSE] else x[positions]
  for (round in seq_len(differences)) {
    x <- rows((lag + 1):count) - rows(1:(count - lag))
    count <- count - lag
  }
  x
}

#' @exportS3Method utils::head
head.MXNDArray <- function(x, n = 6L, ...) {
  refuse_along("head", ...)
  force_all(n, ...)
  via_base(implicit_method("head", x)(x, n, ...), "argument", "n")
}

#' @exportS3Method utils::tail
tail.MXNDArray <- function(x, n = 6L, ...) {
  refuse_along("tail", ...)
  force_all(n, ...)
  via_base(implicit_method("tail", x)(x, n, ...), "argument", "n")
}

# The method that a plain array like `x` would get. Those for `head` and `tail` only use `[`.
implicit_method <- function(generic, x) {
  utils::getS3method(generic, if (is.array(x)) "array" else "default", envir = asNamespace("utils"))
}

#' @rdname base-methods
#' @export
sapply <- function(X, FUN, ..., simplify = TRUE, USE.NAMES = TRUE) { # nolint: object_name_linter.
  # Going through base R's sapply() would put one more frame between `FUN` and its caller.
  fun <- match.fun(FUN)
  names_itself <- is.character(X) && USE.NAMES && is.null(names(X))
  results <- lapply(if (names_itself) stats::setNames(nm = X) else X, fun, ...)
  if (isFALSE(simplify) || length(results) == 0) {
    return(results)
  }
  columns <- if (is.object(results[[1]]) && isTRUE(simplify)) as_columns(results)
  or_else(columns, simplify2array(results, higher = simplify == "array"))
}

# The matrix of `parts` if they are NDArrays of one length, which is more than 1. Otherwise NULL.
as_columns <- function(parts) {
  rows <- length(parts[[1]])
  if (rows > 1 && all(vapply(parts, is.mx.ndarray, NA)) && all(lengths(parts) == rows)) {
    labels <- list(names(parts[[1]]), names(parts))
    joined <- do.call(cbind, lapply(unname(parts), shaped))
    shaped(joined, c(rows, length(parts)), if (any(lengths(labels) > 0)) labels)
  }
}
