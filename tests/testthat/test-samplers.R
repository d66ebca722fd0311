test_that("the samplers have the dims, types and moments recorded from MXNet", {
  for (ctx in test_contexts()) {
    local_seed(1)
    for (case in recorded("mxnet-random.jsonl")) {
      args <- recorded_arguments(case, function(values, dtype) mx.nd.array(values, ctx, dtype))
      got <- do.call(case$op, c(args, if (length(case$inputs) == 0) list(ctx = ctx)))
      expect_identical(dim(got), unlist(case$dim), info = case$op)
      expect_identical(mx.nd.dtype(got), case$dtype, info = case$op)
      expect_identical(ctx(got), ctx, info = case$op)
      draws <- matrix(as.vector(got), ncol = length(case$mean))
      expect_identical(all(draws == round(draws)), case$whole, info = case$op)
      spread <- sqrt(colMeans(scale(draws, scale = FALSE)^2))
      errors <- cbind(colMeans(draws) - unlist(case$mean), spread - unlist(case$sd))
      expect_lt(max(abs(errors) / unlist(case$sd)), 0.03, label = case$op)
    }
  }
})

test_that("draws follow their distributions, from tiny parameters to huge ones", {
  # The Kolmogorov-Smirnov distance. A right sampler exceeds 0.006 in about one of a thousand
  # samples of this size.
  distance <- function(draws, cdf, ...) {
    points <- unique(stats::quantile(as.vector(draws), 1:199 / 200, type = 1))
    max(abs(stats::ecdf(as.vector(draws))(points) - cdf(points, ...)))
  }
  for (ctx in test_contexts()) {
    local_seed(2)
    for (size in c(0.05, 0.9, 1, 9.5, 10.5, 300, 1e9)) {
      gamma <- mx.nd.random.gamma(size, 2, 1e5, ctx, "float64")
      expect_lt(distance(gamma, stats::pgamma, size, scale = 2), 0.006)
      expect_lt(
        distance(mx.nd.random.poisson(size, 1e5, ctx, "float64"), stats::ppois, size),
        0.006
      )
    }
    counts <- mx.nd.random.negative.binomial(2.5, 0.1, 1e5, ctx)
    expect_lt(distance(counts, stats::pnbinom, 2.5, 0.1), 0.006)
    classes <- mx.nd.sample.multinomial(mx.nd.array(stats::dbinom(0:40, 40, 0.3) * 7, ctx), 1e5)
    expect_lt(distance(classes, stats::pbinom, 40, 0.3), 0.006)
  }
})

test_that("arrays of parameters may be float64, in any memory order", {
  for (ctx in test_contexts()) {
    local_seed(3)
    centres <- array(as.double(1:60), 3:5)
    draws <- mx.nd.sample.normal(scrambled(centres, ctx), 4000, sigma = 0.5)
    expect_identical(mx.nd.dtype(draws), "float64")
    expect_lt(max(abs(colMeans(draws) - centres)), 0.04)
    expect_same(mx.nd.sample.poisson(mx.nd.array(c(0, NA), ctx)), array(c(0, NA)))
  }
})

test_that("shuffle permutes the last dimension", {
  for (ctx in test_contexts()) {
    local_seed(4)
    columns <- matrix(1:3000, 3)
    got <- as.array(mx.nd.shuffle(scrambled(columns, ctx)))
    expect_identical(got[, order(got[1, ])], columns)
    expect_lt(abs(stats::cor(got[1, ], 1:1000)), 0.1)
  }
})

test_that("set.seed() repeats a sample until mx.set.seed() is called", {
  local_seed(1)
  the$stream <- NULL
  twice <- function() replicate(2, withr::with_seed(1, as.vector(mx.nd.random.gamma(shape = 5))))
  draws <- twice()
  expect_identical(draws[, 1], draws[, 2])
  mx.set.seed(1)
  draws <- twice()
  expect_false(any(draws[, 1] == draws[, 2]))
})

test_that("a sampler fills `out`, and refuses parameters outside its domain", {
  local_seed(5)
  out <- mx.nd.zeros(2:3, dtype = "float64")
  mx.nd.random.uniform(5, 6, out = out)
  expect_true(all(out >= 5 & out < 6))
  expect_refused(mx.nd.random.poisson(-1), "argument", "`lam`")
  expect_refused(mx.nd.random.randint(3, 3), "argument", "`high`")
  expect_refused(mx.nd.sample.gamma(c(1, -1), beta = 1), "argument", "`alpha`")
  expect_refused(mx.nd.sample.multinomial(c(0, 0)), "shape", "positive sum")
})
