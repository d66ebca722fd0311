# Running a function while its work is recorded, and leaving it when that cannot go on.
#
# During a trace, plain arguments and summaries are replaced by NDArrays, which are called proxies.
# Gradients nest, so `the$trace` is shared by all the traces that are running.

is_tracing <- function() {
  !is.null(the$trace)
}

is_ours <- function(x) {
  is.object(x) && inherits(x, "MXNDArray")
}

is_traced <- function(x) {
  is_tracing() && is_ours(x) && has_traced_values(x)
}

# Like is_traced(), for a vector that may have lost our class.
has_traced_values <- function(x) {
  is.atomic(x) && unwrap(ffi_trace_state(x))[[1]]
}

# Plain numbers as a proxy, so that our methods take them. Anything else is left as it is.
as_proxy <- function(x) {
  if (is_numbers(x) && !is.object(x)) unwrap(ffi_proxy(x, TRUE)) else x
}

# What plain() gives, or a proxy for that if `x` is traced.
plain_or_proxy <- function(x) {
  if (is_traced(x)) unwrap(ffi_proxy(x, TRUE)) else plain(x, call = sys.call(sys.parent()))
}

without_gradient <- function(x) {
  if (is_traced(x)) unwrap(ffi_without_gradient(x)) else x
}

# Replaces the proxies in `x` that are no longer traced with their plain values.
settled <- function(x) {
  if (is_ours(x) && !is_foreign(x)) {
    state <- unwrap(ffi_trace_state(x))
    if (state[[2]] && !state[[1]]) with_attributes(plain(x), settled) else x
  } else if (typeof(x) == "list" && any(vapply(x, is.recursive, NA) | vapply(x, is_ours, NA))) {
    map_list(x, settled)
  } else {
    x
  }
}

# lapply() that keeps the attributes, and calls no method.
map_list <- function(x, fun, ...) {
  `attributes<-`(lapply(unclass(x), fun, ...), attributes(x))
}

# The attributes of `x` that are or hold NDArrays, such as the centres from scale().
array_attributes <- function(x) {
  holds_array <- function(x) {
    if (is.list(x)) any(vapply(x, holds_array, NA)) else is_ours(x) || has_traced_values(x)
  }
  Filter(holds_array, attributes(x))
}

with_attributes <- function(x, fun) {
  found <- array_attributes(x)
  for (name in names(found)) {
    attr(x, name) <- fun(found[[name]])
  }
  x
}

# Evaluates `expr`, which starts a trace of `f`, and puts back what tracing changes.
with_trace <- function(f, compiles, expr) {
  if (!is_tracing()) {
    trace <- new_scope(f, compiles)
    # The copies of closures run once, so compiling them would be wasted.
    level <- compiler::enableJIT(0)
    the$trace <- trace
    on.exit({
      the$trace <- NULL
      ffi_trace_end(0L)
      ffi_set_unwatched(FALSE)
      compiler::enableJIT(level)
      close_scope(trace)
    })
  }
  expr
}

# Calls `f` with the list `args`, leaving out those that are absent. They are passed as symbols, so
# that the call in an error does not hold their values.
call_with_arguments <- function(f, args, parent = .BaseNamespaceEnv) {
  args <- args[!vapply(args, inherits, NA, "mxnd_absent")]
  tags <- or_else(names(args), character(length(args)))
  names <- make.unique(c("f", ifelse(nzchar(tags), tags, "arg")))
  frame <- list2env(stats::setNames(c(list(f), args), names), parent = parent)
  eval(as.call(stats::setNames(lapply(names, as.name), c("", tags))), frame)
}

# The value of the traced version of `f`.
run_traced <- function(f, args) {
  # An error from inside one of our versions of base R's functions should show the user's call.
  rename <- function(cnd) {
    call <- conditionCall(cnd)
    if (is.call(call) && any(c("usual", "is_lifted") %in% all.names(call))) {
      is_version <- function(k) !is.null(attr(sys.function(k), "mxnd_mask"))
      cnd$call <- sys.call(or_else(Find(is_version, seq_len(sys.nframe()), right = TRUE), 0))
      stop(cnd)
    }
  }
  value <- withCallingHandlers(
    call_with_arguments(traceable(f), args, the$trace$home),
    error = rename
  )
  # Another package's threads cannot tell R what they have read.
  unwrap(ffi_settle_reads(FALSE))
  value
}

