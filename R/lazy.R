#' Pending work
#'
#' An elementwise operator checks its arguments and then only records what to do. The value is
#' computed when something needs it, in one pass over memory for the whole expression. No code
#' needs these two functions for a right answer; they are for timing and understanding it.
#'
#' @param x An NDArray or a plain R value.
#' @returns `mx.nd.wait()` computes `x`, waits for its device, and gives `x`.
#'
#' `mx.nd.explain()` computes nothing. It gives a list that prints as a report: `ctx`, where the
#' work would run; `reason`, why there; `inputs`, the stored arrays that it would read; and `steps`,
#' the operations that it would fuse.
#' @examples
#' x <- mx.nd.array(volcano)
#' y <- tanh(x / 100) + 1
#' mx.nd.explain(y)
#' mx.nd.explain(mx.nd.wait(y))
#' @export
mx.nd.wait <- function(x) {
  # Loops call this every round, so it skips the wrapper.
  signal <- .Call(wrap__ffi_wait, x)
  if (!is.null(signal)) {
    unwrap(signal)
  }
  x
}

#' @rdname mx.nd.wait
#' @export
mx.nd.explain <- function(x) {
  plan <- unwrap(ffi_explain(as_input(x, "x")))
  plan$ctx <- do.call(new_context, plan$ctx)
  structure(plan, class = "mxnd_explanation")
}

#' @export
format.mxnd_explanation <- function(x, ...) {
  count <- length(x$steps)
  what <- if (count == 0) {
    "Computed already. Further work would run"
  } else {
    paste(count, ngettext(count, "step", "steps"), "would run in one pass")
  }
  c(paste0(what, " on ", format(x$ctx), ": ", x$reason, "."), paste0("  ", c(x$inputs, x$steps)))
}

#' @export
print.mxnd_explanation <- function(x, ...) {
  writeLines(format(x))
  invisible(x)
}
