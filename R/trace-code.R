# The few changes that a trace makes to the code of a user's function.

# Rewrites `code` so that the sequence of each `for` goes through loop_values(), and the function of
# a call such as `model$fit(x)` through callee(). If the trace `compiles`, conditions also go
# through branch().
rewritten <- function(code, compiles) {
  heads <- if (compiles) c("for", "if", "while", "&&", "||") else "for"
  if (!is.call(code)) {
    return(code)
  }
  head <- if (is.name(code[[1]])) as.character(code[[1]]) else ""
  if (head %in% c("quote", "bquote", "substitute", "expression", "~")) {
    return(code)
  }
  for (k in seq_along(code)[vapply(code, is.call, NA)]) {
    code[[k]] <- rewritten(code[[k]], compiles)
  }
  if (is.call(code[[1]]) && !identical(code[[1]][[1]], quote(`::`))) {
    code[[1]] <- as.call(list(callee, code[[1]]))
  } else if (head == "for") {
    code[[3]] <- as.call(list(loop_values, code[[3]]))
  } else if (head %in% heads) {
    for (k in if (head %in% c("&&", "||")) 2:3 else 2) {
      code[[k]] <- as.call(list(branch, code[[k]]))
    }
  }
  code
}

# Undoes rewritten(), for messages.
as_written_by_user <- function(code) {
  if (!is.call(code)) {
    return(code)
  }
  if (any(vapply(c(branch, loop_values, callee), identical, NA, code[[1]]))) {
    return(as_written_by_user(code[[2]]))
  }
  for (k in seq_along(code)[vapply(code, is.call, NA)]) {
    code[[k]] <- as_written_by_user(code[[k]])
  }
  code
}

# The function to call in place of `f`, which was taken from a list or an environment. The functions
# of a glm() family belong to stats, and need cases of their own.
callee <- function(f) {
  home <- if (is.function(f)) environment(f)
  if (!is_tracing() || is.null(home) || is_in_copy(home)) {
    f
  } else if (identical(body(f), body(stats::make.link("logit")$linkinv))) {
    function(eta) if (is_traced(eta)) inverse_logit(eta) else f(eta)
  } else if (identical(home, asNamespace("stats")) && identical(version_of(f), f)) {
    in_our_scope(f)
  } else {
    traceable(f)
  }
}

# What binomial()$linkinv computes in C.
inverse_logit <- function(eta) {
  least <- .Machine$double.eps
  odds <- ifelse(eta < -30, least, ifelse(eta > 30, 1 / least, exp(eta)))
  odds / (1 + odds)
}

# The elements of a traced `x` as a list of proxies, since `for` would read its values.
loop_values <- function(x) {
  if (is_traced(x)) lapply(seq_along(x), function(k) x[[k]]) else x
}

# Notes the read of a traced condition. `if` has no frame of its own, so if it made the read, the
# warning could not name the condition.
branch <- function(x) {
  if (is_traced(x)) {
    unwrap(ffi_note_read(x, FALSE))
  }
  x
}
