test_that("random expressions over random views equal base R", {
  on_each_back_end(function(ctx) {
    for (i in 1:150) {
      dims <- random_dims()
      inputs <- lapply(c(a = 1, b = 2, c = 3), function(i) {
        random_array(dims, pick(c("double", "integer", "logical")))
      })
      expr <- random_expression(sample(1:6, 1))
      info <- paste(deparse1(expr), "on", toString(dims))
      suppressWarnings({
        want <- eval(expr, inputs)
        lazy <- function() eval(expr, lapply(inputs, scrambled, ctx))
        expect_same(lazy(), want, info = info)
        expect_same(max(lazy(), na.rm = TRUE), max(want, na.rm = TRUE), info = info)
      })
    }
  })
})

test_that("float32 rounds after every step, fused or not", {
  rounding <- lapply(c("+" = `+`, "-" = `-`, "*" = `*`, "/" = `/`, sqrt = sqrt), function(op) {
    function(...) single(op(...))
  })
  exprs <- expression(
    a * b + c,
    a * b - b * a,
    (a + 3) / (b * b + c) - a,
    sqrt(a * a + b * b) * 0.5
  )
  on_each_back_end(function(ctx) {
    inputs <- replicate(3, single(stats::rnorm(5003)), simplify = FALSE)
    names(inputs) <- c("a", "b", "c")
    for (expr in exprs) {
      got <- eval(expr, lapply(inputs, mx.nd.array, ctx))
      expect_identical(as.vector(got), eval(expr, c(inputs, rounding)))
    }
  })
})

test_that("work waits until it is needed, and then allocates only its result", {
  for (ctx in test_contexts()) {
    a <- mx.runif(2^20, ctx = ctx)
    gc()
    before <- mx.memory()$live
    chain <- tanh(a * a + 1) * 0.5 + a / (a + 2)
    plan <- mx.nd.explain(chain)
    expect_length(plan$steps, 7)
    expect_length(plan$inputs, 1)
    expect_identical(plan$ctx, ctx)
    sum((a - 1)^2)
    expect_lt(mx.memory()$live - before, 2^12)
    expect_identical(mx.nd.wait(chain), chain)
    expect_length(mx.nd.explain(chain)$steps, 0)
  }
  a <- mx.runif(2^20, ctx = mx.cpu())
  gc()
  before <- mx.memory()$live
  result <- mx.nd.wait(tanh(a * a + 1) * 0.5 + a / (a + 2))
  expect_identical(mx.memory()$live - before, 4 * length(result))
})

test_that("mx.nd.wait() passes other values through", {
  expect_identical(mx.nd.wait(list("a")), list("a"))
})

test_that("a loop that never waits keeps a bounded graph", {
  for (ctx in test_contexts()) {
    x <- mx.nd.zeros(1000, ctx)
    longest <- 0
    for (i in seq_len(100000)) {
      x <- x + 1
      if (i %% 997 == 0) longest <- max(longest, length(mx.nd.explain(x)$steps))
    }
    expect_gt(longest, 10)
    expect_lte(longest, 200)
    expect_identical(as.vector(x), rep(100000, 1000))
  }
})

test_that("a kernel has a bounded number of inputs, and sharing does not blow it up", {
  for (ctx in test_contexts()) {
    total <- Reduce(`+`, lapply(1:50, function(i) mx.nd.array(rep(i, 300), ctx)))
    expect_gte(nrow(mx.nd.explain(total)$kernels), 3)
    expect_identical(as.vector(total), rep(1275, 300))
    for (i in 1:200) {
      total <- (total + total) / 2
    }
    expect_identical(as.vector(total), rep(1275, 300))
  }
})

test_that("a costly node with two users is computed once", {
  shared <- sin(mx.runif(1000))
  first <- shared + 1
  second <- shared * 2
  mx.nd.wait(first)
  expect_identical(mx.nd.explain(second)$steps, "t1 = x1 * 2.0")
})

test_that("a repeated operand is computed before it is repeated", {
  product <- exp(mx.runif(c(300, 1))) * mx.runif(c(300, 7))
  expect_identical(mx.nd.explain(product)$kernels$dims, c("300 x 1", "300 x 7"))
})

test_that("many strided inputs of high rank fuse", {
  a <- random_array(rep(2, 18))
  perms <- withr::with_seed(1, replicate(16, sample.int(18), simplify = FALSE))
  total <- function(x) Reduce(`+`, lapply(perms, aperm, a = x))
  want <- total(a)
  for (ctx in test_contexts()) {
    expect_same(total(as.mx.ndarray(a, ctx)), want)
    expect_identical(sum(total(as.mx.ndarray(a, ctx)), na.rm = TRUE), sum(want, na.rm = TRUE))
  }
})
