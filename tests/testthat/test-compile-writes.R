test_that("a replay writes its arguments and outside arrays, as the function would", {
  for (ctx in test_contexts()) {
    play <- function(transform) {
      total <- mx.nd.zeros(c(2, 3), ctx)
      runs <- 0
      f <- transform(function(x, rate) {
        runs <<- runs + 1
        before <- sum(total)
        column <- mx.nd.slice(total, 1, 2)
        mx.nd.broadcast.add(column, x, out = column)
        scratch <- mx.nd.zeros.like(x)
        mx.nd.sgd.update(x, x, lr = rate, out = scratch)
        mx.nd.identity(scratch, out = x)
        c(before, sum(total), sum(x))
      })
      a <- mx.nd.array(c(1, 2), ctx)
      b <- mx.nd.array(c(8, 4), ctx)
      earlier <- a + 0
      values <- list(f(a, 0.5), f(b, 0.25), f(a, 0.75))
      mx.nd.ones.like(total, out = total)
      list(values = lapply(c(values, list(f(b, 1), a, b, total, earlier)), as.vector), runs = runs)
    }
    expect_no_warning(compiled <- play(mx.compile))
    expect_identical(compiled$values, play(identity)$values)
    expect_lte(compiled$runs, 2)
  }
})

test_that("an array that is written under one name and read under another is still right", {
  outside <- mx.nd.ones(2)
  f <- mx.compile(function(a, b) {
    mx.nd.negative(a, out = a)
    as.vector(sum(b) + 10 * sum(outside))
  })
  x <- mx.nd.ones(2)
  expect_identical(c(f(x, mx.nd.ones(2)), f(x, x), f(outside, x)), c(22, 22, -18))
  expect_identical(c(as.vector(x), as.vector(outside)), c(1, 1, -1, -1))
})

test_that("state that a promise makes during the trace is written by each replay", {
  counter <- function(state) mx.compile(function(x) sum(mx.nd.broadcast.add(state, x, out = state)))
  add <- counter(mx.nd.zeros(2))
  expect_identical(c(add(1), add(2), add(3)), c(2, 6, 12))
})

test_that("a call that is not replayed writes only once", {
  state <- mx.nd.zeros(1)
  count <- function(x) mx.nd.broadcast.add(state, 1, out = state)
  branching <- mx.compile(function(x) if (sum(count() + x) > 0) 1 else 2)
  expect_warning(branching(1:2), "plain R")
  expect_identical(as.vector(state), 1)
  checking <- mx.compile(function(x) c(count(), stopifnot(all(x > 0))))
  checking(1:2)
  expect_error(checking(0:1))
  expect_identical(as.vector(state), 3)
  expect_error(
    mx.compile(function(x) mx.nd.exp(x, out = x))(c(1, 2)),
    class = "mxnd_error_argument"
  )
})

test_that("an array that is only cleared is cleared by each replay", {
  clear <- mx.compile(function(x) mx.nd.reset.arrays(list(x)))
  for (round in 1:2) {
    x <- mx.nd.ones(3)
    clear(x)
    expect_identical(as.vector(x), numeric(3))
  }
})

test_that("a step that takes a gradient inside is compiled once, and still notices its helpers", {
  runs <- 0
  power <- 2
  layer <- function(w, state) mx.nd.BatchNorm(w, 1, 0, state, mx.nd.ones(1), momentum = 0)
  loss <- function(w, state) sum(w^power) + 0 * sum(layer(w, state))
  step <- mx.compile(function(w, state) {
    runs <<- runs + 1
    mx.grad(loss)(w, state) + mx.grad(function(w) loss(w, state))(w)
  })
  state <- mx.nd.zeros(1)
  for (k in 1:3) {
    expect_equal(step(cbind(k + 0, 3), state), cbind(4 * k, 12), ignore_attr = TRUE)
    expect_identical(as.vector(state), (k + 3) / 2)
  }
  expect_identical(runs, 1)
  power <- 1
  expect_equal(as.vector(step(cbind(1, 3), state)), c(2, 2))
})
