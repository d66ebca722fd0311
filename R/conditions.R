# Rust hands failures and warnings back as a value, because R's errors would jump over its
# destructors. This raises them, for the function that called Rust.
unwrap <- function(result, call = sys.call(sys.parent()), frame = sys.parent()) {
  if (!is.list(result) || !inherits(result, "mxnd_signal")) {
    return(result)
  }
  if (identical(result$kind, "interrupt")) {
    # The interrupt is still pending, and R acts on it here.
    Sys.sleep(0)
  }
  if (identical(result$kind, "trace")) {
    leave_trace(result$message, frame)
  }
  if (!is.null(result$kind)) {
    abort(result$kind, result$message, result$arg, call)
  }
  if (result$is_traced) {
    settle_reading(frame)
  }
  for (k in seq_along(result$warnings)) {
    # The warning of pending work comes with the earlier call that it belongs to.
    warn(result$warnings[[k]], or_else(result$calls[[k]], call))
  }
  for (bytes in result$read) {
    note_fallback(bytes, frame, result$is_conversion)
  }
  result$value
}

# ALTREP methods call this by name, from whatever code was reading the array.
unwrap_callback <- function(result) {
  unwrap(result, call = sys.call(-1), frame = sys.nframe() - 1L)
}

abort <- function(kind, message, arg = NULL, call = sys.call(sys.parent())) {
  classes <- c(paste0("mxnd_error_", kind), "mxnd_error")
  stop(errorCondition(message, arg = arg, class = classes, call = as_users_call(call)))
}

warn <- function(message, call) {
  warning(warningCondition(message, class = "mxnd_warning", call = as_users_call(call)))
}

# The call of an operator's method, as the user wrote it.
as_users_call <- function(call) {
  method <- "^(Math|Ops|[-+*/^<>=!]+)[.]MXNDArray$"
  if (is.call(call) && is.name(call[[1]]) && grepl(method, call[[1]])) {
    call <- as_generic_call(call, dynGet(".Generic", NULL))
  }
  call
}

# Evaluates base R code that does a method's work, and adds our classes to its errors. Evaluate the
# user's arguments first, with force_all(), since an error in one of those must keep its own class.
via_base <- function(expr, kind, arg = NULL, call = sys.call(sys.parent())) {
  force(call)
  withCallingHandlers(expr, error = function(cnd) {
    if (!inherits(cnd, "mxnd_error")) {
      # Python's errors have methods that would take our fields for Python's own.
      if (inherits(cnd, "python.builtin.object")) {
        cnd <- simpleError(conditionMessage(cnd))
      }
      ours <- c(paste0("mxnd_error_", kind), "mxnd_error")
      class(cnd) <- c(ours, setdiff(class(cnd), "simpleError"))
      cnd[c("arg", "call")] <- list(arg, call)
      stop(cnd)
    }
  })
}

force_all <- function(...) {
  invisible(list(...))
}

# Base R's generics would ignore `along = 3`, or take it for more data.
refuse_along <- function(generic, ..., call = sys.call(sys.parent())) {
  given <- base::match(c("along", "axis"), ...names(), 0L) > 0L
  if (any(given)) {
    arg <- c("along", "axis")[given][[1]]
    ours <- paste0("mx.nd.", switch(generic, range = "min", rep = "repeat", generic))
    advice <- if (ours %in% getNamespaceExports("mxnd")) ours else "apply"
    form <- "`%s()` has no argument `%s`. Use `%s()` to work along dimensions."
    abort("argument", sprintf(form, generic, arg, advice), arg, call)
  }
}
