#' The NDArray class
#'
#' An NDArray is an R double, integer or logical vector with `dim`, `dimnames` and the class
#' `MXNDArray`, whose values live in Rust, on the CPU or a GPU. Make one with [mx.nd.array()] and
#' get plain values back with [as.array()][as.array.MXNDArray]. It survives [saveRDS()], [save()]
#' and parallel workers, where mxnd is installed; one saved from a GPU opens without one.
#'
#' @section What is native:
#' These run on the array's device, and follow base R in types, `NA`, recycling and dimnames:
#' * the `Ops`, `Math` and `Summary` groups, [mean()], [is.na()], [is.nan()], [is.finite()],
#'   [is.infinite()] and [anyNA()];
#' * `[`, `[[`, `[<-` and `[[<-`. A regular range is a view, and an assignment takes time in
#'   proportion to what it changes;
#' * [t()], [aperm()], [c()], [cbind()], [rbind()], [rep()], [rev()], `head()`, `tail()`, `dim<-`,
#'   `dimnames<-` and `names<-`;
#' * [sort()], [median()] of doubles, [diff()] and [base::scale()];
#' * `%*%` from R 4.3, and [crossprod()] and [tcrossprod()] from R 4.4;
#' * the [functions that are not generic][base-methods], such as `apply()` and `ifelse()`.
#'
#' Operators are lazy and are fused with each other and into a reduction; see [mx.nd.wait()].
#'
#' @section What falls back:
#' Base R does these on the host, and the result is an NDArray again: an assignment that grows an
#' array, [unique()], [duplicated()], `solve()`, `rank()`, `sort()` with `partial` or `method`, and
#' rounding of integers or to a vector of digits. It also works out what a negative, zero or
#' character subscript means, without reading the array.
#'
#' All other code, such as `lm()`, `summary()` or `image()`, reads an NDArray as the R vector that
#' it is, and gives plain results. That copies nothing for dense float64 or int32 on the CPU.
#' [mx.memory()] counts what is copied, and `options(mxnd.trace = TRUE)` names each call. Code that
#' insists on [is.vector()] needs `as.vector(x)`.
#'
#' R may copy the class to a vector that is not ours, as `attr<-` does. That is ordinary R data:
#' methods accept it, but [is.mx.ndarray()] is false for it.
#'
#' @section Differences from base R:
#' * Where R would refuse two arrays as non-conformable, extents of 1 broadcast. Dims are aligned
#'   from the first, and missing ones count as 1.
#' * Plain R values and integer arrays never widen a float array: `x * 0.5` and `x > 0.1` take the
#'   number as float32 if `x` is. int64 with whole R numbers stays int64.
#' * Float arithmetic may turn `NA` into `NaN`, as a GPU does. [is.na()] holds either way, and
#'   copies and casts keep `NA`.
#' * The warnings about integer overflow and `NaN`s come when the value is computed, which for an
#'   array of 256 values or more, or on a GPU, is later than the call.
#' * `[[` and summaries of a whole array give plain values. [pmax()] and [pmin()] of two logical
#'   arrays stay logical.
#' * Ctrl-C returns within a second, but a kernel that is already on a GPU runs to its end.
#'
#' @section Accuracy:
#' `+ - * /`, `sqrt`, `%%`, `%/%`, comparisons and integer results have the same bits whatever the
#' fusion, the threads or the device. Other functions are within 4 units in the last place, but for
#' these: float64 `gamma()` may be 10 off and `signif()` 8, and `lgamma()`, `digamma()` and
#' `trigamma()` have only an absolute bound near their zeros. A reduction or a matrix product has
#' the same bits for any number of threads. Sums add in float64, where base R adds in long double.
#'
#' @section Who may write:
#' `x[i] <- v` never changes another variable. Only `out =` writes. It gives the array a new value,
#' which every variable bound to that array and its [mx.nd.slice()] views then see. Results
#' recorded earlier, other views such as `t(x)`, and plain values from `as.array()` keep theirs.
#' `unclass()` of a long array is a wrapper and not a copy, so it sees the write too.
#'
#' mxnd never writes to memory that it shares with R. Code that changes an R vector in place behind
#' R's back, as `data.table::set()` does, also changes an array that [as.mx.ndarray()] made from it.
#' See [mxnd-sharing] for memory that is shared with Python.
#'
#' @examples
#' x <- as.mx.ndarray(volcano)
#' mean((x - mean(x))^2)
#' x - mx.nd.sum(x, along = 1, keepdims = TRUE) / nrow(x)
#' @name MXNDArray
NULL
