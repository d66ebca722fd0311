#' Base R's functions on NDArrays
#'
#' Many of base R's functions, such as `apply()` and `pnorm()`, cannot be given a method for a new
#' class. So attaching mxnd masks them with versions that have the same arguments and answers. Given
#' an NDArray, such a version is *native*, which means that mxnd computes it. Given anything else,
#' it calls the function that it masks. Matrix, float and bit64 may be attached before or after
#' mxnd. [MXNDArray] lists all the native functions, and this page has notes on some of them.
#'
#' Code in another package does not see our versions, and neither does a call such as
#' `stats::filter()`. It gets base R's answer at base R's speed.
#'
#' @section Functions that take a function:
#' * `apply()` runs once over all slices when `FUN` is `sum`, `mean`, `min`, `max`, `prod`, `any`,
#'   `all`, `sd`, `var`, `median`, `quantile`, `IQR`, `mad`, `range`, `weighted.mean`, `which.max`,
#'   `which.min`, `sort`, `rank`, `rev`, `diff`, or `cumsum` and its kin. It does the same for your
#'   own function if that uses only those, arithmetic, distributions, `ifelse()`, `pmin()`,
#'   `pmax()`, `c()`, `length()`, assignments to variables, and subscripts that are the same for
#'   every slice. A warning then comes once, and not once for each slice. Any other `FUN` gets plain
#'   vectors, one at a time.
#' * `tapply()` and `ave()` are native for `sum`, `mean`, `min`, `max`, `length`, `sd`, `var` and
#'   `median`, and for a function that only calls one of those.
#' * `sapply()` joins results that are NDArrays of one length into an NDArray, unless that is 1.
#' * `sweep()`, `outer()` and `kronecker()` broadcast when `FUN` is an operator. In the first two,
#'   any other `FUN` gets NDArrays.
#'
#' @section Linear algebra:
#' All of it is computed in float64. For a matrix with many rows on a GPU, the work on those rows
#' stays on the GPU in `cor()`, `cov()`, `dist()`, `mahalanobis()`, `qr()` and its helpers, `svd()`
#' and `prcomp()`. So does solving for many right-hand sides. With more than 128 rows, `chol()`,
#' `chol2inv()`, `backsolve()` and `forwardsolve()` stay there too. Other square matrices are
#' factorised on the host. So are tall ones whose columns are nearly dependent, with a condition
#' number above 10,000.
#'
#' `fft()`, `mvfft()`, `convolve()` and a recursive `filter()` also run on the host.
#'
#' @section What is left to base R:
#' * Empty input, bad input, and matrices that are singular or not finite.
#' * Distributions with `ncp`, `rank()` with random ties, and `p.adjust()` with `n` or "hommel".
#' * Kendall's correlation, Spearman's with `NA`, and the Canberra and binary distances.
#' * `eigen()` of a matrix that is not symmetric, `chol()` with pivoting, and `qr()` with `LAPACK`
#'   or with no more rows than columns.
#' * `hist()` with a rule for its breaks other than Sturges', and `table()` with a count of `NA`.
#' * `pmin()` and `pmax()` if a length does not divide the longest.
#' * The rows with near ties in `max.col()`, so that they are broken at random as in base R.
#'
#' @section Other notes:
#' * `match()` and `%in%` agree with `==`: beside a float32 array, plain numbers count as float32.
#'   `match()` gives plain integers.
#' * The function that `ecdf()` gives for an NDArray is native in turn.
#' * `all.equal()` compares the values of an NDArray with a plain `target`.
#'
#' @param x,X,Y,r,table,target,current An NDArray, or plain values beside one.
#' @param FUN,simplify,USE.NAMES,make.dimnames,k,upper.tri,transpose As in base R.
#' @param na.rm,na.last,decreasing,method,nomatch,incomparables,... As in base R.
#' @returns What base R gives, as an [MXNDArray] where that is an array of numbers.
#' @examples
#' x <- as.mx.ndarray(volcano)
#' anomaly <- sweep(x, 2, colMeans(x))
#' head(apply(ifelse(anomaly > 0, anomaly, 0), 2, max))
#' @name base-methods
#' @aliases MXNDArray-class coerce,MXNDArray,array-method coerce,MXNDArray,matrix-method
#' @aliases coerce,MXNDArray,numeric-method
#' @importFrom methods kronecker setMethod setOldClass
#' @import stats
#' @evalNamespace mask_exports()
#' @evalRd mask_aliases()
#' @exportClass MXNDArray
NULL

setOldClass("MXNDArray")

native_rowSums <- function(x, na.rm = FALSE, dims = 1, ...) {
  margin_totals(x, "sum", TRUE, na.rm, dims, base::rowSums, ...)
}

