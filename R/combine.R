#' @export
c.MXNDArray <- function(..., recursive = FALSE, use.names = TRUE) {
  parts <- list(...)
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
  bind(2L, tagged(list(...), substitute(list(...)), deparse.level), quote(cbind(...)))
}

#' @export
rbind.MXNDArray <- function(..., deparse.level = 1) {
  bind(1L, tagged(list(...), substitute(list(...)), deparse.level), quote(rbind(...)))
}

# Names the vectors among `parts` after the expressions that gave them, as far as `level` asks.
tagged <- function(parts, call, level) {
  tags <- or_else(names(parts), character(length(parts)))
  # Indexing the call itself would take time in proportion to the position.
  exprs <- as.list(call)
  for (k in base::which(!nzchar(tags))) {
    expr <- exprs[[k + 1]]
    if (is.atomic(parts[[k]]) && !is.matrix(parts[[k]]) && level >= if (is.name(expr)) 1 else 2) {
      tags[[k]] <- if (is.name(expr)) as.character(expr) else deparse(expr, 100L, nlines = 1L)
    }
  }
  stats::setNames(parts, tags)
}

# Joins matrices and vectors along `axis`.
bind <- function(axis, parts, call) {
  across <- 3L - axis
  if (
    !all(vapply(parts, function(x) is.null(x) || is_numbers(x), NA)) || all(lengths(parts) == 0)
  ) {
    base <- function(...) {
      if (axis == 1) rbind(..., deparse.level = 0) else cbind(..., deparse.level = 0)
    }
    # R 4.2 crashes on a bare symbol here.
    read <- if (any(vapply(parts, is.character, NA))) as_written else plain
    args <- lapply(parts, function(x) if (is.symbol(x)) list(x) else read(x))
    result <- via_base(do.call(base, args, quote = TRUE), "shape", call = call)
    return(like(result, Find(function(x) inherits(x, "MXNDArray"), parts), call))
  }
  is_matrix <- vapply(parts, is.matrix, NA)
  spans <- vapply(
    parts,
    function(x) if (is.matrix(x)) dim(x)[[across]] else as.double(length(x)),
    1
  )
  span <- if (any(is_matrix)) spans[is_matrix][[1]] else max(spans)
  check_spans(spans, span, is_matrix, c("rows", "columns")[[across]], call)
  extents <- vapply(
    parts,
    function(x) if (is.matrix(x)) dim(x)[[axis]] else as.double(length(x) > 0),
    1
  )
  dims <- replace(c(span, span), axis, sum(extents))
  labels <- list(NULL, NULL)
  labels[axis] <- list(joined_names(parts[extents > 0], axis))
  labels[across] <- list(shared_names(parts[spans == span], across))
  result <- unwrap(ffi_join(parts, unname(extents), axis - 1L, dims), call)
  shaped(result, dims, if (span == 0 || any(lengths(labels) > 0)) labels)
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

joined_names <- function(parts, axis) {
  given <- Map(
    function(x, tag) {
      if (is.matrix(x)) {
        dimnames(x)[[axis]]
      } else if (nzchar(tag)) {
        tag
      }
    },
    parts,
    names(parts)
  )
  if (any(lengths(given) > 0)) {
    blank <- function(x) character(if (is.matrix(x)) dim(x)[[axis]] else 1)
    unlist(Map(function(names, x) or_else(names, blank(x)), given, parts), use.names = FALSE)
  }
}

shared_names <- function(parts, axis) {
  Find(
    Negate(is.null),
    lapply(parts, function(x) if (is.matrix(x)) dimnames(x)[[axis]] else names(x))
  )
}

#' @export
rep.MXNDArray <- function(x, times = 1, length.out = NA, each = 1, ...) {
  n <- length(x)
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
  force_all(n, ...)
  via_base(implicit_method("head", x)(x, n, ...), "argument", "n")
}

#' @exportS3Method utils::tail
tail.MXNDArray <- function(x, n = 6L, ...) {
  force_all(n, ...)
  via_base(implicit_method("tail", x)(x, n, ...), "argument", "n")
}

# The method that a plain array like `x` would get. Those for `head` and `tail` only use `[`.
implicit_method <- function(generic, x) {
  utils::getS3method(generic, if (is.array(x)) "array" else "default", envir = asNamespace("utils"))
}
