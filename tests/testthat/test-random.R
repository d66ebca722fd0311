test_that("uniform draws are the same on any device, SIMD level and thread count", {
  draws <- function(ctx) {
    local_seed(42)
    lapply(c("float32", "float64"), function(dtype) {
      as.array(mx.runif(c(333, 301), -2, 5, ctx, dtype))
    })
  }
  want <- withr::with_options(list(mxnd.threads = 1), draws(mx.cpu()))
  local_threads(5)
  on_each_back_end(function(ctx) expect_identical(draws(ctx), want))
})

test_that("a seed gives Philox4x32-10's published first output", {
  local_seed(0)
  want <- (0xe169c58d * 2^20 + 0x6627e + 0.5) / 2^52
  expect_identical(as.vector(mx.runif(1, dtype = "float64")), want)
})

test_that("samples have the right distribution and are independent", {
  for (ctx in test_contexts()) {
    for (dtype in c("float32", "float64")) {
      local_seed(7)
      u <- as.vector(mx.runif(1e5, 2, 6, ctx, dtype))
      z <- as.vector(mx.rnorm(1e5, 3, 2, ctx, dtype))
      grid <- seq(0.001, 0.999, by = 0.001)
      expect_lt(max(abs(stats::ecdf(u)(2 + 4 * grid) - grid)), 0.007)
      expect_lt(max(abs(stats::ecdf(z)(stats::qnorm(grid, 3, 2)) - grid)), 0.007)
      expect_lt(max(abs(c(stats::cor(u, z), stats::cor(z[-1], z[-1e5])))), 0.015)
    }
  }
})

test_that("max itself is never drawn", {
  expect_identical(range(mx.runif(1e4, 1, 1 + 2^-22)), c(1, 1 + 2^-23))
  expect_identical(range(mx.runif(10, 3, 3)), c(3, 3))
})

test_that("set.seed() seeds us until mx.set.seed() is called", {
  draw_twice <- function() withr::with_seed(1, list(as.array(mx.rnorm(5)), as.array(mx.rnorm(5))))
  first <- draw_twice()
  expect_false(identical(first[[1]], first[[2]]))
  expect_identical(draw_twice(), first)
  local_seed(1)
  expect_false(identical(draw_twice(), draw_twice()))
})

test_that("bad parameters are refused", {
  expect_refused(mx.runif(2, 1, 0), "argument", "max")
  expect_refused(mx.runif(2, NA), "argument", "min")
  expect_refused(mx.rnorm(2, sd = -1), "argument", "sd")
  expect_refused(mx.rnorm(2, Inf), "argument", "mean")
  expect_refused(mx.rnorm(2, dtype = "int32"), "dtype")
  for (seed in list(NA, "a", 1:2, 0.5)) {
    expect_refused(mx.set.seed(seed), "argument", "seed")
  }
})

test_that("forked workers draw different numbers, as they do with R's generator", {
  skip_on_os("windows")
  draws <- in_new_process(quote({
    draw <- function(i) as.vector(mx.rnorm(3, ctx = mx.cpu()))
    fork <- function(f) parallel::mclapply(1:2, f, mc.cores = 2)
    mx.set.seed(1)
    free <- c(fork(draw), list(draw()))
    seeded <- fork(function(i) c(mx.set.seed(1), draw()))
    RNGkind("L'Ecuyer-CMRG")
    streams <- replicate(2, c(set.seed(1), fork(draw)), simplify = FALSE)
    list(free = free, seeded = seeded, streams = streams)
  }))
  expect_length(unique(draws$free), 3)
  expect_identical(draws$seeded, draws$free[c(3, 3)])
  expect_identical(draws$streams[[1]], draws$streams[[2]])
  expect_length(unique(draws$streams[[1]]), 2)
})