native_colSums <- function(x, na.rm = FALSE, dims = 1, ...) {
  margin_totals(x, "sum", FALSE, na.rm, dims, base::colSums, ...)
}

native_rowMeans <- function(x, na.rm = FALSE, dims = 1, ...) {
  margin_totals(x, "mean", TRUE, na.rm, dims, base::rowMeans, ...)
}

native_colMeans <- function(x, na.rm = FALSE, dims = 1, ...) {
  margin_totals(x, "mean", FALSE, na.rm, dims, base::colMeans, ...)
}

# The arguments below are named by base R.
# nolint start: object_name_linter.

native_apply <- function(X, MARGIN, FUN, ..., simplify = TRUE) {
  FUN <- as_function(FUN, "FUN", parent.frame())
  kept <- margin_axes(X, MARGIN)
  if (is.null(kept)) {
    return(on_host(
      X,
      base::apply,
      plain(MARGIN),
      FUN,
      ...,
      simplify = simplify,
      kind = "axis",
      narrow = FALSE
    ))
  }
  result <- if (isTRUE(simplify) && !is_foreign(X)) {
    apply_natively(X, kept, FUN, list(...))
  }
  if (is.null(result) && is_traced(X)) {
    return(in_our_scope(base::apply)(X, kept, FUN, ..., simplify = simplify))
  }
  # An error from FUN is the user's own, and keeps its class.
  or_else(
    result,
    like(base::apply(fallback(X), kept, FUN, ..., simplify = simplify), X, narrow = FALSE)
  )
}

native_sweep <- function(x, MARGIN, STATS, FUN = "-", check.margin = TRUE, ...) {
  if (...length() == 0) {
    result <- .Call(wrap__ffi_sweep, x, MARGIN, STATS, FUN)
    if (!is.list(result) || !is.null(result <- unwrap(result))) {
      return(result)
    }
  }
  FUN <- as_function(FUN, "FUN", parent.frame())
  spread <- if (is_numbers(STATS) && !is_foreign(x)) spread_over(STATS, x, margin_axes(x, MARGIN))
  if (is.null(spread)) {
    force_all(MARGIN, check.margin, ...)
    via_base(base::sweep(x, MARGIN, plain(STATS), FUN, check.margin, ...), "shape")
  } else if (is_operator(FUN)) {
    FUN(x, spread, ...)
  } else {
    whole <- unwrap(ffi_stretch(spread, as.double(dim(spread)), as.double(dim(x))))
    FUN(x, if (is.object(STATS)) shaped(whole, dim(x)) else array(as.vector(whole), dim(x)), ...)
  }
}

outer_method <- function(X, Y, FUN = "*", ...) {
  if (...length() == 0) {
    result <- .Call(wrap__ffi_outer, X, Y, FUN)
    if (!is.list(result) || !is.null(result <- unwrap(result))) {
      return(result)
    }
  }
  if (!identical(FUN, "*") || ...length() > 0) {
    FUN <- as_function(FUN, "FUN", parent.frame())
  }
  if (is_numbers(X) && is_numbers(Y)) {
    outer_natively(X, Y, FUN, ...)
  } else {
    base::outer(fallback(X), fallback(Y), FUN, ...)
  }
}

#' @rdname base-methods
#' @export
setMethod("outer", c("MXNDArray", "ANY"), outer_method)

#' @rdname base-methods
#' @export
setMethod("outer", c("ANY", "MXNDArray"), outer_method)

#' @rdname base-methods
#' @export
setMethod("outer", c("MXNDArray", "MXNDArray"), outer_method)

kronecker_method <- function(X, Y, FUN = "*", make.dimnames = FALSE, ...) {
  fun <- as_function(FUN, "FUN", parent.frame())
  is_usual <- function(x) is_numbers(x) && length(x) > 0 && length(dim(x)) <= 2
  plainly <- is_operator(fun) && isFALSE(make.dimnames) && ...length() == 0
  if (!plainly || !is_usual(X) || !is_usual(Y) || !(is.matrix(X) || is.matrix(Y))) {
    return(by_base(base::.kronecker, array = TRUE))
  }
  outside <- c(NROW(X), NCOL(X))
  inside <- c(NROW(Y), NCOL(Y))
  # Base R takes the default as a matrix product, which gives doubles.
  real <- function(x) if (identical(FUN, "*") && !is.double(x)) x + 0 else x
  blocks <- fun(with_dims(real(X), c(rbind(1, outside))), with_dims(real(Y), c(rbind(inside, 1))))
  shaped(blocks, inside * outside)
}

#' @rdname base-methods
#' @export
setMethod("kronecker", c("MXNDArray", "ANY"), kronecker_method)

