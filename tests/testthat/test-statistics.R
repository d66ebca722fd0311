test_that("statistics along dimensions match apply()", {
  probs <- c(0, 0.1, 0.5, 1)
  on_each_back_end(function(ctx) {
    for (i in 1:12) {
      a <- random_array(sample(1:9, 3, TRUE), pick(c("double", "integer")), pick(list(0, 0.2, 0.8)))
      x <- scrambled(a, ctx)
      along <- sample.int(3, sample(1:2, 1))
      for (na.rm in c(FALSE, TRUE)) {
        by_line <- function(fun) {
          apply(a + 0, seq_len(3)[-along], function(v) fun(c(v), na.rm = na.rm))
        }
        expect_same(as.array(mx.nd.var(x, along = along, na.rm = na.rm)), by_line(var), 1e-12)
        expect_same(as.array(mx.nd.sd(x, along = along, na.rm = na.rm)), by_line(sd), 1e-12)
        expect_same(as.array(mx.nd.median(x, along = along, na.rm = na.rm)), by_line(median), 1e-12)
        want <- by_line(function(v, na.rm) {
          quantile(if (na.rm || !anyNA(v)) v else NA_real_, probs, TRUE)
        })
        expect_same(mx.nd.quantile(x, probs, along = along, na.rm = na.rm), want, 1e-12)
      }
    }
  })
})

test_that("statistics keep names and float32, and lose no digits to a large mean", {
  expect_equal(as.array(mx.nd.sd(mtcars, along = 1)), sapply(mtcars, sd))
  expect_equal(as.array(mx.nd.quantile(volcano)), quantile(volcano))
  x <- mx.nd.array(1e7 + 1:5)
  expect_identical(list(mx.nd.dtype(mx.nd.var(x)), as.array(mx.nd.var(x))), list("float32", 2.5))
  expect_identical(as.array(mx.nd.median(numeric())), NA_real_)
  expect_refused(mx.nd.var(x, 1), "argument", "must be named")
  expect_refused(mx.nd.quantile(x, 2), "argument", "probs")
  expect_refused(mx.nd.median(x, along = 2), "axis", "along")
})

test_that("rounding to digits and the derivatives of lgamma match base R", {
  on_each_back_end(function(ctx) {
    a <- c(
      stats::rnorm(2000) * 10^sample(-8:8, 2000, TRUE),
      -300:300 / 200,
      0.15,
      2.675,
      1e300,
      5e-324,
      Inf,
      NA
    )
    x <- as.mx.ndarray(a, ctx)
    for (digits in c(-3, 1, 2, 7, 15)) {
      expect_lte(
        ulps(as.vector(round(x, digits)), round(a, digits), "float64"),
        if (digits > 0) 0 else 1
      )
    }
    for (digits in c(1, 3, 10)) {
      expect_lte(ulps(as.vector(signif(x, digits)), signif(a, digits), "float64"), 8)
    }
    b <- c(stats::runif(500, -20, 50), 10^(-5:20), 0, -1, Inf, NA)
    for (fun in c(digamma, trigamma)) {
      suppressWarnings(expect_same(fun(as.mx.ndarray(b, ctx)), fun(b), 1e-11))
    }
  })
})
