# Which XGBoost does the work on `x`, as a list of
# * `kind`: "package" for the C API inside the R package; "public" for its R functions, which is
#   all that it promises; or "apart" for handles that the package never sees, as on a GPU;
# * `file`: the path of the library, as bytes;
# * `gpu`: the device that reads the arrays, or -1 for the host.
xgb_route <- function(x, call = sys.call(sys.parent())) {
  own <- xgb_package_library(call)
  # XGBoost tells the device from the pointer, and an empty array has none.
  where <- if (is.mx.ndarray(x) && length(x) > 0) ctx(x)
  cuda <- if (identical(where$device, "gpu")) xgb_cuda_library(own, call)
  # An array that is not pinned may turn out not to fit the GPU.
  where <- if (!is.null(cuda)) unwrap(ffi_make_resident(x), call)
  if (identical(where$device, "gpu")) {
    return(list(kind = "apart", file = cuda, gpu = as.double(where$id)))
  }
  # Tests set these, to take each route without a GPU.
  kind <- or_else(the$xgb_kind, "package")
  file <- or_else(the$xgb_file, own)
  list(kind = if (is.null(own) || is_xgb_native(x)) "public" else kind, file = file, gpu = -1)
}

# Whether `x` is of a kind that the R package reads as well as we could, or better.
is_xgb_native <- function(x) {
  is.data.frame(x) || inherits(x, c("sparseMatrix", "xgb.DMatrix"))
}

# The R package's shared object, if it exports the C API.
xgb_package_library <- function(call) {
  if (is.null(the$xgb)) {
    need_package("xgboost", call)
    if (numeric_version(getNamespaceVersion("xgboost")) < "3") {
      abort("xgboost", "This needs version 3 or later of the package xgboost.", NULL, call)
    }
    file <- charToRaw(getLoadedDLLs()[["xgboost"]][["path"]])
    the$xgb <- list(file = if (is.logical(ffi_xgb_has_cuda(file))) file)
  }
  the$xgb$file
}

xgb_cuda_library <- function(own, call) {
  option <- "mxnd.xgboost.library"
  named <- getOption(option)
  file <- if (is.null(named)) own else charToRaw(as_path(named, option, call))
  if (!is.null(file) && unwrap(ffi_xgb_has_cuda(file), call)) {
    return(file)
  }
  if (is.null(the$xgb$told)) {
    the$xgb$told <- TRUE
    message(
      "This XGBoost is built without CUDA, so GPU arrays are copied to the host. ",
      "See ?mx.xgb.train for a build that reads them where they are."
    )
  }
  NULL
}

# Evaluates a call of the R package, and gives its errors our classes.
via_xgboost <- function(expr, call = sys.call(sys.parent())) {
  force(call)
  withCallingHandlers(expr, error = function(cnd) {
    if (!inherits(cnd, "mxnd_error") && !isTRUE(cnd$from_objective)) {
      cause <- sub("^\\[[0-9:]+\\] \\S+: ", "", sub("\nStack trace:.*", "", conditionMessage(cnd)))
      abort("xgboost", paste("XGBoost failed:", trimws(cause)), NULL, call)
    }
  })
}

# The features `x` as a matrix that Rust reads, or as one of the R package's own kinds.
xgb_features <- function(x, call = sys.call(sys.parent())) {
  if (inherits(x, "sparseMatrix") && !inherits(x, "dgRMatrix")) {
    return(general_csc(x))
  }
  check_dmatrices(list(x), "x", call)
  if (is_xgb_native(x) || is_dmatrix(x)) {
    return(x)
  }
  x <- as_input(x, "x")
  unwrap(ffi_dtype(x), call)
  check_table(x, call)
  if (is.matrix(x)) x else with_dims(x, c(length(x), 1))
}

# `x` as plain values for the R package's functions. An NDArray or integer64 becomes doubles.
xgb_plain <- function(x) {
  if (inherits(x, c("MXNDArray", "integer64"))) plain(as.mx.ndarray(x, dtype = "float64")) else x
}

# The features and `missing` for the R package's functions. Those compare in float32, where other
# values could round to `missing` too, so a matrix's missing values are replaced by NA here.
plain_features <- function(x, missing) {
  x <- xgb_plain(x)
  if (is.na(missing) || is_xgb_native(x)) {
    return(list(x = x, missing = missing))
  }
  list(x = replace(x, which(x == missing), NA), missing = NA)
}

# What Rust needs to show XGBoost the features `x`.
xgb_source <- function(x, route, missing, threads, fields = list(), texts = list()) {
  threads <- as.double(threads)
  list(x = x, gpu = route$gpu, missing = missing, threads = threads, fields = fields, texts = texts)
}
