#' The NDArray class
#'
#' An NDArray is an R double, integer or logical vector with `dim` and `dimnames`, whose values live
#' in Rust, on the CPU or a GPU. Make one with [mx.nd.array()] and get plain values back with
#' [as.array()][as.array.MXNDArray]. It survives [saveRDS()], [save()] and parallel workers, where
#' mxnd is installed; one saved from a GPU opens without one.
#'
#' Its class is `"MXNDArray"`, then `"matrix"` if it has two dimensions, `"array"` if it has any,
#' and `"numeric"` unless it is logical. So other packages' methods for matrices and numbers find
#' it. Test for one with [is.mx.ndarray()].
#'
#' @section What is native:
#' These run on the array's device, and follow base R in their arguments, types, `NA` rules, names,
#' warnings and errors. `Ops`, `Math` and `Summary` are R's [groups of functions][groupGeneric].
#' The exceptions, which work on the host, are `all.equal()`, Fourier transforms, recursive filters
#' and the factorisations of square matrices. `%*%` is native from R 4.3,
#' and `crossprod()` and `tcrossprod()` from R 4.4.
#'
#' `r natives_as_table()`
#'
#' A result that is about as large as its input is an NDArray if any argument is one, as those of
#' `dnorm()`, `order()` and `chol()` are. It is lazy, and elementwise steps are fused with their
#' neighbours; see [mx.nd.wait()]. A summary, or a result with a class of its own, is plain, as
#' those of `cor()`, `table()`, `rowsum()` and `svd()` are. [base-methods] has notes on single
#' functions.
#'
#' A subscript that is a regular range gives a view, unless it is so small a part that a copy is
#' better than keeping the whole alive. An assignment takes time in proportion to what it changes.
#'
#' @section What falls back:
#' [mx.profile()] shows which calls of a program fall back, and how long they take.
#'
#' Base R does these on the host, and the result is an NDArray again: an assignment that grows an
#' array, [unique()], [duplicated()], `sort()` with `partial` or `method`, rounding of integers or
#' to a vector of digits, and the rare cases of native functions that [base-methods] lists. It also
#' works out what a negative, zero or character subscript means, without reading the array.
#'
#' All other code, such as `lm()`, `summary()`, `split()` or `image()`, reads an NDArray as the R
#' vector that it is, and gives the answer for the plain values. That includes vctrs (and so tibble,
#' dplyr and ggplot2), data.table, collapse, Matrix, jsonlite and Arrow. Such reading copies the
#' values unless they are dense float64 or int32 on the CPU. It copies those too if another array
#' shares them and the code asks for a pointer that it could write through. [mx.memory()] counts
#' what is copied.
#'
#' [mx.nd.array()] and the `mx.nd.*` operators give a 1-d array where base R has a vector, and some
#' functions of dplyr and data.table refuse any 1-d array. `c(x)` or [as.mx.ndarray()] of a vector
#' makes a column for them.
#'
#' R may copy the class to a vector that is not ours, as `attr<-` and data.table do. That is
#' ordinary R data: methods accept it, but [is.mx.ndarray()] is false for it.
#'
#' @section Where the class shows:
#' R gives a package no say in these functions, so they do not treat an NDArray as plain values.
#' Give them `as.vector(x)` or `as.array(x)`.
#' * Those that report the class or the attributes: `class()`, `oldClass()`, `data.class()`,
#'   `attributes()`, `attr.all.equal()`, `is.object()`, `is.vector()`, `identical()`, `deparse()`,
#'   `deparse1()`, and collapse's `descr()` and `vclasses()`.
#' * Those that are not generic and insist on `is.vector()`: `rle()`, `PP.test()`, `toeplitz()`,
#'   `toeplitz2()`, `dotchart()`, `stack()`, `writeBin()`, matrixStats' `count()`, and `embed()`
#'   inside another package.
#' * `as.array()` gives a vector for one dimension, as in MXNet.
#' * `attr(x, "dim") <-`, and `drop()` inside another package, keep the old class. Another package's
#'   methods may then take a matrix for a vector, or the reverse. `dim(x) <-` sets the class.
#' * C code that compares the classes of its arguments: data.table's `rbindlist()` and `fifelse()`
#'   refuse an NDArray beside a plain vector, and so does a slot of an S4 object in `new()`.
#'
#' @section Differences from base R:
#' * Where R would refuse two arrays as non-conformable, extents of 1 broadcast. Dims are aligned
#'   from the first, and missing ones count as 1. Pairing two dimensions whose names differ, in
#'   `names(dimnames(x))` or `names(dim(x))`, is an error.
#' * In arithmetic, comparison and matching, plain R values and integer arrays never widen a float
#'   array: `x * 0.5`, `x > 0.1` and `x %in% 0.1` take the number as float32 if `x` is. int64 with
#'   whole R numbers stays int64.
#'   Functions such as `findInterval()`, and code in other packages, see the exact float32 values.
#' * Values that are only stored are not rounded: joining doubles or integers to float32 gives
#'   float64, though a single number adapts to the array. Plain values that are assigned into
#'   float32 are rounded to it, unless they are whole numbers, such as ids, that would change.
#' * As text, a float32 has the fewest digits that stand for it, so 287.3 stays `"287.3"`.
#' * Float arithmetic may turn `NA` into `NaN`, as a GPU does. [is.na()] holds either way, and
#'   copies and casts keep `NA`.
#' * `ifelse()` of a long test that is all `NA` may have the type of its branches, and not be
#'   logical.
#' * `[[` and summaries of a whole array give plain values.
#' * The warnings of distributions about numbers that are not whole come once for a call, and do not
#'   give the number.
#' * Eigenvectors and singular vectors of a matrix with more than 256 rows and columns may have
#'   other signs than in base R.
#' * Ctrl-C returns within a second, but a factorisation, a Fourier transform, or a kernel that is
#'   already on a GPU runs to its end.
#'
#' @section Warnings:
#' A warning about `NaN`s or integer overflow comes at once for fewer than 256 values on the CPU.
#' Otherwise it comes when the result is first needed, and names the call that it belongs to.
#' Under [suppressWarnings()] it never comes. Under `tryCatch(warning = )`, a calling handler for
#' warnings that does not also take errors, or `options(warn = 2)`, a call that can warn is
#' computed at once.
#'
#' @section Accuracy:
#' `+ - * /`, `sqrt`, `%%`, `%/%`, comparisons and integer results have the same bits whatever the
#' fusion, the threads or the device. Other functions are within 4 units in the last place, but for
#' these: float64 `gamma()` may be 10 off, `signif()` and the normal distribution 8, and `lgamma()`,
#' `digamma()` and `trigamma()` have only an absolute bound near their zeros. A reduction or a
#' matrix product has the same bits for any number of threads. Sums add in float64, where base R
#' adds in long double. So that it cannot overflow, a mean first scales its values down, which costs
#' digits if they are below about 1e-300.
#'
#' The other distributions have a relative error of about 1e-14, which grows with the size of the
#' result's logarithm to about 1e-12 far out in the tails. For the beta, binomial and negative
#' binomial it reaches 1e-7 when parameters are near 1e15. A logarithm near zero has only an
#' absolute bound.
#'
#' @section Who may write:
#' `x[i] <- v` never changes another variable. Only `out =` writes. It gives the array a new value,
#' which every variable bound to that array and its [mx.nd.slice()] views then see. Results
#' recorded earlier, other views such as `t(x)`, and plain values from `as.array()` keep theirs.
#' `unclass()` of a long array is a wrapper and not a copy, so it sees the write too.
#'
#' Some C code changes R's vectors in place, as `data.table::set()` and `collapse::setop()` do.
#' Doing that to a plain vector changes no array that was made or computed from it, unless
#' `as.mx.ndarray(copy = FALSE)` was asked to share it. Doing it to an NDArray, or to the result of
#' `as.array()`, changes that one vector and nothing else. The NDArray becomes float64 if its type
#' cannot hold what was written, and no longer shares `out =` with its slices. See [mxnd-sharing]
#' for Python.
#'
#' @examples
#' x <- as.mx.ndarray(volcano)
#' mean((x - mean(x))^2)
#' x - mx.nd.sum(x, along = 1, keepdims = TRUE) / nrow(x)
#' @name MXNDArray
NULL
