# Solving and factorising. Rust gives NULL for a matrix that is singular, not finite, or nearly so,
# and base R then gives its own answer or error.

is_square <- function(x) {
  is_filled_matrix(x) && nrow(x) == ncol(x)
}

# Whether `x` is a vector or matrix of right-hand sides with that many `rows`.
are_sides <- function(x, rows) {
  is_numbers(x) && length(x) > 0 && length(dim(x)) <= 2 && NROW(x) == rows
}

# Gives the solution `result` the row `names`, and the column names of the right-hand `sides`. It
# becomes a vector if `sides` is one.
like_sides <- function(result, sides, names) {
  if (!is.matrix(sides)) {
    return(shaped(result, NULL, names))
  }
  labels <- list(names, dimnames(sides)[[2]])
  if (any(lengths(labels) > 0)) shaped(result, dim(result), labels) else result
}

native_solve <- function(a, b, ...) {
  is_usual <- ...length() == 0 && is_square(a) && (missing(b) || are_sides(b, nrow(a)))
  result <- if (is_usual) unwrap(ffi_solve(a, if (!missing(b)) b))
  if (is.null(result)) {
    return(by_base(base::solve, array = TRUE))
  }
  like_sides(result, if (missing(b)) t(a) else b, dimnames(a)[[2]])
}

#' @exportS3Method base::solve
solve.MXNDArray <- native_solve

solve_triangular <- function(r, x, k, upper, transpose, call = sys.call(sys.parent())) {
  is_usual <- is_filled_matrix(r) && is_flag(upper) && is_flag(transpose) && is_extent(k)
  if (is_usual && k <= min(dim(r)) && are_sides(x, NROW(x)) && k <= NROW(x)) {
    result <- unwrap(ffi_solve_triangular(r, x, k, !upper, transpose), call)
    if (is.matrix(x) || is.null(result)) result else shaped(result)
  }
}

# S4's own generic for this would refuse a plain vector for `r`, which base R takes.
#' @rdname base-methods
#' @export
backsolve <- function(r, x, k = ncol(r), upper.tri = TRUE, transpose = FALSE) {
  if (inherits(r, "MXNDArray") || inherits(x, "MXNDArray")) {
    or_else(solve_triangular(r, x, k, upper.tri, transpose), by_base(base::backsolve, array = TRUE))
  } else if (missing(k)) {
    base::backsolve(r, x, upper.tri = upper.tri, transpose = transpose)
  } else {
    base::backsolve(r, x, k, upper.tri, transpose)
  }
}

native_forwardsolve <- function(l, x, k = ncol(l), upper.tri = FALSE, transpose = FALSE) {
  result <- solve_triangular(l, x, k, upper.tri, transpose)
  or_else(result, by_base(base::forwardsolve, array = TRUE))
}

#' @export
chol.MXNDArray <- function(x, ...) {
  factor <- if (is_square(x) && ...length() == 0) unwrap(ffi_cholesky(x, FALSE))
  if (is.null(factor)) by_base(base::chol, array = TRUE) else unwrap(ffi_relabel(factor, x))
}

native_chol2inv <- function(x, ...) {
  inverse <- if (is_square(x) && ...length() == 0) unwrap(ffi_cholesky(x, TRUE))
  or_else(inverse, by_base(base::chol2inv, array = TRUE))
}

#' @export
determinant.MXNDArray <- function(x, logarithm = TRUE, ...) {
  found <- if (is_square(x) && is_flag(logarithm)) unwrap(ffi_determinant(x))
  if (is.null(found)) {
    return(by_base(base::determinant))
  }
  modulus <- structure(if (logarithm) found[[2]] else exp(found[[2]]), logarithm = logarithm)
  structure(list(modulus = modulus, sign = as.integer(found[[1]])), class = "det")
}

# The signs of eigenvectors and singular vectors are arbitrary, but a user's plots and tables show
# them. So a small matrix goes to R's own LAPACK, which is as quick for it and gives base R's signs.
has_few_vectors <- function(x) {
  min(dim(x)) <= 256
}

# Rust calls this by name.
lapack_svd <- function(x) {
  tryCatch(base::svd(x), error = function(cnd) NULL)
}

# The arguments below are named by base R.
# nolint start: object_name_linter.

native_eigen <- function(x, symmetric, only.values = FALSE, EISPACK = FALSE) {
  is_usual <- is_square(x) && (missing(symmetric) || isTRUE(symmetric)) && is_flag(only.values)
  if (is_usual && is_traced(x)) {
    return(or_else(traced_eigen(x, !missing(symmetric), only.values), by_base(base::eigen)))
  }
  if (is_usual && !only.values && has_few_vectors(x)) {
    return(via_base(base::eigen(plain(x), symmetric), "argument"))
  }
  parts <- if (is_usual) unwrap(ffi_eigen(x, !missing(symmetric), !only.values))
  if (is.null(parts)) {
    return(by_base(base::eigen))
  }
  result <- list(values = c(parts[[1]]), vectors = if (!only.values) parts[[2]])
  if (only.values) result else structure(result, class = "eigen")
}

