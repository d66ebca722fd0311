#' Save and load arrays
#'
#' The extension picks the format: `.npy` (one array), `.npz`, `.safetensors`, and for any other,
#' MXNet's `.params`. MXNet sees R's dims reversed, and the others see them as they are.
#'
#' Saving writes a temporary file beside `filename` and renames it, so a failure leaves an earlier
#' file whole. It computes and writes a block at a time, so a pending result need not fit in memory.
#' Loading refuses a damaged size before it takes any memory for it.
#'
#' Files keep dims, types and the names of the list, but no dimnames; [saveRDS()] keeps all. Their
#' bool has no `NA`, so a logical array with one is refused. Other programs read an integer `NA` as
#' the least integer.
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
#' Saving over a mapped file with `mx.nd.save()`, or removing it, leaves its arrays as they were.
#' (Windows may refuse either.) If another program writes into it, they give an error from then on.
#' That must not happen during a call, which could end R.
#'
#' @section MXNet:
#' Every version is read, whatever device wrote it, and sparse arrays come as dense ones. Version 2
#' is written. Names may be empty or repeated. MXNet 1.9 does not read int16, uint16, uint32 or
#' uint64.
#'
#' @section NumPy and safetensors:
#' Names must differ, and an array without one is called `arr_0`, `arr_1` and so on by its position.
#' A safetensors file has its arrays ordered from the widest type, and its metadata is not read.
#' NumPy has no bfloat16, and its long doubles are read as float64. Pickled, text, complex, date and
#' structured arrays are refused.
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
  names <- lapply(enc2utf8(as.character(names(arrays))), charToRaw)
  about_file(
    "save",
    filename,
    replace_file(path, function(draft) {
      unwrap(ffi_save(charToRaw(path), charToRaw(draft), arrays, names))
    })
  )
  invisible()
}

#' @rdname mx.nd.save
#' @export
mx.nd.load <- function(filename, mmap = FALSE) {
  mmap <- as_flag(mmap, "mmap")
  path <- as_path(filename)
  contents <- about_file("load", filename, unwrap(ffi_load(charToRaw(path), mmap)))
  if (length(contents$names) == 0) {
    return(contents$arrays)
  }
  names <- vapply(contents$names, rawToChar, "")
  Encoding(names) <- ifelse(validUTF8(names), "UTF-8", "bytes")
  stats::setNames(contents$arrays, names)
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

# Has `write(draft)` make a file, which then takes the place of `path` in one step.
replace_file <- function(path, write) {
  old <- file.exists(path)
  if (old) {
    # The file behind a link is replaced, and not the link.
    path <- normalizePath(path)
    if (!ffi_is_file(charToRaw(path)) || file.access(path, 2) != 0) {
      abort("file", "It is not an ordinary file that may be written.")
    }
  }
  draft <- tempfile(".mxnd", dirname(path))
  on.exit(unlink(draft, expand = FALSE))
  write(draft)
  if (old) {
    Sys.chmod(draft, file.mode(path), use_umask = FALSE)
  }
  withCallingHandlers(
    file.rename(draft, path),
    warning = function(cnd) abort("file", conditionMessage(cnd))
  )
}
