#' The NDArray class
#'
#' An NDArray is an R double, integer or logical vector with `dim`, `dimnames` and the class
#' `MXNDArray`, whose values live in Rust, on the CPU or a GPU. Make one with [mx.nd.array()] and
#' get plain values back with [as.array()][as.array.MXNDArray]. It survives [saveRDS()], [save()]
#' and parallel workers, where mxnd is installed; one saved from a GPU opens without one.
#'
#' @section What runs where:
#' These run on the array's device, and follow base R in types, `NA`, recycling and dimnames:
#' * all operators of the `Ops` group, [is.na()], and the `Math` group but for the members below;
#' * [sum()], [prod()], [mean()], [min()], [max()], [range()], [any()] and [all()], which give plain
#'   values;
#' * [t()], [aperm()], `dim<-`, `dimnames<-` and `names<-`.
#'
#' Operators are lazy and are fused with each other and into a reduction; see [mx.nd.wait()].
#'
#' `[<-`, `[[<-`, `cumsum()` and its kin, `signif()`, `round(x, digits)`, `digamma()` and
#' `trigamma()` run in base R on the host and give an NDArray. All other code, `[` included, reads
#' an NDArray as the R vector that it is; [mx.memory()] counts what that copies. Code that insists
#' on [is.vector()] needs `as.vector(x)`.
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
#'
#' @section Accuracy:
#' `+ - * /`, `sqrt`, `%%`, `%/%`, comparisons and integer results have the same bits whatever the
#' fusion, the threads or the device. Other functions are within 4 units in the last place, except
#' that float64 `gamma()` may be 10 off and `lgamma()` has only an absolute bound near its zeros
#' below 0. A reduction has the same bits for any number of threads. It adds in float64, where base
#' R adds in long double.
#'
#' @section Who may write:
#' `x[i] <- v` never changes another variable. Only `out =` writes. It gives the array a new value,
#' which every variable bound to that array and its [mx.nd.slice()] views then see. Results
#' recorded earlier, other views such as `t(x)`, and plain values from `as.array()` keep theirs.
#' `unclass()` of a long array is a wrapper and not a copy, so it sees the write too.
#'
#' mxnd never writes to memory that it shares with R. Code that changes an R vector in place behind
#' R's back, as `data.table::set()` does, also changes an array that [as.mx.ndarray()] made from it.
#'
#' @examples
#' x <- as.mx.ndarray(volcano)
#' mean((x - mean(x))^2)
#' x - mx.nd.sum(x, along = 1, keepdims = TRUE) / nrow(x)
#' @name MXNDArray
NULL
