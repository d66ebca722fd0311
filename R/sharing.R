#' Share arrays with Python and Arrow
#'
#' @description
#' With reticulate, `r_to_py(x)` gives a NumPy array over the memory of `x`, or a CuPy array if
#' [ctx()] names a GPU (without CuPy, a NumPy copy). PyTorch takes either with
#' `torch.from_dlpack()`.
#'
#' [as.mx.ndarray()] takes NumPy, CuPy and PyTorch arrays, and anything else with DLPack or an array
#' interface, pinned to the device that they are on. It copies them unless `copy = FALSE`. Import
#' modules with `convert = FALSE`, or reticulate copies NumPy arrays into R first.
#'
#' @section Arrow and Parquet:
#' [as.mx.ndarray()] takes Arrow's `Array` and `ChunkedArray` as vectors, and its `Table` and
#' `RecordBatch` as matrices. A column of lists, which is how embeddings are stored, becomes a
#' matrix with a row for each list. The lists must have equal lengths. Nulls become `NA`, and a null
#' list is a row of them. One chunk of numbers without nulls is not copied.
#'
#' In the other direction, a vector becomes a column of numbers. A matrix with more than one column
#' becomes a column of fixed-size lists, one for each row, in the matrix's own type. Its values are
#' not copied if they are on the CPU in [row-major order][mx.nd.contiguous]. Pass it through
#' `arrow::as_arrow_array()` before you put it in a table. Otherwise arrow also stores its dims as
#' metadata, and warns that those are invalid when it reads the file as a data frame.
#'
#' @section When the other side writes:
#' mxnd never writes to shared memory. `x[i] <- v` and `out =` give `x` memory of its own.
#'
#' **Memory from Python**, with `copy = FALSE`, may be written between calls. The NDArray and its
#' views (`t`, `aperm`, reshapes, regular ranges) then show the new values, to base R too. Results
#' do not, because work on such an array is computed at once, an operator at a time;
#' [mx.nd.copyto()] gives a copy that is fused as usual. Each side keeps the other's memory alive.
#' But Python must not move the memory while it is shared, as PyTorch's `resize_()` and
#' `share_memory_()` do, and writes on a CUDA stream other than the default one must have finished.
#'
#' **Memory from mxnd** is marked as read-only. NumPy enforces that, but CuPy and PyTorch do not, so
#' a write there changes `x` and nothing else. For that, `x` first gets a dense copy of its own if
#' it is a view, is mapped from a file, or shares its memory with another array. While Python holds
#' the array, work on `x` is computed at once.
#'
#' Python's logicals and integers have no `NA`, so an array of those types with one is refused.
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
  dtype <- mx.nd.dtype(x)
  if (dtype %in% c("bool", "int32", "int64") && anyNA(x)) {
    form <- "`x` has NA, which Python's %s cannot hold. Replace it, or cast `x` to float64."
    abort("dtype", sprintf(form, dtype), "x")
  }
  gpu_too <- ctx(x)$device == "gpu" && reticulate::py_module_available("cupy")
  shared <- unwrap(ffi_lend(x, gpu_too))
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
