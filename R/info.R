#' The element type of an array
#'
#' @param x An NDArray or a plain R value.
#' @returns One of the names listed in [mx.nd.array()].
#' @examples
#' mx.nd.dtype(mx.nd.ones(2) * 0.5)
#' @export
mx.nd.dtype <- function(x) {
  unwrap(ffi_dtype(as_input(x, "x")))
}

#' Devices, threads and vector instructions
#'
#' @returns A list that prints as a report: `threads`; `simd`, the vector instructions in use, and
#'   their width `vector.bits`; `simd.available`; `gpu.threshold`; `gpu.auto`, the number of the GPU
#'   that [mx.auto()] uses, or `NA`; `gpus`, a data frame of each GPU's `id`, `name`, `memory` in
#'   bytes and compute `capability`; and `gpu.problem`, which says why there are none, or is `NULL`.
#' @seealso [mxnd-package] for the options that set these.
#' @examples
#' mx.info()
#' @export
mx.info <- function() {
  info <- unwrap(ffi_info())
  names(info) <- chartr("_", ".", names(info))
  info$gpus <- as.data.frame(info$gpus)
  structure(info, class = "mxnd_info")
}

#' @export
print.mxnd_info <- function(x, ...) {
  cat(sprintf("cpu(0): %d threads, %s (%d-bit vectors)\n", x$threads, x$simd, x$vector.bits))
  gpus <- x$gpus
  writeLines(sprintf(
    "gpu(%d): %s, %s, compute capability %s",
    gpus$id,
    gpus$name,
    show_bytes(gpus$memory),
    gpus$capability
  ))
  if (nrow(gpus) > 0) {
    threshold <- format(x$gpu.threshold, big.mark = ",")
    cat(sprintf("mx.auto() uses gpu(%d) from %s values.\n", x$gpu.auto, threshold))
  } else {
    writeLines(paste("No GPU.", x$gpu.problem))
  }
  invisible(x)
}

#' Memory held by arrays
#'
#' `mx.memory()` reports how much memory NDArrays take. It is not counted by [gc()], because it lies
#' outside R's heap.
#'
#' You never need to call [gc()] to free it. The results of a loop mostly reuse each other's memory,
#' and for the rest mxnd runs R's garbage collector itself. Until it does, arrays that are no longer
#' used may take 512 MiB of main memory, one and a half times as much as those in use, or three
#' times as much as the array being made, whichever is most. On a GPU they may take 64 times as much
#' as the largest array. In both places they take at most half of the free memory. Memory that has
#' been freed is kept in a pool, since reusing it is quicker than asking the system for more.
#'
#' To make the collector look at older objects, mxnd briefly holds a large raw vector that it never
#' fills. That takes no real memory, but it can raise the "max used" that [gc()] reports.
#'
#' @param release Whether to give the pooled memory back to the system first.
#' @returns A list of byte counts that prints as a report. `live` is held by arrays, including dead
#'   ones that R has yet to collect; `pooled` waits for reuse; `borrowed` is memory of R's or
#'   another library's that arrays share. `devices` is a data frame of those three for each device
#'   in use. `fallback` is all that has been copied so far for R's own code to read an NDArray.
#' @examples
#' x <- mx.nd.zeros(1e5)
#' mx.memory()
#' @export
mx.memory <- function(release = FALSE) {
  counts <- unwrap(ffi_memory(release))
  devices <- as.data.frame(counts[names(counts) != "fallback"])
  totals <- lapply(devices[-1], sum)
  structure(c(totals, list(fallback = counts$fallback, devices = devices)), class = "mxnd_memory")
}

#' @export
print.mxnd_memory <- function(x, ...) {
  devices <- x$devices
  devices[-1] <- lapply(devices[-1], show_bytes)
  print(devices, row.names = FALSE)
  cat("Copied for R's own code:", show_bytes(x$fallback), "\n")
  invisible(x)
}

show_bytes <- function(bytes) {
  show <- function(n) format(structure(n, class = "object_size"), units = "auto", standard = "SI")
  vapply(bytes, show, character(1))
}
