#' Pending work
#'
#' A function of NDArrays checks its arguments and then only records what to do. Its result is
#' *pending* until something needs the values. mxnd then makes a plan that combines many steps into
#' each pass over memory. You never need these two functions to get a right answer. They are for
#' timing work and for understanding it.
#'
#' A computed array that has not been used lately may give its memory to a newer result, if it is
#' cheap to compute again. It is then pending once more, and still has the same values.
#'
#' @param x An NDArray or a plain R value.
#' @returns `mx.nd.wait()` computes `x`, waits for its device, and gives `x`.
#'
#' `mx.nd.explain()` computes nothing. It gives a list that prints as a report:
#' * `ctx` and `reason`: where the result would be made, and why there.
#' * `inputs`: the stored arrays that the plan would read.
#' * `steps`: its operations, in order. `t1[9 x 9]` is a view of `t1` with those dims.
#' * `kernels`: a data frame with a row for each pass over memory. It has the `kind` of pass, the
#'   `dims` that it covers, its `device`, how many of the steps it `fuses`, and what it `stores`.
#' * `buffers`: the bytes of each buffer that the plan would write. A buffer is used again once its
#'   values are no longer needed.
#' @examples
#' x <- mx.nd.array(volcano)
#' y <- tanh(x / 100) + 1
#' mx.nd.explain(y)
#' mx.nd.explain(sweep(y, 2, colMeans(y))[-1, ] * 2)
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
  as_explanation(unwrap(ffi_explain(as_input(x, "x"))))
}

as_explanation <- function(plan) {
  plan$ctx <- do.call(new_context, plan$ctx)
  plan$kernels <- list2DF(append(plan$kernels, list(fuses = lengths(plan$steps)), 3))
  plan$steps <- as.character(unlist(plan$steps))
  structure(plan, class = "mxnd_explanation")
}

#' @export
format.mxnd_explanation <- function(x, ...) {
  counted <- function(count, noun) paste(count, ngettext(count, noun, paste0(noun, "s")))
  kernels <- x$kernels
  is_compiled <- isTRUE(x$is_compiled)
  what <- if (nrow(kernels) == 0 && !is_compiled) {
    "Computed already. Further work would run"
  } else {
    verb <- if (is_compiled) "run in" else "would run in"
    paste(counted(length(x$steps), "step"), verb, counted(nrow(kernels), "kernel"))
  }
  kernel_of_step <- rep(seq_len(nrow(kernels)), kernels$fuses)
  describe <- function(k) {
    form <- "Kernel %d: %s over %s, on %s"
    c(
      sprintf(form, k, kernels$kind[[k]], kernels$dims[[k]], kernels$device[[k]]),
      paste0("  ", c(x$steps[kernel_of_step == k], paste("stores", kernels$stores[[k]])))
    )
  }
  c(
    paste0(what, " on ", format(x$ctx), ": ", x$reason, "."),
    sprintf("  %s", x$inputs),
    unlist(lapply(seq_len(nrow(kernels)), describe))
  )
}

#' @export
print.mxnd_explanation <- function(x, ...) {
  writeLines(format(x))
  invisible(x)
}
