#' Random arrays
#'
#' `mx.runif()` and `mx.rnorm()` make NDArrays of uniform and normal random numbers, on the device
#' where they will be used. The generator is Philox4x32-10, which computes each value from the seed,
#' the number of samples drawn since, and the value's position. So uniform draws are the same on any
#' device and with any number of threads, and normal ones differ only by rounding.
#'
#' Until you call `mx.set.seed()`, each sample takes its seed from R's generator, so [set.seed()]
#' makes it repeatable. After that the two generators are independent. A forked worker, as in
#' [parallel::mclapply()], goes back to R's generator. So workers draw different numbers from each
#' other whenever they would with [runif()]. Call `mx.set.seed()` in the worker to choose its
#' numbers.
#'
#' @inheritParams mx.nd.zeros
#' @param min,max The range, which includes `min` and not `max`.
#' @param mean,sd The mean and the standard deviation.
#' @param dtype `"float32"` or `"float64"`.
#' @param seed A whole number.
#' @returns An [MXNDArray]. `mx.set.seed()` gives `NULL`, invisibly.
#' @examples
#' mx.set.seed(1)
#' mx.runif(c(2, 3))
#' mean(mx.rnorm(1e4, mean = 10))
#' @export
mx.runif <- function(shape, min = 0, max = 1, ctx = NULL, dtype = "float32") {
  draw(FALSE, shape, min, max, ctx, dtype)
}

#' @rdname mx.runif
#' @export
mx.rnorm <- function(shape, mean = 0, sd = 1, ctx = NULL, dtype = "float32") {
  draw(TRUE, shape, mean, sd, ctx, dtype)
}

#' @rdname mx.runif
#' @export
mx.set.seed <- function(seed) {
  leave_trace("seed", sys.nframe())
  the$stream <- c(unwrap(ffi_check_seed(seed)), 0)
  the$stream_process <- Sys.getpid()
  invisible()
}

draw <- function(normal, shape, a, b, ctx, dtype, call = sys.call(sys.parent())) {
  drawn(unwrap(ffi_random(normal, shape, a, b, ctx, dtype, current_stream()), call))
}

# The random stream for the next sample, as a key and the sample's number under that key. Evaluate
# it after a sampler's other arguments, which may draw samples themselves.
current_stream <- function() {
  # Forked workers would all go on from the same place in their parent's stream.
  if (!is.null(the$stream) && the$stream_process != Sys.getpid()) {
    the$stream <- NULL
  }
  # A replay is given new streams, so drawing a key from R's generator does not prevent compiling.
  trace <- if (isTRUE(the$trace$compiles)) the$trace
  is_undrawn <- !is.null(trace) && identical(globalenv()$.Random.seed, trace$seed)
  stream <- or_else(the$stream, floor(stats::runif(2) * 2^32))
  if (is_undrawn) {
    trace$seed <- globalenv()$.Random.seed
    trace$draws <- trace$draws + 1L
  }
  stream
}

# Moves on to the next stream, once `sample` has been drawn without an error.
drawn <- function(sample) {
  force(sample)
  if (!is.null(the$stream)) {
    the$stream <- the$stream + c(0, 1)
  }
  sample
}
