spread <- function(n) {
  unit <- stats::runif(n, -1, 1)
  c(
    unit,
    unit * 2^sample(-30:30, n, TRUE),
    unit * 100,
    1 + unit / 1000,
    -3:3,
    -0.5,
    2.5,
    Inf,
    -Inf,
    NaN,
    NA
  )
}

test_that("functions are within 4 ULP of base R, and warn as it does", {
  rounding <- c("abs", "sign", "floor", "ceiling", "trunc", "round", "sqrt")
  functions <- c(
    "exp",
    "expm1",
    "log",
    "log1p",
    "log2",
    "log10",
    "sin",
    "cos",
    "tan",
    "asin",
    "acos",
    "atan",
    "sinh",
    "cosh",
    "tanh",
    "asinh",
    "acosh",
    "atanh"
  )
  on_each_back_end(function(ctx) {
    for (dtype in c("float32", "float64")) {
      x <- mx.nd.array(spread(2000), ctx, dtype)
      for (name in c(rounding, functions)) {
        fun <- get(name)
        expect_identical(warnings_of(got <- fun(x)), capture_warnings(want <- fun(as.vector(x))))
        expect_identical(mx.nd.dtype(got), dtype)
        expect_lte(
          ulps(as.vector(got), want, dtype),
          if (name %in% rounding) 0 else 4,
          paste(name, dtype)
        )
      }
    }
  })
})

test_that("the pi functions are exact where base R is, and close elsewhere", {
  on_each_back_end(function(ctx) {
    for (dtype in c("float32", "float64")) {
      check <- function(fun, values, most) {
        x <- mx.nd.array(values, ctx, dtype)
        suppressWarnings(expect_lte(ulps(as.vector(fun(x)), fun(as.vector(x)), dtype), most))
      }
      for (fun in c(sinpi, cospi, tanpi)) {
        check(fun, c(-8:8 / 2, 2^60, Inf, NA), 0)
        check(fun, stats::runif(500, -0.25, 0.25), 4)
        x <- sample(-4000:4000, 500) / 256 + 1 / 512
        expect_equal(as.vector(fun(mx.nd.array(x, ctx, dtype))), fun(x), tolerance = 1e-6)
      }
      check(tanpi, -8:8 / 4, 0)
    }
  })
})

test_that("gamma and lgamma match base R", {
  x <- c(seq(-9.9, 30, by = 0.37), 0, -1, 200, Inf, NA)
  on_each_back_end(function(ctx) {
    for (fun in c(gamma, lgamma)) {
      want <- suppressWarnings(fun(x))
      got <- suppressWarnings(as.vector(fun(as.mx.ndarray(x, ctx))))
      expect_lte(ulps(got, want, "float64"), 1000) # Base R's own error is most of this.
    }
    expect_lte(ulps(as.vector(gamma(as.mx.ndarray(1:19, ctx))), cumprod(c(1, 1:18)), "float64"), 10)
  })
})

test_that("logarithms take a base, and are exact at its powers", {
  for (ctx in test_contexts()) {
    expect_identical(as.vector(log10(as.mx.ndarray(10^(0:22), ctx))), as.double(0:22))
    expect_identical(as.vector(log(mx.nd.array(10^(0:10), ctx), 10)), as.double(0:10))
    expect_identical(as.vector(log(mx.nd.array(2^(-20:20), ctx), base = 2)), as.double(-20:20))
    expect_same(log(as.mx.ndarray(volcano, ctx), c(3, 5, 7)), log(volcano, c(3, 5, 7)), 1e-14)
  }
  expect_refused(log(mx.nd.ones(1), "e"), "dtype", "base")
})

test_that("every member of the Math group gives base R's type and values", {
  members <- c(methods::getGroupMembers("Math"), "round", "signif")
  for (ctx in test_contexts()) {
    for (a in list(matrix(c(0.25, 1.5, NA, 3), 2), c(a = 1L, b = 2L, c = NA), c(TRUE, NA))) {
      for (name in members) {
        got <- suppressWarnings(mx.nd.wait(get(name)(as.mx.ndarray(a, ctx))))
        expect_same(got, suppressWarnings(get(name)(a)), 1e-14, paste(name, typeof(a)))
        expect_identical(ctx(got), ctx)
      }
    }
    rounded <- round(mx.nd.array(pi, ctx), 2)
    expect_identical(mx.nd.dtype(rounded), "float32")
    expect_identical(as.vector(rounded), single(3.14))
  }
})

test_that("small whole and half powers match base R, at the ends of the range too", {
  edges <- c(0, -0, 1, -1, Inf, -Inf, NA, NaN, 10^seq(-320, 308, by = 4), -10^seq(-40, 40, by = 5))
  on_each_back_end(function(ctx) {
    for (dtype in c("float32", "float64")) {
      a <- c(edges, exp(stats::rnorm(2000, sd = 4)), -stats::runif(100))
      a <- if (dtype == "float32") single(a) else a
      x <- as.mx.ndarray(a, ctx, dtype)
      for (power in setdiff(seq(-5, 5.5, by = 0.5), 0)) {
        got <- expect_silent(as.vector(x^power))
        expect_lte(ulps(got, a^power, dtype), 4, label = paste(dtype, power))
        expect_identical(1 / got[1:2], 1 / a[1:2]^power)
      }
    }
    expect_identical(as.vector(as.mx.ndarray(c(2, -3, 10), ctx)^3), c(8, -27, 1000))
  })
})

test_that("pmin() and pmax() give base R's values, types, labels and warnings", {
  withr::local_seed(16)
  part <- function() {
    dims <- pick(list(c(4, 6), c(4, 6), c(6, 4), 24, 4, 3, 1, 1, 5, 0))
    x <- random_array(dims, pick(c("double", "integer", "logical")), 0.2)
    if (length(dims) == 1) {
      stats::setNames(c(x), if (stats::runif(1) < 0.3) seq_along(x))
    } else {
      `rownames<-`(x, if (stats::runif(1) < 0.3) letters[seq_len(nrow(x))])
    }
  }
  for (ctx in test_contexts()) {
    for (case in 1:400) {
      parts <- replicate(sample.int(4, 1), part(), simplify = FALSE)
      ours <- lapply(parts, function(x) if (stats::runif(1) < 0.6) as.mx.ndarray(x, ctx) else x)
      name <- pick(c("pmin", "pmax"))
      options <- list(na.rm = case %% 2 == 0)
      info <- deparse1(c(name, parts, options))
      warned <- capture_warnings(want <- do.call(baseenv()[[name]], c(parts, options)))
      given <- capture_warnings(got <- do.call(name, c(ours, options)))
      expect_same(got, want, info = info)
      expect_identical(length(given) > 0, length(warned) > 0, info = info)
    }
    x <- mx.nd.array(matrix(c(-0, 1, -2, 3), 1000, 4), ctx)
    expect_identical(1 / pmax(x, 0)[[1]], -Inf)
    expect_identical(mx.nd.dtype(pmin(0.5, x)), "float32")
    expect_identical(nrow(mx.nd.explain(pmin(pmax(x * 2, -1), 1))$kernels), 1L)
    expect_no_warning(expect_same(pmin(x, 1e300), plain(x)))
  }
})
