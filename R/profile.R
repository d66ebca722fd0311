#' Where the time goes
#'
#' Runs some code, and says where its time went: in mxnd's own passes over memory (kernels), in
#' copying between main memory and a GPU (transfers), and in each call that fell back. A call falls
#' back when mxnd does not compute it, so that base R or another package reads the values of an
#' NDArray. On a GPU that also means copying them to main memory. [MXNDArray] lists the functions
#' that do not fall back.
#'
#' Work that the value of `expr` still has pending is done too. So that its time is known, each
#' kernel on a GPU is waited for, which makes a program of many small kernels slower than it
#' otherwise is.
#'
#' @param expr The code to run, in the caller's environment.
#' @returns A data frame that prints as a short table. Its columns are:
#' * `kind`: `"kernel"`, `"transfer"`, `"fallback"`, or `"R"` for all the rest of the time.
#' * `what`: the device, the direction, or the call as it was written. Factorisations and Fourier
#'   transforms count as kernels of the `"host library"`.
#' * `count`: how many kernels, transfers or calls there were.
#' * `seconds`: their time. That of a call runs from when it first reads an array until it returns,
#'   less any kernels and transfers. A primitive function that reads one is listed under the
#'   function that called it, and its time counts as R's.
#' * `bytes`: the size of what was moved or read.
#' @examples
#' x <- as.mx.ndarray(volcano)
#' mx.profile({
#'   centred <- sweep(x, 2, colMeans(x))
#'   fit <- lm.fit(centred[, 1:3], centred[, 4])
#' })
#' @export
mx.profile <- function(expr) {
  outer <- the$profile
  own <- new.env(parent = emptyenv())
  own$caller <- parent.frame()
  own$fallbacks <- list()
  the$profile <- own
  on.exit({
    the$profile <- outer
    ffi_profile(!is.null(outer), FALSE)
  })
  start <- ffi_profile(TRUE, FALSE)
  started <- clock()
  rapply(list(expr), mx.nd.wait, "MXNDArray", how = "list")
  close_fallback(own)
  elapsed <- clock() - started
  work <- list2DF(c(
    list(
      kind = rep(c("kernel", "transfer"), 3:2),
      what = c("CPU", "GPU", "host library", "to a GPU", "to the host")
    ),
    Map(`-`, ffi_profile(TRUE, FALSE), start)
  ))
  calls <- do.call(rbind, unname(lapply(own$fallbacks, list2DF)))
  rows <- rbind(work[work$count > 0, ], calls[order(-as.double(calls$seconds)), ])
  seconds <- max(elapsed - sum(rows$seconds), 0)
  rows <- rbind(rows, data.frame(kind = "R", what = "all else", count = NA, seconds, bytes = NA))
  structure(rows, row.names = seq_len(nrow(rows)), class = c("mxnd_profile", "data.frame"))
}

clock <- function() {
  as.double(Sys.time())
}

# A clock that stands still during kernels and transfers.
clock_of_r <- function(inside) {
  clock() - sum(ffi_profile(TRUE, inside)$seconds)
}

# Follows the callers of frame `k` up to the user's code, and returns the number of the frame that
# this code called. Returns 0 if frame `k` is itself the user's.
called_by_user <- function(k, caller) {
  parents <- sys.parents()
  is_users <- function(k) {
    home <- topenv(frame <- sys.frame(k))
    is_theirs <- identical(home, topenv(caller)) && environmentName(home) != "mxnd"
    k == 0 || identical(frame, caller) || !isNamespace(home) || is_theirs
  }
  called <- 0L
  while (!is_users(k)) {
    called <- k
    # A promise that was made in a frame which has gone is its own parent.
    k <- if (parents[[k]] < k) parents[[k]] else 0L
  }
  called
}

# Whether `frame` is that of a function of ours, or of one that only calls our methods.
is_native <- function(frame, call) {
  names <- names(unlist(unname(natives)))
  environmentName(topenv(frame)) == "mxnd" || (is.name(call[[1]]) && deparse(call[[1]]) %in% names)
}

# Adds a reading of `bytes` by the code in frame `k` to the profile.
# A conversion to plain values does not count if the user asked for it, or if we did.
note_fallback <- function(bytes, k, is_conversion) {
  own <- the$profile
  called <- called_by_user(k, own$caller)
  frame <- if (called > 0) sys.frame(called)
  if (is_conversion && (called == 0 || is_native(frame, sys.call(called)))) {
    return()
  }
  if (is.null(frame) || !identical(frame, own$open$frame)) {
    close_fallback(own, TRUE)
    call <- as_generic_call(sys.call(if (called > 0) called else k), frame$.Generic)
    what <- if (called > 0) {
      deparse(call, 60L, nlines = 1L)
    } else {
      paste("a primitive", if (k > 0) paste("in", deparse(call[1], 60L, nlines = 1L)))
    }
    blank <- list(kind = "fallback", what = trimws(what), count = 0, seconds = 0, bytes = 0)
    own$fallbacks[[what]] <- or_else(own$fallbacks[[what]], blank)
    own$fallbacks[[what]]$count <- own$fallbacks[[what]]$count + 1
    own$open <- list(frame = frame, what = what, since = if (called > 0) clock_of_r(TRUE))
    if (called > 0) {
      leave <- function() if (identical(frame, own$open$frame)) close_fallback(own)
      do.call(on.exit, list(as.call(list(leave)), TRUE), envir = frame)
    }
  }
  what <- own$open$what
  own$fallbacks[[what]]$bytes <- own$fallbacks[[what]]$bytes + bytes
}

# Stops the clock of the call that is falling back, if there is one.
close_fallback <- function(own, inside = FALSE) {
  open <- own$open
  own$open <- NULL
  if (!is.null(open$since) && identical(own, the$profile)) {
    seconds <- own$fallbacks[[open$what]]$seconds + clock_of_r(inside) - open$since
    own$fallbacks[[open$what]]$seconds <- max(seconds, 0)
  }
}

#' @export
print.mxnd_profile <- function(x, ...) {
  if (!all(c("kind", "what", "count", "seconds", "bytes") %in% names(x))) {
    return(NextMethod())
  }
  column <- function(title, text, side) format(c(title, text), justify = side)
  size <- function(bytes) if (isTRUE(bytes > 0)) show_bytes(bytes) else ""
  writeLines(trimws(which = "right", paste(
    column("", x$kind, "left"),
    column("", x$what, "left"),
    column("count", ifelse(is.na(x$count), "", sprintf("%.0f", x$count)), "right"),
    column("ms", sprintf("%.1f", 1000 * x$seconds), "right"),
    column("size", vapply(x$bytes, size, ""), "right"),
    sep = "  "
  )))
  invisible(x)
}
