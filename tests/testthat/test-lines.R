test_that("running totals of long lines match base R", {
  withr::local_seed(1)
  for (dims in list(c(300001, 1), c(140000, 3), c(5, 30000))) {
    a <- matrix(sample(-99:99, prod(dims), TRUE), dims[[1]])
    a[length(a) - 2] <- NA
    for (ctx in test_contexts()) {
      for (dtype in c("int32", "float32", "float64")) {
        x <- as.mx.ndarray(a, ctx, dtype)
        for (fun in c(cumsum, cummax, cummin)) {
          expect_true(identical(as.integer(fun(x)), fun(a)))
        }
        expect_true(identical(as.integer(apply(x, 2, cumsum)), c(apply(a, 2, cumsum))))
        expect_true(identical(as.integer(t(accumulate(t(x), "sum", 2L))), c(apply(a, 2, cumsum))))
      }
    }
  }
})

test_that("running sums of weights never decrease, and a weight of 0 adds nothing", {
  withr::local_seed(1)
  n <- 6e5
  sparse <- stats::runif(n) * (stats::runif(n) < 0.1)
  for (weights in list(sparse, exp(20 * stats::rnorm(n)))) {
    for (ctx in test_contexts()) {
      for (lines in 1:2) {
        a <- matrix(weights, lines)
        x <- as.mx.ndarray(a, ctx)
        by_column <- as.array(mx.nd.cumsum(mx.nd.wait(t(x) + 0), along = 1))
        by_row <- t(as.array(mx.nd.cumsum(x, along = 2)))
        for (totals in list(by_column, by_row)) {
          expect_equal(totals, apply(a, 1, cumsum), tolerance = 1e-12)
          expect_gte(min(diff(totals)), 0)
          expect_true(all(diff(totals)[t(a)[-1, ] == 0] == 0))
        }
      }
      totals <- cumsum(as.mx.ndarray(weights, ctx))
      expect_equal(as.vector(findInterval(totals[[n]], totals)), n)
    }
  }
})

test_that("a product is not spoilt by a part of it that overflows", {
  cases <- list(
    as.double(0:20000),
    c(0, rep(2, 2e5)),
    c(rep(-3, 301), 0, rep(1e10, 1000)),
    rep(c(-16, 1 / 16), 10001),
    c(rep(1 / 8, 300), rep(8, 600)),
    c(0, rep(2, 2000), Inf),
    c(Inf, rep(0.5, 2000)),
    c(0, rep(2, 2000), NA, 1)
  )
  for (ctx in test_contexts()) {
    for (a in cases) {
      x <- as.mx.ndarray(a, ctx)
      expect_equal(prod(x), prod(a))
      expect_equal(prod(x, na.rm = TRUE), prod(a, na.rm = TRUE))
      expect_equal(as.vector(cumprod(x)), cumprod(a))
      expect_equal(as.vector(apply(cbind(x, x), 2, prod)), rep(prod(a), 2))
    }
  }
})

test_that("an integer cumsum overflows as in base R", {
  a <- c(.Machine$integer.max, 1L, -5L)
  for (ctx in test_contexts()) {
    expect_warning(got <- cumsum(as.mx.ndarray(a, ctx)), "overflow")
    expect_identical(plain(got), c(a[[1]], NA, NA))
  }
})

test_that("ordering is stable at every length, with NA last", {
  withr::local_seed(1)
  for (n in c(0:9, 17, 768, 769, 4096, 4097, 65537, 300001)) {
    a <- sample(c(-50:50 / 2, -0, NA, NaN, Inf, -Inf), n, TRUE)
    for (ctx in test_contexts()) {
      x <- mx.nd.array(a, ctx)
      expect_true(identical(as.array(mx.nd.order(x)), order(a)))
      expect_true(identical(as.array(mx.nd.order(x, decreasing = TRUE)), order(-a)))
    }
  }
})

