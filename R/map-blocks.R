#' Apply a function to blocks, here or on other processes and machines
#'
#' Calls `f` on each of several files (shards), or on each block of one array. If `mirai::daemons()`
#' has started other R processes (daemons), on this machine, over SSH or on a scheduler, they share
#' the work. Otherwise it is done in this process. The result is the same either way, except that
#' its last digits may differ on a daemon with another kind of processor. A matrix product rounds
#' differently with AVX-512 than with AVX2, for instance.
#'
#' A shard is any file that [mx.nd.load()] reads, and is mapped where it can be. Each daemon opens
#' its own, so the paths must be valid there, and mxnd must be installed there.
#'
#' A daemon does not see your global variables or attached packages, apart from mxnd. Pass what `f`
#' needs through `...`, and call other packages with `::`. Daemons take on your default
#' [context][mx.ctx.default()], and the `mxnd.*` options that they have not set. Those on this
#' machine take equal shares of its cores and GPUs, or of `mxnd.threads` and `mxnd.gpu.memory` if
#' you have set them. XGBoost keeps to its own `nthread`.
#'
#' Each block has its own random stream, for both [mx.runif()] and R's generators. It depends on the
#' block's number and on [mx.set.seed()], or [set.seed()] before that is used.
#'
#' @section Failures:
#' The first block that fails ends the call, with an error of class `mxnd_error_block` that has the
#' number in its field `block` and the cause in `parent`. If the cause is an error of mxnd's, it has
#' that class too. A block whose daemon dies is run again, so `f` should be safe to repeat. Warnings
#' come back in the order of the blocks. An error or an interrupt cancels the remaining work.
#'
#' @param x A character vector of shard files; or an NDArray or plain R value to cut up.
#' @param f A function whose first argument is one block, as an NDArray.
#' @param ... Further arguments of `f`.
#' @param reduce `NULL`, or a function of two results that combines them, such as `"+"`. It runs in
#'   this process, from the first block to the last. At most three results a daemon wait for it.
#' @param .along The dimension along which to cut an array. The default gives blocks of rows.
#' @param .size The extent of a block along that dimension. The default gives about four million
#'   values a block, whatever the number of daemons.
#' @param .array The name or position of the array to take from each shard. It is needed only if
#'   they hold several.
#' @param .retries How many times to run a block again after its daemon has died.
#' @param .patience The seconds to wait while no daemon is connected. Use `Inf` for a scheduler's
#'   queue.
#' @param .progress Whether to report progress, once a call has taken two seconds.
#' @param .compute The name of a compute profile of mirai's, or `NULL` for the current one.
#' @returns A list with the result for each block, under the names of the files if they have any; or
#'   what `reduce` makes of them, which is `NULL` for no blocks.
#' @seealso `vignette("large")`
#' @examples
#' mx.nd.map.blocks(volcano, colSums, reduce = "+", .size = 20)
#'
#' shards <- tempfile(c("a", "b"), fileext = ".npy")
#' mx.nd.save(volcano[1:40, ], shards[[1]])
#' mx.nd.save(volcano[41:87, ], shards[[2]])
#' mx.nd.map.blocks(shards, range)
#' unlink(shards)
#' @export
mx.nd.map.blocks <- function(
  x,
  f,
  ...,
  reduce = NULL,
  .along = 1,
  .size = NULL,
  .array = NULL,
  .retries = 2,
  .patience = 20,
  .progress = TRUE,
  .compute = NULL
) {
  call <- sys.call()
  blocks <- if (is.character(x)) {
    shard_blocks(x, .array, call)
  } else {
    cut_blocks(x, .along, .size, call)
  }
  job <- list(f = as_function(f, "f", parent.frame()), args = list(...))
  if (!is.null(reduce)) {
    reduce <- as_function(reduce, "reduce", parent.frame())
  }
  limits <- daemon_limits(.retries, .patience, .compute, call)
  progress <- new_progress(blocks$count, as_flag(.progress, ".progress"))
  on.exit(progress$close())

  seeds <- block_seeds(blocks$count)
  task <- function(k) list(source = blocks$source(k), seed = seeds[, k])
  runner <- if (has_daemons(.compute, call)) {
    daemon_runner(job, task, blocks$count, limits, progress$show)
  } else {
    list(outcome = function(k) run_block(job, task(k)), close = function() NULL)
  }
  on.exit(runner$close(), add = TRUE)

  result <- if (is.null(reduce)) stats::setNames(vector("list", blocks$count), blocks$names)
  for (k in seq_len(blocks$count)) {
    value <- block_value(runner$outcome(k), blocks, k, call)
    if (is.null(reduce)) {
      result[k] <- list(value)
    } else if (k == 1) {
      result <- value
    } else {
      result <- withCallingHandlers(computed(reduce(result, value)), error = function(cnd) {
        abort_block(blocks, k, "failed in `reduce`", cnd, call)
      })
    }
    progress$show(k)
  }
  result
}