# Marks an argument that was not given.
.mxnd_absent <- structure(list(), class = "mxnd_absent")

# Makes a function with the formals of `f`, which passes `state` and a list of its arguments to our
# function named `runner`. Users' saved functions refer to that name, and to `.mxnd_absent`.
wrapping <- function(f, runner, state, class) {
  formals <- formals(or_else(args(f), function(...) NULL))
  given <- lapply(names(formals), function(name) {
    name <- as.name(name)
    if (name == "...") name else bquote(if (missing(.(name))) .mxnd_absent else .(name))
  })
  names(given) <- sub("^[.]{3}$", "", names(formals))
  body <- call(runner, quote(.state), as.call(c(list, given)))
  home <- list2env(list(.state = state), parent = topenv(environment(wrapping)))
  structure(as.function(c(formals, body), home), class = c(class, "mxnd_function", "function"))
}

# Evaluates `expr` without noting its reads of traced values. That is safe only if no result of the
# traced function depends on the reads, as when values are only displayed.
unwatched <- function(expr) {
  if (is_tracing()) {
    before <- ffi_set_unwatched(TRUE)
    on.exit(ffi_set_unwatched(before))
  }
  expr
}

# Accounts for a read of a traced vector by C code in frame `k`. If mxnd's own code or stopifnot()
# made the read, it may become a check that each replay repeats.
settle_reading <- function(k) {
  parents <- sys.parents()
  is_check <- function(k) {
    frame <- sys.frame(k)
    is_ours <- identical(topenv(frame), environment(settle_reading)) && !is_in_copy(frame)
    is_ours || identical(parent.env(frame), the$base_scope) || identical(sys.function(k), stopifnot)
  }
  own <- k
  while (own > 0 && !is_check(own) && identical(topenv(sys.frame(own)), .BaseNamespaceEnv)) {
    own <- if (parents[[own]] < own) parents[[own]] else 0L
  }
  unwrap(ffi_settle_reads(own > 0 && is_check(own)), frame = k)
}

# Jumps out of the traced function, past any handlers in it, which would hide the cause. `reason` is
# Rust's keyword for the cause, and frame `k` is where it arose.
leave_trace <- function(reason, k) {
  restart <- findRestart(if (reason == "gradient") "mxnd_lose_gradient" else "mxnd_run_plain")
  if (!is.null(restart)) {
    # The call may hold traced values, which writing it out would read.
    invokeRestart(restart, reason, unwatched(culprit(k)))
  }
}

# The call that the user's code made on the way to frame `k`, or NULL if that is the user's own.
users_call <- function(k) {
  is_users <- function(j) {
    j == 0 || is_in_copy(sys.frame(j)) || !isNamespace(topenv(sys.frame(j)))
  }
  parents <- sys.parents()
  is_called <- function(j) parents[[j]] < j && is_users(parents[[j]]) && !is_users(j)
  called <- if (!is_users(k)) Find(is_called, seq_len(k), right = TRUE)
  if (!is.null(called)) as_generic_call(sys.call(called), sys.frame(called)$.Generic)
}

# What a message should blame for a read in frame `k`.
culprit <- function(k) {
  call <- users_call(k)
  if (is.null(call)) {
    paste("a primitive", if (k > 0) paste("in", show_call(sys.call(k)[1])))
  } else if (identical(call[[1]], branch)) {
    paste("the condition", show_call(call[[2]]))
  } else {
    show_call(call)
  }
}

show_call <- function(call) {
  lines <- deparse(as_written_by_user(call), 70L, nlines = 2L)
  paste0("`", trimws(lines[[1]]), if (length(lines) > 1) " ...", "`")
}
