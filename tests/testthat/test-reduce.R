test_that("summaries of random views give base R's plain values", {
  skip_on_cran()
  on_each_back_end(function(ctx) {
    for (i in 1:60) {
      a <- random_array(
        random_dims(),
        pick(c("double", "integer", "logical")),
        pick(list(0, 0, 0.01, 1))
      )
      x <- scrambled(a, ctx, if (is.double(a)) pick(c("float32", "float64")))
      for (name in c("sum", "mean", "min", "max", "range", if (!is.double(a)) c("any", "all"))) {
        for (na.rm in c(FALSE, TRUE)) {
          expect_identical(
            capture_warnings(got <- get(name)(x, na.rm = na.rm)),
            capture_warnings(want <- get(name)(a, na.rm = na.rm))
          )
          expect_same(got, want, 1e-14, paste(name, typeof(a), toString(dim(a))))
          expect_false(is.object(got))
        }
      }
    }
  })
})

test_that("summaries take several arguments, and tell NA from NaN", {
  for (ctx in test_contexts()) {
    nd <- function(...) as.mx.ndarray(c(...), ctx)
    expect_identical(sum(nd(1:3), 4L, nd(TRUE, NA), c(NA, 1L), na.rm = TRUE), 12L)
    expect_identical(range(nd(2, 3), 9, nd(integer())), c(2, 9))
    expect_identical(range(nd(2, Inf, NA), finite = TRUE), c(2, 2))
    expect_identical(prod(nd(1:5), 2), 240)
    expect_identical(mean(nd(1:9, 100), trim = 0.1), 5.5)
    expect_true(is.nan(sum(nd(Inf, -Inf, NA), 1, na.rm = TRUE)))
    expect_true(identical(max(nd(NaN, NA, 1)), NA_real_))
    expect_true(identical(min(mx.nd.array(c(NA, NaN, 1), ctx)), NA_real_))
    expect_true(identical(mean(nd(1L, NA)), NA_real_))
    expect_identical(max(nd(-Inf, NA), na.rm = TRUE), -Inf)
    expect_identical(sum(nd(.Machine$integer.max, 1L)), 2^31)
    expect_refused(sum(nd(1), "a"), "dtype")
  }
  expect_true(identical(sum(mx.nd.array(c(1, NA), mx.cpu())), NA_real_))
})

test_that("mx.nd.sum() matches base R along any dimensions of any view", {
  on_each_back_end(function(ctx) {
    for (i in 1:100) {
      a <- random_array(random_dims(sample(1:8, 1)), pick(c("double", "integer")), 0.002)
      axes <- seq_along(dim(a))
      along <- sample(axes, sample(axes, 1))
      na.rm <- pick(list(TRUE, FALSE))
      flat <- matrix(aperm(a, c(along, axes[-along])), prod(dim(a)[along]), prod(dim(a)[-along]))
      want <- array(as.vector(colSums(flat * 2L, na.rm), typeof(a)), replace(dim(a), along, 1))
      got <- mx.nd.sum(scrambled(a, ctx) * 2L, along = along, keepdims = TRUE, na.rm = na.rm)
      expect_same(got, want, info = paste(toString(dim(a)), "along", toString(along)))
    }
  })
})

test_that("sums of large matrices of any aspect match base R", {
  for (dims in list(c(3, 700001), c(700001, 3), c(50, 40000), c(1500, 1500), c(2, 2, 300000))) {
    a <- withr::with_seed(1, random_array(dims, na = 0))
    for (ctx in test_contexts()) {
      x <- as.mx.ndarray(a, ctx)
      expect_identical(as.array(mx.nd.sum(x, along = 1)), colSums(a))
      expect_identical(as.array(mx.nd.sum(x, along = seq_along(dims)[-1])), rowSums(a))
      expect_identical(sum(aperm(x) > 0), sum(a > 0))
    }
  }
})

test_that("mx.nd.sum() keeps dimnames, and has MXNet's dims and types", {
  m <- as.matrix(mtcars)
  expect_equal(as.array(mx.nd.sum(m, along = 1)), colSums(m))
  expect_identical(dim(mx.nd.sum(m)), 1L)
  expect_identical(dim(mx.nd.sum(m, axis = 0)), 32L)
  expect_identical(dim(mx.nd.sum(m, axis = "None", keepdims = TRUE)), c(1L, 1L))
  expect_identical(dim(mx.nd.sum(m, along = integer())), dim(m))
  expect_identical(mx.nd.dtype(mx.nd.sum(m > 1)), "float32")
  expect_identical(as.vector(mx.nd.sum(mx.nd.ones(300, dtype = "uint8"))), 300L)
  expect_match(warnings_of(mx.nd.sum(c(.Machine$integer.max, 1L))), "integer range")
})

test_that("an int64 sum is exact whatever its partial sums", {
  skip_if_not_installed("bit64")
  for (ctx in test_contexts()) {
    x <- mx.nd.array(c(rep(2^62, 999), -5, rep(-2^62, 1000), NA), ctx, "int64")
    total <- mx.nd.sum(x, na.rm = TRUE)
    expect_identical(as.character(c(bit64::as.integer64(total))), "-4611686018427387909")
    expect_true(is.na(sum(x)))
    expect_match(warnings_of(mx.nd.sum(abs(x), na.rm = TRUE)), "overflow")
  }
})

test_that("a float32 sum does not drift with length", {
  for (ctx in test_contexts()) {
    tenths <- mx.nd.ones(c(2, 1e7), ctx) * 0.1
    expect_equal(sum(tenths), 2e7 * single(0.1), tolerance = 1e-12)
    expect_identical(as.vector(mx.nd.sum(tenths, along = 2)), single(rep(1e7 * single(0.1), 2)))
  }
})

test_that("a reduction has the same bits on any number of threads", {
  x <- mx.rnorm(c(1201, 1301), ctx = mx.cpu(), dtype = "float64")
  results <- lapply(c(1, 2, 7), function(threads) {
    local_threads(threads)
    list(sum(x * x), as.array(mx.nd.sum(x, along = 1)), as.array(mx.nd.sum(x, along = 2)))
  })
  expect_identical(results[[2]], results[[1]])
  expect_identical(results[[3]], results[[1]])
})

test_that("a bad axis names the argument and the dims", {
  m <- diag(2)
  for (along in list(3, 0, NA, 1.5, "a", c(1, 1))) {
    expect_identical(expect_refused(mx.nd.sum(m, along = along), "axis")$arg, "along")
  }
  expect_refused(mx.nd.sum(m, axis = 2), "axis", "from -2 to 1, not 2. The dims are 2 x 2")
  expect_refused(mx.nd.sum(m, axis = 0, along = 1), "axis", "both")
  expect_refused(mx.nd.sum(m, keepdims = NA), "argument", "keepdims")
})
