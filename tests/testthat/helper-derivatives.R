# lintr does not see the other helpers.
# nolint start: object_usage_linter.

# Central differences of the fourth order, with a row for each value of `f` and a column for each of
# `x`.
differences <- function(f, x, step = 1e-3) {
  column <- function(k) {
    at <- function(by) as.vector(f(replace(x, k, x[[k]] + by * step)))
    (8 * (at(1) - at(-1)) - (at(2) - at(-2))) / (12 * step)
  }
  matrix(unlist(lapply(seq_along(x), column)), ncol = length(x))
}

# The largest error of `got`, as a share of the largest of `want` and 1.
relative_error <- function(got, want) {
  if (length(got) != length(want)) Inf else max(abs(as.vector(got) - c(want))) / max(abs(want), 1)
}

# Compares the value and derivatives of `f` at the plain `x` with base R's value and with finite
# differences, and names those that disagree. `wrap` turns `x` into the argument for mxnd's side. A
# function that is not `replayable` must warn when it is compiled.
derivative_problems <- function(f, x, wrap = identity, replayable = TRUE, step = 1e-3) {
  slopes <- function(x) differences(f, x, step)
  both <- mx.value.and.grad(f)
  compiled <- mx.compile(both)
  found <- both(wrap(x))
  hessian <- mx.hessian(f)(wrap(x))
  warned <- length(warnings_of(compiled(wrap(x)))) > 0
  moved <- x + seq_along(x) / length(x) * step / 2
  replayed <- compiled(wrap(moved))
  errors <- c(
    value = relative_error(found$value, f(x)) / 1e-11,
    gradient = relative_error(found$grad, slopes(x)) / 1e-7,
    hessian = relative_error(hessian, differences(slopes, x, step)) / 1e-5,
    "compiled value" = relative_error(replayed$value, f(moved)) / 1e-11,
    "compiled gradient" = relative_error(replayed$grad, slopes(moved)) / 1e-7
  )
  c(names(errors)[is.na(errors) | errors > 1], if (warned == replayable) "warning")
}

# Checks the derivatives of each of `calls` with respect to `x`, on each device and on plain values.
# A call may give any number of values.
expect_derivatives <- function(calls, x, home = parent.frame(), ...) {
  wraps <- c(identity, lapply(test_contexts(), function(ctx) function(x) as.mx.ndarray(x, ctx)))
  for (call in calls) {
    # Reduce the result to one number. The weights differ and the function is not linear, so that an
    # error in any value or second derivative shows.
    total <- bquote({
      values <- .(call)
      sum(sin(values / 4 + seq_along(values)))
    })
    f <- as.function(c(alist(x = ), total), home)
    problems <- lapply(wraps, function(wrap) {
      tryCatch(derivative_problems(f, x, wrap, ...), error = conditionMessage)
    })
    problems <- unique(unlist(problems))
    testthat::expect(length(problems) == 0, paste0(deparse1(call), ": ", toString(problems)))
  }
}

# The function `f` compiled, and a function that gives how often its R code has run.
counting <- function(f) {
  runs <- 0
  compiled <- mx.compile(function(...) {
    runs <<- runs + 1
    f(...)
  })
  list(call = compiled, runs = function() runs)
}

# What goes wrong when the call `form` of `f` is compiled or differentiated, other than being
# refused.
trace_problem <- function(form, f, inputs) {
  inputs <- inputs[intersect(names(inputs), all.vars(form))]
  home <- list2env(list(f = f, group = rep_len(1:4, 25), row_group = rep_len(1:4, 5)))
  traced <- as.function(c(alist(inputs = ), bquote(with(inputs, .(form)))), home)
  run <- function(fun, x) {
    set.seed(2)
    tryCatch(suppressMessages(suppressWarnings(fun(x))), error = identity)
  }
  moved <- lapply(inputs, function(x) if (is.double(x)) x * 0.97 else rev(x))
  want <- run(traced, moved)
  if (inherits(want, "error") || inherits(run(traced, inputs), "error")) {
    return(NULL)
  }
  compiled <- mx.compile(traced)
  run(compiled, inputs)
  if (!isTRUE(all.equal(comparable(run(compiled, moved)), comparable(want)))) {
    return(paste("compiled", deparse1(form)))
  }
  total <- function(scale) {
    values <- traced(replace(inputs, 1, list(inputs[[1]] * scale)))
    sum(values * seq_along(values), na.rm = TRUE)
  }
  is_numbers <- is.double(want) && !is.object(want) && is.double(inputs[[1]])
  if (is_numbers && has_wrong_slope(total, 0.97, run)) paste("gradient", deparse1(form))
}

# Whether mx.grad() gives a wrong gradient for `f` at `x`. It does not count if mx.grad() refuses
# `f`, or if `f` is not smooth there.
has_wrong_slope <- function(f, x, run) {
  slopes <- lapply(c(1e-5, 1e-6), function(step) run(function(x) differences(f, x, step), x))
  is_near <- function(got, tolerance) {
    is.double(got) && is.double(slopes[[2]]) && isTRUE(relative_error(got, slopes[[2]]) < tolerance)
  }
  got <- run(mx.grad(f), x)
  is_near(slopes[[1]], 1e-6) && !inherits(got, "mxnd_error_trace") && !is_near(got, 1e-5)
}
# nolint end
