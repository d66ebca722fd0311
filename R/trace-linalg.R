# Decompositions of traced matrices. Each gives NULL where base R must do the work.

# Flips columns of the proxy `vectors` to agree in sign with `theirs`, which base R computed from
# the matrix `x`.
with_base_signs <- function(vectors, theirs, x) {
  signs <- ifelse(colSums(unwatched(plain(vectors)) * theirs) < 0, -1, 1)
  vectors * shaped(unwrap(ffi_made_from(signs, x)), c(1, length(signs)))
}

traced_eigen <- function(x, known, only.values) {
  is_symmetric <- known || isTRUE(all(abs(x - t(x)) <= 50 * .Machine$double.eps * abs(x)))
  parts <- if (is_symmetric) unwrap(ffi_factorise(x, "eigen"))
  if (is.null(parts)) {
    return(NULL)
  }
  if (only.values) {
    return(list(values = c(parts[[1]]), vectors = NULL))
  }
  theirs <- base::eigen(unwatched(plain(x)), symmetric = TRUE)$vectors
  vectors <- with_base_signs(parts[[2]], theirs, x)
  structure(list(values = c(parts[[1]]), vectors = vectors), class = "eigen")
}

# A list of the singular values, `v` and `u`, as Rust gives them for other matrices.
traced_svd <- function(x, factors) {
  is_wide <- ncol(x) > nrow(x)
  parts <- unwrap(ffi_factorise(if (is_wide) t(x) else x, "svd"))
  if (is.null(parts) || factors == 0) {
    return(parts[1])
  }
  theirs <- base::svd(unwatched(plain(x)))
  vectors <- Map(with_base_signs, parts[if (is_wide) 2:3 else 3:2], theirs[c("v", "u")], list(x))
  c(parts[1], vectors)
}

# The least-squares solution for a matrix with no more columns than rows.
traced_qr_solve <- function(a, b, tol) {
  a <- as_proxy(a)
  parts <- unwrap(ffi_factorise(a, "qr"))
  # Base R drops a column that is nearly a combination of the earlier ones, so leave that case to
  # it.
  if (isTRUE(all(abs(diag(parts[[2]])) > 10 * tol * sqrt(colSums(a^2))))) {
    like_sides(
      backsolve(parts[[2]], cross_product(parts[[1]], with_dims(b, c(NROW(b), NCOL(b))))),
      b,
      colnames(a)
    )
  }
}