#' @rdname base-methods
#' @export
setMethod("kronecker", c("ANY", "MXNDArray"), kronecker_method)

#' @rdname base-methods
#' @export
setMethod("kronecker", c("MXNDArray", "MXNDArray"), kronecker_method)

native_which <- function(x, arr.ind = FALSE, useNames = TRUE) {
  if (!is.logical(x)) {
    abort("dtype", "argument to 'which' is not logical", "x")
  }
  force_all(arr.ind, useNames)
  positions <- unwrap(ffi_which(x, FALSE))
  named <- via_base(isTRUE(as.logical(useNames)[1]), "argument", "useNames")
  if (named && !is.null(names(x))) {
    positions <- shaped(positions, NULL, names(x)[as.vector(positions)])
  }
  if (is.array(x) && via_base(isTRUE(as.logical(arr.ind)[1]), "argument", "arr.ind")) {
    positions <- like(arrayInd(plain(positions), dim(x), dimnames(x), named), positions)
  }
  positions
}

# nolint end

native_ifelse <- function(test, yes, no) {
  # As in base R, a branch that is never taken is not evaluated and has no say in the type.
  taken <- .Call(wrap__ffi_outcomes, test, substitute(yes), substitute(no), parent.frame())
  if (is.list(taken) && is.null(taken <- unwrap(taken))) {
    return(base::ifelse(unclass(test), plain(yes), plain(no)))
  }
  if (is.na(taken[[1]])) {
    taken <- outcomes_that_matter(test, yes, no)
  }
  yes <- if (taken[[1]]) yes else NA
  no <- if (taken[[2]]) no else NA
  result <- .Call(wrap__ffi_select, test, yes, no)
  if (!is.list(result)) {
    return(result)
  }
  or_else(unwrap(result), on_host(test, base::ifelse, plain(yes), plain(no), narrow = FALSE))
}

native_max.col <- function(m, ties.method = c("random", "first", "last")) {
  result <- .Call(wrap__ffi_max_col, m, ties.method)
  if (!is.list(result) || !is.null(result <- unwrap(result))) {
    return(result)
  }
  ties <- via_base(match.arg(ties.method, c("random", "first", "last")), "argument", "ties.method")
  if (is.matrix(m) && length(m) > 0 && !is_foreign(m)) {
    max_col(m, ties)
  } else {
    on_host(m, base::max.col, ties)
  }
}

native_sd <- function(x, na.rm = FALSE) {
  result <- if (missing(na.rm)) .Call(wrap__ffi_variance_now, x, TRUE)
  if (is.double(result) || !is.null(result <- unwrap(result))) {
    return(result)
  }
  if (!is_flag(na.rm) || is_foreign(x)) {
    return(via_base(stats::sd(fallback(x), na.rm), "argument"))
  }
  as.vector(variance(x, seq_along(dims_of(x)), na.rm, root = TRUE))
}

native_var <- function(x, y = NULL, na.rm = FALSE, use) {
  result <- if (nargs() == 1L && !is.matrix(x)) .Call(wrap__ffi_variance_now, x, FALSE)
  if (is.double(result) || !is.null(result <- unwrap(result))) {
    return(result)
  }
  force_all(y, na.rm)
  simple <- missing(use) && is.null(y) && is_flag(na.rm) && !is_foreign(x) && length(x) > 0
  if (simple && !is.matrix(x)) {
    return(as.vector(variance(x, seq_along(dims_of(x)), na.rm)))
  }
  if (simple && !na.rm && nrow(x) > 1) {
    names <- colnames(x)
    result <- unwrap(ffi_covariances(x))
    return(shaped(result, dim(result), if (!is.null(names)) list(names, names)))
  }
  rule <- if (!missing(use)) use else if (isTRUE(na.rm)) "na.or.complete" else "everything"
  result <- if (is_flag(na.rm)) association(x, y, rule, "pearson", FALSE)
  result <- or_else(result, by_base(stats::var))
  if (is.matrix(result)) like(result, x) else result
}

native_drop <- function(x) {
  result <- .Call(wrap__ffi_drop, x)
  if (is.list(result)) or_else(unwrap(result), base::drop(unclass(x))) else result
}

#' @rdname base-methods
#' @export
setMethod("all.equal", c("ANY", "MXNDArray"), function(target, current, ...) {
  all.equal.MXNDArray(target, current, ...)
})

# as() knows from the class that an NDArray is a matrix, array or number, but not how to convert it.
methods::setAs("MXNDArray", "matrix", function(from) as.matrix(from))
methods::setAs("MXNDArray", "array", function(from) as.array(plain(from)))
methods::setAs("MXNDArray", "numeric", function(from) methods::as(plain(from), "numeric"))