# svd() for an `nu` and `nv` within the thin decomposition. NULL if base R must do the work.
thin_svd <- function(x, nu, nv, call = sys.call(sys.parent())) {
  factors <- if (nu > 0) 2L else as.integer(nv > 0)
  parts <- if (is_traced(x)) {
    traced_svd(x, factors)
  } else {
    unwrap(ffi_svd(x, factors, factors > 0 && has_few_vectors(x)), call)
  }
  first <- function(k, count) {
    if (count == ncol(parts[[k]])) parts[[k]] else parts[[k]][, seq_len(count), drop = FALSE]
  }
  if (!is.null(parts)) {
    c(
      list(d = c(parts[[1]])),
      if (nu > 0) list(u = first(3, nu)),
      if (nv > 0) list(v = first(2, nv))
    )
  }
}

native_svd <- function(x, ...) {
  with_counts <- function(nu = min(dim(x)), nv = min(dim(x)), ...) {
    is_thin <- function(count) is_count(count) && count <= min(dim(x)) && count == floor(count)
    if (is_thin(nu) && is_thin(nv) && ...length() == 0) thin_svd(x, nu, nv, call)
  }
  call <- sys.call()
  or_else(if (is_filled_matrix(x)) with_counts(...), by_base(base::svd))
}

#' @export
qr.MXNDArray <- function(x, tol = 1e-07, LAPACK = FALSE, ...) {
  is_tall <- is_filled_matrix(x) && nrow(x) > ncol(x)
  parts <- if (is_tall && isFALSE(LAPACK) && is_count(tol) && tol < 1e-5) unwrap(ffi_qr(x))
  if (is.null(parts)) {
    return(by_base(base::qr))
  }
  packed <- `attributes<-`(parts[[1]], attributes(unclass(x)))
  fields <- list(qr = packed, rank = ncol(x), qraux = c(parts[[2]]), pivot = seq_len(ncol(x)))
  structure(fields, class = "qr")
}

# nolint end

# What `qr.<name>(qr, y)` gives, if `qr` is that of a tall matrix of full rank.
with_qr <- function(name, qr, y, call = sys.call(sys.parent())) {
  packed <- if (inherits(qr, "qr") && is.null(attr(qr, "useLAPACK"))) qr$qr
  is_usual <- is.double(packed) && is.matrix(packed) && nrow(packed) > ncol(packed)
  is_full <- is_usual && identical(qr$rank, ncol(packed)) && length(qr$qraux) == ncol(packed)
  result <- if (is_full && are_sides(y, nrow(packed))) {
    unwrap(ffi_qr_apply(name, packed, as.double(qr$qraux), y), call)
  }
  if (is.null(result)) {
    NULL
  } else if (name == "coef") {
    like_sides(result, y, colnames(packed))
  } else {
    unwrap(ffi_relabel(result, y))
  }
}

native_qr.coef <- function(qr, y) {
  or_else(with_qr("coef", qr, y), by_base(base::qr.coef, array = TRUE))
}

# These two are not S4 generics, since merely loading the float package would replace their default
# methods with others that give other answers.

#' @rdname base-methods
#' @usage NULL
#' @export qr.qy
qr.qy <- function(qr, y) {
  force(qr)
  if (!inherits(y, "MXNDArray")) {
    return(base::qr.qy(qr, y))
  }
  or_else(with_qr("qy", qr, y), by_base(base::qr.qy, array = TRUE))
}

#' @rdname base-methods
#' @usage NULL
#' @export qr.qty
qr.qty <- function(qr, y) {
  force(qr)
  if (!inherits(y, "MXNDArray")) {
    return(base::qr.qty(qr, y))
  }
  or_else(with_qr("qty", qr, y), by_base(base::qr.qty, array = TRUE))
}

native_qr.resid <- function(qr, y) {
  or_else(with_qr("resid", qr, y), by_base(base::qr.resid, array = TRUE))
}

native_qr.fitted <- function(qr, y, k = qr$rank) {
  or_else(if (missing(k)) with_qr("fitted", qr, y), by_base(base::qr.fitted, array = TRUE))
}

native_qr.solve <- function(a, b, tol = 1e-07) {
  is_tall <- is_filled_matrix(a) && nrow(a) > ncol(a)
  fits <- !missing(b) && is_filled_matrix(a) && nrow(a) >= ncol(a) && are_sides(b, nrow(a))
  result <- if (fits && (is_traced(a) || is_traced(b))) {
    traced_qr_solve(a, b, tol)
  } else if (!missing(b)) {
    with_qr("coef", if (is_tall) qr(beside_ours(a, b), tol = tol) else a, b)
  }
  or_else(result, by_base(base::qr.solve, array = TRUE))
}

native_norm <- function(x, type, ...) {
  kind <- if (missing(type)) "O" else if (is.character(type) && length(type) == 1) toupper(type)
  if (!is_filled_matrix(x) || !isTRUE(kind %in% c("O", "1", "I", "M", "F", "E", "2")) || anyNA(x)) {
    return(by_base(base::norm))
  }
  wide <- cast(x, "float64")
  switch(
    EXPR = kind,
    I = max(rowSums(abs(wide))),
    M = max(abs(wide)),
    E = ,
    F = values(mx.nd.norm(wide)),
    "2" = or_else(thin_svd(wide, 0, 0)$d[[1]], by_base(base::norm)),
    max(colSums(abs(wide)))
  )
}