test_that("ordering uses every bit of every type, in one line or many", {
  skip_on_cran()
  withr::local_seed(2)
  spread <- function(n) stats::rnorm(n) * 10^stats::runif(n, -30, 30)
  whole <- function(n) {
    sample(c(NA, c(-1L, 1L) * .Machine$integer.max, sample(2e9, n) - 1e9), n, TRUE)
  }
  for (dims in list(c(5e6, 1), c(9000, 5), c(800, 70), c(20, 900))) {
    n <- prod(dims)
    inputs <- list(
      float32 = single(spread(n)),
      float64 = spread(n),
      int32 = whole(n),
      int64 = whole(n) * 999
    )
    for (dtype in names(inputs)) {
      a <- array(inputs[[dtype]], dims)
      want <- apply(a, 2, order)
      for (ctx in test_contexts()) {
        expect_true(
          identical(as.array(mx.nd.order(mx.nd.array(a, ctx, dtype), 1)), want),
          info = dtype
        )
      }
    }
  }
})

test_that("softmax is right for lines of every length, in one pass or several", {
  on_each_back_end(function(ctx) {
    for (len in c(1, 5, 63, 64, 257, 1024, 1025, 2049, 8193, 16384, 16385)) {
      a <- matrix(single(stats::rnorm(len * 7, 0, 3)), len)
      a[cbind(c(1, len, len, 1), 1:4)] <- c(NA, Inf, -Inf, 1e30)
      for (temperature in c(1, -2)) {
        logs <- matrix(
          apply(a / temperature, 2, function(v) v - max(v) - log(sum(exp(v - max(v))))),
          len
        )
        for (dtype in c("float32", "float64")) {
          x <- mx.nd.array(a, ctx, dtype)
          got <- as.array(mx.nd.softmax(x, temperature = temperature))
          # Rounding the distance to the peak costs up to half its size, in units of the last place.
          expect_lt(ulps(got, exp(logs), dtype), 40)
          got <- mx.nd.log.softmax(t(x), along = 2, temperature = temperature)
          expect_true(is_close(t(got), logs, if (dtype == "float32") 1e-6 else 1e-14))
        }
      }
    }
  })
})

test_that("order and the extremes work along any dimension", {
  on_each_back_end(function(ctx) {
    for (dims in list(c(7, 33, 2), c(70001, 2), c(3, 1))) {
      a <- random_array(dims, pick(c("double", "integer", "logical")), 0.3)
      x <- scrambled(a, ctx)
      for (axis in seq_len(if (dims[[1]] > 1000) 1 else length(dims))) {
        others <- seq_along(dims)[-axis]
        ordered <- array(apply(a, others, order), dims[c(axis, others)])
        expect_identical(plain(mx.nd.order(x, axis)), aperm(ordered, order(c(axis, others))))
        expect_identical(
          as.array(mx.nd.which.max(x, axis)),
          apply(a, others, function(v) which.max(v)[1])
        )
        expect_identical(
          as.array(mx.nd.which.min(x, axis)),
          apply(a, others, function(v) which.min(v)[1])
        )
      }
      expect_identical(as.array(mx.nd.which.max(x)), which.max(a)[1])
    }
  })
  expect_identical(as.array(mx.nd.which.max(numeric())), NA_integer_)
  expect_refused(mx.nd.order(diag(2), along = 1:2), "axis", "one dimension")
})

test_that("matrix products of any shape and layout match base R, with and without cuBLAS", {
  skip_if(getRversion() < "4.4", "R does not dispatch on matrix products")
  shapes <- list(
    c(1, 1, 1),
    c(67, 33, 129),
    c(600, 70, 530),
    c(1100, 21, 1000),
    c(5, 40001, 3),
    c(1, 300, 70),
    c(70, 300, 1)
  )
  for (cublas in c(TRUE, FALSE)) {
    withr::local_options(mxnd.cublas = cublas)
    withr::local_seed(1)
    for (ctx in test_contexts()) {
      for (shape in shapes) {
        a <- random_array(shape[1:2], "integer", 0)
        b <- random_array(shape[2:3], "integer", 0)
        a[[1]] <- if (length(a) > 1e4) NA else 1L
        for (dtype in c("float32", "float64")) {
          x <- as.mx.ndarray(a, ctx, dtype)
          y <- scrambled(b, ctx, dtype)
          back <- rev(seq_len(shape[[2]]))
          products <- list(
            x %*% y,
            crossprod(mx.nd.contiguous(t(x)), y),
            tcrossprod(x, t(b)),
            x[, back, drop = FALSE] %*% y[back, , drop = FALSE]
          )
          for (got in products) {
            expect_same(got, a %*% b)
            expect_identical(list(mx.nd.dtype(got), ctx(got)), list(dtype, ctx))
          }
        }
      }
    }
  }
  expect_refused(mx.nd.ones(c(2, 3)) %*% diag(2), "shape", "2 x 3 and 2 x 2")
})

