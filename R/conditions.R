# Rust hands failures and warnings back as a value, because R's errors would jump over its
# destructors. This raises them, for the function that called Rust.
unwrap <- function(result, call = sys.call(sys.parent())) {
  if (!is.list(result) || !inherits(result, "mxnd_signal")) {
    return(result)
  }
  if (identical(result$kind, "interrupt")) {
    # The interrupt is still pending, and R acts on it here.
    Sys.sleep(0)
  }
  if (!is.null(result$kind)) {
    abort(result$kind, result$message, result$arg, call)
  }
  for (message in result$warnings) {
    warn(message, call)
  }
  for (bytes in result$trace) {
    where <- deparse(call, 60L, nlines = 1L)
    message("mxnd: base R reads an NDArray in ", where, " (", show_bytes(bytes), " copied)")
  }
  result$value
}

# ALTREP methods call this by name, from whatever code was reading the array.
unwrap_callback <- function(result) {
  unwrap(result, call = sys.call(-1))
}

abort <- function(kind, message, arg = NULL, call = sys.call(sys.parent())) {
  classes <- c(paste0("mxnd_error_", kind), "mxnd_error")
  stop(errorCondition(message, arg = arg, class = classes, call = call))
}

warn <- function(message, call) {
  warning(warningCondition(message, class = "mxnd_warning", call = call))
}

# Evaluates base R code that does a method's work, and gives its errors our classes.
via_base <- function(expr, kind, arg = NULL, call = sys.call(sys.parent())) {
  force(call)
  withCallingHandlers(expr, error = function(cnd) {
    if (!inherits(cnd, "mxnd_error")) {
      abort(kind, conditionMessage(cnd), arg, call)
    }
  })
}
