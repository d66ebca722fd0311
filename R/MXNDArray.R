#' The NDArray class
#'
#' An NDArray is an R array whose values mxnd holds, in main memory or on a GPU. To R it is a
#' double, integer or logical vector with the usual `dim` and `dimnames`, so any code can read it.
#' Make one with [mx.nd.array()], and get plain values back with [as.array()][as.array.MXNDArray].
#' It can be saved with [saveRDS()] or [save()], and sent to parallel workers that have mxnd. One
#' that was saved from a GPU opens on a machine without one.
#'
#' This page is the reference for how NDArrays behave, and `vignette("mxnd")` is the introduction.
#' The help pages use these words:
#' * A *plain* value is an ordinary R vector, matrix or array.
#' * The *host* is the CPU with the main memory. A *device* is the host or a GPU.
#' * A function is *native* if mxnd computes it. Otherwise it *falls back* to R's own code.
#' * A result is *lazy*, or *pending*, while mxnd has recorded how to compute it but has not done
#'   so. Pending steps are *fused*, which means computed together in one pass over memory.
#' * A *view* is an array that reads another's memory, without a copy.
#' * The *extent* of a dimension is its length.
#'
#' An NDArray's class is `"MXNDArray"`, then `"matrix"` if it has two dimensions, `"array"` if it
#' has any, and `"numeric"` unless it is logical. That is how other packages' methods for matrices
#' and numbers find it. Test for one with [is.mx.ndarray()].
#'
#' @section What is native:
#' The functions in this table follow base R in their arguments, types, `NA` rules, names, warnings
#' and errors. `Ops`, `Math` and `Summary` are R's [groups of functions][groupGeneric]. They run on
#' the array's device, except that `all.equal()`, Fourier transforms, recursive filters and most
#' factorisations of square matrices run on the host. `%*%` is native from R 4.3, and `crossprod()`
#' and `tcrossprod()` from R 4.4.
#'
#' `r natives_as_table()`
#'
#' A result that is about as large as its input is an NDArray if any argument is one, as those of
#' `dnorm()`, `order()` and `chol()` are. It is lazy, and elementwise steps are fused with their
#' neighbours; see [mx.nd.wait()]. A summary, or a result with a class of its own, is plain, as
#' those of `cor()`, `table()`, `rowsum()` and `svd()` are. [base-methods] has notes on single
#' functions.
#'
#' An evenly spaced subscript gives a view. A very small part is copied instead, so that it does not
#' keep the whole array in memory. An assignment takes time in proportion to what it changes.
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
#' dplyr and ggplot2), data.table, collapse, Matrix, jsonlite and Arrow.
#'
#' Such code usually needs a copy of the values, and [mx.memory()] counts those copies. It needs
#' none if the values are float64 or int32 and lie on the host in R's own order. Even then they are
#' copied if another array shares them and the code asks for permission to write.
#'
#' [mx.nd.array()] and the `mx.nd.*` operators give a 1-d array where base R has a vector, and some
#' functions of dplyr and data.table refuse any 1-d array. `c(x)` or [as.mx.ndarray()] of a vector
#' makes a column for them.
#'
#' R may copy the class to a vector that is not ours, as `attr<-` and data.table do. That is
#' ordinary R data: methods accept it, but [is.mx.ndarray()] is false for it.
#'
#' @section Where the class shows:
#' These functions do not treat an NDArray as plain values, and a package cannot change that.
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
#' * Where R would refuse two arrays as non-conformable, they are *broadcast*: a dimension of
#'   extent 1 is repeated to fit the other array. Dims are paired from the first, and missing ones
#'   count as 1. Pairing two dimensions whose names differ, in `names(dimnames(x))` or
#'   `names(dim(x))`, is an error.
#' * In arithmetic, comparison and matching, a float32 array stays float32 beside plain values or
#'   integer arrays. So `x * 0.5`, `x > 0.1` and `x %in% 0.1` first round the number to float32.
#'   In the same way, int64 stays int64 beside whole R numbers. Functions such as `findInterval()`,
#'   and code in other packages, see the exact float32 values.
#' * Joining arrays does not round them: doubles or integers that are joined to float32 give
#'   float64, though a single number takes the array's type. Plain values that are assigned into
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
#' If the call was inside [suppressWarnings()], it never comes. Code that is waiting to catch a
#' warning must get it in time, so a call that can warn is computed at once under
#' `tryCatch(warning = )`, under a calling handler for warnings that does not also take errors, and
#' under `options(warn = 2)`.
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
#' As everywhere in R, `x[i] <- v` never changes another variable. But the `mx.nd.*` functions can
#' write into an array: that which is given as `out`, and the state of an optimiser or of a layer in
#' training. Every variable that holds that array then has the new values, and so do its slices from
#' [mx.nd.slice()]. Results that were recorded earlier, other views such as `t(x)`, and plain values
#' from `as.array()` keep the old ones.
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
