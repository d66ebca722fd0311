# Without RETICULATE_PYTHON, reticulate would download a Python.
python_module <- function(name) {
  testthat::skip_if_not_installed("reticulate")
  testthat::skip_if(!nzchar(Sys.getenv("RETICULATE_PYTHON")), "RETICULATE_PYTHON is not set")
  testthat::skip_if_not(reticulate::py_module_available(name), paste("Python has no", name))
  reticulate::import(name, convert = FALSE)
}

# The value of a Python expression over these variables, with NumPy as `np`.
python <- function(code, ..., convert = TRUE) {
  # Not called `np`: dict() would take a variable of that name for the key.
  module <- python_module("numpy")
  variables <- reticulate::dict(np = module, ..., convert = FALSE)
  value <- reticulate::import_builtins(convert = FALSE)$eval(code, variables)
  if (convert) reticulate::py_to_r(value) else value
}

interface_of <- function(x) {
  testthat::skip_if_not_installed("jsonlite")
  jsonlite::fromJSON(mx.nd.interface(x))
}

# The address of the first element, as text.
address_of <- function(x) {
  sub(".*\"data\":\\[([0-9]+).*", "\\1", as.vector(mx.nd.interface(x)))
}

as_json <- function(x) {
  testthat::skip_if_not_installed("jsonlite")
  jsonlite::toJSON(x, auto_unbox = TRUE, null = "null", digits = NA)
}

# An interface for `offset` into a buffer. Further keys replace or add to the usual ones.
interface <- function(typestr, shape, offset = 0, ...) {
  keys <- list(data = list(offset, FALSE), shape = as.list(shape), typestr = typestr, version = 3)
  replace(keys, ...names(), list(...))
}

from_buffer <- function(keys, buffer) {
  mx.nd.from.interface(as_json(keys), buffer = buffer)
}

# An object that offers NumPy's `values` through DLPack alone. `export` is its `__dlpack__`.
dlpack_producer <- function(export, values) {
  code <- "type('P', (), {'__dlpack__': %s, '__dlpack_device__': lambda self: (1, 0)})()"
  python(sprintf(code, export), values = values, convert = FALSE)
}

# The value of `code` with XGBoost reached in one of the ways that R/xgb-route.R lists.
with_xgb_route <- function(kind, code) {
  the$xgb_kind <- kind
  on.exit(the$xgb_kind <- NULL)
  code
}

# Calls `check(ctx)` for each of `contexts`, with XGBoost reached in each way.
on_each_route <- function(contexts, check) {
  withr::local_options(
    mxnd.xgboost.library = if (nzchar(Sys.getenv("MXND_XGBOOST_LIBRARY"))) {
      Sys.getenv("MXND_XGBOOST_LIBRARY")
    }
  )
  for (ctx in contexts) {
    for (route in c("package", "public", "apart")) {
      suppressMessages(with_xgb_route(route, check(ctx)))
    }
  }
}

# The value of `code` with the work done on the CPU by the XGBoost that this variable names.
with_other_xgboost <- function(code) {
  file <- Sys.getenv("MXND_OTHER_XGBOOST")
  testthat::skip_if(!nzchar(file), "MXND_OTHER_XGBOOST is not set")
  the$xgb_file <- charToRaw(file)
  on.exit(the$xgb_file <- NULL)
  with_xgb_route("apart", code)
}
