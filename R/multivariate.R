# Statistics of the columns of a matrix, and distances between its rows.

native_cor <- function(
  x,
  y = NULL,
  use = "everything",
  method = c("pearson", "kendall", "spearman")
) {
  or_else(association(x, y, use, method, TRUE), by_base(stats::cor))
}

native_cov <- function(
  x,
  y = NULL,
  use = "everything",
  method = c("pearson", "kendall", "spearman")
) {
  or_else(association(x, y, use, method, FALSE), by_base(stats::cov))
}

# The one of `choices` that `x` abbreviates, or the first if `x` is the whole vector. Otherwise "".
chosen <- function(x, choices) {
  is_word <- is.character(x) && (length(x) == 1 || identical(x, choices))
  place <- if (is_word) pmatch(x[[1]], choices) else NA
  if (is.na(place)) "" else choices[[place]]
}

# The result of cor() or cov(), or NULL if base R must do the work.
association <- function(x, y, use, method, correlate, call = sys.call(sys.parent())) {
  uses <- c("all.obs", "complete.obs", "pairwise.complete.obs", "everything", "na.or.complete")
  use <- chosen(use, uses)
  method <- chosen(method, c("pearson", "kendall", "spearman"))
  given <- if (is.null(y)) list(x) else list(x, y)
  are_usual <- all(vapply(given, are_sides, NA, NROW(x))) && (is.matrix(x) || !is.null(y))
  if (!are_usual || !nzchar(use) || !method %in% c("pearson", "spearman")) {
    return(NULL)
  }
  sides <- lapply(given, function(side) shaped(beside_ours(side, x, y), c(NROW(x), NCOL(side))))
  result <- associate_columns(sides, use, method == "spearman", correlate, call)
  labels <- lapply(list(x, or_else(y, x)), function(side) if (is.matrix(side)) colnames(side))
  if (is.null(result) || !(is.matrix(x) || is.matrix(y))) {
    c(result)
  } else {
    with_dimnames(result, if (any(lengths(labels) > 0)) labels)
  }
}

associate_columns <- function(sides, use, by_rank, correlate, call) {
  has_na <- (by_rank || use != "everything") && any(vapply(sides, anyNA, NA))
  if (has_na && use %in% c("complete.obs", "na.or.complete")) {
    is_complete <- Reduce(`+`, lapply(sides, function(side) rowSums(is.na(side)))) == 0
    sides <- lapply(sides, function(side) side[is_complete, , drop = FALSE])
    has_na <- FALSE
  }
  rows <- nrow(sides[[1]])
  if (rows < 2 || (has_na && (by_rank || use == "all.obs"))) {
    return(NULL)
  }
  if (by_rank) {
    sides <- lapply(sides, function(side) shaped(ranks(side, rows, "average", TRUE), dim(side)))
  }
  unwrap(ffi_association(sides[[1]], if (length(sides) > 1) sides[[2]], correlate, has_na), call)
}

native_mahalanobis <- function(x, center, cov, inverted = FALSE, ...) {
  side <- if (is.matrix(x)) ncol(x) else length(x)
  has_centre <- isFALSE(center) || (is_numbers(center) && length(center) == side)
  is_usual <- are_sides(x, NROW(x)) && has_centre && is_flag(inverted) && ...length() == 0
  if (!is_usual || !is_square(cov) || nrow(cov) != side) {
    return(by_base(stats::mahalanobis, array = TRUE))
  }
  rows <- shaped(beside_ours(x, center, cov), c(length(x) / side, side))
  if (!isFALSE(center)) {
    rows <- rows - with_dims(center, c(1, side))
  }
  inverse <- if (inverted) cov else via_base(solve(cov), "argument", "cov")
  products <- unwrap(ffi_matmul(rows, inverse, c(FALSE, FALSE)))
  shaped(rowSums(products * rows), NULL, if (is.matrix(x)) rownames(x))
}

native_dist <- function(x, method = "euclidean", diag = FALSE, upper = FALSE, p = 2) {
  method_name <- chosen(method, c("euclidean", "maximum", "manhattan", "minkowski"))
  power <- switch(method_name, euclidean = 2, maximum = Inf, manhattan = 1, minkowski = p)
  is_usual <- !is.null(power) && are_sides(x, NROW(x)) && NROW(x) > 1
  result <- if (is_usual && is_count(p) && p > 0) {
    # Base R's dist() of two rows checks the arguments, and gives the attributes to copy.
    model <- via_base(stats::dist(0:1, method_name, diag, upper, p), "argument")
    labels <- if (is.matrix(x)) rownames(x) else names(x)
    changed <- list(Size = NROW(x), Labels = labels)
    attributes <- c(changed[lengths(changed) > 0], attributes(model)[-1])
    `attributes<-`(unwrap(ffi_distances(x, power)), attributes)
  } else {
    by_base(stats::dist)
  }
  `attr<-`(result, "call", match.call())
}

#' @exportS3Method stats::prcomp
prcomp.MXNDArray <- function(
  x,
  retx = TRUE,
  center = TRUE,
  scale. = FALSE, # nolint: object_name_linter.
  tol = NULL,
  rank. = NULL, # nolint: object_name_linter.
  ...
) {
  is_usual <- is_filled_matrix(x) && is_flag(retx) && ...length() == 0
  has_limits <- (is.null(tol) || is_count(tol)) && (is.null(rank.) || is_extent(rank.))
  scaled <- if (is_usual && has_limits) scale(cast_wide(x), center, scale.)
  count <- if (!is.null(scaled)) min(dim(x), rank.)
  parts <- if (!is.null(scaled)) thin_svd(scaled, 0, count)
  if (is.null(parts)) {
    return(by_base(stats::prcomp))
  }
  kept <- seq_len(min(count, if (!is.null(tol)) sum(parts$d > parts$d[[1]] * tol)))
  rotation <- parts$v[, kept, drop = FALSE]
  dimnames(rotation) <- list(colnames(x), paste0("PC", kept))
  result <- list(
    sdev = parts$d / sqrt(max(1, nrow(x) - 1)),
    rotation = rotation,
    center = or_else(attr(scaled, "scaled:center"), FALSE),
    scale = or_else(attr(scaled, "scaled:scale"), FALSE)
  )
  result$x <- if (retx) plain_or_proxy(multiply(scaled, rotation, c(FALSE, FALSE), `%*%`))
  structure(result, class = "prcomp")
}

# `x` as float64, with its attributes.
cast_wide <- function(x) {
  unwrap(ffi_relabel(cast(x, "float64"), x))
}
