#' Share arrays with Python and Arrow
#'
#' @description
#' With reticulate, `r_to_py(x)` gives a NumPy array over the memory of `x`, or a CuPy array if
#' [ctx()] names a GPU (without CuPy, a NumPy copy). PyTorch takes either with
#' `torch.from_dlpack()`.
#'
#' [as.mx.ndarray()] takes NumPy, CuPy and PyTorch arrays, and anything else with DLPack or an array
#' interface, pinned to the device that they are on. Import modules with `convert = FALSE`, or
#' reticulate copies NumPy arrays into R first. Each side keeps the other's memory alive.
#'
#' It also takes Arrow's `Array` and `ChunkedArray` as vectors, and its `Table` and `RecordBatch` as
#' matrices. Nulls become `NA`. One chunk of numbers without nulls is not copied.
#'
#' @section When the other side writes:
#' mxnd never writes to shared memory. `x[i] <- v` and `out =` give `x` memory of its own.
#'
#' **Memory from Python** may be written between calls. The NDArray and its views (`t`, `aperm`,
#' reshapes, regular ranges) then show the new values. Results do not, because work on such an array
#' is computed at once, an operator at a time; [mx.nd.copyto()] gives a copy that is fused as usual.
#' Writes on a CUDA stream other than the default one must have finished. Base R's own C code may
#' keep reading the values that it first saw, so give it `as.array(x)`.
#'
#' **Memory from mxnd** is read-only, since other arrays, pending results and plain R values may
#' share it. NumPy enforces that. CuPy and PyTorch cannot, and a write there may change any of
#' those: copy the array first.
#'
#' A logical array with `NA` is refused, and an integer `NA` is the least integer to Python.
#'
#' @param x An NDArray.
#' @param convert As for `reticulate::r_to_py()`.
#' @returns A Python object.
#' @examples
#' \dontrun{
#' np <- reticulate::import("numpy", convert = FALSE)
#' as.mx.ndarray(np$cumsum(mx.nd.array(volcano), axis = 0L))
#' as.mx.ndarray(arrow::arrow_table(airquality))
#' }
#' @name mxnd-sharing
#' @exportS3Method reticulate::r_to_py
r_to_py.MXNDArray <- function(x, convert = FALSE) {
  if (is_foreign(x)) {
    return(reticulate::r_to_py(unclass(x), convert))
  }
  shared <- unwrap(ffi_interface(x, FALSE))
  if (shared$masked) {
    abort("dtype", "`x` has NA, which Python's bool cannot hold. Cast it to float32.", "x")
  }
  if (shared$on_gpu && !reticulate::py_module_available("cupy")) {
    shared <- unwrap(ffi_interface(mx.nd.copyto(x, mx.cpu()), FALSE))
  }
  reticulate::r_to_py(bridge()$wrap(shared$json, shared$owner, shared$on_gpu), convert)
}

bridge <- function() {
  if (is.null(the$bridge)) {
    folder <- system.file("python", package = "mxnd")
    the$bridge <- reticulate::import_from_path("mxnd_bridge", folder, convert = FALSE)
  }
  the$bridge
}

from_python <- function(x, arg, call) {
  if (reticulate::py_is_null_xptr(x)) {
    abort("argument", sprintf("`%s` is an object of a Python that has ended.", arg), arg, call)
  }
  parts <- via_base(bridge()$describe(x), "dtype", arg, call)
  text <- reticulate::py_to_r(parts[1L])
  result <- switch(
    reticulate::py_to_r(parts[0L]),
    dlpack = ffi_from_dlpack(text, parts),
    json = ffi_from_interface(charToRaw(text), parts, NULL)
  )
  unwrap(result, call)
}

from_arrow <- function(x, arg, call) {
  if (inherits(x, "ArrowTabular")) {
    column <- function(values, name) {
      withCallingHandlers(from_arrow(values, arg, call), mxnd_error = function(cnd) {
        cnd$message <- paste0("In column ", encodeString(name, quote = "\""), ": ", cnd$message)
        stop(cnd)
      })
    }
    columns <- Map(column, via_base(x$columns, "argument", arg, call), names(x))
    return(`colnames<-`(unwrap(ffi_columns(columns), call), names(x)))
  }
  slot <- ffi_arrow_slot()
  export <- function() {
    one <- inherits(x, "ChunkedArray") && x$num_chunks == 1
    values <- if (one) x$chunk(0) else arrow::as_arrow_array(x)
    values$export_to_c(slot$data, slot$schema)
  }
  via_base(export(), "argument", arg, call)
  unwrap(ffi_from_arrow(slot$slot), call)
}
