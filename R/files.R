#' Save and load arrays
#'
#' When saving, the extension picks the format: `.npy` (one array), `.npz`, `.safetensors`, and for
#' any other, MXNet's `.params`. Loading tells the format by the file's first bytes, whatever its
#' name, and reads all four through gzip too, though never mapped. MXNet sees R's dims reversed, and
#' the others see them as they are.
#'
#' Saving writes a temporary file beside `filename` and renames it, so a failure leaves an earlier
#' file whole. It computes and writes a block at a time, so a pending result need not fit in memory.
#' Loading refuses a damaged size before it takes any memory for it.
#'
#' Symbolic links are followed, even to a file that does not exist yet. A file that is replaced
#' keeps its group and permissions, and only its owner can open the temporary one. If you are not in
#' that group, and another would change who has access, saving is refused.
#'
#' Every format keeps dims, types, and the names and order of the list. Only safetensors keeps
#' dimnames, as JSON under the key `"dimnames"` of its metadata. [saveRDS()] keeps every attribute.
#' No format has `NA` for logicals, so a logical array with one is refused.
#'
#' @section Mapped files:
#' With `mmap = TRUE`, values stay in the file, which may be larger than memory. Views, subscripts,
#' reductions and elementwise work read just what they need, on the CPU unless they are pinned. The
#' arrays are read-only: `out =` refuses them, and `x[i] <- v` works on a copy.
#'
#' Values that cannot be used as they lie are read into memory all the same: those in `.npz` files,
#' and sparse, big-endian, long double and unaligned ones. A `.params` file has no padding, so put
#' its widest types first.
#'
#' Base R's own code and Python are given a copy in memory, since a file can change under them.
#'
#' Saving over a mapped file with `mx.nd.save()`, renaming it or removing it leaves its arrays as
#' they were, though Windows may refuse to remove it. If another program writes into it, they give
#' an error from then on. That must not happen during a call, which could end R.
#'
#' @section MXNet:
#' Every version is read, whatever device wrote it, and sparse arrays come as dense ones. Version 2
#' is written. Names may be empty or repeated. MXNet 1.9 does not read int16, uint16, uint32 or
#' uint64. An integer `NA` is written as the least integer of its type, which is how MXNet shows it.
#'
#' @section NumPy and safetensors:
#' Names must differ, and an array without one is called `arr_0`, `arr_1` and so on by its position.
#' An integer `NA` is refused, since other programs would read it as a number; cast the array to
#' float64. On loading, the least int32 or int64 is `NA`, as it is everywhere in R.
#'
#' NumPy has no bfloat16. Its long doubles are read as float64, on x86 processors only. The 8-bit
#' floats of safetensors are read as float32, which holds them exactly.
#'
#' An NDArray cannot hold pickled, text, complex, date or structured values, or floats below 8 bits.
#' A `.npy` file of them is refused. In a file of several arrays, such a member is skipped with a
#' warning that names it, and the rest load.
#'
#' [mxnd-package] lists the limits on headers and compression.
#'
#' @param ndarray An NDArray or a plain R value, or a list of them.
#' @param filename The path of the file.
#' @param mmap Whether to map the file instead of reading it.
#' @returns `mx.nd.load()` always gives a list of NDArrays, in the default [context][mx.cpu]. It has
#'   `NULL` where the file marks an array as absent. Names are UTF-8, or marked as bytes if they are
#'   not valid as that. `mx.nd.save()` gives `NULL`, invisibly.
#' @examples
#' file <- tempfile(fileext = ".params")
#' mx.nd.save(list(w = mx.nd.ones(c(2, 3)), b = mx.nd.zeros(2)), file)
#' mx.nd.load(file)
#' unlink(file)
#' @export
mx.nd.save <- function(ndarray, filename) {
  path <- as_path(filename)
  arrays <- as_inputs(ndarray, "ndarray")
  if (!is.list(arrays)) {
    arrays <- list(arrays)
  }
  if (anyNA(names(arrays))) {
    abort("argument", "The names of `ndarray` must not be NA.", "ndarray")
  }
  names <- text_as_bytes(as.character(names(arrays)))
  # Converting long dimnames takes time, so it is done only for a format that stores them.
  labels <- if (ffi_keeps_dimnames(charToRaw(path))) lapply(arrays, dimnames_as_bytes)
  about_file("save", filename, unwrap(ffi_save(charToRaw(path), arrays, names, labels)))
  invisible()
}

#' @rdname mx.nd.save
#' @export
mx.nd.load <- function(filename, mmap = FALSE) {
  mmap <- as_flag(mmap, "mmap")
  path <- as_path(filename)
  contents <- about_file("load", filename, unwrap(ffi_load(charToRaw(path), mmap)))
  for (message in contents$skipped) {
    warn(message, sys.call())
  }
  for (k in seq_along(contents$dimnames)) {
    titles <- contents$dimnames[[k]][[1]]
    if (length(titles) > 0) {
      labels <- stats::setNames(contents$dimnames[[k]][[2]], if (any(nzchar(titles))) titles)
      dimnames(contents$arrays[[k]]) <- labels
    }
  }
  if (length(contents$names) == 0) {
    return(contents$arrays)
  }
  names <- vapply(contents$names, rawToChar, "")
  Encoding(names) <- ifelse(validUTF8(names), "UTF-8", "bytes")
  stats::setNames(contents$arrays, names)
}

# Each string as a raw vector of UTF-8, or as NULL if it is NA.
text_as_bytes <- function(text) {
  if (!is.null(text)) replace(lapply(enc2utf8(text), charToRaw), is.na(text), list(NULL))
}

# The names of the dimensions of `x` and the labels along each, as bytes. NULL if it has no labels.
dimnames_as_bytes <- function(x) {
  labels <- if (is.atomic(x) && is.null(dim(x)) && !is.null(names(x))) {
    list(names(x))
  } else {
    attr(x, "dimnames")
  }
  if (!is.null(labels)) {
    titles <- or_else(names(labels), character(length(labels)))
    list(text_as_bytes(titles), lapply(labels, text_as_bytes))
  }
}

as_path <- function(filename, arg = "filename", call = sys.call(sys.parent())) {
  if (!is.character(filename) || length(filename) != 1 || is.na(filename) || !nzchar(filename)) {
    abort("argument", sprintf("`%s` must be one path.", arg), arg, call)
  }
  enc2native(path.expand(filename))
}

# Has errors about a file say which, and what was being done to it.
about_file <- function(verb, filename, expr, call = sys.call(sys.parent())) {
  force(call)
  withCallingHandlers(expr, mxnd_error = function(cnd) {
    if (inherits(cnd, c("mxnd_error_file", "mxnd_error_format")) || verb == "load") {
      shown <- encodeString(filename, quote = "\"")
      cnd$message <- paste0("Cannot ", verb, " ", shown, ". ", cnd$message)
      cnd$arg <- "filename"
    }
    cnd$call <- call
    stop(cnd)
  })
}
