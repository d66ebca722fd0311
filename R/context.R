#' Contexts: where an array lives and work runs
#'
#' A context says which device holds an array and works on it. `mx.cpu()` and `mx.gpu()` *pin* an
#' array, so that it and everything computed from it stay on that device. Combining arrays that are
#' pinned to different devices is an error, so move one first with [mx.nd.copyto()].
#'
#' The default context, `mx.auto()`, lets mxnd choose. Work goes to a GPU if an input is already
#' there, or if it has at least `2^23` values (about 8 million), and the result stays there. Arrays
#' of `2^16` values or more also move once the work on them has cost as much as moving them would,
#' which happens after a few rounds of a loop. `options(mxnd.gpu.threshold = n)` replaces both sizes
#' with `n`. All other work runs on the CPU, as does everything on a machine without a usable GPU.
#' If one input is pinned, the work goes to its device. [mx.info()] says which GPU is used.
#'
#' When a GPU is full, or `options(mxnd.gpu.memory =)` is reached, mxnd frees the arrays that R no
#' longer uses. Then it moves the unpinned arrays that have been idle longest to main memory. They
#' go back when there is room, or once much work has been done on them. Unpinned work that still
#' does not fit runs on the CPU, so only pinned work can fail.
#'
#' A GPU needs compute capability 7.0 and an NVIDIA driver of version 525 or later, but no CUDA
#' toolkit. `mx.gpu()` always succeeds; using a GPU that is not there is the error. A forked
#' process, as under [parallel::mclapply()], has only the CPU.
#'
#' @param dev.id The number of the device, from 0. All CPU numbers mean the same device.
#' @param new A context to use from now on when a function is given `ctx = NULL`, or `NULL` to leave
#'   the default as it is. It starts as `mx.auto()`.
#' @param nd An NDArray or a plain R value.
#' @param x Any object.
#' @returns A context is a list of class `MXContext` with the fields `device`, `device_id` and
#'   `device_typeid`. `mx.ctx.default()` gives the default, invisibly if it set it. `ctx()` gives
#'   the CPU or GPU context on which work on `nd` runs. `mx.gpu.count()` gives the number of GPUs.
#' @examples
#' ctx(mx.nd.ones(3, mx.cpu()))
#' best <- if (mx.gpu.count() > 0) mx.gpu() else mx.cpu()
#' ctx(mx.nd.array(volcano, best) * 2)$device
#' is.mx.context(mx.gpu(1))
#'
#' mx.ctx.default(mx.cpu())
#' mx.nd.explain(mx.nd.ones(3))
#' mx.ctx.default(mx.auto())
#' @export
mx.cpu <- function(dev.id = 0) {
  new_context("cpu", unwrap(ffi_check_device_id(or_else(dev.id, 0))))
}

#' @rdname mx.cpu
#' @export
mx.gpu <- function(dev.id = 0) {
  new_context("gpu", unwrap(ffi_check_device_id(or_else(dev.id, 0))))
}

#' @rdname mx.cpu
#' @export
mx.auto <- function() {
  new_context("auto", 0L)
}

#' @rdname mx.cpu
#' @export
mx.ctx.default <- function(new = NULL) {
  if (is.null(new)) {
    return(or_else(the$ctx, mx.auto()))
  }
  unwrap(ffi_set_default_context(new))
  the$ctx <- new
  invisible(new)
}

#' @rdname mx.cpu
#' @export
ctx <- function(nd) {
  do.call(new_context, unwrap(ffi_device(as_input(nd, "nd"))))
}

#' @rdname mx.cpu
#' @export
is.mx.context <- function(x) {
  inherits(x, "MXContext")
}

#' @rdname mx.cpu
#' @export
mx.gpu.count <- function() {
  unwrap(ffi_gpu_count())
}

#' @export
format.MXContext <- function(x, ...) {
  if (x$device == "auto") "auto" else paste0(x$device, "(", x$device_id, ")")
}

#' @export
print.MXContext <- function(x, ...) {
  cat("<MXContext ", format(x), ">\n", sep = "")
  invisible(x)
}

new_context <- function(device, id) {
  force(id)
  typeid <- c(auto = 0L, cpu = 1L, gpu = 2L)[[device]]
  structure(list(device = device, device_id = id, device_typeid = typeid), class = "MXContext")
}

or_else <- function(x, default) {
  if (is.null(x)) default else x
}
