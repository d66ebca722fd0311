# Values that a careless caller might pass. Huge ones are either small enough to be quick or too
# large for any machine.
hostile_values <- function() {
  m <- matrix(c(1, 2, 3, 4, 5, 6), 2)
  list(
    NULL, NA, NA_integer_, NA_real_, NA_character_, NaN, Inf, -Inf, TRUE, c(TRUE, NA),
    0, 1, 2, 3, -1, -7, 0.5, 2^50, -2^50, 2^63, 1e300, c(2^45, 2^45), c(0, 2^40), c(-1, NA),
    c(2, 1), numeric(), character(), 1:40, rep(1, 33), 1i, as.raw(1:3),
    "", "%s%n", "float32", "(1, -2, x", c("a", "b"), "\xff",
    list(), list(1, "a"), list(NULL), list(m, m), list(list(m)), list(device = "gpu"),
    factor("a"), as.Date("2020-01-01"), iris, data.frame(), sum, globalenv(), quote(x), quote(f(x)),
    m, m[0, ], matrix("a"), array(1:8, c(2, 2, 2)), array(1, rep(1, 32)), array(1, rep(1, 33)),
    mx.nd.array(m), mx.nd.array(c(NA, Inf, -3)), mx.nd.zeros(c(3, 0)), as.mx.ndarray(c(TRUE, NA)),
    mx.nd.array(diag(2), dtype = "float16"), mx.nd.array(c(-2^62, 2^62), dtype = "int64"),
    mx.nd.array(1:3, dtype = "uint8"), structure(list(), class = "MXNDArray"),
    mx.cpu(), mx.gpu(99), structure(list(), class = "MXContext"), methods::new("externalptr")
  )
}

# The arguments of a call that works, for each export, as the examples in the help made them.
example_calls <- function(exports) {
  calls <- new.env()
  spies <- new.env(parent = globalenv())
  for (name in exports) {
    spies[[name]] <- local({
      name <- name
      real <- getExportedValue("mxnd", name)
      function(...) {
        args <- as.list(match.call(real, as.call(c(real, list(...)))))[-1]
        calls[[name]] <- or_else(calls[[name]], args)
        real(...)
      }
    })
  }
  for (page in tools::Rd_db("mxnd")) {
    script <- tempfile()
    tools::Rd2ex(page, script)
    if (file.exists(script)) {
      utils::capture.output(source(script, new.env(parent = spies)))
    }
  }
  as.list(calls)
}

# Calls `f` with each hostile value for each argument, and with random pairs, in place of those in
# `good`. Describes the outcomes that are neither a result nor one of our errors. Another package's
# error is allowed if `excused(args)` is true.
misbehaviours <- function(name, f, good, excused = function(args) FALSE) {
  values <- hostile_values()
  formals <- setdiff(names(formals(f)), "...")
  singles <- lapply(formals, function(arg) lapply(seq_along(values), stats::setNames, arg))
  pairs <- lapply(seq_len(20 * max(length(formals) - 1, 0)), function(k) {
    stats::setNames(sample(length(values), 2), sample(formals, 2))
  })
  unlist(lapply(c(unlist(singles, recursive = FALSE), pairs), function(picked) {
    args <- replace(good, names(picked), values[picked])
    error <- failure_of(f, args)
    if (is.null(error)) {
      return(NULL)
    }
    text <- conditionMessage(error)
    bug <- inherits(error, "mxnd_error_internal") || grepl("panick|\\.rs:", text, useBytes = TRUE)
    if (bug || !(inherits(error, "mxnd_error") || excused(args))) {
      paste0(name, " with ", toString(paste(names(picked), "as value", picked)), ": ", text)
    }
  }))
}

failure_of <- function(f, args) {
  local_default_context() # nolint: object_usage_linter.
  attempt <- function() {
    value <- do.call(f, args, quote = TRUE)
    # Work may be pending, and a result may be far too large to compute.
    for (x in if (is.list(value)) unclass(value) else list(value)) {
      if (is.mx.ndarray(x) && length(x) <= 1e5) as.array(x)
    }
  }
  tryCatch(suppressMessages(suppressWarnings(attempt())), error = identity)
}
