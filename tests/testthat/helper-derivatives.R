# Central differences of the fourth order, with a row for each value of `f` and a column for each of `x`.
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

# What is wrong with the value and the derivatives of `f` at the plain `x`, or NULL. The judge is `f`
# on plain values, which is base R's own answer. `wrap` makes the argument that we are given.
# A function that is not `replayable` must warn when it is compiled.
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

# Checks each of `calls`, which are of `x` and give any numbers, on each device and on plain values.
expect_derivatives <- function(calls, x, home = parent.frame(), ...) {
  wraps <- c(identity, lapply(test_contexts(), function(ctx) function(x) as.mx.ndarray(x, ctx)))
  for (call in calls) {
    # Unequal weights, and a curve, so that each value and each second derivative counts.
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
