# Functions that inspect the call stack, to learn who is calling and which handlers are active.

# Decides what happens to a warning from work that the present call leaves pending. Returns "mute",
# "now" to compute at once, or else the call to name when the warning comes. Rust calls this by
# name.
warning_policy <- function() {
  policy <- NULL
  outer <- NULL
  count <- 0L
  # A compiled function is replayed under other handlers, so only those inside it count.
  first <- or_else(the$trace$frame, 0L)
  # The innermost handlers that ask for a policy decide.
  for (frame in sys.frames()) {
    count <- count + 1L
    # Of base R's functions, only tryCatch() and withCallingHandlers() have this variable.
    is_base <- !is.null(frame$parentenv) && identical(parent.env(frame), .BaseNamespaceEnv)
    if (is_base && count > first) {
      suppressing <- count > 1L && identical(sys.function(count - 1L), suppressWarnings)
      policy <- or_else(handler_policy(frame, if (suppressing) outer), policy)
    }
    outer <- frame
  }
  if (!is.null(policy)) {
    policy
  } else if (first == 0L && getOption("warn") >= 2) {
    "now"
  } else if (is_tracing()) {
    as_written_by_user(or_else(users_call(count - 1L), user_call(count - 1L)))
  } else {
    user_call(count - 1L)
  }
}

# The policy that one set of handlers asks for, if any. `suppressor` is the frame of the
# suppressWarnings() that set them up, or NULL.
handler_policy <- function(frame, suppressor) {
  classes <- if (is.null(suppressor)) frame$classes else suppressor$classes
  takes <- base::match(c("mxnd_warning", "warning", "condition", "error"), classes, 0L) > 0L
  if (!is.null(suppressor)) {
    if (any(takes[1:3])) "mute"
  } else if (!is.null(frame$tryCatchList)) {
    if (any(takes[1:3])) "now"
  } else if (any(takes[1:2]) && !any(takes[3:4])) {
    # knitr and testthat also take errors, and need not see a warning at once.
    "now"
  }
}

# The call through which the user's code reached our function in frame `k`.
user_call <- function(k) {
  parents <- sys.parents()
  package <- parent.env(environment())
  while (parents[[k]] > 0L && parents[[k]] < k) {
    if (!identical(parent.env(sys.frame(parents[[k]])), package)) {
      break
    }
    k <- parents[[k]]
  }
  as_generic_call(sys.call(k), sys.frame(k)$.Generic)
}

# R gives a method's call the name of the method, such as `Math.MXNDArray`.
as_generic_call <- function(call, generic) {
  if (is.character(generic) && is.call(call)) {
    call[[1]] <- as.name(generic)
  }
  call
}

# Whether the method that calls this was called directly by one of `functions`, which must be from
# one package. R's own code sees none of our masks, so this is the only way to correct its results.
is_called_from <- function(functions) {
  caller <- sys.parent(2)
  caller > 0 &&
    identical(parent.env(sys.frame(caller)), environment(functions[[1]])) &&
    any(vapply(functions, identical, NA, sys.function(caller)))
}

# Whether the method that calls this was reached by code in base or stats that calls `generic` by
# name. Calling a function that was passed in, as lapply() does, does not count.
is_called_by_r <- function(generic) {
  caller <- parent.frame(2)
  home <- topenv(caller)
  (identical(home, .BaseNamespaceEnv) || identical(home, asNamespace("stats"))) &&
    identical(sys.call(sys.parent() - 1)[[1]], as.name(generic))
}

# The environment that has the variable `name`, searching from `frame` up to its package's
# namespace. NULL if there is none.
frame_with <- function(name, frame) {
  while (is.name(name) && !isNamespace(frame)) {
    if (exists(as.character(name), frame, inherits = FALSE)) {
      return(frame)
    }
    frame <- parent.env(frame)
  }
  NULL
}

# These packages have functions that loop over the elements, rows or groups of an argument. Each
# number is how many calls on NDArrays such a function may make before leaving_loop() gives it plain
# values. Base and stats get a few, so that a function such as sweep() keeps its work on the device.
# The others do all their work on the host in any case.
loop_allowance <- c(base = 8, stats = 8, matrixStats = 0, collapse = 0)

# Whether `home` is one of those packages. Rust calls this by name.
has_loops <- function(home) {
  isNamespace(home) && environmentName(home) %in% names(loop_allowance)
}

# Returns `x`, or its plain values if a loop in `caller` has used up its allowance. `repeated` is
# the call being made, whose first argument is `x`. A call of mxnd takes a hundred times as long as
# a plain subscript, so the caller's variable is set to the plain values too. That changes no
# answer, and the rest of the loop runs as it does on plain data.
leaving_loop <- function(x, repeated, caller) {
  home <- topenv(caller)
  if (!inherits(x, "MXNDArray") || identical(home, .GlobalEnv) || !has_loops(home)) {
    return(x)
  }
  if (is_traced(x)) {
    return(x)
  }
  allowance <- loop_allowance[[environmentName(home)]]
  # The array is in a variable, or as in mapply() it is an element of a list in one.
  place <- repeated[[2]]
  is_element <- is.call(place) && identical(place[[1]], quote(`[[`)) && is.numeric(place[[3]])
  frame <- frame_with(if (is_element) place[[2]] else place, caller)
  if (!is.null(frame)) {
    frame$.mxnd_calls <- or_else(frame$.mxnd_calls, 0) + 1
    # A call that some function has built, as do.call() does, may name another array.
    if (frame$.mxnd_calls > allowance && identical(eval(place, frame), x)) {
      x <- eval(call("<-", place, fallback(x, repeated)), frame)
    }
  }
  x
}
