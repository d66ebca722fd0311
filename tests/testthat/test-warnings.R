# Long enough for work on it to be left pending.
negatives <- function(ctx) as.mx.ndarray(rep(-1, 1000), ctx)
is_pending <- function(x) length(mx.nd.explain(x)$steps) > 0

# The calls of the warnings that `expr` gives, as text. A handler that takes errors too leaves work
# pending, as knitr's does.
warned_calls <- function(expr) {
  calls <- character()
  note <- function(cnd) {
    calls <<- c(calls, deparse1(conditionCall(cnd)))
    invokeRestart("muffleWarning")
  }
  withCallingHandlers(expr, warning = note, error = function(cnd) NULL)
  calls
}

test_that("a warning comes once, at the first read, and names its own call", {
  for (ctx in test_contexts()) {
    x <- negatives(ctx)
    big <- as.mx.ndarray(rep(.Machine$integer.max, 1000), ctx)
    expect_identical(warned_calls(r <- sqrt(x) + log(-x) + (big + 1L) * (big - 1L)), character())
    expect_true(is_pending(r))
    expect_setequal(warned_calls(sum(r)), c("sqrt(x)", "big + 1L"))
    expect_identical(warned_calls(c(sum(r), as.array(r))), character())
    expect_identical(
      warned_calls(as.array(asin(as.mx.ndarray(2, ctx)))),
      "asin(as.mx.ndarray(2, ctx))"
    )
  }
})

test_that("each of more calls than one kernel can tell apart keeps its warning", {
  for (ctx in test_contexts()) {
    x <- as.mx.ndarray(rep(1L, 1000), ctx)
    for (round in 1:100) {
      x <- x + 1L
    }
    x <- suppressWarnings(x * 2000000000L) - 1L
    expect_identical(warned_calls(sum(x)), character())
    y <- negatives(ctx)
    # This loop never waits for the GPU, and launches more kernels than there are slots in which
    # they can report their flags.
    calls <- warned_calls({
      for (round in 1:150) {
        mx.nd.copyto(if (round %in% c(3, 149)) sqrt(y) else log(-y), ctx)
      }
      sum(y)
    })
    expect_identical(calls, rep("sqrt(y)", 2))
  }
})

test_that("suppressWarnings() silences its own call for good, and no other", {
  for (ctx in test_contexts()) {
    x <- negatives(ctx)
    quiet <- suppressWarnings(log(x))
    expect_true(is_pending(quiet))
    expect_identical(warned_calls(sum(quiet)), character())
    expect_identical(warned_calls(sum(quiet + sqrt(x))), "sqrt(x)")
    loud <- sqrt(x)
    expect_identical(warned_calls(sum(suppressWarnings(log(loud)))), "sqrt(x)")
    expect_identical(warned_calls(sum(suppressWarnings(log(x), classes = "other"))), "log(x)")
    expect_identical(warned_calls(sum(do.call(suppressWarnings, list(quote(log(x)))))), character())
  }
})

test_that("a handler for warnings gets that of its own call, and no earlier call's", {
  caught <- function(expr) tryCatch(expr, warning = function(cnd) deparse1(conditionCall(cnd)))
  for (ctx in test_contexts()) {
    x <- negatives(ctx)
    expect_identical(caught(sqrt(x)), "sqrt(x)")
    expect_identical(caught(1 + sqrt(x)), "sqrt(x)")
    earlier <- sqrt(x)
    result <- caught(log(earlier) + 1)
    expect_true(is.mx.ndarray(result))
    expect_identical(warned_calls(sum(result)), "sqrt(x)")
    count <- 0
    counting <- function(cnd) {
      count <<- count + 1
      invokeRestart("muffleWarning")
    }
    withCallingHandlers(log(x), warning = counting)
    expect_identical(count, 1)
  }
})

test_that("the innermost handler decides", {
  for (ctx in test_contexts()) {
    x <- negatives(ctx)
    expect_true(is_pending(tryCatch(suppressWarnings(log(x)), warning = function(cnd) NULL)))
    expect_null(suppressWarnings(tryCatch(log(x), warning = function(cnd) NULL)))
    expect_true(is_pending(tryCatch(log(-x), error = function(cnd) NULL)))
  }
})

test_that("with warnings as errors, the call that warns is the one that fails", {
  outcome <- in_new_process(quote({
    options(warn = 2)
    contexts <- c(list(mx.cpu()), if (mx.gpu.count() > 0) list(mx.gpu()))
    fails <- function(ctx) try(log(as.mx.ndarray(rep(-1, 1000), ctx)), silent = TRUE)
    vapply(contexts, function(ctx) inherits(fails(ctx), "try-error"), NA)
  }))
  expect_true(all(outcome))
})