test_that("the GPU's matrix products were also run through cuBLAS", {
  skip_without_gpu()
  skip_if_not(unwrap(ffi_has_cublas()), "no cuBLAS")
  expect_identical(plain(cross_product(mx.nd.ones(c(9, 2), mx.gpu()))), matrix(9, 2, 2))
})

test_that("batches of products match base R, in any layout and at the edges of tiles", {
  withr::local_seed(1)
  sizes <- list(c(21, 20, 22, 300), c(65, 3, 129, 4), c(130, 70, 140, 64), c(2, 20000, 3, 3))
  for (ctx in test_contexts()) {
    for (cublas in c(TRUE, if (ctx$device == "gpu") FALSE)) {
      withr::local_options(mxnd.cublas = cublas)
      for (size in sizes) {
        # Small whole numbers, so that any order of addition is exact.
        draw <- function(dims) array(sample(-3:3, prod(dims), TRUE) + 0, dims)
        a <- draw(size[c(1, 2, 4)])
        b <- draw(size[c(2, 3, 4)])
        want <- simplify2array(Map(`%*%`, asplit(a, 3), asplit(b, 3)))
        backwards <- rev(seq_len(size[[4]]))
        for (dtype in c("float32", "float64")) {
          for (make in list(as.mx.ndarray, scrambled)) {
            x <- make(a, ctx, dtype)
            y <- make(b, ctx, dtype)
            expect_same(mx.nd.batch.dot(y, x), want)
            expect_same(mx.nd.batch.dot(y[, , backwards], x[, , backwards]), want[, , backwards])
          }
        }
      }
    }
  }
})

test_that("the first extreme of a long vector is found wherever it is, and whatever is before it", {
  n <- 2^17 + 77
  for (ctx in test_contexts()) {
    for (at in c(1, 2048, 2049, n - 2048, n - 77, n - 1)) {
      usual <- replace(sin(1:n), c(at, n), 2)
      for (a in list(usual, replace(rep(NA, n), c(at, n), -Inf), replace(usual, c(at, n), NaN))) {
        for (x in list(as.mx.ndarray(a, ctx), mx.nd.array(a, ctx))) {
          want <- which.max(as.vector(x))
          expect_identical(as.vector(mx.nd.which.max(x)), want)
          expect_identical(as.vector(mx.nd.which.min(mx.nd.wait(-x))), want)
          expect_identical(as.vector(mx.nd.argmax(x)), c(which(is.na(a)), want)[[1]] - 1)
        }
      }
    }
    expect_identical(as.vector(mx.nd.which.max(mx.nd.array(rep(NaN, n), ctx))), NA_integer_)
  }
})

test_that("the first few of a long line are those of a full sort, with ties and NA", {
  on_each_back_end(function(ctx) {
    for (dtype in c("float32", "float64", "int32", "int64")) {
      len <- sample(4096:9000, 1)
      x <- cbind(sample(len), sample(c(-2147483647, 1:3, NA), len, TRUE), c(rep(NA, len - 2), 2, 1))
      x <- if (dtype == "float32") pmax(x, -9) else x
      for (k in c(1, 7, 60)) {
        for (ascends in c(FALSE, TRUE)) {
          want <- apply(x, 2, function(line) order(line, decreasing = !ascends)[1:k]) - 1
          top <- function(x, along) {
            as.array(mx.nd.topk(x, k = k, is_ascend = ascends, along = along))
          }
          own <- scrambled(x, ctx, dtype)
          expect_identical(cbind(top(own, 1), t(top(t(own), 2))), matrix(c(want, want), k))
        }
      }
    }
  })
})