# This and cut_blocks() describe blocks by a list of their `count`, their `names`, and two functions
# of a block's number: `label()` names it in messages, and `source()` gives what open_block() takes.
shard_blocks <- function(files, array, call) {
  if (anyNA(files) || !all(nzchar(files))) {
    abort("argument", "The paths in `x` must not be NA or empty.", "x", call)
  }
  if (!is.null(array) && !(is.character(array) && length(array) == 1)) {
    array <- as_whole(array, ".array", 1, call = call)
  }
  # A daemon has its own working directory. Other paths may still exist on its machine.
  paths <- ifelse(file.exists(files), normalizePath(dirname(files), mustWork = FALSE), NA)
  paths <- ifelse(is.na(paths), files, file.path(paths, basename(files)))
  list(
    count = length(files),
    names = names(files),
    label = function(k) encodeString(files[[k]], quote = "\""),
    source = function(k) list(file = paths[[k]], array = array)
  )
}

cut_blocks <- function(x, along, size, call) {
  x <- as_input(x, "x")
  unwrap(ffi_dtype(x), call)
  dims <- dims_of(x)
  along <- as_whole(along, ".along", 1, length(dims), call)
  size <- if (is.null(size)) {
    max(2^22 %/% max(prod(dims[-along]), 1), 1)
  } else {
    as.double(as_whole(size, ".size", 1, call = call))
  }
  ends <- function(k) c((k - 1) * size + 1, min(k * size, dims[[along]]))
  if (!is.mx.ndarray(x)) {
    x <- as.mx.ndarray(x)
  }
  list(
    count = ceiling(dims[[along]] / size),
    label = function(k) sprintf("%.0f to %.0f of dimension %d", ends(k)[[1]], ends(k)[[2]], along),
    source = function(k) {
      index <- replace(lapply(dims, seq_len), along, list(ends(k)[[1]]:ends(k)[[2]]))
      list(values = do.call(`[`, c(list(x), index, drop = FALSE)))
    }
  )
}

open_block <- function(source) {
  if (is.null(source$file)) {
    return(source$values)
  }
  arrays <- mx.nd.load(source$file, mmap = TRUE)
  if (is.null(source$array) && length(arrays) != 1) {
    abort("format", sprintf("It holds %d arrays. Choose one with `.array`.", length(arrays)))
  }
  or_else(arrays[or_else(source$array, 1)][[1]], abort("format", "It lacks the array asked for."))
}

# A state of R's L'Ecuyer generator in each column.
block_seeds <- function(count) {
  words <- as.vector(mx.runif(c(6, count), 1, 2^31 - 1, mx.cpu(), "float64"))
  rbind(rep(10407L, count), matrix(as.integer(words), 6))
}

# The outcome of a block: its `value` or its `error`, and its `warnings`.
run_block <- function(job, task) {
  if (!exists(".Random.seed", globalenv())) {
    stats::runif(1)
  }
  old <- list(seed = globalenv()$.Random.seed, stream = the$stream)
  reseed <- function(seed, stream) {
    assign(".Random.seed", seed, globalenv()) # nolint: object_name_linter.
    the$stream <- stream
  }
  on.exit(reseed(old$seed, old$stream))
  # With mxnd's own stream cleared, our samplers take their keys from R's generator.
  reseed(task$seed, NULL)

  heard <- new.env()
  keep <- function(cnd) {
    heard$warnings <- c(heard$warnings, list(cnd))
    tryInvokeRestart("muffleWarning")
  }
  # Conditions record their call, which must not hold the data.
  apply_f <- function(...) {
    block <- open_block(task$source)
    f <- job$f
    computed(f(block, ...))
  }
  outcome <- tryCatch(
    list(value = withCallingHandlers(do.call(apply_f, job$args, quote = TRUE), warning = keep)),
    error = function(cnd) list(error = cnd)
  )
  c(outcome, list(warnings = heard$warnings))
}

# Computes the NDArrays in `x` now. A pending result would keep its whole block alive, and any error
# would come long after that block.
computed <- function(x) {
  if (is.list(x) && !is.object(x)) {
    lapply(x, computed)
  }
  mx.nd.wait(x)
}

block_value <- function(outcome, blocks, k, call) {
  if (!is.null(outcome$error)) {
    abort_block(blocks, k, "failed", outcome$error, call)
  }
  lapply(outcome$warnings, warning)
  outcome$value
}

abort_block <- function(blocks, k, what, cause, call) {
  where <- sprintf("Block %d of %d (%s)", k, blocks$count, blocks$label(k))
  kinds <- grep("^mxnd_error_", class(cause), value = TRUE)
  stop(errorCondition(
    paste0(where, " ", what, ": ", paste(conditionMessage(cause), collapse = "\n")),
    block = k,
    parent = cause,
    class = unique(c("mxnd_error_block", kinds, "mxnd_error")),
    call = call
  ))
}
